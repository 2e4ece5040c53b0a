"""Dense algebra on a window's Hessian. It is compiled, since BLAS would wake threads for it."""

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, compiled, inner
from trt_frontend.geometry.algebra import Array, factor_of, inverse_of
from trt_frontend.geometry.blocks import put_three, three
from trt_frontend.geometry.vectors import plus, scaled
from trt_frontend.lanes import DOUBLES

_WIDTH = 3 * DOUBLES  # so many systems are solved at a time


@brief
def submatrix(matrix: Array, indices: NDArray[np.intp]) -> Array:
    result = np.empty((len(indices), len(indices)))
    for a, i in enumerate(indices):
        for b, j in enumerate(indices):
            result[a, b] = matrix[i, j]
    return result


@brief
def add_term(
    hessian: Array, gradient: Array, columns: NDArray[np.intp], residual: Array, jacobian: Array
) -> None:
    """Add a whitened residual, whose Jacobian has these columns."""
    squares = np.zeros((len(columns), len(columns)))
    for r in range(len(residual)):
        for a, i in enumerate(columns):
            gradient[i] += jacobian[r, a] * residual[r]
            _add_row(squares[a], jacobian[r, a], jacobian[r])
    for a, i in enumerate(columns):
        for b, j in enumerate(columns):
            hessian[i, j] += squares[a, b]


@compiled
def uncertainty(
    hessian: Array, free: NDArray[np.intp], wanted: NDArray[np.intp], first: int, end: int
) -> tuple[Array, Array, Array]:
    """Return the covariance of the `wanted` unknowns, with zeros for those that are not `free`.

    Among the latter is the calibration, from `first` to `end`. Also return how the unknowns up to
    its end follow it, and its information with the free ones eliminated.
    """
    count, factor = end - first, factor_of(submatrix(hessian, free))
    solved, sides = np.zeros((len(hessian), count + len(wanted))), np.empty((len(free), _WIDTH))
    for start in range(0, solved.shape[1], _WIDTH):
        width = min(_WIDTH, solved.shape[1] - start)
        for a, i in enumerate(free):
            for b in range(_WIDTH):
                k = start + min(b, width - 1)
                sides[a, b] = -hessian[i, first + k] if k < count else wanted[k - count] == i
        _substitute(factor, sides)
        for a, i in enumerate(free):
            for b in range(width):
                solved[i, start + b] = sides[a, b]
    covariance = np.empty((len(wanted), len(wanted)))
    for a, i in enumerate(wanted):
        for b in range(len(wanted)):
            covariance[a, b] = solved[i, count + b]
    follows, information = np.empty((end, count)), np.zeros((count, count))
    for i in range(len(hessian)):
        if first <= i < end:
            solved[i, i - first] = 1
        for k in range(count):
            _add_row(information[k], hessian[i, first + k], solved[i])
        for k in range(count if i < end else 0):
            follows[i, k] = solved[i, k]
    return covariance, follows, information


@inner
def _substitute(factor: Array, sides: Array) -> None:
    """As `algebra.substitute`, for each of `_WIDTH` columns."""
    for i in range(len(factor)):
        rest = three(sides, 3 * i)
        for k in range(i):
            rest = plus(rest, -factor[i, k], three(sides, 3 * k))
        put_three(sides, 3 * i, scaled(1 / factor[i, i], rest))
    for i in range(len(factor) - 1, -1, -1):
        own = scaled(1 / factor[i, i], three(sides, 3 * i))
        put_three(sides, 3 * i, own)
        for k in range(i):
            put_three(sides, 3 * k, plus(three(sides, 3 * k), -factor[i, k], own))


@compiled
def marginalise(hessian: Array, gradient: Array, gone: NDArray[np.intp]) -> None:
    """Eliminate these unknowns in place, which leaves them zeros."""
    inverse, size = inverse_of(submatrix(hessian, gone)), len(gradient)
    rows, pulls = np.zeros((len(gone), size)), np.zeros(len(gone))
    for a in range(len(gone)):
        for b, j in enumerate(gone):
            _add_row(rows[a], inverse[a, b], hessian[j])
            pulls[a] += inverse[a, b] * gradient[j]
    is_kept, factors = np.ones(size), np.empty(len(gone))
    for j in gone:
        is_kept[j] = 0
    for i in range(size):
        for a, j in enumerate(gone):
            factors[a] = -hessian[i, j]
        for a in range(len(gone)):
            _add_row(hessian[i], factors[a], rows[a])
            gradient[i] += factors[a] * pulls[a]
        gradient[i] *= is_kept[i]
    for i in range(size):
        for j in range(i + 1):
            mean = (hessian[i, j] + hessian[j, i]) / 2
            hessian[i, j] = hessian[j, i] = mean * is_kept[i] * is_kept[j]


@inner
def _add_row(row: Array, factor: float, other: Array) -> None:
    for j in range(len(row)):
        row[j] += factor * other[j]
