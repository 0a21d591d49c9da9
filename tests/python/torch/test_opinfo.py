"""All that the allow-list admits occurs in PyTorch's OpInfo samples, and gives PyTorch's results.

Every sample in f32 is run. Other dtypes share the translation, so unless --every-sample is given
they take only some of the shapes, and for an element-wise operator the elements of the others.
"""

import itertools
import re
from pathlib import Path

import opinfo_calls
import opinfo_cases
import pytest
import torch
from opinfo_cases import Case, spread
from torch.utils._pytree import tree_leaves

import pliant
from pliant._torch import allow_list, executable, onnx_graph, values

aten = torch.ops.aten

CASES_IN_A_MODEL = 64
SHAPES_OF_A_DTYPE = 4
DYNAMIC_CASES = 10
RELATIVE_ERROR = {
    torch.float64: 1e-12,
    torch.float32: 4e-6,
    torch.float16: 2e-3,
    torch.bfloat16: 2e-2,
}
UNINITIALISED = (aten.empty, aten.empty_like, aten.new_empty)
CORRECTLY_ROUNDED = (aten.div, aten.mul, aten.true_divide)
# Their terms can cancel, so their errors are relative to their operands.
CANCELLING = (aten.add, aten.sub, aten.rsub, aten.addcmul, aten.addcdiv, aten.lerp, aten.gelu)

# Where PyTorch has another way to the same result, which differs at infinities and overflows
OTHER_WAYS = {
    aten.add: lambda a: a["self"] + a["other"] * a["alpha"],  # Without a fused multiply-add
    aten.sub: lambda a: a["self"] - a["other"] * a["alpha"],
    aten.rsub: lambda a: a["other"] - a["self"] * a["alpha"],
    aten.addcmul: lambda a: a["self"] + a["tensor1"] * a["value"] * a["tensor2"],
    aten.lerp: lambda a: a["end"] + (a["end"] - a["self"]) * (a["weight"] - 1),
    aten.var_mean: lambda a: (
        a["self"].var(a["dim"], correction=a["correction"], keepdim=a["keepdim"]),
        a["self"].mean(a["dim"], keepdim=a["keepdim"]),
    ),
    aten._scaled_dot_product_flash_attention_for_cpu: lambda a: (
        aten._scaled_dot_product_attention_math(**a, enable_gqa=True)
    ),
}


@pytest.fixture(scope="module")
def all_calls():
    torch.set_num_threads(1)
    return opinfo_calls.calls_by_operator()


def stand_ins(call):
    def stand_in(tensor):
        return values.Value(values.Operation("Input"), tensor.dtype, dims=tuple(tensor.shape))

    return call.mapped(stand_in)


def forms(call):
    """The dtype and the kinds of arguments for which the call is evidence, or None if refused."""
    results = call.run()
    if not results or any(tensor.layout != torch.strided for tensor in call.tensors()):
        return None
    dtypes, arguments = [result.dtype for result in results], stand_ins(call)
    try:
        allow_list.translate_call(call.target, arguments, dtypes)
    except values.NotAdmittedError:
        return None
    found = {("dtype", allow_list.ENTRIES[call.target].dtype_of(arguments, dtypes[0]))}
    for item in call.target._schema.arguments:
        given = call.arguments[item.name]
        found.add((item.name, "left out" if is_default(item, given) else "given"))
        if isinstance(given, bool | str):
            found.add((item.name, given))
    return found


def is_default(item, given):
    return not torch.is_tensor(given) and given == item.default_value


def admitted_forms(target):
    entry = allow_list.ENTRIES[target]
    wanted = {("dtype", dtype) for dtype in entry.dtypes}
    for item in target._schema.arguments:
        if item.name in entry.choices:
            wanted |= {(item.name, choice) for choice in entry.choices[item.name]}
        elif item.name not in (*entry.operands, *entry.keywords):
            continue
        elif str(item.type) == "bool":
            wanted |= {(item.name, False), (item.name, True)}
        else:
            assert "str" not in str(item.type), f"list the choices for {item.name}"
            wanted.add((item.name, "given"))
            if isinstance(item.type, torch.OptionalType) or item.has_default_value():
                wanted.add((item.name, "left out"))
    return wanted


