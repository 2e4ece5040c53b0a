"""A whole keyframe as a few kB of bits, from all its keypoints: a binarised VLAD.

Codes are sorted into coarse cells. For each cell, the signature says which bits its codes have more
often than is usual there. Its outline says the same in an eighth of the bits, along the directions
in which codes vary most. That is little enough to read for every keyframe of a map.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.places import kernels
from trt_frontend.places.matching.codes import CODE_BYTES
from trt_frontend.places.retrieval.cells import centres_of, nearest_cells
from trt_frontend.places.retrieval.threads import in_parts

Array = NDArray[Any]

CELLS = 256
_OUTLINE_BYTES = 4
BYTES = CELLS * (CODE_BYTES + _OUTLINE_BYTES + 1)

# A query's bits count only if they differ from the usual by this part of what their cell's do.
_CLEAR = 0.7
_CODES_FOR_AXES = 20_000
_MOST_RANKED = 2000
_OUTLINES_A_THREAD = 2000


class Signatures:
    """Learns its `centres` from a `sample` of codes. Slots are small numbers: rows of a table."""

    def __init__(self, sample: NDArray[np.int64]) -> None:
        self.centres = centres_of(sample, CELLS)
        cells = nearest_cells(sample, self.centres)
        counts, sizes = kernels.retrieval.bit_counts(sample, cells, CELLS)
        self._usual = ((counts + 0.5) / (sizes[:, None] + 1)).astype(np.float32)
        some = slice(None, None, len(sample) // _CODES_FOR_AXES + 1)
        bits = np.unpackbits(sample.view(np.uint8)[some], axis=1, bitorder="little")
        residuals = bits - self._usual[cells[some, 0]]
        axes = np.linalg.eigh(residuals.T @ residuals)[1]
        self._axes = np.ascontiguousarray(axes.T[-8 * _OUTLINE_BYTES :], np.float32)
        self._bits: NDArray[np.uint8] = np.empty((0, CODE_BYTES, CELLS), np.uint8)
        self._outlines: NDArray[np.uint8] = np.empty((0, _OUTLINE_BYTES, CELLS), np.uint8)
        self._filled: NDArray[np.uint8] = np.empty((0, CELLS), np.uint8)
        self._is_held: NDArray[np.bool_] = np.empty(0, np.bool_)

    def reserve(self, slots: int) -> None:
        """Memory is taken only by those in use."""
        if slots > len(self._bits):
            tables = self._bits, self._outlines, self._filled, self._is_held
            self._bits, self._outlines, self._filled, self._is_held = (
                _grown(each, slots) for each in tables
            )

    def put(self, slot: int, codes: Array, cells: Array) -> None:
        signature, outline, self._filled[slot] = self._of(codes, cells)
        self._bits[slot], self._outlines[slot] = signature[0], outline[0]
        self._is_held[slot] = True

    def remove(self, slots: list[int]) -> None:
        self._is_held[slots] = False

    def likeliest(self, codes: Array, cells: Array, count: int) -> NDArray[np.intp]:
        """Return slots in order: by their outlines, and the best `count` by their signatures."""
        signature, outline, _ = self._of(codes, cells)
        slots = np.flatnonzero(self._is_held)
        in_use = self._outlines[: slots.max(initial=0) + 1]
        likeness = kernels.signatures.outline_likeness
        scores = np.concatenate(
            in_parts(len(in_use), lambda part: likeness(in_use[part], *outline), _OUTLINES_A_THREAD)
        )
        if len(slots) > _MOST_RANKED:
            slots = slots[np.argpartition(-scores[slots], _MOST_RANKED)[:_MOST_RANKED]]
        slots = slots[np.argsort(-scores[slots])]
        best = slots[:count]
        scores = kernels.signatures.likeness(self._bits, self._filled, best, *signature)
        best[:] = best[np.argsort(-scores)]
        return slots

    def _of(self, codes: Array, cells: Array) -> tuple[Array, ...]:
        counts, sizes = kernels.retrieval.bit_counts(codes, cells, CELLS)
        bits = kernels.signatures.residual_bits(counts, sizes, self._usual, self._axes, _CLEAR)
        rows = np.ascontiguousarray(bits.view(np.uint8).transpose(0, 2, 1))
        return rows[:, :CODE_BYTES], rows[:, CODE_BYTES:][:, :_OUTLINE_BYTES], sizes > 0


def _grown(table: Array, rows: int) -> Array:
    grown = np.zeros((rows, *table.shape[1:]), table.dtype)
    grown[: len(table)] = table
    return grown
