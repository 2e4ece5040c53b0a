"""Metric odometry at two rates: a pose for every frame, and the window for every keyframe."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.poses import Pose, invert
from trt_frontend.imaging.depth.interpolation import inverse_depths_at
from trt_frontend.odometry.estimate import Estimate
from trt_frontend.odometry.frame import RigFrame
from trt_frontend.odometry.fusion import Fusion
from trt_frontend.odometry.ground.wheels import Wheels
from trt_frontend.odometry.locating.fit import Fit
from trt_frontend.odometry.measuring import Seen, measure
from trt_frontend.odometry.prediction import Course, Prediction
from trt_frontend.odometry.search.association import Associator
from trt_frontend.odometry.search.finder import Finder, Finding
from trt_frontend.odometry.search.outcome import FrameTracks, public_tracks
from trt_frontend.odometry.trail import Trail
from trt_frontend.odometry.window.adjustment import Adjustment
from trt_frontend.odometry.window.drift import Drift
from trt_frontend.odometry.window.landmarks import Landmarks
from trt_frontend.odometry.window.noise import Noise
from trt_frontend.odometry.window.selection import (
    INTERVAL_NS,
    SHORT_INTERVAL_NS,
    is_due,
    share_left,
)
from trt_frontend.odometry.window.two_views import first_motion
from trt_frontend.odometry.window.window import Window
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.table import TrackTable

_LONGEST_CARRY_NS = 5 * 10**9  # by the IMU alone
_SHARE_FOR_FIRST_MOTION = 0.5
_FIRST_VELOCITY_ROUNDS = 2
_INLIERS_TO_GO_ON = 6  # times `min_inliers`, for frames to do without a keyframe's new landmarks

Outcome = tuple[Seen | None, Estimate | None]
"""A frame's tracks, unless a GPU has them, and its pose."""
Announce = Callable[[Estimate], None]


@dataclass(eq=False)
class Map:
    """A window, and its newest keyframe's `drift`, which is None until it has a place in odom."""

    window: Window
    drift: Drift | None
    is_metric: bool


