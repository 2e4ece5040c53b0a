"""Where the body should be at the next frame, before its images are looked at."""

from typing import NamedTuple

import numpy as np

from trt_frontend.compiled import brief
from trt_frontend.geometry.algebra import Array, moved, rotation_of, step_between
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.vectors import into, out_of, put, vector

# What a robot or a hand may do between frames, as standard deviations.
_ACCELERATION, _ANGULAR_ACCELERATION = 10.0, 10.0
_SPEED, _RATE = 3.0, 1.0
_LONGEST_S = 1.0


class Prediction(NamedTuple):
    """`covariance` and `sensitivity` are of the step from the last pose, as `Drift.moved` has them.

    `is_measured` says that it comes from the IMU or the wheels, and can stand in for the cameras.
    """

    pose: Pose
    covariance: Array
    is_measured: bool = False
    sensitivity: Array | None = None

    def made_definite(self) -> "Prediction":
        values, vectors = np.linalg.eigh(self.covariance)
        return self._replace(covariance=(vectors * values.clip(1e-12)) @ vectors.T)


class Course(NamedTuple):
    """The body's last pose, and the steady twist that led to it, if that is known."""

    stamp_ns: int
    pose: Pose
    twist: Array | None = None

    def predict(self, stamp_ns: int) -> Prediction:
        seconds = (stamp_ns - self.stamp_ns) / 1e9
        return Prediction(*_carried(self.pose, self.velocity, seconds, self.twist is None))

    def to(self, stamp_ns: int, pose: Pose) -> "Course":
        if stamp_ns == self.stamp_ns:
            return self._replace(pose=pose)
        return Course(stamp_ns, pose, _twist(self.pose, pose, (stamp_ns - self.stamp_ns) / 1e9))

    @property
    def velocity(self) -> Array:
        return np.zeros(6) if self.twist is None else self.twist


@brief
def _carried(pose: Pose, twist: Array, seconds: float, is_unknown: bool) -> tuple[Pose, Array]:
    step, covariance = np.empty(6), np.zeros((6, 6))
    for i in range(6):
        change, speed = (_ACCELERATION, _SPEED) if i < 3 else (_ANGULAR_ACCELERATION, _RATE)
        covariance[i, i] = (change * seconds**2 / 2 + is_unknown * speed * seconds) ** 2
        step[i] = twist[i] * min(seconds, _LONGEST_S)
    half_turn = rotation_of(step[3] / 2, step[4] / 2, step[5] / 2)
    put(step, out_of(half_turn, vector(step, 0)))  # along the arc's chord
    return moved(pose, step), covariance


@brief
def _twist(first: Pose, second: Pose, seconds: float) -> Array:
    step = step_between(first, second)
    put(step, into(rotation_of(step[3] / 2, step[4] / 2, step[5] / 2), vector(step, 0)))
    for i in range(6):
        step[i] /= seconds
    return step
