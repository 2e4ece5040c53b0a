"""Stereo pairs from two interleaved streams."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from trt_frontend.recordings.recording import Shot, View

# Allows for drivers that stamp each camera on arrival, yet is under half a frame up to 160 Hz.
TOLERANCE_NS = 3_000_000
# How far one camera may run ahead of the other, in frames.
_BACKLOG = 32

T = TypeVar("T")


class Pairer(Generic[T]):
    """Gives back every left item, in order, with its partner if it has one.

    Nothing assumes that stamps increase, since they start again in a bag that loops.
    """

    def __init__(self, tolerance_ns: int = TOLERANCE_NS) -> None:
        self._tolerance_ns = tolerance_ns
        self._lefts: deque[tuple[int, T]] = deque()
        self._rights: deque[tuple[int, T]] = deque(maxlen=_BACKLOG)

    def add(self, item: T, stamp_ns: int, is_right: bool) -> list[tuple[T, T | None]]:
        """Return the (left, right) pairs that this item settles."""
        own, others = (self._rights, self._lefts) if is_right else (self._lefts, self._rights)
        gaps = [abs(stamp - stamp_ns) for stamp, _ in others]
        if not gaps or min(gaps) > self._tolerance_ns:
            own.append((stamp_ns, item))
            return [(self._lefts.popleft()[1], None)] if len(self._lefts) > _BACKLOG else []
        # Each stream is in order, so whatever waits ahead of this pair has lost its partner.
        skipped = [others.popleft() for _ in range(gaps.index(min(gaps)))]
        _, partner = others.popleft()
        alone = [(left, None) for _, left in (skipped if is_right else own)]
        own.clear()
        return [*alone, (partner, item) if is_right else (item, partner)]

    def flush(self) -> list[tuple[T, T | None]]:
        """Give up on the partners of all that still wait."""
        alone: list[tuple[T, T | None]] = [(left, None) for _, left in self._lefts]
        self._lefts.clear()
        self._rights.clear()
        return alone


def pair_by_stamp(views: Iterable[tuple[bool, View]]) -> Iterator[Shot]:
    """Pair (is right, view) items."""
    pairer: Pairer[View] = Pairer()
    for is_right, view in views:
        yield from (Shot(*pair) for pair in pairer.add(view, view.stamp_ns, is_right))
    yield from (Shot(*pair) for pair in pairer.flush())
