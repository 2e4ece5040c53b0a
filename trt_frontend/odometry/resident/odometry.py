"""The odometry on a GPU, where tracks and landmarks stay for as long as flow alone finds the pose.

A frame that needs more, such as descriptors or RANSAC, brings them back, and goes the host's way.
"""

from dataclasses import dataclass

from trt_frontend.odometry.estimate import Estimate
from trt_frontend.odometry.estimator import Announce, Odometry, Outcome
from trt_frontend.odometry.frame import RigFrame
from trt_frontend.odometry.locating.fit import Fit, is_convincing
from trt_frontend.odometry.measuring import Seen
from trt_frontend.odometry.prediction import Prediction
from trt_frontend.odometry.resident import handover
from trt_frontend.odometry.resident.residence import Residence, Residences, kind_of
from trt_frontend.odometry.search.association import Associator
from trt_frontend.odometry.search.finder import NO_DOUBT, Finder
from trt_frontend.odometry.search.outcome import FrameTracks
from trt_frontend.odometry.window.adjustment import Adjustment
from trt_frontend.odometry.window.drift import Drift
from trt_frontend.odometry.window.window import Window
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.picture import Kind


@dataclass
class _Stay:
    """The `window` and the associator are out of date, in all that the `residence` has."""

    residence: Residence
    window: Window
    kind: Kind
    frames: int = 0


