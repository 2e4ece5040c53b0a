"""The inner loops of the cells and their inverted lists."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import compiled, inner
from trt_frontend.places.kernels.bits import BLOCK, WORDS, block_distances, ones, rows_below

Array = NDArray[Any]

_BITS = 64 * WORDS
# A few clear neighbours outweigh many middling ones.
_SHARPNESS = 1.5
_MASKS = np.uint32(1) << np.arange(32, dtype=np.uint32)
_WEIGHTS = np.arange(_BITS) ** _SHARPNESS


@compiled
def append(lists: tuple[Array, ...], slot: int, new: Array, cells: Array) -> bool:
    """File the codes if their lists have room for them all. Either way, count them in."""
    starts, sizes, rooms, codes, slots = lists
    has_room = True
    for cell in cells:
        sizes[cell] += 1
        has_room &= sizes[cell] <= rooms[cell]
    if has_room:
        for cell in cells:
            sizes[cell] -= 1
        for i, cell in enumerate(cells):
            row = starts[cell] + sizes[cell]
            for word in range(WORDS):
                codes[row, word] = new[i, word]
            slots[row], sizes[cell] = slot, sizes[cell] + 1
    return has_room


@compiled
def vote(lists: tuple[Array, ...], queries: Array, cells: Array, count: int, votes: Array) -> None:
    """Each code's `count` nearest in its row of `cells`, where -1 is none, vote for their slots.

    Each does so by how much nearer it is than the next. The pool has a spare block at its end.
    """
    starts, sizes, _, codes, slots = lists
    distances = np.empty(BLOCK, np.uint8)
    found, margins = np.empty(BLOCK, np.int32), np.zeros(len(votes), np.uint8)
    for i in range(len(queries)):
        total = 64  # for the last reads and writes to run over
        for cell in cells[i]:
            total += sizes[cell] if cell >= 0 else 0
        if total > len(distances):
            distances, found = np.empty(2 * total, np.uint8), np.empty(2 * total, np.int32)
        total = 0
        for cell in cells[i]:
            if cell >= 0:
                for j in range(0, sizes[cell], BLOCK):
                    block_distances(distances, total + j, queries[i], codes, starts[cell] + j)
                total += sizes[cell]
        limit = _next_distance(distances[:total], count)
        held = total = 0
        for cell in cells[i]:
            if cell >= 0:
                own = distances[total : total + sizes[cell]]
                held = _note(own, slots[starts[cell] :], limit, margins, found, held)
                total += sizes[cell]
        for slot in found[:held]:
            votes[slot] += _WEIGHTS[margins[slot]]
            margins[slot] = 0


@inner
def _next_distance(distances: Array, count: int) -> int:
    """That of the nearest after the first `count`, or else the greatest."""
    wanted, limit = min(count, len(distances) - 1), 0
    for bit in range(7, -1, -1):
        nearer = 0
        for start in range(0, len(distances), 64):
            nearer += ones(_below(distances, start, limit | 1 << bit))
        limit |= (nearer <= wanted) << bit
    return limit


@inner
def _below(distances: Array, start: int, limit: int) -> int:
    left = len(distances) - start
    return int(rows_below(distances, start, limit) & ((1 << left) - 1 if left < 64 else -1))


@inner
def _note(
    distances: Array, slots: Array, limit: int, margins: Array, found: Array, held: int
) -> int:
    """One corner may resemble many of a keyframe's, and votes for it once."""
    for start in range(0, len(distances), 64):
        nearer = _below(distances, start, limit)
        while nearer:
            j = start + ones((nearer & -nearer) - 1)
            nearer &= nearer - 1
            found[held], held = slots[j], held + 1
            margins[slots[j]] = max(margins[slots[j]], limit - distances[j])
    return held


@compiled
def nearest_cells(listed: Array, count: int, row_mask: int) -> Array:
    """For each code, the rows of the `count` nearest in its shortlist, nearest first."""
    lanes, codes = listed.shape
    cells = np.empty((codes, count), np.int32)
    last, least = np.full(codes, -1, np.int32), np.empty(codes, np.int32)
    for rank in range(count):
        least[:] = 1 << 30
        for lane in range(lanes):
            row = listed[lane]
            for i in range(codes):
                least[i] = min(least[i], row[i] if row[i] > last[i] else np.int32(1 << 30))
        for i in range(codes):
            cells[i, rank], last[i] = least[i] & row_mask, least[i]
    return cells


@compiled
def bit_counts(codes: Array, cells: Array, count: int) -> tuple[Array, Array]:
    """For each of `count` cells, how many of its codes have each bit, and how many it has."""
    counts, sizes = np.zeros((count, _BITS), np.int32), np.zeros(count, np.int32)
    for i in range(len(codes)):
        for cell in cells[i]:
            sizes[cell] += 1
            row = counts[cell]
            for word in range(WORDS):
                low, high = np.uint32(codes[i, word]), np.uint32(codes[i, word] >> 32)
                for bit in range(32):
                    row[64 * word + bit] += np.int32(low & _MASKS[bit] != 0)
                    row[64 * word + 32 + bit] += np.int32(high & _MASKS[bit] != 0)
    return counts, sizes
