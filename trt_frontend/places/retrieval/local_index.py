"""Which keyframes resemble a frame: an inverted file that needs no vocabulary.

Each descriptor's code is filed under the nearest of 4096 pivots: random ones at first, then centres
of the map's own codes. A query reads a fixed number of entries, so it takes as long in a large map
as in a small one. In a large map it then misses many neighbours, so signatures rank the keyframes
with most votes again.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.places.matching.codes import CODE_BYTES, codes_of, random_bytes
from trt_frontend.places.retrieval import signatures
from trt_frontend.places.retrieval.cells import centres_of, nearest_cells
from trt_frontend.places.retrieval.inverted_lists import InvertedLists

CELLS = 4096
INDEXED_KEYPOINTS = 400

# A code and a slot, in lists with room to grow; and its cell's number.
_BYTES_PER_ENTRY = 62
_REDRAW_AT_ENTRIES = 25_000, 200_000
_QUERY_KEYPOINTS = 400
_ENTRIES_READ = 600_000
_MOST_RANKED = 2000
_PROBED_CELLS, _NEAR_CELLS = 16, 5
_NEIGHBOURS, _NEIGHBOURS_IF_LARGE = 10, 40
_RERANKED = 500
# Each ranking gives 1 / (this + rank).
_RANK_OFFSET = 10


class LocalIndex:
    """Local descriptors vote for the keyframes that hold their nearest neighbours.

    `draws` counts how often `pivots` have been drawn from the index's own entries.
    """

    def __init__(self, pivots: NDArray[np.uint8] | None = None, draws: int = 0) -> None:
        self.draws = draws
        self.cells: dict[int, NDArray[np.uint16]] = {}
        self._descriptors: dict[int, NDArray[Any]] = {}
        self.pivots = random_bytes("pivots", CELLS, CODE_BYTES) if pivots is None else pivots
        self._lists = InvertedLists(CELLS)
        self._signatures: signatures.Signatures | None = None
        # Keys grow for ever. A slot is a row of the tables here, and is used again.
        self._slots: dict[int, int] = {}
        self._keys: NDArray[np.int64] = np.empty(0, np.int64)
        self._free: list[int] = []

    def __len__(self) -> int:
        return int(self._lists.sizes.sum())

    @staticmethod
    def bytes_for(keypoints: int) -> int:
        return min(keypoints, INDEXED_KEYPOINTS) * _BYTES_PER_ENTRY

    def add(self, key: int, descriptors: NDArray[Any], cells: NDArray[Any] | None = None) -> None:
        """`cells` are where an index with the same pivots filed them, which saves the search."""
        if not self._free:
            self._add_slots(len(self._keys) // 2 + 16)
        self._slots[key], self._descriptors[key] = self._free.pop(), descriptors
        self._keys[self._slots[key]] = key
        self._file(key, cells)
        if self._signatures:
            return
        due = _REDRAW_AT_ENTRIES[self.draws :]
        if due and len(self) >= due[0]:
            # Random pivots leave most cells empty and a few crowded.
            self.pivots = centres_of(self._sample(), CELLS)
            self._lists, self.draws = InvertedLists(CELLS), self.draws + 1
            for each in self._descriptors:
                self._file(each, None)
        if self.draws >= len(_REDRAW_AT_ENTRIES) and len(self) >= _REDRAW_AT_ENTRIES[-1]:
            self._signatures = signatures.Signatures(self._sample())
            for each, held in self._descriptors.items():
                self._signatures.put(self._slots[each], codes_of(held), len(self._keys))

    @property
    def bytes_per_keyframe(self) -> int:
        """Beyond `bytes_for`."""
        return signatures.BYTES if self._signatures else 0

    def reserve(self, cells: Sequence[NDArray[np.uint16]]) -> None:
        """Make room at once for keyframes that will be added with these `cells`."""
        every = np.concatenate([np.empty(0, np.uint16), *cells])
        self._lists.reserve(np.bincount(every, minlength=CELLS)[:CELLS].astype(np.int64))
        self._add_slots(len(cells))

    def remove(self, keys: Sequence[int]) -> None:
        cells, slots = [self.cells.pop(key) for key in keys], list(map(self._slots.pop, keys))
        self._lists.remove(slots, np.unique(np.concatenate(cells)) if cells else [])
        self._free += slots
        for key in keys:
            del self._descriptors[key]

    def search(self, codes: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return keys and their votes, likeliest first."""
        voters = codes[:_QUERY_KEYPOINTS]
        cells = self._worth_reading(nearest_cells(voters, self.pivots, _PROBED_CELLS))
        neighbours = _NEIGHBOURS_IF_LARGE if self._signatures else _NEIGHBOURS
        votes = self._lists.votes(voters, cells, neighbours, len(self._keys))
        slots = np.flatnonzero(votes)
        if len(slots) > _MOST_RANKED:
            slots = slots[np.argpartition(-votes[slots], _MOST_RANKED)[:_MOST_RANKED]]
        slots = slots[np.argsort(-votes[slots])]
        if self._signatures:
            best = slots[:_RERANKED]
            shares = 1 / (_RANK_OFFSET + np.arange(len(best)))
            shares[np.argsort(-self._signatures.likeness(codes, best))] += shares.copy()
            best[:] = best[np.argsort(-shares)]
        return self._keys[slots], votes[slots]

    def _add_slots(self, count: int) -> None:
        self._free[:0] = reversed(range(len(self._keys), len(self._keys) + count))
        self._keys = np.pad(self._keys, (0, count))

    def _sample(self) -> NDArray[np.int64]:
        held = self._descriptors.values()
        return np.concatenate([codes_of(each[:INDEXED_KEYPOINTS]) for each in held])

    def _file(self, key: int, cells: NDArray[Any] | None) -> None:
        slot, descriptors = self._slots[key], self._descriptors[key]
        codes = codes_of(descriptors if self._signatures else descriptors[:INDEXED_KEYPOINTS])
        if self._signatures:
            self._signatures.put(slot, codes, len(self._keys))
        codes = codes[:INDEXED_KEYPOINTS]
        if cells is None or len(cells) != len(codes) or cells.max(initial=0) >= CELLS:
            cells = nearest_cells(codes, self.pivots)[:, 0].astype(np.uint16)
        self._lists.add(slot, codes, cells)
        self.cells[key] = cells

    def _worth_reading(self, cells: NDArray[np.int32]) -> NDArray[np.int32]:
        """Keep near cells and small ones, up to the budget. Crowded ones hold common corners."""
        sizes = self._lists.sizes[cells]
        if sizes.sum() <= _ENTRIES_READ:
            return cells
        if sizes[:, :_NEAR_CELLS].sum() > _ENTRIES_READ:
            cells, sizes = cells[:, :_NEAR_CELLS], sizes[:, :_NEAR_CELLS]
        order = np.argsort(sizes * np.arange(1, cells.shape[1] + 1) ** 2, axis=None)
        kept = cells.flatten()
        kept[order[np.cumsum(sizes.ravel()[order]) > _ENTRIES_READ]] = -1
        return kept.reshape(cells.shape)
