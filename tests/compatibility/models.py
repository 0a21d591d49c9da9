"""The models and calls from which generate.py makes a format's files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Arrays = dict[str, NDArray[Any]]

INVALID_ARGUMENT = 3
RESOURCE_EXHAUSTED = 8
DTYPES = (
    "float", "double", "float16", "bfloat16", "bool",
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
)  # fmt: skip

random = np.random.default_rng(1)


@dataclass
class Refusal:
    inputs: Arrays
    mentions: list[str]  # What the error must name, however a later release words it
    code: int = INVALID_ARGUMENT


@dataclass
class Case:
    graph: str  # In ONNX's text syntax. Its name is the folder's.
    calls: list[Arrays]
    refusals: list[Refusal] = field(default_factory=list)
    weights: Arrays = field(default_factory=dict)
    cpu: str = "x86-64-v3"
    flags: tuple[str, ...] = ()
    side_file: bool = False
    by_reference: bool = False  # ONNX Runtime lacks some of its types, so ONNX's evaluator runs it.

    def model(self) -> onnx.ModelProto:
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + self.graph)
        model.graph.initializer.extend(
            numpy_helper.from_array(array, name) for name, array in self.weights.items()
        )
        for node in model.graph.node:
            node.name = f"make_{node.output[0]}"
        return model


def floats(*shape: int) -> NDArray[np.float32]:
    return np.asarray(random.uniform(-1, 1, shape), np.float32)


def ints(low: int, high: int, *shape: int) -> NDArray[np.int64]:
    return np.asarray(random.integers(low, high, shape))


def attention() -> Case:
    """Packed weights, stitched kernels, the arena, a kernel's fault and a check of a dim."""
    return Case(
        """attention (int64[batch, length] ids) => (float[batch, length, 20] y) {
          zero = Constant<value_ints = [0]>()
          words = Gather(table, ids)
          size = Shape<start = 1>(ids)
          places = Slice(positions, zero, size)
          x = Add(words, places)
          q = MatMul(x, w)
          keys = Transpose<perm = [0, 2, 1]>(x)
          scores = MatMul(q, keys)
          shares = Softmax(scores)
          mixed = MatMul(shares, x)
          y = LayerNormalization(mixed, gain)
        }""",
        weights={
            "table": floats(11, 20),
            "positions": floats(24, 20),
            "w": floats(20, 20),
            "gain": floats(20),
        },
        calls=[{"ids": ints(0, 11, *shape)} for shape in [(1, 1), (2, 8), (3, 17)]],
        refusals=[
            Refusal({"ids": np.array([[3, 57]])}, ["make_words", "57"]),
            Refusal({"ids": ints(0, 11, 1, 25)}, ["25", "24"]),
        ],
    )


def versions() -> Case:
    """Guarded versions of a broadcast that the call decides, and a reduction with a workspace."""
    shapes = [
        ((3, 19), (3, 19)),
        ((1, 9), (4, 1)),
        ((2, 1), (1, 8)),
        ((0, 5), (1, 5)),
        ((2, 16), (2, 16)),
    ]
    calls = [{"a": floats(*a), "b": floats(*b)} for a, b in shapes]
    return Case(
        """versions (float[m, n] a, float[p, q] b) => (float[?, ?] c, float[?, 1] sums) {
          last = Constant<value_ints = [1]>()
          c = Add(a, b)
          sums = ReduceSum(a, last)
        }""",
        calls=[*calls, {"a": floats(1, 2053), "b": floats(1, 1)}],
        refusals=[Refusal({"a": floats(2, 3), "b": floats(2, 5)}, ["make_c", "3", "5"])],
    )


def levels() -> Case:
    """Code for several CPUs, a default input, and bounds that were promised to the compiler."""
    return Case(
        """levels (float[n] x, float[1] scale) => (float[n] y) {
          scaled = Mul(x, scale)
          y = Tanh(scaled)
        }""",
        weights={"scale": np.array([1.5], np.float32)},
        cpu="x86-64-v4,x86-64-v3,armv8-a",
        flags=("--dim", "n=2..100"),
        calls=[{"x": floats(2)}, {"x": floats(100)}, {"x": floats(32), "scale": floats(1)}],
        refusals=[
            Refusal({"x": floats(101)}, ["'x'", "101", "100"]),
            Refusal({"x": floats(1)}, ["'x'", "1", "2"]),
        ],
    )


