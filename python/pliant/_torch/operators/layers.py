"""Matrix products, attention, convolutions, pools and norms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from pliant._torch.allow_list import Operands, admit
from pliant._torch.operators.arithmetic import scaled
from pliant._torch.operators.reductions import variance_and_mean
from pliant._torch.values import (
    FLOATS,
    Size,
    Value,
    arange,
    cast,
    expand,
    ints,
    op,
    require,
    reshape,
    rounded,
    size,
    sizes,
    squeeze,
    unsqueeze,
    where,
    widen,
)

COMPUTED = Operands.COMPUTED
Ints = Sequence[int]
Results = list[Value | None]
_NORM_PARAMETERS = ("weight", "bias", "running_mean", "running_var")

admit("mm bmm mv dot", (torch.int32, torch.int64, *FLOATS))(lambda a, b: op("MatMul", a, b))


@admit("addmm baddbmm addmv", FLOATS)
def _add_product(bias: Value, a: Value, b: Value, *, beta: Any, alpha: Any) -> Value:
    """PyTorch does not read an operand whose factor is 0, so its NaNs do not spread."""
    require(bool(alpha), "is not admitted with alpha=0")
    if (alpha, beta, a.rank, b.rank) == (1, 1, 2, 2):
        return op("Gemm", a, b, bias)
    if b.rank == 1:
        alpha, beta = rounded(alpha, a.dtype), rounded(beta, a.dtype)
    product = scaled(op("MatMul", widen(a), widen(b)), alpha)
    return product + scaled(widen(bias), beta) if beta else product


@admit("_scaled_dot_product_flash_attention_for_cpu", FLOATS)
def _attention(
    query: Value, key: Value, value: Value, *, is_causal: bool, attn_mask: Any, scale: Any
) -> Results:
    require(scale is None or scale > 0, "is admitted only with a positive scale")
    if attn_mask is None:
        # Only under a mask does a row of scores that are all -inf give zeros, as in PyTorch.
        attn_mask = expand(cast(0, query.dtype), [1, size(key, 2)])
    elif attn_mask.shape[-1] != key.shape[2]:
        # ONNX would pad the mask to the number of keys, and not repeat it.
        attn_mask = expand(attn_mask, [size(key, 2)])
    if scale is not None and query.dtype == torch.float64:  # An attribute is an f32.
        query, scale = query * scale, 1.0
    settings = {"is_causal": is_causal} | ({} if scale is None else {"scale": scale})
    return [op("Attention", query, key, value, attn_mask, **settings), None]


def _per_axis(numbers: Ints, count: int) -> list[int]:
    return list(numbers) * (count // len(numbers))


@admit("convolution", FLOATS)
def _convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    *,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Value:
    count = weight.rank - 2
    settings = {
        "strides": _per_axis(stride, count),
        "pads": _per_axis(padding, count) * 2,
        "dilations": _per_axis(dilation, count),
        "group": groups,
    }
    if transposed:
        settings["output_padding"] = _per_axis(output_padding, count)
    return op("ConvTranspose" if transposed else "Conv", x, weight, bias, **settings)


def _pool(
    kind: str, x: Value, count: int, kernel: Ints, stride: Ints, padding: Ints, **settings: Any
) -> Value:
    batch = [0] if x.rank == count + 1 else []
    result = op(
        kind,
        unsqueeze(x, *batch),
        kernel_shape=_per_axis(kernel, count),
        strides=_per_axis(stride or kernel, count),
        pads=_per_axis(padding, count) * 2,
        **settings,
    )
    return squeeze(result, *batch)


def _max_pool(count: int) -> Callable[..., Results]:
    def pool(
        x: Value, *, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
    ) -> Results:
        settings = {"dilations": _per_axis(dilation, count), "ceil_mode": ceil_mode}
        return [_pool("MaxPool", x, count, kernel_size, stride, padding, **settings), None]

    return pool


def _average_pool(count: int) -> Callable[..., Value]:
    def pool(
        x: Value,
        *,
        kernel_size: Ints,
        stride: Ints,
        padding: Ints,
        ceil_mode: bool,
        count_include_pad: bool,
    ) -> Value:
        settings = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
        return _pool("AveragePool", x, count, kernel_size, stride, padding, **settings)

    return pool


for _count in (2, 3):
    admit(f"max_pool{_count}d_with_indices", FLOATS, COMPUTED)(_max_pool(_count))
admit("avg_pool2d", FLOATS, COMPUTED)(_average_pool(2))
admit("avg_pool3d", FLOATS[2:], COMPUTED)(_average_pool(3))


def _adaptive_pool(x: Value, counts: Sequence[Size], takes_mean: bool) -> Value:
    """Pools along one axis at a time. The windows differ in length, so they are masked."""
    result = x
    for axis, count in zip(range(x.rank - len(counts), x.rank), counts, strict=True):
        length, windows = cast(size(x, axis), torch.int64), unsqueeze(arange(0, count), 1)
        starts = windows * length / count
        ends = ((windows + 1) * length + count - 1) / count
        taps = starts + arange(0, length / count + 2)
        read = op("Gather", result, op("Min", taps, ends - 1), axis=axis)
        if takes_mean:
            later = range(2, x.rank - axis + 1)
            total = op(
                "ReduceSum", where(unsqueeze(taps < ends, *later), read, 0), ints([axis + 1])
            )
            result = squeeze(total / unsqueeze(cast(ends - starts, x.dtype), *later), axis + 1)
        else:
            result = op("ReduceMax", read, ints([axis + 1]), keepdims=0)
    return result


@admit("_adaptive_avg_pool2d _adaptive_avg_pool3d", FLOATS, COMPUTED)
def _adaptive_average_pool(x: Value, *, output_size: Sequence[Size]) -> Value:
    return _adaptive_pool(x, output_size, takes_mean=True)


@admit("adaptive_max_pool2d", FLOATS, COMPUTED)
def _adaptive_max_pool(x: Value, *, output_size: Sequence[Size]) -> Results:
    return [_adaptive_pool(x, output_size, takes_mean=False), None]


def _affine(weight: Any, bias: Any, x: Value, shape: Sequence[Size]) -> list[Value]:
    """A norm's weight and bias, with those that change nothing in place of any that it lacks."""
    return [
        expand(cast(neutral, x.dtype), shape) if given is None else given
        for given, neutral in ((weight, 1), (bias, 0))
    ]


