"""Turns poses into estimates: with a velocity, covariances, and the marks of a start or a gap."""

import numpy as np

from trt_frontend.compiled import brief
from trt_frontend.geometry.algebra import Array, adjoint_of, between, product, step_between
from trt_frontend.geometry.poses import Pose
from trt_frontend.odometry.estimate import UNKNOWN_VARIANCE, Estimate
from trt_frontend.odometry.window.drift import Drift, lasting
from trt_frontend.odometry.window.window import Window

_UNKNOWN = np.eye(6) * UNKNOWN_VARIANCE
_LEFT = 0.4  # the error that an adjustment leaves, against its move, as variances


class Trail:
    """`drift` is the last estimate's, with its pose as since adjusted."""

    def __init__(self, stamp_ns: int, window: Window, inliers: int, before: "Trail | None") -> None:
        """Start at the origin, or where the trail `before` ended."""
        self.drift = Drift.at_origin(window)
        self._jitter: Array = np.zeros((6, 6))
        self._spread: Array = _UNKNOWN
        self._velocity: Array = np.zeros(6)
        if before:
            last = before.last
            seconds = (stamp_ns - last.stamp_ns) / 1e9
            ended = self.drift._replace(pose=last.pose.copy(), covariance=last.covariance.copy())
            self.drift = ended.after_gap(seconds, last.velocity)
        figures = self.drift.pose.copy(), self.drift.total(), np.zeros(6), _UNKNOWN.copy()
        self.last: Estimate = Estimate(stamp_ns, *figures, inliers, follows_gap=before is not None)

    def correct(self, pose: Pose, had_depth: bool) -> None:
        """Without depth a frame's fit overrates itself, and this move shows by how much."""
        covariance = self.drift.covariance
        if not had_depth:
            squares = (step_between(pose, self.drift.pose) ** 2).reshape(2, 3).mean(axis=1)
            covariance = covariance + np.diag(_LEFT * squares.repeat(3))
        self.drift = self.drift._replace(pose=pose, covariance=covariance)

    def extend(
        self, stamp_ns: int, drift: Drift, inliers: int, jitter: Array, step: Array
    ) -> Estimate:
        """`jitter` is the covariance of this pose's own noise, and `step` that of the way to it."""
        seconds, last = (stamp_ns - self.last.stamp_ns) / 1e9, (self._velocity, self._spread)
        twist = _twist(self.drift, drift, seconds, (self._jitter, jitter, step), *last)
        self.drift, self._jitter, (self._velocity, self._spread, spread, total) = (
            drift,
            jitter,
            twist,
        )
        figures = drift.pose.copy(), total, self._velocity.copy(), spread
        self.last = Estimate(stamp_ns, *figures, inliers)
        return self.last


@brief
def _twist(
    before: Drift,
    drift: Drift,
    seconds: float,
    noise: tuple[Array, Array, Array],
    last: Array,
    last_spread: Array,
) -> tuple[Array, Array, Array, Array]:
    """Return the velocity, its covariance without and with its lag, and the pose's covariance."""
    errors = product(adjoint_of(between(drift.pose, before.pose)), before.sensitivity)
    velocity, change, doubt = step_between(drift.pose, before.pose), 0.0, 0.0
    for i in range(6):
        velocity[i] = -velocity[i] / seconds if seconds else 0.0
        change, doubt = change + (velocity[i] - last[i]) ** 2, doubt + last_spread[i, i]
        for j in range(errors.shape[1]):
            errors[i, j] -= drift.sensitivity[i, j]
    spread = lasting(errors, drift.calibration_errors)
    total, with_lag = lasting(drift.sensitivity, drift.calibration_errors), np.empty((6, 6))
    for i in range(6):
        for j in range(6):
            own = spread[i, j] + noise[0][i, j] + noise[1][i, j] + noise[2][i, j]
            spread[i, j] = own / seconds**2 if seconds else UNKNOWN_VARIANCE * (i == j)
            # It is the mean since the last pose, so it lags by half of any change that is real.
            lag = (velocity[i] - last[i]) * (velocity[j] - last[j]) / 4
            with_lag[i, j] = spread[i, j] + (lag if seconds and change > doubt else 0.0)
            total[i, j] += drift.covariance[i, j]
    return velocity, spread, with_lag, total
