"""One pose's problem, laid out for a SIMD value's worth of landmarks at a time.

The model is that of `bundle.py`. Each measurement is turned into the body's frame first, so that
the lanes of a value may belong to different cameras. Arrays are indexed in whole values.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import inner, part
from trt_frontend.geometry.algebra import Array, moved
from trt_frontend.geometry.blocks import lane_start, set_three, value_at
from trt_frontend.geometry.vectors import Vector, dot, out_of, vector
from trt_frontend.lanes import DOUBLES, aligned
from trt_frontend.odometry.window.bundle import INVERSE_RANGE, WEIGHTS

# A point: its frame's four columns, its parameters, their prior's mean and information, and then
# for each parameter what gives its step from the later unknowns'.
PARAMETERS, MEANS, INFORMATION, STEPS, POINT = 12, 15, 18, 27, 57
# A view: for each residual, three of W, the weight of rho, an offset, and four slopes by the lens.
RESIDUAL = 9
PLACE, BEARING, CAMERA, ERROR, VIEW = 27, 30, 33, 34, 35
# A line: a residual's derivatives by the landmark (3) and by the pose (6), itself, and its weight.
SIDE, LINE = 10, 11


class Problem(NamedTuple):
    """Block b of `points` has the `views` from `starts[b]` to `starts[b + 1]`.

    `rows` has each lane's landmark, and `places` each measurement's view and lane, or -1. A view
    has 2 `residuals`, or 3 with depth.
    """

    points: Array
    views: Array
    lines: Array
    starts: NDArray[np.intp]
    rows: NDArray[np.intp]
    places: NDArray[np.intp]
    residuals: int


@part
def set_up(
    landmarks: tuple[Array, Array, Array, Array],
    rows: NDArray[np.intp],
    cameras: NDArray[np.int64],
    measured: Array,
    mounts: Array,
) -> Problem:
    """`landmarks` are frames, parameters, information and corrections. Row -1 is left out."""
    frames, parameters, information, corrections = landmarks
    lanes, seen = np.zeros(len(frames), np.intp), np.zeros(len(rows), np.intp)
    used, places = np.empty(len(rows), np.intp), np.empty(len(rows), np.intp)
    starts, count, residuals = np.zeros(len(rows) // DOUBLES + 2, np.intp), 0, 2
    for m, row in enumerate(rows):
        if row >= 0:
            if not lanes[row]:
                used[count], lanes[row], count = row, count + 1, count + 1
            lane = lanes[row] - 1
            places[m], seen[lane] = seen[lane], seen[lane] + 1
            starts[lane // DOUBLES + 1] = max(starts[lane // DOUBLES + 1], seen[lane])
            residuals = 3 if math.isfinite(measured[m, INVERSE_RANGE]) else residuals
    blocks = (count + DOUBLES - 1) // DOUBLES
    for block in range(blocks):
        starts[block + 1] += starts[block]
    points = aligned(np.empty((blocks * POINT + 1) * DOUBLES))
    for lane in range(blocks * DOUBLES):
        at, row = lane_start(lane, POINT), used[min(lane, count - 1)]  # spare lanes have no views
        for i in range(3):
            set_three(points, at, 3 * i + INFORMATION, vector(information[row, i], 0))
            for j in range(4):
                points[np.uintp(at + (3 * j + i) * DOUBLES)] = frames[row, i, j]
        set_three(points, at, PARAMETERS, vector(parameters[row], 0))
        set_three(points, at, MEANS, vector(parameters[row], 0))
    views, corrected = aligned(np.zeros((starts[blocks] * VIEW + 1) * DOUBLES)), mounts.copy()
    for camera in range(len(mounts)):
        mount = moved(mounts[camera], corrections[camera])
        for i in range(12):
            corrected[camera, i // 4, i % 4] = mount[i // 4, i % 4]
    for m, row in enumerate(rows):
        if row < 0:
            places[m] = -1
            continue
        lane, camera = lanes[row] - 1, cameras[m]
        places[m] = (starts[lane // DOUBLES] + places[m]) * DOUBLES + lane % DOUBLES
        at = lane_start(places[m], VIEW)
        _set_view(views, at, measured[m], corrected[camera], corrections[camera])
        views[at + CAMERA * DOUBLES] = camera
    lines = aligned(np.empty((starts[blocks] * residuals * LINE + 1) * DOUBLES))
    return Problem(points, views, lines, starts[: blocks + 1], used[:count], places, residuals)


@inner
def _set_view(views: Array, at: int, row: Array, mount: Array, corrections: Array) -> None:
    for r in range(2):
        first, lens = r * RESIDUAL, (row[9 + r], row[WEIGHTS + r], row[WEIGHTS + r + 1])
        set_three(views, at, first, out_of(mount, vector(row, 3 * r)))
        views[at + (first + 4) * DOUBLES] = dot(lens, vector(corrections, 6))
        set_three(views, at, first + 5, lens)
    depth = row[INVERSE_RANGE] * row[INVERSE_RANGE + 1]
    if math.isfinite(depth):
        views[at + (2 * RESIDUAL + 3) * DOUBLES] = row[INVERSE_RANGE + 1]
        views[at + (2 * RESIDUAL + 4) * DOUBLES] = depth * (corrections[9] - 1)
        views[at + (2 * RESIDUAL + 8) * DOUBLES] = depth
    set_three(views, at, PLACE, (mount[0, 3], mount[1, 3], mount[2, 3]))
    set_three(views, at, BEARING, out_of(mount, vector(row, 6)))


@inner
def substituted(points: Array, at: int, own: Vector) -> Vector:
    """Complete a landmark's step, given what the unknowns after its own add to each parameter."""
    b = own[1] + value_at(points, at + STEPS + SIDE + 2) * own[2]
    a = own[0] + value_at(points, at + STEPS + 1) * b + value_at(points, at + STEPS + 2) * own[2]
    return a, b, own[2]


@inner
def three_down(array: Array, at: int) -> Vector:
    return value_at(array, at), value_at(array, at + SIDE), value_at(array, at + 2 * SIDE)
