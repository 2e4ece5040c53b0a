"""The public tracker: one frame's way from keypoints to tracks and a pose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from trt_frontend.backend.devices import Processor, choose_gpu
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Rig, pair_rig
from trt_frontend.later import later_fields
from trt_frontend.odometry.estimate import Estimate
from trt_frontend.odometry.samples import ImuSample, WheelSample
from trt_frontend.results import Tracks
from trt_frontend.tracking.observation import Observation
from trt_frontend.tracking.parameters import TrackerParameters

if TYPE_CHECKING:
    from trt_frontend.odometry.inertial.state import InertialState
    from trt_frontend.odometry.pipeline import Pipeline  # noqa: F401


@later_fields("tracks", "camera_tracks")
@dataclass(frozen=True, eq=False)
class TrackedFrame:
    """`state` is "tracking" with an `odometry`; without one, "lost" or "no_depth".

    `tracks` are the first camera's, and `camera_tracks` has each camera's, or None where its view
    is missing. `inertial` is set while an IMU is fused. `problems` name the sensors that are set
    aside at present, and why. With a GPU, tracks are put together when they are first read, and
    `track_count` is `len(tracks)` without that.
    """

    tracks: Tracks
    odometry: Estimate | None
    state: str
    camera_tracks: tuple[Tracks | None, ...] = ()
    inertial: "InertialState | None" = None
    problems: tuple[str, ...] = ()
    track_count: int = 0


class Tracker(Processor[TrackerParameters, "Pipeline"]):
    """Follows an extractor's keypoints from frame to frame, and the camera's pose with them.

    Further keyword arguments are the fields of `TrackerParameters`.
    """

    def __init__(
        self,
        max_tracks: int = TrackerParameters.max_tracks,
        device: str = TrackerParameters.device,
        **options: object,
    ) -> None:
        parameters = TrackerParameters.create(dict(options, max_tracks=max_tracks, device=device))
        backend = choose_gpu(parameters.device, "The tracker")
        # Numba takes a while to load, which those who only extract need not wait for.
        from trt_frontend.odometry.pipeline import Pipeline

        pipeline = Pipeline(on_gpu=bool(backend))
        super().__init__(parameters, pipeline, "cuda" if backend else "cpu", backend or "CPU")

    def process(
        self,
        stamp_ns: int,
        views: Sequence[Observation | None],
        *,
        rig: Rig | None = None,
        depth: NDArray[Any] | None = None,
        stamps_ns: Sequence[int | None] | None = None,
        imu: Sequence[ImuSample] = (),
        wheels: Sequence[WheelSample] = (),
        base_from_camera: Pose | None = None,
        full_stereo: bool = True,
        on_pose: Callable[[Estimate], object] | None = None,
    ) -> TrackedFrame:
        """Take the next frame: a view for each camera of the rig, or None where one is missing.

        The pose is the first camera's, at `stamp_ns`. It needs calibration, and a scale: from two
        cameras that overlap, from the rig's IMU, or from `depth`, which is uint16 millimetres or
        float metres, registered to the first image. With no `rig`, the views' own cameras make one.

        `stamps_ns` are the views' own, if they differ. `imu` and `wheels` are the samples since the
        last call. Wheels and planar mode need `base_from_camera`, the first camera's pose on the
        base. A stamp that goes back starts afresh.

        Without `full_stereo`, the tracks are sought in the second camera only where the pose needs
        that, mostly on keyframes, and their `points` are otherwise the map's. Poses are the same.

        `on_pose` gets the result's `odometry`, if any, as soon as that is known: before a
        keyframe's features are extracted. It runs on this thread, and must not call the tracker.
        """
        with self._lock, (pipeline := self._open_pipeline()).flow:
            frame = pipeline.prepare(stamp_ns, views, rig, depth, stamps_ns)
            try:
                samples = imu, wheels, base_from_camera
                return pipeline.run(frame, *samples, self.parameters, full_stereo, on_pose)
            finally:
                for picture in filter(None, frame.pictures):
                    picture.release()

    def track(
        self,
        stamp_ns: int,
        left: Observation,
        right: Observation | None = None,
        *,
        depth: NDArray[Any] | None = None,
        left_from_right: Pose | None = None,
    ) -> TrackedFrame:
        """As `process`, for one camera or a pair. `left_from_right` replaces what R and P say."""
        rig = None
        if right and left_from_right is not None:
            rig = pair_rig(left.camera, right.camera, left_from_right)
        return self.process(stamp_ns, (left, right), rig=rig, depth=depth)

    def warm_up(self) -> None:
        """Compile and load now what the first image would wait for."""
        with self._lock:
            self._open_pipeline().warm_up()

    def reset(self) -> None:
        """End every track, and make the next pose the origin. Ids are not used again."""
        with self._lock:
            self._open_pipeline().reset()
