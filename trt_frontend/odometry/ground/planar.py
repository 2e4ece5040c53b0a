"""Planar mode: the base keeps the height, roll and pitch of its first pose.

Each step is flattened after it is measured. Held flat inside the adjustment, a robot that rocks on
its suspension would have all its tracks taken for outliers.
"""

import math
from dataclasses import replace

import numpy as np

from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.poses import Pose, adjoint, exp_rotation, invert, make_pose
from trt_frontend.odometry.estimate import Estimate
from trt_frontend.odometry.inertial.state import UPRIGHT, InertialState

LEVEL_CAMERA = make_pose(UPRIGHT, (0, 0, 0))
_IN_PLANE = np.array([1.0, 1, 0, 0, 0, 1])
_ROCKING_VARIANCE = 1e-6


class Planar:
    def __init__(self) -> None:
        self._last: Pose | None = None
        self._flat: Pose = np.eye(4)

    def flatten(self, estimate: Estimate, base_from_camera: Pose) -> Estimate:
        camera_from_base = invert(base_from_camera)
        if self._last is None:
            self._last, self._flat = estimate.pose, estimate.pose
        step = base_from_camera @ invert(self._last) @ estimate.pose @ camera_from_base
        heading = math.atan2(step[1, 0] - step[0, 1], step[0, 0] + step[1, 1])
        flat = make_pose(exp_rotation((0, 0, heading)), (*step[:2, 3], 0))
        self._flat = self._flat @ camera_from_base @ flat @ base_from_camera
        self._last = estimate.pose

        keep = adjoint(camera_from_base) * _IN_PLANE @ adjoint(base_from_camera)
        rocking = (adjoint(camera_from_base) * (1 - _IN_PLANE)) @ adjoint(camera_from_base).T

        def in_plane(covariance: Array) -> Array:
            return np.asarray(keep @ covariance @ keep.T + rocking * _ROCKING_VARIANCE)

        velocity = keep @ estimate.velocity, estimate.velocity_covariance
        figures = self._flat, in_plane(estimate.covariance), *velocity
        return Estimate(estimate.stamp_ns, *figures, estimate.inliers, estimate.follows_gap)

    def moved(self, state: InertialState) -> InertialState:
        """Move the IMU's state as the last estimate was moved."""
        assert self._last is not None
        change, turn = self._flat @ invert(self._last), np.eye(18)
        turn[6:9, 6:9] = turn[15:, 15:] = rotation = change[:3, :3]
        return replace(
            state,
            pose=change @ state.pose,
            velocity=rotation @ state.velocity,
            gravity=rotation @ state.gravity,
            covariance=turn @ state.covariance @ turn.T,
        )
