"""Loads an ONNX model with the weights that its SessionOptions add, or say where to find.

The compiler takes such a model in memory, and then opens no file. So the files that it still needs
are read here, under the compiler's own rules (docs/reference/limits.md).
"""

import os
import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from pliant import _initializers, _loading
from pliant._errors import InvalidArgumentError
from pliant._model import Model
from pliant._session_options import SessionOptions

FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"

# The compiler bounds what tensors take from each location, and this extends that to each file.
_MOST_SPELLINGS = 4


def load(source: _loading.Source, settings: SessionOptions, options: Mapping[str, object]) -> Model:
    folder = settings._entries.get(FOLDER_ENTRY)
    if not (folder or settings._holds_weights()):
        return _loading.load_onnx(source, options)

    folders = [Path(folder)] if folder else []
    if isinstance(source, memoryview):
        contents = source
    else:
        path = Path(os.fsdecode(source))
        try:
            contents = memoryview(path.read_bytes())
        except OSError:
            _loading.load_onnx(source, options)  # Its error is the one that any other load gives.
            raise
        # In a Hugging Face cache, the model and its data are both links into one other folder.
        folders = [*(folders or [path.parent]), path.resolve().parent]
        options = {"cache": not settings._holds_weights(), **options}

    external = settings._external_initializers
    replacer = _initializers.Replacer(external | settings._initializers, set(external))
    try:
        if external or settings._initializers:
            contents = replacer.edit(contents)
        locations = _initializers.external_locations(contents)
    except InvalidArgumentError:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"the model cannot be read as ONNX: {error}") from None

    files = _Files(settings._files, folders)
    data, failures = dict(replacer.data), {}
    for location in sorted(locations):
        key = location.encode(errors="surrogateescape")
        try:
            if key not in data:
                data[key] = files.read(location)
        except (OSError, ValueError, RuntimeError) as error:
            failures[location] = error  # It matters only if the model reads such a tensor.
    try:
        return _loading.load_onnx(contents, options, data)
    except InvalidArgumentError as error:
        for location, failure in failures.items():
            if f"its data in '{location}'" in str(error):
                raise InvalidArgumentError(
                    f"the model's external data {location!r} cannot be read: {failure}"
                ) from None
        raise


class _Files:
    """Finds external data in `given`, or else under the first of `folders`.

    A link may lead into any of `folders`, and nowhere else.
    """

    def __init__(self, given: Mapping[str, bytes], folders: Sequence[Path]) -> None:
        self._given = {posixpath.normpath(name): contents for name, contents in given.items()}
        self._folders = folders
        self._read: dict[Path, bytes] = {}
        self._spellings: Counter[int] = Counter()  # By the identity of a file's contents

    def read(self, location: str) -> bytes:
        contents = self._given.get(posixpath.normpath(location))
        if contents is None:
            path = self._find(location)
            if path not in self._read:
                self._read[path] = path.read_bytes()
            contents = self._read[path]
        self._spellings[id(contents)] += 1
        if contents and self._spellings[id(contents)] > _MOST_SPELLINGS:
            raise ValueError(f"the model names that file in more than {_MOST_SPELLINGS} ways")
        if contents.startswith(b"version https://git-lfs."):
            raise ValueError("it is only a Git LFS pointer; fetch it with `git lfs pull`")
        return contents

    def _find(self, location: str) -> Path:
        if not self._folders:
            raise ValueError(
                "a model given as bytes has no folder; name one in the configuration entry "
                f"{FOLDER_ENTRY!r}, or use add_external_initializers_from_files_in_memory"
            )
        relative = PurePosixPath(location)
        if relative.is_absolute() or ".." in relative.parts:
            raise ValueError(f"it is not a path inside {self._folders[0]}")
        path = (self._folders[0] / relative).resolve(strict=True)
        if not any(path.is_relative_to(folder.resolve()) for folder in self._folders):
            raise ValueError(f"it is a link that leads out of {self._folders[0]}; copy it there")
        if not path.is_file():
            raise ValueError("it is not a regular file")
        return path
