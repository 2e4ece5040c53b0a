"""Finding and ranking FAST corners on the CPU: the twin of corners.cuh."""

from operator import attrgetter
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.features.orb.parameters import OrbParameters
from trt_frontend.features.orb.pyramid import BORDER, TILE, Level
from trt_frontend.features.selection import scramble, unmasked
from trt_frontend.imaging.portable import Pixels

_FAST_RADIUS = 3

Integers = NDArray[np.int32]
"""Corners are three rows: x, y and score, with positions counted from the level's inner part."""


def find_corners(
    pixels: Pixels, level: Level, mask: Pixels | None, parameters: OrbParameters
) -> Integers:
    """Weak corners are many and slow to fetch, so only tiles with no strong one are searched."""

    def search(windows: Integers, threshold: int) -> Integers:
        corners = _detect(pixels, windows, threshold)
        if mask is None:
            return corners
        positions = (corners[:2].T + BORDER).astype(np.float32) * level.scale
        return corners.compress(unmasked(mask, positions), axis=1)

    width, height = level.inner
    strong = search(np.array([[0, 0, width, height]], np.int32), parameters.fast_threshold)
    if parameters.lowest_threshold == parameters.fast_threshold:
        return strong
    # A column of zeros on each side, so that every run of empty tiles has a start and an end.
    is_empty = np.zeros((-(-height // TILE), -(-width // TILE) + 2), np.int8)
    is_empty[:, 1:-1] = 1
    is_empty[strong[1] // TILE, strong[0] // TILE + 1] = 0
    rows, edges = np.nonzero(is_empty[:, 1:] != is_empty[:, :-1])
    runs = np.stack([edges[::2], rows[::2], edges[1::2], rows[::2] + 1], axis=1) * TILE
    return np.hstack([strong, search(runs.astype(np.int32), parameters.lowest_threshold)])


def _detect(pixels: Pixels, windows: Integers, threshold: int) -> Integers:
    """Return the corners in rows of left, top, right and bottom, as one search of all would."""
    margin = BORDER - _FAST_RADIUS
    scored = pixels[margin:-margin, margin:-margin]
    # One pixel more on each side, since a neighbour there may suppress a corner.
    starts, ends = np.maximum(windows[:, :2] - 1, 0), windows[:, 2:] + 1 + 2 * _FAST_RADIUS
    detect = cv2.FastFeatureDetector.create(threshold).detect
    found: list[Any] = []
    counts = []
    for (left, top), (right, bottom) in zip(starts.tolist(), ends.tolist(), strict=True):
        found += (own := detect(scored[top:bottom, left:right], None))
        counts.append(len(own))
    corners = np.empty((3, len(found)), np.int32)
    if not found:
        return corners
    corners[:2] = np.asarray(cv2.KeyPoint.convert(found)).T
    corners[:2] += (starts - _FAST_RADIUS).T.repeat(counts, axis=1)
    corners[2] = np.fromiter(map(attrgetter("response"), found), np.float64, len(found))
    limits = windows.T.repeat(counts, axis=1)
    inside = (corners[:2] >= limits[:2]) & (corners[:2] < limits[2:])
    return corners.compress(inside[0] & inside[1], axis=1)


def best_corners(corners: Integers, level: Level) -> Integers:
    """Return the level's quota of corners, in an order of which any prefix is evenly spread.

    First comes the strongest of each grid cell; then the strongest of each 32, 16, 8 and 4 px
    square; then the rest. Within each of these tiers, stronger corners come first.
    """
    x, y, scores = corners
    corners = corners.take(np.argsort(-(scores.astype(np.int64) << 32 | scramble(x, y))), axis=1)
    x, y, _ = corners
    (columns, rows), (width, height) = level.grid, level.inner
    ranking = [_first_of_each(y * rows // height * columns + x * columns // width)]
    is_left = np.ones(len(x), bool)
    is_left[ranking[0]] = False
    for bits in 5, 4, 3, 2, 0:
        if sum(map(len, ranking)) >= level.quota:
            break
        leaders = _first_of_each((y >> bits) * ((width >> bits) + 1) + (x >> bits))
        ranking.append(leaders[is_left[leaders]])
        is_left[leaders] = False
    return corners.take(np.concatenate(ranking)[: level.quota], axis=1)


def _first_of_each(cells: Integers) -> NDArray[np.intp]:
    """Return where each value first occurs, in increasing order."""
    index, first = np.arange(len(cells)), np.empty(cells.max(initial=0) + 1, np.intp)
    first[cells[::-1]] = index[::-1]  # of several values for one place, the last is kept
    return np.flatnonzero(first[cells] == index)
