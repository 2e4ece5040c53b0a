"""Depth at a track's place, between the samples of a depth image."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief
from trt_frontend.imaging.depth.units import far_limit, is_known, near_limit

# Neighbours that differ by more than this share lie on two surfaces.
_EDGE = 0.05


def inverse_depths_at(depth: NDArray[Any], points: NDArray[np.float32]) -> NDArray[np.float32]:
    """Interpolate 1 / metres, which is linear across a plane. NaN in holes and on edges."""
    points = np.array(points, np.float32, order="C")
    rows, columns = _neighbours(points, *depth.shape)
    around = depth[rows, columns].astype(np.float32)
    is_good = is_known(around)
    known = around[is_good]
    if not math.isnan(nearest := near_limit(known)):
        is_good &= around != nearest
    per_metre = 1000.0 if depth.dtype == np.uint16 else 1.0
    return _between(points, rows, columns, around, is_good, far_limit(known), per_metre)


@brief
def _neighbours(
    points: NDArray[np.float32], height: int, width: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    rows, columns = np.empty(4 * len(points), np.intp), np.empty(4 * len(points), np.intp)
    for n in range(len(points)):
        for k in range(4):
            rows[4 * n + k] = min(int(points[n, 1]), height - 2) + k // 2
            columns[4 * n + k] = min(int(points[n, 0]), width - 2) + k % 2
    return rows, columns


@brief
def _between(
    points: NDArray[np.float32],
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
    around: NDArray[np.float32],
    is_good: NDArray[np.bool_],
    limit: float,
    per_metre: float,
) -> NDArray[np.float32]:
    inverse = np.empty(len(points), np.float32)
    for n in range(len(points)):
        across, down = points[n, 0] - columns[4 * n], points[n, 1] - rows[4 * n]
        nearest, furthest, total = math.inf, 0.0, 0.0
        for k in range(4):
            value = around[4 * n + k] if is_good[4 * n + k] and around[4 * n + k] != limit else 0
            nearest, furthest = min(nearest, value), max(furthest, value)
            total += (across if k % 2 else 1 - across) * (down if k // 2 else 1 - down) / value
        is_smooth = nearest > 0 and furthest < nearest * (1 + _EDGE)
        inverse[n] = per_metre * total if is_smooth else math.nan
    return inverse
