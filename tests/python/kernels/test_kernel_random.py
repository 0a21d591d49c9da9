"""Seeded random kernels give the same in the interpreter and as compiled code."""

import numpy as np
from numpy.testing import assert_array_equal

import pliant
import random_kernels
from kernel_text import kernel_of

PROGRAMS = 2


def outcome(kernel, inputs, n, stride):
    """The results, or else whether an access was outside its array."""
    out = np.arange(PROGRAMS * random_kernels.SLOTS * random_kernels.MOST_ELEMENTS) % 11.0
    try:
        kernel[(PROGRAMS,)](*inputs, out, n, stride)
    except pliant.InvalidArgumentError as error:
        assert "loads element" in str(error)
        return "an access is outside its array"
    return out


def test_compiled_code_agrees_with_the_interpreter(target, seed):
    text = random_kernels.Writer(seed).text()
    print(text)
    kernel = kernel_of(random_kernels.PARAMETERS, text)
    name, _, level = target.partition(":")
    compiled = kernel.with_options(target=name, cpu=level or None, cache=False)
    interpreted = kernel.with_options(interpret=True)
    ints = np.random.default_rng(seed).integers(-100, 100, random_kernels.INPUT_LENGTH, np.int32)
    inputs = ints, ints[::-1].astype(np.float32) / 4
    for n, stride in [(0, 0), (13, 1), (70, 2), (1001, 1)]:
        expected = outcome(interpreted, inputs, n, stride)
        assert_array_equal(outcome(compiled, inputs, n, stride), expected, f"{n=}", strict=True)
