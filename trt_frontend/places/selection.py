"""Which of a camera's frames show a new view, and which keypoints belong to the robot itself."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from trt_frontend.odometry.keyframe import Keyframe
from trt_frontend.places import kernels
from trt_frontend.places.matching.overlap import Overlap, View, find_overlap

Pixels = NDArray[np.complex64]

# Motions and radii are parts of the image's width.
_AT_REST = 0.01
# With less in common than this, the last keyframe would soon fail to recognise the view.
_LEAST_SHARE, _LEAST_COVERAGE = 0.3, 0.45
# Driving forwards, the distant part of the scene hardly moves, and the bonnet not at all.
_MOVING_QUANTILE = 0.85
_UNMOVED_PX, _RIGID_RADIUS = 0.75, 0.015
_SHAKE, _SHAKING_RADIUS = 0.07, 0.035
# Every so much motion, the view is compared with the one that lies so many such steps back.
_STEP, _STEPS_BACK = 0.1, 4
# If less of the view than this has changed, the camera has stayed, or has come back.
_LEAST_CHANGED = 0.28
_NEARLY_STILL = 0.025
# A fixture stays put in this share of the latest comparisons.
_COMPARISONS, _AGREEMENT = 8, 0.7
_SAME_SHIFT, _FEWEST_ALIKE = 0.004, 10
_NONE: Pixels = np.empty(0, np.complex64)


class Selector:
    """Follows one camera's frames.

    A fixture, such as a caption, a bonnet or a gripper, looks the same everywhere, so it would
    match any place with any other. A rigid one keeps its pixels from one view to the next. One that
    shakes is told from the distant scene only by staying near them, view after view.
    """

    def __init__(self, keyframe_motion: float) -> None:
        self._least_motion = keyframe_motion
        self._last: View | None = None
        self._rigid = self._shaking = _NONE
        self._motion = 0.0
        self._earlier: deque[View] = deque(maxlen=_STEPS_BACK)
        self._unmoved: deque[Pixels] = deque(maxlen=_COMPARISONS)

    def is_new(self, view: View) -> bool:
        """Whether the view has moved enough since the last that was new. Takes whole frames."""
        if self._last:
            overlap = find_overlap(view, self._last)
            motion = self._motion_of(overlap)
            if motion < self._least_motion:
                return False
            if motion > _AT_REST:
                is_unmoved = overlap.shifts * view.frame.width_px <= _UNMOVED_PX
                self._rigid = view.pixels[overlap.first[is_unmoved]]
            self._motion += motion
        if self._motion >= _STEP or not self._last:
            self._find_shaking(view)
        self._last = view
        return True

    def restart(self) -> None:
        """Take the next frame as new."""
        self._last = None

    def scene_of(self, view: View, *, is_earlier: bool = False) -> View:
        """Leave out the fixtures. What is rigid for one step says little of `is_earlier` views."""
        is_scene = self._is_scene(view.pixels, view.frame, _NONE if is_earlier else self._rigid)
        return view if is_scene.all() else View(view.frame.take(is_scene), view.comparer)

    def _is_scene(self, pixels: Pixels, frame: Keyframe, rigid: Pixels) -> NDArray[np.bool_]:
        near = _count_near(pixels, rigid, _RIGID_RADIUS * frame.width_px)
        near += _count_near(pixels, self._shaking, _SHAKING_RADIUS * frame.width_px)
        return np.asarray(near == 0)

    def _motion_of(self, overlap: Overlap) -> float:
        """Infinity if little of the view is left."""
        view = overlap.views[0]
        is_scene = self._is_scene(view.pixels, view.frame, _NONE)
        scene = overlap.take(is_scene[overlap.first])
        needed = _LEAST_SHARE * overlap.corners * is_scene.mean()
        if scene.inliers <= needed or overlap.coverage < _LEAST_COVERAGE:
            return np.inf
        motion = _motion_in(scene)
        if motion < self._least_motion and _is_mostly_fixture(overlap):
            moving = overlap.take(overlap.shifts > _NEARLY_STILL)
            return _motion_in(moving) if moving.inliers >= _FEWEST_ALIKE else np.inf
        # A repeated pattern has no clear matches, even at rest.
        return motion if motion <= _AT_REST or scene.score > needed else np.inf

    def _find_shaking(self, view: View) -> None:
        if len(self._earlier) > 1:
            overlap = find_overlap(view, self._earlier[0])
            unmoved = overlap.take((overlap.shifts <= _SHAKE) & (overlap.weights == 1))
            if not unmoved.coverage or unmoved.contradiction >= _LEAST_CHANGED:
                self._unmoved.append(_moving_as_one(unmoved))
                pixels, radius = np.concatenate(self._unmoved), _SHAKE * view.frame.width_px
                times = sum(_count_near(pixels, each, radius) > 1 for each in self._unmoved)
                self._shaking = pixels[times >= max(_AGREEMENT * len(self._unmoved), 2)]
        self._earlier.append(view)
        self._motion = 0.0


def _is_mostly_fixture(overlap: Overlap) -> bool:
    """One that is not yet known may hold most matches, while a large part of the view changes."""
    still = overlap.take(overlap.shifts <= _NEARLY_STILL)
    return still.share >= _LEAST_SHARE and still.contradiction >= _LEAST_CHANGED


def _motion_in(overlap: Overlap) -> float:
    return float(np.sort(overlap.shifts)[int(_MOVING_QUANTILE * len(overlap.first))])


def _moving_as_one(overlap: Overlap) -> Pixels:
    """Those that share a shift with several neighbours. The far end of a corridor grows instead."""
    view, other = overlap.views
    pixels, width = view.pixels[overlap.first], view.frame.width_px
    shifts = pixels - other.pixels[overlap.second]
    alike = _count_near(shifts, shifts, max(_SAME_SHIFT * width, 1.5))
    return np.asarray(pixels[alike >= max(_FEWEST_ALIKE, len(pixels) / 5)])


def _count_near(pixels: Pixels, others: Pixels, radius: float) -> NDArray[np.int32]:
    return kernels.matching.count_near(pixels, others, radius)
