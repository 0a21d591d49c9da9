"""Checks of single arguments. `what` names the argument in an error."""

import difflib
import operator
import os
from collections.abc import Collection
from typing import SupportsIndex

import numpy as np

from pliant._errors import InvalidArgumentError, InvalidTypeError

FilePath = str | os.PathLike[str] | os.PathLike[bytes]

INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1


def wrong_type(what: str, wanted: str, value: object) -> InvalidTypeError:
    return InvalidTypeError(f"{what} must be {wanted}, not {type(value).__name__}")


def choices(given: object, known: Collection[str]) -> str:
    """The end of an error about an unknown name."""
    if len(known) > 8 and (close := difflib.get_close_matches(str(given), known, n=1)):
        return f"did you mean {close[0]!r}?"
    return f"the choices are {', '.join(map(repr, known))}" if known else "there are none"


def flag(what: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(what, "True or False", value)
    return bool(value)


def count(what: str, value: object, most: int = INT64_MAX) -> int:
    if isinstance(value, bool | np.bool_) or not isinstance(value, SupportsIndex):
        raise wrong_type(what, "an integer", value)
    number = operator.index(value)
    if not 0 <= number <= most:
        raise InvalidArgumentError(f"{what} must be from 0 to {most}, but it is {number}")
    return number


def text(what: str, value: object) -> bytes:
    if not isinstance(value, str):
        raise wrong_type(what, "a string", value)
    try:
        return _c_string(what, value.encode(errors="surrogateescape"))
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"{what} is not valid Unicode: {value!r}") from None


def path(what: str, value: object) -> bytes:
    if not isinstance(value, str | bytes | os.PathLike):
        raise wrong_type(what, "a path", value)
    try:
        return _c_string(what, os.fsencode(value))
    except UnicodeEncodeError:
        raise InvalidArgumentError(f"{what} cannot be a file's name: {value!r}") from None


def _c_string(what: str, value: bytes) -> bytes:
    if not value:
        raise InvalidArgumentError(f"{what} is empty")
    if b"\0" in value:
        raise InvalidArgumentError(f"{what} has a NUL character: {value!r}")
    return value
