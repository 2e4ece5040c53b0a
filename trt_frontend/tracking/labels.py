"""Looks labels up. For a few hundred of them, NumPy's own routines are all overhead."""

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, inner

Labels = NDArray[np.int64]
Index = NDArray[np.int64]
"""A hash table of labels and their rows. Labels are counted up, so their low bits differ."""


def rows_among(labels: Labels, others: Labels) -> NDArray[np.intp]:
    """Return the first row of `others` that has each label, or -1."""
    return rows_in(index_of(np.ascontiguousarray(others)), np.ascontiguousarray(labels))


def are_among(labels: Labels, others: Labels) -> NDArray[np.bool_]:
    return rows_among(labels, others) >= 0


@brief
def index_of(labels: Labels) -> Index:
    index = new_index(len(labels))
    for row in range(len(labels)):
        enter(index, labels[row], row)
    return index


@brief
def rows_in(index: Index, labels: Labels) -> NDArray[np.intp]:
    rows = np.empty(len(labels), np.intp)
    for n in range(len(labels)):
        rows[n] = row_in(index, labels[n])
    return rows


@brief
def new_index(count: int) -> Index:
    size = 16
    while size < 2 * count:
        size *= 2
    return np.zeros((size, 2), np.int64)


@inner
def enter(index: Index, label: int, row: int) -> bool:
    """Return whether the label is new. If not, it keeps its row."""
    at = _place(index, label)
    if index[at, 1]:
        return False
    index[at, 0], index[at, 1] = label, row + 1
    return True


@inner
def row_in(index: Index, label: int) -> int:
    row: int = index[_place(index, label), 1] - 1
    return row


@inner
def _place(index: Index, label: int) -> np.uintp:
    mask = len(index) - 1
    at = label * 37 & mask
    while index[np.uintp(at), 1] and index[np.uintp(at), 0] != label:
        at = (at + 1) & mask
    return np.uintp(at)
