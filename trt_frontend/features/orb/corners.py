"""Finding and ranking FAST corners on the CPU: the twin of corners.cuh."""

from collections.abc import Callable, Sequence
from operator import ge
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from trt_frontend.features.orb.parameters import OrbParameters
from trt_frontend.features.orb.pyramid import BORDER, TILE, Level
from trt_frontend.features.selection import scramble, unmasked
from trt_frontend.imaging.portable import Pixels

FAST_RADIUS = 3
_ABOVE_ALL_SCORES = 255

Integers = NDArray[np.int32]
"""Corners are three rows: x, y and score, with positions counted from the level's inner part."""
Floats = NDArray[np.float32]
Tiles = NDArray[np.bool_]
Finder = Callable[[Tiles, int, int], Integers]
"""Gives a level's corners in some tiles, whose scores are from one number to below another."""


class Loops(Protocol):
    """`plain.py` and `quick.py` both give the same bytes for these."""

    def finder(self, pixels: Pixels) -> Finder: ...

    def best(self, corners: Integers, level: Level, count: int) -> Integers:
        """Return up to `count` corners, in an order of which any prefix is evenly spread.

        First comes the strongest of each grid cell; then the strongest of each 32, 16, 8 and 4 px
        square; then the rest. Within each of these tiers, stronger corners come first.
        """

    def moments(self, pixels: Pixels, x: Integers, y: Integers) -> Floats:
        """Return those of the discs around these pixels: a row for x, and one for y."""

    def blur(self, image: Pixels, /) -> Pixels: ...

    def descriptors(self, blurred: Pixels, centres: Integers, directions: Floats) -> Pixels:
        """Each corner has a row: its pixel, and the cosine and sine of its angle."""


def choose_corners(
    pyramid: Sequence[Pixels],
    levels: Sequence[Level],
    mask: Pixels | None,
    parameters: OrbParameters,
    loops: Loops,
) -> list[Integers]:
    """Return each level's corners, best first. A mask leaves their total, while corners last.

    Spare corners are weak ones in a tile that has a strong one. They only replace masked ones.
    """
    finders = map(loops.finder, pyramid)
    searches = [_Search(*each, mask, parameters) for each in zip(finders, levels, strict=True)]
    found = [search.corners.shape[1] for search in searches]
    due = [min(search.count_without_mask, search.level.quota) for search in searches]
    if all(map(ge, found, due)):
        return [
            loops.best(each.corners, each.level, n) for each, n in zip(searches, due, strict=True)
        ]
    spares = [strongest_first(search.spare_corners()) for search in searches]
    shares = share_out(np.add(found, [each.shape[1] for each in spares]), np.array(due))
    return [
        np.hstack([loops.best(search.corners, search.level, share), spare])[:, :share]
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
        self, find: Finder, level: Level, mask: Pixels | None, parameters: OrbParameters
    ) -> None:
        self._find, self.level, self._mask, self._parameters = find, level, mask, parameters
        self._shape = -(-level.inner[1] // TILE), -(-level.inner[0] // TILE)
        strong = find(np.ones(self._shape, bool), parameters.fast_threshold, _ABOVE_ALL_SCORES)
        kept = self._unmasked(strong)
        self._has_strong = self._tiles_with(kept)
        weak = self._weak_corners(~self._has_strong)
        self.corners = np.hstack([kept, self._unmasked(weak)])
        if mask is not None:
            weak = weak[:, ~self._tiles_with(strong)[weak[1] // TILE, weak[0] // TILE]]
        self.count_without_mask: int = strong.shape[1] + weak.shape[1]

    def spare_corners(self) -> Integers:
        return self._unmasked(self._weak_corners(self._has_strong))

    def _tiles_with(self, corners: Integers) -> Tiles:
        tiles = np.zeros(self._shape, bool)
        tiles[corners[1] // TILE, corners[0] // TILE] = True
        return tiles

    def _weak_corners(self, tiles: Tiles) -> Integers:
        lowest, strong = self._parameters.lowest_threshold, self._parameters.fast_threshold
        return self._find(tiles, lowest, strong) if lowest < strong else np.empty((3, 0), np.int32)

    def _unmasked(self, corners: Integers) -> Integers:
        if self._mask is None:
            return corners
        positions = (corners[:2].T + BORDER).astype(np.float32) * self.level.scale
        return corners.compress(unmasked(self._mask, positions), axis=1)


def strongest_first(corners: Integers) -> Integers:
    x, y, scores = corners
    return corners.take(np.argsort(-(scores.astype(np.int64) << 32 | scramble(x, y))), axis=1)
