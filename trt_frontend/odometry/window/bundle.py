"""What is adjusted, in the window or for a single frame: poses, landmarks and measurements.

A landmark has a fixed frame F, whose origin c is where it was first seen from, and parameters
(a, b, rho). It lies at c + F (a, b, 1) / rho, so rho = 0 is a point at infinity. A camera at t with
rotation R sees it along q = R'(F (a, b, 1) + rho (c - t)). The residual is W q / |q|, where W turns
a small angle from the measured bearing into pixels. A depth image adds one for rho / |q|.

The unknowns are a step for each pose, then `CALIBRATION` errors for each camera, then whatever else
the caller's prior has.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, compiled, inner
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.vectors import Vector, dot, plus, scaled, vector
from trt_frontend.lanes import DOUBLES, load, store
from trt_frontend.tracking.labels import Index, row_in

CALIBRATION = 10
"""The camera's step in its own frame (6), the focal length, the centre (2), and depth's scale."""
ROW = 16
"""A measurement: W (6), its bearing (3), W's change with the focal length (2) and the centre
(xx, xy, yy), and 1 / range (or NaN) with its weight."""
WEIGHTS, INVERSE_RANGE = 11, 14
BEHIND_PX = 1e6
"""The error of a measurement whose landmark is behind its camera."""


class Bundle(NamedTuple):
    """`poses` are K x 4 x 4, and `mounts` K x C x 4 x 4 the cameras' poses on each of them.

    Landmark l has the measurements `starts[l]` to `starts[l + 1]`, and a Gaussian prior around
    `means[l]`, which moves with the calibration by `sensitivities[l]`, if that has any columns.
    `corrections` (C x `CALIBRATION`) are applied to first order.
    """

    poses: Array
    mounts: Array
    frames: Array
    parameters: Array
    means: Array
    information: Array
    sensitivities: Array
    starts: NDArray[np.int64]
    slots: NDArray[np.int64]
    cameras: NDArray[np.int64]
    rows: Array
    corrections: Array


@inner
def set_row(row: Array, fan: Array, offset: tuple[float, float], whitener: Vector) -> None:
    """`offset` is the pixel's from the centre, and `whitener` (xx, xy, yy) whitens its error."""
    (a, b, c), bearing = whitener, vector(fan[0], 0)
    right, below = vector(fan[1], 0), vector(fan[2], 0)
    right = plus(right, -dot(bearing, right), bearing)
    below = plus(below, -dot(bearing, below), bearing)
    xx, xy, yy = dot(right, right), dot(right, below), dot(below, below)
    scale = 1 / (xx * yy - xy * xy)
    x, y = plus(scaled(yy, right), -xy, below), plus(scaled(xx, below), -xy, right)
    row[0], row[1], row[2] = plus(scaled(a * scale, x), b * scale, y)
    row[3], row[4], row[5] = plus(scaled(b * scale, x), c * scale, y)
    row[6], row[7], row[8] = bearing
    row[9], row[10] = a * offset[0] + b * offset[1], b * offset[0] + c * offset[1]
    row[WEIGHTS], row[WEIGHTS + 1], row[WEIGHTS + 2] = whitener
    row[INVERSE_RANGE], row[INVERSE_RANGE + 1] = math.nan, 0.0


class Views(NamedTuple):
    """A window's measurements, with the slots of their keyframes. Label -1 marks a dropped one."""

    labels: NDArray[np.int64]
    slots: NDArray[np.int64]
    cameras: NDArray[np.int64]
    rows: Array


@compiled
def by_landmark(parts: tuple[Views, Views], index: Index, count: int) -> tuple[Views, NDArray[Any]]:
    """Sort views by the rows of their labels in `index`, if any. Also return `Bundle.starts`."""
    ends = np.zeros(count + 2, np.int64)
    for part in parts:
        for label in part.labels:
            row = row_in(index, label)
            ends[row + 2] += row >= 0
    for row in range(count):
        ends[row + 2] += ends[row + 1]
    size = ends[-1]
    labels, slots = np.empty(size, np.int64), np.empty(size, np.int64)
    views = Views(labels, slots, np.empty(size, np.int64), np.empty((size, ROW)))
    for part in parts:
        for m, label in enumerate(part.labels):
            row = row_in(index, label)
            if row >= 0:
                at, ends[row + 1] = ends[row + 1], ends[row + 1] + 1
                labels[at], slots[at], views.cameras[at] = label, part.slots[m], part.cameras[m]
                for i in range(0, ROW, DOUBLES):
                    store(views.rows, at * ROW + i, load(part.rows, m * ROW + i))
    return views, ends[:-1]


@brief
def drop_outliers(views: Views, starts: NDArray[Any], errors: Array, limit: float) -> NDArray[Any]:
    """Return the slots that still see each landmark, as bits."""
    sightings = np.zeros(len(starts) - 1, np.int64)
    for n in range(len(sightings)):
        for m in range(starts[n], starts[n + 1]):
            if errors[m, 1] > limit:
                views.rows[m, INVERSE_RANGE] = math.nan
            if errors[m, 0] > limit:
                views.labels[m] = -1
            else:
                sightings[n] |= 1 << views.slots[m]
    return sightings
