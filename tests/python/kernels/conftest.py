"""`--places` chooses where the kernels run. The GPU targets need their test drivers."""

import functools
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path += [str(HERE.parent), str(HERE.parents[2] / "examples" / "kernels")]


def pytest_addoption(parser):
    parser.addoption("--places", default="cpu,interpreter")
    parser.addoption("--seeds", default="0:40", help="Those of the random kernels, as FIRST:END")


def pytest_generate_tests(metafunc):
    places = metafunc.config.getoption("places").split(",")
    if "place" in metafunc.fixturenames:
        metafunc.parametrize("place", places)
    if "target" in metafunc.fixturenames:
        metafunc.parametrize("target", [place for place in places if place != "interpreter"])
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize(
            "seed", range(*map(int, metafunc.config.getoption("seeds").split(":")))
        )


@functools.cache
def _placed(kernel, place):
    if place == "interpreter":
        return kernel.with_options(interpret=True)
    target, _, level = place.partition(":")
    return kernel.with_options(target=target, cpu=level or None)


@pytest.fixture
def here(place):
    """Gives a kernel as it runs in this test's place."""
    return lambda kernel: _placed(kernel, place)
