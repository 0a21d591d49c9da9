"""A kernel touches only its arrays, in the order in which it is written."""

import concurrent.futures
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import block_kernels as examples
import pliant
import pliant.language as tl
from kernel_text import kernel_of

# Each is 64 offsets for an array of 64, with a mask. The last number is the first that is outside.
OUTSIDE = [
    ("at + 1", "None", 64),
    ("at - 1", "at < n", -1),
    ("at + 1", "at <= 63", 64),
    ("62 - at", "None", -1),
    ("at * 2", "at < 33", 64),
    ("at + 1", "at >= 63", 64),
    ("(at + 1) % 65", "None", 64),
    ("(at - 1) % n", "None", -1),
    ("at * at", "at < 9", 64),
    ("at * (n << 57)", "at == 1", -(2**63)),  # Its ends wrap around to 0.
    ("at * (1 << 26)", "at == 32", -(2**31)),
    ("at + 1", "at + 2147483585 < 0", 64),  # Only the last sum wraps.
    ("at + 1", "(at + (2**63 - 63) * (n // 64) < 0) & (n > 0)", 64),
    ("tl.arange(0, 4)[:, None] * 17 + tl.arange(0, 16)", "tl.arange(0, 16)[None, :] < 14", 64),
    ("n", "n > 0", 64),
]


@pytest.mark.parametrize(("offsets", "mask", "bad"), OUTSIDE)
@pytest.mark.parametrize("access", ["load", "store"])
def test_an_access_outside_its_array_is_an_error_with_the_line(here, access, offsets, mask, bad):
    value = ", 7" * (access == "store")
    body = f"at = tl.arange(0, 64)\ntl.{access}(x + ({offsets}){value}, mask={mask})"
    memory = np.zeros(3 * 64, np.float32)
    with pytest.raises(pliant.Error) as raised:
        here(kernel_of("x, n", body))[(1,)](memory[64:128], 64)
    said = f"{access}s element {bad} of 'x', which has 64 elements"
    assert re.fullmatch(rf"kernel 'tested' at \d+/kernel.py:3:5 {said}", str(raised.value))
    assert not memory.any()


def test_a_lane_that_is_masked_off_may_point_anywhere(here):
    @pliant.kernel
    def gather(table, indices, out, n):
        at = tl.arange(0, 64)
        index = tl.load(indices + at)
        inside = (index >= 0) & (index < n)
        far = tl.load(table - 10**15 + at, mask=n < 0, other=1)
        tl.store(out + at, tl.load(table + index, mask=inside, other=-at) * far)

    indices, out = np.resize([3, 2**62, -1, 0, 5], 64), np.empty(64, np.int16)
    for n in (5, 0):
        here(gather)[(1,)](np.arange(n, dtype=np.int16) + 10, indices, out, n)
        assert_array_equal(out, np.where((indices >= 0) & (indices < n), indices + 10, -np.r_[:64]))


@pytest.mark.parametrize("load", ["tl.load(x + i)", "tl.sum(tl.load(x + i + tl.arange(0, 32)))"])
def test_a_loop_that_runs_off_its_array_ends(here, load):
    kernel = here(kernel_of("x, out", f"i = 0\nwhile {load} == 0:\n    i += 1\ntl.store(out, 1)"))
    out = np.zeros(1, np.int32)
    with pytest.raises(pliant.Error, match=r"kernel\.py:3:\d+ loads element 40 of 'x'"):
        kernel[(3,)](np.zeros(40, np.int32), out)
    assert out[0] == 0
    kernel[(1,)](np.ones(40, np.int32), out)
    assert out[0] == 1


def test_a_store_to_a_read_only_array_is_an_error_with_the_line(here):
    kernel = here(kernel_of("x, out", "value = tl.load(x)\ntl.store(out, value)"))
    x, out = np.ones(1), np.zeros(1)
    x.flags.writeable = False
    kernel[(1,)](x, out)
    assert out[0] == 1
    with pytest.raises(pliant.Error, match=r"kernel\.py:3:5 stores to 'out', which is read-only"):
        kernel[(1,)](out, x)


