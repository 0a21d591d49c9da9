"""Makes kernels of text that a test puts together."""

import itertools
import linecache
import math
import textwrap

import pliant
import pliant.language as tl

_NUMBERS = itertools.count()


def kernel_of(parameters, body, **outside):
    """Its body starts at line 2 and column 5 of a file whose name ends in "kernel.py"."""
    file = f"{next(_NUMBERS)}/kernel.py"
    text = f"def tested({parameters}):\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ")
    linecache.cache[file] = (len(text), None, (text + "\n").splitlines(keepends=True), file)
    names = {"tl": tl, "math": math, **outside}
    exec(compile(text, file, "exec"), names)
    return pliant.kernel(names["tested"])
