"""What a rig gives the odometry at one time, and how its cameras relate."""

import contextlib
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import CalibrationError
from trt_frontend.geometry.algebra import moved
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import Pose, invert, made_rigid
from trt_frontend.geometry.rig import Rig
from trt_frontend.geometry.stereo import StereoPair
from trt_frontend.tracking.picture import Picture

Pairs = dict[tuple[int, int], StereoPair]

_LEAST_OVERLAP, _PARTNER_OVERLAP = 0.02, 0.5


class Layout(NamedTuple):
    """The cameras' and the IMU's poses in the first camera's frame, and the pairs that overlap.

    `partners` has each camera that mostly overlaps earlier ones, with those. `focal_px` is the
    longest focal length.
    """

    mounts: NDArray[np.float64]
    pairs: Pairs
    partners: dict[int, list[int]]
    imu: Pose | None
    focal_px: float


@lru_cache(maxsize=8)
def layout_of(rig: Rig) -> Layout:
    pairs = {}
    for indices in permutations(range(len(rig)), 2):
        with contextlib.suppress(CalibrationError):  # such cameras still count, each on its own
            if (pair := rig.stereo_pair(*indices)).overlap >= _LEAST_OVERLAP:
                pairs[indices] = pair
    partners: dict[int, list[int]] = {}
    for (later, earlier), pair in pairs.items():
        if later > earlier and pair.overlap > _PARTNER_OVERLAP:
            partners.setdefault(later, []).append(earlier)
    first_from_body = invert(made_rigid(rig.body_from_cameras[0]))
    mounts = first_from_body @ np.array([made_rigid(each) for each in rig.body_from_cameras])
    imu = first_from_body @ made_rigid(rig.imu.body_from_imu) if rig.imu else None
    focals = [float(each.pinhole_matrix[0, 0]) for each in rig.cameras if each]
    return Layout(mounts, pairs, partners, imu, max(focals, default=0.0))


@dataclass(eq=False)
class RigFrame:
    """The body is the first camera at `stamp_ns`. Each view is `delays_s` later than that.

    `mounts` are where the cameras were at their own stamps, in the body's frame.
    """

    stamp_ns: int
    rig: Rig
    pictures: list[Picture | None]
    depth: NDArray[Any] | None
    delays_s: NDArray[np.float64]
    mounts: NDArray[np.float64]
    has_late_views: bool = field(init=False)
    _pairs: Pairs | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.has_late_views = any(self.delays_s.tolist())

    def moving(self, twist: NDArray[np.float64]) -> "RigFrame":
        """Return this frame with the mounts of a body that has this velocity."""
        if not self.has_late_views:
            return self
        return replace(self, mounts=delayed(layout_of(self.rig).mounts, self.delays_s, twist))

    def calibrated(self) -> list[tuple[int, Picture, Camera]]:
        views = enumerate(self.pictures)
        return [(n, each, each.view.camera) for n, each in views if each and each.view.camera]

    def pairs(self) -> Pairs:
        """The overlapping pairs that both have a view. A depth image takes the first's place."""
        if self._pairs is not None:
            return self._pairs
        known = layout_of(self.rig).pairs
        if self.depth is None and not self.has_late_views and None not in self.pictures:
            return known
        self._pairs = pairs = {}
        for (a, b), pair in known.items():
            if self.pictures[a] and self.pictures[b] and (self.depth is None or a):
                pairs[a, b] = pair
                if self.delays_s[a] != self.delays_s[b]:
                    with contextlib.suppress(CalibrationError):  # it moved further than it is wide
                        pose = invert(self.mounts[a]) @ self.mounts[b]
                        pairs[a, b] = StereoPair(pair.first, pair.second, pose)
        return pairs

    @property
    def has_depth(self) -> bool:
        return bool(self.pairs()) or (self.depth is not None and self.rig.cameras[0] is not None)


def delayed(
    mounts: NDArray[np.float64], delays_s: NDArray[np.float64], twist: NDArray[np.float64]
) -> NDArray[np.float64]:
    return np.array([moved(np.eye(4), twist * each) for each in delays_s]) @ mounts
