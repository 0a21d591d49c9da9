"""pliant.kernel, and its launches."""

import functools
import threading
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NoReturn, Unpack, overload

from pliant import _arguments, _core, _options
from pliant._errors import InvalidArgumentError, InvalidTypeError
from pliant._kernels import arguments, definitions, launches
from pliant._kernels.source import Function, Source
from pliant._kernels.translation import Parameter, Translation, translate

_OPTIONS = (
    *("target", "device", "threads", "thread_pool", "memory_limit", "cpu", "dump_ir"),
    *("cache", "cache_dir", "cache_limit"),
)
_TRITON_HINTS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_MOST_RECENT = 16
_ADVICE_FOR_MODELS = "; pass inputs whose values fit this model"

_Ready = tuple[Translation, _core.Launcher]


class Kernel(Function):
    """A function in pliant.language. `kernel[grid](...)` launches it, and waits for it."""

    def __init__(self, source: Source, interpret: bool, options: dict[str, object]) -> None:
        super().__init__(source)
        functools.update_wrapper(self, source.function)
        for name in options.keys() - _OPTIONS:
            raise InvalidTypeError(
                f"a kernel has no option {name!r}; the choices are {', '.join(_OPTIONS)}"
            )
        self._interpret = _arguments.flag("interpret", interpret)
        self._options = _options.check(options)
        self._hints = set(_TRITON_HINTS) - set(source.names)
        self._lock = threading.RLock()
        self._translations: dict[tuple[Parameter, ...], Translation] = {}
        self._compiled: dict[object, _Ready] = {}
        self._recent: list[tuple[_core.Signature, Translation, _core.Launcher]] = []

    def with_options(
        self, *, interpret: bool | None = None, **options: Unpack[_options.Options]
    ) -> "Kernel":
        """The same kernel with some options changed. Keep it, since it compiles by itself."""
        chosen = self._interpret if interpret is None else interpret
        return Kernel(self.source, chosen, {**self._options, **options})

    def ir(self, *args: object, **keywords: object) -> str:
        """The IR for a launch with these arguments, which pliant-opt reads."""
        given = arguments.Arguments(self.source, self.source.bind(args, keywords))
        return launches.model_text(self.translation(given.parameters))

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        name = self.source.name
        raise InvalidTypeError(f"a kernel is launched with a grid, as in {name}[(n,)](...)")

    def __getitem__(self, grid: object) -> Callable[..., None]:
        return functools.partial(self._launch, grid)

    def translation(self, parameters: Sequence[Parameter]) -> Translation:
        key = tuple(parameters)
        with self._lock:
            if key not in self._translations or not self._translations[key].is_current():
                self._translations[key] = translate(self.source, parameters)
            return self._translations[key]

    def _launch(self, grid: object, /, *args: Any, **keywords: Any) -> None:  # noqa: ANN401
        try:
            if self._repeat(grid, args, keywords):
                return
            for name in self._hints.intersection(keywords):
                del keywords[name]
            values = self.source.bind(args, keywords)
            if callable(grid):
                grid = grid(dict(zip(self.source.names, values, strict=True)))
            if (definition := definitions.CURRENT.get()) and definitions.is_symbolic(grid, values):
                definition.launch(self.source, self.translation, grid, values)
            elif not self._repeat(grid, values, {}):
                self._launch_any(grid, values)
        except InvalidArgumentError as error:
            error.args = (str(error).removesuffix(_ADVICE_FOR_MODELS),)
            raise

    def _repeat(self, grid: object, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        """The quick way, for NumPy arrays and other arguments like those of a recent launch."""
        for signature, translation, launcher in self._recent:
            if translation.is_current() and launcher.run(signature, grid, args, keywords):
                return True
        return False

    def _launch_any(self, grid: object, values: tuple[Any, ...]) -> None:
        sizes = arguments.as_grid(self.source, grid, _arguments.count)
        values = arguments.as_numpy(self.source, values)
        if self._repeat(sizes, values, {}):
            return
        given = arguments.Arguments(self.source, values)
        given.join_overlaps(self.translation(given.parameters))
        translation, launcher = self._ready(given.parameters, given.gpu())
        signature = given.signature()
        if given.gpu() is None:
            others = [recent for recent in self._recent if recent[2] is not launcher]
            self._recent = [(signature, translation, launcher), *others][:_MOST_RECENT]
        if not launcher.run(signature, sizes, tuple(given.values), {}):
            raise InvalidArgumentError(f"an array changed as kernel '{self.source.name}' started")

    def _ready(self, parameters: Sequence[Parameter], gpu: int | None) -> _Ready:
        options = dict(self._options)
        if gpu is not None:
            if self._interpret or options.setdefault("target", "cuda") != "cuda":
                raise InvalidArgumentError(
                    f"kernel '{self.source.name}' is given a tensor on a CUDA device, but its "
                    "options have it run elsewhere"
                )
            options.setdefault("device", gpu)
        key = (*parameters, options.get("target"), options.get("device"))
        with self._lock:
            translation = self.translation(parameters)
            if key not in self._compiled or self._compiled[key][0] is not translation:
                launcher = launches.launcher(translation, None if self._interpret else options)
                self._compiled[key] = translation, launcher
            return self._compiled[key]


@overload
def kernel(function: Callable[..., object], /) -> Kernel: ...
@overload
def kernel(
    *, interpret: bool = False, **options: Unpack[_options.Options]
) -> Callable[[Callable[..., object]], Kernel]: ...
def kernel(
    function: Callable[..., object] | None = None,
    /,
    *,
    interpret: bool = False,
    **options: Unpack[_options.Options],
) -> Kernel | Callable[[Callable[..., object]], Kernel]:
    """Makes a kernel of a function that is written in pliant.language.

    It is compiled at its first launch with each set of types and constants. With `interpret` the
    reference interpreter runs it instead.
    """

    def define(function: Callable[..., object]) -> Kernel:
        if not isinstance(function, FunctionType):
            raise _arguments.wrong_type("a kernel", "a function", function)
        return Kernel(Source(function), interpret, dict(options))

    return define if function is None else define(function)
