"""What is adjusted, in the window or for a single frame: poses, landmarks and measurements.

A landmark has a fixed frame F, whose origin c is where it was first seen from, and parameters
(a, b, rho). It lies at c + F (a, b, 1) / rho, so rho = 0 is a point at infinity. A camera at t with
rotation R sees it along q = R'(F (a, b, 1) + rho (c - t)). The residual is W q / |q|, where W turns
a small angle from the measured bearing into pixels. A depth image adds one for rho / |q|.

The unknowns are a step for each pose, then `CALIBRATION` errors for each camera, then whatever else
the caller's prior has.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import inner
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.vectors import Vector, dot, plus, scaled, vector

CALIBRATION = 10
"""The camera's step in its own frame (6), the focal length, the centre (2), and depth's scale."""
ROW = 16
"""A measurement: W (6), its bearing (3), W's change with the focal length (2) and the centre
(xx, xy, yy), and 1 / range (or NaN) with its weight."""
WEIGHTS, INVERSE_RANGE = 11, 14
BEHIND_PX = 1e6
"""The error of a measurement whose landmark is behind its camera."""
UNKNOWN_INFORMATION = np.diag([1.0, 1.0, 0.25])
"""Of a landmark that nothing has measured: it is no nearer than about half a metre."""
SETTLED = 0.04  # of chi squared, for each unknown. The next step would be far less.
DAMPING = 1e-7


class Bundle(NamedTuple):
    """`poses` are K x 4 x 4, and `mounts` K x C x 4 x 4 the cameras' poses on each of them.

    Each measurement has its landmark's row in `owners`, or -1 to be left out. Of the `corrections`
    (C x `CALIBRATION`), those of the lens are applied to first order.
    """

    poses: Array
    mounts: Array
    frames: Array
    parameters: Array
    owners: NDArray[np.intp]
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
