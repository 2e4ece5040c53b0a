"""The geometric check: which keypoints of two frames show one rigid scene."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.odometry.keyframe import CORNER_CELL, Keyframe
from trt_frontend.places import kernels
from trt_frontend.places.matching.codes import codes_of

# A match counts in full if it is this much nearer than the next corner, and then less, down to 0.
_CLEAR_RATIO, _UNCLEAR_RATIO = 0.75, 0.95
# A neighbourhood's radius in widths, times the root of the number of matches.
_NEIGHBOURHOOD = 3.1
# A fundamental matrix fits any seven.
_FEWEST = 10
_SAME_CORNER_PX = 3.0
# Few suffice, since most matches that move together are right.
_RANSAC_STEPS, _REFINING_STEPS = 60, 3
_MANY, _NEARLY_ALL, _WIDENINGS = 100, 0.88, (2, 1, 1, 1)
# Coverage is of at least this part of the view.
_LEAST_IN_COMMON = 0.7


class Areas(NamedTuple):
    """`shared` and `matched` are parts of the textured area. `is_unmatched` is by keypoint."""

    shared: float
    matched: float
    is_unmatched: NDArray[np.bool_]


class Limits(NamedTuple):
    """A keypoint further than the first is another corner, and a match nearer than the second is
    no neighbour. A neighbourhood's radius is the third, over the root of the number of matches.
    """

    other_corner_px: float
    same_px: float
    reach_px: float


Compared = tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]
"""The rows that match in each of two views, and their distances over the next corner's."""
Comparer = Callable[["View", "View", Limits], Compared]


class View:
    """A frame, prepared for matching. Its `comparer` matches it, or else the CPU."""

    def __init__(self, frame: Keyframe, comparer: Comparer | None = None) -> None:
        self.frame, self.comparer = frame, comparer
        self.pixels = np.ascontiguousarray(frame.pixels, np.float32).view(np.complex64)[:, 0]
        is_binary = frame.descriptors.dtype == np.uint8
        self.exact = np.empty((0, 0), np.int8) if is_binary else frame.descriptors.copy()

    @cached_property
    def codes(self) -> NDArray[np.int64]:
        return codes_of(self.frame.descriptors)


@dataclass(frozen=True, eq=False)
class Overlap:
    """Rows `first` of one view match rows `second` of the other.

    `weights` go from 1 for a clear match to 0 for one that another corner fits as well.
    """

    views: tuple[View, View]
    first: NDArray[np.intp]
    second: NDArray[np.intp]
    weights: NDArray[np.float32]

    @property
    def inliers(self) -> int:
        """The number of distinct corners that match."""
        return self._sums[0]

    @property
    def score(self) -> float:
        """The same, with each counted by its weight."""
        return self._sums[1]

    @property
    def corners(self) -> float:
        return math.sqrt(max(self.views[0].frame.corners * self.views[1].frame.corners, 1))

    @property
    def share(self) -> float:
        return self.score / self.corners

    @property
    def shifts(self) -> NDArray[np.float32]:
        """How far each match has moved, in widths."""
        ours, theirs = self.views
        moves = ours.pixels[self.first] - theirs.pixels[self.second]
        return np.asarray(np.abs(moves) / ours.frame.width_px)

    def take(self, rows: NDArray[Any]) -> "Overlap":
        return Overlap(self.views, self.first[rows], self.second[rows], self.weights[rows])

    @cached_property
    def rigid(self) -> "Overlap":
        """The matches that fit one epipolar geometry."""
        ours, theirs = (view.frame for view in self.views)
        a, b = _undistorted(ours)[self.first], _undistorted(theirs)[self.second]
        return self.take(_on_epipolar_lines(a, b, max_error_px(ours, theirs)))

    @property
    def coverage(self) -> float:
        """The part of the area that both frames should show, in which they do match.

        It is low too if they should show little in common.
        """
        parts = [each.matched / max(each.shared, _LEAST_IN_COMMON) for each in self._areas]
        return sum(parts) / 2

    @property
    def contradiction(self) -> float:
        """The part of the view that both frames should show, and in which nothing matches."""
        return sum(each.shared - each.matched for each in self._areas) / 2

    @property
    def unmatched(self) -> NDArray[np.intp]:
        """The second view's rows in that part."""
        return np.flatnonzero(self._areas[1].is_unmatched) if self._areas else self.second[:0]

    @cached_property
    def _areas(self) -> tuple[Areas, ...]:
        clear = self.weights > 0.5
        if np.count_nonzero(clear) < _FEWEST:
            return ()
        ours = self.views[0].pixels, self.first[clear]
        theirs = self.views[1].pixels, self.second[clear]
        areas = kernels.areas.areas
        return Areas(*areas(*ours, *theirs)), Areas(*areas(*theirs, *ours))

    @cached_property
    def _sums(self) -> tuple[int, float]:
        ours, theirs = (
            kernels.matching.sum_by_corner(
                view.pixels[rows], self.weights, CORNER_CELL * view.frame.width_px
            )
            for view, rows in zip(self.views, (self.first, self.second), strict=True)
        )
        return min(ours[0], theirs[0]), min(ours[1], theirs[1])


