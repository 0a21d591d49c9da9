"""Kernels as the custom operators of ONNX models."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import block_kernels as examples
import graphs
import pliant
import pliant.language as tl
from graphs import value

DOMAIN = "test.kernels"
EXAMPLE = graphs.ROOT / "examples" / "kernels"
PACKAGE = Path(pliant.__file__).parent


def custom(name, inputs, outputs, **attributes):
    return graphs.node(name, inputs, outputs, domain=DOMAIN, **attributes)


def one_node(name, *shapes, dtype=np.float32, **attributes):
    inputs = [value(f"x{i}", shape, dtype) for i, shape in enumerate(shapes)]
    node = custom(name, [x.name for x in inputs], ["y"], **attributes)
    return graphs.model([node], inputs, [value("y", None, dtype)])


def compiled(model, target, **options):
    name, _, level = target.partition(":")
    return pliant.compile(model, target=name, cpu=level or None, **options)


@pliant.operator(DOMAIN, "Sum")
def add(x, y):
    pliant.require(x.numel() == y.numel(), "needs two tensors of one size")
    out = x.new_zeros(x.shape)
    examples.add[(tl.cdiv(x.numel(), 64),)](x, y, out, x.numel(), BLOCK=64)
    return out


@pliant.kernel
def halve(x, even, odd, n, factor, shift):
    at = tl.program_id(0) * 32 + tl.arange(0, 32)
    elements = tl.load(x + at, mask=at < n) * factor
    if shift is not None:
        elements += tl.load(shift)
    tl.store(tl.where(at % 2 == 0, even, odd) + at // 2, elements, mask=at < n)


@pliant.operator(DOMAIN, "Unzip")
def unzip(x, shift=None, *, factor=1.0, spare=(0, 0), mode="plain"):
    n = x.size(0)
    even, odd = x.new_zeros((n + 1) // 2 + spare[0]), x.new_empty(n // 2 + spare[1])
    halve[(tl.cdiv(n, 32),)](x, even, odd, n, -factor if mode == "negated" else factor, shift)
    return even, odd


def test_a_c_program_runs_the_compiled_file_at_several_shapes(tmp_path):
    file, program = tmp_path / "model.pliant", tmp_path / "run_model"
    subprocess.check_call([sys.executable, EXAMPLE / "compile_model.py", file])
    libraries = (PACKAGE / "lib").resolve()
    flags = [f"-I{graphs.ROOT}/runtime/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    subprocess.check_call(
        ["cc", EXAMPLE / "run_model.c", "-o", program, *flags, "-lpliant-runtime"]
    )
    assert sorted(tmp_path.iterdir()) == [file, program]
    for rows, width in [(0, 4), (1, 1), (2, 3), (7, 256), (3, 1031)]:
        printed = subprocess.check_output([program, file, str(rows), str(width)], env={})
        x = np.arange(rows * width).reshape(rows, width) + 1
        expected = 6 * x / np.linalg.norm(x, axis=1, keepdims=True)
        assert_allclose(np.array(printed.split(), float), expected.ravel(), rtol=1e-5)


def test_shapes_and_requirements_join_the_constraints(target):
    nodes = [
        custom("Unzip", ["x"], ["even", "odd"]),
        custom("Sum", ["odd", "half"], ["sum"]),
        graphs.node("Mul", ["sum", "half"], ["y"]),
    ]
    declared = [value("x", ["n"]), value("half", ["m"])], [value("even", None), value("y", None)]
    model = compiled(graphs.model(nodes, *declared), target)
    even, y = (output.shape for output in model.outputs)
    assert list(even) == ["(n + 1) // 2"]
    assert list(y) in (["m"], ["n // 2"])  # Without the requirement, it would be a broadcast.
    for n in (0, 1, 2, 33, 100):
        x = np.arange(n, dtype=np.float32)
        outputs = model.run({"x": x, "half": x[: n // 2]})
        assert_array_equal(outputs["even"], x[::2])
        assert_array_equal(outputs["y"], (x[1::2] + x[: n // 2]) * x[: n // 2])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_attributes_optional_inputs_and_unwritten_elements(target, dtype):
    nodes = [
        graphs.node("Neg", ["x"], ["negative"]),
        custom("Unzip", ["negative", ""], ["a", ""], factor=0.5, spare=[3, 0], mode="negated"),
        custom("Unzip", ["x", "shift"], ["b"]),
        graphs.node("Concat", ["a", "b"], ["y"], axis=0),
    ]
    declared = [value("x", ["n"], dtype)], [value("y", None, dtype)]
    model = compiled(graphs.model(nodes, *declared, shift=np.array(10, dtype)), target)
    for n in (70, 5):
        x = np.arange(n, dtype=dtype)
        assert_array_equal(model.run({"x": x})["y"], np.r_[x[::2] / 2, 0, 0, 0, x[::2] + 10])


def test_an_operator_may_launch_several_kernels(target):
    @pliant.operator(DOMAIN, "Total")
    def total(x):
        sums, result = x.new_zeros(8), x.new_zeros(())
        examples.partial_sums[(8,)](x.reshape(-1), sums, x.numel(), BLOCK=32)
        examples.add[(1,)](sums, np.arange(8, dtype=np.float32), sums, 7, BLOCK=8)
        examples.partial_sums[(1,)](sums, result, 8, BLOCK=32)
        return result.reshape(1, 1)

    model = compiled(one_node("Total", ["a", 3]), target)
    for rows in (0, 1, 500):
        assert model.run({"x0": np.ones((rows, 3), np.float32)})["y"].tolist() == [[3 * rows + 21]]


def test_an_operator_runs_in_a_loop_and_on_constants(target):
    body = onnx.helper.make_graph(
        [graphs.node("Identity", ["go"], ["again"]), custom("Sum", ["before", "twice"], ["after"])],
        "body",
        [value("i", [], np.int64), value("go", [], bool), value("before", [3])],
        [value("again", [], bool), value("after", [3])],
    )
    nodes = [
        custom("Sum", ["step", "step"], ["twice"]),
        graphs.node("Loop", ["trips", "", "x"], ["y"], body=body),
    ]
    inputs = [value("trips", [], np.int64), value("x", [3])]
    step = np.array([1, 2, 3], np.float32)
    model = compiled(graphs.model(nodes, inputs, [value("y", [3])], step=step), target)
    assert_array_equal(model.run({"trips": 4, "x": step})["y"], 9 * step)


def test_a_requirement_is_checked_in_each_call(target):
    model = compiled(one_node("Sum", ["n"], ["m"], dtype=np.int64), target)
    assert_array_equal(model.run({"x0": [1, 2], "x1": [3, 4]})["y"], [4, 6])
    with pytest.raises(pliant.InvalidArgumentError, match=r"\(Sum\) needs two tensors of one size"):
        model.run({"x0": [1, 2], "x1": [3]})


def test_a_symbolic_tensor_answers_as_a_real_one(target):
    @pliant.kernel
    def record(out, a, b, c, is_wide):
        tl.store(out + tl.arange(0, 1), tl.where(is_wide, a * 100 + b * 10 + c, -1))

    @pliant.operator(DOMAIN, "Describe")
    def describe(x, y):
        pliant.require((x.shape[:1] == y.shape[:1]) & (y.size() == (x.size(0), 1)), "is unequal")
        assert x.dtype == np.float32
        assert x.dtype == np.dtype("f4") == x.dtype != np.float16
        out = x.new_zeros(1)
        record[(1,)](out, *x.stride(), 7 // x.size(1), x.size(1) > 1)
        return out

    model = compiled(one_node("Describe", ["a", "b"], ["c", "d"]), target)

    def run(*shapes):
        return model.run({f"x{i}": np.ones(x, np.float32) for i, x in enumerate(shapes)})["y"][0]

    assert (run((2, 3), (2, 1)), run((2, 1), (2, 1))) == (312, -1)
    for shapes, message in [
        (((2, 3), (3, 1)), "is unequal"),
        (((2, 3), (2, 2)), "is unequal"),
        (((2, 0), (2, 1)), "divides by zero"),
    ]:
        with pytest.raises(pliant.InvalidArgumentError, match=message):
            run(*shapes)


def test_a_bad_access_names_the_node_and_the_line(target):
    @pliant.operator(DOMAIN, "Unchecked")
    def unchecked(x, y):
        out = x.new_zeros(x.shape)
        examples.add[(1,)](x, y, out, x.numel(), BLOCK=64)
        return out

    model = compiled(one_node("Unchecked", ["n"], ["m"]), target)
    said = r"\(Unchecked\) at .*block_kernels\.py:\d+:\d+ loads element 2 of 'y', which has 2"
    with pytest.raises(pliant.Error, match=said):
        model.run({"x0": [1, 2, 3], "x1": [1, 2]})
    assert_array_equal(model.run({"x0": [1], "x1": [1, 2]})["y"], [2])


def test_the_cache_follows_the_definition(tmp_path):
    path, cache = tmp_path / "model.onnx", tmp_path / "cache"
    onnx.save(one_node("Repeat", ["n"]), path)
    for count, entries in [(1, 1), (2, 2), (1, 2)]:
        pliant.operator(DOMAIN, "Repeat")(lambda x, count=count: x.new_zeros(x.size(0) * count))
        pliant.operator(DOMAIN, f"Unrelated{entries}{count}")(add)
        session = pliant.InferenceSession(path, cache_dir=cache)
        assert session.run(None, {"x0": np.ones(3, np.float32)})[0].tolist() == [0] * 3 * count
        assert len(list(cache.glob("*/*.pliant"))) == entries


def test_an_operator_leaves_the_cache_of_other_models_alone(tmp_path):
    model = graphs.model([graphs.node("Relu", ["x"], ["y"])], [value("x", [1])], [value("y", [1])])
    for domain in ("first.domain", "second.domain"):
        pliant.operator(domain, "Relu")(add)
        assert pliant.compile(model, cache=True, cache_dir=tmp_path).run({"x": [-1]})["y"] == 0
    assert len(list(tmp_path.glob("*/*.pliant"))) == 1


def test_a_call_that_compiles_again_finds_the_operator():
    nodes = [custom("Sum", ["a", "a"], ["y"]), custom("Sum", ["b", "b"], ["z"])]
    nodes.append(custom("Unzip", ["y", "z"], ["even"]))
    declared = [value("a", ["n"]), value("b", ["n"])], [value("even", None)]
    model = pliant.compile(graphs.model(nodes, *declared))
    assert_array_equal(model.run({"a": [1, 2, 3], "b": [5]})["even"], [12, 16])


def test_padding_is_computed_where_an_operator_may_read_it():
    model = onnx.load(graphs.ENCODER)
    norm = next(node for node in model.graph.node if node.op_type == "Erf")
    norm.output[0], result = "erf", norm.output[0]
    model.graph.node.append(custom("Sum", ["erf", "erf"], [result]))
    ids = np.arange(16).reshape(2, 8)
    feeds = {"input_ids": ids, "attention_mask": ids % 8 < [[8], [3]], "token_type_ids": ids * 0}
    with_kernel = pliant.compile(model)
    feeds = {spec.name: feeds[spec.name].astype(np.int64) for spec in with_kernel.inputs}
    model.graph.node[-1].CopyFrom(graphs.node("Add", ["erf", "erf"], [result]))
    for name, expected in pliant.compile(model, skip_padding=False).run(feeds).items():
        assert_allclose(with_kernel.run(feeds)[name], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda x: examples.add[(1,)](x, x, x, 1, 8),
            r"\.py:\d+:5 stores to 'x', which is read-only",
        ),
        (
            lambda x: examples.add[(1,)](x, x, x, 1, x.size(0)),
            "d0 is known only when the model runs",
        ),
        (lambda x: x if x.size(0) > 3 else None, "Python cannot use its value"),
        (lambda x: tl.next_power_of_2(x.size(0)), "Python cannot use its value"),
        (lambda x: x.new_zeros((x.size(0) + 15) & ~15), "unsupported operand"),
        (lambda x: (x.size(0) > 1) | x.size(0), "d0 is not one"),
        (lambda x: x.new_zeros(x.size(0) % 0), "divides by zero"),
        (lambda x: None, "must return its tensors, not None"),
        (lambda x: x.new_zeros(-1), "a dim must be from 0"),
        (lambda x: pliant.require(x.ndim == 2, "needs a matrix"), "needs a matrix"),
        (lambda x: x.shape[1], "IndexError: tuple index out of range"),
        (lambda x, y: x, "missing 1 required positional argument"),
    ],
)
def test_a_mistake_in_a_definition_names_the_node(function, message):
    pliant.operator(DOMAIN, "Wrong")(function)
    with pytest.raises(pliant.InvalidArgumentError, match=rf"\(Wrong\) cannot be .*{message}") as e:
        pliant.compile(one_node("Wrong", ["n"]))
    assert e.value.__cause__ is not None


def test_what_is_not_registered_or_not_possible_is_refused():
    with pytest.raises(pliant.UnimplementedError, match=r"test\.kernels\.Unknown: 1 use"):
        pliant.compile(one_node("Unknown", ["n"]))
    table = onnx.numpy_helper.from_array(np.zeros(1))
    with pytest.raises(pliant.InvalidArgumentError, match="takes only numbers, strings and lists"):
        pliant.compile(one_node("Sum", ["n"], ["n"], table=table))
    with pytest.raises(pliant.InvalidArgumentError, match="needs a domain of its own"):
        pliant.operator("", "Add")


def test_an_onnx_file_cannot_hold_a_kernel():
    x = np.zeros(1, np.float32)
    with pytest.raises(pliant.InvalidArgumentError, match="not an ONNX model"):
        pliant.compile(examples.add.ir(x, x, x, 1, 8).encode(), cache=True)
