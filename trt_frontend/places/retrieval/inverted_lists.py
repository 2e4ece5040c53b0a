"""Lists of codes and their keyframes' keys, each in one piece of memory, so that it reads fast.

Faiss's binary inverted file takes five times as long for each entry.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.places import kernels
from trt_frontend.places.matching.codes import CODE_BYTES

Array = NDArray[Any]

_GROWTH = 1.3
_SPARE_ENTRIES = 8
_WORDS = CODE_BYTES // 8


class InvertedLists:
    """A list that is full moves to the end of the pool, and a full pool is laid out anew."""

    def __init__(self, count: int) -> None:
        self.sizes, self._starts, self._rooms = np.zeros((3, count), np.int64)
        self._codes, self._keys = np.empty((0, _WORDS), np.int64), np.empty(0, np.int32)
        self._used = 0

    def add(self, key: int, codes: NDArray[np.int64], cells: NDArray[np.uint16]) -> None:
        while not kernels.retrieval.append(self._arrays, key, codes, cells):
            needed = self.sizes.copy()
            self.sizes -= np.bincount(cells, minlength=len(needed))
            full = np.flatnonzero(needed > self._rooms)
            self._make_room(full, (needed * _GROWTH).astype(np.int64) + _SPARE_ENTRIES)

    def reserve(self, counts: NDArray[np.int64]) -> None:
        """Make room for so many more entries in each list."""
        self._make_room(np.arange(len(counts)), self.sizes + counts + _SPARE_ENTRIES)

    def remove(self, keys: Sequence[int], cells: Iterable[int]) -> None:
        """`cells` must include all that hold those keys."""
        gone = np.append(np.sort(keys), np.iinfo(np.int32).max)
        for cell in cells:
            start = self._starts[cell]
            held = self._keys[start : start + self.sizes[cell]]
            rows = start + np.flatnonzero(gone[gone.searchsorted(held)] != held)
            kept = slice(start, start + len(rows))
            self._codes[kept], self._keys[kept] = self._codes[rows], self._keys[rows]
            self.sizes[cell] = len(rows)

    def votes(self, codes: Array, cells: Array, neighbours: int, keys: int) -> Array:
        """For each of so many keys, from each code's nearest `neighbours` in its row of `cells`."""
        votes = np.zeros(keys)
        kernels.retrieval.vote(self._arrays, codes, cells, neighbours, votes)
        return votes

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self._starts, self.sizes, self._rooms, self._codes, self._keys

    def _make_room(self, moved: NDArray[np.intp], rooms: NDArray[np.int64]) -> None:
        before = self._codes, self._keys
        if self._used + rooms[moved].sum() > len(self._keys):
            length, moved, self._used = int(rooms.sum() * _GROWTH), np.arange(len(rooms)), 0
            self._codes = np.empty((length + _SPARE_ENTRIES, _WORDS), np.int64)  # read in blocks
            self._keys = np.empty(length, np.int32)
        starts = self._used + np.cumsum(rooms[moved]) - rooms[moved]
        moves = np.column_stack([self._starts[moved], starts, self.sizes[moved]])
        for old, new, size in moves[moves[:, 2] > 0].tolist():
            self._codes[new : new + size] = before[0][old : old + size]
            self._keys[new : new + size] = before[1][old : old + size]
        self._starts[moved], self._rooms[moved] = starts, rooms[moved]
        self._used += int(rooms[moved].sum())
