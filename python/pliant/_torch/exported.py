"""pliant.compile of a torch.export.ExportedProgram."""

from collections.abc import Iterator
from typing import Any

import torch
from torch._export.utils import _collect_all_valid_cia_ops, _get_decomp_for_cia
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

import pliant
from pliant._torch import (
    decompositions,
    executable,
    interpolation,
    nodes,
    onnx_graph,
    scalars,
    translation,
)
from pliant._torch.values import ALL, Value

_ADVICE = (
    'torch.compile(program.module(), backend="pliant") can leave a part of a model in PyTorch.'
)
_MOST = 2**63 - 1


def _lowered(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """The program in the operators that torch.compile would give, if Pliant admits them all."""
    with interpolation.as_in_eager_mode():
        table = {target: _get_decomp_for_cia(target) for target in _collect_all_valid_cia_ops()}
        lowered = program.run_decompositions(table | decompositions.TABLE)
    for spec in lowered.graph_signature.output_specs:
        if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.TOKEN):
            message = (
                f"the program changes '{spec.target}' in place, but a Pliant model keeps no state "
                f"and only reads its inputs. Was the model in eval mode?\n{_ADVICE}"
            )
            raise pliant.UnimplementedError(message)
    lowered.graph.eliminate_dead_code()
    causes = translation.refusals(lowered.graph_module)
    for node in lowered.graph.find_nodes(op="placeholder"):
        traced = nodes.value(node)
        if torch.is_tensor(traced) and traced.dtype not in ALL:
            causes.append(f"'{node.name}' has the dtype {traced.dtype}")
        elif torch.is_tensor(traced) and traced.layout != torch.strided:
            causes.append(f"'{node.name}' has the layout {traced.layout}")
    if causes:
        lines = "".join(f"\n  {cause}" for cause in causes)
        raise pliant.UnimplementedError(f"Pliant cannot take all of the program:{lines}\n{_ADVICE}")
    return lowered


def _output_names(program: torch.export.ExportedProgram) -> list[str]:
    """After their places in what forward returns: "output", "output_1", "logits", "states_0"."""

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

    return list(names(program.call_spec.out_spec, []))


def _dim_names(program: torch.export.ExportedProgram) -> dict[str, str]:
    """Calls each symbolic size what its Dim was called, or else after its first use."""
    given: dict[str, str] = {}
    first_uses: dict[str, str] = {}
    for node in program.graph.find_nodes(op="placeholder"):
        for axis, size in enumerate(getattr(nodes.value(node), "shape", ())):
            if isinstance(size, torch.SymInt):
                first_uses.setdefault(str(size), f"{node.name}_{axis}")
                shapes = size.node.shape_env
                for source in shapes.var_to_sources.get(size.node.expr, ()):
                    name = shapes.source_name_to_debug_name.get(source.name, "")
                    if name.isidentifier():
                        given.setdefault(str(size), name)
    return first_uses | given


def _limits(program: torch.export.ExportedProgram) -> dict[str, tuple[int, int]]:
    names, limits = _dim_names(program), {}
    for symbol, known in program.range_constraints.items():
        if str(symbol) in names:
            # Tracing takes every dim to be at least 2, but PyTorch too lets a call give 0 or 1.
            lower, upper = known.lower, known.upper
            bounds = int(lower) if lower > 2 else 0, int(upper) if upper < _MOST - 1 else _MOST
            if bounds != (0, _MOST):
                limits[names[str(symbol)]] = bounds
    return limits


def _inputs(
    program: torch.export.ExportedProgram,
    lowered: torch.export.ExportedProgram,
    graph: onnx_graph.Graph,
) -> Iterator[Any]:
    """What each placeholder of `lowered` stands for. Names and dims come from `program`."""
    names, weights = _dim_names(program), lowered.state_dict | lowered.constants
    specs = program.graph_signature.input_specs
    placeholders = zip(specs, program.graph.find_nodes(op="placeholder"), strict=True)
    given = (node for spec, node in placeholders if spec.kind == InputKind.USER_INPUT)
    for spec in lowered.graph_signature.input_specs:
        if spec.kind != InputKind.USER_INPUT:
            yield executable.constant(weights[spec.target])
            continue
        node = next(given)
        traced = nodes.value(node)
        if isinstance(spec.arg, ConstantArgument):
            yield spec.arg.value
        elif torch.is_tensor(traced):
            dims = [names.get(dim, dim) for dim in translation.dims_of(traced)]  # type: ignore[arg-type]
            yield graph.add_input(node.name, traced.dtype, dims)
        else:
            yield graph.add_input(node.name, scalars.dtype_of(traced), [])


def compile_exported(program: torch.export.ExportedProgram, **options: Any) -> pliant.Model:
    """Takes the options of pliant.compile. `dims` can narrow the program's ranges."""
    dims = dict(options.get("dims") or {})
    for name, (lower, upper) in _limits(program).items():
        dims[name] = _narrowed(name, dims.get(name, (lower, upper)), lower, upper)
    options["dims"] = dims
    lowered = _lowered(program)
    model, graph = onnx_graph.new_model()
    inputs = list(_inputs(program, lowered, graph))
    results = translation.translate(lowered.graph_module, graph, inputs)
    taken = {given.name for given in model.graph.input}
    for name, result in zip(_output_names(program), results, strict=True):
        if isinstance(result, Value):
            while name in taken:
                name += "_out"
            taken.add(name)
            graph.add_output(name, result)
    try:
        return pliant.compile(model, **options)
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
