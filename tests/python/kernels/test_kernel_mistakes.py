"""What is not in the language is an error that shows the file, the line and the column."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import block_kernels as examples
import pliant
import pliant.language as tl
from kernel_text import kernel_of

START = "at = tl.arange(0, 8)\n"

# The $ marks where the error must point.
MISTAKES = [
    ("y = at + $z", "the name 'z' is not defined"),
    ("y = 'é' and $z", "the name 'z' is not defined"),
    ("y = $y + 1", "'y' is used before it is set"),
    ("$tl.lod(x)", "pliant.language has no 'lod'; did you mean 'load'?"),
    ("$tl.load(x, msk=at < 3)", "tl.load is called wrongly: got an unexpected keyword"),
    ("$print(n)", "a kernel cannot call print"),
    ("$np.exp(at)", "a kernel cannot call np.exp"),
    ("$math.exp(n)", "math.exp takes only constants"),
    ("$float(n)", "float takes only constants"),
    ("y = $table", "cannot use a ndarray as a constant"),
    ("y = $[i for i in range(3)]", "kind of expression (ListComp)"),
    ("y = $lambda: 1", "kind of expression (Lambda)"),
    ("$import os", "kind of statement (Import)"),
    ("$with n: pass", "kind of statement (With)"),
    ("for i in range(n):\n    $break", "no `break`"),
    ("for i in range(n):\n    $return", "cannot return from inside a loop"),
    ("for i in $(1, 2): pass", "loops only over a range"),
    ("for i in $range(1.5): pass", "takes integers, not 1.5"),
    ("for i in $range(0, n, 0): pass", "the step of a range is 0"),
    ("for i in $tl.static_range(n): pass", "takes constant integers, not a scalar int64"),
    ("$for i in tl.static_range(10**12): pass", "unrolls too many turns"),
    ("for i in tl.static_range(600): $tl.store(x, i)", "over 512 loads and stores"),
    ("$while True: pass", "would never end"),
    ("$x[0] = 1", "only a name can be assigned to"),
    ("$a, b = at", "does not unpack to 2 names"),
    ("y = $at[0]", "indexed only by `:` and `None`"),
    ("y = at[$1:3]", "indexed only by `:` and `None`"),
    ("y = $at[:, None, None]", "at most two dims"),
    ("y = $at + tl.arange(0, 4)", "the shapes [8] and [4] do not broadcast"),
    ("y = $tl.arange(0, 6)", "powers of two, not 6"),
    ("y = $tl.arange(0, n)", "must be a constant integer, not a scalar int64"),
    ("y = $tl.zeros((2048, 1024), tl.float32)", "at most 1,048,576 elements"),
    ("y = $tl.zeros((8,), 'float32')", "is not an element type"),
    ("y = $tl.program_id(3)", "the axes 0 to 2"),
    ("y = $tl.sum(at, axis=1)", "has no axis 1"),
    ("y = $tl.dot(at[:, None], at[:, None])", "not [8, 1] by [8, 1]"),
    ("y = $tl.dot(at[:, None] * 1.0, at[None, :])", "one type, not float32 and int32"),
    ("y = $tl.load(x) & 1", "`&` is for integers and bools, not float32"),
    ("y = $tl.load(x) // 2", "`//` is for integers"),
    ("y = $at.to(tl.int8) + 300", "300 is outside the range of int8"),
    ("y = $at // 0", "divides by zero"),
    ("y = $1 // 0", "by zero"),
    ("y = $x + 0.5", "a pointer moves by an integer"),
    ("y = $x * 2", "`*` is not for pointers"),
    ("y = $tl.exp(x)", "not a scalar pointer to float32"),
    ("$tl.load(at)", "a pointer is needed, not a block of int32[8]"),
    ("$tl.load(x + at, mask=at)", "a mask is made of bools"),
    ("$tl.store(x, at)", "the shape [8] does not broadcast to []"),
    ("if $at < n: pass", "a condition is one scalar"),
    ("if n: y = 1\ntl.store(x, $y)", "'y' is set in only one branch"),
    ("if n: at = 1.0\ntl.store(x, $at)", "'at' is float32 on one path and int32[8] on another"),
    ("for i in range(n): y = i\ntl.store(x, $y)", "'y' is set only inside a loop"),
    ("$for i in range(n): at = at * 0.5", "'at' must keep its type in this loop"),
    ("if n: at = at.to(tl.uint32)\ny = $at", "'at' is uint32[8] on one path and int32[8]"),
    ("h = n.to(tl.uint32)\n$for i in range(n): h = h * 3 + i", "is uint32 on one path and int64"),
    ("y = $tl.next_power_of_2(2.5)", "cannot be interpreted as an integer"),
    ("y = $tl.cdiv(8, 0)", "by zero"),
    ("y = $tl.cdiv(None, 4)", "unsupported operand"),
    ("y = $tl.math.pow(at, 2)", "pliant.language has no 'pow'"),
    ("$tl.static_assert(1 > 2, 'too small')", "too small"),
    ("$assert n > 0", "can assert only what is constant"),
    ("$examples.add(x, x, x, n, n)", "'BLOCK' is a tl.constexpr"),
]


@pytest.mark.parametrize(("body", "message"), MISTAKES)
def test_a_mistake_is_shown_where_it_stands(body, message):
    lines = body[: body.index("$")].split("\n")
    outside = {"np": np, "table": np.zeros(3), "examples": examples}
    kernel = kernel_of("x, n", START + body.replace("$", ""), **outside)
    with pytest.raises(pliant.KernelError) as raised:
        kernel[(1,)](np.zeros(8, np.float32), 8)
    first, source, caret = str(raised.value).split("\n")
    assert f"kernel.py:{len(lines) + 2}:{len(lines[-1]) + 5}: " in first
    assert message in first
    assert source[caret.index("^")] == body[body.index("$") + 1]


def test_a_mistake_in_a_called_function_shows_the_call():
    @pliant.kernel
    def inner(x):
        return x + missing  # noqa: F821

    with pytest.raises(pliant.KernelError) as raised:
        kernel_of("n", "inner(n)", inner=inner)[(1,)](1)
    line = inner.__wrapped__.__code__.co_firstlineno + 2
    assert str(raised.value).startswith(f"{__file__}:{line}:20: the name 'missing'")
    assert str(raised.value).endswith("kernel.py:2:5")


def test_endless_recursion_is_refused():
    with pytest.raises(pliant.KernelError, match="calls are nested over 16 deep"):
        endless[(1,)](1)


@pliant.kernel
def endless(n):
    if n > 0:
        endless(n - 1)


X = np.zeros(8, np.float32)


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda add: add(X, X, X, 8, 8), r"launched with a grid, as in add\["),
        (lambda add: add[1](X, X, X, 8, 8), "the grid of kernel 'add' must be a tuple"),
        (lambda add: add[(1, 1, 1, 1)](X, X, X, 8, 8), "one to three sizes"),
        (lambda add: add[(-1, -1)](X, X, X, 8, 8), "must be from 0 to"),
        (lambda add: add[(1.0,)](X, X, X, 8, 8), "must be an integer"),
        (lambda add: add[(2**40, 2**40)](X, X, X, 8, 8), "overflows 64 bits"),
        (lambda add: add[(1,)](X, X, X, 8), "missing a required argument: 'BLOCK'"),
        (lambda add: add[(1,)](X, X, X, 8, BLOK=8), "called wrongly"),
        (lambda add: add[(1,)](X, X, X, 2**63, 8), "argument 'n' .* does not fit an int64"),
        (lambda add: add[(1,)](X, X, X, 8, X), "argument 'BLOCK' .* since it is a tl.constexpr"),
        (lambda add: add.with_options(precision="int8"), "a kernel has no option 'precision'"),
        (lambda add: add.with_options(target="tpu")[(1,)](X, X, X, 8, 8), "not 'tpu'"),
        (lambda add: tl.arange(0, 8), "only inside a kernel"),
        (lambda add: tl.exp(X), "a number or a block of numbers is needed"),
        (lambda add: pliant.kernel(eval("lambda: 1")), "the source of kernel .* cannot be read"),
        (lambda add: kernel_of("n", "return n")[(1,)](1), "cannot return a value"),
        (lambda add: kernel_of("*n", "pass"), r"cannot take \*args"),
    ],
)
def test_a_wrong_launch_names_the_cause(launch, message):
    examples.add[(1,)](X, X, X.copy(), 8, 8)
    with pytest.raises(pliant.InvalidArgumentError, match=message):
        launch(examples.add)


def test_pliant_opt_reads_a_kernel_and_each_dump_of_it(tmp_path):
    def optimised(text, *flags):
        program = Path(pliant.__file__).parent / "bin" / "pliant-opt"
        return subprocess.check_output([program, *flags], input=text, text=True)

    a = np.ones((3, 3), np.float32)
    text = examples.matmul.ir(a, a, a, 3, 3, 3, 16, 16, 16)
    simplified = optimised(text, "--simplify-kernels")
    assert simplified.count("pk.dot") == 1
    assert len(simplified.splitlines()) < len(optimised(text).splitlines())
    examples.run_matmul(examples.matmul.with_options(dump_ir=tmp_path), a, a)
    assert "pk.launch" in optimised((tmp_path / "00-import.mlir").read_text())
