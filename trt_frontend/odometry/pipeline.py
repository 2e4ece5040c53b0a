"""What is behind `Tracker`: it checks a frame, runs the odometry on it, and words the result."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import ImageError, ParameterError
from trt_frontend.features.matching import Matcher
from trt_frontend.geometry.poses import Pose, is_rigid, made_rigid
from trt_frontend.geometry.rig import Rig, rig_of
from trt_frontend.later import later
from trt_frontend.odometry import rehearsal
from trt_frontend.odometry.adjusting.uncertainty import marginalise
from trt_frontend.odometry.depth_image import check_unit, require_registered
from trt_frontend.odometry.estimate import Estimate
from trt_frontend.odometry.estimator import Odometry
from trt_frontend.odometry.frame import RigFrame, layout_of
from trt_frontend.odometry.ground.planar import LEVEL_CAMERA, Planar
from trt_frontend.odometry.resident.odometry import ResidentOdometry
from trt_frontend.odometry.resident.residence import Residences
from trt_frontend.odometry.samples import ImuSample, WheelSample
from trt_frontend.odometry.search.association import Associator
from trt_frontend.odometry.search.outcome import CameraTracks
from trt_frontend.odometry.tracker import TrackedFrame
from trt_frontend.results import Tracks
from trt_frontend.tracking.flow.cpu import CpuFlow
from trt_frontend.tracking.flow.cuda import CudaFlow
from trt_frontend.tracking.flow.method import MAX_CAMERAS
from trt_frontend.tracking.observation import Observation
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.picture import Picture

_LONGEST_DELAY_S = 1.0
_NO_DELAYS = np.zeros(MAX_CAMERAS)


@dataclass
class _Outlet:
    """Hands one frame's estimate to the caller, whose error must wait until the frame is done."""

    planar: Planar | None
    base_from_camera: Pose
    on_pose: Callable[[Estimate], object] | None
    estimate: Estimate | None = None
    error: Exception | None = None

    def announce(self, found: Estimate) -> None:
        self.estimate = self.planar.flatten(found, self.base_from_camera) if self.planar else found
        if self.on_pose:
            try:
                self.on_pose(self.estimate)
            except Exception as error:
                self.error = error


