"""The GPU's memory and jobs for one rig, and the frames that they can take."""

from collections.abc import Callable

from trt_frontend.backend.cuda.driver import gpu
from trt_frontend.backend.cuda.jobs import Job
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Rig
from trt_frontend.odometry.frame import RigFrame
from trt_frontend.odometry.locating.fit import Fit
from trt_frontend.odometry.resident.adjuster import Adjuster
from trt_frontend.odometry.resident.definitions import DEFINES, SOURCE
from trt_frontend.odometry.resident.handover import Handover
from trt_frontend.odometry.resident.keyframes import Keyframes
from trt_frontend.odometry.resident.memory import Memory, Sizes
from trt_frontend.odometry.resident.snapshots import Snapshot, Snapshots
from trt_frontend.odometry.resident.steps import Steps
from trt_frontend.tracking.flow.cuda import CudaFlow
from trt_frontend.tracking.lens import lens_of
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.picture import Kind

_MOST_BYTES = 1 << 30


def kind_of(frame: RigFrame) -> Kind | None:
    """Return that of the views' features, if they share it and all have images and calibration."""
    kind = None
    for picture in frame.pictures:
        if picture:
            if not (picture.has_image and picture.view.camera) or kind not in (None, picture.kind):
                return None
            kind = picture.kind
    return kind


class Residence:
    """Create and use it inside `with flow`."""

    def __init__(self, kernels: Kernels, flow: CudaFlow, rig: Rig, sizes: Sizes) -> None:
        self.sizes, self.cameras, self._flow = sizes, rig.cameras, flow
        memory = Memory(sizes, [lens_of(each) for each in rig.cameras], flow.queue.stream)
        self.steps = steps = Steps(kernels, flow, memory)
        self.keyframes, self.adjuster, self.handover = (
            Keyframes(steps),
            Adjuster(steps),
            Handover(steps),
        )
        self.snapshots, self._job = Snapshots(sizes), Job(flow.queue)

    def follow(
        self, pose: Pose, last_pose: Pose, last: RigFrame, meanwhile: Callable[[], None]
    ) -> Fit:
        """Continue the tracks from the `last` frame by flow, and fit the pose to them."""
        steps, job = self.steps, self._job
        header = steps.header(pose, last_pose.tobytes(), last.mounts.tobytes())
        has_depth = steps.frame.depth is not None
        job.start(steps.plans.until_depth if has_depth else steps.plans.frame, header)
        meanwhile()
        self._flow.wait()
        if has_depth:
            steps.sample_depth(steps.counts(is_next=False)[0])
            job.start(steps.plans.from_depth, header)
            self._flow.wait()
        return steps.fit()

    def snapshot(self, is_written: bool) -> Snapshot:
        """Call it before the frame's `end`."""
        steps, stream = self.steps, self._flow.queue.stream

        def wait() -> None:
            with gpu():
                stream.synchronize()

        counts = steps.counts() + steps.report["borrowed"].tolist()
        kinds = [each and each.kind for each in steps.frame.pictures]
        return self.snapshots.take(
            counts, kinds, steps.frame.pairs(), steps.options, None if is_written else wait
        )


class Residences:
    """Keeps the last one, since a tracker's rig seldom changes."""

    def __init__(self, flow: CudaFlow) -> None:
        with flow:
            self._flow, self._kernels = flow, Kernels(SOURCE, flow.queue.stream, **DEFINES)
        self._last: Residence | None = None

    def for_rig(self, rig: Rig, kind: Kind, options: TrackerParameters) -> Residence | None:
        """None if it would take too much memory."""
        sizes = Sizes.of(rig, options.max_tracks, kind.length * kind.dtype.itemsize)
        if not (self._last and (self._last.sizes, self._last.cameras) == (sizes, rig.cameras)):
            self._last = None
            if sum(sizes.arrays().values()) <= _MOST_BYTES:
                self._last = Residence(self._kernels, self._flow, rig, sizes)
        return self._last
