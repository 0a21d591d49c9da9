"""Pliant shares a process with PyTorch and ONNX Runtime."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest

ENCODER = Path(__file__).parents[3] / "examples/tiny_encoder/model.onnx"


def python(program):
    subprocess.run([sys.executable, "-c", program], check=True, timeout=600)


@pytest.mark.parametrize(
    "order", itertools.permutations(["torch", "onnxruntime", "pliant"]), ids="-".join
)
def test_import_order(order, monkeypatch):
    if order[0] == "onnxruntime":
        # PyPI's build would load the system's C++ library, which is too old for conda's PyTorch.
        monkeypatch.setenv("LD_PRELOAD", f"{sys.prefix}/lib/libstdc++.so.6")
    python(f"""
import {", ".join(order)}
ids = torch.arange(14).reshape(2, 7)
feeds = dict(input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0)
[ours] = pliant.compile({str(ENCODER)!r}).run(feeds).values()
session = onnxruntime.InferenceSession({str(ENCODER)!r})
[theirs] = session.run(None, {{name: x.numpy() for name, x in feeds.items()}})
torch.testing.assert_close(torch.from_dlpack(ours) @ torch.eye(32), torch.from_numpy(theirs))
""")


def test_the_back_end_needs_no_import():
    python("""
import sys, torch
assert "pliant" not in sys.modules
x = torch.randn(4)
torch.testing.assert_close(torch.compile(lambda x: x.sin() + 1, backend="pliant")(x), x.sin() + 1)
assert "pliant" in sys.modules
""")


def test_pliant_does_not_import_torch():
    python("import sys, pliant; assert 'torch' not in sys.modules")
