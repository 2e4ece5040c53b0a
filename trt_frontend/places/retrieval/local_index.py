"""Which keyframes resemble a frame: an inverted file that needs no vocabulary.

Each descriptor's code is filed under the nearest of 4096 pivots: random ones at first, then centres
of the map's own codes. In a large map, too few of a code's neighbours could be read in time, so a
`LargeIndex` takes over.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.places.matching.codes import CODE_BYTES, codes_of, random_bytes
from trt_frontend.places.retrieval import signatures
from trt_frontend.places.retrieval.cells import centres_of, nearest_cells
from trt_frontend.places.retrieval.inverted_lists import InvertedLists
from trt_frontend.places.retrieval.large_index import LargeIndex

Array = NDArray[Any]

CELLS = 4096
INDEXED_KEYPOINTS = 400

# A code and a slot, in lists with room to grow; and its cell's number. A sketch takes less.
_BYTES_PER_ENTRY = 62
_REDRAW_AT_ENTRIES, _LARGE_AT_ENTRIES = 25_000, 200_000
_ENTRIES_READ = 600_000
_PROBED_CELLS, _NEAR_CELLS = 16, 5
_NEIGHBOURS = 10
_NO_CELLS = np.empty(0, np.uint16)


class LocalIndex:
    """Local descriptors vote for the keyframes that hold their nearest neighbours.

    `draws` counts how often `pivots` have been drawn from the index's own entries. `cells` says
    where each keyframe's descriptors are filed, and has none in a large map.
    """

    def __init__(self, pivots: NDArray[np.uint8] | None = None, draws: int = 0) -> None:
        self.draws = draws
        self.cells: dict[int, NDArray[np.uint16]] = {}
        self._held: dict[int, tuple[Array, Array]] = {}
        self.pivots = random_bytes("pivots", CELLS, CODE_BYTES) if pivots is None else pivots
        self._lists = InvertedLists(CELLS)
        self._last_query: tuple[Array, Array] | None = None
        self._large: LargeIndex | None = None
        self._unfiled: dict[int, Array | None] = {}
        self._is_loading = False
        # Keys grow for ever. A slot is a row of the tables here, and is used again.
        self._slots: dict[int, int] = {}
        self._keys: NDArray[np.int64] = np.empty(0, np.int64)
        self._free: list[int] = []

    def __len__(self) -> int:
        """The number of entries in the inverted file."""
        return int(self._lists.sizes.sum())

    @staticmethod
    def bytes_for(keypoints: int) -> int:
        return min(keypoints, INDEXED_KEYPOINTS) * _BYTES_PER_ENTRY

    def add(self, key: int, descriptors: Array, pixels: Array, cells: Array | None = None) -> None:
        """`cells` are where an index with the same pivots filed them, which saves the search."""
        if not self._free:
            self._add_slots(len(self._keys) // 2 + 16)
        self._slots[key], self._held[key] = self._free.pop(), (descriptors, pixels)
        self._keys[self._slots[key]] = key
        self._unfiled[key] = cells
        if not self._is_loading:
            self._file_all()

    @property
    def bytes_per_keyframe(self) -> int:
        """Beyond `bytes_for`."""
        return signatures.BYTES if self._large else 0

    @contextmanager
    def loading(self, count: int) -> Iterator[None]:
        """Inside, only add so many keyframes. They are filed together, which is quicker."""
        self._add_slots(count)
        self._is_loading = True
        yield
        self._is_loading = False
        self._file_all()

    def remove(self, keys: Sequence[int]) -> None:
        cells, slots = [self.cells.pop(key) for key in keys], list(map(self._slots.pop, keys))
        self._lists.remove(slots, np.unique(np.concatenate(cells)) if cells else [])
        if self._large:
            self._large.remove(slots)
        self._free += slots
        for key in keys:
            del self._held[key]

    def search(
        self, codes: NDArray[np.int64], pixels: Array, wanted: int = 1
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return keys and their votes, likeliest first.

        A large map is searched deeper if many candidates are `wanted`.
        """
        large = self._large
        slots, votes = large.search(codes, pixels, wanted) if large else self._voted(codes)
        return self._keys[slots], votes

    def _voted(self, codes: NDArray[np.int64]) -> tuple[Array, NDArray[np.float64]]:
        voters = codes[:INDEXED_KEYPOINTS]
        cells = nearest_cells(voters, self.pivots, _PROBED_CELLS)
        self._last_query = voters.copy(), cells
        votes = self._lists.votes(voters, self._worth_reading(cells), _NEIGHBOURS, len(self._keys))
        slots = np.flatnonzero(votes)
        slots = slots[np.argsort(-votes[slots])]
        return slots, votes[slots]

    def _add_slots(self, count: int) -> None:
        self._free[:0] = reversed(range(len(self._keys), len(self._keys) + count))
        self._keys = np.pad(self._keys, (0, count))

    def _sample(self) -> NDArray[np.int64]:
        """Of the oldest keyframes, so that a loaded map learns what it had learned as it grew."""
        parts, count = [], 0
        for descriptors, _ in self._held.values():
            parts.append(codes_of(descriptors[:INDEXED_KEYPOINTS]))
            if (count := count + len(parts[-1])) >= _LARGE_AT_ENTRIES:
                break
        return np.concatenate(parts)

    def _file_all(self) -> None:
        new = sum(min(len(self._held[key][0]), INDEXED_KEYPOINTS) for key in self._unfiled)
        if not self._large and len(self) + new >= _LARGE_AT_ENTRIES:
            self._large = LargeIndex(self._sample())
            self._start_afresh()
        elif not (self._large or self.draws) and len(self) + new >= _REDRAW_AT_ENTRIES:
            # Random pivots leave most cells empty and a few crowded.
            self.pivots, self.draws = centres_of(self._sample(), CELLS), 1
            self._start_afresh()
        unfiled, self._unfiled = self._unfiled, {}
        if self._large:
            self._large.put({self._slots[key]: self._held[key] for key in unfiled}, len(self._keys))
            self.cells |= dict.fromkeys(unfiled, _NO_CELLS)
            return
        if len(stored := [cells for cells in unfiled.values() if cells is not None]) > 1:
            counts = np.bincount(np.concatenate(stored), minlength=CELLS)
            self._lists.reserve(counts[:CELLS].astype(np.int64))
        for key, cells in unfiled.items():
            self._file(key, cells)

    def _start_afresh(self) -> None:
        self._lists, self._last_query = InvertedLists(CELLS), None
        self._unfiled = dict.fromkeys(self._held)

    def _file(self, key: int, cells: Array | None) -> None:
        slot, codes = self._slots[key], codes_of(self._held[key][0][:INDEXED_KEYPOINTS])
        if cells is None or len(cells) != len(codes) or cells.max(initial=0) >= CELLS:
            last = self._last_query  # a frame is mostly looked up just before it is added
            is_last = last and np.array_equal(codes, last[0])
            nearest = last[1] if last and is_last else nearest_cells(codes, self.pivots)
            cells = nearest[:, 0].astype(np.uint16)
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
