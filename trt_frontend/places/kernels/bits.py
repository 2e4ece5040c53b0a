"""Hamming distances for compiled code, eight at a time. Arrays must be C-contiguous.

LLVM splits the vectors into whatever registers the processor has. Left to itself, it would use
half of an AVX-512 register, and would not keep a block of codes there.
"""

import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from trt_frontend.compiled import part

BLOCK = 8
WORDS = 4
ROW_BITS = 16

_I8, _I32, _I64 = map(ir.IntType, (8, 32, 64))
_ROW, _NARROW = ir.VectorType(_I64, BLOCK), ir.VectorType(_I32, BLOCK)
_WORDS_AHEAD = 256


@part
def nearest_by_lane(first: NDArray[Any], second: NDArray[Any], lanes: int) -> NDArray[Any]:
    """The rows of `matching.shortlists`, one after the other, and some spare entries."""
    blocks = np.zeros((-(-len(first) // BLOCK), WORDS, BLOCK), np.int64)
    for i in range(len(first)):
        for word in range(WORDS):
            blocks[i // BLOCK, word, i % BLOCK] = first[i, word]
    nearest = np.empty(lanes * len(first) + BLOCK, np.int32)  # a lane's last block may run over
    for lane in range(lanes):
        codes = second[lane::lanes].copy()
        for block in range(len(blocks)):
            at = lane * len(first) + block * BLOCK
            block_nearest(nearest, at, blocks[block], codes, lane, lanes)
    return nearest


def _ones(_: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, words: builder.ctpop(words[0])


def _block_nearest(
    _: Any, nearest: Any, at: Any, block: Any, codes: Any, first: Any, step: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out, ours, theirs = (array_of(context, builder, signature, values, n) for n in (0, 2, 3))
        words = [load(builder, ours.data, _I64(BLOCK * n), _ROW) for n in range(WORDS)]
        least = cgutils.alloca_once_value(builder, _ROW([1 << 30] * BLOCK))
        with cgutils.for_range(builder, builder.extract_value(theirs.shape, 0)) as loop:
            start = builder.mul(loop.index, _I64(WORDS))
            counts = []
            for n, each in enumerate(words):
                word = builder.load(builder.gep(theirs.data, [builder.add(start, _I64(n))]))
                counts.append(count_ones(builder, builder.xor(each, spread(builder, word))))
            found = builder.shl(functools.reduce(builder.add, counts), _ROW([ROW_BITS] * BLOCK))
            number = builder.add(values[4], builder.mul(loop.index, values[5]))
            found, before = builder.or_(found, spread(builder, number)), builder.load(least)
            builder.store(
                builder.select(builder.icmp_signed("<", found, before), found, before), least
            )
        address = builder.bitcast(builder.gep(out.data, [values[1]]), _NARROW.as_pointer())
        builder.store(builder.trunc(builder.load(least), _NARROW), address, align=4)
        return context.get_dummy_value()

    return numba.none(nearest, numba.int64, block, codes, numba.int64, numba.int64), emit


def _block_distances(_: Any, distances: Any, at: Any, code: Any, codes: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out, ours, theirs = (
            array_of(context, builder, signature, values, n).data for n in (0, 2, 3)
        )
        at, count = builder.mul(values[4], _I64(WORDS)), BLOCK * WORDS
        for ahead in range(_WORDS_AHEAD, _WORDS_AHEAD + count, BLOCK):
            _prefetch(builder, builder.gep(theirs, [builder.add(at, _I64(ahead))]))
        words = load(builder, theirs, at, ir.VectorType(_I64, count))
        own = repeated(builder, load(builder, ours, _I64(0), ir.VectorType(_I64, WORDS)), WORDS)
        counts = count_ones(builder, builder.xor(words, own))
        # A product adds a code's four counts up in its top byte.
        packed = builder.bitcast(builder.trunc(counts, ir.VectorType(_I8, count)), _NARROW)
        sums = builder.mul(packed, _NARROW([0x01010101] * BLOCK))
        sums = builder.trunc(builder.lshr(sums, _NARROW([24] * BLOCK)), ir.VectorType(_I8, BLOCK))
        address = builder.bitcast(builder.gep(out, [values[1]]), sums.type.as_pointer())
        builder.store(sums, address, align=1)
        return context.get_dummy_value()

    return numba.none(distances, numba.int64, code, codes, numba.int64), emit


def _rows_below(_: Any, distances: Any, at: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data, vector = array_of(context, builder, signature, values, 0).data, ir.VectorType(_I8, 64)
        limits = spread(builder, builder.trunc(values[2], _I8), 64)
        is_below = builder.icmp_unsigned("<", load(builder, data, values[1], vector), limits)
        return builder.bitcast(is_below, _I64)

    return numba.int64(distances, numba.int64, numba.int64), emit


def _prefetched(_: Any, array: Any, at: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.gep(array_of(context, builder, signature, values, 0).data, [values[1]])
        with cgutils.for_range_slice(builder, _I64(0), values[2], _I64(64)) as (offset, _):
            _prefetch(builder, builder.gep(start, [offset]))
        return context.get_dummy_value()

    return numba.none(array, numba.int64, numba.int64), emit


def array_of(context: Any, builder: Any, signature: Any, values: Any, number: int) -> Any:
    return context.make_array(signature.args[number])(context, builder, values[number])


def load(builder: Any, words: Any, at: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(words, [at]), vector.as_pointer()), align=1)


def repeated(builder: Any, vector: Any, count: int, times: int = BLOCK) -> Any:
    """Its first `count` entries, so many times."""
    indices = ir.VectorType(_I32, count * times)([*range(count)] * times)
    return builder.shuffle_vector(vector, vector, indices)


def spread(builder: Any, value: Any, times: int = BLOCK) -> Any:
    empty = ir.VectorType(value.type, times)(None)
    return repeated(builder, builder.insert_element(empty, value, _I32(0)), 1, times)


def count_ones(builder: Any, words: Any) -> Any:
    kind = ir.FunctionType(words.type, [words.type])
    name = f"llvm.ctpop.v{words.type.count}{words.type.element}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [words])


def lesser(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", first, second), first, second)


def _prefetch(builder: Any, address: Any) -> None:
    """It may lie outside the array, as nothing is read."""
    kind = ir.FunctionType(ir.VoidType(), [_I8.as_pointer(), _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0i8")
    builder.call(function, [builder.bitcast(address, _I8.as_pointer()), _I32(0), _I32(3), _I32(1)])


ones: Any = intrinsic(_ones)
"""The number of set bits in a word."""
block_nearest: Any = intrinsic(_block_nearest)
"""(nearest, at, block, codes, first, step) sets eight int32 of `nearest`, from `at` on.

`block` holds eight codes, with a row for each word. Each gets its least distance to `codes`, above
that code's number in `ROW_BITS` bits. The numbers start at `first`, and go up by `step`.
"""
block_distances: Any = intrinsic(_block_distances)
"""(distances, at, code, codes, row) sets eight bytes, for `codes` from that row. 256 gives 0."""
rows_below: Any = intrinsic(_rows_below)
"""(distances, at, limit) has a bit for each of 64 bytes, which is set if that is below `limit`."""
prefetch: Any = intrinsic(_prefetched)
"""(array, at, count) asks for so many bytes to be cached. They may lie outside the array."""
