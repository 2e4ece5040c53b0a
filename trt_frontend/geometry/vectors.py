"""Vectors of three as tuples, for compiled code. Their entries are numbers, or SIMD values."""

from typing import Any

from numpy.typing import NDArray

from trt_frontend.compiled import inner

Vector = tuple[Any, Any, Any]


@inner
def vector(values: NDArray[Any], at: int) -> Vector:
    return values[at], values[at + 1], values[at + 2]


@inner
def column(matrix: NDArray[Any], j: int) -> Vector:
    return matrix[0, j], matrix[1, j], matrix[2, j]


@inner
def put(values: NDArray[Any], a: Vector) -> None:
    values[0], values[1], values[2] = a


@inner
def scaled(factor: Any, a: Vector) -> Vector:
    return factor * a[0], factor * a[1], factor * a[2]


@inner
def plus(a: Vector, factor: Any, b: Vector) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inner
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner
def into(pose: NDArray[Any], a: Vector) -> Vector:
    """Turn a direction into a pose's own frame."""
    return dot(column(pose, 0), a), dot(column(pose, 1), a), dot(column(pose, 2), a)


@inner
def out_of(pose: NDArray[Any], a: Vector) -> Vector:
    return dot(vector(pose[0], 0), a), dot(vector(pose[1], 0), a), dot(vector(pose[2], 0), a)
