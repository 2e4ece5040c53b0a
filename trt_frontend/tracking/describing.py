"""Gives tracks the descriptors of the keypoints that they are on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, inner
from trt_frontend.tracking.picture import Picture
from trt_frontend.tracking.table import TrackTable, take_columns

SAME_POINT_PX = 3
"""A keypoint this near a track, in pixels of its level, is taken to be the same point."""
_BUCKETS = 4096


def describe(tracks: TrackTable, picture: Picture, keypoints: NDArray[np.intp]) -> None:
    """A track takes on the description of its keypoint. With -1, it keeps its own."""
    rows = _describe(tracks.records, picture.keypoints, keypoints)
    tracks.descriptors[rows] = picture.view.features.descriptors.take(keypoints[rows], axis=0)


def describe_anew(tracks: TrackTable, picture: Picture) -> None:
    """The same by the nearest keypoint, for the tracks that flow alone has moved."""
    describe(tracks, picture, _nearest(tracks.records, picture.keypoints))


@brief
def _describe(
    records: NDArray[Any], columns: NDArray[np.float32], keypoints: NDArray[np.intp]
) -> NDArray[np.intp]:
    rows, count = np.empty(len(records), np.intp), 0
    for n in range(len(records)):
        if keypoints[n] >= 0:
            take_columns(records[n], columns, keypoints[n])
            rows[count], count = n, count + 1
    return rows[:count]


@brief
def _nearest(records: NDArray[Any], points: NDArray[np.float32]) -> NDArray[np.intp]:
    """Each bucket has a linked list of the keypoints in its cells, by their numbers from 1."""
    heads, tails = np.zeros(_BUCKETS, np.int32), np.empty(points.shape[1], np.int32)
    for k in range(len(tails) - 1, -1, -1):
        at = _bucket(points[0, k], points[1, k])
        heads[at], tails[k] = k + 1, heads[at]
    nearest = np.empty(len(records), np.intp)
    for n in range(len(records)):
        nearest[n], least = -1, np.float32(SAME_POINT_PX**2)
        x, y = records[n].keypoints[0], records[n].keypoints[1]
        for corner in range(0 if records[n].is_described else 4):
            right, below = corner % 2 * 2 - 1, corner // 2 * 2 - 1
            k = heads[_bucket(x + right * SAME_POINT_PX, y + below * SAME_POINT_PX)] - 1
            while k >= 0:
                squared = (points[0, k] - x) ** 2 + (points[1, k] - y) ** 2
                if squared < least:
                    least, nearest[n] = squared, k
                k = tails[k] - 1
    return nearest


@inner
def _bucket(x: float, y: float) -> int:
    """A cell of 8 x 8 pixels is wider than a search."""
    return ((int(x) >> 3) + 181 * (int(y) >> 3)) & (_BUCKETS - 1)
