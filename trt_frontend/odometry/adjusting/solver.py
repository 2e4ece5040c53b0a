"""Gauss-Newton steps on a packed bundle."""

import math

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, compiled, inner, part
from trt_frontend.geometry.algebra import Array, factorise, moved, substitute
from trt_frontend.geometry.blocks import lane_start, number_at, put_three, three, value_at, zero
from trt_frontend.geometry.vectors import Vector, plus
from trt_frontend.lanes import DOUBLES, aligned, total
from trt_frontend.odometry.adjusting.normal_equations import linearise
from trt_frontend.odometry.adjusting.packing import (
    ERRORS,
    GROUP,
    INFORMATION,
    PARAMETERS,
    POINT,
    PULL,
    WHITENER,
    Packed,
)
from trt_frontend.odometry.window.bundle import DAMPING, SETTLED, Bundle


@part
def descend(
    packed: Packed,
    bundle: Bundle,
    others: tuple[Array, Array],
    free: NDArray[np.intp],
    scales_px: Array,
    noise_px: float,
) -> Array:
    """Move the poses and the packed landmarks, at most once for each of `scales_px`.

    `others` are the Hessian and gradient of all other terms, at the start. Only the unknowns in
    `free` move. Return the step of all of them.
    """
    (prior, pull), posed = others, 6 * len(bundle.poses)
    hessian, gradient, taken = np.empty((posed, posed)), np.empty(posed), np.zeros(len(pull))
    for scale_px in scales_px:
        linearise(packed, bundle.poses, bundle.corrections, scale_px, noise_px, hessian, gradient)
        change, gain = _step(hessian, gradient, prior, pull, taken, free)
        gain += take(packed, bundle.poses, change[:posed]) * len(free)
        if scale_px == scales_px[-1] and gain < SETTLED * len(free):
            break
    return taken


@part
def _step(
    hessian: Array, gradient: Array, prior: Array, pull: Array, taken: Array, free: NDArray[np.intp]
) -> tuple[Array, float]:
    """Return a step, which is added to `taken`, and the fall in chi squared that it should give."""
    matrix, step = np.empty((len(free), len(free))), np.empty(len(free))
    change, gain, posed = np.zeros(len(pull)), 0.0, len(gradient)
    for a, i in enumerate(free):
        descent = -pull[i] - (gradient[i] if i < posed else 0.0)
        for j in range(len(taken)):
            descent -= prior[i, j] * taken[j]
        for b in range(a + 1):
            k = np.uintp(free[b])
            matrix[a, b] = prior[i, k] + (hessian[i, k] if i < posed and k < posed else 0.0)
        matrix[a, a] += DAMPING * (matrix[a, a] + 1)
        step[a] = descent
    if factorise(matrix):
        descents = step.copy()
        substitute(matrix, step)
        for a, i in enumerate(free):
            change[i], taken[i], gain = step[a], taken[i] + step[a], gain + step[a] * descents[a]
    return change, gain


@brief
def take(packed: Packed, poses: Array, step: Array) -> float:
    """A step of the unknowns of the last `linearise`. Return the landmarks' mean chi squared."""
    for slot in range(len(poses)):
        pose = moved(poses[slot], step[6 * slot : 6 * slot + 6])
        for i in range(12):
            poses[slot, i // 4, i % 4] = pose[i // 4, i % 4]
    points, squares, count = packed.points, zero(), 0
    for block in range(len(packed.starts) - 1):
        at = block * POINT
        pull = three(points, at + PULL)
        own = _step_for(points, at, pull)
        for i in range(3):
            squares += value_at(points, at + INFORMATION + i * (i + 3) // 2) * own[i] * own[i]
        for n in range(packed.starts[block, 1], packed.starts[block + 1, 1]):
            if packed.columns[n] < len(step):
                pull = plus(pull, step[packed.columns[n]], three(packed.couplings, 3 * n))
        own = plus(three(points, at + PARAMETERS), 1.0, _step_for(points, at, pull))
        put_three(points, at + PARAMETERS, own)
    for lane in packed.lanes:
        count += lane >= 0
    return float(total(squares) / max(count, 1))


@inner
def _step_for(points: Array, at: int, pull: Vector) -> Vector:
    """The step of a block's landmarks, for a whitened gradient."""
    (a, b, c), (d, e, f) = three(points, at + WHITENER), three(points, at + WHITENER + 3)
    x, y, z = pull[0] * -1.0, pull[1] * -1.0, pull[2] * -1.0
    return a * x + b * y + d * z, c * y + e * z, f * z


@brief
def unpack(packed: Packed, parameters: Array) -> Array:
    """Write the landmarks' back. Return each measurement's errors in pixels: image and depth."""
    errors = np.zeros((len(packed.places), 2))
    for n, lane in enumerate(packed.lanes):
        for i in range(3 if lane >= 0 else 0):
            parameters[n, i] = number_at(packed.points, lane_start(lane, POINT), PARAMETERS + i)
    for m, place in enumerate(packed.places):
        for i in range(2 if place >= 0 else 0):
            errors[m, i] = math.sqrt(number_at(packed.groups, lane_start(place, GROUP), ERRORS + i))
    return errors


@compiled
def landmark_moves(packed: Packed, rows: NDArray[np.intp], steps: Array) -> tuple[Array, Array]:
    """Return their information, and how they follow each column of `steps`, as 3 x columns."""
    count, blocks, points = steps.shape[1], len(packed.starts) - 1, packed.points
    information, moves = np.empty((len(rows), 3, 3)), np.empty((len(rows), 3, count))
    owners, work = np.zeros(blocks * DOUBLES, np.intp), aligned(np.empty((3 * count + 4) * DOUBLES))
    for n, row in enumerate(rows):
        at, owners[packed.lanes[row]] = lane_start(packed.lanes[row], POINT), n + 1
        for i in range(3):
            for j in range(i + 1):
                own = number_at(points, at, INFORMATION + i * (i + 1) // 2 + j)
                information[n, i, j] = information[n, j, i] = own
    for block in range(blocks):
        for j in range(0, count, 2):  # two columns share their loads
            first = second = zero(), zero(), zero()
            for n in range(packed.starts[block, 1], packed.starts[block + 1, 1]):
                step, coupling = steps[np.uintp(packed.columns[n])], three(packed.couplings, 3 * n)
                first = plus(first, step[j], coupling)
                second = plus(second, step[min(j + 1, count - 1)], coupling)
            put_three(work, 3 * j, _step_for(points, block * POINT, first))
            put_three(work, 3 * j + 3, _step_for(points, block * POINT, second))
        for lane in range(DOUBLES):
            owner = owners[block * DOUBLES + lane] - 1
            for i in range(3 if owner >= 0 else 0):
                follows = moves[owner, i]
                for j in range(count):
                    follows[j] = number_at(work, lane, 3 * j + i)
    return information, moves