def choose_cases(target, calls, every_sample):
    """`calls` are admitted ones, each with its forms."""
    by_dtype = {
        dtype: own
        for dtype in values.ALL
        if (own := [call for call, found in calls if ("dtype", dtype) in found])
    }
    main = torch.float32 if torch.float32 in by_dtype else list(by_dtype)[-1]
    is_pointwise = opinfo_cases.is_pointwise(target)
    cases = []
    for dtype, own in by_dtype.items():
        count = None if every_sample or dtype == main else SHAPES_OF_A_DTYPE
        cases += opinfo_cases.static_cases(own, count)
        cases += opinfo_cases.joined_cases(own) if is_pointwise else []
    dynamic = opinfo_cases.dynamic_cases([call for call in by_dtype[main] if call.tensors()])
    cases += dynamic if every_sample else spread(dynamic, 2 if is_pointwise else DYNAMIC_CASES)
    covered = set().union(*(forms(case.calls[0]) or () for case in cases))
    for call, found in calls:
        if not found <= covered:
            covered |= found
            cases += opinfo_cases.static_cases([call])
    return cases, covered


def add_case(graph, case, number):
    """Gives the names of the case's inputs, and of its outputs with None for any not admitted."""
    first, names = case.calls[0], []

    def add_input(tensor):
        place = len(names)
        names.append(f"x{number}_{place}")
        dims = list(tensor.shape)
        for axis, size in enumerate(dims):
            if case.is_dynamic and size > 1:  # Sizes that are always equal share a name.
                seen = (call.tensors()[place].shape[axis] for call in case.calls)
                dims[axis] = f"d{number}_" + "_".join(map(str, seen))
        return graph.add_input(names[-1], tensor.dtype, dims)

    arguments = first.mapped(add_input)
    dtypes = [result.dtype for result in first.run()]
    try:
        results = allow_list.translate_call(first.target, arguments, dtypes)
    except values.NotAdmittedError:
        assert case.is_dynamic
        return names, []
    outputs = [None if item is None else f"y{number}_{i}" for i, item in enumerate(results)]
    for name, result in zip(outputs, results, strict=True):
        if name:
            graph.add_output(name, result)
    return names, outputs


def compile_cases(cases):
    model, graph = onnx_graph.new_model()
    ends = [add_case(graph, case, number) for number, case in enumerate(cases)]
    if not model.graph.output:
        return None, ends
    return pliant.compile(model, cache=False, threads=1), ends


def feeds(names, call):
    return dict(zip(names, map(executable.to_array, call.tensors()), strict=True))


def is_close(actual, expected, call):
    """Which elements agree."""
    if not expected.is_floating_point():
        return actual == expected
    dtypes = [x.dtype for x in (*call.tensors(), actual) if x.is_floating_point()]
    error, least = max(map(RELATIVE_ERROR.get, dtypes)), torch.finfo(actual.dtype).tiny / 64
    if call.target.overloadpacket in CORRECTLY_ROUNDED and set(dtypes) <= set(values.WIDE_FLOATS):
        error = least = 0
    actual, expected = actual.double(), expected.double()
    scale = expected.abs()
    if call.target.overloadpacket in CANCELLING:
        for tensor in call.tensors():
            scale = scale.maximum(tensor.double().abs().nan_to_num(0, 0))
    elif not opinfo_cases.is_pointwise(call.target) and scale.numel():
        scale = scale.nan_to_num(0, 0).max() * (1 if error > 1e-3 else 16)
    is_near = expected.isfinite() & ((actual - expected).abs() <= error * scale + least)
    return is_near | (actual == expected) | (actual.isnan() & expected.isnan())


def other_results(call):
    """What PyTorch also gives for the call: in f64, without vector instructions, and so on."""
    yield call.with_tensors(lambda x: x.double() if x.is_floating_point() else x).run()
    if opinfo_cases.is_pointwise(call.target):
        yield call.with_tensors(lambda x: torch.stack([x, x], -1)[..., 0]).run()
    if way := OTHER_WAYS.get(call.target.overloadpacket):
        yield tree_leaves(way(call.arguments))


