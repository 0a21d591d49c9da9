"""pliant.compile of a torch.export.ExportedProgram."""

from collections.abc import Iterator
from typing import Any

import torch
from onnxscript import ir
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

import pliant
from pliant._torch import translation
from pliant._torch.onnx_model import compile_onnx

_ADVICE = (
    'torch.compile(program.module(), backend="pliant") can leave a part of a model in PyTorch.'
)
_MOST = 2**63 - 1


def _export(program: torch.export.ExportedProgram) -> Any:
    try:
        with translation.exporting():
            result = torch.onnx.export(
                program,
                verbose=False,
                opset_version=translation.OPSET,
                custom_translation_table=translation.CORRECTIONS,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = translation.TranslationError(error)
        message = f"PyTorch cannot export the program to ONNX: {cause}\n{_ADVICE}"
        raise pliant.UnimplementedError(message) from error
    for spec in result.exported_program.graph_signature.output_specs:
        if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.TOKEN):
            message = (
                f"the program changes '{spec.target}' in place, but a Pliant model keeps no state "
                f"and only reads its inputs. Was the model in eval mode?\n{_ADVICE}"
            )
            raise pliant.UnimplementedError(message)
    return result.model


def _output_names(program: torch.export.ExportedProgram) -> list[str]:
    """After their places in what forward returns: "output", "output_1", "logits", "states_0"."""
    specs = [s for s in program.graph_signature.output_specs if s.kind == OutputKind.USER_OUTPUT]

    def names(tree: Any, prefix: list[str]) -> Iterator[str]:
        if tree.is_leaf():
            yield "_".join(prefix or ["output"])
            return
        keys = getattr(tree.context, "_fields", tree.context)
        if isinstance(keys, list) and len(keys) == 2 and isinstance(keys[0], list):
            keys = keys[0]  # A dataclass lists its fields, and then those that are None
        if not isinstance(keys, list | tuple) or len(keys) != tree.num_children:
            keys, prefix = range(tree.num_children), prefix or ["output"]
        for key, child in zip(keys, tree.children(), strict=True):
            yield from names(child, [*prefix, str(key)])

    found = zip(names(program.call_spec.out_spec, []), specs, strict=True)
    return [name for name, spec in found if not isinstance(spec.arg, ConstantArgument)]


def _name_ends(graph: Any, program: torch.export.ExportedProgram) -> None:
    """Names the inputs and outputs. The exporter renames an input that is also an output."""
    inputs = [
        spec.arg.name
        for spec in program.graph_signature.input_specs
        if spec.kind == InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
    ]
    others = {value.name: value for value in graph.initializers.values()}
    for node in ir.traversal.RecursiveGraphIterator(graph):
        others.update((value.name, value) for value in node.outputs)
    for value, name in zip(graph.inputs, inputs, strict=True):
        if name in others:
            others[name].name = f"{name}:inner"
        value.name = name
    taken = set(inputs)
    for index, name in enumerate(_output_names(program)):
        while name in taken:
            name += "_out"
        taken.add(name)
        if name in others:
            others[name].name = f"{name}:inner"
        result = graph.outputs[index]
        copy = ir.node("Identity", [result], outputs=[ir.val(name, result.dtype, result.shape)])
        graph.append(copy)
        graph.outputs[index] = copy.outputs[0]


def _name_dims(graph: Any, program: torch.export.ExportedProgram) -> dict[str, tuple[int, int]]:
    """Calls each dim what its Dim was called, or else after its first use. Gives their limits."""
    ranges = {str(symbol): limits for symbol, limits in program.range_constraints.items()}
    given: dict[str, str] = {}
    for node in program.graph.find_nodes(op="placeholder"):
        for size in getattr(node.meta.get("val"), "shape", ()):
            if isinstance(size, torch.SymInt):
                shapes = size.node.shape_env
                for source in shapes.var_to_sources.get(size.node.expr, ()):
                    name = shapes.source_name_to_debug_name.get(source.name, "")
                    if name.isidentifier():
                        given.setdefault(str(size), name)
    names: dict[str, str] = {}
    for value in graph.inputs:
        for axis, dim in enumerate(value.shape):
            if not isinstance(dim, int):
                names.setdefault(str(dim), given.get(str(dim), f"{value.name}_{axis}"))
        value.shape = ir.Shape(
            [dim if isinstance(dim, int) else names[str(dim)] for dim in value.shape]
        )
    limits = {}
    for symbol in names.keys() & ranges.keys():
        # Tracing takes every dim to be at least 2, but PyTorch too lets a call give 0 or 1.
        lower, upper = ranges[symbol].lower, ranges[symbol].upper
        bounds = int(lower) if lower > 2 else 0, int(upper) if upper < _MOST - 1 else _MOST
        if bounds != (0, _MOST):
            limits[names[symbol]] = bounds
    return limits


def compile_exported(program: torch.export.ExportedProgram, **options: Any) -> pliant.Model:
    """Takes the options of pliant.compile. `dims` can narrow the program's ranges."""
    model = _export(program)
    _name_ends(model.graph, program)
    limits = _name_dims(model.graph, program)
    dims = dict(options.get("dims") or {})
    for name, (lower, upper) in limits.items():
        dims[name] = _narrowed(name, dims.get(name, (lower, upper)), lower, upper)
    for node in ir.traversal.RecursiveGraphIterator(model.graph):
        node.metadata_props.clear()  # Stack traces, which would only spoil the cache's key
    try:
        return compile_onnx(model, options | {"dims": dims})
    except pliant.UnimplementedError as error:
        error.add_note(_ADVICE)
        raise


def _narrowed(name: str, asked: Any, lower: int, upper: int) -> tuple[int, int]:
    least, most = asked if isinstance(asked, tuple | list) else (asked, asked)
    if least > upper or most < lower:
        raise pliant.InvalidArgumentError(
            f"dims gives {name} = {asked}, but it was exported for {lower} to {upper}"
        )
    return max(least, lower), min(most, upper)
