"""How a fitted pose hangs together with the errors of the calibration."""

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import inner, part
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.blocks import add, lane_start, put, put_three, three, value_at, zero
from trt_frontend.geometry.vectors import cross, dot, into, plus, vector
from trt_frontend.lanes import DOUBLES, aligned, load, positive, total
from trt_frontend.odometry.locating.problem import (
    CAMERA,
    INFORMATION,
    LINE,
    PLACE,
    POINT,
    RESIDUAL,
    STEPS,
    VIEW,
    Problem,
    substituted,
    three_down,
)
from trt_frontend.odometry.window.bundle import CALIBRATION

_ERRORS, _OWN = 18, 18 + CALIBRATION  # in `own`, after how the landmarks follow the pose


@part
def calibration_hessian(problem: Problem, mounts: Array, sensitivities: Array) -> Array:
    """After `solve`, return the Hessian of the pose (6) with the calibration's errors."""
    points = problem.points
    sums = aligned(np.zeros((len(mounts) * 6 * CALIBRATION + 1) * DOUBLES))
    own = aligned(np.empty((_OWN + 1) * DOUBLES))
    pulls = aligned(np.empty((len(problem.starts) * _ERRORS + 1) * DOUBLES))
    for block in range(len(problem.starts) - 1):
        at = block * POINT
        for i in range(6):  # how the landmarks follow the pose, and their priors pull against that
            follows = substituted(points, at, three_down(points, at + STEPS + 3 + i))
            put_three(own, 3 * i, follows)
            for k in range(3):
                pull = dot(three(points, at + INFORMATION + 3 * k), follows)
                put(pulls, block * _ERRORS + 3 * i + k, pull)
        for view in range(problem.starts[block], problem.starts[block + 1]):
            for camera in range(len(mounts)):
                _add_view(problem, view, camera, own, sums)
    hessian = np.empty((6, len(mounts) * CALIBRATION))
    for camera in range(len(mounts)):
        for i in range(6):
            row = hessian[i, camera * CALIBRATION :]
            for j in range(CALIBRATION):
                row[j] = total(value_at(sums, (camera * 6 + i) * CALIBRATION + j))
            for j in 0, 3:
                row[j], row[j + 1], row[j + 2] = into(mounts[camera], vector(row, j))
    _subtract_priors(problem.rows, pulls, sensitivities, own, hessian)
    return hessian


@inner
def _add_view(problem: Problem, view: int, camera: int, own: Array, sums: Array) -> None:
    """Add the lanes that are this camera's. Its step is along the body's axes here."""
    views, lines, at = problem.views, problem.lines, view * VIEW
    gap = value_at(views, at + CAMERA) - camera
    is_its = positive(0.5 - gap * gap)
    for r in range(problem.residuals if total(is_its) else 0):
        line = (view * problem.residuals + r) * LINE
        by_step = three(lines, line + 3)
        by_turn = plus(three(lines, line + 6), 1.0, cross(by_step, three(views, at + PLACE)))
        put_three(own, _ERRORS, by_step)
        put_three(own, _ERRORS + 3, by_turn)
        for j in range(4):
            put(own, _ERRORS + 6 + j, value_at(views, at + r * RESIDUAL + 5 + j))
        for i in range(6):
            by_pose = value_at(lines, line + 3 + i) + dot(three(lines, line), three(own, 3 * i))
            by_pose *= is_its * value_at(lines, line + 10)
            for j in range(CALIBRATION):
                add(sums, (camera * 6 + i) * CALIBRATION + j, by_pose * value_at(own, _ERRORS + j))


@inner
def _subtract_priors(
    rows: NDArray[np.intp], pulls: Array, sensitivities: Array, sums: Array, hessian: Array
) -> None:
    """Here the lanes are columns. The last load overlaps the one before, so as to fit the row."""
    columns = hessian.shape[1]
    for start in range(0, columns, DOUBLES):
        first = min(start, columns - DOUBLES)
        for i in range(6):
            put(sums, i, zero())
        for lane in range(len(rows)):
            at, pull = rows[lane] * 3 * columns + first, pulls[lane_start(lane, _ERRORS) :]
            x, y = load(sensitivities, at), load(sensitivities, at + columns)
            z = load(sensitivities, at + 2 * columns)
            for i in range(6):
                weights = (
                    pull[3 * i * DOUBLES],
                    pull[(3 * i + 1) * DOUBLES],
                    pull[(3 * i + 2) * DOUBLES],
                )
                add(sums, i, dot(weights, (x, y, z)))
        for i in range(6):
            for j in range(start, first + DOUBLES):
                hessian[i, j] -= sums[i * DOUBLES + j - first]
