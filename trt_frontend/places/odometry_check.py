"""A closure that the odometry rules out is a look-alike in another place."""

import bisect
from typing import NamedTuple

import numpy as np

from trt_frontend.geometry.poses import Pose, extent, invert
from trt_frontend.odometry.keyframe import Keyframe
from trt_frontend.places.relative_pose import RelativePose

_SIGMAS = 5.0
# Allowed besides, since odometry may claim too much: outright, and as it drifts.
_SLACK_M, _SLACK_RAD = 0.5, 0.35
_DRIFT, _DRIFT_RAD_PER_M, _DRIFT_PER_TURN = 0.2, 0.01, 0.1
# The pose may be that of a base this far from the camera, which matters if the two visits differ
# in heading.
_LEVER_M = 2.0
# A variance that falls to this part of the last one marks a new origin. So does a jump.
_RESET, _JUMP_M, _FASTEST_M_S = 0.01, 2.0, 60.0
_MOST_FIXES = 100_000


class _Fix(NamedTuple):
    """`metres` and `radians` count along the path."""

    stamp_ns: int
    pose: Pose
    position_variance: float
    rotation_variance: float
    metres: float
    radians: float


class OdometryCheck:
    """Holds one camera's odometry at its keyframes, since the odometry last started.

    It compares only the distance and the angle between two visits, so the poses may be those of any
    frame that is fixed to the camera.
    """

    def __init__(self) -> None:
        self._fixes: list[_Fix] = []

    def note(self, frame: Keyframe) -> None:
        if not (fix := self._fix_of(frame)):
            return
        if self._is_reset(fix):
            self._fixes.clear()
        self._fixes.append(fix)
        del self._fixes[:-_MOST_FIXES]

    def allows(self, query: Keyframe, match_stamp_ns: int, closure: RelativePose) -> bool:
        row = bisect.bisect_left(self._fixes, match_stamp_ns, key=lambda each: each.stamp_ns)
        now = self._fix_of(query)
        if not now or closure.kind == "none" or row == len(self._fixes) or self._is_reset(now):
            return True
        if (then := self._fixes[row]).stamp_ns != match_stamp_ns:
            return True
        metres, radians = now.metres - then.metres, now.radians - then.radians
        distance, angle = extent(invert(then.pose) @ now.pose)
        seen_distance, seen_angle = extent(closure.matrix)
        variances = closure.covariance.diagonal()
        # Both are since the origin. However they are correlated, their difference is within this.
        sigma_m = now.position_variance**0.5 + then.position_variance**0.5
        sigma_rad = now.rotation_variance**0.5 + then.rotation_variance**0.5
        allowed_m = _SIGMAS * (sigma_m + variances[:3].sum() ** 0.5) + _SLACK_M + _DRIFT * metres
        allowed_rad = _SIGMAS * (sigma_rad + variances[3:].sum() ** 0.5) + _SLACK_RAD
        allowed_rad += _DRIFT_RAD_PER_M * metres + _DRIFT_PER_TURN * radians
        is_near = abs(distance - seen_distance) <= allowed_m + _LEVER_M * seen_angle
        return bool(is_near and abs(angle - seen_angle) <= allowed_rad)

    def _is_reset(self, fix: _Fix) -> bool:
        last = self._fixes[-1] if self._fixes else fix
        seconds = (fix.stamp_ns - last.stamp_ns) / 1e9
        has_jumped = is_jump(fix.metres - last.metres, seconds)
        return seconds >= 0 and (
            has_jumped or fix.position_variance < _RESET * last.position_variance
        )

    def _fix_of(self, frame: Keyframe) -> _Fix | None:
        """None if the pose, or how far to trust it, is unknown."""
        if frame.pose is None or frame.covariance is None:
            return None
        variances = frame.covariance.diagonal().reshape(2, 3).sum(axis=1)
        if not (np.isfinite(frame.pose).all() and (variances > 0).all()):
            return None
        metres = radians = 0.0
        if self._fixes:
            last = self._fixes[-1]
            distance, angle = extent(invert(last.pose) @ frame.pose)
            metres, radians = last.metres + distance, last.radians + angle
        return _Fix(frame.name.stamp_ns, frame.pose, variances[0], variances[1], metres, radians)


def is_jump(metres: float, seconds: float) -> bool:
    """Whether no robot moves so far so soon, and so the odometry has a new origin."""
    return metres > _JUMP_M + _FASTEST_M_S * seconds
