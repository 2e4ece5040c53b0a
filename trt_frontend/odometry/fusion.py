"""Brings the IMU into the odometry: once it has proved sound, and for as long as it stays so.

The window estimates velocity, biases, gravity and the time shift at keyframes. From the newest one,
a Kalman filter carries them from frame to frame, and the pose too when the cameras see nothing.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trt_frontend.compiled import brief
from trt_frontend.geometry.algebra import (
    Array,
    adjoint_of,
    apply,
    between,
    factor_of,
    moved,
    product,
    step_between,
    substitute,
    times_transposed,
)
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Imu, Rig
from trt_frontend.geometry.vectors import dot, vector
from trt_frontend.odometry.frame import layout_of
from trt_frontend.odometry.inertial.alignment import SHIFT_SIGMA_S, Alignment, align
from trt_frontend.odometry.inertial.buffer import LONGEST_HOLD_NS, LONGEST_WAIT_NS, ImuBuffer
from trt_frontend.odometry.inertial.monitor import ImuMonitor
from trt_frontend.odometry.inertial.preintegration import (
    Preintegrated,
    holds_at,
    predict,
    preintegrate,
)
from trt_frontend.odometry.inertial.state import InertialState, inertial_state
from trt_frontend.odometry.locating.fit import Fit
from trt_frontend.odometry.prediction import Prediction
from trt_frontend.odometry.samples import ImuSample
from trt_frontend.odometry.window.window import Window

_HISTORY_NS, _METRIC_HISTORY_NS = 4 * 10**9, 10**9
_MOST_POSES = 40
_SAMPLES_COME_NS = LONGEST_HOLD_NS + LONGEST_WAIT_NS  # after their frame, at the latest
# The IMU and the cameras disagree beyond this many sigmas, plus this many metres and radians.
_GATE_SIGMAS, _GATE_SLACK = 5.0, np.array([0.03, 0.02])
_LEAST_PRIOR = np.eye(6) * 1e-10
_CORRELATED = 4.0  # a fit's errors are much alike from frame to frame
_SHARED_TWICE = 3.0  # the window uses the samples of the start-up again, so its sigmas are widened


class Filtered(NamedTuple):
    """The covariance (19 x 19) takes the newest keyframe's pose as exact."""

    stamp_ns: int
    pose: Pose
    motion: Array
    shared: Array
    covariance: Array


class Fusion:
    """`state` is None unless the IMU is fused. Windows must then be rid of it, by `drop_imu`."""

    def __init__(self) -> None:
        self._buffer, self._history = ImuBuffer(), deque[tuple[int, Pose]]()
        self._imu: Imu | None = None
        self._monitor: ImuMonitor | None = None
        self._camera_from_imu: Pose = np.eye(4)
        self._published: InertialState | None = None
        self.state: Filtered | None = None

    @property
    def is_wanted(self) -> bool:
        """Whether there is an IMU with nothing against it."""
        return bool(self._monitor and self._buffer.received and not self._monitor.problem)

    @property
    def prior(self) -> Array | None:
        """The covariance of the predicted pose."""
        return self.state.covariance[:6, :6] + _LEAST_PRIOR if self.state else None

    @property
    def problem(self) -> str | None:
        if self._monitor:
            return self._monitor.problem
        if self._buffer.received:
            return (
                "the IMU is set aside: its pose on the rig is not known. Give a calibration with it"
            )
        return None

    def add(self, rig: Rig, samples: Sequence[ImuSample]) -> None:
        self._buffer.add(samples)
        if not rig.imu or (mount := layout_of(rig).imu) is None:
            self._imu = self._monitor = self.state = None
            return
        has_moved = (
            mount is not self._camera_from_imu
            and np.abs(mount - self._camera_from_imu).max() > 1e-6
        )
        if has_moved or not self._monitor:
            self._monitor, self.state = ImuMonitor(rig.imu, mount), None
        self._imu, self._camera_from_imu = rig.imu, mount

    def predict(self, stamp_ns: int) -> Prediction | None:
        """Advance the filter. It ends where the samples do."""
        if not (last := self.state):
            return None
        if stamp_ns > last.stamp_ns:
            if not (step := self._integrate(last.stamp_ns, stamp_ns, last.motion, last.shared)):
                self.state = None
                return None
            pose, motion, covariance = predict(step, self._camera_from_imu, *last[1:])
            self.state = Filtered(stamp_ns, pose, motion, last.shared, covariance)
        assert self.state
        growth = _growth(last.pose, last.covariance, self.state.pose, self.state.covariance)
        return Prediction(self.state.pose, growth, True)

    def correct(self, fit: Fit) -> None:
        """Take in what the cameras found, or stop fusing if the IMU is far from that."""
        if not (state := self.state):
            return
        is_near, values = _corrected(*state[1:], fit.pose, fit.covariance)
        self.state = Filtered(state.stamp_ns, *values) if is_near else None

    def observe(self, stamp_ns: int, pose: Pose | None, is_metric: bool) -> None:
        """Check the IMU against the cameras' own pose. None starts a new run of poses."""
        if not self._monitor:
            return
        self._monitor.observe(stamp_ns, pose, self._buffer, is_metric)
        history = self._history
        if not self._monitor.is_verified:
            self.state = None
        if pose is None or self._monitor.problem:
            history.clear()
        elif is_metric and (
            not history or stamp_ns - history[-1][0] >= _METRIC_HISTORY_NS // _MOST_POSES
        ):
            history.append((stamp_ns, pose))
            while stamp_ns - history[0][0] > _METRIC_HISTORY_NS:
                history.popleft()

    def start(self, window: Window, is_metric: bool) -> bool:
        """Try to align the IMU with the recent poses, and so to scale a window that needs it."""
        if not self._monitor:
            return False
        # With no scale, only poses that were adjusted together agree well enough.
        keyframes = window.keyframes[-1:] if is_metric else window.keyframes
        known = dict(self._history) | {
            each.stamp_ns: window.poses[each.slot].copy() for each in keyframes
        }
        since_ns = window.newest.stamp_ns - _HISTORY_NS
        self._history = deque(sorted(each for each in known.items() if each[0] >= since_ns))
        if not (self._imu and self._monitor.is_verified):
            return False
        stamps, poses = zip(*self._history, strict=True)
        sensor = self._buffer, self._camera_from_imu, self._imu, self._monitor.time_shift_s
        if not (found := align(stamps, poses, *sensor, not is_metric)):
            return False
        if not is_metric:
            window.transform(np.eye(4), found.scale)
            self._history.clear()
        times = np.subtract(stamps, stamps[0])
        covered = [each for each in window.keyframes if each.stamp_ns >= stamps[0]]
        for keyframe in covered:
            at = keyframe.stamp_ns - stamps[0]
            window.motions[keyframe.slot] = [np.interp(at, times, each) for each in found.motions.T]
        window.shared[:] = found.shared
        variances = _variances(found)
        window.use_imu(self._camera_from_imu, covered[0], np.diag(1 / variances / _SHARED_TWICE**2))
        window.covariance = np.diag(variances)
        self.take_up(window)
        return True

    def attach(self, window: Window) -> None:
        """Give a window's new keyframe its motion, and integrate between them where that is due."""
        if not (state := self.state):
            return
        window.motions[window.newest.slot] = state.motion
        if window.camera_from_imu is None:
            window.shared[:] = state.shared
            information = np.asarray(np.linalg.inv(state.covariance[6:, 6:]))
            window.use_imu(self._camera_from_imu, window.newest, information)
        # Up to here, all samples had come when the keyframe before was attached.
        settled_ns = window.keyframes[-2:][0].stamp_ns - _SAMPLES_COME_NS
        for first, second in pairwise(window.inertial_keyframes):
            old, point = second.inertia, (window.motions[first.slot], window.shared)
            if old and second.stamp_ns < settled_ns and holds_at(old, *point):
                continue
            second.inertia = self._integrate(first.stamp_ns, second.stamp_ns, *point) or old
            if not second.inertia:
                self.state = None
                window.drop_imu()

    def take_up(self, window: Window) -> None:
        """Go on from the newest keyframe, as it was adjusted."""
        covariance, newest = np.pad(window.covariance, (6, 0)), window.newest
        values = window.motions[newest.slot].copy(), window.shared.copy()
        self.state = Filtered(newest.stamp_ns, window.pose, *values, covariance)

    def published(self, pose: Pose, covariance: Array) -> InertialState | None:
        """The state that goes with this frame's pose and its covariance."""
        if not (self.state and self._imu):
            return None
        total = self.state.covariance.copy()
        total[:6, :6] += covariance
        values = self.state.stamp_ns, pose, self.state.motion, self.state.shared, total
        self._published = inertial_state(*values, self._camera_from_imu, self._imu, self._published)
        return self._published

    def _integrate(
        self, start_ns: int, end_ns: int, motion: Array, shared: Array
    ) -> Preintegrated | None:
        assert self._imu
        return preintegrate(self._buffer, start_ns, end_ns, float(shared[3]), motion[3:], self._imu)


