import os
import warnings
import weakref

import pytest
import torch

import pliant

os.environ["HF_HUB_OFFLINE"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--every-sample", action="store_true", help="run each OpInfo sample in each dtype"
    )


class Watch:
    """Counts what the back end asks of Pliant, and gathers its warnings."""

    def __init__(self, caught):
        self.models = []
        self.runs = 0
        self._caught = caught

    @property
    def compilations(self):
        return len(self.models)

    @property
    def warnings(self):
        messages = (str(warning.message) for warning in self._caught)
        return [message for message in messages if message.startswith("Pliant")]


@pytest.fixture(autouse=True)
def _fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("PLIANT_CACHE_DIR", str(tmp_path / "cache"))
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def watch(monkeypatch):
    compile_model, run = pliant.compile, pliant.Model.run

    def counted_compile(source, **options):
        model = compile_model(source, **options)
        if model.outputs[0].name != "y":  # Not the model on which the options are tried
            result.models.append(weakref.ref(model))
        return model

    def counted_run(*arguments, **keywords):
        outputs = run(*arguments, **keywords)
        result.runs += 1
        return outputs

    monkeypatch.setattr(pliant, "compile", counted_compile)
    monkeypatch.setattr(pliant.Model, "run", counted_run)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = Watch(caught)
        yield result


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield
