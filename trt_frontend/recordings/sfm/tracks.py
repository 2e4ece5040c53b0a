"""Matches that agree across all pairs: a point of the scene is at one keypoint in each image.

A keypoint that the other image lacks often matches its neighbour on the same edge, since learned
descriptors change slowly across an image. That passes the epipolar test if the edge runs along the
line, as a road's edges do. It then joins the tracks of two points, and bends the model.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import compiled
from trt_frontend.recordings.sfm.feature_file import Image
from trt_frontend.recordings.sfm.pairs import Pair
from trt_frontend.results import Matches

Array = NDArray[Any]


def consistent(matches: Mapping[Pair, Matches]) -> dict[Pair, NDArray[np.bool_]]:
    """Join tracks, best matches first. False for one that would give a track an image twice."""
    counts: dict[Image, int] = {}
    for pair, each in matches.items():
        for image, rows in zip(pair, (each.first, each.second), strict=True):
            counts[image] = max(counts.get(image, 0), int(rows.max(initial=-1)) + 1)
    starts = dict(zip(counts, np.cumsum([0, *counts.values()]).tolist(), strict=False))
    firsts = np.concatenate([each.first + starts[pair[0]] for pair, each in matches.items()])
    seconds = np.concatenate([each.second + starts[pair[1]] for pair, each in matches.items()])
    order = np.argsort(np.concatenate([each.distances for each in matches.values()]), kind="stable")
    images = np.repeat(np.arange(len(counts)), list(counts.values()))
    kept = _join(firsts, seconds, order, images, len(counts))
    ends = np.cumsum([len(each) for each in matches.values()])
    return dict(zip(matches, np.split(kept, ends[:-1]), strict=True))


@compiled
def _join(firsts: Array, seconds: Array, order: Array, images: Array, count: int) -> Array:
    """A track is a list of keypoints, linked by `following`, and named after its first."""
    tracks, following = np.arange(len(images)), np.full(len(images), -1)
    kept, seen_for = np.ones(len(order), np.bool_), np.full(count, -1)
    for match in order:
        ours, theirs = tracks[firsts[match]], tracks[seconds[match]]
        if ours == theirs:
            continue
        point = last = ours
        while point >= 0:
            seen_for[images[point]], last, point = match, point, following[point]
        point = theirs
        while point >= 0 and seen_for[images[point]] != match:
            point = following[point]
        if point >= 0:
            kept[match] = False
            continue
        following[last] = point = theirs
        while point >= 0:
            tracks[point], point = ours, following[point]
    return kept
