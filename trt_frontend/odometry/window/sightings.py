"""Each landmark's latest track in a keyframe, by which it is found again once that has ended."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief
from trt_frontend.tracking.labels import Index, row_in
from trt_frontend.tracking.table import TrackTable

Sightings = dict[tuple[Any, ...], TrackTable]
"""For each `Kind.comparable`, in the landmarks' order.

A track's `views` counts slots, and in each cameras.
"""


def with_keyframe(
    old: Sightings, tracks: Sequence[TrackTable | None], slot: int, known: Index, slots: int
) -> Sightings:
    """Keep those of the `known` landmarks whose keyframe has its bit in `slots`. Marks `tracks`."""
    parts: dict[tuple[Any, ...], list[TrackTable]] = {}
    for camera, table in enumerate(tracks):
        if table:
            table["views"][:] = slot * len(tracks) + camera
            parts.setdefault(table.kind.comparable, []).append(table)
    for kind, table in old.items():
        parts.setdefault(kind, []).append(table)
    new = {}
    for kind, tables in parts.items():
        joined = TrackTable.join(tables)
        if len(rows := _first_rows(joined.records, known, slots, len(tracks))):
            new[kind] = joined.take(rows).with_own_pyramids()
    return new


@brief
def _first_rows(records: NDArray[Any], known: Index, slots: int, cameras: int) -> NDArray[np.intp]:
    rows, count = np.full(len(known), -1), 0
    for row in range(len(records)):
        landmark, slot = row_in(known, records[row].labels), records[row].views // cameras
        if slots >> slot & 1 and landmark >= 0 and rows[landmark] < 0:
            rows[landmark] = row
    for row in rows:
        rows[count] = row
        count += row >= 0
    return rows[:count]
