import os
import warnings
import weakref

import pytest
import torch

import pliant

os.environ["HF_HUB_OFFLINE"] = "1"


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
    from pliant._torch import executable

    compile_onnx, run = executable.compile_onnx, pliant.Model.run

    def counted_compile(*arguments):
        model = compile_onnx(*arguments)
        result.models.append(weakref.ref(model))
        return model

    def counted_run(*arguments, **keywords):
        outputs = run(*arguments, **keywords)
        result.runs += 1
        return outputs

    monkeypatch.setattr(executable, "compile_onnx", counted_compile)
    monkeypatch.setattr(pliant.Model, "run", counted_run)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = Watch(caught)
        yield result


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield
