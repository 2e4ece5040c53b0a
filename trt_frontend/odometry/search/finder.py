"""Finds a frame's tracks and pose in one window, trying harder where the prediction fails."""

import math
from typing import NamedTuple

import numpy as np

from trt_frontend.geometry.algebra import Array, distance
from trt_frontend.geometry.poses import Pose
from trt_frontend.odometry.frame import RigFrame, layout_of
from trt_frontend.odometry.locating.fit import Fit, agreement, is_convincing, locate
from trt_frontend.odometry.measuring import Seen, measure
from trt_frontend.odometry.prediction import Prediction
from trt_frontend.odometry.search.association import Associator
from trt_frontend.odometry.search.recovery import ambiguity, relocate
from trt_frontend.odometry.window.landmarks import Landmarks
from trt_frontend.odometry.window.noise import Noise
from trt_frontend.odometry.window.window import Window
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.table import TrackTable

# Flow alone will do while it keeps this share of the tracks.
_ENOUGH_BY_FLOW = 0.65
# With a smaller share of the tracks found, the prediction was probably wrong.
_ENOUGH = 0.5
# Of the tracks that flow then finds, most must agree, or this share be on their own keypoints.
_MOST, _DESCRIBED = 0.7, 0.2
# All tracks may have landed on another copy of a pattern, if that is within so many sigmas of the
# prediction, plus so many times the distance by which it was found to be off.
_RIVAL_SIGMAS, _RIVAL_SURPRISES = 3.0, 4.0
_SHORTEST_REACH_PX = 50.0
NO_DOUBT = np.zeros((6, 6))


class Finding(NamedTuple):
    """`seen` includes the outliers. `rival` is the step to another pose that fits as well.

    It `is_plain` if flow and one fit were all that it took.
    """

    seen: Seen
    fit: Fit
    rival: Array | None = None
    is_plain: bool = False

    @property
    def doubt(self) -> Array:
        """A covariance that covers the rival."""
        return NO_DOUBT if self.rival is None else self.rival[:, None] * self.rival


class Finder(NamedTuple):
    """For one frame. `prior` is the covariance of a prediction that the IMU gave."""

    associator: Associator
    frame: RigFrame
    prediction: Prediction
    prior: Array | None
    noise: Noise
    options: TrackerParameters

    def flow(self, window: Window, last_pose: Pose) -> Seen | None:
        """Continue the last frame's tracks by flow alone, if there are the images for that."""
        if not self.associator.can_flow(self.frame):
            return None
        poses = last_pose, self.prediction.pose
        return self.associator.follow(self.frame, poses, window.landmarks, None)

    def if_enough(self, window: Window, flowed: Seen) -> Finding | None:
        return self._if_enough(window, self._fit(window, flowed, self.prediction.pose))

    def is_plain(self, window: Window, fit: Fit, expected: int) -> bool:
        """For a fit to what flow has found, of the last frame's `expected` tracks with depth."""
        return (
            self._has_share(fit, expected, _ENOUGH_BY_FLOW)
            and is_convincing(fit, self.noise)
            and self._reach_px(window, fit) < _SHORTEST_REACH_PX
        )

    def follow(self, window: Window, last_pose: Pose, flowed: Seen | None) -> Finding:
        """Find the pose from what `flow` gave. If that will not do, descriptors help."""
        associator, guess = self.associator, self.prediction.pose

        def attempt(pose: Pose, wide: bool) -> Finding:
            radius_px = self.options.search_radius_px
            seen = associator.follow(self.frame, (last_pose, pose), window.landmarks, radius_px)
            if wide:
                seen = seen.joined(associator.find_again(self.frame, seen, window, pose, radius_px))
            return self._fit(window, self._shared(window, seen, pose), pose)

        best = flowed and self._fit(window, flowed, guess)
        if best and (enough := self._if_enough(window, best)):
            return enough
        best = max(filter(None, [attempt(guess, wide=False), best]), key=_support)
        if not self._has(window, best, _ENOUGH) and window.landmarks.has_depth.any():
            best = self._vouched(best)
            if best.fit.inliers >= self.options.min_inliers:
                guess = best.fit.pose
            elif (found := self._relocate(window, [*associator.last.values()])) is not None:
                guess = found
            best = max(best, self._vouched(attempt(guess, wide=True)), key=_support)
        return self._checked(window, best, was_lost=False)

    def in_stereo(self, window: Window, found: Finding, moved_to: Pose | None = None) -> Finding:
        """Fit again with the second camera, whose residuals show what the calibration misses.

        If the window was adjusted since the first fit, give the place that this has `moved_to`.
        """
        has_second = (0, 1) in self.frame.pairs() and not any(found.seen.borrowed)
        if moved_to is not None:
            found = found._replace(fit=found.fit._replace(pose=moved_to))
        elif not has_second:
            return found
        seen = self._shared(window, found.seen, found.fit.pose) if has_second else found.seen
        fit = self._fit(window, seen, found.fit.pose, is_near=True).fit
        return Finding(seen, fit, found.rival) if fit.inliers >= self.options.min_inliers else found

    def recover(self, window: Window) -> Finding | None:
        """Find the landmarks of a window that the tracks have lost."""
        nothing = Seen([None] * len(self.frame.pictures), [])
        for by_descriptors in False, True:
            guess = self._relocate(window, []) if by_descriptors else self.prediction.pose
            if guess is not None:
                seen = self.associator.find_again(
                    self.frame, nothing, window, guess, self.options.search_radius_px
                )
                found = self._vouched(self._fit(window, self._shared(window, seen, guess), guess))
                # Twice the inliers, since no earlier frame vouches for these tracks.
                if found.fit.inliers >= 2 * self.options.min_inliers:
                    return self._checked(window, found, was_lost=True)
        return None

    def unposed(self, found: Finding | None) -> Seen:
        """The tracks that go on when there is no pose to judge them by."""
        radius_px = self.options.search_radius_px
        seen = (
            found.seen
            if found
            else self.associator.follow(self.frame, None, Landmarks.none(), radius_px)
        )
        return self.associator.consistent(self.frame, seen, self.options)

    def complete(self, window: Window, seen: Seen, fit: Fit) -> Seen:
        """Add the lost landmarks that are in sight again, and exactly where they belong."""
        more = self.associator.find_again(self.frame, seen, window, fit.pose, None)
        if not any(more.own):
            return seen
        measurements = measure(self.frame, more, self.options)
        more, ended = more.split(
            agreement(window.landmarks, self.frame, measurements, fit, self.noise)
        )
        window.rejected += ended
        return seen.joined(more)

    def _if_enough(self, window: Window, found: Finding) -> Finding | None:
        expected = window.landmarks.count_with_depth(self.associator.labels())
        if self.is_plain(window, found.fit, expected):
            return Finding(found.seen, found.fit, None, True)
        is_enough = self._has_share(found.fit, expected, _ENOUGH_BY_FLOW)
        return self._checked(window, found, was_lost=False) if is_enough else None

    def _has(self, window: Window, found: Finding, share: float) -> bool:
        """Whether this share of the last frame's tracks with depth are inliers."""
        expected = window.landmarks.count_with_depth(self.associator.labels())
        return self._has_share(found.fit, expected, share)

    def _has_share(self, fit: Fit, expected: int, share: float) -> bool:
        return bool(fit.inliers >= max(share * expected, 2 * self.options.min_inliers))

    def _relocate(self, window: Window, recent: list[TrackTable]) -> Pose | None:
        sources = [*recent, *window.sightings.values()]
        return relocate(
            self.associator.matcher, self.frame, sources, window.landmarks, self.options
        )

    def _shared(self, window: Window, seen: Seen, pose: Pose) -> Seen:
        return self.associator.share(self.frame, seen, pose, window.landmarks, self.options)

    def _fit(self, window: Window, seen: Seen, guess: Pose, is_near: bool = False) -> Finding:
        """The cameras speak for themselves where they can, so that the IMU can be checked."""
        landmarks = window.landmarks
        is_weak = landmarks.count_with_depth(seen.labels()) < self.options.min_inliers
        prior = (self.prediction.pose, self.prior) if is_weak else (guess, None)
        measurements = measure(self.frame, seen, self.options)
        fit = locate(
            landmarks, self.frame, measurements, *prior, self.noise, is_near=is_near and not is_weak
        )
        return Finding(seen, fit)

    def _vouched(self, found: Finding) -> Finding:
        """Flow finds some corner near any guess. So a fit to few tracks needs more evidence."""
        seen, fit = found.seen, found.fit
        count = sum(
            np.count_nonzero(each["is_described"]) for each in seen.keep(fit.agrees).own if each
        )
        most_agree = fit.inliers >= max(_MOST * fit.tried, 2 * self.options.min_inliers)
        if most_agree or count >= max(self.options.min_inliers, _DESCRIBED * fit.inliers):
            return found
        return Finding(seen, fit._replace(inliers=0, tracked=0, support=0.0))

    def _checked(self, window: Window, found: Finding, was_lost: bool) -> Finding:
        """Look for a rival, as far away as the prediction leaves room for one."""
        seen, fit = found.seen, found.fit
        reach_px = np.inf if was_lost and self.prior is None else self._reach_px(window, fit)
        if fit.inliers < self.options.min_inliers or reach_px < _SHORTEST_REACH_PX:
            return found
        where = seen.keep(fit.agrees), fit.pose, reach_px, window.landmarks
        return Finding(
            seen, fit, ambiguity(self.associator.matcher, self.frame, *where, self.options)
        )

    def _reach_px(self, window: Window, fit: Fit) -> float:
        covariance = self.prediction.covariance if self.prior is None else self.prior
        reach_m = _RIVAL_SIGMAS * math.sqrt(sum(covariance.diagonal().tolist()[:3]) / 3)
        reach_m += _RIVAL_SURPRISES * distance(fit.pose, self.prediction.pose)
        return reach_m * window.median_inverse_range * layout_of(self.frame.rig).focal_px


def _support(found: Finding) -> float:
    return found.fit.support
