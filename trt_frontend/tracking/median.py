"""A quick median, for arrays so small that NumPy's own is all overhead."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def median(values: NDArray[Any]) -> NDArray[Any]:
    """Return each column's upper median, or zero for no rows."""
    if not len(values):
        return np.zeros(values.shape[1:], values.dtype)
    ordered = values.copy()
    ordered.partition(len(values) // 2, axis=0)
    return np.asarray(ordered[len(values) // 2])