class ResidentOdometry(Odometry):
    def __init__(self, associator: Associator, residences: Residences) -> None:
        self._residences = residences
        self._stay: _Stay | None = None
        super().__init__(associator)

    def reset(self) -> None:
        if self._stay:
            self._stay.residence.adjuster.forget()
        super().reset()
        self._stay, self._is_unadjusted = None, False
        self._was_brief = False  # the last stay: then only a plain frame leads to the next

    def update(
        self, frame: RigFrame, options: TrackerParameters, announce: Announce, full_stereo: bool
    ) -> Outcome:
        self._full_stereo = full_stereo
        if stay := self._stay:
            stay.residence.adjuster.wait()
            stay.residence.steps.number += 1
            if not self._suits(stay, frame, options):
                self._leave(stay)
        outcome = super().update(frame, options, announce, full_stereo)
        if not self._stay and (self._is_unadjusted or self._residence(frame, options)):
            self._enter(options)
        return outcome

    def tracks(
        self, frame: RigFrame, seen: Seen | None, options: TrackerParameters, full_stereo: bool
    ) -> FrameTracks:
        if seen is not None:
            return super().tracks(frame, seen, options, full_stereo)
        assert self._stay
        residence, is_keyframe = self._stay.residence, not self._served
        residence.steps.frame = frame
        if full_stereo and not is_keyframe:
            residence.keyframes.lend(residence.steps.plans.stereo, self._course.pose)
        snapshot = residence.snapshot(is_written=not is_keyframe)
        residence.steps.end(is_keyframe)
        return FrameTracks(snapshot.counts[0], snapshot)

    def _track(self, finder: Finder, by_wheels: Prediction | None, announce: Announce) -> Outcome:
        if stay := self._stay:
            if estimate := self._track_on_device(stay, finder, by_wheels, announce):
                return None, estimate
            self._leave(stay)
        return super()._track(finder, by_wheels, announce)

    def _track_on_device(
        self, stay: _Stay, finder: Finder, by_wheels: Prediction | None, announce: Announce
    ) -> Estimate | None:
        """As `_advance`. With None, the host has to take the frame, and nothing has changed."""
        assert self._map
        assert self._associator.last_frame
        residence, window, frame = stay.residence, stay.window, finder.frame
        steps, report, options = residence.steps, residence.steps.report, finder.options
        steps.begin(
            frame, finder.noise, options, residence.snapshots.begin(), not self._full_stereo
        )
        last = self._course.pose, self._associator.last_frame
        first = fit = residence.follow(finder.prediction.pose, *last, residence.adjuster.finish)
        if not finder.is_plain(window, fit, int(report["expected"])):
            return None
        share = int(report["left"]) / max(window.newest.count, 1)
        if is_keyframe := self._is_due(finder, fit, share):
            if not handover.has_room(residence.sizes, int(report["landmarks"])):
                return None
            if residence.keyframes.lend(steps.plans.refit, fit.pose):
                fit = steps.fit()
                if fit.inliers < options.min_inliers or not is_convincing(fit, finder.noise):
                    return None
        if frame.has_late_views:
            self._place_newest_views(frame.stamp_ns, first.pose)
        if by_wheels:
            self.wheels.check(self._course, by_wheels.pose, frame.stamp_ns, first.pose)
        drift, estimate = self._take_pose(finder, fit, self._map.drift, NO_DOUBT, announce)
        if is_keyframe:
            self._add_keyframe_on_device(stay, fit, drift)
        else:
            self._served += 1
        self._associator.pass_to(frame)
        stay.frames += 1
        return estimate

    def _add_keyframe_on_device(self, stay: _Stay, fit: Fit, drift: Drift | None) -> None:
        residence, window, steps = stay.residence, stay.window, stay.residence.steps
        count = len(window.keyframes)

        def prepare() -> None:
            window.add_pose(steps.frame, fit.pose)
            self._rid_of_unused_imu()
            if not self.fusion.state:
                self.fusion.start(window, is_metric=True)
            self.fusion.attach(window)
            residence.adjuster.prepare(window, self._noise)

        residence.keyframes.find_again(window, fit.pose)
        steps.frame = steps.frame.moving(self._course.velocity)
        try:
            residence.keyframes.renew(fit.pose, self._associator.names, prepare)
        except BaseException:  # such as an extractor's
            del window.keyframes[count:]
            raise
        counts = steps.counts()
        window.newest.count = sum(counts)
        window.newest.measured = sum(counts) + sum(steps.report["borrowed"].tolist())
        if steps.frame.depth is not None:
            steps.sample_depth(counts[0])
        residence.adjuster.start(fit.pose, adds_keyframe=True)
        assert self._map
        self._map.drift = drift
        self._adjustment, self._served = Adjustment(window, self._noise, None), 0

    def _start_adjustment(self, finder: Finder, earlier: Drift | None = None) -> None:
        if self._residence(finder.frame, finder.options):
            self._is_unadjusted = True
        else:
            super()._start_adjustment(finder, earlier)

    def _residence(self, frame: RigFrame, options: TrackerParameters) -> Residence | None:
        """Return one, if the frames after this one of the host's are likely to suit it."""
        here = self._map
        if not (here and here.drift and here.is_metric and self._seen_ns == frame.stamp_ns):
            return None
        kind = kind_of(frame)
        if not kind or set(here.window.sightings) - {kind.comparable}:
            return None
        residence = self._residences.for_rig(
            frame.rig, kind, options
        )  # so made with the first pose
        if self._former or self._course.twist is None or (self._was_brief and not self._was_plain):
            return None
        return (
            residence
            if residence and handover.fits(residence.sizes, here.window, self._associator)
            else None
        )

    def _suits(self, stay: _Stay, frame: RigFrame, options: TrackerParameters) -> bool:
        last = self._associator.last_frame
        assert last
        if frame.rig is not last.rig or options.max_tracks != stay.residence.sizes.room:
            return False
        if kind_of(frame) != stay.kind:
            return False
        for picture, count in zip(
            frame.pictures, stay.residence.steps.counts(is_next=False), strict=False
        ):
            if count and not picture:
                return False
            if count and picture:
                picture.start_pyramid()
        return True

    def _enter(self, options: TrackerParameters) -> None:
        frame, is_unadjusted, self._is_unadjusted = (
            self._associator.last_frame,
            self._is_unadjusted,
            False,
        )
        assert self._map
        assert frame
        if self._adjustment:
            self._take_up_adjustment()
        window, kind = self._map.window, kind_of(frame)
        if not (kind and (residence := self._residence(frame, options))):
            if is_unadjusted:
                self._adjust_now(rounds=1)
            return
        steps, adjuster = residence.steps, residence.adjuster
        adjuster.pyramids = residence.handover.upload(window, self._associator, kind)
        self._stay, window.sightings = _Stay(residence, window, kind), {}
        self._associator.last = {}
        if is_unadjusted:
            steps.number += 1
            steps.begin(frame, self._noise, options, 0, False)
            self.fusion.attach(window)
            adjuster.prepare(window, self._noise)
            adjuster.start(window.pose, adds_keyframe=False)
            self._adjustment, self._served = Adjustment(window, self._noise, None), 0
        steps.end(is_keyframe=True)

    def _leave(self, stay: _Stay) -> None:
        adjuster, last = stay.residence.adjuster, self._associator.last_frame
        assert last
        adjuster.finish()
        pyramids = {
            each.pyramid.key: each.pyramid for each in last.pictures if each and each.pyramid
        }
        stay.residence.handover.download(
            stay.window, self._associator, stay.kind, adjuster.pyramids | pyramids
        )
        adjuster.forget()
        self._stay, self._was_brief = None, not stay.frames
