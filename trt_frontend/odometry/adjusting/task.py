"""All of a window's adjustment that takes time, as one call that frees the GIL throughout."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import compiled, part
from trt_frontend.geometry.algebra import Array, apply
from trt_frontend.odometry.adjusting.normal_equations import linearise
from trt_frontend.odometry.adjusting.packing import Indices, Packed, pack
from trt_frontend.odometry.adjusting.solver import descend, landmark_moves, take, unpack
from trt_frontend.odometry.adjusting.uncertainty import uncertainty
from trt_frontend.odometry.window.bundle import INVERSE_RANGE, Bundle
from trt_frontend.odometry.window.calibration import Corrected, correcting_step


class Task(NamedTuple):
    """`others`, `free` and `scales_px` are as in `descend`. Errors over `limit_px` are outliers.

    The uncertainty is that of the unknowns `relative`, with the rest held, and its covariance is
    kept for the `wanted` ones. Landmarks leave if the slot `oldest` sees them and `newest` does
    not. With an `oldest` of -1, none do.
    """

    others: tuple[Array, Array]
    free: Indices
    scales_px: Array
    noise_px: float
    limit_px: float
    corrected: Corrected
    relative: Indices
    wanted: Indices
    oldest: int
    newest: int


class Outcome(NamedTuple):
    """`covariance` and `calibration` are as `uncertainty` gives them.

    `kept` are the rows of the landmarks that stay, and the next two are theirs, as in `Landmarks`.
    `leaving` is the Hessian and gradient of those that leave.
    """

    step: Array
    covariance: Array
    calibration: Array
    kept: Indices
    information: Array
    sensitivities: Array
    leaving: tuple[Array, Array]
    room: Array


@compiled
def carry_out(bundle: Bundle, labels: NDArray[np.int64], task: Task, room: Array) -> Outcome:
    """Adjust the bundle in place. The `labels` of the measurements that are done with become -1."""
    packed, room = pack(bundle, room)
    step = descend(packed, bundle, task.others, task.free, task.scales_px, task.noise_px)
    own_hessian, own_gradient = _system(packed, bundle, task)
    hessian, gradient = task.others[0].copy(), apply(task.others[0], step)
    posed, size = 6 * len(bundle.poses), len(own_gradient)
    for i in range(len(gradient)):
        gradient[i] += task.others[1][i] + (own_gradient[i] if i < size else 0.0)
        for j in range(size if i < size else 0):
            hessian[i, j] += own_hessian[i, j]
    if len(task.corrected.free):
        change = correcting_step(hessian, gradient, task.free, posed, task.corrected)
        take(packed, bundle.poses, change[:size])
        corrections = bundle.corrections.reshape(-1)
        for i in range(len(step)):
            step[i] += change[i]
        for i in range(len(corrections)):
            corrections[i] += change[posed + i]
    covariance, follows, calibration = uncertainty(hessian, task.relative, task.wanted, posed, size)
    kept = _sort_out(bundle, labels, unpack(packed, bundle.parameters), task)
    information, sensitivities = landmark_moves(packed, kept, follows)
    leaving = np.zeros((size, size)), np.zeros(size)
    if task.oldest >= 0:
        packed, room = pack(bundle, room)
        leaving = _system(packed, bundle, task)
    return Outcome(step, covariance, calibration, kept, information, sensitivities, leaving, room)


@part
def _system(packed: Packed, bundle: Bundle, task: Task) -> tuple[Array, Array]:
    size, scale_px = 6 * len(bundle.poses) + bundle.corrections.size, task.scales_px[-1]
    hessian, gradient = np.empty((size, size)), np.empty(size)
    linearise(packed, bundle.poses, bundle.corrections, scale_px, task.noise_px, hessian, gradient)
    return hessian, gradient


@part
def _sort_out(bundle: Bundle, labels: NDArray[np.int64], errors: Array, task: Task) -> Indices:
    """Return the landmarks that stay. The bundle keeps only the inliers of those that leave."""
    owners, seen_in = bundle.owners, np.zeros(len(bundle.frames), np.int64)
    for m, owner in enumerate(owners):
        if errors[m, 1] > task.limit_px:
            bundle.rows[m, INVERSE_RANGE] = np.nan
        if owner >= 0 and errors[m, 0] <= task.limit_px:
            seen_in[owner] |= 1 << bundle.slots[m]
        else:
            labels[m] = owners[m] = -1
    kept, count = np.empty(len(seen_in), np.intp), 0
    for n, bits in enumerate(seen_in):
        if task.oldest >= 0 and bits >> task.oldest & 1 and not bits >> task.newest & 1:
            seen_in[n] = 0
        kept[count], count = n, count + (seen_in[n] != 0)
    for m, owner in enumerate(owners):
        if owner >= 0 and seen_in[owner]:
            owners[m] = -1
        else:
            labels[m] = -1
    return kept[:count]
