"""pliant.InferenceSession, in place of ONNX Runtime's."""

import copy
import datetime
import functools
import itertools
import json
import os
import re
import sys
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from pliant import _arguments, _loading, _options, _ort_value, _providers, _session_loading
from pliant._arrays import Array
from pliant._controls import Cancellation, Trace
from pliant._declarations import Dim, ModelMetadata
from pliant._errors import InvalidArgumentError, UnimplementedError
from pliant._io_binding import IOBinding
from pliant._model import Model, TensorSpec
from pliant._ort_value import OrtValue
from pliant._providers import ProviderOptions, Providers
from pliant._session_options import CUDA_PROVIDER, RunOptions, SessionOptions

_UNNAMED_DIM = re.compile(r".*\[[0-9]+\]'*", re.DOTALL)  # Pliant calls it after its input and axis.


@dataclass
class NodeArg:
    """An input or output, as ONNX Runtime describes it."""

    name: str
    type: str
    """Such as 'tensor(float)'."""
    shape: list[Any]
    """Each dim is a size, a name, or None if it has neither."""


class InferenceSession:
    """In place of ONNX Runtime's. It also takes the options of pliant.load, as keywords.

    The model is ONNX, unless it is a file named *.pliant.
    """

    model: Model

    def __init__(
        self,
        path_or_bytes: _arguments.FilePath | _loading.Contents,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        *,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
        read_config_from_model: object = None,
        **options: Unpack[_options.Options],
    ) -> None:
        self._sess_options = settings = SessionOptions() if sess_options is None else sess_options
        if not isinstance(settings, SessionOptions):
            raise _arguments.wrong_type("sess_options", "a pliant.SessionOptions", settings)
        request = _providers.Request(providers, provider_options)
        source = _loading.as_source(path_or_bytes, "a path or bytes")
        # Private in ONNX Runtime too, but wrappers of it read this.
        self._model_path = os.fsdecode(source) if isinstance(source, bytes) else None

        self._enable_fallback = enable_fallback not in (0, "0")
        load = functools.partial(
            _session_loading.load, source, settings, options, disabled_optimizers
        )
        self._adopt(load(request, self._enable_fallback))
        request.warn_of_unused(self._model, self._fixed_by)
        # A model's bytes are as large as its weights, so few sessions should keep them.
        may_move = not self._fixed_by and (self._model_path is not None or self._model._on_cuda)
        self._reload = load if may_move else None

        self._trace = Trace() if settings.enable_profiling else None
        self._profiling_start_ns = time.time_ns() if self._trace else 0
        if self._trace:
            # As in ONNX Runtime, a profile that is never ended is written when the session goes.
            self._write_profile = weakref.finalize(
                self, _write_profile, self._trace, settings.profile_file_prefix
            )

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """Returns the outputs that are named, or with None or an empty list, all of them."""
        cancellation = None if run_options is None else _cancellation_of(run_options)
        if isinstance(output_names, str):
            raise _arguments.wrong_type("output_names", "a list of names or None", output_names)
        model = self._model
        outputs = model._run(input_feed, None, None, cancellation, self._trace, None, None, False)
        if outputs is None:
            if isinstance(input_feed, Mapping):
                input_feed = {
                    name: x.numpy() if isinstance(x, OrtValue) else x
                    for name, x in input_feed.items()
                    if x is not None
                }
            settings = (None, cancellation, self._trace, False)
            outputs = model._convert_and_run(input_feed, None, None, None, settings)
        try:
            return [outputs[name] for name in output_names or self._output_names]
        except KeyError as error:
            raise model._outputs.unknown(error.args[0]) from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        outputs = InferenceSession.run(self, output_names, input_dict_ort_values, run_options)
        return [OrtValue(output) for output in outputs]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        callback: Callable[[list[Array], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread runs, and calls callback(outputs, user_data, error).

        `error` is empty, or else the message of the failure, and then there are no outputs. The
        input arrays must not change until then.
        """
        if not callable(callback):
            raise _arguments.wrong_type("callback", "a function", callback)
        if not isinstance(input_feed, Mapping):
            raise _arguments.wrong_type("the inputs", "a dict from names to arrays", input_feed)
        for spec in self._model.inputs:
            if not spec.has_default and spec.name not in input_feed:
                raise InvalidArgumentError(f"input {spec.name!r} is missing")
        names, feed = copy.copy(output_names), dict(input_feed)

        def work() -> None:
            try:
                outputs, message = InferenceSession.run(self, names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, message)
            except Exception as error:  # The executor would keep it where nobody looks.
                sys.excepthook(type(error), error, error.__traceback__)

        _executor(os.getpid()).submit(work)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not isinstance(iobinding, IOBinding):
            raise _arguments.wrong_type("iobinding", "a pliant.IOBinding", iobinding)
        if iobinding._model is not self._model:
            raise InvalidArgumentError("this IOBinding was made for another session")
        cancellation = None if run_options is None else _cancellation_of(run_options)
        iobinding._run(
            lambda inputs, out: self._model.run(
                inputs, out=out, cancellation=cancellation, trace=self._trace
            )
        )

    def get_inputs(self) -> list[NodeArg]:
        """Those that a call must be given."""
        return self._describe_inputs(has_default=False)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that a call may leave out."""
        return self._describe_inputs(has_default=True)

    def get_outputs(self) -> list[NodeArg]:
        declared = self._declared.outputs if self._declared else {}
        return [self._describe(spec, declared.get(spec.name, [])) for spec in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        if self._declared is None:
            raise UnimplementedError(
                "metadata is read from an ONNX file or its bytes; a compiled model keeps none"
            )
        return copy.deepcopy(self._declared.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return _providers.used_by(self._model)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {
            name: {"device_id": str(self._device)} if name == CUDA_PROVIDER else {}
            for name in _providers.used_by(self._model)
        }

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        """Loads the model again, unless it is to stay on the CPU or providers cannot move it."""
        request = _providers.Request(providers, provider_options)
        fixed_by = self._fixed_by
        if not fixed_by and (request.wants_cuda or self._model._on_cuda):
            if self._reload is None:
                fixed_by = "a session that starts on the CPU does not keep the model's bytes"
            else:
                self._adopt(self._reload(request, self._enable_fallback))
        request.warn_of_unused(self._model, fixed_by)

    def disable_fallback(self) -> None:
        """Makes set_providers raise an error if CUDA cannot be used. No call ever falls back."""
        self._enable_fallback = False

    def enable_fallback(self) -> None:
        """Undoes disable_fallback."""
        self._enable_fallback = True

    def end_profiling(self) -> str:
        """Writes the profile and gives its path, or '' if the session is not profiling."""
        if self._trace is None:
            return ""
        self._trace = None
        return self._write_profile() or ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_ns

    def _adopt(self, loaded: _session_loading.Loaded) -> None:
        # For what ONNX Runtime's interface cannot say. A subclass may have taken the name.
        if vars(self).get("model") is vars(self).get("_model"):
            vars(self)["model"] = loaded.model
        self._model, self._declared = loaded.model, loaded.declared
        self._fixed_by = loaded.fixed_by
        self._device = loaded.options.get("device", 0)
        self._fixed_dims: Mapping[str, object] = copy.copy(loaded.options.get("dims", {}))
        self._output_names = [spec.name for spec in self._model.outputs]
        # Wrappers read these two.
        self._providers = _providers.used_by(self._model)
        self._provider_options = InferenceSession.get_provider_options(self)

    def _describe_inputs(self, has_default: bool) -> list[NodeArg]:
        declared = self._declared.inputs if self._declared else {}
        return [
            self._describe(spec, declared.get(spec.name, []))
            for spec in self._model.inputs
            if spec.has_default == has_default
        ]

    def _describe(self, spec: TensorSpec, declared: list[Dim]) -> NodeArg:
        if len(declared) != len(spec.shape):
            declared = [Dim()] * len(spec.shape)
        names = {dim for input_ in self._model.inputs for dim in input_.shape}
        fixed = self._fixed_dims
        shape: list[int | str | None] = []
        for dim, as_declared in zip(spec.shape, declared, strict=True):
            if isinstance(dim, int):
                shape.append(dim)
            elif isinstance(size := fixed.get(dim, fixed.get(as_declared.name or "")), int):
                shape.append(size)
            elif as_declared.size is not None:
                shape.append(as_declared.size)
            elif as_declared.name is not None:
                shape.append(as_declared.name)
            else:
                shape.append(dim if dim in names and not _UNNAMED_DIM.fullmatch(dim) else None)
        return NodeArg(spec.name, _ort_value.type_name(spec.dtype.name), shape)


def _cancellation_of(run_options: RunOptions) -> Cancellation:
    if not isinstance(run_options, RunOptions):
        raise _arguments.wrong_type("run_options", "a pliant.RunOptions", run_options)
    return run_options._cancellation


@functools.cache
def _executor(process_id: int) -> ThreadPoolExecutor:
    """The threads of run_async. The child of a fork lacks its parent's, and gets its own."""
    return ThreadPoolExecutor(thread_name_prefix="pliant-run-async")


def _write_profile(trace: Trace, prefix: str) -> str:
    """Writes a list of events, as ONNX Runtime does, to a file that did not exist."""
    events = json.loads(trace.to_json())["traceEvents"]
    prefix = os.path.expanduser(prefix)  # noqa: PTH111 (Path would drop a final slash.)
    stem = f"{prefix}_{datetime.datetime.now():%Y-%m-%d_%H-%M-%S}"
    path, numbers = f"{stem}.json", itertools.count(2)
    while True:
        try:
            with Path(path).open("x") as file:
                json.dump(events, file)
            return path
        except FileExistsError:
            path = f"{stem}_{next(numbers)}.json"
