"""What is kept of a frame: by the odometry, in the map, and on the radio link."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import DescriptorError
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import Pose
from trt_frontend.results import INT8_DESCRIPTOR_SCALE, Features, Tracks
from trt_frontend.tracking.observation import Observation, octave_scales

COLUMNS = "u", "v", "scale", "ray_x", "ray_y", "depth"
"""The pixel; the size of its pyramid level's pixels; its ray at z = 1; and z in metres."""
COMPACT_KEYPOINTS = 200
CORNER_CELL = 1 / 64
"""Keypoints nearer to each other than this part of the image's width are one corner."""

_FURTHEST_PX = 1e6
_FEWEST_RAYS = 20
_SAME_CORNER_PX = 3.0


class FrameName(NamedTuple):
    """`number` counts that camera's frames from 0."""

    robot: str = "robot"
    camera: str = "camera"
    stamp_ns: int = 0
    number: int = 0


class GlobalDescriptor(NamedTuple):
    """A unit vector for a whole image. `kind` names the model."""

    kind: str
    vector: NDArray[np.float16]


@dataclass(frozen=True, init=False, eq=False)
class Keyframe:
    """A frame's keypoints. `points` has the `COLUMNS`, with NaN for what is unknown.

    `pose` and `covariance` are the odometry's for this frame, if it had any; map files do not keep
    them. `overall` is the former name of `global_descriptor`.
    """

    name: FrameName
    kind: str
    points: NDArray[np.float32]
    descriptors: NDArray[Any]
    global_descriptor: GlobalDescriptor | None
    pose: Pose | None
    covariance: NDArray[np.float64] | None

    def __init__(
        self,
        name: FrameName,
        kind: str,
        points: NDArray[np.float32],
        descriptors: NDArray[Any],
        overall: GlobalDescriptor | EllipsisType | None = ...,
        *,
        global_descriptor: GlobalDescriptor | None = None,
        pose: Pose | None = None,
        covariance: NDArray[np.float64] | None = None,
    ) -> None:
        vars(self).update(name=name, kind=kind, points=points, descriptors=descriptors)
        vector = global_descriptor if overall is ... else overall
        vars(self).update(global_descriptor=vector, pose=pose, covariance=covariance)

    @classmethod
    def of(
        cls,
        seen: Observation | Features | Tracks,
        name: FrameName,
        camera: Camera | None = None,
        *,
        tracks: Tracks | None = None,
        rays: NDArray[np.float32] | None = None,
        global_descriptor: GlobalDescriptor | None = None,
        overall: GlobalDescriptor | None = None,
    ) -> "Keyframe":
        """Make one for loop closure: best keypoints first, with uint8 or int8 descriptors.

        A closure has a pose only if there are rays, from `camera`, `rays` or `seen`. It is metric
        only with depth, from tracks. All of a frame's features, with its `tracks` beside them, are
        recognised more often than the tracks alone.
        """
        features = seen if isinstance(seen, Features) else seen.features
        if camera:
            rays = camera.rays(features.keypoints)
        elif rays is None and not isinstance(seen, Features):
            rays = seen.rays
        depths = seen.points[:, 2] if isinstance(seen, Tracks) else np.nan
        points = keyframe_points(features, rays, depths)
        if tracks is not None and not isinstance(seen, Tracks):
            points[:, 5] = _depths_near(points, tracks)
        # The storage type is ours to choose. The weights and the PCA basis say what is comparable.
        kind = re.sub(r"_f(32|16)_", "_i8_", features.descriptor_kind)
        frame = cls(
            name, kind, points, _quantised(features.descriptors), global_descriptor or overall
        )
        frame = frame.take(np.argsort(-features.scores, kind="stable")).cleaned()
        # Whoever takes only the first rows should get each corner once.
        repeated = np.ones(len(frame), np.bool_)
        repeated[np.unique(frame.cells(), return_index=True)[1]] = False
        return frame.take(np.argsort(repeated, kind="stable"))

    def __len__(self) -> int:
        return len(self.points)

    def take(self, rows: NDArray[Any] | slice) -> "Keyframe":
        picked = np.arange(len(self))[rows]  # `take` is several times quicker than indexing
        points, descriptors = self.points.take(picked, 0), self.descriptors.take(picked, 0)
        return replace(self, points=points, descriptors=descriptors)

    def compact(self, keypoints: int = COMPACT_KEYPOINTS) -> "Keyframe":
        """Return what is sent to other robots."""
        return replace(self.take(slice(keypoints)), global_descriptor=None)

    def cleaned(self) -> "Keyframe":
        """Drop rows with no usable pixel, and mark impossible rays and depths as unknown."""
        u, v, scale, x, y, _ = np.abs(self.points.T) < _FURTHEST_PX
        is_usable, flags = u & v & scale, self.descriptors.flags
        is_whole = flags.owndata and flags.carray and is_usable.all()  # which spares a copy
        frame = replace(self, points=self.points.copy()) if is_whole else self.take(is_usable)
        points = frame.points
        points[:, 2] = np.maximum(points[:, 2], 1)
        points[~(x & y)[is_usable], 3:] = np.nan
        points[~((frame.depths > 0) & np.isfinite(frame.depths)), 5] = np.nan
        return frame

    @property
    def overall(self) -> GlobalDescriptor | None:
        return self.global_descriptor

    @property
    def pixels(self) -> NDArray[np.float32]:
        return self.points[:, :2]

    @property
    def scales(self) -> NDArray[np.float32]:
        return self.points[:, 2]

    @property
    def rays(self) -> NDArray[np.float32]:
        return self.points[:, 3:5]

    @property
    def depths(self) -> NDArray[np.float32]:
        return self.points[:, 5]

    @cached_property
    def width_px(self) -> float:
        """The span of the keypoints, which stands for the image's size: messages lack that."""
        spans = [float(np.ptp(each)) for each in self.pixels.T if len(each)]
        return max([*spans, 1 / CORNER_CELL])

    @cached_property
    def focal_px(self) -> float | None:
        """Pixels per unit of ray near the image's centre; None with no calibration."""
        radii = np.hypot(*self.rays.T)
        known = np.count_nonzero(np.isfinite(radii))
        if known < _FEWEST_RAYS:
            return None
        inner = np.argsort(radii)[: known // 2 + 1]
        pixels, rays = (float(each[inner].var(axis=0).sum()) for each in (self.pixels, self.rays))
        return float(np.sqrt(pixels / rays)) if pixels > 0 and rays > 0 else None

    @cached_property
    def corners(self) -> int:
        """The number of keypoints, counting once a corner that ORB found at several scales."""
        cells = np.sort(self.cells())
        return int(np.count_nonzero(cells[1:] != cells[:-1])) + bool(len(cells))

    def cells(self) -> NDArray[np.int64]:
        size = CORNER_CELL * self.width_px
        x, y = (np.floor(each / size).astype(np.int64) for each in self.pixels.T)
        return np.asarray(x + (y << 32))

    @property
    def nbytes(self) -> int:
        vector = self.global_descriptor.vector.nbytes if self.global_descriptor else 0
        return self.points.nbytes + self.descriptors.nbytes + vector


def keyframe_points(features: Features, rays: Any, depths: Any) -> NDArray[np.float32]:
    """Return the `COLUMNS`. `rays` may be None."""
    points = np.empty((len(features), len(COLUMNS)), np.float32)
    points[:, :2], points[:, 2], points[:, 5] = features.keypoints, octave_scales(features), depths
    points[:, 3:5] = np.nan if rays is None else rays[:, :2]
    return points


def _depths_near(points: NDArray[np.float32], tracks: Tracks) -> NDArray[Any]:
    """Give each keypoint the depth of a track on the same corner."""
    known = np.isfinite(tracks.points[:, 2])
    if not (known.any() and len(points)):
        return np.full(len(points), np.nan)
    columns = np.vstack([tracks.features.keypoints[known].T, tracks.points[known, 2]])
    return nearest_depths(points, np.ascontiguousarray(columns, np.float32))


def nearest_depths(points: NDArray[np.float32], tracks: NDArray[np.float32]) -> NDArray[Any]:
    """`tracks` has the rows u, v and depth."""
    return _compiled_nearest_depths()(points, tracks.take(np.argsort(tracks[0]), axis=1))


@cache
def _compiled_nearest_depths() -> Callable[..., NDArray[Any]]:
    from trt_frontend.compiled import compiled  # Numba takes a while to load

    return compiled(_nearest_depths)


def _nearest_depths(points: NDArray[np.float32], tracks: NDArray[np.float32]) -> NDArray[Any]:
    """With the tracks in order of u."""
    depths = np.empty(len(points), np.float32)
    for i in range(len(points)):
        u, v, reach = points[i, 0], points[i, 1], _SAME_CORNER_PX + points[i, 2]
        depths[i], least, start = np.nan, reach**2, 0
        for j in range(tracks.shape[1]):  # this vectorises, and so beats a bisection
            start += tracks[0, j] < np.float32(u - reach)
        for j in range(start, tracks.shape[1]):
            if tracks[0, j] > u + reach:
                break
            square = (tracks[0, j] - u) ** 2 + (tracks[1, j] - v) ** 2
            if square < least:
                depths[i], least = tracks[2, j], square
    return depths


def _quantised(descriptors: NDArray[Any]) -> NDArray[Any]:
    if descriptors.ndim != 2 or not descriptors.shape[1]:
        raise DescriptorError(f"descriptors must be N x D; these are {descriptors.shape}")
    if descriptors.dtype in (np.uint8, np.int8):
        return descriptors
    if descriptors.dtype.kind != "f":
        raise DescriptorError(f"descriptors must be uint8, int8 or float, not {descriptors.dtype}")
    scaled = np.nan_to_num(descriptors.astype(np.float32)).clip(-1, 1) * INT8_DESCRIPTOR_SCALE
    return np.asarray(np.rint(scaled), np.int8)