def difference(call, index, actual, expected):
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if call.target.overloadpacket in UNINITIALISED:
        return None
    agrees = is_close(actual, expected, call)
    if not agrees.all() and expected.is_floating_point():
        for results in filter(None, other_results(call)):
            agrees |= is_close(actual, results[index].to(expected.dtype), call)
    if agrees.all():
        return None
    shown = [actual, expected]
    if opinfo_cases.is_pointwise(call.target):
        shown += [tensor.expand_as(actual) for tensor in call.tensors()]
    rows = torch.stack([tensor[~agrees].double() for tensor in shown], 1)
    return f"has {len(rows)} wrong; Pliant, PyTorch, operands: {spread(rows.tolist(), 3)}"


def describe(call):
    shown = call.mapped(lambda x: f"{x.dtype}{list(x.shape)}")
    return f"{call.target}{shown}".replace("torch.", "").replace("'", "")


def faults(cases):
    """Compiles the cases as one model, whose run number n takes the nth call of each."""
    runs = []
    for case in cases:
        results = [(call, call.run()) for call in case.calls]
        count = len(results[0][1])
        runs.append([pair for pair in results if pair[1] is not None and len(pair[1]) == count])
    found = {}
    try:
        model, ends = compile_cases(cases)
        for turn in range(max(map(len, runs)) if model else 0):
            chosen = [own[min(turn, len(own) - 1)] for own in runs]
            inputs = {}
            for (names, _), (call, _) in zip(ends, chosen, strict=True):
                inputs |= feeds(names, call)
            outputs = model.run(inputs)
            for number, ((_, names), (call, expected)) in enumerate(zip(ends, chosen, strict=True)):
                for index, name in enumerate(names):
                    if name and turn < len(runs[number]):
                        actual = executable.to_tensor(outputs[name])
                        if text := difference(call, index, actual, expected[index]):
                            found.setdefault(
                                number, f"{describe(call)} run {turn} result {index} {text}"
                            )
    except pliant.Error as error:
        if len(cases) == 1:
            return [f"{describe(cases[0].calls[0])} fails: {error}"]
        return faults(cases[: len(cases) // 2]) + faults(cases[len(cases) // 2 :])
    return list(found.values())


def missed_refusals(calls):
    """Where PyTorch refuses an index, Pliant must. Where it takes it, Pliant must agree."""
    found = []
    for call in spread([call for call in calls if all(x.numel() for x in call.tensors())], 6):
        for bad in opinfo_cases.with_bad_indices(call):
            if bad.run() is not None:
                found += faults([Case([bad])])
                continue
            model, [(names, _)] = compile_cases([Case([call])])
            try:
                model.run(feeds(names, bad))
            except pliant.InvalidArgumentError:
                continue
            found.append(f"{describe(bad)} takes an index that PyTorch refuses")
    return found


@pytest.mark.parametrize("target", allow_list.ENTRIES, ids=str)
def test_operator(target, all_calls, pytestconfig):
    calls = [(call, found) for call in all_calls[target] if (found := forms(call))]
    assert calls, "no sample calls it"
    cases, covered = choose_cases(target, calls, pytestconfig.getoption("every_sample"))
    found = [f"no sample has {form}" for form in admitted_forms(target) - covered]
    for batch in itertools.batched(cases, CASES_IN_A_MODEL):
        found += faults(batch)
    found += missed_refusals([call for call, _ in calls])
    assert not found, "\n".join(found)


def test_the_docs_give_the_number_of_operators():
    text = (Path(__file__).parents[3] / "docs/reference/pytorch.md").read_text()
    names = {target.overloadpacket.__name__ for target in allow_list.ENTRIES}
    [counts] = re.findall(r"admits (\d+) ATen operators, in (\d+) overloads", text)
    assert counts == (str(len(names)), str(len(allow_list.ENTRIES)))
