"""Cells of codes: each holds those that are nearest to its centre."""

import numpy as np
from numpy.typing import NDArray

from trt_frontend.places import kernels
from trt_frontend.places.matching.codes import codes_of

_TRAINING_CODES, _TRAINING_ROUNDS = 100_000, 3
_CODES_AT_ONCE = 2048


def nearest_cells(
    codes: NDArray[np.int64], centres: NDArray[np.uint8], count: int = 1
) -> NDArray[np.int32]:
    """A row for each code, nearest first. Beyond the first, the odd one may be missed."""
    parts = (codes[at : at + _CODES_AT_ONCE] for at in range(0, len(codes) or 1, _CODES_AT_ONCE))
    lists = (kernels.matching.shortlists(part, codes_of(centres)) for part in parts)
    row = kernels.matching.ROW
    return np.concatenate([kernels.retrieval.nearest_cells(each, count, row) for each in lists])


def centres_of(codes: NDArray[np.int64], count: int) -> NDArray[np.uint8]:
    """k-majority: each bit of a centre is the commoner one among its codes."""
    codes = np.random.default_rng(0).permutation(codes)[:_TRAINING_CODES]
    centres = np.resize(codes, (count, codes.shape[1])).view(np.uint8)
    for _ in range(_TRAINING_ROUNDS):
        ones, sizes = kernels.retrieval.bit_counts(codes, nearest_cells(codes, centres), count)
        lead = 2 * ones - sizes[:, None] + np.unpackbits(centres, axis=1, bitorder="little")
        centres = np.packbits(lead > 0, axis=1, bitorder="little")  # ties stay
    return centres
