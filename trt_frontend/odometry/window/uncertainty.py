"""Dense algebra on a window's Hessian. It is compiled, since BLAS would wake threads for it."""

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, compiled, inner
from trt_frontend.geometry.algebra import Array, inverse_of


@brief
def submatrix(matrix: Array, indices: NDArray[np.intp]) -> Array:
    result = np.empty((len(indices), len(indices)))
    for a, i in enumerate(indices):
        for b, j in enumerate(indices):
            result[a, b] = matrix[i, j]
    return result


@compiled
def uncertainty(
    hessian: Array, free: NDArray[np.intp], first: int, end: int
) -> tuple[Array, Array, Array]:
    """Return the covariance of the `free` unknowns, with zeros for those that are held.

    Among the latter is the calibration, from `first` to `end`. Also return how the unknowns up to
    its end follow it, and its information with the free ones eliminated.
    """
    inverse, covariance = inverse_of(submatrix(hessian, free)), np.zeros(hessian.shape)
    follows, information = (
        np.zeros((len(hessian), end - first)),
        np.zeros((end - first, end - first)),
    )
    for a, i in enumerate(free):
        for b, j in enumerate(free):
            covariance[i, j] = inverse[a, b]
            _add_row(follows[i], -inverse[a, b], hessian[j, first:])
    for k in range(end - first):
        follows[first + k, k] = 1
    for k in range(end - first):
        for i in range(len(hessian)):
            _add_row(information[k], hessian[first + k, i], follows[i])
    return covariance, follows[:end], information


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