def side_file() -> Case:
    """Weights in a side file, and windows whose sizes need division."""
    return Case(
        """side_file (float[1, 2, length] x) => (float[1, 3, ?] y) {
          filtered = Conv<strides = [2], pads = [1, 1]>(x, w, bias)
          y = MaxPool<kernel_shape = [2], strides = [2]>(filtered)
        }""",
        weights={"w": floats(3, 2, 3), "bias": floats(3)},
        side_file=True,
        calls=[{"x": floats(1, 2, length)} for length in (3, 32, 41)],
    )


def library() -> Case:
    """The runtime's own functions, and sizes that come from data."""
    ways = ("none", "add", "mul", "min", "max")
    return Case(
        f"""library (float[n] x, int64[1] k, int64[m] at, float[m] updates) => (
            float[?] top, int64[?] top_at, float[?] least, int64[?] least_at, int64[1, ?] positive,
            {", ".join(f"float[n] by_{way}" for way in ways)}) {{
          top, top_at = TopK(x, k)
          least, least_at = TopK<largest = 0>(x, k)
          zero = Constant<value_float = 0.0>()
          above = Greater(x, zero)
          positive = NonZero(above)
          {" ".join(f'by_{w} = ScatterElements<reduction = "{w}">(x, at, updates)' for w in ways)}
        }}""",
        calls=[
            {"x": floats(n), "k": np.array([k]), "at": np.array(at), "updates": floats(len(at))}
            for n, k, at in [(1, 1, [0]), (37, 5, [36, -2, 4, 17]), (16, 8, range(15, 0, -2))]
        ],
        refusals=[
            Refusal(
                {"x": floats(4), "k": np.array([9]), "at": np.array([0]), "updates": floats(1)},
                ["make_top", "9"],
            )
        ],
    )


def control_flow() -> Case:
    """A loop that carries a growing value and stacks another, and a branch."""
    return Case(
        """control_flow (float[n] x, int64 trips, bool twice) => (
            float[?] grown, float[?, n] stacked, float[?] chosen, float[n] same, float[1] total) {
          one = Constant<value_ints = [1]>()
          yes = Constant<value = bool {1}>()
          grown, stacked = Loop(trips, yes, x) <body = step (int64 i, bool on, float[?] old) => (
              bool more, float[?] new, float[n] row) {
            five = Constant<value_int = 5>()
            more = Less(i, five)
            count = Cast<to = 1>(i)
            row = Add(x, count)
            new = Concat<axis = 0>(old, row)
          }>
          chosen = If(twice) <
            then_branch = both () => (float[?] doubled) { doubled = Concat<axis = 0>(x, x) },
            else_branch = single () => (float[?] negated) { negated = Neg(x) }>
          same = Identity(x)
          sorted, order = TopK(grown, one)
          total = ReduceSum(sorted)
        }""",
        calls=[
            {"x": floats(n), "trips": np.array(trips), "twice": np.array(twice)}
            for n, trips, twice in [(1, 1, True), (9, 3, False), (8, 100, False), (4, 2, True)]
        ],
    )


def shape_arithmetic() -> Case:
    """Each operation of the expression table, on dims whose results are outputs."""
    return Case(
        """shape_arithmetic (float[m] a, float[n] b) => (int64[9] sizes, float[?] part) {
          m = Shape(a)
          n = Shape(b)
          three = Constant<value_ints = [3]>()
          difference = Sub(m, n)
          product = Mul(m, n)
          quotient = Div(difference, n)
          remainder = Mod(m, n)
          least = Min(m, n)
          most = Max(m, n)
          equal = Equal(m, n)
          few = Less(m, three)
          many = Greater(n, three)
          both = And(few, many)
          either = Or(equal, many)
          if_both = Where(both, product, difference)
          if_either = Where(either, three, m)
          sizes = Concat<axis = 0>(
            difference, product, quotient, remainder, least, most, if_both, if_either, m)
          part = Slice(a, difference, most)
        }""",
        calls=[
            {"a": floats(m), "b": floats(n)} for m, n in [(2, 7), (3, 3), (11, 2), (12, 8), (0, 1)]
        ],
        refusals=[Refusal({"a": floats(4), "b": floats(0)}, ["make_quotient"])],
    )


