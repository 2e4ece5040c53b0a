"""Keeps tracks evenly spread. Points must be finite and not negative."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, inner
from trt_frontend.tracking.labels import enter, new_index

# Squares placed at random jam at about 0.7 times the spacing of a grid that holds as many.
# Keypoints do not lie everywhere, so less is asked.
FILL = 0.5
CELLS_PER_SPACING = 4
MAX_CELLS = 1024
ROW_OF_CELLS = 40_507  # more than any image has pixels, and a prime, which suits a hash table


def spacing_that_fills(width: float, height: float, count: int) -> float:
    return max(FILL * math.sqrt(width * height / count), 1.0)


@brief
def uncrowded(tracks: NDArray[Any], spacing: float) -> NDArray[np.intp]:
    """Return the rows, in order, that come first in their cell of a grid of that spacing."""
    index, rows, count = new_index(len(tracks)), np.empty(len(tracks), np.intp), 0
    scale = np.float32(1 / max(spacing, 1))
    for n in range(len(tracks)):
        pixel, rows[count] = tracks[n].keypoints, n
        count += enter(index, int(pixel[1] * scale) * ROW_OF_CELLS + int(pixel[0] * scale), n)
    return rows[:count]


def spaced_out(
    candidates: NDArray[np.float32],
    merits: NDArray[np.float32],
    taken: NDArray[np.float32],
    spacing: float,
    count: int,
) -> NDArray[np.intp]:
    """Choose up to `count` candidates, best first, each `spacing` from `taken` and the others."""
    if count <= 0 or not len(candidates):
        return np.empty(0, np.intp)
    blocked, cells, reach, free = _free(
        np.concatenate([candidates, taken]), len(merits), float(spacing)
    )
    free = free[(-merits[free]).argsort(kind="stable")]  # only these, since sorting is slow
    return _chosen(blocked, cells, reach, free, count)


@brief
def _free(
    points: NDArray[np.float32], candidates: int, spacing: float
) -> tuple[NDArray[np.uint8], NDArray[np.intp], int, NDArray[np.intp]]:
    """Return a grid that the points after the candidates block, and the candidates left free."""
    width = height = 0.0
    for n in range(len(points)):
        width, height = max(width, points[n, 0]), max(height, points[n, 1])
    cell = max(spacing / CELLS_PER_SPACING, max(width, height) / MAX_CELLS)
    reach, scale = math.ceil(spacing / cell), 1 / cell
    shape = int(height * scale) + 2 * reach + 1, int(width * scale) + 2 * reach + 1
    blocked, cells = np.zeros(shape, np.uint8), np.empty((len(points), 2), np.intp)
    for n in range(len(points)):
        cells[n, 0], cells[n, 1] = int(points[n, 0] * scale), int(points[n, 1] * scale)
        if n >= candidates:
            _block(blocked, cells[n, 0], cells[n, 1], reach)
    free, count = np.empty(candidates, np.intp), 0
    for n in range(candidates):
        free[count] = n
        count += not blocked[cells[n, 1] + reach, cells[n, 0] + reach]
    return blocked, cells, reach, free[:count]


@brief
def _chosen(
    blocked: NDArray[np.uint8], cells: NDArray[np.intp], reach: int, rows: NDArray[Any], most: int
) -> NDArray[np.intp]:
    count = 0
    for n in range(len(rows)):
        x, y = cells[rows[n], 0], cells[rows[n], 1]
        if count < most and not blocked[y + reach, x + reach]:
            _block(blocked, x, y, reach)
            rows[count], count = rows[n], count + 1
    return rows[:count]


@inner
def _block(blocked: NDArray[np.uint8], left: int, top: int, reach: int) -> None:
    for y in range(max(top, 0), top + 2 * reach + 1):
        for x in range(max(left, 0), left + 2 * reach + 1):
            blocked[np.uintp(y), np.uintp(x)] = 1
