"""Which frames become keyframes."""

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief
from trt_frontend.geometry.algebra import distance
from trt_frontend.odometry.frame import RigFrame
from trt_frontend.odometry.locating.fit import Fit
from trt_frontend.odometry.measuring import Seen
from trt_frontend.odometry.window.window import Window
from trt_frontend.tracking.labels import Index, Labels, row_in
from trt_frontend.tracking.parameters import TrackerParameters

_SHARE_GONE = 0.25
_PARALLAX = 0.08  # the way since the last keyframe, as a share of the landmarks' range
INTERVAL_NS = 400_000_000
SHORT_INTERVAL_NS = 100_000_000
"""While one camera still has to find its scale, or its landmarks' depth."""
_KEYPOINTS_PER_TRACK = 3  # the others are too near to one
_ALL = np.empty(0, np.bool_)


def is_due(
    window: Window,
    frame: RigFrame,
    share: float,
    fit: Fit,
    last_ns: int,
    longest_ns: int | None,
    options: TrackerParameters,
) -> bool:
    """Even at rest, an IMU needs one every `longest_ns`, and a camera with few tracks too.

    `share` is the `share_left` that agrees with `fit`, and `last_ns` the last frame's stamp.
    """
    elapsed_ns = frame.stamp_ns - window.newest.stamp_ns
    if longest_ns and (not elapsed_ns or elapsed_ns >= longest_ns):
        return elapsed_ns > 0
    is_time = elapsed_ns // INTERVAL_NS > (last_ns - window.newest.stamp_ns) // INTERVAL_NS
    if is_time and _has_few_tracks(window, frame, options):
        return True
    way, spacing = distance(fit.pose, window.poses[window.newest.slot]), options.keyframe_spacing
    return bool(
        share < 1 - _SHARE_GONE * spacing
        or way * window.median_inverse_range > _PARALLAX * spacing
        or (fit.inliers < 2 * options.min_inliers and not longest_ns)
    )


def _has_few_tracks(window: Window, frame: RigFrame, options: TrackerParameters) -> bool:
    """Whether this frame has the keypoints for twice the newest keyframe's, in all cameras."""
    twice = 2 * window.newest.measured
    views = [each.view for each in frame.pictures if each]
    counts = (min(len(view.features) // _KEYPOINTS_PER_TRACK, options.max_tracks) for view in views)
    return twice < len(views) * options.max_tracks and twice < sum(counts)


def share_left(window: Window, seen: Seen, agrees: NDArray[np.bool_] = _ALL) -> float:
    """Of the newest keyframe's tracks. Those that `agrees` says no of do not count."""
    return _count_left(window.newest.index, seen.labels(), agrees) / max(window.newest.count, 1)


@brief
def _count_left(index: Index, labels: Labels, agrees: NDArray[np.bool_]) -> int:
    count = 0
    for n, label in enumerate(labels):
        count += row_in(index, label) >= 0 and (n >= len(agrees) or agrees[n])
    return count
