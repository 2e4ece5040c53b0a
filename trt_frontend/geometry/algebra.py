"""Small matrices and rotations for compiled code, where NumPy's own would need SciPy's BLAS."""

import math

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief

Array = NDArray[np.float64]

RIDGE, MOST_RIDGES = 1e-9, 12


@brief
def product(a: Array, b: Array) -> Array:
    result = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                result[i, j] += a[i, k] * b[k, j]
    return result


@brief
def times_transposed(a: Array, b: Array) -> Array:
    result = np.zeros((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            for k in range(a.shape[1]):
                result[i, j] += a[i, k] * b[j, k]
    return result


@brief
def apply(matrix: Array, vector: Array) -> Array:
    result = np.zeros(matrix.shape[0])
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[i] += matrix[i, j] * vector[j]
    return result


@brief
def rotation_of(x: float, y: float, z: float) -> Array:
    """The exponential of a rotation vector."""
    angle = max(math.sqrt(x * x + y * y + z * z), 1e-12)
    a, b = math.sin(angle) / angle, 2 * (math.sin(angle / 2) / angle) ** 2
    r = np.empty((3, 3))
    r[0, 0], r[0, 1], r[0, 2] = 1 - b * (y * y + z * z), b * x * y - a * z, b * x * z + a * y
    r[1, 0], r[1, 1], r[1, 2] = b * x * y + a * z, 1 - b * (x * x + z * z), b * y * z - a * x
    r[2, 0], r[2, 1], r[2, 2] = b * x * z - a * y, b * y * z + a * x, 1 - b * (x * x + y * y)
    return r


@brief
def vector_of(r: Array) -> tuple[float, float, float]:
    """The logarithm of a rotation, or of a pose's, by less than half a turn."""
    x, y, z = r[2, 1] - r[1, 2], r[0, 2] - r[2, 0], r[1, 0] - r[0, 1]
    sine = max(math.sqrt(x * x + y * y + z * z), 1e-300)
    scale = math.atan2(sine, r[0, 0] + r[1, 1] + r[2, 2] - 1) / sine
    return x * scale, y * scale, z * scale


@brief
def moved(pose: Array, step: Array) -> Array:
    """Return a pose after a small step in its own frame: x, y, z and a rotation vector."""
    turn, result = rotation_of(step[3], step[4], step[5]), pose.copy()
    for i in range(3):
        a, b, c = pose[i, 0], pose[i, 1], pose[i, 2]
        result[i, 3] += a * step[0] + b * step[1] + c * step[2]
        for j in range(3):
            result[i, j] = a * turn[0, j] + b * turn[1, j] + c * turn[2, j]
    return result


@brief
def between(first: Array, second: Array) -> Array:
    """Return `first_from_second` for two poses in one frame."""
    result = np.zeros((4, 4))
    result[3, 3] = 1
    for i in range(3):
        for k in range(3):
            result[i, 3] -= first[k, i] * first[k, 3]
            for j in range(4):
                result[i, j] += first[k, i] * second[k, j]
    return result


@brief
def step_between(first: Array, second: Array) -> Array:
    """Return the step by which `moved` takes one pose to the other."""
    relative, step = between(first, second), np.empty(6)
    step[0], step[1], step[2] = relative[0, 3], relative[1, 3], relative[2, 3]
    step[3], step[4], step[5] = vector_of(relative)
    return step


@brief
def distance(first: Array, second: Array) -> float:
    """Between two poses' positions."""
    x, y, z = first[0, 3] - second[0, 3], first[1, 3] - second[1, 3], first[2, 3] - second[2, 3]
    return math.sqrt(x * x + y * y + z * z)


@brief
def adjoint_of(pose: Array) -> Array:
    """As `poses.adjoint`."""
    result = np.zeros((6, 6))
    for i in range(3):
        a, b = (i + 1) % 3, (i + 2) % 3
        for j in range(3):
            result[i, j] = result[3 + i, 3 + j] = pose[i, j]
            result[i, 3 + j] = pose[a, 3] * pose[b, j] - pose[b, 3] * pose[a, j]
    return result


@brief
def factorise(matrix: Array) -> bool:
    """Cholesky's factor replaces the lower triangle. False unless positive definite."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if i == j and not 0 < rest < math.inf:
                return False
            matrix[i, j] = math.sqrt(rest) if i == j else rest / matrix[j, j]
    return True


@brief
def substitute(factor: Array, vector: Array) -> None:
    """Solve, in place, the system that `factorise` has prepared."""
    for i in range(len(factor)):
        rest = vector[i]
        for k in range(i):
            rest -= factor[i, k] * vector[k]
        vector[i] = rest / factor[i, i]
    for i in range(len(factor) - 1, -1, -1):
        vector[i] = own = vector[i] / factor[i, i]
        for k in range(i):
            vector[k] -= factor[i, k] * own


@brief
def factor_of(matrix: Array) -> Array:
    """As `factorise`, for a matrix that may be singular, and whose unknowns differ widely in scale.

    Each diagonal entry grows by a small share of itself, or by as much as it takes to be positive.
    """
    factor, ridge = np.empty(matrix.shape), RIDGE
    for _ in range(MOST_RIDGES):
        for i in range(len(matrix)):
            for j in range(i + 1):
                factor[i, j] = matrix[i, j]
            factor[i, i] += ridge * (abs(matrix[i, i]) + RIDGE)
        if factorise(factor):
            break
        ridge *= 100
    return factor


@brief
def inverse_of(matrix: Array) -> Array:
    """Of such a matrix, if it is small."""
    factor, inverse = factor_of(matrix), np.zeros(matrix.shape)
    for i in range(len(matrix)):
        inverse[i, i] = 1
        substitute(factor, inverse[i])
    return inverse


@brief
def middle(values: Array) -> float:
    """Return the upper median, or zero for no values. They must not be NaN, and are reordered."""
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
