"""How shrink.cuh tiles the pyramid, so that one launch makes several levels."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.features.orb.pyramid import Level
from trt_frontend.imaging.resize import resize_taps

CHAIN = 8
"""Most levels that one launch makes."""
SPAN = 96
"""The longest side of a tile, with the margin that its smaller levels need."""

_TILE_SIZE = 64, 48
_STRIP = np.dtype([("spans", np.int32, (CHAIN + 2, 2)), ("taps", np.uint16, (CHAIN, SPAN, 4))])


class Chain(NamedTuple):
    """One launch, from level `first` through the next `steps`."""

    first: int
    steps: int
    columns: NDArray[Any]
    rows: NDArray[Any]


def plan_chains(levels: Sequence[Level]) -> Iterator[Chain]:
    first = 0
    while first < len(levels) - 1:
        # One step always fits, since a level is at least half as large as the one before.
        for steps in range(min(CHAIN, len(levels) - 1 - first), 0, -1):
            chained = levels[first : first + steps + 1]
            columns = _strips([level.width for level in chained], _TILE_SIZE[0])
            rows = _strips([level.height for level in chained], _TILE_SIZE[1])
            if columns is not None and rows is not None:
                yield Chain(first, steps, columns, rows)
                break
        first += steps


def _strips(sizes: list[int], tile: int) -> NDArray[Any] | None:
    """Work back from the last level to what each tile needs of the others. None: too much."""
    count = -(-sizes[0] // tile)
    strips, index = np.zeros(count, _STRIP), np.arange(count)

    def share_of(size: int) -> tuple[NDArray[Any], NDArray[Any]]:
        return index * size // count, -(-(index + 1) * size // count)

    start, end = share_of(sizes[-1])
    for step in reversed(range(len(sizes) - 1)):
        strips["spans"][:, step + 1] = np.stack([start, end - start], axis=1)
        targets = np.minimum(start[:, None] + np.arange(SPAN), end[:, None] - 1)
        taps = resize_taps(sizes[step], sizes[step + 1])[targets]
        own_start, own_end = share_of(sizes[step])
        start, end = np.minimum(taps[:, 0, 0], own_start), np.maximum(taps[:, -1, 1] + 1, own_end)
        if (end - start).max() > SPAN:
            return None
        taps[..., :2] -= start[:, None, None].astype(np.int32)
        strips["taps"][:, step] = taps
    strips["spans"][:, 0] = np.stack([start, end - start], axis=1)
    return strips
