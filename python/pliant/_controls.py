"""What several models or calls can share."""

from pliant import _arguments, _core


class ThreadPool(_core.ThreadPool):
    """Threads for all the models that are loaded with it as their `thread_pool`.

    `threads` includes the one that makes a call. 0 is one for each CPU that the process may use.
    """

    def __init__(self, threads: int = 0) -> None:
        super().__init__(_arguments.count("threads", threads, _arguments.INT32_MAX))


class Cancellation(_core.Cancellation):
    """Lets any thread stop the calls that were given it, which raise CancelledError."""


class Trace(_core.Trace):
    """When the calls that were given it ran, and their kernels. Keeps the latest `max_events`."""

    def __init__(self, max_events: int = 100_000) -> None:
        super().__init__(_arguments.count("max_events", max_events))

    def save(self, path: _arguments.FilePath) -> None:
        """Writes the events as JSON, for Perfetto or chrome://tracing."""
        self._save(_arguments.path("the path", path))
