"""Branches and loops whose course only the running kernel knows."""

from collections.abc import Callable, Sequence

from pliant._kernels import arithmetic, dtypes, ssa, variables
from pliant._kernels.arithmetic import cast, combine, described, select
from pliant._kernels.dtypes import BOOL, I64
from pliant._kernels.source import MistakeError, require
from pliant._kernels.ssa import Region, Value
from pliant._kernels.variables import Form, Unset

Names = dict[str, object]


def as_condition(thing: object) -> Value:
    x = arithmetic.as_value(thing)
    require(
        all(size == 1 for size in x.shape),
        f"a condition is one scalar, not {described(x)}; use tl.where or a mask",
    )
    return cast(arithmetic.reshape(x, ()), BOOL)


def _new_values(forms: Sequence[Form]) -> list[Value]:
    return [ssa.writer().new_value(*part) for part in variables.part_types(tuple(forms))]


def _assembled(forms: dict[str, Form], values: Sequence[Value]) -> Names:
    rest = iter(values)
    return {name: variables.assembled(form, rest) for name, form in forms.items()}


def _parts(forms: dict[str, Form], names: Names) -> list[Value]:
    return [part for name, form in forms.items() for part in variables.parts(form, names[name])]


def branch(condition: Value, then: Callable[[], Names], otherwise: Callable[[], Names]) -> Names:
    """Each side gives its variables at its end. The result has them after the branch."""
    writer = ssa.writer()
    regions, ends = (Region(), Region()), []
    for region, side in zip(regions, (then, otherwise), strict=True):
        with writer.inside(region):
            ends.append(side())
    merged: Names = {}
    forms: dict[str, Form] = {}
    for name in ends[0] | ends[1]:
        a, b = (end.get(name, Unset("is set in only one branch of an `if`")) for end in ends)
        if isinstance(a, Unset) or isinstance(b, Unset) or variables.is_same(a, b):
            merged[name] = b if isinstance(b, Unset) else a
            continue
        try:
            forms[name] = variables.joined(variables.form_of(a), variables.form_of(b))
        except MistakeError as mistake:
            merged[name] = Unset(str(mistake))
    for region, end in zip(regions, ends, strict=True):
        with writer.inside(region):
            ssa.add_yield(_parts(forms, end))
    results = _new_values(list(forms.values()))
    sides = " else ".join(f"{{\n{region.text()}}}" for region in regions)
    writer.add_regions(f"pk.if {ssa.signature([condition], results)} {sides}", results, regions)
    return merged | _assembled(forms, results)


def loop(condition: Value, start: Names, turn: Callable[[Names], tuple[Value, Names]]) -> Names:
    """Carries the variables `start`. `turn` gives the next condition, and their next values.

    It is translated again for as long as their forms widen.
    """
    writer = ssa.writer()
    forms = {name: variables.form_of(thing) for name, thing in start.items()}
    while True:
        body, arguments = Region(), _new_values(list(forms.values()))
        with writer.inside(body):
            goes_on, end = turn(_assembled(forms, arguments))
        wider = {name: _carried(name, form, end[name]) for name, form in forms.items()}
        if wider == forms:
            break
        forms = wider
    with writer.inside(body):
        ssa.add_yield([goes_on, *_parts(forms, end)])
    inits = [condition, *_parts(forms, start)]
    results = [writer.new_value(init.dtype, init.shape) for init in inits]
    header = ssa.header([writer.new_value(BOOL), *arguments])
    text = f"pk.while {ssa.signature(inits, results)} {{\n{header}{body.text()}}}"
    writer.add_regions(text, results, [body])
    return _assembled(forms, results[1:])


def _carried(name: str, form: Form, end: object) -> Form:
    try:
        if isinstance(end, Unset):
            raise MistakeError(end.reason)
        return variables.joined(form, variables.form_of(end))
    except MistakeError as mistake:
        raise MistakeError(f"'{name}' must keep its type in this loop, but it {mistake}") from None


class Range:
    """Python's range, of integers that may be data. It counts in int64."""

    def __init__(self, *bounds: object, is_unrolled: bool = False) -> None:
        require(1 <= len(bounds) <= 3, "a range takes an end, or a start, an end and a step")
        full = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        for bound in full:
            is_data = isinstance(bound, Value) and bound.dtype.is_int() and not bound.shape
            require(
                type(bound) is int or (is_data and not is_unrolled),
                f"this range takes {'constant ' * is_unrolled}integers, not {described(bound)}",
            )
        self.start, self.end, self.step = map(arithmetic.as_operand, full)
        require(isinstance(self.step, Value) or self.step != 0, "the step of a range is 0")
        self.is_unrolled = is_unrolled

    def numbers(self) -> range:
        """Of one that is unrolled."""
        return range(*(bound for bound in (self.start, self.end, self.step) if type(bound) is int))

    def is_entered(self) -> Value:
        return self._either_way(
            lambda: combine("lt", self.start, self.end, I64),
            lambda: combine("lt", self.end, self.start, I64),
        )

    def goes_past(self, position: Value) -> Value:
        """Distances are unsigned, so that no position overflows."""

        def is_further(near: arithmetic.Operand, far: arithmetic.Operand, sign: int) -> Value:
            stride = combine("mul", self.step, sign, I64)
            return combine("lt", stride, combine("sub", far, near, I64), dtypes.UNSIGNED[64])

        return self._either_way(
            lambda: is_further(position, self.end, 1), lambda: is_further(self.end, position, -1)
        )

    def _either_way(self, up: Callable[[], Value], down: Callable[[], Value]) -> Value:
        if not isinstance(self.step, Value):
            return up() if self.step > 0 else down()
        falls = combine("and", combine("lt", self.step, 0, I64), down())
        return select(combine("lt", 0, self.step, I64), up(), falls)
