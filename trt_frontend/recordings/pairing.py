"""Stereo pairs from two interleaved streams of views."""

from collections import deque
from collections.abc import Iterable, Iterator

from trt_frontend.recordings.recording import Shot, View

# Allows for drivers that stamp each camera on arrival, yet is under half a frame up to 160 Hz.
TOLERANCE_NS = 3_000_000
# How far one camera may run ahead of the other, in frames.
_BACKLOG = 32


def pair_by_stamp(views: Iterable[tuple[bool, View]]) -> Iterator[Shot]:
    """Take (is right, view) items; give every left view, in order, with its partner if it has one.

    Nothing assumes that stamps increase, since they start again in a bag that loops.
    """
    lefts: deque[View] = deque()
    rights: deque[View] = deque(maxlen=_BACKLOG)
    for is_right, view in views:
        own, others = (rights, lefts) if is_right else (lefts, rights)
        gaps = [abs(other.stamp_ns - view.stamp_ns) for other in others]
        if not gaps or min(gaps) > TOLERANCE_NS:
            own.append(view)
            if len(lefts) > _BACKLOG:
                yield Shot(lefts.popleft())
            continue
        # Each stream is in order, so whatever waits ahead of this pair has lost its partner.
        skipped = [others.popleft() for _ in range(gaps.index(min(gaps)))]
        partner = others.popleft()
        yield from map(Shot, skipped if is_right else own)
        own.clear()
        yield Shot(partner, view) if is_right else Shot(view, partner)
    yield from map(Shot, lefts)
