"""Arrays that are indexed in whole SIMD values, whose lanes are a block of landmarks."""

import numpy as np

from trt_frontend.compiled import inner
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.vectors import Vector
from trt_frontend.lanes import DOUBLES, Lanes, load, store

_ZEROS = np.zeros(DOUBLES)


@inner
def zero() -> Lanes:
    return load(_ZEROS, 0)


@inner
def value_at(array: Array, at: int) -> Lanes:
    return load(array, at * DOUBLES)


@inner
def put(array: Array, at: int, values: Lanes) -> None:
    store(array, at * DOUBLES, values)


@inner
def add(array: Array, at: int, values: Lanes) -> None:
    put(array, at, value_at(array, at) + values)


@inner
def clear(array: Array, start: int, end: int) -> None:
    for at in range(start, end):
        put(array, at, zero())


@inner
def three(array: Array, at: int) -> Vector:
    return value_at(array, at), value_at(array, at + 1), value_at(array, at + 2)


@inner
def put_three(array: Array, at: int, values: Vector) -> None:
    put(array, at, values[0])
    put(array, at + 1, values[1])
    put(array, at + 2, values[2])


@inner
def lane_start(lane: int, size: int) -> int:
    """Of one lane's numbers, in blocks of so many values."""
    return lane // DOUBLES * size * DOUBLES + lane % DOUBLES


@inner
def number_at(array: Array, start: int, at: int) -> float:
    """One lane's part of a value, given its `lane_start`."""
    number: float = array[np.uintp(start + at * DOUBLES)]
    return number


@inner
def set_number(array: Array, start: int, at: int, number: float) -> None:
    array[np.uintp(start + at * DOUBLES)] = number


@inner
def set_three(array: Array, start: int, at: int, numbers: Vector) -> None:
    for i in range(3):
        set_number(array, start, at + i, numbers[i])
