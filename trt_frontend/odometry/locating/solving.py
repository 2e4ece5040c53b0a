"""Robust Gauss-Newton for one pose.

Landmarks move too, within their priors, so that one with a poor depth counts for less.
"""

import math
from typing import Any

import numpy as np

from trt_frontend.compiled import inner, part
from trt_frontend.geometry.algebra import Array, factorise, moved, substitute
from trt_frontend.geometry.blocks import add, lane_start, put, put_three, three, value_at, zero
from trt_frontend.geometry.vectors import Vector, cross, dot, into, plus, scaled
from trt_frontend.lanes import DOUBLES, Lanes, aligned, positive, root, total
from trt_frontend.odometry.locating.problem import (
    BEARING,
    ERROR,
    INFORMATION,
    LINE,
    MEANS,
    PARAMETERS,
    PLACE,
    POINT,
    RESIDUAL,
    SIDE,
    STEPS,
    VIEW,
    Problem,
    substituted,
    three_down,
)
from trt_frontend.odometry.window.bundle import BEHIND_PX, DAMPING, SETTLED


@part
def solve(
    problem: Problem, pose: Array, prior: Array, pull: Array, scales_px: Array, noise_px: float
) -> tuple[Array, Array, Array]:
    """As `solver.adjust`. Return the pose, its Hessian with no prior, and the errors in pixels."""
    sums = aligned(np.empty((SIDE * SIDE + 1) * DOUBLES))
    hessian, matrix, step, taken = np.empty((6, 6)), np.empty((6, 6)), np.empty(6), np.zeros(6)
    is_settled = False
    for n in range(len(scales_px) + 1):
        scale_px = scales_px[min(n, len(scales_px) - 1)]
        gain = _linearise(problem, pose, scale_px, noise_px, sums) * 6 / max(len(problem.rows), 1)
        for i in range(6):
            step[i] = -pull[i] - total(value_at(sums, (3 + i) * SIDE + 9))
            for j in range(6):
                hessian[i, j] = total(value_at(sums, (3 + min(i, j)) * SIDE + 3 + max(i, j)))
                matrix[i, j] = hessian[i, j] + prior[i, j]
                step[i] -= prior[i, j] * taken[j]
            matrix[i, i] += DAMPING * (matrix[i, i] + 1)
        if is_settled or n == len(scales_px) or not factorise(matrix):
            break
        descent = step.copy()
        substitute(matrix, step)
        for i in range(6):
            gain, taken[i] = gain + step[i] * descent[i], taken[i] + step[i]
        pose = moved(pose, step)
        _move_points(problem, step)
        is_settled = scale_px == scales_px[-1] and gain < SETTLED * 6
    errors = np.empty(len(problem.places))
    for m, place in enumerate(problem.places):
        at = lane_start(place, VIEW) + ERROR * DOUBLES
        errors[m] = problem.views[at] if place >= 0 else math.nan
    return pose, hessian, errors


@inner
def _linearise(problem: Problem, pose: Array, scale_px: float, noise_px: float, sums: Array) -> Any:
    """`sums` gets the upper triangle of the lines' products, with the landmarks eliminated.

    Return the fall in chi squared that moving only those would give.
    """
    points, gain = problem.points, zero()
    for i in range(SIDE * SIDE):
        put(sums, i, zero())
    for block in range(len(problem.starts) - 1):
        at = block * POINT
        a, b, rho = three(points, at + PARAMETERS)
        offset = plus((a, b, rho), -1.0, three(points, at + MEANS))
        for i in range(3):
            information = three(points, at + INFORMATION + 3 * i)
            put_three(sums, i * SIDE, information)
            for j in range(3, 9):
                put(sums, i * SIDE + j, zero())
            put(sums, i * SIDE + 9, dot(information, offset))
        across, down = into(pose, three(points, at)), into(pose, three(points, at + 3))
        way = into(pose, plus(three(points, at + 9), -1.0, (pose[0, 3], pose[1, 3], pose[2, 3])))
        point = plus(plus(plus(into(pose, three(points, at + 6)), a, across), b, down), rho, way)
        for view in range(problem.starts[block], problem.starts[block + 1]):
            _add_view(problem, view, (across, down, way), point, rho, scale_px, noise_px, sums)
        for k in range(3):
            inverse = -1.0 / value_at(sums, k * SIDE + k)
            for i in range(k + 1, SIDE):
                factor = value_at(sums, k * SIDE + i) * inverse
                put(points, at + STEPS + k * SIDE + i, factor)
                for j in range(i, SIDE):
                    add(sums, i * SIDE + j, factor * value_at(sums, k * SIDE + j))
            gain -= value_at(points, at + STEPS + k * SIDE + 9) * value_at(sums, k * SIDE + 9)
    return total(gain)


@inner
def _add_view(
    problem: Problem,
    view: int,
    slopes: tuple[Vector, Vector, Vector],
    point: Vector,
    rho: Lanes,
    scale_px: float,
    noise_px: float,
    sums: Array,
) -> None:
    """`point` is rho times the landmark in the body's frame, and has `slopes` by its parameters."""
    views, lines, at = problem.views, problem.lines, view * VIEW
    place = three(views, at + PLACE)
    q = plus(point, rho * -1.0, place)
    inverse, is_ahead = 1.0 / root(dot(q, q)), positive(dot(q, three(views, at + BEARING)))
    across = dot(three(views, at), q) * inverse + value_at(views, at + 4)
    down = dot(three(views, at + RESIDUAL), q) * inverse + value_at(views, at + RESIDUAL + 4)
    squared = across * across + down * down
    put(views, at + ERROR, root(squared) * is_ahead + (1.0 - is_ahead) * BEHIND_PX)
    for r in range(problem.residuals):
        first, line = at + r * RESIDUAL, (view * problem.residuals + r) * LINE
        w, direct = three(views, first), value_at(views, first + 3)
        value = (dot(w, q) + direct * rho) * inverse
        g = scaled(inverse, plus(w, value * inverse * -1.0, q))
        residual = value + value_at(views, first + 4)
        if r == 2:
            squared = residual * residual
        weight = is_ahead / (squared * (noise_px / scale_px) ** 2 + noise_px**2)
        by_rho = dot(g, slopes[2]) - dot(g, place) + direct * inverse
        put_three(lines, line, (dot(g, slopes[0]), dot(g, slopes[1]), by_rho))
        put_three(lines, line + 3, scaled(rho * -1.0, g))
        put_three(lines, line + 6, cross(g, point))
        put(lines, line + 9, residual)
        put(lines, line + 10, weight)
        for i in range(SIDE - 1):
            weighed = weight * value_at(lines, line + i)
            for j in range(i, SIDE):
                add(sums, i * SIDE + j, weighed * value_at(lines, line + j))


@inner
def _move_points(problem: Problem, step: Array) -> None:
    points = problem.points
    for block in range(len(problem.starts) - 1):
        at = block * POINT
        own = three_down(points, at + STEPS + 9)
        for i in range(6):
            own = plus(own, step[i], three_down(points, at + STEPS + 3 + i))
        own = plus(three(points, at + PARAMETERS), 1.0, substituted(points, at, own))
        put_three(points, at + PARAMETERS, own)
