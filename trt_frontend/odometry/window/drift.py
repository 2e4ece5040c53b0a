"""How far off a pose may be, since the origin. Errors are twists in the pose's own frame."""

import math
from typing import NamedTuple

import numpy as np

from trt_frontend.compiled import brief, part
from trt_frontend.geometry.algebra import (
    Array,
    adjoint_of,
    between,
    product,
    step_between,
    times_transposed,
)
from trt_frontend.geometry.poses import Pose
from trt_frontend.odometry.locating.fit import Fit
from trt_frontend.odometry.window.window import Window

# After the calibration's: what the model misses (6), the window's scale, and the wheels' two.
_OTHER_CAUSES = 9
_ORIGIN_VARIANCE = 1e-12  # not zero, since filters invert it
_WITH_KEYFRAME = 1.8  # a fit takes the keyframe as exact, whose own error is nearly as large
# The images' noise explains residuals up to this. The excess comes from what the model misses, in
# a lens or a shutter, and does not average out. Each pixel of it gives this share of the way as an
# error of position, and of the angle that the view has changed by as an error of orientation.
_EXPLAINED_PX = 0.07
_MISSED_WAY, _MISSED_ANGLE = 0.06, 0.012
# What may happen unseen: a shove, a change of speed and of the rate of turn.
_GAP_M, _GAP_M_S, _GAP_RAD, _GAP_RAD_S = 1.0, 2.0, 0.7, 1.0


class Drift(NamedTuple):
    """`covariance` holds the errors that are new in each step, and so add up as variances.

    `sensitivity` has a column for each error that stays, such as a focal length's. These add up
    with their signs, and mostly grow with the distance. The calibration's columns are for an error
    of 1, and `calibration_errors` are the window's. The others are for one standard deviation.
    """

    pose: Pose
    covariance: Array
    sensitivity: Array
    calibration_errors: Array

    @classmethod
    def at_origin(cls, window: Window) -> "Drift":
        errors = window.calibration_errors
        sensitivity = np.zeros((6, len(errors) + _OTHER_CAUSES))
        return cls(np.eye(4), np.eye(6) * _ORIGIN_VARIANCE, sensitivity, errors)

    def moved(self, pose: Pose, covariance: Array, more: Array | None) -> "Drift":
        """Add a step with these errors. `more` are the sensitivity's last columns."""
        more = np.empty((6, 0)) if more is None else more
        errors = _moved(self.pose, self.covariance, self.sensitivity, pose, covariance, more)
        return Drift(pose, *errors, self.calibration_errors)

    def measured(self, fit: Fit, window: Window, doubt: Array) -> "Drift":
        """Add the step from this keyframe to a frame that was fitted to its window, and `doubt`."""
        scene = window.median_inverse_range, window.scale_sigma
        own = fit.pose, fit.covariance, fit.sensitivity, fit.noise_px, doubt
        errors = _measured(self.pose, self.covariance, self.sensitivity, *own, *scene)
        return Drift(fit.pose, *errors, window.calibration_errors)

    def after_gap(self, seconds: float, twist: Array) -> "Drift":
        """The same pose, after a time in which nothing was measured."""
        metres = _GAP_M + seconds * (_GAP_M_S + math.hypot(*twist[:3]))
        radians = _GAP_RAD + seconds * (_GAP_RAD_S + math.hypot(*twist[3:]))
        unseen = np.diag(np.repeat([min(metres, 1e4), min(radians, np.pi)], 3) ** 2)
        return self._replace(covariance=self.covariance + unseen)

    def total(self) -> Array:
        return np.asarray(self.covariance + lasting(self.sensitivity, self.calibration_errors))


@brief
def _measured(
    start: Pose,
    covariance: Array,
    sensitivity: Array,
    end: Pose,
    own_covariance: Array,
    by_calibration: Array,
    noise_px: float,
    doubt: Array,
    inverse_range: float,
    scale_sigma: float,
) -> tuple[Array, Array]:
    added, back = doubt.copy(), step_between(end, start)
    for i in range(6):
        for j in range(6):
            added[i, j] += _WITH_KEYFRAME * own_covariance[i, j]
    more = _lasting_errors(back, by_calibration, noise_px, inverse_range, scale_sigma)
    return _moved(start, covariance, sensitivity, end, added, more)


@brief
def _moved(
    start: Pose, covariance: Array, sensitivity: Array, end: Pose, added: Array, more: Array
) -> tuple[Array, Array]:
    carry = adjoint_of(between(end, start))
    covariance = times_transposed(product(carry, covariance), carry)
    sensitivity = product(carry, sensitivity)
    for i in range(6):
        for j in range(6):
            covariance[i, j] += added[i, j]
        for j in range(more.shape[1]):
            sensitivity[i, j - more.shape[1]] += more[i, j]
    return covariance, sensitivity


@part
def _lasting_errors(
    back: Array, by_calibration: Array, noise_px: float, inverse_range: float, scale_sigma: float
) -> Array:
    """Return the sensitivity of a step, given the one `back` from its end."""
    first = by_calibration.shape[1]
    errors = np.zeros((6, first + _OTHER_CAUSES))
    way = math.sqrt(back[0] ** 2 + back[1] ** 2 + back[2] ** 2)
    angle = math.sqrt(back[3] ** 2 + back[4] ** 2 + back[5] ** 2) + way * inverse_range
    excess_px = math.sqrt(max(noise_px**2 - _EXPLAINED_PX**2, 0))
    for i in range(6):
        for j in range(first):
            errors[i, j] = by_calibration[i, j]
        errors[i, first + i] = excess_px * (_MISSED_WAY * way if i < 3 else _MISSED_ANGLE * angle)
        errors[i, first + 6] = -back[i] * scale_sigma if i < 3 else 0.0
    return errors


@brief
def lasting(sensitivity: Array, calibration_errors: Array) -> Array:
    """The covariance of the errors that stay."""
    effects = sensitivity.copy()
    for i in range(6):
        for j in range(len(calibration_errors)):
            effects[i, j] = 0.0
        for k in range(len(calibration_errors)):
            for j in range(len(calibration_errors)):
                effects[i, j] += sensitivity[i, k] * calibration_errors[k, j]
    return times_transposed(effects, effects)