def max_error_px(*frames: Keyframe) -> float:
    """2 px at VGA, and in proportion above that: blur and lens errors grow with the image."""
    return max(2.0, *(frame.width_px / 320 for frame in frames))


def find_overlap(first: View, second: View) -> Overlap:
    """Match by descriptors, and keep the matches that move as their neighbours do."""
    if min(len(first.frame), len(second.frame)) < _FEWEST:
        none = np.empty(0, np.intp)
        return Overlap((first, second), none, none, np.empty(0, np.float32))
    rows, others, ratios = (first.comparer or compare)(first, second, _limits(first, second))
    weights = ((_UNCLEAR_RATIO - ratios) / (_UNCLEAR_RATIO - _CLEAR_RATIO)).clip(0, 1)
    return Overlap((first, second), rows, others, weights)


def compare(first: View, second: View, limits: Limits) -> Compared:
    listed = kernels.matching.shortlists(first.codes, second.codes)
    nearest, ratios = kernels.matching.mutual_nearest(
        listed, first.exact, second.exact, second.pixels, limits.other_corner_px
    )
    (rows,) = (nearest >= 0).nonzero()
    rows = rows[_move_together(first.pixels[rows], second.pixels[nearest[rows]], limits)]
    return rows, nearest[rows], ratios[rows]


def coherent(matches: Overlap) -> Overlap:
    ours, theirs = matches.views
    pixels = ours.pixels[matches.first], theirs.pixels[matches.second]
    return matches.take(_move_together(*pixels, _limits(ours, theirs)))


def _limits(first: View, second: View) -> Limits:
    width = max(first.frame.width_px, second.frame.width_px)
    other_corner_px = max(CORNER_CELL * second.frame.width_px, _SAME_CORNER_PX)
    return Limits(other_corner_px, max(_SAME_CORNER_PX, width / 100), width * _NEIGHBOURHOOD)


def _move_together(first: NDArray[Any], second: NDArray[Any], limits: Limits) -> NDArray[np.bool_]:
    radius_px = limits.reach_px / max(len(first), 1) ** 0.5
    return kernels.matching.move_together(first, second, radius_px, limits.same_px)


def _undistorted(frame: Keyframe) -> NDArray[np.float32]:
    return frame.rays * np.float32(frame.focal_px) if frame.focal_px else frame.pixels


def _on_epipolar_lines(
    first: NDArray[Any], second: NDArray[Any], limit: float
) -> NDArray[np.bool_]:
    agrees = np.zeros(len(first), np.bool_)
    (rows,) = np.isfinite(first + second).all(axis=1).nonzero()
    if len(rows) < _FEWEST:
        return agrees
    a, b = first[rows], second[rows]
    if (fits := _nearly_all_on_lines(a, b, limit)) is not None:
        agrees[rows] = fits
        return agrees
    options = cv2.UsacParams()
    options.threshold, options.maxIterations = limit, _RANSAC_STEPS
    options.loIterations = _REFINING_STEPS
    mask = _inliers_of(cv2.findFundamentalMat, a, b, options)
    if mask is None or 2 * np.count_nonzero(mask) < len(rows):
        # A camera that has not moved, or sees one plane, has no single fundamental matrix.
        flat = _inliers_of(cv2.findHomography, a, b, options)
        masks = [each for each in (mask, flat) if each is not None]
        mask = max(masks, key=np.count_nonzero, default=None)
    if mask is not None:
        agrees[rows] = mask.ravel() != 0
    return agrees


def _nearly_all_on_lines(
    first: NDArray[Any], second: NDArray[Any], limit: float
) -> NDArray[np.bool_] | None:
    """Least squares take a tenth of RANSAC's time, and do if there are many matches, few wrong."""
    kept: NDArray[np.bool_] = np.ones(len(first), np.bool_)
    for widening in _WIDENINGS:
        if np.count_nonzero(kept) < _MANY:
            return None
        if (matrix := cv2.findFundamentalMat(first[kept], second[kept], cv2.FM_8POINT)[0]) is None:
            return None
        kept = kernels.matching.epipolar_errors(matrix, first, second) <= widening * limit
    return kept if kept.mean() >= _NEARLY_ALL else None


def _inliers_of(fit: Callable[..., Any], *arguments: object) -> Any:
    try:
        return fit(*arguments)[1]
    except cv2.error:  # on points that have not moved at all
        return None
