"""Each landmark's latest track in a keyframe, by which it is found again once that has ended."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief
from trt_frontend.tracking.labels import Index, enter, new_index, row_in
from trt_frontend.tracking.table import TrackTable

Sightings = dict[tuple[Any, ...], TrackTable]
"""For each `Kind.comparable`, newest first. A track's `views` counts slots, and in each cameras."""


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
    rows, count, taken = np.empty(len(records), np.intp), 0, new_index(len(records))
    for row in range(len(records)):
        label, is_here = records[row].labels, slots >> (records[row].views // cameras) & 1
        if is_here and row_in(known, label) >= 0 and enter(taken, label, row):
            rows[count], count = row, count + 1
    return rows[:count]
