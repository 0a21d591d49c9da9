"""The calls of ATen operators that PyTorch's OpInfo samples make."""

import collections
import dataclasses
import itertools
import warnings

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pliant._torch import allow_list, values

aten = torch.ops.aten

MOST_ELEMENTS = 100_000  # Some reference inputs are larger only to reach PyTorch's threads.

# The OpInfos that reach admitted operators under other names than their own
INDIRECT = {
    *("__getitem__", "__rpow__", "__rsub__", "contiguous", "reshape", "to", "repeat_interleave"),
    *("bool", "byte", "char", "short", "int", "long", "half", "bfloat16", "float", "double"),
    *("softmax", "log_softmax", "torch.ops.aten._safe_softmax.default", "matmul"),
    "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu",
    *(
        f"nn.functional.{name}"
        for name in (
            *("conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "linear"),
            *("conv_transpose3d", "max_pool2d", "max_pool3d", "adaptive_avg_pool2d", "avg_pool1d"),
            *("batch_norm", "group_norm", "instance_norm", "layer_norm", "logsigmoid", "pad"),
            *("prelu", "relu6", "scaled_dot_product_attention", "selu", "upsample_nearest"),
            *("adaptive_avg_pool3d", "unfold"),
        )
    ),
}


def _with(**changes):
    return lambda arguments: arguments | changes


def _only_self(arguments):
    return {"self": arguments["self"]}


def _as_conversion(arguments):
    return {"a": arguments["self"], "dtype": arguments["dtype"] or arguments["self"].dtype}


def _as_copy(arguments):
    return {"self": arguments["self"].contiguous(), "src": arguments["other"]}


def _as_number(name):
    return lambda arguments: arguments | {name: arguments[name].flatten()[0].item()}


def _as_tensor(name):
    def change(arguments):
        return arguments | {name: torch.tensor(arguments[name]).to(arguments["self"].dtype)}

    return change


# An overload or an argument that no OpInfo calls for is given the samples of a near relative.
# Each row has that relative, the operator, and how the arguments change.
BORROWED = [
    (aten.clone.default, aten.alias.default, _only_self),
    (aten.clone.default, aten.detach.default, _only_self),
    (aten.clone.default, aten.lift_fresh_copy.default, _only_self),
    (aten.view.default, aten._unsafe_view.default, dict),
    (aten.index.Tensor, aten._unsafe_index.Tensor, dict),
    (aten.fill.Scalar, aten.fill.Tensor, _as_tensor("value")),
    (aten.maximum.default, aten.copy.default, _as_copy),
    *(
        (op.Tensor, op.Scalar, _as_number("other"))
        for op in (aten.add, aten.sub, aten.mul, aten.div)
    ),
    (aten.clamp_min.Tensor, aten.clamp_min.default, _as_number("min")),
    (aten.clamp_max.Tensor, aten.clamp_max.default, _as_number("max")),
    (aten.clamp_min.Tensor, aten.clamp.default, _as_number("min")),
    (aten.clamp_max.Tensor, aten.clamp.default, _as_number("max")),
    (aten.clamp_min.Tensor, aten.clamp.default, _with(min=1, max=3)),
    (
        aten._native_batch_norm_legit_no_training.default,
        aten._native_batch_norm_legit.no_stats,
        _with(training=True),
    ),
    (aten.div.Tensor, aten.true_divide.Tensor, dict),
    (aten._to_copy.default, torch.ops.prims.convert_element_type.default, _as_conversion),
    (aten._softmax.default, aten._safe_softmax.default, dict),
    *(
        (target, target, _with(**changes))
        for target, changes in [
            (aten.rsub.Scalar, {"alpha": 2}),
            (aten.nan_to_num.default, {"nan": 1.0, "posinf": 2.0, "neginf": -3.0}),
            (aten.leaky_relu.default, {"negative_slope": 1.5}),
            (aten.elu.default, {"input_scale": 0.5}),
            (aten.softplus.default, {"beta": 1, "threshold": 20}),
            (aten.glu.default, {"dim": -1}),
            (aten.index_add.default, {"alpha": 1}),
            (aten.sum.default, {"dtype": torch.int32}),
            (aten.sum.dim_IntList, {"dtype": torch.int32}),
            (aten.sum.dim_IntList, {"dim": None}),
            (aten.mean.dim, {"dim": None}),
            (aten.any.dims, {"dim": None}),
            (aten.all.dims, {"dim": None}),
            (aten.topk.default, {"largest": False}),
            (aten._scaled_dot_product_flash_attention_for_cpu.default, {"scale": 0.3}),
            (aten.avg_pool2d.default, {"stride": []}),
            (aten.avg_pool3d.default, {"count_include_pad": False}),
            (aten._native_batch_norm_legit_no_training.default, {"weight": None, "bias": None}),
            (aten.slice_scatter.default, {"start": None}),
            (aten.slice_scatter.default, {"end": None}),
        ]
    ),
]


def map_tensors(change, argument):
    if isinstance(argument, list | tuple):
        return [map_tensors(change, item) for item in argument]
    return change(argument) if torch.is_tensor(argument) else argument


@dataclasses.dataclass
class Call:
    target: object
    arguments: dict

    def tensors(self):
        found = []
        self.mapped(found.append)
        return found

    def mapped(self, change):
        return {name: map_tensors(change, given) for name, given in self.arguments.items()}

    def with_arguments(self, changed):
        return Call(self.target, self.arguments | changed)

    def with_tensors(self, change):
        return Call(self.target, self.mapped(change))

    def run(self):
        """PyTorch's results as a list, or None if it refuses the call."""
        schema = self.target._schema.arguments
        args = [self.arguments[item.name] for item in schema if not item.kwarg_only]
        kwargs = {item.name: self.arguments[item.name] for item in schema if item.kwarg_only}
        try:
            return tree_leaves(self.target(*args, **kwargs))
        except (RuntimeError, IndexError, ValueError):
            return None


def _functional(target):
    """What tracing puts in the place of an operator that changes its first operand."""
    name = target.overloadpacket.__name__
    if target._schema.is_mutable and name.endswith("_"):
        return getattr(getattr(aten, name[:-1], None), target._overloadname, None)
    return target


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, target, types, args=(), kwargs=None):
        if _functional(target) in allow_list.ENTRIES:
            arguments = allow_list.by_name(_functional(target), args, kwargs or {})
            if target._schema.is_mutable:
                arguments["self"] = arguments["self"].clone()
            self.calls.append((_functional(target), arguments))
        return target(*args, **(kwargs or {}))


