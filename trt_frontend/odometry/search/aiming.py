"""Where the landmarks and a pose put tracks in a new image."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief
from trt_frontend.geometry.algebra import Array, between, product
from trt_frontend.geometry.poses import Pose
from trt_frontend.odometry.window.landmarks import Known, inverse_range
from trt_frontend.tracking.flow.method import SEARCH, Searches
from trt_frontend.tracking.labels import Labels, index_of, row_in
from trt_frontend.tracking.lens import Lens, is_in_image
from trt_frontend.tracking.table import NO_ID
from trt_frontend.tracking.transfer import aim


@brief
def onwards(
    tracks: NDArray[Any], known: Known, then: tuple[Pose, Pose], now: tuple[Pose, Pose], lens: Lens
) -> Searches:
    """For one camera's last tracks. Each time has the body's pose and the camera's mount."""
    source, searches = product(then[0], then[1]), np.empty(len(tracks), SEARCH)
    motion = between(product(now[0], now[1]), source)
    for n in range(len(tracks)):
        inverse = inverse_range(known, tracks[n].labels, source)[0]
        aim(searches[n], tracks[n], inverse, motion, lens, True)
    return searches


@brief
def at_lost(
    sightings: NDArray[Any], views: Array, skipped: Labels, known: Known, camera: Pose, lens: Lens
) -> tuple[Searches, NDArray[np.intp]]:
    """For the sightings that should be in the image, with their rows. `views` are their poses."""
    searches, rows = np.empty(len(sightings), SEARCH), np.empty(len(sightings), np.intp)
    count, index, motions = 0, index_of(skipped), [between(camera, each) for each in views]
    for row in range(len(sightings)):
        track, search = sightings[row], searches[count]
        if row_in(index, track.labels) < 0:
            inverse = inverse_range(known, track.labels, views[track.views])[0]
            aim(search, track, inverse, motions[track.views], lens, True)
            rows[count] = row
            count += is_in_image(lens, search.likely[0], search.likely[1])
    return searches[:count], rows[:count]


@brief
def across(
    tracks: NDArray[Any], skipped: Labels, known: Known, camera: Pose, largest_sigma: float
) -> tuple[NDArray[np.intp], Array, NDArray[np.intp]]:
    """Return the rows to look for in another camera, their inverse ranges, and which are NaN."""
    rows, unknown = np.empty(len(tracks), np.intp), np.empty(len(tracks), np.intp)
    inverse, count, unknowns, index = np.empty(len(tracks)), 0, 0, index_of(skipped)
    for row in range(len(tracks)):
        if tracks[row].ids != NO_ID and row_in(index, tracks[row].labels) < 0:
            value, sigma = inverse_range(known, tracks[row].labels, camera)
            rows[count], inverse[count] = row, math.nan if sigma > largest_sigma else value
            unknown[unknowns], count = count, count + 1
            unknowns += sigma > largest_sigma
    return rows[:count], inverse[:count], unknown[:unknowns]
