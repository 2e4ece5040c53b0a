"""A recording with its cameras, and its IMU's place, from calibration files."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import CalibrationError, ImageError, RecordingError
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Imu, Rig
from trt_frontend.odometry.samples import ImuSample, WheelSample
from trt_frontend.recordings.calibration.imu import NOISE_KEYS
from trt_frontend.recordings.calibration.reading import read_given_cameras, read_rig
from trt_frontend.recordings.recording import Recording, Shot, View, is_placed
from trt_frontend.recordings.side_by_side import SideBySide, axis_of_halves

# How many shots to go through for an image that can be read.
_TRIES = 50

_log = logging.getLogger(__name__)


class Calibrated(Recording):
    """Whatever the files do not describe stays as `source` has it.

    Their unit for 16-bit depth goes to `source`, where a unit that it was given takes precedence.
    """

    def __init__(
        self,
        recording: Recording,
        path: str | Path | None,
        right_path: str | Path | None = None,
        imu_path: str | Path | None = None,
    ) -> None:
        if imu_path and not path:
            raise CalibrationError("--imu-calibration needs --calibration for the first camera")
        recording = _with_both_views(recording, path, right_path)
        self.name, self.stereo = recording.name, recording.stereo
        self.has_depth, self.is_rectified = recording.has_depth, recording.is_rectified
        self.imu_name, self.imu_frame_id = recording.imu_name, recording.imu_frame_id
        self.wheels_name, self.base_frame_id = recording.wheels_name, recording.base_frame_id
        self.source, self.base_from_camera = recording, recording.base_from_camera
        count = len(recording.rig)
        shapes = [_first_shape(recording, number) for number in range(count)]
        sizes = [(shape[1], shape[0]) if shape else None for shape in shapes]
        size = sizes[0] if path or not self.stereo else sizes[1] or sizes[0]
        known = {
            "rectified": self.is_rectified,
            "stereo": self.stereo,
            "colour": len(shapes[0] or ()) > 2,
        }
        pair = read_given_cameras(path, right_path, size, **known)
        if right_path and not self.stereo:
            _log.warning("%s has no right camera, so %s is not used", self.name, right_path)
        read = partial(read_rig, image_size=size, **known)
        self._stated = _stated_rig(read, path, right_path, imu_path)
        self.depth_units = recording.depth_units
        if self.depth_units and (units_per_m := self._stated.depth_units_per_m):
            self.depth_units.state_whole(1 / units_per_m)
        self._cameras = [*pair, *self._stated.cameras[2:], *[None] * count][:count]
        files = chain([path, right_path or path], repeat(path))
        for file, camera, size in zip(files, self._cameras, sizes, strict=False):
            if camera and size and size != (camera.width, camera.height):
                raise CalibrationError(
                    f"{file} is for {camera.width}x{camera.height} images, but those of "
                    f"{self.name} are {size[0]}x{size[1]}; give a calibration made at that size"
                    + ", or both cameras' if the images hold two views side by side"
                    * (axis_of_halves(size, (camera.width, camera.height)) is not None)
                )

    @cached_property
    def rig(self) -> Rig:
        own, stated = self.source.rig, self._stated
        cameras = [new or old for new, old in zip(self._cameras, own.cameras, strict=True)]
        # The first camera keeps its place on the body. The files place the rest by that camera.
        body = own.body_from_cameras[0]
        body_from_stated = body @ np.linalg.inv(stated.body_from_cameras[0])
        poses: list[Pose] = list(own.body_from_cameras)
        for number, pose in enumerate(stated.body_from_cameras[1 : len(own)], 1):
            if is_placed(np.linalg.inv(stated.body_from_cameras[0]) @ pose):
                poses[number] = body_from_stated @ pose
        if len(own) > 1 and (self._cameras[1] or not is_placed(np.linalg.inv(body) @ poses[1])):
            by_projections = Rig(cameras[:2]).body_from_cameras[1]
            poses[1] = body @ by_projections if by_projections[:3, 3].any() else poses[1]
        imu = own.imu
        if stated.imu and self.imu_name:
            imu = replace(stated.imu, body_from_imu=body_from_stated @ stated.imu.body_from_imu)
            imu = _with_noise_of(own.imu, imu)
        return Rig(cameras, poses, imu=imu, has_depth=self.has_depth, uncertainty=own.uncertainty)

    @cached_property
    def frame_ids(self) -> Sequence[str]:
        return self.source.frame_ids

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[Shot]:
        # The samples are handed out anew, as the files may shift the IMU's clock.
        return self._with_samples(self.pictures())

    def pictures(self) -> Iterator[Shot]:
        for shot in self.source.pictures():
            yield replace(shot, views=tuple(map(_with_camera, shot.views, self._cameras)))

    def imu_samples(self) -> Iterator[ImuSample]:
        return self.source.imu_samples()

    def wheel_samples(self) -> Iterator[WheelSample]:
        return self.source.wheel_samples()

    def unused(self, rig: Rig) -> Iterator[str]:
        return self.source.unused(rig)


def _with_both_views(
    recording: Recording, path: str | Path | None, right_path: str | Path | None
) -> Recording:
    """Split one camera's images, if the files are of a pair whose views are half that size."""
    may_hold_both = path and not (recording.stereo or recording.has_depth)
    if not (shape := _first_shape(recording, 0) if may_hold_both else None):
        return recording
    (height, width), files = shape[:2], [each for each in (path, right_path) if each]
    # A file that states no size fits any, so the half is tried only if the whole is refused.
    for size in (width, height), (width // 2, height):
        with suppress(CalibrationError):
            left, *others = read_rig(*files, image_size=size, stereo=True).cameras
            axis = axis_of_halves((width, height), (left.width, left.height)) if left else None
            return SideBySide(recording, axis) if others and axis is not None else recording
    return recording


def _stated_rig(
    read: Callable[..., Rig],
    path: str | Path | None,
    right_path: str | Path | None,
    imu_path: str | Path | None,
) -> Rig:
    """For what lies beyond the pair."""
    if not path:
        return Rig([None])
    try:
        rig = read(path, *filter(None, [imu_path]))
        if right_path and len(rig) == 1:
            return read(path, *filter(None, [right_path, imu_path]))
    except CalibrationError:
        if imu_path:
            raise
        return Rig([None])
    return rig


def _with_noise_of(own: Imu | None, imu: Imu) -> Imu:
    """A camchain places the IMU, but says nothing of its noise."""
    unstated = [name for name in NOISE_KEYS if getattr(imu, name) == getattr(Imu, name)]
    return replace(imu, **{name: getattr(own, name) for name in unstated}) if own else imu


def _first_shape(recording: Recording, camera: int) -> tuple[int, ...] | None:
    for shot in islice(recording.pictures(), _TRIES):
        with suppress(ImageError, RecordingError):
            if camera < len(shot.views) and (view := shot.views[camera]):
                return tuple(view.image.shape)
    return None


def _with_camera(view: View | None, camera: Camera | None) -> View | None:
    if view is None or camera is None:
        return view

    def decode() -> NDArray[np.uint8]:
        image = view.decode()
        if image.shape[:2] != (camera.height, camera.width):
            raise ImageError(
                f"the image is {image.shape[1]}x{len(image)}, but the calibration is for "
                f"{camera.width}x{camera.height}; split the recording where its size changes"
            )
        return image

    return replace(view, camera=camera, decode=decode)
