"""Finds one camera's tracks in the image of another that overlaps it."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, inner
from trt_frontend.features.matching import Matcher, Regions
from trt_frontend.geometry.algebra import Array, middle
from trt_frontend.geometry.stereo import StereoPair
from trt_frontend.geometry.vectors import column, out_of, plus, vector
from trt_frontend.results import Features
from trt_frontend.tracking.flow.method import SCAN, SCAN_KNOTS, Flow, Points, Searches
from trt_frontend.tracking.following import distance_limit, match_tracks, placed, settle_at
from trt_frontend.tracking.lens import Lens, is_in_image, project, set_fan
from trt_frontend.tracking.picture import Picture
from trt_frontend.tracking.table import TRACK, TrackTable
from trt_frontend.tracking.transfer import extrapolate, moved_patch, transfer

_BAND_PX = 3.0
# A match must correlate this much better than any other place on its epipolar curve.
SCAN_MARGIN = 0.08
SAME_PLACE_PX = 4.0
# A pattern has this many keypoints with a twin in 3 x 3 cells of a grid over the image. Twins are
# apart, and differ by under this share of what a match may.
_PATTERN_TWINS, _CELLS, _APART_PX, _ALIKE = 4, 10, 8.0, 0.5
# Closer together far away, where most points are.
_KNOTS = np.linspace(0, 1, SCAN_KNOTS) ** 2


def by_descriptor(
    matcher: Matcher,
    pair: StereoPair,
    tracks: TrackTable,
    pictures: tuple[Picture, Picture],
    min_depth_m: float,
) -> Searches:
    """Return a search for each track, with its place in the partner's image."""
    own, features = (each.view.features for each in pictures)
    widest, slack = np.arctan(pair.baseline_m / min_depth_m), _BAND_PX / pair.focal_px
    centres = pair.angles(tracks.bearings, 0) + np.array([widest / 2, 0])
    places = pair.angles(pair.second.bearings(features.keypoints), 1)
    bands = Regions.windows(centres, places, widest / 2 + slack, slack)
    bands.rectangles[_is_in_pattern(matcher, pair, tracks.pixels, own, widest)] = np.nan
    matches = match_tracks(matcher, tracks, features, bands)
    matched = features.keypoints.take(matches.second, axis=0)
    searches = extrapolate(tracks.records, 0.0)
    settle_at(searches, placed(np.full_like(tracks.pixels, np.nan), matches, matched))
    return searches


def _is_in_pattern(
    matcher: Matcher, pair: StereoPair, pixels: Points, own: Features, widest: float
) -> NDArray[np.bool_]:
    """Say where the first image repeats along its epipolar curves, within `widest` radians.

    The ratio test does not show that, since a keypoint is found on some copies and not on others.
    """
    places, apart = pair.angles(pair.first.bearings(own.keypoints), 0), _APART_PX / pair.focal_px
    centres = places + np.array([(widest + apart) / 2, 0])
    bands = Regions.windows(centres, places, (widest - apart) / 2, _BAND_PX / pair.focal_px)
    limit = distance_limit(own) * _ALIKE
    twins = matcher.match(own, own, mutual=False, max_distance=limit, regions=bands)
    repeated = own.keypoints[np.union1d(twins.first, twins.second)]
    size = np.array([pair.first.width, pair.first.height])
    cells, wanted = (
        tuple((each / size * _CELLS).astype(np.intp).clip(0, _CELLS - 1).T)
        for each in (repeated, pixels)
    )
    counts = np.zeros((_CELLS, _CELLS), np.float32)
    np.add.at(counts, cells, 1)
    around = cv2.boxFilter(counts, -1, (3, 3), normalize=False)
    return np.asarray(around[wanted] >= _PATTERN_TWINS)


def by_flow(
    flow: Flow, pair: StereoPair, tracks: TrackTable, partner: Picture, inverse_ranges: Array
) -> Searches:
    """The same to a fraction of a pixel, for the tracks whose range is roughly known."""
    searches = transfer(tracks.records, inverse_ranges, pair.second_from_first, partner.lens)
    flow.follow(searches, partner.start_pyramid())
    return searches


def search_ranges(
    flow: Flow,
    pair: StereoPair,
    tracks: NDArray[Any],
    pictures: tuple[Picture, Picture],
    min_depth_m: float,
) -> Array:
    """Return a rough 1 / range for each track that has just one match, both ways; or else NaN.

    On a repeated pattern the best match is as likely wrong as right, and it would set the scale.
    """
    own, partner = pictures
    # Nearer than the baseline is long, two views of a thing are not alike.
    nearest = 1 / max(min_depth_m, pair.baseline_m)
    ahead = _scans(tracks, own.start_pyramid(), pair.second_from_first, partner.lens, nearest)
    flow.scan(ahead, partner.start_pyramid())
    matches, rows = _clear_matches(ahead, partner.lens)
    back = _scans(matches, partner.start_pyramid(), pair.first_from_second, own.lens, nearest)
    flow.scan(back, own.start_pyramid())
    return _ranges_of_returns(tracks, rows, matches, back, pair.turns) / pair.baseline_m


