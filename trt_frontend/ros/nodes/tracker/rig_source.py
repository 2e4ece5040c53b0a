"""The tracker's rig, from calibration files, `camera_info`, TF and parameters."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trt_frontend.errors import CalibrationError, ParameterError, RosError
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import Pose, invert
from trt_frontend.geometry.rig import Imu, Rig, pair_rig, rig_of
from trt_frontend.odometry.tracker import TrackedFrame
from trt_frontend.recordings.calibration.checks.numbers import rig_doubts
from trt_frontend.recordings.calibration.checks.watch import StereoWatch
from trt_frontend.recordings.calibration.imu import NOISE_KEYS
from trt_frontend.recordings.calibration.reading import read_given_cameras, read_rig
from trt_frontend.ros.nodes.base import FrontendNode
from trt_frontend.ros.nodes.calibration import Calibration, are_images_rectified
from trt_frontend.ros.nodes.parameters import TrackerNodeParameters
from trt_frontend.ros.nodes.tracker.mounts import Mounts
from trt_frontend.ros.transport.samples import Sample
from trt_frontend.tracking.observation import Observation


class RigSource:
    """Lives from configure to clean-up, and gives the same `Rig` for as long as nothing changes.

    The rig starts at the camera numbered `reference`, which is also its body: the first from which
    anything has come.
    """

    def __init__(self, node: FrontendNode[TrackerNodeParameters], mounts: Mounts) -> None:
        self._node, self._options, self._mounts = node, node.options, mounts
        count = len(node.options.prefixes)
        self.fixed: list[Camera | None] = [None] * count
        """The cameras that the files give."""
        self._filed_poses: list[Pose | None] = [None] * count
        self._filed_imu: Imu | None = None
        self.depth_units_per_m: float | None = None
        self._read_files()
        self._watch = StereoWatch()
        self._doubts: list[str] = []
        self.reference = 0
        self._cameras: list[Camera | None] = [None] * count
        self._frames: list[str | None] = [None] * count
        self._has_depth = False
        self._rig = rig_of(None)
        self._key: tuple[object, ...] = ()

    @property
    def frame(self) -> str:
        """The name of the optical frame whose pose the tracker gives."""
        return (self._frames[self.reference] or "").lstrip("/") or "camera_optical_frame"

    def note(
        self,
        clouds: Sequence[Sample | None],
        views: Sequence[Observation | None],
        calibrations: Sequence[Calibration],
        has_depth: bool,
    ) -> None:
        """Learn what a frame says of the cameras. One that is missing stays as it was."""
        self._has_depth |= has_depth
        for n, (cloud, view, info) in enumerate(zip(clouds, views, calibrations, strict=True)):
            if cloud and view:
                self._cameras[n], self._frames[n] = view.camera, cloud.frame_id
            elif self._options.has_camera_list and self._frames[n] is None:
                with contextlib.suppress(CalibrationError):  # reported once it has a view
                    self._cameras[n], self._frames[n] = info.camera(), info.frame_id
        self.reference = next(n for n, frame in enumerate(self._frames) if frame is not None)

    def rig(self, stamp_ns: int, imu_frame: str | None) -> Rig:
        """A camera that cannot be placed is None in it. `imu_frame` is None with no IMU."""
        for frame in filter(None, self._frames):
            self._mounts.note_camera(frame, stamp_ns)
        numbers = range(self.reference, len(self._cameras))
        poses = [self._place(index, stamp_ns) for index in numbers]
        if not self._options.has_camera_list and poses[-1] is None:
            del poses[1:]
        cameras = [
            None if p is None else self._cameras[n] for n, p in zip(numbers, poses, strict=False)
        ]
        imu = None if imu_frame is None else self._place_imu(imu_frame, stamp_ns)
        places = (None if pose is None else pose.tobytes() for pose in (*poses, imu))
        if (key := (*cameras, *places, self._has_depth)) != self._key:
            self._key = key
            self._rig = Rig(
                cameras,
                [np.eye(4) if pose is None else pose for pose in poses],
                imu=None if imu is None else self._imu_at(imu),
                has_depth=self._has_depth,
                depth_units_per_m=self.depth_units_per_m,
            )
            self._doubts = list(rig_doubts(self._rig))
        return self._rig

    def usable(self, views: Sequence[Observation | None]) -> list[Observation | None]:
        """One for each camera of the latest rig. An uncalibrated reference still gives tracks."""
        cameras = enumerate(self._rig.cameras, self.reference)
        return [views[n] if camera or n == self.reference else None for n, camera in cameras]

    def check(self, views: Sequence[Observation | None], tracked: TrackedFrame) -> None:
        """Report what speaks against the latest rig: its numbers, and these views."""
        for problem in *self._doubts, *self._watch.problems(self._rig, views, tracked):
            self._node.health.problem(problem)

    def _read_files(self) -> None:
        options, count = self._options, len(self.fixed)
        first, second = options.calibration, options.right_calibration
        rectified = are_images_rectified(self._node, options.prefixes[0])
        size = options.calibration_size
        known: dict[str, Any] = {"image_size": size if any(size) else None, "rectified": rectified}
        known["stereo"] = options.cameras == "stereo" or (options.has_camera_list and count > 1)
        self.fixed[:2] = read_given_cameras(first, second, **known)[:count]
        if not first:
            if options.imu_calibration:
                raise ParameterError(
                    "imu_calibration needs `calibration` too; with camera_info and TF, give the "
                    "IMU's noise as parameters"
                )
            return
        rig = read_rig(first, *filter(None, [second, options.imu_calibration]), **known)
        self.depth_units_per_m = None if options.depth_unit_m else rig.depth_units_per_m
        first_from_body = invert(rig.body_from_cameras[0])
        if rig.imu:
            self._filed_imu = replace(
                rig.imu, body_from_imu=first_from_body @ rig.imu.body_from_imu
            )
        elif options.imu_calibration:
            raise CalibrationError(f"{options.imu_calibration} does not say where the IMU is")
        self._filed_poses[0] = np.eye(4)
        # Otherwise the file's further cameras are not those of the topics.
        for index in range(1, min(len(rig), count)) if not (second or rectified) else ():
            pose = first_from_body @ rig.body_from_cameras[index]
            self.fixed[index] = rig.cameras[index]
            self._filed_poses[index] = None if np.allclose(pose, np.eye(4)) else pose

    def _place(self, index: int, stamp_ns: int) -> Pose | None:
        """By a stereo pair's R and P, or else by the file, or else by TF."""
        if index == self.reference:
            return np.eye(4)
        first, camera = self._cameras[self.reference], self._cameras[index]
        if not (first and camera):
            return None
        cause = f"no calibration file places the camera {self._options.prefixes[index]}"
        # A third camera's P may be relative to any other.
        if (self.reference, index) == (0, 1):
            try:
                return rig_of(first, camera).stereo_pair().first_from_second
            except CalibrationError as error:
                cause = str(error)
        origin, pose = self._filed_poses[self.reference], self._filed_poses[index]
        if origin is not None and pose is not None:
            pose = invert(origin) @ pose
        else:
            pose, frame = None, (self._frames[index] or "").lstrip("/")
            with contextlib.suppress(RosError):
                pose = (
                    self._mounts.find(self.frame, frame, stamp_ns) if frame != self.frame else None
                )
        if pose is not None and (
            self._options.has_camera_list or is_stereo(pair_rig(first, camera, pose))
        ):
            return pose
        frames = f"{self.frame!r} and {self._frames[index]!r}"
        self._node.health.problem(f"{cause}; or publish TF between the two cameras, {frames}")
        return None

    def _place_imu(self, frame: str, stamp_ns: int) -> Pose | None:
        if self._filed_imu and (origin := self._filed_poses[self.reference]) is not None:
            return invert(origin) @ self._filed_imu.body_from_imu
        try:
            return self._mounts.find(self.frame, frame, stamp_ns)
        except RosError as error:
            self._node.health.problem(
                f"not using {self._node.resolve_topic_name('imu')} until TF or `calibration` says "
                f"where the IMU is: {error}"
            )
            return None

    def _imu_at(self, pose: Pose) -> Imu:
        given = {name: getattr(self._options, name) for name in NOISE_KEYS}
        given["time_shift_s"] = self._options.imu_time_shift_s
        stated = {name: value for name, value in given.items() if value}
        return replace(self._filed_imu or Imu(pose), body_from_imu=pose, **stated)


def is_stereo(rig: Rig) -> bool:
    """Whether the first two cameras give depth."""
    try:
        rig.stereo_pair()
    except CalibrationError:
        return False
    return True
