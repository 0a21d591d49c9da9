"""What goes in and out of Model.run."""

import array
import functools
import gc
import sys
import types
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import graphs
import pliant

DTYPES = [
    *("float16", "float32", "float64", "bool", ml_dtypes.bfloat16),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
]
GRID = np.arange(1, 25, dtype=np.float32).reshape(4, 6)


@functools.cache
def compiled(op, dtype="float32", shape=("rows", "columns")):
    return pliant.compile(graphs.unary(op, shape, dtype))


class Exporter:
    """Offers nothing but DLPack."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


def misaligned(source):
    result = np.zeros(source.nbytes + 1, np.uint8)[1:].view(source.dtype).reshape(source.shape)
    result[...] = source
    assert not result.flags.aligned
    return result


LAYOUTS = {
    "dense": GRID,
    "transposed": GRID.T,
    "strided": GRID[::2, 1::2],
    "reversed": GRID[::-1, ::-1],
    "broadcast": np.broadcast_to(GRID[0], (5, 6)),
    "read-only": np.frombuffer(GRID.tobytes(), np.float32).reshape(4, 6),
    "misaligned": misaligned(GRID),
    "empty": GRID[:0],
    "empty and misaligned": misaligned(GRID)[1:1],
    "byte-swapped": GRID.astype(">f4"),
    "subclass": GRID.view(np.recarray),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(layout):
    x = LAYOUTS[layout]
    expected = -np.array(x, np.float32)
    assert_array_equal(compiled("Neg").run({"x": x})["y"], expected, strict=True)
    if x.dtype.isnative:
        assert_array_equal(compiled("Neg").run({"x": Exporter(x)})["y"], expected, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_by_numpy_dlpack_and_list(dtype):
    model = compiled("Identity", dtype)
    x = (GRID % 3).astype(dtype)
    y = model.run({"x": x})["y"]
    assert y.dtype == x.dtype == model.inputs[0].dtype
    assert y.tobytes() == x.tobytes()
    for again in (Exporter(y), OldExporter(y), x.astype(int).tolist()):
        assert model.run({"x": again})["y"].tobytes() == x.tobytes()
    assert model.run({"x": Exporter(y.T)})["y"].tobytes() == x.T.tobytes()


def test_bfloat16_is_not_taken_for_another_type_of_its_size():
    y = compiled("Identity", ml_dtypes.bfloat16).run({"x": [[1.5]]})["y"]
    for dtype in ("uint16", "float16"):
        for x in (y, Exporter(y)):
            with pytest.raises(TypeError, match=f"dtype bfloat16, but this model needs {dtype}"):
                compiled("Identity", dtype).run({"x": x})
    assert np.from_dlpack(y.astype(np.float32)).tolist() == [[1.5]]


@pytest.mark.parametrize("x", [np.array(3), np.int64(3), np.longlong(3), 3, Exporter(np.array(3))])
def test_scalars(x):
    assert_array_equal(compiled("Neg", "int64", ()).run({"x": x})["y"], np.array(-3), strict=True)


def test_buffers_mappings_and_names_of_other_classes():
    inputs = types.MappingProxyType({np.str_("x"): array.array("f", [1, 2])})
    assert compiled("Neg", shape=("n",)).run(inputs)["y"].tolist() == [-1, -2]


@pytest.mark.parametrize(
    "x", [GRID.astype(float), GRID.astype(np.int32), np.float64(1), Exporter(GRID.astype(float))]
)
def test_a_wrong_dtype_is_never_cast(x):
    with pytest.raises(pliant.InvalidTypeError, match=r"input 'x' has dtype .* needs float32"):
        compiled("Neg").run({"x": x})


@pytest.mark.parametrize(
    ("dtype", "x", "message"),
    [
        ("int64", [[1.5]], "dtype float64"),
        ("int8", [[128]], "outside the range of int8"),
        ("uint8", [[-1]], "outside the range"),
        ("int64", [[2**70]], "outside the range"),
        ("bool", [[2]], "outside the range"),
        ("float16", [[1e9]], "outside the range"),
        ("float32", [[1], [1, 2]], "rectangular"),
        ("float32", [["1"]], "dtype str"),
        ("float32", [[None]], "dtype object"),
        ("float32", [[1j]], "dtype complex"),
        ("float32", None, "not NoneType"),
        ("float32", "text", "not str"),
        ("float32", np.array([["a"]]), "dtype str"),
        ("float32", Exporter(GRID.astype(">f4")), "cannot be read by DLPack"),
        ("float32", types.SimpleNamespace(__dlpack__=lambda **_: 1), "no unused DLPack capsule"),
    ],
)
def test_what_does_not_fit_is_refused(dtype, x, message):
    with pytest.raises(pliant.InvalidArgumentError, match=message):
        compiled("Identity", dtype).run({"x": x})


def test_lists_keep_large_integers_exact():
    x = [[2**64 - 1, 1]]
    assert compiled("Identity", "uint64").run({"x": x})["y"].tolist() == x


@pytest.mark.parametrize("wrap", [lambda x: x, Exporter])
def test_inputs_and_buffers_are_used_in_place(wrap):
    # The runtime could not see that they overlap if it were given a copy of either.
    x = GRID.copy()
    with pytest.raises(pliant.InvalidArgumentError, match="overlap"):
        compiled("Neg").run({"x": wrap(x)}, out={"y": wrap(x)})


@pytest.mark.parametrize("wrap", [lambda x: x, Exporter, OldExporter])
def test_no_reference_is_kept(wrap):
    x = GRID.copy()
    counts = sys.getrefcount(x), sys.getrefcount(x.dtype)
    for _ in range(10):
        compiled("Neg").run({"x": wrap(x)})
        for wrong in (compiled("Neg", shape=("n",)), compiled("Identity", "int8")):
            with pytest.raises(pliant.Error):
                wrong.run({"x": wrap(x)})
    gc.collect()
    assert sys.getrefcount(x) == counts[0]
    assert abs(sys.getrefcount(x.dtype) - counts[1]) < 10


def test_outputs_are_the_callers_for_good():
    model = pliant.compile(graphs.unary("Neg"))
    gone = weakref.ref(model)
    outputs = [model.run({"x": np.full((100, 100), i, np.float32)})["y"][1:] for i in range(20)]
    del model
    assert gone() is None
    for i, y in enumerate(outputs):
        assert type(y) is np.ndarray
        assert (y == -i).all()
        y += 1
        assert np.shares_memory(np.from_dlpack(y), y)


def test_an_output_is_not_its_input():
    assert not np.shares_memory(compiled("Identity").run({"x": GRID})["y"], GRID)


def test_a_buffer_of_the_outputs_shape_is_returned():
    y = np.zeros_like(GRID)
    assert compiled("Neg").run({"x": GRID}, out={"y": y})["y"] is y
    assert_array_equal(y, -GRID)


@pytest.mark.parametrize("wrap", [lambda x: x, Exporter])
@pytest.mark.parametrize("rows", [0, 4])
def test_a_long_buffer_gives_a_view_of_its_start(wrap, rows):
    space, x = np.full(100, 7, np.float32), GRID[:rows]
    assert_array_equal(compiled("Neg").run({"x": x}, out={"y": wrap(space)})["y"], -x, strict=True)
    assert_array_equal(space, [*-x.ravel(), *[7] * (100 - x.size)])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.zeros(23, np.float32), "'y'"),
        (np.zeros(0, np.float32), "'y'"),
        (np.zeros((6, 4), np.float32), r"shape \[4, 6\].*shape \[6, 4\]"),
        (np.zeros((4, 6), np.float64), "dtype float64"),
        (np.zeros((4, 6), ">f4"), "dtype >f4"),
        (np.zeros((6, 4), np.float32).T, "not c_contiguous"),
        (LAYOUTS["read-only"], "not writeable"),
        (Exporter(LAYOUTS["read-only"]), "not writeable"),
        (misaligned(GRID), "not aligned"),
        (GRID.tolist(), "not list"),
    ],
)
def test_bad_buffers(y, message):
    with pytest.raises(pliant.InvalidArgumentError, match=message):
        compiled("Neg").run({"x": GRID}, out={"y": y})
