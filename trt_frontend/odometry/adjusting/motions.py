"""Takes the older keyframes' motions out of an adjustment, and gives them their step after it.

Only the prior and the IMU bear on them, and those terms stay as they are during the steps. So they
are eliminated once, which leaves the solver half as many unknowns.
"""

from typing import NamedTuple

import numpy as np

from trt_frontend.compiled import compiled, inner
from trt_frontend.geometry.algebra import RIDGE, Array
from trt_frontend.odometry.adjusting.packing import Indices


class Eliminated(NamedTuple):
    """The `rows` give the steps of those that are `gone`, from the others' and from 1."""

    gone: Indices
    rows: Array


@compiled
def eliminate(hessian: Array, gradient: Array, gone: Indices) -> Eliminated:
    """In place and in this order. Their own rows and columns are left meaningless."""
    size = len(gradient)
    rows, is_left = np.zeros((len(gone), size + 1)), np.ones(size)
    ridges = [RIDGE * (abs(hessian[k, k]) + RIDGE) for k in gone]
    for a, k in enumerate(gone):
        is_left[k], row = 0, rows[a]
        inverse = -1 / max(hessian[k, k] + ridges[a], ridges[a])
        for j in range(size):
            row[j] = hessian[k, j] * inverse * is_left[j]
        row[size] = gradient[k] * inverse
        for i in range(size):
            if row[i]:  # a motion hangs together with few of the others
                gradient[i] += hessian[k, i] * row[size]
                _add_row(hessian[i], hessian[k, i], row)
    return Eliminated(gone, rows)


@compiled
def complete(step: Array, eliminated: Eliminated) -> None:
    for a in range(len(eliminated.gone) - 1, -1, -1):
        row = eliminated.rows[a]
        own = row[len(step)]
        for j in range(len(step)):
            own += row[j] * step[j]
        step[eliminated.gone[a]] = own


@inner
def _add_row(row: Array, factor: float, other: Array) -> None:
    for j in range(len(row)):
        row[j] += factor * other[j]
