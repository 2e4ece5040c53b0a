"""The inner loops of matching a frame roughly with many keyframes."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from trt_frontend.compiled import compiled
from trt_frontend.places.kernels.bits import (
    array_of,
    count_ones,
    lesser,
    load,
    ones,
    rows_below,
    spread,
)

Array = NDArray[Any]

PARTS = 8
"""A sketch's row has so many 16-bit parts of a keypoint's code, and then these columns."""
CELL, X, Y, COLUMNS = range(PARTS, PARTS + 4)
ROW_BITS = 10

# How many of a query's codes one cell holds. That also keeps a repeated pattern from counting much.
_SEATS = 16
# Distances stop here, which is chance.
_FAR, _NONE = (1 << 16 - ROW_BITS) - 1, 0xFFFF
# A shift of up to the image's width, either way, falls into one of so many bins.
_BINS = 32
# A match is near, or clear, if it beats its keypoint's mean by so many standard deviations.
_NEAR_SIGMAS, _CLEAR_SIGMAS = 0.5, 1.0
_I8, _I16, _I64 = map(ir.IntType, (8, 16, 64))
_SHORTS, _BYTES = ir.VectorType(_I16, _SEATS), ir.VectorType(_I8, 2 * _SEATS)


@compiled
def seated(codes: Array, cells: Array, count: int) -> tuple[Array, Array]:
    """Return the codes in each of `count` cells, and each code's seats, as numbers through all.

    Each code takes a seat in its nearest cell before any takes a second. In a cell that is full, it
    gets a number past the last.
    """
    table, taken = np.zeros((count, PARTS, _SEATS), np.uint16), np.zeros(count, np.int64)
    seats = np.empty((cells.shape[1], len(cells)), np.uint16)
    for choice in range(cells.shape[1]):
        for i in range(len(cells)):
            cell, seats[choice, i] = cells[i, choice], count * _SEATS
            if taken[cell] < _SEATS:
                for n in range(PARTS):
                    table[cell, n, taken[cell]] = codes[i, n]
                seats[choice, i] = cell * _SEATS + taken[cell]
                taken[cell] += 1
    return table, seats


@compiled
def nearest(sketches: Array, starts: Array, table: Array, seats: Array) -> Array:
    """For each sketch and each seated code, the least distance in its cells, above that row."""
    found = np.empty((len(starts) - 1, seats.shape[1]), np.uint16)
    least = np.empty(len(table) * _SEATS + 1, np.uint16)
    for k in range(len(found)):
        sketch, row = sketches[starts[k] : starts[k + 1]], found[k]
        least[:] = _NONE
        for j in range(len(sketch)):
            _compare(least, table, sketch[j, CELL], sketch, j)
        row[:] = _NONE
        for choice in range(len(seats)):
            for i in range(len(row)):
                row[i] = min(row[i], least[seats[choice, i]])
    return found


@compiled
def evidence(
    sketches: Array, starts: Array, found: Array, bounds: Array, query: Array, width: float
) -> Array:
    """For each sketch, the weight of the matches that share a shift, and that of the clear ones.

    A match weighs by how much nearer it is than that keypoint's matches in the other sketches,
    whose `limits` are the `bounds`.
    """
    count, size = found.shape
    near, clear = bounds[0], bounds[1]
    sums, scale = np.zeros((2, count)), int(_BINS / 2 / width * (1 << 24))
    weights, bins = np.zeros(size + 64, np.uint8), np.empty(_BINS * (_BINS + 1) + 1, np.int32)
    for k in range(count):
        sketch, row, squares = sketches[starts[k] : starts[k + 1]], found[k], np.int32(0)
        for i in range(size):
            distance = np.int16(row[i] >> ROW_BITS)
            weights[i] = max(np.int16(near[i] - distance), np.int16(0))
            margin = max(np.int16(clear[i] - distance), np.int16(0))
            squares = np.int32(squares + np.int32(margin * margin))
        bins[:] = 0
        for start in range(0, size, 64):
            rows = ~rows_below(weights, start, 1)
            while rows:
                own, rows = np.uint16(start + ones((rows & -rows) - 1)), rows & rows - 1
                other = np.uint16(row[own] & (1 << ROW_BITS) - 1)
                across = (np.int64(query[own, X]) - np.int64(sketch[other, X])) * scale >> 24
                down = (np.int64(query[own, Y]) - np.int64(sketch[other, Y])) * scale >> 24
                shift = (down + _BINS // 2) * _BINS + across + _BINS // 2
                bins[shift & _BINS * _BINS - 1] += weights[own]
        most = np.int32(0)
        for at in range(_BINS * _BINS):
            square = bins[at] + bins[at + 1] + bins[at + _BINS] + bins[at + _BINS + 1]
            most = max(most, np.int32(square))
        sums[0, k], sums[1, k] = most, squares
    return sums


@compiled
def limits(found: Array) -> Array:
    """For each keypoint, the distances below which a match is near, and clear."""
    count, size = found.shape
    totals, squares = np.zeros(size, np.float32), np.zeros(size, np.float32)
    for k in range(count):
        for i in range(size):
            distance = np.float32(found[k, i] >> ROW_BITS)
            totals[i] += distance
            squares[i] += distance * distance
    own = np.empty((2, size), np.int16)
    for i in range(size):
        mean = totals[i] / count
        sigma = np.sqrt(max(squares[i] / count - mean * mean, 0))
        own[0, i] = int(mean - _NEAR_SIGMAS * sigma + 0.5)
        own[1, i] = int(mean - _CLEAR_SIGMAS * sigma + 0.5)
    return own


def _compared(_: Any, least: Any, table: Any, cell: Any, codes: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out, ours, theirs = (array_of(context, builder, signature, values, n) for n in (0, 1, 3))
        seat, sums = builder.mul(values[2], _I64(_SEATS)), _BYTES(None)
        ours = builder.gep(ours.data, [builder.mul(seat, _I64(PARTS))])
        theirs = builder.gep(theirs.data, [builder.mul(values[4], _I64(COLUMNS))])
        for n in range(PARTS):
            bits = spread(builder, load(builder, theirs, _I64(n), _I16), _SEATS)
            bits = builder.xor(bits, load(builder, ours, _I64(n * _SEATS), _SHORTS))
            sums = builder.add(sums, count_ones(builder, builder.bitcast(bits, _BYTES)))
        # A product adds two counts up in the top byte.
        sums = builder.mul(builder.bitcast(sums, _SHORTS), _SHORTS([0x0101] * _SEATS))
        found = lesser(builder, builder.lshr(sums, _SHORTS([8] * _SEATS)), _SHORTS([_FAR] * _SEATS))
        found = builder.shl(found, _SHORTS([ROW_BITS] * _SEATS))
        found = builder.or_(found, spread(builder, builder.trunc(values[4], _I16), _SEATS))
        address = builder.bitcast(builder.gep(out.data, [seat]), _SHORTS.as_pointer())
        builder.store(lesser(builder, found, builder.load(address, align=2)), address, align=2)
        return context.get_dummy_value()

    return numba.none(least, table, numba.int64, codes, numba.int64), emit


_compare: Any = intrinsic(_compared)
"""(least, table, cell, sketch, row) lowers that cell's `least` by the distances to that row."""
