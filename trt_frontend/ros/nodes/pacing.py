"""When to repeat work that grows with the map."""

import contextlib
import math
import time
from collections.abc import Iterator

_PAUSE_PER_WORK = 10


class Pacer:
    """Work is due once its `state` has changed, and may take a tenth of the time.

    With no `state`, only the time counts. With `waits`, the first turn comes after a period too.
    """

    def __init__(self, period_s: float, *, waits: bool = False) -> None:
        self._period_s, self._due = period_s, time.monotonic() + period_s if waits else 0.0
        self._done: object = None

    def is_due(self, state: object = None) -> bool:
        return (state is None or state != self._done) and time.monotonic() >= self._due

    def hold(self) -> None:
        """Nothing is due until work has been done."""
        self._due = math.inf

    @contextlib.contextmanager
    def working(self, state: object = None) -> Iterator[None]:
        self._done, started = state, time.monotonic()
        try:
            yield
        finally:
            now = time.monotonic()
            self._due = now + max(self._period_s, _PAUSE_PER_WORK * (now - started))