def test_loads_and_stores_keep_their_order(here):
    @pliant.kernel
    def shuffle(x, y, out):
        at = tl.arange(0, 512)
        before = tl.load(x + at)
        tl.store(y + 511 - at, tl.load(x + at) + 1)
        tl.store(y + 3, tl.load(x + 4) * 100)
        tl.store(out + at, before * 10000 + tl.load(x + at))

    x, out = np.arange(512), np.empty(512, np.int64)
    here(shuffle)[(1,)](x, x, out)
    after = np.arange(512)[::-1] + 1
    after[3] = after[4] * 100
    assert_array_equal(x, after)
    assert_array_equal(out, np.arange(512) * 10000 + after)


def test_the_same_array_may_be_given_twice(here):
    add, x, y = here(examples.add), np.arange(300.0), np.ones(300)
    for first, second, out in [(x, y, x), (x, y, np.empty(300)), (x, x, y), (y, y, y)] * 2:
        expected = first + second
        add[(2,)](first, second, out, 300, BLOCK=256)
        assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (
            lambda x: (x[:8], x[:8], x[4:12]),
            r"block_kernels\.py:\d+:5 stores to 'out', which overl",
        ),
        (lambda x: (x.view("i8"), x, x), "stores to 'out', which overlaps 'x'"),
        (lambda x: (x[::2], x[:8], x[8:]), "argument 'x' of kernel 'add' has gaps"),
        (lambda x: (x[:8], x[7::-1], x[8:]), "argument 'y' .* or runs backwards"),
        (lambda x: (x.astype(">f8"), x, x), "argument 'x' .* in another byte order"),
        (lambda x: (x.astype("c8"), x, x), "argument 'x' .* has dtype complex64"),
        (
            lambda x: (list(x), x, x),
            "argument 'x' .* must be an array, a DLPack tensor or a number",
        ),
    ],
)
def test_arrays_that_no_pointer_can_stand_for_are_refused(views, message):
    x = np.arange(16.0)
    examples.add[(1,)](x, x, x.copy(), 8, BLOCK=8)
    with pytest.raises(pliant.InvalidArgumentError, match=message):
        examples.add[(1,)](*views(x), 8, BLOCK=8)
    assert_array_equal(x, np.arange(16.0))


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_tensors_are_written_in_place():
    for dtype in (np.float32, np.int8):
        x, out = np.arange(6, dtype=dtype).reshape(2, 3), np.zeros((2, 3), dtype)
        examples.add[(1,)](Foreign(x.T), x, Foreign(out), 5, BLOCK=8)
        assert_array_equal(out, [[0, 2, 4], [6, 8, 0]])


@pytest.mark.parametrize("offset", [0, 4])
def test_cuda_tensors_choose_the_gpu(offset):
    import standin

    x = np.arange(300, dtype=np.float32)
    on_device = standin.Tensor(x, offset=offset), standin.Tensor(-x, offset=offset)
    examples.add[(2,)](on_device[0], x, on_device[1], 299, BLOCK=256)
    assert_array_equal(standin.download(on_device[1]), [*(2 * x[:299]), -299])
    examples.add[(2,)](on_device[0], on_device[0], on_device[0], 300, BLOCK=256)
    assert_array_equal(standin.download(on_device[0]), 2 * x)
    with pytest.raises(pliant.InvalidArgumentError, match="options have it run elsewhere"):
        examples.add.with_options(interpret=True)[(1,)](on_device[0], x, x, 1, BLOCK=256)


def test_threads_may_launch_at_once():
    add = examples.add.with_options(cache=False)

    def check(length):
        x = np.arange(length, dtype=np.int32)
        return np.array_equal(examples.run_add(add, x, x), 2 * x)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(check, range(0, 400_000, 5001)))


def test_offsets_go_past_32_bits():
    @pliant.kernel
    def mark_last(x, n):
        at = tl.program_id(0) * 2**30 + tl.arange(0, 64)
        tl.store(x + at, 1, mask=at == n - 1)

    x = np.zeros(2**32 + 1, np.uint8)  # Only its last page is ever touched.
    mark_last[(5,)](x, len(x))
    assert (x[0], x[-1]) == (0, 1)
