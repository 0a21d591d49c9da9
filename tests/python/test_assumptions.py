"""A valid call that breaks what the compiler assumed gets another version of the model."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import pliant
from peer import agrees, by_name, expect_close, floats, ints, parse, reference

SHARED_NAME = "(float[n] a, float[n] b) => (y) { y = Concat<axis=0>(a, b) }"
UNEQUAL = {"a": floats(2), "b": floats(3)}
BY_RANK = """(float[n,c] x) => (float[] y) {
  size = Shape<start=1>(x)
  one = Constant<value_ints=[1]>()
  is_one = Equal(size, one)
  y = If(is_one) <then_branch = yes () => (float[] a) { a = Squeeze(x, one) },
                  else_branch = no () => (float[] b) { b = Identity(x) }>
}"""

# In each, the first call is the likely one.
CASES = {
    "dims share a name": (SHARED_NAME, [floats(2), floats(2)], [floats(2), floats(0)]),
    "axes are an input": (
        "(float[a,b,c] x, int64[2] axes) => (float[] y) { y = ReduceSum<keepdims=0>(x, axes) }",
        *[[floats(2, 3, 4), ints(*axes)] for axes in [(0, 1), (2, 0), (-1, 1)]],
    ),
    "a shape has any length": (
        "(float[n] x, int64[r] shape) => (float[] y) { y = Reshape(x, shape) }",
        *[[floats(12), ints(*shape)] for shape in [(12,), (2, -1), (2, 3, 2), (3, 4)]],
    ),
    "a squeeze has no axes": (
        "(float[a,b,c] x) => (float[] y) { y = Squeeze(x) }",
        *[[floats(*shape)] for shape in [(2, 3, 4), (1, 3, 1), (1, 1, 1)]],
    ),
    "branches differ in rank": (BY_RANK, [floats(3, 1)], [floats(3, 2)]),
    "an input declares no rank": (
        "(float[] x, float[] z) => (float[] y) { y = Add(x, z) }",
        [floats(2, 3), floats(2, 3)],
        [floats(2, 3, 4), floats(4)],
        [floats(), floats(1)],
    ),
    "a scalar is a list and that shows": (
        "(float x) => (float[] y) { y = Neg(x) }",
        [floats()],
        [floats(1)],
    ),
    "an empty part has other dims": (
        "(float[a,b] x, float[c,d] z) => (float[] y) { y = Concat<axis=0>(x, z, x) }",
        [floats(1, 3), floats(2, 3)],
        [floats(0, 5), floats(2, 3)],
        [floats(2, 3), floats(0, 0)],
    ),
    "a computed size of 0 copies a dim": (
        """(float[a,b] x) => (float[] y) {
          rows = Shape<end=1>(x)
          columns = Shape<start=1>(x)
          shape = Concat<axis=0>(columns, rows)
          y = Reshape(x, shape)
        }""",
        [floats(2, 3)],
        [floats(0, 0)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_every_valid_call_is_served(name):
    graph, *calls = CASES[name]
    agrees(parse(graph), *calls, *reversed(calls))


@pytest.mark.parametrize("name", [name for name in CASES if "copies" not in name])
def test_without_a_compiler_the_error_names_the_option_that_serves_the_call(name, tmp_path):
    graph, likely, unlikely, *_ = CASES[name]
    model = parse(graph)
    pliant.compile(model.SerializeToString()).save(tmp_path / "model.pliant")
    saved = pliant.load(tmp_path / "model.pliant")
    saved.run(by_name(model, likely))
    feed = by_name(model, unlikely)
    with pytest.raises(pliant.InvalidArgumentError) as refusal:
        saved.run(feed)
    advice = re.search(r"with --(ignore-dim-names|assume (\S+), or)", str(refusal.value))
    options = {"assume": advice[2]} if advice[2] else {"ignore_dim_names": True}
    served = pliant.compile(model.SerializeToString(), recompile=False, **options).run(feed)
    expect_close(served.values(), reference(model).run(None, feed))


def test_a_scalar_whose_rank_changes_nothing_may_be_a_list_in_any_runtime():
    model = parse("(float[n] x, float by) => (y) { twice = Add(by, by) y = Mul(x, twice) }")
    agrees(model, [floats(3), floats()], [floats(3), floats(1)], recompile=False)


def test_a_default_is_the_likely_case_and_may_be_overridden():
    model = parse(
        "(float[a,b] x, int64[1] axes) => (float[] y) { y = Unsqueeze(x, axes) }", axes=ints(2)
    )
    agrees(model, [floats(2, 3)], recompile=False)
    agrees(model, [floats(2, 3), ints(0)], [floats(2, 3)])


def test_a_model_that_no_guess_suits_waits_for_a_call():
    model = parse(
        """(float[2,3,4,5,6,7] x, int64[1] axes) => (float[] y) {
          fewer = ReduceMax<keepdims=0>(x, axes)
          y = MatMul(fewer, w)
        }""",
        w=floats(6, 2),
    )
    x = floats(2, 3, 4, 5, 6, 7)
    session = agrees(model, [x, ints(5)])
    with pytest.raises(pliant.InvalidArgumentError, match="7 columns by one of 6 rows"):
        session.run(None, {"x": x, "axes": ints(0)})


def test_names_that_contradict_the_graph_are_dropped_at_once():
    model = parse(
        """(float[n] a, float[n] b) => (y) {
          longer = Concat<axis=0>(a, w)
          rows = Unsqueeze(longer, zero)
          y = MatMul(rows, b)
        }""",
        w=floats(2),
        zero=ints(0),
    )
    agrees(model, [floats(3), floats(5)], recompile=False)


def test_an_invalid_call_keeps_its_message():
    model = pliant.compile(
        parse("(float[n] a, float[n] b) => (y) { y = Add(a, b) }").SerializeToString()
    )
    with pytest.raises(
        pliant.InvalidArgumentError, match=r"'b' has n = 3 .* but input 'a' has n = 2"
    ):
        model.run(UNEQUAL)
    graph, *_ = CASES["an empty part has other dims"]
    with pytest.raises(pliant.InvalidArgumentError, match="sizes 3 and 4 on axis 1"):
        pliant.compile(parse(graph).SerializeToString()).run({"x": floats(1, 3), "z": floats(1, 4)})


def entries(folder):
    return len(list(folder.glob("*/*.pliant")))


def test_a_version_is_compiled_once_for_all_shapes_threads_and_loads(tmp_path):
    onnx.save(parse(BY_RANK), tmp_path / "model.onnx")
    for _ in range(2):
        model = pliant.compile(tmp_path / "model.onnx", cache_dir=tmp_path / "cache")
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(model.run, [{"x": floats(n, n)} for n in range(2, 40)])
        assert [y["y"].shape for y in results] == [(n, n) for n in range(2, 40)]
        assert entries(tmp_path / "cache") == 2


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("changed", ["model.onnx", "weights"])
def test_a_file_that_has_changed_is_not_compiled(tmp_path, cache, changed):
    def save(folder):
        folder.mkdir()
        model = parse(
            "(float[n] a, float[n] b) => (y) { y = Concat<axis=0>(a, b, w) }", w=floats(4)
        )
        model.doc_string = folder.name
        onnx.save(
            model,
            folder / "model.onnx",
            save_as_external_data=True,
            location="weights",
            size_threshold=0,
        )
        return folder

    own, other = save(tmp_path / "own"), save(tmp_path / "other")
    model = pliant.compile(own / "model.onnx", cache=cache)
    (other / changed).replace(own / changed)
    with pytest.raises(pliant.Error, match="has changed since it was loaded"):
        model.run(UNEQUAL)
    assert model.run({"a": floats(1), "b": floats(1)})["y"].shape == (6,)


def test_a_relative_path_survives_a_change_of_folder(tmp_path, monkeypatch):
    onnx.save(parse(SHARED_NAME), tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
    model = pliant.compile("model.onnx")
    monkeypatch.chdir("/")
    assert model.run(UNEQUAL)["y"].shape == (5,)


def test_a_model_from_memory_outlives_that_memory():
    contents = bytearray(parse(SHARED_NAME).SerializeToString())
    model = pliant.compile(contents)
    contents[:] = bytes(len(contents))
    assert model.run(UNEQUAL)["y"].shape == (5,)


def test_parts_that_nothing_reads_cause_no_refusal():
    model = parse(
        """(float[n] x, string[1] note) => (y) {
          dead = StringNormalizer(labels)
          y = Relu(x)
        }""",
        labels=np.array(["a"], object),
    )
    x = floats(3)
    y = pliant.compile(model.SerializeToString()).run({"x": x})["y"]
    np.testing.assert_array_equal(y, np.maximum(x, 0))


@pytest.mark.parametrize("indices", [ints(1, 5), ints([0, 1], [1, 2])])
def test_a_sparse_initializer(indices):
    model = parse("(float[2,3] x) => (y) { y = Add(x, w) }")
    parts = [
        onnx.numpy_helper.from_array(a, name) for a, name in [(floats(2), "w"), (indices, "i")]
    ]
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2, 3]))
    agrees(model, [floats(2, 3)])


VARYING = {
    "squeeze": "z = NonZero(row) q = Squeeze(z) part = Gather(row, q)",
    "if": """e = Equal(i, zero) part = If(e) <then_branch = t () => (float[] p) { p = Neg(x) },
        else_branch = u () => (float[] q) { q = ReduceMax<keepdims=0>(row) }>""",
    "axis": "k = Mod(i, two) sums = CumSum(x, k) part = Mul(sums, sums)",
}


@pytest.mark.parametrize("name", VARYING)
def test_a_rank_or_an_axis_may_differ_between_iterations(name):
    model = parse(
        f"""(float[a,b] x) => (y) {{ n = Shape<end=1>(x)
        y = Loop(n, , start) <body = b (int64 i, bool c, float v) => (bool d, float o) {{
            d = Identity(c) row = Gather(x, i) {VARYING[name]}
            total = ReduceSum<keepdims=0>(part) o = Add(v, total) }}> }}""",
        start=np.float32(0),
        zero=np.int64(0),
        two=np.int64(2),
    )
    rows = np.array([[1, 2, 0], [0, 0, 4], [3, 5, 7], [0, 0, 0]], np.float32)
    agrees(model, [rows[:1]], [rows], [rows[1:2]], [rows[::-1].copy()])


@pytest.mark.parametrize("op", ["ReduceSum", "Squeeze"])
def test_an_axis_may_repeat(op):
    agrees(
        parse(f"(float[n,1] x) => (y) {{ y = {op}(x, axes) }}", axes=ints(1, -1)), [floats(3, 1)]
    )


def chain(step, count):
    steps = " ".join(step.format(x=f"v{i}", y=f"v{i + 1}", i=i) for i in range(count))
    return f"{{ {steps} y = Identity(v{count}) }}"


LONG = {
    "slices": "{y} = Slice({x}, one, end)",
    "strided slices and pads": """s{i} = Slice({x}, one, end, zero, two)
        c{i} = Concat<axis=0>(s{i}, s{i}) {y} = Pad(c{i}, pads)""",
    "sums with slices": """a{i} = Slice({x}, one, far) b{i} = Slice({x}, zero, end)
        {y} = Add(a{i}, b{i})""",
}


@pytest.mark.parametrize("name", LONG)
def test_a_long_chain_of_sizes_compiles(name):
    bounds = {"zero": 0, "one": 1, "two": 2, "end": -1, "far": 5000}
    weights = {key: ints(value) for key, value in bounds.items()}
    model = parse(f"(float[n] v0) => (y) {chain(LONG[name], 300)}", **weights, pads=ints(1, 1))
    agrees(model, [floats(700) * 2.0**-120 * 2.0**-20], [floats(3)])


@pytest.mark.parametrize("op", ["Sum", "Concat<axis=0>", "Concat<axis=1>"])
def test_many_inputs_with_names_of_their_own_compile(op):
    count = 300
    inputs = ", ".join(f"float[rows{i},2] x{i}" for i in range(count))
    model = parse(f"({inputs}) => (y) {{ y = {op}({', '.join(f'x{i}' for i in range(count))}) }}")
    agrees(model, [floats(3, 2) for _ in range(count)])
