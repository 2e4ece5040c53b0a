"""What every kind of recording gives: shots, with a view a camera and perhaps a depth map."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, zip_longest
from types import EllipsisType
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import ImageError, ParameterError
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Rig
from trt_frontend.imaging.depth import DepthImage, DepthUnits
from trt_frontend.imaging.gain import Gain
from trt_frontend.odometry.samples import ImuSample, WheelSample
from trt_frontend.recordings.calibration.checks.numbers import rig_doubts
from trt_frontend.recordings.motion import Feed

DEFAULT_RATE_HZ = 20.0
MONO_FRAME_ID = "camera_optical_frame"
LEFT_FRAME_ID = "left_camera_optical_frame"
RIGHT_FRAME_ID = "right_camera_optical_frame"
IMU_FRAME_ID = "imu_link"
BASE_FRAME_ID = "base_link"
_SHOTS_TO_FIND_CAMERAS = 100

Fact = TypeVar("Fact")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class View:
    """One camera's picture at one time."""

    stamp_ns: int
    frame_id: str
    name: str
    camera: Camera | None
    decode: Callable[[], NDArray[Any]] = field(repr=False)
    # The format and data of a bag's CompressedImage, to republish untouched.
    compressed: tuple[str, bytes] | None = field(default=None, repr=False)
    # False for a damaged message: its stamp is then the recorder's, perhaps on another clock.
    has_own_stamp: bool = field(default=True, repr=False)
    # How much later than the picture was taken its stamp is thought to be.
    skew_ns: int = field(default=0, repr=False)
    # The camera's own. It is applied in `image`, so in order, while `decode` may run ahead.
    gain: Gain = field(default_factory=Gain, repr=False, compare=False)

    @cached_property
    def image(self) -> NDArray[np.uint8]:
        """Grey or BGR pixels, decoded on first use so that a bad frame costs that frame only."""
        try:
            return self.gain(self.decode())
        except ImageError as error:
            raise ImageError(f"frame {self.name}: {error}") from error

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of `image`."""
        return self.image.shape[1], len(self.image)


@dataclass(frozen=True)
class DepthView:
    """A depth map that is registered to the first camera's image. Its stamp is its own."""

    stamp_ns: int
    frame_id: str
    name: str
    decode: Callable[[], DepthImage] = field(repr=False)

    @cached_property
    def image(self) -> DepthImage:
        """uint16 millimetres or float32 metres, decoded on first use; 0, NaN or 65535: unknown."""
        try:
            return self.decode()
        except ImageError as error:
            raise ImageError(f"depth frame {self.name}: {error}") from error


@dataclass(frozen=True, init=False)
class Shot:
    """`views` are in the rig's order. Any may be None, as may `depth`, but not all.

    `left` and `right` are the first two. The first is None only in a recording that was opened with
    `partial`. `imu` and `wheels` have the samples since the last shot, up to and including the
    first one that is not before any of its views.
    """

    views: tuple[View | None, ...]
    depth: DepthView | None
    imu: Sequence[ImuSample]
    wheels: Sequence[WheelSample]

    def __init__(
        self,
        left: View | None = None,
        right: View | EllipsisType | None = ...,
        depth: DepthView | None = None,
        *,
        views: Iterable[View | None] = (),
        imu: Sequence[ImuSample] = (),
        wheels: Sequence[WheelSample] = (),
    ) -> None:
        first, *others = tuple(views) or (None,)
        if right is not ... and (right or others):
            others[:1] = [right]
        if not any(views := (left or first, *others)):
            raise ParameterError("a shot needs the first camera's view, or another's")
        vars(self).update(views=views, depth=depth, imu=imu, wheels=wheels)

    @property
    def first(self) -> View:
        """The first view that is there."""
        return next(filter(None, self.views))

    @property
    def stamp_ns(self) -> int:
        """That of `first`. The other views have their own."""
        return self.first.stamp_ns

    @property
    def left(self) -> View:
        return cast(View, self.views[0])

    @property
    def right(self) -> View | None:
        return self.views[1] if len(self.views) > 1 else None

    def after(self, skipped: "Shot | None") -> "Shot":
        """This shot, with the samples of the one before it too, if that was skipped."""
        if not (skipped and (skipped.imu or skipped.wheels)):
            return self
        return replace(self, imu=(*skipped.imu, *self.imu), wheels=(*skipped.wheels, *self.wheels))


