"""Robust bundle adjustment by Gauss-Newton steps, in compiled code."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, compiled, inner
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
    pack,
)
from trt_frontend.odometry.window.bundle import DAMPING, SETTLED, Bundle


class Solver:
    """Moves the poses of the bundle that was last loaded in place, and a copy of its landmarks."""

    def __init__(self) -> None:
        self._room = np.empty(0)

    def load(self, bundle: Bundle, noise_px: float) -> None:
        self._bundle, self._noise_px = bundle, noise_px
        self._packed, self._room = pack(bundle, self._room)

    def adjust(self, prior: Array, pull: Array, free: NDArray[Any], scales_px: Array) -> Array:
        """Return the step of all unknowns. There is at most one for each of `scales_px`.

        `prior` and `pull` are the Hessian and gradient of all other terms, at the start. Only the
        unknowns in `free` move.
        """
        taken = np.zeros(len(pull))
        for scale_px in scales_px.tolist():
            change, gain = _step(*self.linearise(scale_px, False), prior, pull, taken, free)
            gain += self.take(change) * len(free)
            if scale_px == scales_px[-1] and gain < SETTLED * len(free):
                break
        return taken

    def linearise(self, scale_px: float, with_calibration: bool) -> tuple[Array, Array]:
        """Return the Hessian and the gradient. The methods below build on this."""
        poses, corrections = self._bundle.poses, self._bundle.corrections
        self._size = size = 6 * len(poses) + with_calibration * corrections.size
        system = np.empty((size, size)), np.empty(size)
        linearise(self._packed, poses, corrections, scale_px, self._noise_px, *system)
        return system

    def take(self, step: Array) -> float:
        """Take a step. Return the landmarks' mean move, as a chi squared."""
        return _take(self._packed, self._bundle.poses, step[: self._size])

    def results(self) -> tuple[Array, Array]:
        """The landmarks' parameters, and each measurement's pixels of error: in image and depth."""
        return _results(self._packed, self._bundle.parameters)

    def landmarks(self, rows: NDArray[np.intp], steps: Array) -> tuple[Array, Array]:
        """Return their information, and how they follow each column of `steps`, as 3 x columns."""
        return _landmarks(self._packed, rows, steps)


@compiled
def _step(
    hessian: Array, gradient: Array, prior: Array, pull: Array, taken: Array, free: NDArray[Any]
) -> tuple[Array, float]:
    """Return a step, which is added to `taken`, and the fall in chi squared that it should give."""
    matrix, step = np.empty((len(free), len(free))), np.empty(len(free))
    change, gain, posed = np.zeros(len(pull)), 0.0, len(gradient)
    for a, i in enumerate(free):
        descent = -pull[i] - (gradient[i] if i < posed else 0.0)
        for j in range(len(taken)):
            descent -= prior[i, j] * taken[j]
        for b in range(a + 1):
            j = np.uintp(free[b])
            matrix[a, b] = prior[i, j] + (hessian[i, j] if i < posed and j < posed else 0.0)
        matrix[a, a] += DAMPING * (matrix[a, a] + 1)
        step[a] = descent
    if factorise(matrix):
        descents = step.copy()
        substitute(matrix, step)
        for a, i in enumerate(free):
            change[i], taken[i], gain = step[a], taken[i] + step[a], gain + step[a] * descents[a]
    return change, gain


@brief
def _take(packed: Packed, poses: Array, step: Array) -> float:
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
def _results(packed: Packed, first: Array) -> tuple[Array, Array]:
    parameters, errors = first.copy(), np.zeros((len(packed.places), 2))
    for n, lane in enumerate(packed.lanes):
        for i in range(3 if lane >= 0 else 0):
            parameters[n, i] = number_at(packed.points, lane_start(lane, POINT), PARAMETERS + i)
    for m, place in enumerate(packed.places):
        for i in range(2 if place >= 0 else 0):
            errors[m, i] = math.sqrt(number_at(packed.groups, lane_start(place, GROUP), ERRORS + i))
    return parameters, errors


@compiled
def _landmarks(packed: Packed, rows: NDArray[np.intp], steps: Array) -> tuple[Array, Array]:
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