class Pipeline:
    def __init__(self, on_gpu: bool) -> None:
        flow = CudaFlow() if on_gpu else None
        self.flow, self._residences = flow or CpuFlow(), flow and Residences(flow)
        self._matcher = Matcher("cuda" if on_gpu else "cpu")
        self._start()

    def _start(self) -> None:
        self._associator = Associator(self._matcher, self.flow)
        own = self._associator
        self._odometry = (
            ResidentOdometry(own, self._residences) if self._residences else Odometry(own)
        )
        self.reset()

    def reset(self) -> None:
        self._odometry.reset()
        self._planar, self._last_ns = Planar(), -(2**63)
        self._rig: Rig | None = None
        self._is_unit_checked = False

    def warm_up(self) -> None:
        """Rehearse on other odometry, so that this one's tracks and ids stay as they are."""
        for residences in {None, copy.copy(self._residences)}:
            other = copy.copy(self)
            other._residences = residences
            other._rehearse()
        marginalise(np.eye(2), np.zeros(2), np.arange(1))  # which only a full window comes to

    def _rehearse(self) -> None:
        self._start()
        for stamp_ns, views, depth, imu in rehearsal.frames():
            with self.flow:
                frame = self.prepare(stamp_ns, views, rehearsal.RIG, depth, None)
                inertial = self.run(frame, imu, (), None, TrackerParameters(), False).inertial
            if inertial:
                inertial.advanced(imu[-1], imu[-1]._replace(stamp_ns=stamp_ns + 10**7))
        self.reset()

    def prepare(
        self,
        stamp_ns: int,
        views: Sequence[Observation | None],
        rig: Rig | None,
        depth: NDArray[Any] | None,
        stamps_ns: Sequence[int | None] | None,
    ) -> RigFrame:
        """Check the input, and start the pyramids that are surely needed. Errors change nothing."""
        count = len(rig.cameras) if rig else len(views)
        stamps_ns = [None] * len(views) if stamps_ns is None else stamps_ns
        if not count == len(views) == len(stamps_ns):
            raise ParameterError(
                f"the rig has {count} cameras, but there are {len(views)} views and "
                f"{len(stamps_ns)} stamps: give one for each camera, with None where it is missing"
            )
        if not any(views) or len(views) > MAX_CAMERAS:
            raise ImageError(f"tracking needs the views of 1 to {MAX_CAMERAS} cameras")
        rig = self._rig_for(views, rig)
        pictures: list[Picture | None] = [None] * len(rig.cameras)
        for index, (view, camera) in enumerate(zip(views, rig.cameras, strict=False)):
            if view:
                view = (
                    view
                    if view.camera is camera or view.camera == camera
                    else view.with_camera(camera)
                )
                pictures[index] = Picture(view, self.flow)
        first = pictures[0]
        delays_s = _NO_DELAYS[: len(pictures)]
        if not {*stamps_ns} <= {stamp_ns, None}:
            delays = [0.0 if own is None else (own - stamp_ns) / 1e9 for own in stamps_ns]
            delays_s = np.array(delays + [0.0] * (len(pictures) - count))
            if max(map(abs, delays)) > _LONGEST_DELAY_S:
                raise ParameterError(
                    f"the views' stamps must be within {_LONGEST_DELAY_S:g} s of the frame's"
                )
        if depth is not None and first:
            require_registered(depth, first.view.size)
            if not self._is_unit_checked:
                self._is_unit_checked = check_unit(depth)
        elif len(pictures) == 2 and all(pictures) and all(rig.cameras):
            rig.stereo_pair()  # raises if there is no baseline
        for index, picture in enumerate(pictures):
            if picture and (not index or index in self._associator.last):
                picture.start_pyramid()
        depth = depth if first and first.view.camera else None
        return RigFrame(stamp_ns, rig, pictures, depth, delays_s, layout_of(rig).mounts)

    def run(
        self,
        frame: RigFrame,
        imu: Sequence[ImuSample],
        wheels: Sequence[WheelSample],
        base_from_camera: Pose | None,
        options: TrackerParameters,
        full_stereo: bool,
        on_pose: Callable[[Estimate], object] | None = None,
    ) -> TrackedFrame:
        if base_from_camera is not None:
            base_from_camera = _checked_mount(
                np.shape(base_from_camera), np.array(base_from_camera, float).tobytes()
            )
        if frame.stamp_ns < self._last_ns:
            self.reset()
        odometry, self._last_ns, self._rig = self._odometry, frame.stamp_ns, frame.rig
        odometry.fusion.add(frame.rig, imu)
        odometry.wheels.add(wheels, base_from_camera)
        mount = LEVEL_CAMERA if base_from_camera is None else base_from_camera
        outlet = _Outlet(self._planar if options.planar else None, mount, on_pose)
        seen, found = odometry.update(frame, options, outlet.announce, full_stereo)
        if found and not outlet.estimate:
            outlet.announce(found)
        estimate = outlet.estimate
        frame = frame.moving(estimate.velocity) if estimate else frame
        count, tracks = odometry.tracks(frame, seen, options, full_stereo)
        if outlet.error:
            raise outlet.error
        inertial = odometry.fusion.published(found.pose, found.covariance) if found else None
        problems = [odometry.fusion.problem, odometry.wheels.problem]
        if options.planar and estimate:
            if base_from_camera is None:
                problems.append(
                    "planar mode takes the camera as level: its pose on the base is not known"
                )
            inertial = inertial and self._planar.moved(inertial)

        state = (
            "tracking" if estimate else "lost" if frame.has_depth or odometry.trail else "no_depth"
        )
        named = tuple(filter(None, problems))
        first, all_tracks = later(_first_of, tracks), later(tracks)
        return TrackedFrame(first, estimate, state, all_tracks, inertial, named, count)

    def _rig_for(self, views: Sequence[Observation | None], given: Rig | None) -> Rig:
        """A view that is missing does not make another rig of the last one."""
        if given and given is self._rig:
            return given
        cameras, last = (
            given.cameras if given else [view and view.camera for view in views],
            self._rig,
        )
        is_part = last and (
            len(cameras) < len(last) or (not given and len(cameras) == len(last) and not all(views))
        )
        if last and is_part:
            pairs = zip(views, cameras, last.cameras, strict=False)
            if all(not view or camera == known for view, camera, known in pairs):
                return last
        return given or rig_of(*cameras)


def _first_of(get: Callable[[], CameraTracks]) -> Tracks:
    """The first camera's; or if that has no view, none of another's."""
    if (first := get()[0]) is not None:
        return first
    return next(each for each in get() if each is not None).take(np.empty(0, np.intp))


@lru_cache(maxsize=4)
def _checked_mount(shape: tuple[int, ...], values: bytes) -> Pose:
    if shape != (4, 4) or not is_rigid(pose := np.frombuffer(values).reshape(shape)):
        raise ParameterError("base_from_camera must be a finite, rigid 4x4 transform")
    return made_rigid(pose)
