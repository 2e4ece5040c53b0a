"""Robust bundle adjustment by Gauss-Newton steps, in compiled code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import compiled
from trt_frontend.geometry.algebra import Array, factorise, moved, substitute
from trt_frontend.lanes import DOUBLES, load, store, total
from trt_frontend.odometry.window.bundle import Bundle
from trt_frontend.odometry.window.normal_equations import TRIPLE, System, linearise

SETTLED = 0.04  # of chi squared, for each unknown. The next step would be far less.
DAMPING = 1e-7


@compiled
def apply_step(bundle: Bundle, system: System, step: Array) -> float:
    """Move the poses and landmarks. Return the latter's mean move, as a chi squared."""
    for slot in range(len(bundle.poses)):
        pose = moved(bundle.poses[slot], step[6 * slot : 6 * slot + 6])
        for i in range(12):
            bundle.poses[slot, i // 4, i % 4] = pose[i // 4, i % 4]
    bounds, squares = system.bounds, 0.0
    padded = np.zeros((len(bounds), DOUBLES))
    for block in range(len(bounds) - 1):
        for j in range(bounds[block], bounds[block + 1]):
            padded[block, j - bounds[block]] = step[j]
    for n in range(len(bundle.frames)):
        for i in range(3):
            moves = load(padded, padded.size - DOUBLES)  # zeros
            for entry in range(system.starts[n], system.starts[n + 1]):
                coupling = load(system.couplings, entry * TRIPLE + i * DOUBLES)
                moves += coupling * load(padded, system.blocks[entry] * DOUBLES)
            squares += system.information[n, i, i] * system.steps[n, i] ** 2
            bundle.parameters[n, i] += system.steps[n, i] + total(moves)
    return squares / max(len(bundle.frames), 1)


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


@compiled
def adjust(
    bundle: Bundle,
    prior: Array,
    pull: Array,
    free: NDArray[Any],
    scales_px: Array,
    noise_px: float,
) -> Array:
    """Move the poses and landmarks in place, and return the step of all unknowns.

    `prior` and `pull` are the Hessian and gradient of all other terms, at the start. Only the
    unknowns in `free` move. There is at most one Gauss-Newton step for each of `scales_px`.
    """
    taken, posed = np.zeros(len(pull)), 6 * len(bundle.poses)
    matrix, step = np.empty((len(free), len(free))), np.empty(len(free))
    for scale_px in scales_px:
        # A literal False would have Numba compile a second copy.
        system = linearise(bundle, scale_px, noise_px, len(free) < 0)
        for a, i in enumerate(free):
            step[a] = -pull[i] - (system.gradient[i] if i < posed else 0.0)
            for j in free:
                step[a] -= prior[i, j] * taken[j]
            for b, j in enumerate(free):
                matrix[a, b] = prior[i, j] + (system.hessian[i, j] if max(i, j) < posed else 0.0)
            matrix[a, a] += DAMPING * (matrix[a, a] + 1)
        if not factorise(matrix):
            break
        descent, change, gain = step.copy(), np.zeros(len(pull)), 0.0
        substitute(matrix, step)
        for a, i in enumerate(free):
            change[i] = step[a]
            taken[i] += step[a]
            gain += step[a] * descent[a]
        gain += apply_step(bundle, system, change) * len(free)
        if scale_px == scales_px[-1] and gain < SETTLED * len(free):
            break
    return taken
