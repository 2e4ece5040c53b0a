"""Two views cannot tell a match that has slid along its epipolar line. A third one can."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.recordings.sfm.feature_file import Image
from trt_frontend.recordings.sfm.pairs import Pair

Array = NDArray[Any]

_MOST_THIRDS = 4
_FEWEST_POINTS = 20
_REWEIGHTINGS = 6


def confirmed(
    matches: Mapping[Pair, Array], points_of: Callable[[Image], tuple[Array, float]]
) -> dict[Pair, Array]:
    """Drop the matches that miss their place in most of the triples of images that have them.

    `matches` are N x 2 rows, which fit an epipolar geometry. `points_of` gives an image's keypoints
    as a pinhole with a focal length of 1 would see them, and the error that they may have.
    """
    votes = {pair: np.zeros(len(rows), np.int16) for pair, rows in matches.items()}
    for (first, second), thirds in _triples(matches):
        rows = matches[first, second]
        ours, theirs = points_of(first)[0][rows[:, 0]], points_of(second)[0][rows[:, 1]]
        if (structure := _projective_structure(ours, theirs)) is None:
            continue
        for third in thirds:
            links = (
                _link(matches, first, third, rows[:, 0]),
                _link(matches, second, third, rows[:, 1]),
            )
            seen = np.maximum(links[0][2], links[1][2])
            points, limit = points_of(third)
            (judged,) = np.nonzero((seen >= 0) & np.isfinite(structure.sum(1) + points[seen, 0]))
            if len(judged) < _FEWEST_POINTS:
                continue
            fits = _errors(structure[judged], points[seen[judged]], limit) <= limit
            if fits.mean() < 0.5:  # it is the model that is wrong, as with an unknown lens
                continue
            votes[first, second][judged] += (vote := np.where(fits, 1, -1).astype(np.int16))
            for pair, positions, partners in links:
                is_used = partners[judged] == seen[judged]
                votes[pair][positions[judged][is_used]] += vote[is_used]
    return {pair: rows[votes[pair] >= 0] for pair, rows in matches.items()}


def _triples(matches: Mapping[Pair, Array]) -> Iterator[tuple[Pair, list[Image]]]:
    """Each pair, with images that match both better than they do each other, and so lie between."""
    counts: dict[Image, dict[Image, int]] = defaultdict(dict)
    for (first, second), rows in matches.items():
        counts[first][second] = counts[second][first] = len(rows)
    for (first, second), rows in matches.items():
        shared = {each: min(n, counts[second].get(each, 0)) for each, n in counts[first].items()}
        thirds = [each for each, count in shared.items() if count > len(rows) >= _FEWEST_POINTS]
        if thirds:
            yield (first, second), sorted(thirds, key=lambda each: -shared[each])[:_MOST_THIRDS]


def _link(
    matches: Mapping[Pair, Array], image: Image, other: Image, keypoints: Array
) -> tuple[Pair, Array, Array]:
    """The two images' pair; and for each keypoint, its match there and its partner, or -1."""
    pair = (image, other) if (image, other) in matches else (other, image)
    ours, theirs = matches[pair].T[:: 1 if pair[0] == image else -1]
    table = np.full(max(ours.max(), keypoints.max()) + 1, -1)
    table[ours] = np.arange(len(ours))
    positions = table[keypoints]
    return pair, positions, np.where(positions >= 0, theirs[positions].astype(np.intp), -1)


def _projective_structure(first: Array, second: Array) -> Array | None:
    """N x 4 points, which needs no focal length."""
    is_known = np.isfinite(first + second).all(axis=1)
    if np.count_nonzero(is_known) < _FEWEST_POINTS:
        return None
    first, second = first[is_known], second[is_known]
    matrix, _ = cv2.findFundamentalMat(first, second, cv2.FM_8POINT)
    if matrix is None:
        return None
    epipole = np.linalg.svd(matrix)[0][:, 2]
    camera = np.column_stack([np.cross(epipole, matrix.T).T / np.linalg.norm(matrix), epipole])
    structure = np.full((len(is_known), 4), np.nan)
    structure[is_known] = cv2.triangulatePoints(np.eye(3, 4), camera, first.T, second.T).T
    return structure


def _errors(structure: Array, points: Array, scale: float) -> Array:
    """Of reprojection, by the camera that a reweighted direct linear transform finds."""
    none, weights = np.zeros_like(structure), np.ones(len(points))
    across, down = (-each[:, None] * structure for each in points.T)
    equations = np.block([[structure, none, across], [none, structure, down]])
    for _ in range(_REWEIGHTINGS):
        weighted = equations * np.tile(weights, 2)[:, None]
        x, y, z = np.linalg.eigh(weighted.T @ weighted)[1][:, 0].reshape(3, 4) @ structure.T
        z = np.where(np.abs(z) < 1e-12, 1e-12, z)
        errors = np.hypot(x / z - points[:, 0], y / z - points[:, 1])
        weights = 1 / (np.abs(z) * np.hypot(scale, errors))
    return np.asarray(errors)