def _opinfos():
    admitted = {target.overloadpacket.__name__ for target in allow_list.ENTRIES}
    return [
        info
        for info in op_db
        if info.name in INDIRECT
        or info.name.removeprefix("nn.functional.") in admitted
        or info.aten_name in admitted
    ]


def _borrowed(call):
    for relative, target, change in BORROWED:
        if call.target is relative:
            try:
                arguments = allow_list.by_name(target, (), change(call.arguments))
            except (AttributeError, IndexError):  # It has no element to make a number of.
                continue
            yield Call(target, arguments)


def _calls(info, dtype):
    """Each call of an operator on the list that the samples and reference inputs make."""
    if dtype not in info.supported_dtypes("cpu"):
        return
    torch.default_generator.manual_seed(0)  # Seeding for each sample would take most of the time.
    sources = [info.sample_inputs, *([info.reference_inputs] if info.reference_inputs_func else [])]
    for sample in itertools.chain(*(source("cpu", dtype, set_seed=False) for source in sources)):
        if torch.is_tensor(sample.input) and sample.input.numel() > MOST_ELEMENTS:
            continue
        # Tracing has the Python dispatcher on, which gives some operators other parts.
        recorder = _Recorder()
        with warnings.catch_warnings(action="ignore"), enable_python_dispatcher(), recorder:
            try:
                info.op(sample.input, *sample.args, **sample.kwargs)
            except (RuntimeError, IndexError, ValueError, TypeError):
                continue  # PyTorch's own tests skip or expect these.
        for target, arguments in recorder.calls:
            call = Call(target, arguments)
            yield call
            yield from _borrowed(call)


def calls_by_operator():
    found = collections.defaultdict(list)
    for info, dtype in itertools.product(_opinfos(), values.ALL):
        for call in _calls(info, dtype):
            found[call.target].append(call)
    return found
