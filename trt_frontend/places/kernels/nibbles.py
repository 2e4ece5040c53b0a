"""Hamming distances by table look-ups, for x86 processors that cannot count a vector's bits.

A register holds the same four bits, a nibble, of 32 codes. One shuffle looks up how far each is
from the nibbles of a pair of other codes: the two distances are the halves of a byte.
"""

import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

from trt_frontend.compiled import part
from trt_frontend.places.kernels.bits import ROW_BITS, WORDS, array_of, load, repeated, spread

Array = NDArray[Any]

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
IS_FASTER = "+avx2" in _FEATURES and "+avx512vpopcntdq" not in _FEATURES

_NIBBLES, _REGISTER, _BLOCK = 16 * WORDS, 32, 128
_LOW = 0x0F0F0F0F0F0F0F0F
# Half a byte holds the sum of so many nibbles' distances.
_AT_ONCE = 3
_APART = np.array([[(a ^ b).bit_count() for b in range(16)] for a in range(16)], np.uint8)
_TABLE = (_APART[:, None] << 4 | _APART).ravel()
_I8, _I16, _I32, _I64 = map(ir.IntType, (8, 16, 32, 64))
_BYTES, _ROWS, _WIDE = (ir.VectorType(each, _REGISTER) for each in (_I8, _I16, _I32))
_SHORTS = ir.VectorType(_I16, _REGISTER // 2)


@part
def nearest_by_lane(first: Array, second: Array, lanes: int) -> Array:
    """As in `bits`, but a distance of 256 counts as 255."""
    blocks = np.zeros((-(-len(first) // _BLOCK), _NIBBLES, _BLOCK), np.uint8)
    for i in range(len(first)):
        block, column = blocks[i // _BLOCK], np.uint8(i % _BLOCK)
        for word in range(WORDS):
            bits = first[i, word]
            for byte in range(8):
                block[16 * word + byte, column] = bits >> 8 * byte & 15
                block[16 * word + 8 + byte, column] = bits >> 8 * byte + 4 & 15
    nearest = np.empty(lanes * len(first) + _BLOCK, np.int32)  # a lane's last block may run over
    for lane in range(lanes):
        count = -(-(len(second) - lane) // lanes)
        pairs = np.empty((-(-count // 2), 2 * WORDS), np.int64)
        for pair in range(len(pairs)):
            low, high = lane + 2 * pair * lanes, lane + min(2 * pair + 1, count - 1) * lanes
            for word in range(WORDS):
                a, b = second[low, word], second[high, word]
                pairs[pair, 2 * word] = a & _LOW | (b & _LOW) << 4
                pairs[pair, 2 * word + 1] = a >> 4 & _LOW | b & ~_LOW
        for number in range(len(blocks)):
            at = lane * len(first) + number * _BLOCK
            _block_nearest(nearest, at, blocks[number], pairs, _TABLE, lane, lanes)
    return nearest


def _nearest(
    _: Any, nearest: Any, at: Any, block: Any, pairs: Any, table: Any, first: Any, step: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out, ours, theirs, lookup = (
            array_of(context, builder, signature, values, n) for n in (0, 2, 3, 4)
        )
        least = _variables(builder, _BYTES([255] * _REGISTER))
        rows = _variables(builder, _ROWS(None))
        with cgutils.for_range(builder, builder.extract_value(theirs.shape, 0)) as loop:
            pair = builder.gep(theirs.data, [builder.mul(loop.index, _I64(2 * WORDS))])
            pair = builder.bitcast(pair, _I8.as_pointer())
            for n, both in enumerate(_distances(builder, ours.data, pair, lookup.data)):
                for member, found in enumerate(both):
                    row = builder.add(builder.mul(loop.index, _I64(2)), _I64(member))
                    row = spread(builder, builder.trunc(row, _I16), _REGISTER)
                    is_nearer = builder.icmp_unsigned("<", found, builder.load(least[n]))
                    for kept, new in (least[n], found), (rows[n], row):
                        builder.store(builder.select(is_nearer, new, builder.load(kept)), kept)
        start, stride = (spread(builder, builder.trunc(n, _I32), _REGISTER) for n in values[5:])
        for n, kept in enumerate(zip(least, rows, strict=True)):
            distance, row = (builder.zext(builder.load(each), _WIDE) for each in kept)
            number = builder.add(start, builder.mul(row, stride))
            found = builder.or_(builder.shl(distance, _WIDE([ROW_BITS] * _REGISTER)), number)
            address = builder.gep(out.data, [builder.add(values[1], _I64(n * _REGISTER))])
            builder.store(found, builder.bitcast(address, _WIDE.as_pointer()), align=4)
        return context.get_dummy_value()

    return numba.none(nearest, numba.int64, block, pairs, table, numba.int64, numba.int64), emit


def _distances(builder: Any, block: Any, pair: Any, table: Any) -> list[tuple[Any, Any]]:
    """For each register of the block, from both codes of the pair."""
    totals, highs = (_variables(builder, _BYTES(None)) for _ in range(2))
    with cgutils.for_range(builder, _I64(_NIBBLES // _AT_ONCE)) as loop:
        start = builder.mul(loop.index, _I64(_AT_ONCE))
        nibbles = (builder.add(start, _I64(n)) for n in range(_AT_ONCE))
        found = [_looked_up(builder, block, pair, table, each) for each in nibbles]
        for total, high, *parts in zip(totals, highs, *found, strict=True):
            both = functools.reduce(builder.add, parts)
            builder.store(builder.add(builder.load(total), both), total)
            builder.store(builder.add(builder.load(high), _shifted(builder, both, 4)), high)
    distances, lasts = [], _looked_up(builder, block, pair, table, _I64(_NIBBLES - 1))
    for total, high, last in zip(totals, highs, lasts, strict=True):
        sums = _unmixed(builder, builder.load(total), builder.load(high))
        ends = (
            builder.and_(last, _BYTES([15] * _REGISTER)),
            builder.lshr(last, _BYTES([4] * _REGISTER)),
        )
        low, high = (_call(builder, "uadd.sat.v32i8", *n) for n in zip(sums, ends, strict=True))
        distances.append((low, high))
    return distances


def _looked_up(builder: Any, block: Any, pair: Any, table: Any, nibble: Any) -> list[Any]:
    row = builder.mul(builder.zext(builder.load(builder.gep(pair, [nibble])), _I64), _I64(16))
    apart = repeated(builder, load(builder, table, row, ir.VectorType(_I8, 16)), 16, 2)
    ours = builder.gep(block, [builder.mul(nibble, _I64(_BLOCK))])
    registers = (load(builder, ours, _I64(at), _BYTES) for at in range(0, _BLOCK, _REGISTER))
    return [_call(builder, "x86.avx2.pshuf.b", apart, each) for each in registers]


def _unmixed(builder: Any, total: Any, high: Any) -> tuple[Any, Any]:
    """Return the sums of the bytes' low halves, and of their high halves.

    Two neighbouring bytes have the sums a, b and c, d. Shifts are of 16 bits, and sums wrap, so
    `total` holds a + 16 b and c + 16 d, and `high` holds b + 16 c and d.
    """
    four = _BYTES([4] * _REGISTER)
    c = builder.sub(total, builder.shl(high, four))
    high = builder.sub(high, builder.shl(_shifted(builder, c, 8), four))
    return builder.sub(total, builder.shl(high, four)), high


def _shifted(builder: Any, values: Any, bits: int) -> Any:
    shorts = builder.lshr(builder.bitcast(values, _SHORTS), _SHORTS([bits] * _SHORTS.count))
    return builder.bitcast(shorts, _BYTES)


def _variables(builder: Any, value: Any) -> list[Any]:
    """One for each register of a block."""
    return [cgutils.alloca_once_value(builder, value) for _ in range(_BLOCK // _REGISTER)]


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(_BYTES, [_BYTES, _BYTES])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments)


_block_nearest: Any = intrinsic(_nearest)
"""As `bits.block_nearest`. A byte of `pairs` has two codes' nibbles, and names a row of `table`."""