class Recording(ABC):
    """Shots in recorded order, read as they are needed. Each iteration starts from the first."""

    name: str
    stereo: bool = False
    has_depth: bool = False
    depth_units: DepthUnits | None = None
    """What converts its depth maps, if they come from files or messages."""
    is_rectified: bool = False
    """Whether its topic's name says so, which changes what a calibration file means."""
    imu_name: str | None = None
    """The file or topic of the IMU's samples, if it has any. `rig.imu` says where the IMU is."""
    wheels_name: str | None = None
    base_from_camera: Pose | None = None
    """The first camera's pose on the robot's base, which is the wheel odometry's child frame."""
    imu_frame_id: str = IMU_FRAME_ID
    base_frame_id: str = BASE_FRAME_ID

    @cached_property
    def rig(self) -> Rig:
        """The cameras, as they are first calibrated. A bag's camera_info may start a bit late."""
        return Rig(self._first_of_each(lambda view: view.camera), has_depth=self.has_depth)

    @cached_property
    def frame_ids(self) -> Sequence[str]:
        """Each camera's, or "" if that is not known."""
        return [each or "" for each in self._first_of_each(lambda view: view.frame_id)]

    @abstractmethod
    def __len__(self) -> int:
        """The number of shots, as far as the recording's index knows it."""

    @abstractmethod
    def __iter__(self) -> Iterator[Shot]: ...

    def pictures(self) -> Iterator[Shot]:
        """The shots, for a reader with no use for `imu` and `wheels`, which may then be empty."""
        return iter(self)

    def imu_samples(self) -> Iterator[ImuSample]:
        """All of them, in recorded order."""
        return iter(())

    def wheel_samples(self) -> Iterator[WheelSample]:
        return iter(())

    def unused(self, rig: Rig) -> Iterator[str]:
        """Say what the recording holds that odometry with `rig` cannot use, and why."""
        if self.imu_name and not rig.imu:
            yield (
                f"nothing says where the IMU of {self.imu_name} is; going on without it, "
                "unless a calibration places it (--calibration, with Kalibr's T_cam_imu)"
            )
        yield from unused_cameras(rig, rig.names)

    def _first_of_each(self, fact: Callable[[View], Fact | None]) -> list[Fact | None]:
        facts: list[Fact | None] = [None] * (1 + self.stereo)
        for shot in islice(self.pictures(), _SHOTS_TO_FIND_CAMERAS):
            found = [fact(view) if view else None for view in shot.views]
            if all(facts := [old or new for old, new in zip_longest(facts, found)]):
                break
        return facts

    @cached_property
    def _warnings(self) -> list[str]:
        return [*self.unused(self.rig), *rig_doubts(self.rig)]

    def _with_samples(self, shots: Iterable[Shot]) -> Iterator[Shot]:
        while self._warnings:
            _log.warning("%s: %s", self.name, self._warnings.pop(0))
        if not (self.imu_name or self.wheels_name):
            yield from shots
            return
        shift_ns = round(self.rig.imu.time_shift_s * 1e9) if self.rig.imu else 0
        imu = Feed(f"the IMU in {self.imu_name}", self.imu_samples())
        wheels = Feed(f"the wheel odometry in {self.wheels_name}", self.wheel_samples())
        with closing(imu), closing(wheels):
            for shot in shots:
                stamps = [view.stamp_ns for view in shot.views if view and view.has_own_stamp]
                if not stamps:
                    yield shot
                    continue
                yield replace(
                    shot,
                    imu=imu.until(max(stamps) + shift_ns) if self.imu_name else shot.imu,
                    wheels=wheels.until(max(stamps)) if self.wheels_name else shot.wheels,
                )


def unused_cameras(rig: Rig, names: Sequence[str]) -> Iterator[str]:
    for name, camera in zip(names[2:], rig.cameras[2:], strict=True):
        if rig.cameras[0] and not camera:
            yield (
                f"{name} lacks its calibration or its place on the rig; going on without it, "
                "unless a calibration has both (--calibration, with a Kalibr camchain)"
            )


def stepped(shots: Iterable[Shot], step: int) -> Iterator[Shot]:
    """The first shot and every `step`th after it, each with the samples of those left out."""
    if step < 1:
        raise ParameterError(f"step must be 1 or more, not {step}")
    skipped = None
    for number, shot in enumerate(shots):
        skipped = shot.after(skipped)
        if number % step == 0:
            yield skipped
            skipped = None


def even_stamp_ns(index: int, rate_hz: float = DEFAULT_RATE_HZ) -> int:
    """A stamp for a frame that has none. They start at 1 s, as ROS reads zero as "no time"."""
    return 10**9 + round(index * 1e9 / rate_hz)


def is_placed(first_from_camera: Pose) -> bool:
    """A rig puts a camera whose place is unknown where the first one is."""
    return not np.allclose(first_from_camera, np.eye(4), atol=1e-7)
