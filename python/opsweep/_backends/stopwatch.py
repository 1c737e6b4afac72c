"""Times a framework's calls in a plain Python loop, as a user's benchmark would."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import cycle, islice
from time import perf_counter

from opsweep._backends.framework import Framework

Staged = Callable[[], object]
"""A call that is ready to run, with its operands already bound and on the device."""


class Stopwatch:
    def __init__(
        self,
        copies: Sequence[Staged],
        framework: Framework,
        explaining: Callable[[], AbstractContextManager[None]],
        sessions: ExitStack,
    ) -> None:
        self._calls = cycle(copies)
        # With several copies of the inputs, keep results alive so that outputs are cache-cold too.
        self._results: deque[object] = deque(maxlen=len(copies) - 1)
        self._wait = framework.wait
        # Calls on a device queue up. On the host, asynchronous calls would run concurrently.
        self._waits_for_each = framework.memory == "host"
        self._explaining = explaining
        weakref.finalize(self, sessions.close)

    def time(self, calls: int) -> float:
        """Runs that many calls, and returns the total time in seconds."""
        with self._explaining():
            result: object = None
            start = perf_counter()
            for call in islice(self._calls, calls):
                result = None  # so that its memory can be used again
                result = call()
                if self._waits_for_each:
                    self._wait(result)
                self._results.append(result)
            self._wait(result)
            return perf_counter() - start
