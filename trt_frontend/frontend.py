"""The stages, wired: from a rig's images to features, tracks, a pose and loop closures."""

import contextlib
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from trt_frontend.backend.cuda.frames import Frame, as_frame
from trt_frontend.backend.devices import Processor
from trt_frontend.detection.detector import Detector
from trt_frontend.detection.masking import Masks
from trt_frontend.errors import CalibrationError, FrontendError, ImageError, ParameterError
from trt_frontend.features.extractor import Extractor
from trt_frontend.features.extractors import EXTRACTORS
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Rig, rig_of
from trt_frontend.later import later_fields
from trt_frontend.odometry.estimate import Estimate
from trt_frontend.odometry.keyframe import FrameName, Keyframe
from trt_frontend.odometry.tracker import TrackedFrame, Tracker
from trt_frontend.places.closer import Closure, LoopCloser
from trt_frontend.places.global_model import GlobalModel
from trt_frontend.places.parameters import MATCHER_OPTIONS
from trt_frontend.recordings import ImuSample, Shot, WheelSample
from trt_frontend.recordings.calibration.checks.watch import StereoWatch
from trt_frontend.recordings.stamps import StampOrder
from trt_frontend.results import Detections, Features, Tracks
from trt_frontend.tracking.observation import DeferredObservation, Observation

if TYPE_CHECKING:
    from trt_frontend.odometry.inertial.state import InertialState

Stage = TypeVar("Stage")
File = str | os.PathLike[str]

_UNTRACKED: dict[str, Any] = {"state": "off", "odometry": None, "tracks": None}
_SKIPPED = _UNTRACKED | {"state": "skipped"}

_log = logging.getLogger(__name__)


@later_fields("tracks", "camera_tracks")
@dataclass(frozen=True, eq=False)
class Result:
    """`state` is the tracker's, "tracking", "lost" or "no_depth", or "off" with no tracker.

    It is "skipped" for a frame that is stamped a little earlier than the last, and so not tracked.

    `features`, `observations` (the features with their camera and rays) and `detections` have an
    entry or None for each camera; for which frames have features, see `Frontend`. `closures` may be
    of earlier frames. `keyframe` is set if loop closure kept this frame. The last four are as in
    `TrackedFrame`.
    """

    state: str
    odometry: Estimate | None
    tracks: Tracks | None
    closures: list[Closure]
    keyframe: Keyframe | None
    observations: list[Observation | None]
    detections: list[Detections | None]
    camera_tracks: tuple[Tracks | None, ...] = ()
    inertial: "InertialState | None" = None
    problems: tuple[str, ...] = ()
    track_count: int = 0

    @property
    def features(self) -> list[Features | None]:
        return [view.features if view else None for view in self.observations]


