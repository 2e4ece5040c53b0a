"""A whole keyframe as a few kB of bits, from all its keypoints: a binarised VLAD.

Codes are sorted into coarse cells. For each cell, the signature says which bits its codes have more
often than is usual there. Votes need a few keypoints that are very alike, and this needs many that
are a little alike, so each finds what the other misses.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.places import kernels
from trt_frontend.places.matching.codes import CODE_BYTES
from trt_frontend.places.retrieval.cells import centres_of, nearest_cells

CELLS = 256
BYTES = CELLS * (CODE_BYTES + 1)

# A query's codes go into several cells, and its bits count only if they differ from the usual by
# this part of what their cell's do.
_QUERY_CELLS, _CLEAR = 3, 0.7
_WORDS = CODE_BYTES // 8


class Signatures:
    """Learns its cells from a `sample` of codes. Slots are small numbers, as rows of a table."""

    def __init__(self, sample: NDArray[np.int64]) -> None:
        self._centres = centres_of(sample, CELLS)
        counts, sizes = kernels.retrieval.bit_counts(
            sample, nearest_cells(sample, self._centres), CELLS
        )
        self._usual = ((counts + 0.5) / (sizes[:, None] + 1)).astype(np.float32)
        self._bits: NDArray[np.int64] = np.empty((0, CELLS * _WORDS), np.int64)
        self._filled: NDArray[np.uint8] = np.empty((0, CELLS), np.uint8)

    def put(self, slot: int, codes: NDArray[np.int64], slots: int) -> None:
        """There are so many `slots` in all. Memory is taken only by those in use."""
        if slots > len(self._bits):
            self._bits, self._filled = _grown(self._bits, slots), _grown(self._filled, slots)
        self._bits[slot], _, self._filled[slot] = self._of(codes, 1)

    def likeness(self, codes: NDArray[np.int64], slots: NDArray[np.intp]) -> NDArray[np.float32]:
        """It ranks those slots among themselves."""
        bits, clear, _ = self._of(codes, _QUERY_CELLS)
        return kernels.retrieval.likeness(self._bits, self._filled, slots, bits, clear)

    def _of(self, codes: NDArray[np.int64], cells: int) -> tuple[NDArray[Any], ...]:
        nearest = nearest_cells(codes, self._centres, cells)
        counts, sizes = kernels.retrieval.bit_counts(codes, nearest, CELLS)
        return *kernels.retrieval.residual_bits(counts, sizes, self._usual, _CLEAR), sizes > 0


def _grown(table: NDArray[Any], rows: int) -> NDArray[Any]:
    grown = np.empty((rows, table.shape[1]), table.dtype)
    grown[: len(table)] = table
    return grown
