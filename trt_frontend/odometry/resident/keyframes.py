"""The jobs that work on a frame's tracks once it has a pose, mostly for keyframes."""

import struct
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from trt_frontend.backend.cuda.jobs import Job, Plan
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.stereo import StereoPair
from trt_frontend.odometry.frame import layout_of
from trt_frontend.odometry.resident.steps import STEP_BYTES, Steps
from trt_frontend.odometry.search.association import Names, starts_tracks
from trt_frontend.odometry.window.window import Window
from trt_frontend.results import Features
from trt_frontend.tracking.flow.method import MAX_CAMERAS

_LOST = struct.Struct(f"{STEP_BYTES}sq2Q")
_PAIR = struct.Struct("128s144s2dq")
_SHARING = struct.Struct(f"{STEP_BYTES}s2q{(MAX_CAMERAS - 1) * _PAIR.size}s")
_RENEWAL = struct.Struct(f"{_SHARING.size}s4q9Q")
RENEWAL_BYTES, PROSPECT_BYTES = _RENEWAL.size, 24

_KEYPOINTS = 4096  # that there is room for at first


class Keyframes:
    def __init__(self, steps: Steps) -> None:
        self._steps, self._flow, queue = steps, steps.flow, steps.flow.queue
        self._sharing, self._lost = Job(queue), Job(queue, 1 << 14)
        self._renewal = Job(queue, _KEYPOINTS * (steps.memory.sizes.descriptor_bytes + 64))

    def lend(self, plan: Plan, pose: Pose) -> bool:
        """Find the first camera's tracks in the second. Return whether the two are a pair."""
        if pair := self._steps.frame.pairs().get((0, 1)):
            self._sharing.start(plan, self._sharing_header(pose, 0, {1: pair}))
            self._flow.wait()
        return bool(pair)

    def find_again(self, window: Window, pose: Pose) -> None:
        """Start to look for the lost landmarks. A stereo partner would add next to nothing."""
        steps, job, cameras = self._steps, self._lost, 0
        partners, counts = layout_of(steps.frame.rig).partners, steps.counts()
        for index, picture in enumerate(steps.frame.pictures):
            if picture and not any(counts[each] for each in partners.get(index, ())):
                cameras |= 1 << index
                picture.start_pyramid()
        arrays = job.lay_out(lambda: (job.put(window.poses), job.put(window.mounts)))
        job.start(steps.plans.finding_again, _LOST.pack(steps.header(pose), cameras, *arrays))

    def renew(self, pose: Pose, names: Names, meanwhile: Callable[[], None]) -> None:
        """As `Associator.renew`. `meanwhile` is called once, while the GPU works if it does."""
        steps, report, pending = self._steps, self._steps.report, [meanwhile]
        if not steps.frame.pictures[0]:  # the others go by the counts
            self._sharing.start(steps.plans.report, steps.header(pose))
            self._flow.wait()
        for index, picture in enumerate(steps.frame.pictures):
            counts, shared = steps.counts(), int(report["borrowed"][index])
            starts = starts_tracks(index, shared, max(counts), steps.options)
            if not (picture and (starts or counts[index])):
                continue
            features, pairs = picture.view.features, steps.frame.pairs()
            own = {second: pair for (first, second), pair in pairs.items() if first == index}
            picture.start_pyramid()
            sharing = self._sharing_header(pose, index, own)
            arrays = self._renewal.lay_out(self._put_features, features)
            header = _RENEWAL.pack(sharing, len(features), starts, names.id, names.label, *arrays)
            self._renewal.start(steps.plans.renewal(len(own)), header)
            while pending:
                pending.pop()()
            self._flow.wait()
            names.id += steps.counts()[index] - int(report["named"][index])
            names.label += int(report["started"])
        while pending:
            pending.pop()()

    def _sharing_header(self, pose: Pose, camera: int, pairs: dict[int, StereoPair]) -> bytes:
        for other in pairs:
            picture = self._steps.frame.pictures[other]
            assert picture
            picture.start_pyramid()
        packed = b"".join([_packed(pair, other) for other, pair in pairs.items()])
        return _SHARING.pack(self._steps.header(pose), camera, len(pairs), packed)

    def _put_features(self, features: Features) -> list[int]:
        job, count = self._renewal, len(features)
        columns = features.keypoints, features.scores, features.angles, features.sizes
        return [
            *[0 if each is None else job.put(each, np.float32) for each in columns],
            0 if features.octaves is None else job.put(features.octaves, np.int32),
            job.put(features.descriptors),
            *map(job.zeros, (PROSPECT_BYTES * count, 4 * count, 48)),
        ]


@lru_cache(maxsize=MAX_CAMERAS**2)
def _packed(pair: StereoPair, other: int) -> bytes:
    matrices = pair.second_from_first.tobytes(), pair.turns.tobytes()
    return _PAIR.pack(*matrices, pair.baseline_m, pair.focal_px, other)