class Frontend:
    """Takes a rig's frames in order, from one thread at a time.

    With `rig` None, each shot's own calibration is used. `model` and further keyword arguments go
    to the extractor. Keypoints keep off the moving things that `detector_model` finds, and off the
    zeros of `mask`: an array or a file for all cameras, or a list of them or None. Wheel odometry
    and planar mode need `base_from_camera`, the first camera's pose on the robot's base.

    The tracker needs features and the second image mostly on keyframes. Only those get features,
    and tracks in that image. With `every_frame` or loop closure all do, and poses are the same.
    `on_pose` gets each pose before the rest of its frame's work, as in `Tracker.process`.

    In place of a name, a file or True, a stage may be a ready-made object, which `close` leaves
    open. Any but the extractor may also be a dictionary of its arguments.
    """

    def __init__(
        self,
        rig: Rig | None,
        extractor: str | Extractor[Any] = "orb",
        device: str = "auto",
        *,
        model: File | None = None,
        detector_model: File | Mapping[str, Any] | Detector | None = None,
        mask: Any = None,
        loop_closure: bool | Mapping[str, Any] | LoopCloser = False,
        tracker: bool | Mapping[str, Any] | Tracker = True,
        global_model: File | Mapping[str, Any] | GlobalModel | None = None,
        matcher_model: File | None = None,
        robot: str = "robot",
        base_from_camera: Pose | None = None,
        every_frame: bool = False,
        on_pose: Callable[[Estimate], object] | None = None,
        **options: object,
    ) -> None:
        if not isinstance(rig, Rig | None):
            raise ParameterError(f"rig must be a Rig, as from Rig.load(FILE), not {rig!r:.80}")
        self.rig, self.robot, self._device = rig, robot, device
        self._masks = mask if isinstance(mask, Masks) else Masks(mask)
        self.base_from_camera, self.on_pose = base_from_camera, on_pose
        self._count, self._is_closed, self._owned = 0, False, contextlib.ExitStack()
        self._warn_once = lru_cache(maxsize=16)(_log.warning)
        self._stereo_watch = StereoWatch()
        self._order = StampOrder(self._warn_once)
        self._unused_samples: dict[str, Sequence[Any]] = {}
        options |= {"model": model} if model else {}
        loop_closure = _with_matcher(loop_closure, matcher_model, options)
        with self._owned:  # closes the earlier stages if a later one fails
            self.extractor = self._extractor(extractor, options)
            self.detector = self._stage(Detector, detector_model)
            self.tracker = self._stage(Tracker, tracker)
            self.loop_closer = self._stage(LoopCloser, loop_closure)
            self.global_model = self._stage(GlobalModel, global_model)
            self._owned = self._owned.pop_all()
        self._every_frame = every_frame or bool(self.loop_closer) or not self.tracker
        self._earlier: Features | None = None

    def process(
        self,
        stamp_ns: Shot | int,
        images: Sequence[Any] | None = None,
        depth: Any = None,
        imu: Sequence[ImuSample] | None = None,
        wheels: Sequence[WheelSample] | None = None,
    ) -> Result:
        """Take a recording's shot; or a stamp, and an image for each camera (None if missing)."""
        name, rig, frames, more = self._read(stamp_ns, images, depth, imu, wheels)
        detections = self._detect(frames)
        views = self._extract(rig, frames, detections)
        is_late = self._skips(name.stamp_ns, more)
        tracked = None if is_late else self._track(name.stamp_ns, rig, views, more)
        closures, keyframe = self._close_loops(name, None if is_late else views[0], tracked)
        return Result(
            closures=closures,
            keyframe=keyframe,
            observations=[v.without_image() if v and v.is_extracted else None for v in views],
            detections=detections,
            **(vars(tracked) if tracked else _SKIPPED if is_late else _UNTRACKED),
        )

    def close(self) -> None:
        self._is_closed = True
        self._owned.close()

    def __enter__(self) -> "Frontend":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _read(
        self, given: Shot | int, images: Any, depth: Any, imu: Any, wheels: Any
    ) -> tuple[FrameName, Rig, list[Frame | None], dict[str, Any]]:
        """The dictionary has the tracker's further inputs."""
        if self._is_closed:
            raise FrontendError("this Frontend is closed: create a new one")
        number, self._count = self._count, self._count + 1  # a frame that fails keeps its number
        stamps_ns = None
        if isinstance(given, Shot) and images is depth is imu is wheels is None:
            rig = self.rig or rig_of(*(view and view.camera for view in given.views))
            views, count = given.views, len(rig.cameras)
            if len(views) != count:
                if any(views[count:]):
                    self._warn_once(f"the rig has only {count} of the recording's cameras")
                views = (*views, *[None] * count)[:count]
            images, imu, wheels = [view and view.image for view in views], given.imu, given.wheels
            stamps_ns = [view and view.stamp_ns - view.skew_ns for view in views]
            depth = given.depth.image if given.depth and self.tracker else None
            first = given.first
            name = FrameName(self.robot, first.frame_id, first.stamp_ns, number)
        elif isinstance(given, int | np.integer) and isinstance(images, list | tuple) and images:
            rig = self.rig or rig_of(*[None] * len(images))
            name = FrameName(self.robot, rig.names[0], int(given), number)
        else:
            raise ParameterError("give a Shot alone, or whole nanoseconds and a list of images")
        frames = [None if each is None else as_frame(each) for each in images]
        if len(frames) != len(rig.cameras) or not any(frames):
            raise ImageError(
                f"the rig has {len(rig)} cameras: give an image for each, where all but one may be "
                f"None; found {sum(each is not None for each in images)} in {len(images)}"
            )
        imu, wheels = () if imu is None else imu, () if wheels is None else wheels
        return (
            name,
            rig,
            frames,
            {"depth": depth, "stamps_ns": stamps_ns, "imu": imu, "wheels": wheels},
        )

    def _detect(self, frames: list[Frame | None]) -> list[Detections | None]:
        if not self.detector:
            return [None] * len(frames)
        found = iter(self.detector.detect_batch(filter(None, frames)))
        return [next(found) if frame else None for frame in frames]

    def _extract(
        self, rig: Rig, frames: list[Frame | None], detections: list[Detections | None]
    ) -> list[Observation | None]:
        if self.rig and self._masks.cameras not in (None, len(rig)):
            raise ImageError(f"there are {self._masks.cameras} masks for {len(rig)} cameras")
        views: list[Observation | None] = [None] * len(frames)
        if self._earlier is None or self._every_frame:
            masks = {
                n: self._masks.for_image(n, f, detections[n]) for n, f in enumerate(frames) if f
            }
            found = self.extractor.extract_batch(filter(None, frames), masks.values())
            for n, features in zip(masks, found, strict=True):
                views[n], self._earlier = Observation(features, rig.cameras[n], frames[n]), features
            return views
        for n, frame in enumerate(frames):
            if frame:
                extract = partial(
                    self.extractor.extract, frame, self._masks.for_image(n, frame, detections[n])
                )
                views[n] = DeferredObservation(extract, self._earlier, rig.cameras[n], frame)
        return views

    def _skips(self, stamp_ns: int, more: dict[str, Any]) -> bool:
        """Whether the frame is late. Its samples then go to the next one's `more`."""
        while self._unused_samples:
            name, samples = self._unused_samples.popitem()
            more[name] = *samples, *more[name]
        if is_late := bool(self.tracker) and self._order.is_late(stamp_ns):
            self._unused_samples = {"imu": more["imu"], "wheels": more["wheels"]}
        return is_late

    def _track(
        self, stamp_ns: int, rig: Rig, views: list[Observation | None], more: dict[str, Any]
    ) -> TrackedFrame | None:
        if not self.tracker:
            return None
        if more["depth"] is None and len(views) == 2 and all(views):
            try:
                rig.stereo_pair()
            except CalibrationError as error:
                self._warn_once(f"going on without depth: {error}")
                views = [views[0], None]
        more["depth"] = rig.in_known_units(more["depth"])
        tracked = self.tracker.process(
            stamp_ns,
            views,
            rig=rig,
            base_from_camera=self.base_from_camera,
            full_stereo=self._every_frame,
            on_pose=self.on_pose,
            **more,
        )
        for problem in *self._stereo_watch.problems(rig, views, tracked), *tracked.problems:
            self._warn_once(problem)
        return tracked

    def _close_loops(
        self, name: FrameName, view: Observation | None, tracked: TrackedFrame | None
    ) -> tuple[list[Closure], Keyframe | None]:
        if not (self.loop_closer and view):
            return [], None
        descriptor = self.global_model.describe(view.image) if self.global_model else None
        tracks = tracked.tracks if tracked else None
        keyframe = Keyframe.of(view, name, tracks=tracks, global_descriptor=descriptor)
        if tracked and (odometry := tracked.odometry):
            keyframe = replace(keyframe, pose=odometry.pose, covariance=odometry.covariance)
        return self.loop_closer.add(keyframe)

    def _extractor(self, given: str | Extractor[Any], options: dict[str, Any]) -> Extractor[Any]:
        if isinstance(given, Extractor):
            if options:
                raise ParameterError(f"a ready-made extractor takes no {', '.join(options)}")
            return given
        if not isinstance(given, str) or given not in EXTRACTORS:
            raise ParameterError(f"extractor must be one of {', '.join(EXTRACTORS)}, not {given!r}")
        return self._owned.enter_context(EXTRACTORS[given].create(device=self._device, **options))

    def _stage(self, create: type[Stage], given: Any) -> Stage | None:
        if given in (None, False, "") or isinstance(given, create):
            return given or None
        file = [] if isinstance(given, bool | Mapping) else [given]
        options = given if isinstance(given, Mapping) else {}
        stage = create(*file, **{"device": self._device, **options})
        if isinstance(stage, Processor):
            self._owned.enter_context(stage)
        return stage


def _with_matcher(loop_closure: Any, model: File | None, options: Mapping[str, object]) -> Any:
    if not model:
        return loop_closure
    if loop_closure is not True and not isinstance(loop_closure, Mapping):
        raise ParameterError("matcher_model needs loop_closure to be True or a dictionary")
    shared = {name: options[name] for name in MATCHER_OPTIONS if name in options}
    return {**shared, **({} if loop_closure is True else loop_closure), "matcher_model": model}
