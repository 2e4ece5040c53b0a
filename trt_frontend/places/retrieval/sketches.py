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

Array = NDArray[Any]
Sketch = NDArray[np.uint16]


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
    joined, starts = np.concatenate(sketches), np.cumsum([0, *map(len, sketches)])
    found = layout.nearest(joined, starts, *layout.seated(query, cells[: len(query)], CELLS))
    width = max(1.0, *(float(np.ptp(query[:, axis])) for axis in (layout.X, layout.Y)))
    sums = layout.evidence(joined, starts, found, query, width)
    sums -= _medians(sums)
    return np.asarray((sums / np.maximum(_medians(np.abs(sums)), 1)).max(axis=0))


def _medians(rows: Array) -> Array:
    return np.sort(rows)[:, rows.shape[1] // 2, None]  # in a tenth of `np.median`'s time
