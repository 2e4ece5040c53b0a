"""Depth from two calibrated cameras with any lenses. It works on bearings, never on images."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import CalibrationError
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import Pose, invert

_SHORTEST_BASELINE_M = 1e-4
_SAME_WAY = 0.9  # the cosine between two optical axes
_GRID = 16


class StereoPair:
    """Two cameras, with a baseline that may point any way across the first one's view."""

    def __init__(self, first: Camera, second: Camera, first_from_second: Pose) -> None:
        self.first, self.second, self.first_from_second = first, second, first_from_second
        self.second_from_first = invert(first_from_second)
        rotation, position = first_from_second[:3, :3], first_from_second[:3, 3]
        self.baseline_m = float(np.linalg.norm(position))
        self.focal_px = float(first.pinhole_matrix[0, 0])
        is_across = np.hypot(*position[:2]) > max(_SHORTEST_BASELINE_M, abs(position[2]))
        if rotation[2, 2] > _SAME_WAY and not is_across:
            raise CalibrationError(
                "the stereo pair has no baseline across its view: the right camera's P[0, 3] must "
                "be -fx times the baseline, as a stereo calibration gives"
            )
        # A common frame, whose x is the baseline and whose z is as near as can be to both axes.
        along = position / self.baseline_m if self.baseline_m else np.array([1.0, 0, 0])
        down = np.cross(rotation[:, 2] + (1e-6, 2e-6, 1.01), along)
        down /= np.linalg.norm(down)
        common = np.array([along, down, np.cross(along, down)])
        self.turns = np.array([common, common @ rotation])

    @cached_property
    def overlap(self) -> float:
        """The share of the first image in which the second camera sees far things too."""
        steps = (np.indices((_GRID, _GRID)).reshape(2, -1).T + 0.5) / _GRID
        bearings = self.first.bearings(steps * (self.first.width, self.first.height))
        seen = is_inside(
            self.second, self.second.project(bearings @ self.first_from_second[:3, :3])
        )
        return float(seen.mean()) if self.baseline_m > _SHORTEST_BASELINE_M else 0.0

    def angles(self, bearings: NDArray[Any], camera: int) -> NDArray[np.float64]:
        """Turn camera 0's or 1's bearings into N x 2 angles: from the baseline, and about it.

        The second angle names the epipolar plane. The first is larger in the second camera.
        """
        x, y, z = self.turns[camera] @ bearings.T
        return np.column_stack([np.arctan2(np.hypot(y, z), x), np.arctan2(y, z)])

    def triangulate(
        self, bearings: NDArray[Any], second_bearings: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return 1 / range of each point from camera 0, and its distance from the epipolar line.

        That distance is in pixels at the image's centre. Both are NaN where a bearing is.
        """
        (x, y, z), (u, v, w) = self.turns[0] @ bearings.T, self.turns[1] @ second_bearings.T
        # The sines of each ray's angle from the baseline, whose cosines are x and u.
        near, far = np.sqrt(y * y + z * z), np.sqrt(v * v + w * w)
        with np.errstate(all="ignore"):
            ratio = far / near
            offsets = np.sqrt((y * ratio - v) ** 2 + (z * ratio - w) ** 2)
            return (x - u / ratio) / self.baseline_m, offsets * self.focal_px


def is_inside(camera: Camera, pixels: NDArray[Any]) -> NDArray[np.bool_]:
    x, y = pixels[..., 0], pixels[..., 1]
    return np.asarray((x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height))
