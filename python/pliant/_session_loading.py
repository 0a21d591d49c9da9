"""Loads the model of an InferenceSession, as its SessionOptions, providers and keywords say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pliant import (
    _arguments,
    _declarations,
    _dim_overrides,
    _errors,
    _given_weights,
    _installed_onnxruntime,
    _loading,
    _options,
    _providers,
)
from pliant._declarations import Declarations
from pliant._errors import InvalidArgumentError, InvalidGraph, InvalidProtobuf, UnimplementedError
from pliant._model import Model
from pliant._session_options import SessionOptions, not_offered, process

_NO_FALLBACK_ENTRY = "session.disable_cpu_ep_fallback"


@dataclass(frozen=True)
class Loaded:
    model: Model
    declared: Declarations | None
    """What its ONNX file declares."""
    options: Mapping[str, Any]
    """Those that it was loaded with."""
    fixed_by: str | None
    """Why providers cannot choose its device, if they cannot."""


def load(
    source: _loading.Source,
    settings: SessionOptions,
    keywords: Mapping[str, object],
    disabled_optimizers: object,
    request: _providers.Request,
    enable_fallback: bool,
) -> Loaded:
    compiled = _loading.is_named(source, b".pliant")
    options = _merge_options(settings, keywords, compiled)
    if settings.optimized_model_filepath:
        if compiled or not process.replaces_onnxruntime:
            not_offered(
                "optimized_model_filepath", "session.model.save(path) keeps the compiled one"
            )
        _installed_onnxruntime.write_optimized_model(source, settings, disabled_optimizers)
    if compiled:
        if settings._holds_weights():
            raise InvalidArgumentError(
                "the options add initializers, but this model is compiled already"
            )
        model, used = request.load_compiled(
            lambda chosen: _loading.load_compiled(source, chosen), options
        )
        return Loaded(model, None, used, "the model is compiled already")

    declared = _declarations.read(source, with_initializers=settings._overrides_dims())
    if declared is not None and settings._overrides_dims():
        options = _dim_overrides.apply(settings, declared, options)
    may_fall_back = enable_fallback and settings._entries.get(_NO_FALLBACK_ENTRY) != "1"
    try:
        model, used = request.load(
            lambda chosen: _given_weights.load(source, settings, chosen), options, may_fall_back
        )
    except InvalidArgumentError as error:
        if type(error) is not InvalidArgumentError:
            raise
        # Libraries catch InvalidProtobuf to fetch a damaged download again.
        raise (InvalidProtobuf if declared is None else InvalidGraph)(*error.args) from None
    if declared is None and settings._overrides_dims():
        raise UnimplementedError(
            "the dims of this model cannot be read ahead to override them; use the option 'dims'"
        )
    return Loaded(model, declared, used, "`target` is given" if "target" in options else None)


def _merge_options(
    settings: SessionOptions, keywords: Mapping[str, object], compiled: bool
) -> dict[str, Any]:
    """The keywords win over the options of replace_onnxruntime, and those over `settings`."""
    if process.replaces_onnxruntime:
        # ONNX Runtime ignores a keyword that it does not know, so libraries have stray ones.
        for name in sorted(keywords.keys() - _options._ALL.keys()):
            _errors.warn(f"the unknown keyword {name!r} has no effect", UserWarning)
        keywords = {name: value for name, value in keywords.items() if name in _options._ALL}
    options: dict[str, Any] = _options.check(keywords)
    chose_threads = "threads" in options or "thread_pool" in options
    for name, value in {"seed": process.seed, **process.options}.items():
        if value is None or (compiled and name in _options._COMPILE):
            continue
        if not (chose_threads and name in ("threads", "thread_pool")):
            options.setdefault(name, value)

    threads = settings.intra_op_num_threads
    if "threads" in options or "thread_pool" in options:
        return options
    if process.thread_pool is not None and not settings.use_per_session_threads:
        options["thread_pool"] = process.thread_pool
    elif not (isinstance(threads, int) and threads <= 0):
        options["threads"] = _arguments.count("intra_op_num_threads", threads, _arguments.INT32_MAX)
    return options
