"""Depth at a track's place, between the samples of a depth image."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, inner
from trt_frontend.imaging.depth.units import (
    LEAST_AT_LIMIT,
    LEAST_MARKER,
    SATURATED_M,
    far_limit,
    near_limit,
)

# Neighbours that differ by more than this share lie on two surfaces.
_EDGE = 0.05


def inverse_depths_at(depth: NDArray[Any], points: NDArray[np.float32]) -> NDArray[np.float32]:
    """Interpolate 1 / metres, which is linear across a plane. NaN in holes, on edges and at NaN."""
    points, (height, width) = np.array(points, np.float32, order="C"), depth.shape
    around = depth[_neighbours(points, height, width)].astype(np.float32, copy=False)
    given = points, around, height, width, 1000.0 if depth.dtype == np.uint16 else 1.0
    inverse, may_be_clamped = _between(*given)
    if may_be_clamped:
        known = around[around > 0]
        around[(around == near_limit(known)) | (around == far_limit(known))] = 0
        inverse = _between(*given)[0]
    return inverse


@brief
def _neighbours(
    points: NDArray[np.float32], height: int, width: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    rows, columns = np.empty(4 * len(points), np.intp), np.empty(4 * len(points), np.intp)
    for n in range(len(points)):
        left, top = _corner(points[n], height, width)
        for k in range(4):
            rows[4 * n + k], columns[4 * n + k] = top + k // 2, left + k % 2
    return rows, columns


@inner
def _corner(point: NDArray[np.float32], height: int, width: int) -> tuple[int, int]:
    if math.isnan(point[0]):
        return 0, 0
    return min(int(point[0]), width - 2), min(int(point[1]), height - 2)


@brief
def _between(
    points: NDArray[np.float32],
    around: NDArray[np.float32],
    height: int,
    width: int,
    per_metre: float,
) -> tuple[NDArray[np.float32], bool]:
    """Zero the samples that are unknown. Also say whether enough lie at either end for a limit."""
    inverse, least, most = np.empty(len(points), np.float32), math.inf, 0.0
    for n in range(len(points)):
        left, top = _corner(points[n], height, width)
        across, down = points[n, 0] - left, points[n, 1] - top
        nearest, furthest, total = math.inf, 0.0, 0.0
        for k in range(4):
            value = around[4 * n + k]
            if not (0 < value < LEAST_MARKER and value != SATURATED_M) or math.isnan(across):
                value = around[4 * n + k] = 0
            nearest, furthest = min(nearest, value), max(furthest, value)
            least = min(least, value) if value else least
            total += (across if k % 2 else 1 - across) * (down if k // 2 else 1 - down) / value
        is_smooth, most = nearest > 0 and furthest < nearest * (1 + _EDGE), max(most, furthest)
        inverse[n] = per_metre * total if is_smooth else math.nan
    at_least = at_most = 0
    for value in around:
        at_least, at_most = at_least + (value == least), at_most + (value == most)
    return inverse, max(at_least, at_most) >= LEAST_AT_LIMIT
