"""A frame's tracks and pose on the GPU: the jobs around locating.cu."""

import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from trt_frontend.backend.cuda.jobs import Plan, Stage
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.backend.cuda.memory import DeviceBuffer
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.poses import Pose
from trt_frontend.odometry.cuda.definitions import defines
from trt_frontend.odometry.cuda.fit import FIT, SIZES, LaidOutFit, lay_out_fit
from trt_frontend.odometry.cuda.landmarks import HeldLandmarks
from trt_frontend.odometry.locating.fit import Fit, Start
from trt_frontend.odometry.measuring import Measurements
from trt_frontend.odometry.window.bundle import CALIBRATION
from trt_frontend.odometry.window.landmarks import Landmarks
from trt_frontend.odometry.window.noise import Noise
from trt_frontend.tracking.flow import cuda
from trt_frontend.tracking.flow.cuda import BATCHES, CudaFlow, batches_at
from trt_frontend.tracking.flow.method import MAX_CAMERAS, SEARCH
from trt_frontend.tracking.following import arrived
from trt_frontend.tracking.picture import Picture
from trt_frontend.tracking.table import TRACK, TrackTable

SOURCE = Path(__file__).with_name("locating.cu")
DEFINES = cuda.DEFINES | defines(FIT_BYTES=FIT.size, **SIZES)

_MEASURED = struct.Struct(f"{FIT.size}s3Q")
_VIEW = struct.Struct("4Qq")
_ONWARDS = struct.Struct(f"{BATCHES.size}s{FIT.size}s128s3Q{MAX_CAMERAS * _VIEW.size}s")
_FIRST_TRACKS = 4096
_EACH = (128,), (32,)  # small blocks spread a few hundred tracks over many processors
_THREADS = (256,)


class CudaLocator:
    """Create and use it with the context current."""

    def __init__(self, flow: CudaFlow) -> None:
        self._flow, self._job = flow, flow.job
        self.landmarks = HeldLandmarks(flow.job.stream)
        self._tracks, self._origin = DeviceBuffer(_FIRST_TRACKS * TRACK.itemsize), object()
        kernels = Kernels(SOURCE, flow.job.stream, **DEFINES)
        solve = [
            Stage(kernels, "solve_pose", (1,), _THREADS),
            Stage(kernels, "find_sensitivity", (CALIBRATION, MAX_CAMERAS), _THREADS),
        ]
        self._fitting = Plan([Stage(kernels, "enter_measurements", *_EACH)], solve)
        aim, arrive = (Stage(kernels, name, *_EACH) for name in ("aim_onwards", "arrive"))
        track, solve = flow.plans["track"].late, [s._replace(offset=BATCHES.size) for s in solve]
        self._following = Plan([aim], [*track, arrive._replace(numbers=(0,))])
        self._both = Plan([aim], [*track, arrive._replace(numbers=(1,)), *solve])

    def refine(
        self,
        landmarks: Landmarks,
        measurements: Measurements,
        mounts: Array,
        start: Start,
        noise: Noise,
    ) -> Fit:
        """The twin of `fit.refine`."""
        job, count = self._job, len(measurements.labels)
        known = self.landmarks.header(landmarks), len(landmarks)

        def fill() -> tuple[bytes, LaidOutFit]:
            arrays = [job.put(each) for each in measurements]
            fit = lay_out_fit(job, known, (job.put(mounts), len(mounts)), count, start, noise)
            return _MEASURED.pack(fit.header, *arrays), fit

        header, fit = job.lay_out(fill)
        self._flow.run(self._fitting, header)
        return fit.read(job, job.read(fit.agrees, np.bool_, count).copy())

    def follow(
        self,
        sought: Mapping[int, tuple[TrackTable, Picture]],
        then: tuple[Pose, Array],
        now: tuple[Start, Array],
        landmarks: Landmarks,
        noise: Noise,
        is_fitted: bool,
    ) -> tuple[list[TrackTable], Fit | None]:
        """Continue each camera's tracks by flow, and perhaps fit the pose, in one launch.

        `then` and `now` have the body's pose and the cameras' mounts. Tracks that came from the
        last call are still on the device, and only their rows are sent.
        """
        job, flow, (start, mounts) = self._job, self._flow, now
        counts = [len(tracks) for tracks, _ in sought.values()]
        if (count := sum(counts)) * TRACK.itemsize > self._tracks.nbytes:
            self._tracks, self._origin = DeviceBuffer(2 * count * TRACK.itemsize), object()
        known, kept = (self.landmarks.header(landmarks), len(landmarks)), self._tracks.address

        def fill() -> tuple[bytes, int, LaidOutFit]:
            views = b""
            for index, (tracks, picture) in sought.items():
                is_here = tracks.origin is self._origin
                place = (kept, job.put(tracks["views"])) if is_here else (job.put(tracks.records), 0)
                views += _VIEW.pack(*place, flow.lens(picture.lens), picture.start_pyramid(), index)
            before, present = job.put(then[1]), (job.put(mounts), len(mounts))
            records = job.result(count * TRACK.itemsize)
            fit = lay_out_fit(job, known, present, count, start, noise)
            searches = batches_at(job.scratch(count * SEARCH.itemsize), counts)
            parts = searches, fit.header, then[0].tobytes(), before, records, kept, views
            return _ONWARDS.pack(*parts), records, fit

        header, address, fit = job.lay_out(fill)
        self._origin = origin = object()
        flow.run(self._both if is_fitted else self._following, header)
        records, agrees = job.read(address, TRACK, count), job.read(fit.agrees, np.bool_, count)
        tables, parts, first = [], [], 0
        for (tracks, picture), own in zip(sought.values(), counts, strict=True):
            table, rows = arrived(tracks, picture, records[first : first + own])
            table.origin = origin
            tables.append(table)
            parts.append(agrees[first:].take(rows))
            first += own
        if not is_fitted:
            return tables, None
        return tables, fit.read(job, np.concatenate(parts) if parts[1:] else parts[0])
