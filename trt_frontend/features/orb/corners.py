"""Finding and ranking FAST corners on the CPU: the twin of corners.cuh."""

from collections.abc import Sequence
from operator import attrgetter, ge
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


def choose_corners(
    pyramid: Sequence[Pixels],
    levels: Sequence[Level],
    mask: Pixels | None,
    parameters: OrbParameters,
) -> list[Integers]:
    """Return each level's corners, best first. A mask leaves their total, while corners last.

    Spare corners are weak ones in a tile that has a strong one. They only replace masked ones.
    """
    searches = [_Search(*each, mask, parameters) for each in zip(pyramid, levels, strict=True)]
    found = [search.corners.shape[1] for search in searches]
    due = [min(search.count_without_mask, search.level.quota) for search in searches]
    if all(map(ge, found, due)):
        return [_best(each.corners, each.level, n) for each, n in zip(searches, due, strict=True)]
    spares = [_strongest_first(search.spare_corners()) for search in searches]
    shares = share_out(np.add(found, [each.shape[1] for each in spares]), np.array(due))
    return [
        np.hstack([_best(search.corners, search.level, share), spare])[:, :share]
        for search, spare, share in zip(searches, spares, shares.tolist(), strict=True)
    ]


def share_out(found: NDArray[Any], due: NDArray[Any]) -> NDArray[Any]:
    """Give each level what is due to it, and what some lack to the finest that have more."""
    own = np.minimum(found, due)
    handed_on = np.minimum(np.cumsum(found - own), (due - own).sum())
    return np.asarray(own + np.diff(handed_on, prepend=0))


class _Search:
    """Weak corners are many and slow to fetch, so only tiles with no strong one are searched."""

    def __init__(
        self, pixels: Pixels, level: Level, mask: Pixels | None, parameters: OrbParameters
    ) -> None:
        self._pixels, self.level, self._mask, self._parameters = pixels, level, mask, parameters
        strong = _detect(
            pixels, np.array([[0, 0, *level.inner]], np.int32), parameters.fast_threshold
        )
        kept = self._unmasked(strong)
        self._has_strong = self._tiles_with(kept)
        weak = self._weak_corners(~self._has_strong)
        self.corners = np.hstack([kept, self._unmasked(weak)])
        if mask is not None:
            weak = weak[:, ~self._tiles_with(strong)[weak[1] // TILE, weak[0] // TILE]]
        self.count_without_mask: int = strong.shape[1] + weak.shape[1]

    def spare_corners(self) -> Integers:
        return self._unmasked(self._weak_corners(self._has_strong))

    def _tiles_with(self, corners: Integers) -> NDArray[np.bool_]:
        width, height = self.level.inner
        tiles = np.zeros((-(-height // TILE), -(-width // TILE)), bool)
        tiles[corners[1] // TILE, corners[0] // TILE] = True
        return tiles

    def _weak_corners(self, tiles: NDArray[np.bool_]) -> Integers:
        lowest, strong = self._parameters.lowest_threshold, self._parameters.fast_threshold
        if lowest == strong:
            return np.empty((3, 0), np.int32)
        # An unwanted column on each side, so that every run of tiles has a start and an end.
        padded = np.zeros((len(tiles), tiles.shape[1] + 2), bool)
        padded[:, 1:-1] = tiles
        rows, edges = np.nonzero(padded[:, 1:] != padded[:, :-1])
        runs = np.stack([edges[::2], rows[::2], edges[1::2], rows[::2] + 1], axis=1) * TILE
        corners = _detect(self._pixels, runs.astype(np.int32), lowest)
        return corners.compress(corners[2] < strong, axis=1)

    def _unmasked(self, corners: Integers) -> Integers:
        if self._mask is None:
            return corners
        positions = (corners[:2].T + BORDER).astype(np.float32) * self.level.scale
        return corners.compress(unmasked(self._mask, positions), axis=1)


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


def _strongest_first(corners: Integers) -> Integers:
    x, y, scores = corners
    return corners.take(np.argsort(-(scores.astype(np.int64) << 32 | scramble(x, y))), axis=1)


def _best(corners: Integers, level: Level, count: int) -> Integers:
    """Return up to `count` corners, in an order of which any prefix is evenly spread.

    First comes the strongest of each grid cell; then the strongest of each 32, 16, 8 and 4 px
    square; then the rest. Within each of these tiers, stronger corners come first.
    """
    x, y, _ = corners = _strongest_first(corners)
    (columns, rows), (width, height) = level.grid, level.inner
    ranking = [_first_of_each(y * rows // height * columns + x * columns // width)]
    is_left = np.ones(len(x), bool)
    is_left[ranking[0]] = False
    for bits in 5, 4, 3, 2, 0:
        if sum(map(len, ranking)) >= count:
            break
        leaders = _first_of_each((y >> bits) * ((width >> bits) + 1) + (x >> bits))
        ranking.append(leaders[is_left[leaders]])
        is_left[leaders] = False
    return corners.take(np.concatenate(ranking)[:count], axis=1)


def _first_of_each(cells: Integers) -> NDArray[np.intp]:
    """Return where each value first occurs, in increasing order."""
    index, first = np.arange(len(cells)), np.empty(cells.max(initial=0) + 1, np.intp)
    first[cells[::-1]] = index[::-1]  # of several values for one place, the last is kept
    return np.flatnonzero(first[cells] == index)
