"""Follows a rig's tracks through time and across its cameras, from where a pose puts them."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief
from trt_frontend.features.matching import Matcher
from trt_frontend.geometry.poses import Pose
from trt_frontend.odometry.frame import RigFrame, layout_of
from trt_frontend.odometry.measuring import Seen
from trt_frontend.odometry.motion import epipolar_agreement
from trt_frontend.odometry.search import aiming
from trt_frontend.odometry.search.sharing import Sharer
from trt_frontend.odometry.window.landmarks import Landmarks
from trt_frontend.odometry.window.window import Window
from trt_frontend.tracking import renewal
from trt_frontend.tracking.describing import describe_anew
from trt_frontend.tracking.flow.method import Flow, Points, Searches
from trt_frontend.tracking.following import can_flow, follow, moved
from trt_frontend.tracking.labels import enter, new_index, row_in
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.picture import Picture
from trt_frontend.tracking.table import NO_ID, TrackTable
from trt_frontend.tracking.transfer import extrapolate

# A camera starts no tracks of its own while it sees this share of what it could in others' tracks.
_COVERED = 0.5
# Where a track has failed, on a moving car or a reflection, a new one would too. So none starts
# there for this many frames.
BLOCKED_FRAMES = 10
_VERIFY_RADIUS_PX = 3.0
SURE_LIKENESS = 0.85


@dataclass
class Names:
    """The next track's id, and the next landmark's label."""

    id: int = 0
    label: int = 0


def starts_tracks(camera: int, borrowed: int, most: int, options: TrackerParameters) -> bool:
    """`most` is the greatest number of any camera's own tracks."""
    return not camera or borrowed < _COVERED * min(options.max_tracks, max(most, 100))


