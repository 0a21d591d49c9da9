"""Imports, fork and exit, each in an interpreter of its own."""

import itertools
import subprocess
import sys
import textwrap

import pytest

import graphs

PRELUDE = f"""
import os, sys, threading, time
import numpy as np
ENCODER = {str(graphs.ENCODER)!r}
ids = np.arange(8 * 48).reshape(8, 48) % 50
INPUTS = dict(input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0)
SMALL = {graphs.unary("Neg").SerializeToString()!r}
def embed(model):
    return model.run(INPUTS)["sentence_embedding"]
"""


def run(program):
    """The program must end well, and in silence."""
    source = PRELUDE + textwrap.dedent(program)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", source]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert (result.returncode, result.stderr) == (0, "")


def test_nothing_heavy_is_imported():
    run("""
        import pliant
        pliant.InferenceSession(ENCODER).run(None, INPUTS)
        assert not {"onnx", "onnxruntime", "torch", "google.protobuf"} & set(sys.modules)
        assert "libLLVM" not in open("/proc/self/maps").read()
    """)


@pytest.mark.parametrize("order", list(itertools.permutations(["pliant", "onnxruntime", "onnx"])))
def test_any_import_order(order):
    run(f"""
        import {", ".join(order)}
        theirs = onnxruntime.InferenceSession(ENCODER)
        ours = pliant.compile(onnx.load(ENCODER))
        assert pliant.compile(SMALL, cache=False).run(dict(x=[[1]]))["y"] == -1
        onnx.checker.check_model(ENCODER)
        np.testing.assert_allclose(embed(ours), theirs.run(None, INPUTS)[0], atol=1e-5)
    """)


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "mid-call"])
def test_fork(busy):
    run(f"""
        import pliant
        model, trace = pliant.load(ENCODER, threads=2), pliant.Trace(100)
        expected = embed(model)
        def call_forever():
            while True:
                model.run(INPUTS, trace=trace)
        if {busy}:
            threading.Thread(target=call_forever, daemon=True).start()
        for i in range(10):
            time.sleep(0.002)
            if os.fork() == 0:
                assert (model.run(INPUTS, trace=trace)["sentence_embedding"] == expected).all()
                del model, trace
                assert pliant.load(SMALL, cache=i > 0).run(dict(x=[[1]]))["y"] == -1
                sys.exit()
            assert os.wait()[1] == 0
            assert (embed(model) == expected).all()
    """)


def test_multiprocessing_carries_results_and_errors():
    run("""
        import multiprocessing, pliant
        model = pliant.load(ENCODER)
        expected = embed(model)
        def call(inputs):
            return model.run(inputs)["sentence_embedding"]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert all((result == expected).all() for result in pool.map(call, [INPUTS] * 4))
            try:
                pool.apply(call, [{}])
            except pliant.InvalidArgumentError as error:
                assert "input_ids" in str(error)
            else:
                sys.exit("no error")
    """)


@pytest.mark.parametrize(
    "work",
    [
        "embed(model)",
        "model.run({name: x.T.copy().T[:1, :2] for name, x in INPUTS.items()})",
        "pliant.load(ENCODER)",
        "pliant.compile(SMALL, cache=False)",
    ],
)
def test_daemon_threads_at_exit(work):
    run(f"""
        import pliant
        model = pliant.load(ENCODER)
        def forever():
            while True:
                {work}
        for _ in range(2):
            threading.Thread(target=forever, daemon=True).start()
        class SlowToGo:  # Lets the threads ask for the lock while the interpreter shuts down.
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        sys.slow_to_go = SlowToGo()
        time.sleep(0.05)
    """)


def test_a_call_that_never_ends_does_not_hold_up_exit():
    run(f"""
        import pliant
        model = pliant.compile({graphs.counting_loop().SerializeToString()!r})
        threading.Thread(target=model.run, args=[dict(trips=2**62, x=[0])], daemon=True).start()
        time.sleep(0.05)
    """)


def test_memory_is_flat():
    run("""
        import pliant
        model = pliant.load(ENCODER, threads=1)
        small = {name: x[:1, :1].copy() for name, x in INPUTS.items()}
        def resident_after(calls):
            for _ in range(calls):
                model.run(small)
                try:
                    model.run({})
                except pliant.Error:
                    pass
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
        before = resident_after(2000)
        assert resident_after(30000) - before < 30000 * 16
    """)
