"""Any lens as two tables that compiled code interpolates: from pixels to bearings, and back.

The second is over the bearings' stereographic projection, which holds rays beyond 90° too. Both
give NaN outside the image's surroundings, and in cells where the lens bends too fast for a cubic.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import inner
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.vectors import Vector, dot, plus, put, scaled
from trt_frontend.lanes import FLOATS, load, quarters

Lens = NDArray[np.float32]
"""Each table has its first node's place and the nodes in a unit, and then four values a node: up
to three results, and 0 or NaN for the cell that begins there. Last are the image's size and
its centre."""
Function = Callable[[NDArray[Any]], NDArray[Any]]

NODES = 72
_ROW = 4 * NODES
_TABLE = 4 + NODES * _ROW
_MEASURED_PX, _GUESSED_PX = 0.02, 0.1  # how well bearings and projections must be given
_MARGIN = 0.15  # of the image, around it, in which a guess may still lead to a track
_WIDEST = 4.0  # the tangent of half the angle from the axis
# Lagrange's four cubics, by falling powers, each for the four values of its node.
_CUBICS = np.linalg.inv(np.vander([-1, 0, 1, 2])).repeat(4, axis=1).astype(np.float32)


@lru_cache(maxsize=16)
def lens_of(camera: Camera | None) -> Lens:
    if not camera:
        return np.full(2 * _TABLE + 4, np.nan, np.float32)

    def projected(places: NDArray[Any]) -> NDArray[Any]:
        return camera.project(np.column_stack([2 * places, 1 - (places**2).sum(axis=1)]))

    size = np.array([camera.width, camera.height])
    around = np.linspace(-_MARGIN, 1 + _MARGIN, NODES)
    seen = camera.bearings(_grid(around, around) * size)
    places = np.nan_to_num(seen[:, :2] / (1 + seen[:, 2:])).clip(-_WIDEST, _WIDEST)
    bearings = _table(camera.bearings, np.full(2, -1), size + 1, _MEASURED_PX, camera.project)
    pixels = _table(projected, places.min(axis=0), places.max(axis=0), _GUESSED_PX, np.asarray)
    return np.concatenate([bearings, pixels, size, camera.matrix[:2, 2]], dtype=np.float32)


def _grid(across: NDArray[Any], down: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.stack(np.meshgrid(across, down), axis=2).reshape(-1, 2))


def _table(
    function: Function, low: Any, high: Any, tolerance_px: float, to_pixels: Function
) -> NDArray[Any]:
    scale = ((NODES - 3) / np.maximum(high - low, 1e-9)).astype(np.float32)
    origin = (low - 1 / scale).astype(np.float32)
    nodes, middles = np.arange(NODES), np.arange(NODES - 3) + 1.5
    values, exact = (
        function(origin + _grid(each, each) / scale).reshape(len(each), len(each), -1)
        for each in (nodes, middles)
    )
    found = values
    for _ in range(2):
        found = ((9 * (found[1:-2] + found[2:-1]) - found[:-3] - found[3:]) / 16).swapaxes(0, 1)
    table = np.zeros((NODES, NODES, 4))
    table[..., : values.shape[2]] = values
    errors_px = np.abs(to_pixels(found) - to_pixels(exact)).reshape(*exact.shape[:2], 2).max(axis=2)
    table[:-3, :-3, 3] = np.where(errors_px <= tolerance_px, 0, np.nan)
    return np.concatenate([origin, scale, table.ravel()])


@inner
def set_fan(lens: Lens, x: float, y: float, fan: NDArray[np.float64]) -> None:
    """Write the bearings of a pixel, of the next to its right, and of the next below."""
    bearing, across, down = _interpolated(lens, 0, x, y)
    bearing = scaled(1 / math.sqrt(dot(bearing, bearing)), bearing)
    put(fan[0], bearing)
    put(fan[1], plus(bearing, 1.0, across))
    put(fan[2], plus(bearing, 1.0, down))


@inner
def project(lens: Lens, point: Vector) -> tuple[float, float]:
    u, v = _stereographic(point)
    x, y, _ = _interpolated(lens, _TABLE, u, v)[0]
    return x, y


@inner
def project_patch(
    lens: Lens, centre: Vector, right: Vector, below: Vector, warp: NDArray[np.float32]
) -> tuple[float, float]:
    """Return the centre's pixel. `warp` takes offsets from it to multiples of the other two."""
    u, v = _stereographic(centre)
    pixel, by_u, by_v = _interpolated(lens, _TABLE, u, v)
    right_u, right_v = _stereographic(right)
    below_u, below_v = _stereographic(below)
    a, c, _ = plus(scaled(right_u - u, by_u), right_v - v, by_v)
    b, d, _ = plus(scaled(below_u - u, by_u), below_v - v, by_v)
    scale = 1 / (a * d - b * c)
    warp[0, 0], warp[0, 1], warp[1, 0], warp[1, 1] = d * scale, -b * scale, -c * scale, a * scale
    return pixel[0], pixel[1]


@inner
def is_in_image(lens: Lens, x: float, y: float) -> Any:
    return x >= 0 and x < lens[2 * _TABLE] and y >= 0 and y < lens[2 * _TABLE + 1]


@inner
def from_centre(lens: Lens, x: float, y: float) -> tuple[float, float]:
    return np.float64(x) - lens[2 * _TABLE + 2], np.float64(y) - lens[2 * _TABLE + 3]


@inner
def _stereographic(point: Vector) -> tuple[float, float]:
    scale = 1 / (math.sqrt(dot(point, point)) + point[2])
    return point[0] * scale, point[1] * scale


@inner
def _interpolated(lens: Lens, table: int, u: float, v: float) -> tuple[Vector, Vector, Vector]:
    """Return a table's values, and their derivatives by u and by v."""
    x = (np.float64(u) - lens[table]) * lens[table + 2] - 1
    y = (np.float64(v) - lens[table + 1]) * lens[table + 3] - 1
    is_inside = x >= 0 and x < NODES - 3 and y >= 0 and y < NODES - 3
    left, top = (int(x), int(y)) if is_inside else (0, 0)
    at, x, y = table + 4 + top * _ROW + 4 * left, x - left, y - top
    one = 1 + np.float64(lens[at + 3]) if is_inside else math.nan
    first = load(lens, at + _ROW)
    above, below = load(lens, at) - first, load(lens, at + 2 * _ROW) - first
    last = load(lens, at + 3 * _ROW) - first
    a, b = (last - above) * (1 / 6) - below * 0.5, (above + below) * 0.5
    c = below - above * (1 / 3) - last * (1 / 6)
    row, slope = ((a * y + b) * y + c) * y + first, (a * (3 * y) + b * 2) * y + c
    a, b, c = load(_CUBICS, 0), load(_CUBICS, FLOATS), load(_CUBICS, 2 * FLOATS)
    weights = ((a * x + b) * x + c) * x + load(_CUBICS, 3 * FLOATS)
    return (
        scaled(one, quarters(row * weights)[:3]),
        scaled(one * lens[table + 2], quarters(row * ((a * (3 * x) + b * 2) * x + c))[:3]),
        scaled(one * lens[table + 3], quarters(slope * weights)[:3]),
    )