@brief
def _growth(start: Pose, before: Array, end: Pose, after: Array) -> Array:
    """Of the pose's covariance. Correlations may leave it indefinite."""
    carry, growth = adjoint_of(between(end, start)), np.empty((6, 6))
    for i in range(6):
        for j in range(6):
            growth[i, j] = before[i, j]
    carried = times_transposed(product(carry, growth), carry)
    for i in range(6):
        for j in range(6):
            growth[i, j] = after[i, j] - carried[i, j]
    return growth


@brief
def _corrected(
    pose: Pose, motion: Array, shared: Array, covariance: Array, found: Pose, noise: Array
) -> tuple[bool, tuple[Pose, Array, Array, Array]]:
    """Return whether the cameras' pose is near enough, and the filter's state after it."""
    innovation, spread, is_near = step_between(pose, found), np.empty((6, 6)), True
    for i in range(6):
        for j in range(6):
            spread[i, j] = covariance[i, j] + noise[i, j] * _CORRELATED
    for at in 0, 3:
        sigma = math.sqrt(spread[at, at] + spread[at + 1, at + 1] + spread[at + 2, at + 2])
        error = math.sqrt(dot(vector(innovation, at), vector(innovation, at)))
        is_near &= not error > _GATE_SIGMAS * sigma + _GATE_SLACK[at // 3]
    gain, factor, after = np.empty((len(covariance), 6)), factor_of(spread), covariance.copy()
    for i in range(len(gain)):
        for j in range(6):
            gain[i, j] = covariance[j, i]
        substitute(factor, gain[i])
    step, gained = apply(gain, innovation), product(gain, covariance[:6])
    motion, shared = motion.copy(), shared.copy()
    for i in range(len(gain)):
        for j in range(i + 1):
            after[i, j] = after[j, i] = covariance[i, j] - (gained[i, j] + gained[j, i]) / 2
    for i in range(len(motion)):
        motion[i] += step[6 + i]
    for i in range(len(shared)):
        shared[i] += step[15 + i]
    return is_near, (moved(pose, step[:6]), motion, shared, after)


def _variances(found: Alignment) -> Array:
    sigmas = found.velocity_sigma, found.gyroscope_bias_sigma, found.accelerometer_bias_sigma
    return np.asarray(np.append(np.repeat([*sigmas, found.gravity_sigma], 3), SHIFT_SIGMA_S) ** 2)
