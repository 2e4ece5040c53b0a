"""The odometry's result for one frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trt_frontend.geometry.poses import Pose

UNKNOWN_VARIANCE = 9999.0
"""Marks a motion that was not measured. RTAB-Map starts a new map on it."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """The first camera's optical frame, in that of the first frame that had a pose.

    `velocity` is linear then angular, since the previous pose. It and both covariances are twists
    in the camera's present frame. `follows_gap` marks a pose that takes up from the last one before
    a loss, with the motion between them unknown. `inliers` is 0 while the IMU or the wheels carry
    the pose. The arrays are read-only.
    """

    stamp_ns: int
    pose: Pose
    covariance: NDArray[np.float64]
    velocity: NDArray[np.float64]
    velocity_covariance: NDArray[np.float64]
    inliers: int
    follows_gap: bool = False

    def __post_init__(self) -> None:
        for array in self.pose, self.covariance, self.velocity, self.velocity_covariance:
            array.setflags(write=False)  # the next estimate builds on them
