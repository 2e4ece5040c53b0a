"""The job that adjusts a window, beside whatever the host does until the next frame's launch."""

import struct
from typing import Any, NamedTuple

import numpy as np

from trt_frontend.backend.cuda.jobs import Job
from trt_frontend.compiled import brief
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.poses import Pose
from trt_frontend.odometry.adjusting.motions import Eliminated
from trt_frontend.odometry.adjusting.packing import Indices
from trt_frontend.odometry.adjusting.task import Task
from trt_frontend.odometry.adjusting.uncertainty import submatrix
from trt_frontend.odometry.resident.steps import STEP_BYTES, Steps
from trt_frontend.odometry.window.noise import Noise
from trt_frontend.odometry.window.views import SLOTS
from trt_frontend.odometry.window.window import MOST_STEPS, Window
from trt_frontend.tracking.flow.method import Pyramid

_TASK = struct.Struct(f"{STEP_BYTES}s8q{8 * MOST_STEPS}s2d14Q")
TASK_BYTES = _TASK.size


class _Prepared(NamedTuple):
    """The device has the `used` unknowns. `addresses` are those of its `Task`, in order."""

    window: Window
    task: Task
    eliminated: Eliminated | None
    used: Indices
    keys: list[int]
    addresses: list[int]


class Adjuster:
    """Call `prepare`, `start`, `wait` and `finish`. It holds the `pyramids` that tracks name."""

    def __init__(self, steps: Steps) -> None:
        self._steps, self._job = steps, Job(steps.flow.queue, 1 << 20)
        self.pyramids: dict[int, Pyramid | None] = {}
        self._prepared: _Prepared | None = None
        self._is_running = self._is_unfinished = False

    def prepare(self, window: Window, noise: Noise) -> None:
        task, eliminated = window.task(noise)
        visual = 6 * SLOTS + window.corrections.size
        used, moving, uncertain = _unknowns(task.free, task.relative, task.corrected.free, visual)
        prior, pull = task.others
        if len(pull) > visual:
            prior, pull = submatrix(prior, used), pull[used]
        job, keys = self._job, list(self.pyramids)
        inputs = (
            window.mounts,
            prior,
            pull,
            moving,
            uncertain,
            *task.corrected[1:],
            np.array(keys, np.uint64),
        )
        results: tuple[Any, ...] = (
            window.poses,
            8 * len(used),
            8 * len(uncertain) ** 2,
            8 * visual * (visual + 1),
            len(keys),
        )
        addresses = job.lay_out(
            lambda: [*map(job.put, inputs), *map(job.result, results), job.zeros(1)]
        )
        self._prepared = _Prepared(window, task, eliminated, used, keys, addresses)

    def start(self, pose: Pose, adds_keyframe: bool) -> None:
        assert self._prepared
        (_, task, _, used, keys, addresses), steps = self._prepared, self._steps
        counts = map(len, (used, task.scales_px, task.free, task.corrected.free, task.relative))
        limits = task.scales_px.tobytes(), task.noise_px, task.limit_px
        slots = task.oldest, task.newest
        header = _TASK.pack(steps.header(pose), *counts, *slots, len(keys), *limits, *addresses)
        self._job.start(steps.plans.adjustment(len(task.scales_px), adds_keyframe), header)
        for picture in steps.frame.pictures:
            if picture and picture.pyramid:
                self.pyramids[picture.pyramid.key] = picture.pyramid
        steps.side, self._is_running = 1 - steps.side, True

    def wait(self) -> None:
        """Give the window all that the next frame's prediction needs."""
        if not (self._is_running and self._prepared):
            return
        window, report = self._prepared.window, self._steps.report
        self._steps.flow.queue.stream.synchronize()
        self._is_running, self._is_unfinished = False, True
        window.poses[:] = self._job.read(
            self._prepared.addresses[8], np.float64, window.poses.shape
        )
        window.corrections[:] = report["corrections"][: len(window.corrections)]
        window.median_inverse_range = float(report["median_inverse_range"])
        if self._prepared.eliminated:
            self.finish()

    def finish(self) -> None:
        """Give it the rest, at a time when the host would otherwise wait."""
        if not (self._is_unfinished and self._prepared):
            return
        (window, task, eliminated, used, keys, addresses), read = self._prepared, self._job.read
        self._is_unfinished, self._prepared = False, None
        taken, swept, leaving, are_needed = addresses[9:13]
        step, size = np.zeros(len(task.others[1])), len(task.relative) + window.corrections.size
        step[used] = read(taken, np.float64, len(used))
        window.take(step, eliminated)
        visual = 6 * SLOTS + window.corrections.size
        terms = read(leaving, np.float64, (visual, visual + 1))
        uncertainty = _assessed(read(swept, np.float64, (size, size)), task.relative, task.wanted)
        window.conclude(*uncertainty, (terms[:, :-1], terms[:, -1]))
        for key, is_needed in zip(
            keys, read(are_needed, np.bool_, len(keys)).tolist(), strict=True
        ):
            if not is_needed:
                del self.pyramids[key]

    def forget(self) -> None:
        self._prepared, self.pyramids = None, {}
        self._is_running = self._is_unfinished = False


@brief
def _unknowns(
    free: Indices, relative: Indices, corrected: Indices, visual: int
) -> tuple[Indices, Indices, Indices]:
    """Return those that are used, and the `moving` and `uncertain` by their numbers among them."""
    used, size = np.arange(visual + len(free)), visual
    moving = np.empty(len(free) + len(corrected), np.intp)
    uncertain = np.empty(len(relative) + visual - 6 * SLOTS, np.intp)
    for a, i in enumerate(free):  # those past the visual ones have the same places in `relative`
        moving[a], uncertain[a] = (i, relative[a]) if i < visual else (size, size)
        used[size], size = i, size + (i >= visual)
    for a, i in enumerate(corrected):
        moving[len(free) + a] = 6 * SLOTS + i
    for a in range(len(relative), len(uncertain)):
        uncertain[a] = 6 * SLOTS + a - len(relative)
    return used[:size], moving, uncertain


@brief
def _assessed(swept: Array, relative: Indices, wanted: Indices) -> tuple[Array, Array]:
    """Return the covariance and the calibration's information, as `uncertainty` does."""
    places, covariance = np.full(len(wanted), -1), np.zeros((len(wanted), len(wanted)))
    for a in range(len(wanted)):
        for b in range(len(relative)):
            places[a] = b if relative[b] == wanted[a] else places[a]
    for a, i in enumerate(places):
        for b, j in enumerate(places):
            covariance[a, b] = -swept[max(i, j), min(i, j)] if min(i, j) >= 0 else 0.0
    return covariance, submatrix(swept, np.arange(len(relative), len(swept)))
