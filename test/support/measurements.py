"""The solver's measurements, made from known pixels."""

import numba
import numpy as np

from trt_frontend.odometry.window.bundle import (
    ROW,
    set_row,
)

NOISE_PX, ROUND = 0.3, (1.0, 0.0, 1.0)


def rows_of(camera, pixels, whitener=ROUND):
    fans = camera.bearings(pixels[:, None] + [(0, 0), (1, 0), (0, 1)]).reshape(-1, 3, 3)
    rows = np.empty((len(pixels), ROW))
    _set_rows(rows, fans, pixels - camera.matrix[:2, 2], whitener)
    return rows


@numba.njit
def _set_rows(rows, fans, offsets, whitener):
    for n in range(len(rows)):
        set_row(rows[n], fans[n], (offsets[n, 0], offsets[n, 1]), whitener)


def in_frame(pose, points):
    return (points - pose[:3, 3]) @ pose[:3, :3]
