"""The IMU's state at one time, which a controller can carry forward from sample to sample."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief
from trt_frontend.geometry.algebra import Array, adjoint_of, between, product, times_transposed
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Imu
from trt_frontend.geometry.vectors import column, cross, dot, into, out_of, plus, scaled, vector
from trt_frontend.odometry.inertial.buffer import MAX_READING
from trt_frontend.odometry.inertial.preintegration import integrate, predict
from trt_frontend.odometry.samples import ImuSample

# Forward, left and up, from the optical frame of a level camera.
UPRIGHT = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
UPSIDE_DOWN = np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]])
UPSIDE_DOWN_COSINE = 0.92  # 23°, an angle at which nobody mounts a camera.
NO_OFFSET = np.eye(4)


@dataclass(frozen=True, eq=False)
class InertialState:
    """`pose` (the IMU's), `velocity` and `gravity` (down, m/s²) are in `Estimate.pose`'s frame.

    `stamp_ns` is on the IMU's clock, which is the cameras' plus `time_shift_s`. `covariance` is
    18 x 18: a twist of the pose in the IMU's own frame, velocity, both biases, and gravity.
    `earlier_level` is the rotation of an earlier state's `level_from_world`, to go on from.
    """

    stamp_ns: int
    pose: Pose
    velocity: NDArray[np.float64]
    gyroscope_bias: NDArray[np.float64]
    accelerometer_bias: NDArray[np.float64]
    gravity: NDArray[np.float64]
    time_shift_s: float
    covariance: NDArray[np.float64]
    imu: Imu
    earlier_level: NDArray[np.float64] | None = None

    @property
    def level_from_world(self) -> Pose:
        """The rotation to a frame with z up, and x about where the first camera first looked."""
        start = self.earlier_level
        start = np.zeros((3, 3)) if start is None else np.array(start, float, order="C")
        return _levelled(np.array(self.gravity, float), start)

    def advanced(self, previous_sample: ImuSample, sample: ImuSample) -> "InertialState":
        """Return the state at `sample`'s stamp, or this one if that is not later or not finite."""
        known = [
            (each.stamp_ns - self.stamp_ns, row)
            for each in (previous_sample, sample)
            if math.hypot(*(row := (*each.angular_velocity, *each.linear_acceleration)))
            < MAX_READING
        ]
        duration_ns = sample.stamp_ns - self.stamp_ns
        if duration_ns <= 0 or not known or known[-1][0] != duration_ns:
            return self
        if known[0][0] >= duration_ns:
            known = known[-1:]
        times_s = np.array([time_ns * 1e-9 for time_ns, _ in known])
        motion = np.concatenate((self.velocity, self.gyroscope_bias, self.accelerometer_bias))
        pre = integrate(
            times_s,
            np.array([row for _, row in known], np.float64),
            duration_ns * 1e-9,
            float(times_s[-1] - times_s[0]),
            0.0,
            motion[3:],
            self.imu,
        )
        shared, earlier = np.zeros(4), np.zeros((19, 19))
        shared[:3], earlier[:18, :18] = self.gravity, self.covariance
        pose, motion, covariance = predict(pre, NO_OFFSET, self.pose, motion, shared, earlier)
        return replace(
            self,
            stamp_ns=sample.stamp_ns,
            pose=pose,
            velocity=motion[:3],
            covariance=covariance[:18, :18],
        )


def inertial_state(
    stamp_ns: int,
    pose: Pose,
    motion: NDArray[np.float64],
    shared: NDArray[np.float64],
    covariance: NDArray[np.float64],
    camera_from_imu: Pose,
    imu: Imu,
    previous: InertialState | None = None,
) -> InertialState:
    """The state at a frame, from its stamp, its camera's pose and what `predict` takes with it.

    With the `previous` frame's state, `level_from_world` turns no more than gravity has. Without,
    it is continuous except for a first camera that is 23° from upside down.
    """
    imu_pose, covariance = _at_the_imu(
        *(np.array(each, float, order="C") for each in (pose, motion, covariance, camera_from_imu))
    )
    return InertialState(
        stamp_ns + round(float(shared[3]) * 1e9),
        imu_pose,
        motion[:3].copy(),
        motion[3:6].copy(),
        motion[6:].copy(),
        shared[:3].copy(),
        float(shared[3]),
        covariance,
        imu,
        None if previous is None else previous.level_from_world[:3, :3],
    )


@brief
def _at_the_imu(pose: Pose, motion: Array, covariance: Array, mount: Pose) -> tuple[Pose, Array]:
    imu_pose, carry = product(pose, mount), adjoint_of(between(mount, np.eye(4)))
    change = np.zeros((18, 19))
    for i in range(18):
        change[i, i] = 1
        for j in range(6 if i < 6 else 0):
            change[i, j] = carry[i, j]
    # If the true shift is larger, the IMU had not yet come this far at the state's stamp.
    change[0, 18], change[1, 18], change[2, 18] = scaled(-1.0, into(imu_pose, vector(motion, 0)))
    return imu_pose, times_transposed(product(change, covariance), change)


@brief
def _levelled(gravity: Array, start: Array) -> Pose:
    """Turn `start` as little as it takes, unless it is zero or points the other way."""
    down = vector(gravity, 0)
    up = scaled(-1 / math.sqrt(dot(down, down)), down)
    if not dot(vector(start[2], 0), up) > 0:
        is_upside_down = dot(vector(UPSIDE_DOWN[2], 0), up) > UPSIDE_DOWN_COSINE
        start = UPSIDE_DOWN.copy() if is_upside_down else UPRIGHT.copy()
    (x, y, z), level = out_of(start, up), np.eye(4)
    for j in range(3):
        turned = cross((y, -x, 0.0), column(start, j))
        own = plus(plus(column(start, j), 1.0, turned), 1 / (1 + z), cross((y, -x, 0.0), turned))
        level[0, j], level[1, j], level[2, j] = own
    return level