class Odometry:
    """When tracks are lost, a new map starts at once, and the `_former` one is searched meanwhile.

    Whichever gives a pose first goes on. `_course` follows the present map, even while that has no
    place in odom. `trail` is None until there has been a pose.
    """

    def __init__(self, associator: Associator) -> None:
        self._associator, self._thread = associator, ThreadPoolExecutor(1, "adjustment")
        self.reset()

    def reset(self) -> None:
        self._associator.reset()
        self.fusion, self.wheels = Fusion(), Wheels()
        self._adjustment: Adjustment | None = None
        self._served = 0  # frames since the newest keyframe
        self._was_plain = False  # the last frame's `Finding`
        self.trail: Trail | None = None
        self._map: Map | None = None
        self._former: Map | None = None
        self._course, self._seen_ns, self._noise = Course(0, np.eye(4)), 0, Noise(1.0)

    def update(
        self, frame: RigFrame, options: TrackerParameters, announce: Announce, full_stereo: bool
    ) -> Outcome:
        """An estimate that is known before a frame's work is done goes to `announce` at once.

        Call `tracks` after it.
        """
        is_other_rig = self._map and len(self._map.window.rig) != len(frame.rig)
        if self._adjustment and (
            not self._adjustment.earlier or is_other_rig or frame.has_late_views
        ):
            self._take_up_adjustment()
        if is_other_rig:
            self._map = self._former = self.fusion.state = None
        if not self._map:
            self._course = Course(frame.stamp_ns, self._course.pose)
        return self._track(*self._finder(frame.moving(self._course.velocity), options), announce)

    def tracks(
        self, frame: RigFrame, seen: Seen | None, options: TrackerParameters, full_stereo: bool
    ) -> FrameTracks:
        """With `full_stereo`, add the second camera's view, which only keyframes need for the pose.

        Without it, the landmarks give the ranges that the frame does not.
        """
        assert seen is not None
        here, pose = self._map, self._course.pose
        if full_stereo and here and not any(seen.borrowed):
            seen = self._associator.share(frame, seen, pose, here.window.landmarks, options)

        def inverse_ranges(index: int, table: TrackTable) -> Array:
            if index == 0 and frame.depth is not None:
                return np.asarray(
                    inverse_depths_at(frame.depth, table.pixels) * table.bearings[:, 2]
                )
            if full_stereo or not (here and here.is_metric):
                return np.full(len(table), np.nan)
            return here.window.landmarks.inverse_ranges(table.labels, pose @ frame.mounts[index])

        found = public_tracks(seen, frame.pairs(), options, inverse_ranges)
        return FrameTracks(len(seen.own[0] or ()), lambda: found)

    def _track(self, finder: Finder, by_wheels: Prediction | None, announce: Announce) -> Outcome:
        frame, options = finder.frame, finder.options
        flowed = finder.flow(self._map.window, self._course.pose) if self._map else None
        found = None
        if self._adjustment and self._map:
            if flowed and self._served < self._adjustment.frames:
                found = finder.if_enough(self._map.window, flowed)
            if not found:
                self._take_up_adjustment()
                finder, by_wheels = self._finder(frame, options)
        found = found or self._find(finder, flowed)
        self._was_plain = bool(found and found.is_plain)
        if found and found.fit.inliers >= options.min_inliers:
            if frame.has_late_views:
                finder, found = self._place_late_views(finder, found)
            if by_wheels:
                self.wheels.check(self._course, by_wheels.pose, frame.stamp_ns, found.fit.pose)
            seen, estimate = self._advance(finder, found, announce)
        else:
            seen, estimate = self._go_on_blind(finder, found)
        return self._associator.keep(frame, seen, options), estimate

    def _take_up_adjustment(self) -> None:
        adjustment, here, self._adjustment = self._adjustment, self._map, None
        assert adjustment
        assert here
        here.window = window = adjustment.result()
        pose = adjustment.corrected(self._course.pose) if self._served else window.pose
        self._course = self._course._replace(pose=pose)
        if here.drift and self.trail:
            self.trail.correct(self._course.pose, window.newest.has_depth)
            drift = here.drift if self._served else self.trail.drift
            here.drift = drift._replace(pose=window.pose)
        if self.fusion.state and len(window.inertial_keyframes) > 1:
            self.fusion.take_up(window)

    def _finder(
        self, frame: RigFrame, options: TrackerParameters
    ) -> tuple[Finder, Prediction | None]:
        """Also return the wheels' prediction."""
        by_wheels = self.wheels.predict(self._course, frame.stamp_ns) if self.trail else None
        prediction = self._predict(frame.stamp_ns, by_wheels)
        noise = Noise(float(options.max_error_px), self._noise.sigma_px)
        finder = Finder(self._associator, frame, prediction, self.fusion.prior, noise, options)
        return finder, by_wheels

    def _predict(self, stamp_ns: int, by_wheels: Prediction | None) -> Prediction:
        if stamp_ns - self._seen_ns > _LONGEST_CARRY_NS:
            self.fusion.state = None
        by_wheels = None if self.wheels.are_slipping else by_wheels
        return self.fusion.predict(stamp_ns) or by_wheels or self._course.predict(stamp_ns)

    def _find(self, finder: Finder, flowed: Seen | None) -> Finding | None:
        if not self._map:
            return None
        found = finder.follow(self._map.window, self._course.pose, flowed)
        is_settled = self._map.drift and found.fit.inliers >= finder.options.min_inliers
        if self._former and not is_settled and (again := finder.recover(self._former.window)):
            assert self.trail
            self._course = Course(
                self.trail.last.stamp_ns, self.trail.drift.pose, self._course.twist
            )
            self._map, found = self._former, again
        return found

    def _place_late_views(self, finder: Finder, found: Finding) -> tuple[Finder, Finding]:
        """A first keyframe's depths rest on its velocity and it on them: both are found anew."""
        assert self._map
        window, course, stamp_ns = self._map.window, self._course, finder.frame.stamp_ns
        self._place_newest_views(stamp_ns, found.fit.pose)
        is_first = len(window.keyframes) == 1 and window.newest.stamp_ns == course.stamp_ns
        if is_first and course.twist is None and (first := self._associator.last_frame):
            seen = Seen(window.newest.tracks, [None] * len(first.rig))
            for _ in range(_FIRST_VELOCITY_ROUNDS):
                twist = course.to(stamp_ns, found.fit.pose).velocity
                first, window = first.moving(twist), Window(first, window)
                again = self._associator.renew(
                    first, seen, course.pose, window.landmarks, finder.options
                )
                window.add(first, course.pose, measure(first, again, finder.options), again.own)
                window.adjust(finder.noise, rounds=2)
                moving = finder._replace(frame=finder.frame.moving(twist))
                better = moving.follow(window, course.pose, moving.flow(window, course.pose))
                if better.fit.inliers >= finder.options.min_inliers:
                    self._map.window, finder, found = window, moving, better
        return finder, found

    def _place_newest_views(self, stamp_ns: int, pose: Pose) -> None:
        """The frame after a keyframe shows how fast that moved, and so where its views were."""
        assert self._map
        window, course = self._map.window, self._course
        if window.newest.stamp_ns == course.stamp_ns and course.twist is not None:
            window.set_velocity((course.twist + course.to(stamp_ns, pose).velocity) / 2)

    def _advance(
        self, finder: Finder, found: Finding, announce: Announce
    ) -> tuple[Seen, Estimate | None]:
        """The cameras give the pose."""
        assert self._map
        frame, here = finder.frame, self._map
        is_keyframe = (
            (here.is_metric and not here.drift)
            or found.rival is not None
            or self._is_due(
                finder, found.fit, share_left(here.window, found.seen, found.fit.agrees)
            )
        )
        if is_keyframe and (adjustment := self._adjustment):
            self._take_up_adjustment()
            found = finder.in_stereo(here.window, found, adjustment.corrected(found.fit.pose))
        elif is_keyframe:
            found = finder.in_stereo(here.window, found)
        window, fit = here.window, found.fit
        earlier = self._adjustment.earlier if self._adjustment else here.drift
        drift, estimate = self._take_pose(finder, fit, earlier, found.doubt, announce)
        seen, ended = found.seen.split(fit.agrees)
        window.rejected += ended
        if not is_keyframe:
            self._served += 1
            return seen, estimate
        seen = self._add_keyframe(finder, finder.complete(window, seen, fit), fit.pose, drift)
        has_started = not self.fusion.state and self.fusion.start(window, here.is_metric)
        if has_started and not here.is_metric:
            here.is_metric, self._course = True, Course(frame.stamp_ns, window.pose)
        if here.is_metric and not drift:
            self._adjust_now(rounds=3)
            return seen, self._place(frame, fit.inliers)
        is_plain = frame.has_depth and not (frame.has_late_views or self.fusion.is_wanted)
        is_rich = fit.inliers >= _INLIERS_TO_GO_ON * finder.options.min_inliers
        self._start_adjustment(finder, earlier if is_plain and is_rich else None)
        return seen, estimate

    def _take_pose(
        self, finder: Finder, fit: Fit, earlier: Drift | None, doubt: Array, announce: Announce
    ) -> tuple[Drift | None, Estimate | None]:
        """`earlier` is the drift of the keyframe that it was fitted to, if that has a place."""
        assert self._map
        stamp_ns, here, estimate = finder.frame.stamp_ns, self._map, None
        if (drift := earlier and earlier.measured(fit, here.window, doubt)) and self.trail:
            estimate = self.trail.extend(stamp_ns, drift, fit.inliers, fit.covariance, doubt)
            announce(estimate)
            self._former = None
        self._course = self._course.to(stamp_ns, fit.pose)
        self._seen_ns, self._noise = stamp_ns, finder.noise.after(fit.noise_px)
        self.fusion.correct(fit)
        will_move = here.is_metric and not here.drift
        self.fusion.observe(stamp_ns, None if will_move else fit.pose, here.is_metric)
        return drift, estimate

    def _is_due(self, finder: Finder, fit: Fit, share: float) -> bool:
        assert self._map
        longest_ns = INTERVAL_NS if self._map.is_metric else SHORT_INTERVAL_NS
        times = self._course.stamp_ns, longest_ns if self.fusion.is_wanted else None
        return is_due(self._map.window, finder.frame, share, fit, *times, finder.options)

    def _go_on_blind(self, finder: Finder, found: Finding | None) -> tuple[Seen, Estimate | None]:
        """Too few landmarks with depth are seen. The IMU or the wheels may still give a pose."""
        frame, options, old = finder.frame, finder.options, self._map
        guess = finder.prediction.made_definite()
        self.fusion.observe(frame.stamp_ns, None, True)
        drift = None
        if guess.is_measured and old and old.drift and self.trail:
            drift = self.trail.drift.moved(guess.pose, guess.covariance, guess.sensitivity)
        last_ns, course = self._course.stamp_ns, self._course.to(frame.stamp_ns, guess.pose)
        self._course = course if drift else course._replace(twist=self._course.twist)

        if old and found and self.fusion.state and found.fit.tracked >= 2 * options.min_inliers:
            # One camera gets depth only as it moves, which the IMU measures meanwhile.
            seen = found.seen.keep(found.fit.agrees)
            share = share_left(old.window, found.seen, found.fit.agrees)
            if is_due(old.window, frame, share, found.fit, last_ns, SHORT_INTERVAL_NS, options):
                seen = self._add_keyframe(finder, seen, found.fit.pose, drift)
                self._start_adjustment(finder)
        else:
            seen = self._start_over(finder, finder.unposed(found), drift)
            if not self.trail and self._map and self._map.is_metric:
                count = int(np.count_nonzero(self._map.window.landmarks.has_depth))
                return seen, self._place(frame, count) if count >= options.min_inliers else None
        if not (drift and self.trail):
            return seen, None
        return seen, self.trail.extend(frame.stamp_ns, drift, 0, np.zeros((6, 6)), guess.covariance)

    def _start_over(self, finder: Finder, seen: Seen, drift: Drift | None) -> Seen:
        """Start a new map here. One with no depth goes on until its camera has moved enough."""
        frame, options, old, pose = finder.frame, finder.options, self._map, finder.prediction.pose
        if not (old or frame.has_depth or (self.fusion.is_wanted and frame.calibrated())):
            return self._associator.renew(frame, seen, pose, Landmarks.none(), options)
        is_waiting = (
            old and not (old.is_metric or frame.has_depth) and len(old.window.keyframes) == 1
        )
        if old and is_waiting and share_left(old.window, seen) > _SHARE_FOR_FIRST_MOTION:
            moved = first_motion(
                old.window, frame, measure(frame, seen, options), options.max_error_px
            )
            if moved is None:
                return seen
            self._course, pose = Course(frame.stamp_ns, moved), moved
        else:
            self._former = self._former or (old if old and old.drift else None)
            window = Window(frame, old.window if old else None)
            for picture in filter(None, frame.pictures if frame.has_late_views else ()):
                picture.prepare_for_later()  # for `_place_late_views`
            self._map = Map(window, drift, frame.has_depth or drift is not None)
        seen = self._add_keyframe(finder, seen, pose, drift)
        self._adjust_now(rounds=2)
        return seen

    def _add_keyframe(self, finder: Finder, seen: Seen, pose: Pose, drift: Drift | None) -> Seen:
        assert self._map
        frame, window = finder.frame.moving(self._course.velocity), self._map.window
        seen = self._associator.renew(frame, seen, pose, window.landmarks, finder.options)
        window.add(frame, pose, measure(frame, seen, finder.options), seen.own)
        self._map.drift = drift
        self._rid_of_unused_imu()
        return seen

    def _rid_of_unused_imu(self) -> None:
        for each in self._map, self._former:
            if each and not self.fusion.state:
                each.window.drop_imu()

    def _start_adjustment(self, finder: Finder, earlier: Drift | None = None) -> None:
        assert self._map
        self.fusion.attach(self._map.window)
        served, self._served = self._served + 1, 0
        self._adjustment = Adjustment(self._map.window, self._noise, self._thread, earlier, served)

    def _adjust_now(self, rounds: int) -> None:
        assert self._map
        self.fusion.attach(self._map.window)
        self._map.window.adjust(self._noise, rounds)
        self._adjustment, self._served = Adjustment(self._map.window, self._noise, None), 0

    def _place(self, frame: RigFrame, inliers: int) -> Estimate:
        """Put the present map's newest keyframe at the origin, or where the last pose was."""
        assert self._map
        window = self._map.window
        self.trail = trail = Trail(frame.stamp_ns, window, inliers, self.trail)
        window.transform(trail.drift.pose @ invert(window.pose))
        if self.fusion.state:
            self.fusion.take_up(window)
        self._course = self._course._replace(pose=trail.drift.pose)
        self._map.drift, self._former, self._seen_ns = trail.drift, None, frame.stamp_ns
        return trail.last
