"""Keeps a camera's tracks in good supply: thinned out, anchored afresh, and topped up."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief
from trt_frontend.geometry.algebra import Array, factorise, middle, substitute
from trt_frontend.tracking.flow.method import Points
from trt_frontend.tracking.observation import Observation
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.picture import Picture
from trt_frontend.tracking.spacing import spaced_out, spacing_that_fills, uncrowded
from trt_frontend.tracking.table import TrackTable, anchor_here

# Of two tracks that come within this share of the spacing, the younger may end.
CROWDED = 0.5
# A keypoint that will be out of sight within this many frames makes a poor track. It is taken only
# while there are fewer than this share of `max_tracks`.
FRAMES_AHEAD = 8
SCARCE = 0.4
FEWEST_FOR_FLOW = 12
# An anchor is replaced when it is this unlike the image, has changed in area by this factor, or
# has lasted this many renewals. The last bounds the number of pyramids that are kept.
STALE_LIKENESS = 0.8
STALE_AREA = 2.0
STALE_AGE = 8


def thinned(tracks: TrackTable, view: Observation, options: TrackerParameters) -> TrackTable:
    rows = uncrowded(tracks.records, CROWDED * _spacing(view, options))[: options.max_tracks]
    return tracks if len(rows) == len(tracks) else tracks.take(rows)


def reanchored(tracks: TrackTable) -> TrackTable:
    tracks = tracks.copy()
    _reanchor(tracks.records)
    return tracks


def choose_keypoints(
    tracks: TrackTable, picture: Picture, avoid: Points, count: int, options: TrackerParameters
) -> tuple[NDArray[np.intp], Points]:
    """Return up to `count` keypoints to start tracks on, and a guess of the step of each."""
    view, (width, height) = picture.view, map(float, _size(picture.view))
    steps, merits, stays = _prospects(
        picture.keypoints, _affine_flow(tracks.records), width, height
    )
    taken = np.concatenate([tracks.pixels, np.fmin(np.fmax(avoid, 0), max(width, height))])
    rows = spaced_out(view.features.keypoints, merits, taken, _spacing(view, options), count)
    rows = rows[stays[rows] | (np.arange(len(rows)) < SCARCE * options.max_tracks - len(tracks))]
    return rows, steps.take(rows, axis=0)


def _size(view: Observation) -> tuple[float, float]:
    width, height = view.size or view.features.keypoints.max(axis=0, initial=1).tolist()
    return width, height


def _spacing(view: Observation, options: TrackerParameters) -> float:
    return options.min_distance_px or spacing_that_fills(*_size(view), options.max_tracks)


@brief
def _reanchor(records: NDArray[Any]) -> None:
    for track in records:
        area = track.warps[0, 0] * track.warps[1, 1] - track.warps[0, 1] * track.warps[1, 0]
        is_fresh = track.likeness >= STALE_LIKENESS and track.anchor_ages < STALE_AGE
        track.anchor_ages += 1
        if not (is_fresh and 1 / STALE_AREA < area < STALE_AREA):
            anchor_here(track)


@brief
def _affine_flow(records: NDArray[Any]) -> Array:
    """Fit each axis of the tracks' steps to (x, y, 1), which covers turning and driving ahead."""
    normal, flow, steps = np.zeros((3, 3)), np.zeros((2, 3)), np.empty((2, len(records)))
    count = 0
    for track in records:
        if track.ages > 1:
            terms = np.float64(track.keypoints[0]), np.float64(track.keypoints[1]), np.float64(1)
            for i in range(3):
                for j in range(3):
                    normal[i, j] += terms[i] * terms[j] + 1e-6 * (i == j)
                for axis in range(2):
                    flow[axis, i] += terms[i] * track.steps[axis]
            steps[0, count], steps[1, count], count = track.steps[0], track.steps[1], count + 1
    is_fitted = count >= FEWEST_FOR_FLOW and factorise(normal)
    for axis in range(2):
        if is_fitted:
            substitute(normal, flow[axis])
        else:
            flow[axis, 0], flow[axis, 1], flow[axis, 2] = 0, 0, middle(steps[axis][:count])
    return flow


@brief
def _prospects(
    keypoints: NDArray[np.float32], flow: Array, width: float, height: float
) -> tuple[Points, NDArray[np.float32], NDArray[np.bool_]]:
    """Return each keypoint's step, its merit, and whether it will stay in sight."""
    count = keypoints.shape[1]
    steps, merits = np.empty((count, 2), np.float32), np.empty(count, np.float32)
    stays = np.empty(count, np.bool_)
    for n in range(count):
        x, y = keypoints[0, n], keypoints[1, n]
        for axis in range(2):
            steps[n, axis] = flow[axis, 0] * x + flow[axis, 1] * y + flow[axis, 2]
        x, y = x + FRAMES_AHEAD * steps[n, 0], y + FRAMES_AHEAD * steps[n, 1]
        stays[n] = 0 <= x < width and 0 <= y < height
        # A corner that shows at full resolution is the easier to follow, and the better placed.
        merits[n] = keypoints[2, n] / keypoints[6, n] * stays[n]
    return steps, merits, stays