def undefined_cost() -> Case:
    """A product whose count of operations overflows at any size, in a branch that is not taken."""
    return Case(
        """undefined_cost (float[n] x, bool overflow) => (float[?] y) {
          y = If(overflow) <
            then_branch = huge () => (float[?] sums) {
              rows = Constant<value_ints = [2097152, 1]>()
              first = Constant<value_ints = [0]>()
              tall = Expand(x, rows)
              wide = Transpose(tall)
              square = MatMul(tall, wide)
              squared = MatMul(square, square)
              sums = ReduceSum<keepdims = 0>(squared, first)
            },
            else_branch = plain () => (float[?] negated) { negated = Neg(x) }>
        }""",
        flags=("--no-versions",),
        calls=[{"x": floats(n), "overflow": np.array(False)} for n in (1, 9)],
        refusals=[
            Refusal({"x": floats(1), "overflow": np.array(True)}, ["memory"], RESOURCE_EXHAUSTED)
        ],
    )


def dtypes() -> Case:
    """An input, a weight and an output of each element type."""

    def values(name: str, count: int) -> NDArray[Any]:
        dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name.upper()))
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            return random.integers(limits.min, limits.max, count, dtype, endpoint=True)
        return (ints(0, 2, count) if name == "bool" else floats(count)).astype(dtype)

    return Case(
        f"""dtypes ({", ".join(f"{t}[n] x_{t}" for t in DTYPES)}) => (
            {", ".join(f"{t}[?] y_{t}" for t in DTYPES)}) {{
          {" ".join(f"y_{t} = Concat<axis = 0>(x_{t}, w_{t})" for t in DTYPES)}
        }}""",
        weights={f"w_{t}": values(t, 3) for t in DTYPES},
        flags=("--no-versions",),
        by_reference=True,
        calls=[{f"x_{t}": values(t, n) for t in DTYPES} for n in (0, 35)],
    )


def libm() -> Case:
    """The functions that kernels import, in both precisions."""
    ops = (
        "Acos", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh",
        "Erf", "Exp", "Log", "Sin", "Sinh", "Tan", "Tanh",
    )  # fmt: skip
    calls = [f"{op}(@_x)" for op in ops] + ["Acosh(@_big)", "Pow(@_big, @_x)"]
    calls += ["Mod<fmod = 1>(@_big, @_x)", "Softplus(@_x)", "Elu(@_negative)"]
    body = "@_big = Reciprocal(@_x) @_negative = Neg(@_x) "
    body += " ".join(f"@_{i} = {call}" for i, call in enumerate(calls))
    body += f" @_y = Concat<axis = 0>({', '.join(f'@_{i}' for i in range(len(calls)))}) "
    return Case(
        f"""libm (float[n] f_x, double[n] d_x) => (float[?] f_y, double[?] d_y) {{
          {body.replace("@", "f")} {body.replace("@", "d")}
        }}""",
        flags=("--no-versions",),
        by_reference=True,
        calls=[
            {"f_x": x.astype(np.float32), "d_x": x}
            for x in (random.uniform(0.1, 0.9, n) for n in (1, 11))
        ],
    )


def packed() -> Case:
    """The masks take the packed path, the dense one, and the packed one again."""
    masks = [
        [[1, 1, 1], [1, 0, 0]],
        [[1, 0, 1]],
        [[0, 1, 1, 1, 1], [0, 0, 0, 1, 0], [1, 1, 0, 0, 0]],
    ]
    return Case(
        """packed (float[b, s, 8] x, float[b, s] mask) => (float[b, 1, 8] y) {
          rows = MatMul(x, w)
          column = Unsqueeze(mask, last)
          kept = Mul(rows, column)
          y = ReduceSum(kept, middle)
        }""",
        weights={"w": floats(8, 8), "last": np.array([2]), "middle": np.array([1])},
        calls=[{"x": floats(*np.shape(m), 8), "mask": np.array(m, np.float32)} for m in masks],
    )


def on_gpu(target: str) -> Case:
    """A checked gather, a matmul that the library may take, a stitched kernel and a host's sort."""
    return Case(
        f"""{target} (int64[n] ids) => (float[n, 3] y) {{
          rows = Gather(table, ids)
          scores = MatMul(rows, w)
          weights = Softmax(scores)
          y, places = TopK(weights, k)
        }}""",
        weights={"table": floats(10, 16), "w": floats(16, 24), "k": np.array([3])},
        flags=("--target", target),
        calls=[{"ids": ints(0, 10, n)} for n in (1, 37)],
        refusals=[Refusal({"ids": np.array([3, 12])}, ["make_rows", "12"])],
    )


def cases() -> Iterator[Case]:
    makers: list[Callable[[], Case]] = [
        attention, versions, levels, side_file, library,
        control_flow, shape_arithmetic, undefined_cost, dtypes, libm, packed,
        partial(on_gpu, "cuda"), partial(on_gpu, "opencl"),
    ]  # fmt: skip
    return (make() for make in makers)
