"""A quick median, for arrays so small that NumPy's own is all overhead."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief


def median(values: NDArray[Any]) -> NDArray[Any]:
    """Return each column's upper median, or zero for no rows."""
    if not len(values):
        return np.zeros(values.shape[1:], values.dtype)
    ordered = values.copy()
    ordered.partition(len(values) // 2, axis=0)
    return np.asarray(ordered[len(values) // 2])


@brief
def middle(values: NDArray[np.float64]) -> float:
    """The same for compiled code, of one column without NaN, which it reorders."""
    low, high, wanted = 0, len(values), len(values) // 2
    while low < high:
        # With no branch on the values, which a processor would guess wrong half of the time.
        pivot, less = values[wanted], low
        for n in range(low, high):
            value = values[np.uintp(n)]
            values[np.uintp(n)], values[np.uintp(less)] = values[np.uintp(less)], value
            less += value < pivot
        if wanted < less:
            high = less
            continue
        low = less
        for n in range(less, high):
            value = values[np.uintp(n)]
            values[np.uintp(n)], values[np.uintp(low)] = values[np.uintp(low)], value
            low += not value > pivot
        if wanted < low:
            return float(pivot)
    return 0.0