def possible(
    pair: StereoPair,
    tracks: TrackTable,
    partner: Picture,
    searches: Searches,
    limits_px: Array,
    min_depth_m: float,
) -> TrackTable:
    """Return the tracks as the partner sees them, where that fits the pair's geometry."""
    geometry = pair.turns, pair.focal_px, pair.baseline_m / min_depth_m
    records, rows = _possible(tracks.records, searches, partner.lens, limits_px, *geometry)
    return TrackTable(records, tracks.descriptors.take(rows, axis=0), tracks.kind, tracks.pyramids)


@inner
def triangulate(turns: Array, first: Any, second: Any) -> tuple[float, float]:
    """As `StereoPair.triangulate`, for two tracks, and a baseline and a focal length of 1."""
    x, y, z = out_of(turns[0], vector(first.fans[0], 0))
    u, v, w = out_of(turns[1], vector(second.fans[0], 0))
    ratio = math.sqrt((v * v + w * w) / (y * y + z * z))
    return x - u / ratio, math.sqrt((y * ratio - v) ** 2 + (z * ratio - w) ** 2)


@brief
def _scans(
    tracks: NDArray[Any], source: int, motion: Array, lens: Lens, nearest: float
) -> NDArray[Any]:
    scans = np.empty(len(tracks), SCAN)
    for n in range(len(tracks)):
        track, scan, in_sight = tracks[n], scans[n], 0
        scan.source, scan.point[0], scan.point[1] = source, track.keypoints[0], track.keypoints[1]
        moved_patch(track.fans, 0.0, motion, lens, scan.warp)
        far = out_of(motion, vector(track.fans[0], 0))
        for knot in range(SCAN_KNOTS):
            x, y = project(lens, plus(far, _KNOTS[knot] * nearest, column(motion, 3)))
            scan.curve[knot, 0], scan.curve[knot, 1] = x, y
            in_sight += is_in_image(lens, x, y)
        for knot in range(0 if in_sight else SCAN_KNOTS):
            scan.curve[knot, 0] = math.nan
    return scans


@brief
def _clear_matches(scans: NDArray[Any], lens: Lens) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return them as tracks that have only a place, and their rows."""
    matches, rows, count = np.empty(len(scans), TRACK), np.empty(len(scans), np.intp), 0
    for n in range(len(scans)):
        if scans[n].correlation - scans[n].rival >= SCAN_MARGIN:
            match, rows[count], count = matches[count], n, count + 1
            match.keypoints[0], match.keypoints[1] = scans[n].found[0], scans[n].found[1]
            set_fan(lens, match.keypoints[0], match.keypoints[1], match.fans)
    return matches[:count], rows[:count]


@brief
def _ranges_of_returns(
    tracks: NDArray[Any],
    rows: NDArray[Any],
    matches: NDArray[Any],
    back: NDArray[Any],
    turns: Array,
) -> Array:
    inverse_ranges = np.full(len(tracks), math.nan)
    for n, row in enumerate(rows):
        start, end = tracks[row].keypoints, back[n].found
        returns = (start[0] - end[0]) ** 2 + (start[1] - end[1]) ** 2 <= SAME_PLACE_PX**2
        if returns and back[n].correlation - back[n].rival >= SCAN_MARGIN:
            inverse_ranges[row] = triangulate(turns, tracks[row], matches[n])[0]
    return inverse_ranges


@brief
def _possible(
    tracks: NDArray[Any],
    searches: Searches,
    lens: Lens,
    limits_px: Array,
    turns: Array,
    focal_px: float,
    widest: float,
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    matches, rows, count = np.empty(len(tracks), TRACK), np.empty(len(tracks), np.intp), 0
    parallaxes, offsets = np.empty(len(tracks)), np.empty(len(tracks))
    for row in range(len(tracks)):
        matches[count], rows[count] = tracks[row], row
        match, search = matches[count], searches[row]
        match.keypoints[0], match.keypoints[1] = search.found[0], search.found[1]
        for i in range(3):
            match.spreads[i] += search.spread[i]
        set_fan(lens, search.found[0], search.found[1], match.fans)
        parallaxes[count], offsets[count] = triangulate(turns, tracks[row], match)
        count += math.isfinite(offsets[count])
    # An offset that all the matches share is the calibration's.
    shared, kept = middle(offsets[:count].copy()), 0
    for n in range(count):
        limit = limits_px[rows[n]] / focal_px
        limit += min(shared, limit)
        matches[kept], rows[kept] = matches[n], rows[n]
        kept += offsets[n] <= limit and -limit <= parallaxes[n] <= widest
    return matches[:kept], rows[:kept]
