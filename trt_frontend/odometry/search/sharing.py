"""Finds one camera's tracks in another that overlaps it, which gives them depth."""

from typing import NamedTuple

import numpy as np

from trt_frontend.features.matching import Matcher
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.stereo import StereoPair, is_inside
from trt_frontend.odometry.frame import RigFrame
from trt_frontend.odometry.measuring import Seen, pixel_noise
from trt_frontend.odometry.search import aiming
from trt_frontend.odometry.window.landmarks import Landmarks
from trt_frontend.tracking import stereo
from trt_frontend.tracking.flow.method import Flow
from trt_frontend.tracking.labels import Labels, are_among
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.table import TrackTable

# A range is known well enough to start flow from if it is within this many pixels of disparity.
RANGE_KNOWN_PX = 2.0
# Some tracks find a match by chance, even in swapped images. Under this share, none is believed.
LEAST_SHARE = 0.2


class Sharer(NamedTuple):
    """For one frame, whose body is at about `pose`."""

    matcher: Matcher
    flow: Flow
    frame: RigFrame
    pose: Pose
    landmarks: Landmarks
    options: TrackerParameters

    def share(self, seen: Seen, first: int, second: int, pair: StereoPair, search: bool) -> Seen:
        """Without `search`, flow looks only for the tracks whose range is known."""
        tracks = seen.own[first]
        if not tracks:
            return seen
        had = Seen([seen.own[second], seen.borrowed[second]], []).labels()
        found = self._match(tracks, had, (first, second), pair, search)
        if search and self._is_chance(tracks, len(found), had, pair):
            return seen
        borrowed = list(seen.borrowed)
        before = borrowed[second]
        borrowed[second] = TrackTable.join([before, found]) if before else found
        return Seen(seen.own, borrowed)

    @staticmethod
    def _is_chance(tracks: TrackTable, found: int, had: Labels, pair: StereoPair) -> bool:
        count = found + np.count_nonzero(are_among(tracks.labels, had))
        if count >= LEAST_SHARE * len(tracks):
            return False
        far = pair.second.project(tracks.bearings @ pair.first_from_second[:3, :3])
        return bool(count < LEAST_SHARE * is_inside(pair.second, far).sum())

    def _match(
        self,
        tracks: TrackTable,
        had: Labels,
        cameras: tuple[int, int],
        pair: StereoPair,
        search: bool,
    ) -> TrackTable:
        source, partner = self.frame.pictures[cameras[0]], self.frame.pictures[cameras[1]]
        assert source
        assert partner
        by_flow, options = source.has_image and partner.has_image, self.options
        if by_flow:
            partner.start_pyramid()
        where = self.landmarks.known, self.pose @ self.frame.mounts[cameras[0]]
        largest_sigma = RANGE_KNOWN_PX / (pair.focal_px * pair.baseline_m)
        rows, inverse, unknown = aiming.across(tracks.records, had, *where, largest_sigma)
        if not (tracks := tracks if len(rows) == len(tracks) else tracks.take(rows)):
            return tracks
        sought = (source, partner), options.min_depth_m
        if by_flow:
            if search and len(unknown):
                new = tracks.records.take(unknown)
                inverse[unknown] = stereo.search_ranges(self.flow, pair, new, *sought)
            searches = stereo.by_flow(self.flow, pair, tracks, partner, inverse)
        else:
            searches = stereo.by_descriptor(self.matcher, pair, tracks, *sought)
        limits_px = options.max_error_px * pixel_noise(tracks, by_flow)
        return stereo.possible(pair, tracks, partner, searches, limits_px, options.min_depth_m)