class Associator:
    """`last` has each camera's tracks in `last_frame`. Only `keep` changes them."""

    def __init__(self, matcher: Matcher, flow: Flow) -> None:
        self.matcher, self.flow = matcher, flow
        self.names = Names()
        self.reset()

    def reset(self) -> None:
        self.last: dict[int, TrackTable] = {}
        self.last_frame: RigFrame | None = None
        self._interval_ns = 0
        self.failures: deque[dict[int, Points]] = deque(maxlen=BLOCKED_FRAMES)

    def labels(self) -> NDArray[np.int64]:
        return Seen(list(self.last.values()), []).labels()

    def follow(
        self,
        frame: RigFrame,
        poses: tuple[Pose, Pose] | None,
        landmarks: Landmarks,
        radius_px: float | None,
    ) -> Seen:
        """Continue the tracks. `poses` are the body's last and its present one, if known.

        Descriptors are sought within `radius_px`. None needs `can_flow`, and no features.
        """
        own: list[TrackTable | None] = [None] * len(frame.pictures)
        aimed: dict[int, tuple[TrackTable, Picture, Searches]] = {}
        for index, picture in enumerate(frame.pictures):
            if picture and (last := self._continued(index, picture)):
                aimed[index] = last, picture, self._aim(frame, index, poses, landmarks)
            elif picture:
                own[index] = TrackTable.empty(picture)
        if not radius_px:
            self.flow.track(
                [(each, picture.start_pyramid()) for _, picture, each in aimed.values()]
            )
        for index, search in aimed.items():
            own[index] = (
                follow(self.matcher, self.flow, *search, radius_px)
                if radius_px
                else moved(*search)[0]
            )
        return Seen(own, [None] * len(own))

    def _aim(
        self, frame: RigFrame, index: int, poses: tuple[Pose, Pose] | None, landmarks: Landmarks
    ) -> Searches:
        last, picture = self.last[index], frame.pictures[index]
        assert picture
        assert self.last_frame
        if poses and picture.view.camera:
            then, now = (poses[0], self.last_frame.mounts[index]), (poses[1], frame.mounts[index])
            return aiming.onwards(last.records, landmarks.known, then, now, picture.lens)
        interval_ns = frame.stamp_ns - self.last_frame.stamp_ns
        pace = interval_ns / self._interval_ns if self._interval_ns else 1.0
        return extrapolate(last.records, min(pace, 10.0))

    def can_flow(self, frame: RigFrame) -> bool:
        """Whether every camera that has tracks to continue had an image, and has one now."""
        for index in self.last:
            assert self.last_frame
            if index < len(frame.pictures) and (picture := frame.pictures[index]):
                then = self.last_frame.pictures[index]
                if not (picture.has_image and then and then.has_image):
                    return False
        return True

    def find_again(
        self, frame: RigFrame, seen: Seen, window: Window, pose: Pose, radius_px: float | None
    ) -> Seen:
        """Return tracks for the landmarks that have none, from every camera.

        With no `radius_px`, the pose is known. Then only sure matches count, of landmarks that have
        not strayed before, and a stereo partner would add next to nothing.
        """
        own = [TrackTable.empty(each) if each else None for each in frame.pictures]
        partners, has = layout_of(frame.rig).partners, list(map(bool, seen.own))
        skipped = [seen.labels(), *([] if radius_px else window.rejected)]
        views = (window.poses[:, None] @ window.mounts).reshape(-1, 4, 4)
        for index, picture, _ in frame.calibrated():
            old = window.sightings.get(picture.kind.comparable)
            if not old or (not radius_px and any(has[each] for each in partners.get(index, ()))):
                continue
            where = window.landmarks.known, pose @ frame.mounts[index], picture.lens
            searches, rows = aiming.at_lost(old.records, views, np.concatenate(skipped), *where)
            if not len(rows):
                continue
            search = (old := old.take(rows)), picture, searches
            if radius_px or not can_flow(old, picture):
                again = follow(self.matcher, self.flow, *search, radius_px or _VERIFY_RADIUS_PX)
            else:  # each is exactly there, or nowhere
                self.flow.follow(searches, picture.start_pyramid())
                again = moved(*search)[0]
            again = again if radius_px else again.take(again["likeness"] >= SURE_LIKENESS)
            if again:
                own[index], has[index] = again.write(ids=NO_ID, ages=1, steps=0), True
                skipped.append(again.labels)
        return Seen(own, [None] * len(own))

    def share(
        self,
        frame: RigFrame,
        seen: Seen,
        pose: Pose,
        landmarks: Landmarks,
        options: TrackerParameters,
    ) -> Seen:
        """Find in the second camera those of the first one's tracks whose range is known."""
        if pair := frame.pairs().get((0, 1)):
            sharer = Sharer(self.matcher, self.flow, frame, pose, landmarks, options)
            return sharer.share(seen, 0, 1, pair, search=False)
        return seen

    def consistent(self, frame: RigFrame, seen: Seen, options: TrackerParameters) -> Seen:
        """With no pose to judge by, keep the continued tracks that fit an epipolar geometry."""
        own = list(seen.own)
        for index, tracks in enumerate(own):
            if tracks:
                tracks, focal_px = tracks.take(tracks.ids != NO_ID), None
                points = tracks.pixels - tracks["steps"], tracks.pixels
                if camera := frame.rig.cameras[index]:
                    points = camera.rays(points[0])[:, :2], camera.rays(points[1])[:, :2]
                    focal_px = camera.pinhole_matrix[0, 0]
                own[index] = tracks.take(
                    epipolar_agreement(*points, options.max_error_px, focal_px)
                )
        return Seen(own, [None] * len(own))

    def renew(
        self,
        frame: RigFrame,
        seen: Seen,
        pose: Pose,
        landmarks: Landmarks,
        options: TrackerParameters,
    ) -> Seen:
        """Top up each camera's tracks, and look for all of them in the cameras that overlap it."""
        seen, pairs = Seen(list(seen.own), list(seen.borrowed)), frame.pairs()
        sharer = Sharer(self.matcher, self.flow, frame, pose, landmarks, options)
        for index, picture in enumerate(frame.pictures):
            tracks, borrowed = seen.own[index], seen.borrowed[index]
            if not picture or tracks is None:
                continue
            if len(tracks):
                tracks = renewal.reanchored(renewal.thinned(tracks, picture.view, options))
                describe_anew(tracks, picture)
            shared = borrowed.pixels if borrowed else tracks.pixels[:0]
            most = max(len(each) for each in seen.own if each is not None)
            if starts_tracks(index, len(shared), most, options):
                avoid = np.concatenate(
                    [shared, *(each.get(index, shared[:0]) for each in self.failures)]
                )
                count = options.max_tracks - len(tracks) - (len(shared) if index else 0)
                rows, steps = renewal.choose_keypoints(tracks, picture, avoid, count, options)
                labels = self.names.label + np.arange(len(rows))
                self.names.label += len(rows)
                tracks = TrackTable.join([tracks, TrackTable.new(picture, rows, labels, steps)])
            seen.own[index] = self._named(tracks)
            for indices, pair in pairs.items():
                if indices[0] == index:
                    seen = sharer.share(seen, *indices, pair, search=True)
        return seen

    def keep(self, frame: RigFrame, seen: Seen, options: TrackerParameters) -> Seen:
        """Make these the tracks that the next frame continues."""
        failures, own = {}, list(seen.own)
        for index, (picture, tracks) in enumerate(zip(frame.pictures, seen.own, strict=True)):
            if picture and tracks:
                own[index] = self._named(renewal.thinned(tracks, picture.view, options))
                if picture.has_image and (last := self._continued(index, picture)):
                    failed = _places_of_failures(last.records, tracks.records)
                    # If most have failed, the places are not to blame.
                    if 2 * len(failed) <= len(last):
                        failures[index] = failed
        self.failures.append(failures)
        self.last = {index: each for index, each in enumerate(own) if each}
        self.pass_to(frame)
        return Seen(own, seen.borrowed)

    def pass_to(self, frame: RigFrame) -> None:
        self._interval_ns = frame.stamp_ns - self.last_frame.stamp_ns if self.last_frame else 0
        self.last_frame = frame

    def _continued(self, index: int, picture: Picture | None) -> TrackTable | None:
        """Return a camera's last tracks, unless this picture cannot continue them."""
        if not (picture and index in self.last and self.last_frame):
            return None
        then = self.last_frame.pictures[index]
        return self.last[index] if then and then.source == picture.source else None

    def _named(self, tracks: TrackTable) -> TrackTable:
        """Only a table's last tracks can be new."""
        if tracks and tracks.ids[-1] == NO_ID:
            tracks, new = tracks.copy(), np.count_nonzero(tracks.ids == NO_ID)
            tracks.ids[-new:] = np.arange(self.names.id, self.names.id + new)
            self.names.id += int(new)
        return tracks


@brief
def _places_of_failures(last: NDArray[Any], now: NDArray[Any]) -> Points:
    """Return where those of the `last` tracks that have ended would be now."""
    ids, places, count = new_index(len(now)), np.empty((len(last), 2), np.float32), 0
    for track in now:
        enter(ids, track.ids, 0)
    for track in last:
        for i in range(2):
            places[count, i] = track.keypoints[i] + track.steps[i]
        count += row_in(ids, track.ids) < 0
    return places[:count]
