"""ONNX Runtime's execution providers, and the options of Pliant's that they stand for."""

import ctypes
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pliant import _arguments, _errors
from pliant._errors import Error, FailedPreconditionError, InvalidArgumentError
from pliant._model import Model
from pliant._session_options import CPU_PROVIDER, CUDA_PROVIDER

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions = Sequence[Mapping[Any, Any]] | None

_CUDA_OPTIONS = ("device_id", "use_tf32")
_FLAGS = {"0": False, "false": False, "1": True, "true": True}


def used_by(model: Model) -> list[str]:
    if model._on_cuda:
        return [CUDA_PROVIDER, CPU_PROVIDER]
    if model.code_level == "spirv":
        return ["OpenCLExecutionProvider", CPU_PROVIDER]
    if model.code_level.startswith("vulkan"):
        return ["VulkanExecutionProvider", CPU_PROVIDER]
    return [CPU_PROVIDER]


class Request:
    """The providers that a session is given, from the most wanted."""

    def __init__(self, providers: Providers, provider_options: ProviderOptions) -> None:
        self._options = _by_name(providers, provider_options)
        known = [name for name in self._options if name in (CUDA_PROVIDER, CPU_PROVIDER)]
        # The CPU takes every node that is offered to it, so it leaves none for a later provider.
        self.wants_cuda = known[:1] == [CUDA_PROVIDER]

    def load(
        self,
        load_with: Callable[[Mapping[str, object]], Model],
        options: Mapping[str, object],
        may_fall_back: bool,
    ) -> tuple[Model, Mapping[str, object]]:
        """Loads an ONNX model, and gives the options that it used. `options` win over providers."""
        if not self.wants_cuda or options.get("target", "cuda") != "cuda":
            return load_with(options), options
        try:
            on_cuda = {"target": "cuda", **_translate(self._options[CUDA_PROVIDER]), **options}
            if "target" not in options:
                _require_driver()
            return load_with(on_cuda), on_cuda
        except Error as error:
            if "target" in options or not may_fall_back:
                raise
            reason = str(error)
        on_cpu = {name: options[name] for name in options if name not in ("device", "allow_tf32")}
        model = load_with(on_cpu)  # If this fails too, the GPU was not to blame.
        message = f"provider {CUDA_PROVIDER!r} cannot be used, so Pliant uses {CPU_PROVIDER!r}: "
        _errors.warn(message + reason, UserWarning)
        return model, on_cpu

    def load_compiled(
        self, load_with: Callable[[Mapping[str, object]], Model], options: Mapping[str, object]
    ) -> tuple[Model, Mapping[str, object]]:
        """The same for a compiled model, which takes `device_id` only if it is for CUDA."""
        device = self._options[CUDA_PROVIDER].get("device_id", 0) if self.wants_cuda else 0
        if "device" in options or str(device) == "0":
            return load_with(options), options
        try:
            on_device = {**options, **_translate({"device_id": device})}
            return load_with(on_device), on_device
        except InvalidArgumentError:
            model = load_with(options)
            if model._on_cuda:
                raise
            return model, options

    def warn_of_unused(self, model: Model, why_not_cuda: str | None) -> None:
        """With None, that the model is not on CUDA has been explained already."""
        used = used_by(model)
        for name, options in self._options.items():
            unused = [key for key in options if key not in _CUDA_OPTIONS]
            if name not in (CUDA_PROVIDER, *used):
                message = f"provider {name!r} is not available, so Pliant uses {used[0]!r}"
                _errors.warn(message, UserWarning)
            elif name == CUDA_PROVIDER and model._on_cuda and unused:
                _errors.warn(f"these options of {name!r} have no effect: {unused}", UserWarning)
        if self.wants_cuda and not model._on_cuda and why_not_cuda:
            _errors.warn(
                f"provider {CUDA_PROVIDER!r} is not used, since {why_not_cuda}", UserWarning
            )


def _by_name(
    providers: Providers, provider_options: ProviderOptions
) -> dict[str, Mapping[Any, Any]]:
    entries = [providers] if isinstance(providers, str) else list(providers or [])
    if provider_options and len(provider_options) != len(entries):
        raise InvalidArgumentError("providers and provider_options must have the same length")
    read: dict[str, Mapping[Any, Any]] = {}
    for entry, apart in itertools.zip_longest(entries, provider_options or []):
        name, options = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, apart)
        if not isinstance(name, str):
            raise _arguments.wrong_type("a provider", "a name or (name, options)", entry)
        if not isinstance(options, Mapping | None):
            raise _arguments.wrong_type(f"the options of {name!r}", "a dict", options)
        read.setdefault(name, options or {})
    return read


def _translate(given: Mapping[Any, Any]) -> dict[str, object]:
    """ONNX Runtime turns each value into text before it reads it, so "1" is as good as 1."""
    options: dict[str, object] = {}
    if "device_id" in given:
        text = str(given["device_id"])
        if not (text.isascii() and text.isdigit()):
            raise InvalidArgumentError(f"device_id must be a number from 0, not {text!r}")
        options["device"] = int(text)
    if "use_tf32" in given:
        text = str(given["use_tf32"])
        if text.lower() not in _FLAGS:
            raise InvalidArgumentError(f"use_tf32 must be 0 or 1, not {text!r}")
        options["allow_tf32"] = _FLAGS[text.lower()]
    return options


def _require_driver() -> None:
    """Saves a machine without a GPU from compiling the model twice."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise FailedPreconditionError(f"no CUDA driver: {error}") from None
