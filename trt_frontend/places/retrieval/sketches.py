"""Matching a frame roughly with many keyframes, in a thirtieth of the real check's time for each.

A keyframe's sketch has half of each keypoint's code, its cell and its pixel. Keypoints are compared
only within a cell. A faint revisit has no more matches than a look-alike has, but they share a
shift. A view that has turned shows by its clear matches instead.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.places import kernels
from trt_frontend.places.retrieval.signatures import CELLS
from trt_frontend.places.retrieval.threads import in_parts

Array = NDArray[Any]
Sketch = NDArray[np.uint16]

_SKETCHES_A_THREAD = 25


def sketch_of(codes: Array, cells: Array, pixels: Array) -> Sketch:
    layout = kernels.sketches
    kept = slice(1 << layout.ROW_BITS)
    sketch = np.zeros((len(codes[kept]), layout.COLUMNS), np.uint16)
    sketch[:, : layout.PARTS] = codes.view(np.uint16)[kept, : layout.PARTS]
    sketch[:, layout.CELL] = cells[kept, 0]
    sketch[:, layout.X :] = np.ascontiguousarray(pixels[kept].T).clip(0, 0xFFFF).T
    return sketch


def leads(query: Sketch, cells: Array, sketches: Sequence[Sketch]) -> NDArray[np.float64]:
    """How far each stands out from the rest, in median deviations. `cells` are the query's."""
    layout = kernels.sketches
    seats = layout.seated(query, cells[: len(query)], CELLS)

    def match(part: slice) -> tuple[Array, Array, Array]:
        joined, starts = np.concatenate(sketches[part]), np.cumsum([0, *map(len, sketches[part])])
        return joined, starts, layout.nearest(joined, starts, *seats)

    parts = in_parts(len(sketches), match, _SKETCHES_A_THREAD)
    limits = layout.limits(np.concatenate([found for *_, found in parts]))
    width = max(1.0, *(float(np.ptp(query[:, axis])) for axis in (layout.X, layout.Y)))
    sums = np.hstack([layout.evidence(*each, limits, query, width) for each in parts])
    sums -= _medians(sums)
    return np.asarray((sums / np.maximum(_medians(np.abs(sums)), 1)).max(axis=0))


def _medians(rows: Array) -> Array:
    return np.sort(rows)[:, rows.shape[1] // 2, None]  # in a tenth of `np.median`'s time
