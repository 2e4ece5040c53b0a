"""Finds tracks in a new image, by their descriptors and by optical flow."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief
from trt_frontend.features.matching import Matcher, Regions
from trt_frontend.results import Features, Matches
from trt_frontend.tracking.describing import SAME_POINT_PX, describe
from trt_frontend.tracking.flow.method import Flow, Points, Searches
from trt_frontend.tracking.lens import Lens, set_fan
from trt_frontend.tracking.median import median
from trt_frontend.tracking.observation import octave_scales
from trt_frontend.tracking.picture import Picture
from trt_frontend.tracking.table import TRACK, TrackTable

_RATIO = 0.9
# With fewer matches than this share of the tracks, the camera did not move as expected.
_FEW = 0.25


def follow(
    matcher: Matcher,
    flow: Flow,
    tracks: TrackTable,
    picture: Picture,
    searches: Searches,
    radius_px: float,
) -> TrackTable:
    """Return the tracks that are found, given a search for each.

    Descriptors are sought within `radius_px` of `likely`. They guide flow, or stand in for it.
    """
    features, expected = picture.view.features, searches["likely"].copy()
    windows = Regions.windows(expected, features.keypoints, radius_px)
    matches = match_tracks(matcher, tracks, features, windows)
    if len(matches) < _FEW * len(tracks) and radius_px > SAME_POINT_PX:
        matches = max(matches, match_tracks(matcher, tracks, features), key=len)
    matched = features.keypoints.take(matches.second, axis=0)
    keypoints = np.full(len(tracks), -1, np.intp)
    keypoints[matches.first] = matches.second

    if can_flow(tracks, picture):
        expected += median(matched - expected.take(matches.first, axis=0))
        searches["likely"] = expected
        searches["rough"] = placed(expected, matches, matched)
        flow.track([(searches, picture.start_pyramid())])
        gaps = np.hypot(*(searches["found"][matches.first] - matched).T)
        is_apart = gaps > SAME_POINT_PX * octave_scales(features)[matches.second]
        keypoints[matches.first[is_apart]] = -1
    else:
        settle_at(searches, placed(np.full_like(expected, np.nan), matches, matched))
    new, rows = moved(tracks, picture, searches)
    describe(new, picture, keypoints[rows])
    return new


def settle_at(searches: Searches, points: Points) -> None:
    """Give searches results that flow did not find."""
    searches["found"], searches["found_warp"] = points, searches["last_warp"]
    searches["correlation"], searches["spread"] = -1, 0


def can_flow(tracks: TrackTable, picture: Picture) -> bool:
    return bool(picture.has_image and len(tracks) and _have_images(tracks.records))


def moved(
    tracks: TrackTable, picture: Picture, searches: Searches
) -> tuple[TrackTable, NDArray[np.intp]]:
    """Return the tracks that were found, and their rows. They hold no pyramid but their own."""
    key = picture.start_pyramid()
    records, rows, anchors = _moved(tracks.records, searches, picture.lens, key)
    pyramids = {each: tracks.pyramids[each] for each in anchors.tolist()}
    pyramids[key] = picture.pyramid
    return TrackTable(records, tracks.descriptors.take(rows, axis=0), tracks.kind, pyramids), rows


@brief
def _have_images(records: NDArray[Any]) -> bool:
    count = 0
    for track in records:
        count += track.images != 0
    return count == len(records)


@brief
def _moved(
    old: NDArray[Any], searches: Searches, lens: Lens, key: int
) -> tuple[NDArray[Any], NDArray[np.intp], NDArray[np.int64]]:
    records, rows, count = np.empty(len(old), TRACK), np.empty(len(old), np.intp), 0
    anchors, anchor_count = np.empty(len(old), np.int64), 0
    for row in range(len(old)):
        search = searches[row]
        if not math.isfinite(search.found[0]):
            continue
        records[count], rows[count] = old[row], row
        track, count = records[count], count + 1
        track.images, track.ages = key, track.ages + 1
        track.is_described, track.likeness = 0, search.correlation
        for i in range(2):
            track.steps[i], track.keypoints[i] = (
                search.found[i] - track.keypoints[i],
                search.found[i],
            )
            track.warps[i, 0], track.warps[i, 1] = search.found_warp[i, 0], search.found_warp[i, 1]
        for i in range(3):
            track.spreads[i] = search.spread[i]
        set_fan(lens, search.found[0], search.found[1], track.fans)
        known = 0
        for k in range(anchor_count):
            known += anchors[k] == track.anchors
        anchors[anchor_count] = track.anchors
        anchor_count += not known
    return records[:count], rows[:count], anchors[:anchor_count]


def match_tracks(
    matcher: Matcher,
    tracks: TrackTable,
    features: Features,
    regions: Regions | None = None,
    ratio: float = _RATIO,
) -> Matches:
    """Match by descriptor, leaving out pairs so far apart that they are of different points."""
    limit = distance_limit(features)
    return matcher.match(
        tracks.descriptors, features, ratio=ratio, max_distance=limit, regions=regions
    )


def distance_limit(features: Features) -> float:
    """A quarter of the bits, and a cosine of 0.68. Unrelated points are at half, and at 0."""
    return features.descriptors.shape[1] * 2.0 if features.descriptors.dtype == np.uint8 else 0.8


def placed(points: Points, matches: Matches, positions: Points) -> Points:
    """Overwrite the rows of `points` that have a match."""
    points[matches.first] = positions
    return points
