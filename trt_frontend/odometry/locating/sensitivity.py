"""How a fitted pose hangs together with the errors of the calibration."""

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import inner, part
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.blocks import (
    add,
    clear,
    lane_start,
    number_at,
    put,
    put_three,
    three,
    value_at,
)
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
    _subtract_priors(problem.rows, pulls, sensitivities, sums, hessian)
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
    columns, values = hessian.shape[1], (hessian.shape[1] + DOUBLES - 1) // DOUBLES
    clear(sums, 0, 6 * values)
    for lane in range(len(rows)):
        start = lane_start(lane, _ERRORS)
        for n in range(values if rows[lane] < len(sensitivities) else 0):
            at = rows[lane] * 3 * columns + min(n * DOUBLES, columns - DOUBLES)
            x, y = load(sensitivities, at), load(sensitivities, at + columns)
            z = load(sensitivities, at + 2 * columns)
            for i in range(6):
                a, b = number_at(pulls, start, 3 * i), number_at(pulls, start, 3 * i + 1)
                add(sums, 6 * n + i, a * x + b * y + number_at(pulls, start, 3 * i + 2) * z)
    for n in range(values):
        first = min(n * DOUBLES, columns - DOUBLES)
        for i in range(6):
            for j in range(n * DOUBLES, first + DOUBLES):
                hessian[i, j] -= number_at(sums, j - first, 6 * n + i)