def _on_channels(parameters: Sequence[Value], x: Value) -> list[Value]:
    return [unsqueeze(parameter, *range(1, x.rank - 1)) for parameter in parameters]


def _normalized(x: Value, mean: Value, variance: Value, eps: Any) -> Value:
    """For f64, where ONNX's operators would round `eps` to f32, and for what they do not cover."""
    factor = 1 / op("Sqrt", variance + cast(eps, variance.dtype))
    return (x - cast(mean, x.dtype)) * cast(factor, x.dtype)


def _standardized(x: Value, axes: Ints, eps: Any) -> Value:
    variance, mean = variance_and_mean(x, dim=axes, correction=0, keepdim=True)
    return _normalized(x, mean, variance, eps)


@admit("native_layer_norm", FLOATS, COMPUTED, unrounded=_NORM_PARAMETERS)
def _layer_norm(
    x: Value, weight: Any, bias: Any, *, normalized_shape: Sequence[Size], eps: float
) -> Results:
    axis = -len(normalized_shape)
    scale, shift = _affine(weight, bias, x, sizes(x)[axis:])
    if x.dtype == torch.float64:
        return [_standardized(x, range(axis, 0), eps) * scale + shift, None, None]
    return [op("LayerNormalization", x, scale, bias, axis=axis, epsilon=eps), None, None]


@admit("native_group_norm", FLOATS, COMPUTED, unrounded=_NORM_PARAMETERS)
def _group_norm(
    x: Value,
    weight: Any,
    bias: Any,
    *,
    N: Size,  # noqa: N803
    C: Size,  # noqa: N803
    HxW: Size,  # noqa: N803
    group: int,
    eps: float,
) -> Results:
    parameters = _affine(weight, bias, x, [C])
    if x.dtype == torch.float64:
        groups = reshape(x, [N, group, cast(C, torch.int64) / group * HxW])
        result = _standardized(replace(groups, dims=(x.shape[0], group, "members")), [2], eps)
        scale, shift = _on_channels(parameters, x)
        return [reshape(result, sizes(x)) * scale + shift, None, None]
    return [op("GroupNormalization", x, *parameters, num_groups=group, epsilon=eps), None, None]


@admit("_native_batch_norm_legit_no_training", FLOATS, COMPUTED, unrounded=_NORM_PARAMETERS)
def _batch_norm(
    x: Value, weight: Any, bias: Any, mean: Value, variance: Value, *, momentum: Any, eps: float
) -> Results:
    parameters = [*_affine(weight, bias, x, [size(x, 1)]), mean, variance]
    if x.dtype == torch.float64:
        scale, shift, mean, variance = _on_channels(parameters, x)
        return [_normalized(x, mean, variance, eps) * scale + shift, None, None]
    return [op("BatchNormalization", x, *parameters, epsilon=eps), None, None]


@admit(
    "_native_batch_norm_legit.no_stats",
    FLOATS,
    COMPUTED,
    unrounded=_NORM_PARAMETERS,
    training=[True],
)
def _instance_norm(x: Value, weight: Any, bias: Any, *, momentum: Any, eps: Any) -> Results:
    """PyTorch makes an instance norm a batch norm that takes its statistics from the input."""
    scale, shift = _on_channels(_affine(weight, bias, x, [size(x, 1)]), x)
    return [_standardized(x, [0, *range(2, x.rank)], eps) * scale + shift, None, None]
