"""The `Tracks` that users get, with the depths that one frame gives, or else the window."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, inner
from trt_frontend.geometry.algebra import Array
from trt_frontend.odometry.frame import Pairs
from trt_frontend.odometry.measuring import Seen
from trt_frontend.results import Features, Tracks
from trt_frontend.tracking.labels import enter, new_index, row_in
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.picture import Kind
from trt_frontend.tracking.stereo import triangulate
from trt_frontend.tracking.table import TrackTable, no_tracks

# With less disparity than this, a point still says how the camera turned, but has no usable depth.
_LEAST_DISPARITY_PX = 1.0


CameraTracks = tuple[Tracks | None, ...]
InverseRanges = Callable[[int, TrackTable], Array]
"""Gives a new array for one camera's tracks, with NaN for those that only stereo could tell."""


class FrameTracks(NamedTuple):
    """The number of the first camera's, and what gives all cameras' when they are wanted."""

    first_count: int
    get: Callable[[], CameraTracks]


def public_tracks(
    seen: Seen, pairs: Pairs, options: TrackerParameters, inverse_ranges: InverseRanges
) -> CameraTracks:
    """Return a copy of each camera's, or None for one with no view."""
    return tuple(
        None if own is None else _of_camera(seen, index, pairs, options, inverse_ranges)
        for index, own in enumerate(seen.own)
    )


def _of_camera(
    seen: Seen, index: int, pairs: Pairs, options: TrackerParameters, inverse_ranges: InverseRanges
) -> Tracks:
    table = _all_of(seen, index) if index else seen.own[0]
    assert table is not None
    if not len(table):
        return _no_tracks(table.kind)
    if index:  # the first camera's are in this order already
        table = table.take(table.ids.argsort(kind="stable")[: options.max_tracks])
    inverse = inverse_ranges(index, table)
    right = None
    for (first, second), pair in reversed(pairs.items()):
        if first == index and (other := _all_of(seen, second)):
            geometry = pair.turns, pair.baseline_m, _LEAST_DISPARITY_PX / pair.focal_px
            theirs = _triangulated(table.records, other.records, *geometry, inverse)
            right = (other.records, theirs) if (first, second) == (0, 1) else right
    tracks = _tracks_of(table, inverse, float(options.min_depth_m), float(options.max_depth_m))
    if right:
        _write_views(*right, tracks.right_keypoints, tracks.right_rays)
    return tracks


def _all_of(seen: Seen, index: int) -> TrackTable | None:
    own, borrowed = seen.own[index], seen.borrowed[index]
    return TrackTable.join([borrowed, own]) if borrowed and own else borrowed or own


@lru_cache(maxsize=8)
def _no_tracks(kind: Kind) -> Tracks:
    return _tracks_of(no_tracks(kind), np.empty(0), 0.0, 0.0)


def _tracks_of(table: TrackTable, inverse_ranges: Array, nearest: float, furthest: float) -> Tracks:
    pixels, scores, angles, sizes, octaves, *others = _columns(
        table.records, inverse_ranges, nearest, furthest
    )
    name, has = table.kind.descriptors, table.kind.columns
    optional = (
        angles if "angles" in has else None,
        sizes if "sizes" in has else None,
        octaves if "octaves" in has else None,
    )
    return Tracks(Features(pixels, scores, table.descriptors.copy(), name, *optional), *others)


@brief
def _columns(
    records: NDArray[Any], inverse_ranges: Array, nearest: float, furthest: float
) -> tuple[NDArray[Any], ...]:
    """Those of `Features`, and then those of `Tracks`, with no right view."""
    count, real = len(records), np.float32
    pixels, right = np.empty((count, 2), real), np.empty((count, 2), real)
    scores, angles, sizes = np.empty(count, real), np.empty(count, real), np.empty(count, real)
    octaves, ages, ids = (
        np.empty(count, np.int32),
        np.empty(count, np.int32),
        np.empty(count, np.int64),
    )
    points, rays = np.empty((count, 3), real), np.empty((count, 3), real)
    right_rays = np.empty((count, 3), real)
    for n in range(count):
        track, distance = records[n], 1 / inverse_ranges[n]
        distance = distance if nearest <= abs(track.fans[0, 2]) * distance <= furthest else math.nan
        scores[n], angles[n], sizes[n] = track.scores, track.angles, track.sizes
        octaves[n], ages[n], ids[n] = track.octaves, track.ages, track.ids
        for i in range(3):
            points[n, i] = track.fans[0, i] * distance
            right_rays[n, i] = right[n, i // 2] = math.nan
        _write_view(track, pixels[n], rays[n])
    return pixels, scores, angles, sizes, octaves, ids, ages, points, rays, right, right_rays


@brief
def _triangulated(
    records: NDArray[Any],
    others: NDArray[Any],
    turns: Array,
    baseline_m: float,
    least_parallax: float,
    inverse_ranges: Array,
) -> NDArray[np.intp]:
    """Overwrite the ranges that the pair gives. Return each track's row in `others`, or -1."""
    index, theirs = new_index(len(others)), np.empty(len(records), np.intp)
    for n in range(len(others)):
        enter(index, others[n].labels, n)
    for n in range(len(records)):
        theirs[n] = row_in(index, records[n].labels)
        if theirs[n] >= 0:
            parallax = triangulate(turns, records[n], others[theirs[n]])[0]
            if parallax >= least_parallax:
                inverse_ranges[n] = parallax / baseline_m
    return theirs


@brief
def _write_views(
    records: NDArray[Any], rows: NDArray[np.intp], pixels: NDArray[Any], rays: NDArray[Any]
) -> None:
    for n, row in enumerate(rows):
        if row >= 0:
            _write_view(records[row], pixels[n], rays[n])


@inner
def _write_view(track: Any, pixel: NDArray[Any], ray: NDArray[Any]) -> None:
    pixel[0], pixel[1], ahead = track.keypoints[0], track.keypoints[1], track.fans[0, 2]
    for i in range(3):
        ray[i] = track.fans[0, i] / ahead if ahead > 0 else math.nan
