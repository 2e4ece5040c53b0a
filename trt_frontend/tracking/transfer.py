"""Where a track, and the patch around it, appear in another view. Patches face their camera."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, inner
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.vectors import column, out_of, plus, vector
from trt_frontend.tracking.flow.method import SEARCH, Searches
from trt_frontend.tracking.lens import Lens, project_patch


@brief
def transfer(tracks: NDArray[Any], inverse_ranges: Array, motion: Array, lens: Lens) -> Searches:
    """Return a search for each track's own patch, in a camera that `motion` leads to."""
    searches = np.empty(len(tracks), SEARCH)
    for n in range(len(tracks)):
        aim(searches[n], tracks[n], inverse_ranges[n], motion, lens, False)
    return searches


@brief
def extrapolate(tracks: NDArray[Any], pace: float) -> Searches:
    """The same by their anchors, for tracks that move by `pace` times their last step."""
    searches = np.empty(len(tracks), SEARCH)
    for n in range(len(tracks)):
        track, warp = tracks[n], searches[n].last_warp
        warp[0, 0], warp[0, 1], warp[1, 0], warp[1, 1] = 1, 0, 0, 1
        pixel, step = track.keypoints, track.steps
        _aim_at(searches[n], track, pixel[0] + pace * step[0], pixel[1] + pace * step[1], True)
    return searches


@inner
def aim(
    search: Any, track: Any, inverse_range: float, motion: Array, lens: Lens, by_anchor: bool
) -> None:
    """Fill in a search. Its `likely` place is NaN if the lens has none."""
    x, y = moved_patch(track.fans, inverse_range, motion, lens, search.last_warp)
    _aim_at(search, track, x, y, by_anchor)


@inner
def moved_patch(
    fan: Array, inverse_range: float, motion: Array, lens: Lens, warp: NDArray[np.float32]
) -> tuple[float, float]:
    """Return the pixel, and write the warp that takes offsets there back to the fan's image."""
    way = column(motion, 3)
    centre = plus(out_of(motion, vector(fan[0], 0)), inverse_range, way)
    right = plus(out_of(motion, vector(fan[1], 0)), inverse_range, way)
    below = plus(out_of(motion, vector(fan[2], 0)), inverse_range, way)
    return project_patch(lens, centre, right, below, warp)


@inner
def _aim_at(search: Any, track: Any, x: float, y: float, by_anchor: bool) -> None:
    search.likely[0], search.likely[1], search.last = x, y, track.images
    search.source = track.anchors if by_anchor and track.anchors else track.images
    first, second = track.warps, search.last_warp
    for i in range(2):
        search.last_point[i], search.rough[i] = track.keypoints[i], math.nan
        search.point[i] = track.anchor_points[i] if by_anchor else track.keypoints[i]
        for j in range(2):
            chained = first[i, 0] * second[0, j] + first[i, 1] * second[1, j]
            search.warp[i, j] = chained if by_anchor else second[i, j]
