"""The model that runs one kernel on real arrays. python/bindings/launcher.h has its signature."""

import functools
from collections.abc import Mapping

from pliant import _core, _loading
from pliant._controls import ThreadPool
from pliant._kernels import dtypes, ssa
from pliant._kernels.ssa import Array
from pliant._kernels.translation import Translation

_GRID = ["grid0", "grid1", "grid2"]
# A launch needs a result, and so a kernel that stores nothing is given one without elements.
_NO_RESULT = Array(-1, "", dtypes.BOOL)


def model_text(kernel: Translation) -> str:
    arrays = [*kernel.read.values(), *kernel.written.values()]
    results = list(kernel.written.values()) or [_NO_RESULT]
    types = {array: ssa.tensor_type(array.dtype, [f"length{array.number}"]) for array in arrays}
    types[_NO_RESULT] = ssa.tensor_type(_NO_RESULT.dtype, [0])
    scalars = [f'"$scalar{number}"' for number in range(len(kernel.scalars))]
    numbers = ssa.tensor_type(dtypes.I64, [len(_GRID) + len(scalars)])

    inputs = [f"{array.name} {ssa.quoted(array.label)}: {types[array]}" for array in arrays]
    inputs.append(f'%numbers "grid and scalars": {numbers}')
    labels = ", ".join(ssa.quoted(array.label) for array in results)
    outputs = ", ".join(f"%result{number}" for number in range(len(results)))
    operand_types, result_types = (", ".join(map(types.__getitem__, x)) for x in (arrays, results))
    origin = ssa.quoted(f"kernel '{kernel.name}'")
    return f"""{kernel.text("kernel", results)}\
pl.model({", ".join(inputs)}) -> [{labels}] {{
  pl.bind <{", ".join(_GRID + scalars)}> = %numbers : {numbers}
  {outputs} = pk.launch @kernel grid <{", ".join(_GRID)}> scalars <{", ".join(scalars)}> \
updates {len(kernel.written)} ({ssa.names(arrays)}) : ({operand_types}) -> ({result_types}) \
loc({origin})
  pl.yield {outputs} : {result_types}
}}
"""


@functools.cache
def _shared_pool(threads: int) -> ThreadPool:
    return ThreadPool(threads)


def launcher(kernel: Translation, options: Mapping[str, object] | None) -> _core.Launcher:
    """Compiles it with those options, or with None leaves it to the interpreter."""
    text = model_text(kernel)
    code: _core.Model | str = text
    if options is not None:
        complete = {"cache": True, **options}  # A kernel has no weights to keep off the disk.
        if "thread_pool" not in complete:
            complete["thread_pool"] = _shared_pool(complete.pop("threads", 0))
        code = _loading.load_ir(text, complete)
    arrays = [(i, array.dtype.numpy) for i, array in (kernel.read | kernel.written).items()]
    return _core.Launcher(code, arrays, len(kernel.written), kernel.scalars)
