"""Robust bundle adjustment by Gauss-Newton steps, in compiled code and on a few threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, compiled
from trt_frontend.geometry.algebra import Array, factorise, moved, substitute
from trt_frontend.lanes import DOUBLES, load, store, total
from trt_frontend.odometry.window.bundle import Bundle
from trt_frontend.odometry.window.normal_equations import (
    DAMPING,
    SETTLED,
    TRIPLE,
    System,
    linearise,
)

Result = TypeVar("Result")

MOST_PARTS = 4
_VIEWS_IN_A_PART = 1000  # fewer are done before another thread has woken


class Solver:
    """Moves a bundle's poses and landmarks in place. Any `helpers` each take some landmarks.

    The parts do not depend on the machine, and so neither do the sums.
    """

    def __init__(self, bundle: Bundle, noise_px: float, helpers: Executor | None = None) -> None:
        self._bundle, self._noise_px, self._helpers = bundle, noise_px, helpers
        count = min(max(len(bundle.rows) // _VIEWS_IN_A_PART, 1), MOST_PARTS)
        middles = bundle.starts.searchsorted(
            [len(bundle.rows) * n // count for n in range(1, count)]
        )
        bounds = pairwise([0, *middles.tolist(), len(bundle.frames)])
        self._parts = [_part(bundle, first, end) for first, end in bounds]
        self._systems: list[System] = []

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
        first, *others = self._systems = self._each(
            linearise, self._parts, scale_px, self._noise_px, with_calibration
        )
        hessian, gradient = first.hessian, first.gradient
        for other in others:
            hessian += other.hessian
            gradient += other.gradient
        return hessian, gradient

    def take(self, step: Array) -> float:
        """Take a step. Return the landmarks' mean move, as a chi squared."""
        _move_poses(self._bundle.poses, step)
        pairs = zip(self._parts, self._systems, strict=True)
        squares = sum(_move_landmarks(part.parameters, system, step) for part, system in pairs)
        return squares / max(len(self._bundle.frames), 1)

    def moves(self, steps: Array) -> Array:
        return np.concatenate(self._each(landmark_moves, self._systems, steps))

    @property
    def errors(self) -> Array:
        return np.concatenate([each.errors for each in self._systems])

    @property
    def information(self) -> Array:
        return np.concatenate([each.information for each in self._systems])

    def _each(self, work: Callable[..., Result], items: Sequence[Any], *more: Any) -> list[Result]:
        if not self._helpers:
            return [work(each, *more) for each in items]
        others = [self._helpers.submit(work, each, *more) for each in items[1:]]
        return [work(items[0], *more), *(each.result() for each in others)]


def _part(bundle: Bundle, first: int, end: int) -> Bundle:
    starts = bundle.starts[first : end + 1]
    points: list[Any] = [each[first:end] for each in bundle[2:7]]
    views: list[Any] = [each[starts[0] : starts[-1]] for each in bundle[8:11]]
    return Bundle._make([*bundle[:2], *points, starts - starts[0], *views, bundle.corrections])


@brief
def _step(
    hessian: Array, gradient: Array, prior: Array, pull: Array, taken: Array, free: NDArray[Any]
) -> tuple[Array, float]:
    """Return a step, which is added to `taken`, and the fall in chi squared that it should give."""
    matrix, step = np.empty((len(free), len(free))), np.empty(len(free))
    change, gain, posed = np.zeros(len(pull)), 0.0, len(gradient)
    for a, i in enumerate(free):
        step[a] = -pull[i] - (gradient[i] if i < posed else 0.0)
        for b, j in enumerate(free):
            step[a] -= prior[i, j] * taken[j]
            matrix[a, b] = prior[i, j] + (hessian[i, j] if max(i, j) < posed else 0.0)
        matrix[a, a] += DAMPING * (matrix[a, a] + 1)
    if factorise(matrix):
        descent = step.copy()
        substitute(matrix, step)
        for a, i in enumerate(free):
            change[i], taken[i], gain = step[a], taken[i] + step[a], gain + step[a] * descent[a]
    return change, gain


@brief
def _move_poses(poses: Array, step: Array) -> None:
    for slot in range(len(poses)):
        pose = moved(poses[slot], step[6 * slot : 6 * slot + 6])
        for i in range(12):
            poses[slot, i // 4, i % 4] = pose[i // 4, i % 4]


@brief
def _move_landmarks(parameters: Array, system: System, step: Array) -> float:
    bounds, squares = system.bounds, 0.0
    padded = np.zeros((len(bounds), DOUBLES))
    for block in range(len(bounds) - 1):
        for j in range(bounds[block], bounds[block + 1]):
            padded[block, j - bounds[block]] = step[j]
    for n in range(len(parameters)):
        for i in range(3):
            moves = load(padded, padded.size - DOUBLES)  # zeros
            for entry in range(system.starts[n], system.starts[n + 1]):
                coupling = load(system.couplings, entry * TRIPLE + i * DOUBLES)
                moves += coupling * load(padded, system.blocks[entry] * DOUBLES)
            squares += system.information[n, i, i] * system.steps[n, i] ** 2
            parameters[n, i] += system.steps[n, i] + total(moves)
    return squares


@compiled
def landmark_moves(system: System, steps: Array) -> Array:
    """Return how the landmarks follow each column of `steps`, as L x 3 x columns."""
    columns, bounds = steps.shape[1], system.bounds
    padded, moves = np.zeros((len(steps) + 1, columns + DOUBLES)), np.empty((3, DOUBLES))
    for j in range(len(steps)):
        for column in range(columns):
            padded[j, column] = steps[j, column]
    result, couplings = np.empty((len(system.steps), 3, columns)), system.couplings
    for n in range(len(result)):
        for first in range(0, columns, DOUBLES):
            x = y = z = load(padded, padded.size - DOUBLES)  # zeros
            for entry in range(system.starts[n], system.starts[n + 1]):
                block = system.blocks[entry]
                for j in range(bounds[block], bounds[block + 1]):
                    at = entry * TRIPLE + j - bounds[block]
                    row = load(padded, j * padded.shape[1] + first)
                    x += couplings[np.uintp(at)] * row
                    y += couplings[np.uintp(at + DOUBLES)] * row
                    z += couplings[np.uintp(at + 2 * DOUBLES)] * row
            store(moves, 0, x)
            store(moves, DOUBLES, y)
            store(moves, 2 * DOUBLES, z)
            for i in range(3):
                for column in range(first, min(first + DOUBLES, columns)):
                    result[n, i, column] = moves[i, column - first]
    return result
