"""The inner loops of keyframes' signatures. Those have a row for each byte, and a column for each
cell, so that a vector holds many cells.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from trt_frontend.compiled import compiled, inner
from trt_frontend.places.kernels.bits import (
    WORDS,
    array_of,
    count_ones,
    load,
    ones,
    prefetch,
    rows_below,
)

Array = NDArray[Any]

_BITS, _OUTLINE_BYTES = 64 * WORDS, 4
_OUTLINES_AHEAD = 4
_AT_ONCE = 32
_I64 = ir.IntType(64)
_BYTES, _SHORTS, _WIDE = (ir.VectorType(ir.IntType(bits), _AT_ONCE) for bits in (8, 16, 32))


@compiled
def residual_bits(counts: Array, sizes: Array, usual: Array, axes: Array, clear_at: float) -> Array:
    """Return each cell's signs, and which are clear: five words each, with the outline's last.

    A cell's residual is how much commoner each bit is than `usual`. The signature has its signs,
    and the outline its signs along the `axes`, whose number is a multiple of four.
    """
    bits = np.zeros((2, len(sizes), WORDS + 1), np.int64)
    residuals, along = np.empty(_BITS, np.float32), np.empty(len(axes), np.float32)
    marks = np.empty(2 * _BITS, np.uint8)
    for cell in range(len(sizes)):
        own, common, size = counts[cell], usual[cell], np.float32(sizes[cell])
        if not size:
            continue
        for bit in range(_BITS):
            residuals[bit] = np.float32(own[bit]) - size * common[bit]
        for number in range(0, len(axes), 4):  # four sums hide each other's latency
            a = b = c = d = np.float32(0)
            for bit in range(_BITS):
                a += axes[number, bit] * residuals[bit]
                b += axes[number + 1, bit] * residuals[bit]
                c += axes[number + 2, bit] * residuals[bit]
                d += axes[number + 3, bit] * residuals[bit]
            along[number], along[number + 1], along[number + 2], along[number + 3] = a, b, c, d
        _mark(marks, residuals, clear_at)
        for word in range(WORDS):
            bits[0, cell, word] = rows_below(marks, 64 * word, 1)
            bits[1, cell, word] = rows_below(marks, _BITS + 64 * word, 1)
        _mark(marks, along, clear_at)
        bits[0, cell, WORDS] = rows_below(marks, 0, 1)
        bits[1, cell, WORDS] = rows_below(marks, _BITS, 1)
    return bits


@inner
def _mark(marks: Array, values: Array, clear_at: float) -> None:
    """Zeros for the positive ones, and from `_BITS` on for those above that part of the RMS."""
    squares = np.float32(0)
    for i in range(len(values)):
        squares += values[i] * values[i]
    least = np.float32(clear_at * np.sqrt(squares / len(values)))
    for i in range(len(values)):
        marks[i], marks[_BITS + i] = values[i] <= 0, abs(values[i]) <= least


@compiled
def outline_likeness(outlines: Array, ours: Array, clear: Array) -> Array:
    """Of every outline to ours. A cell, unless it is 0, counts by its lead over chance, squared."""
    scores, counted = np.empty(len(outlines), np.float32), np.zeros(ours.shape[1], np.uint8)
    for byte in range(len(clear)):
        for cell in range(len(counted)):
            counted[cell] += ones(clear[byte, cell])
    for k in range(len(outlines)):
        prefetch(outlines, (k + _OUTLINES_AHEAD) * ours.size, ours.size)
        total, filled = _leads(outlines, k * ours.size, ours, clear, counted)
        scores[k] = total / np.sqrt(filled + 1)
    return scores


@compiled
def likeness(signatures: Array, filled: Array, slots: Array, ours: Array, clear: Array) -> Array:
    """Of those slots' signatures to ours, by the bits that are `clear`.

    A cell counts by how far its agreement stands out from the other slots', squared.
    """
    cells = filled.shape[1]
    differing = np.zeros((len(slots), cells), np.uint8)
    means, counts = np.zeros((2, cells), np.float32)
    for k, slot in enumerate(slots):
        has, row, following = filled[slot], differing[k], slots[min(k + 1, len(slots) - 1)]
        for start in range(0, len(ours), 4):
            prefetch(signatures, following * ours.size + start * cells, 4 * cells)
            theirs, own, counted = signatures[slot, start:], ours[start:], clear[start:]
            for cell in range(cells):
                total = row[cell]
                for byte in range(4):
                    total += ones(
                        np.uint8((own[byte, cell] ^ theirs[byte, cell]) & counted[byte, cell])
                    )
                row[cell] = total
        for cell in range(cells):
            means[cell] += np.float32(row[cell]) * np.float32(has[cell])
            counts[cell] += np.float32(has[cell])
    for cell in range(cells):
        means[cell] /= max(counts[cell], 1)
    scores = np.empty(len(slots), np.float32)
    for k, slot in enumerate(slots):
        has, row, score, count = filled[slot], differing[k], np.float32(0), np.float32(1)
        for cell in range(cells):
            lead = means[cell] - np.float32(row[cell])
            score += lead * abs(lead) * np.float32(has[cell])
            count += np.float32(has[cell])
        scores[k] = score / np.sqrt(count)
    return scores


def _summed_leads(_: Any, outlines: Any, at: Any, ours: Any, clear: Any, counted: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        theirs, own, mask, counts = (
            array_of(context, builder, signature, values, n) for n in (0, 2, 3, 4)
        )
        cells, start = builder.extract_value(counts.shape, 0), builder.gep(theirs.data, [values[1]])
        sums = [cgutils.alloca_once_value(builder, each(None)) for each in (_SHORTS, _BYTES)]
        with cgutils.for_range_slice(builder, _I64(0), cells, _I64(_AT_ONCE)) as (cell, _):
            differing = any_bits = _BYTES(None)
            for byte in range(_OUTLINE_BYTES):
                where = builder.add(cell, builder.mul(cells, _I64(byte)))
                a, b, c = (load(builder, n, where, _BYTES) for n in (start, own.data, mask.data))
                ones_here = count_ones(builder, builder.and_(builder.xor(a, b), c))
                differing, any_bits = builder.add(differing, ones_here), builder.or_(any_bits, a)
            is_filled = builder.icmp_unsigned("!=", any_bits, _BYTES(None))
            agreeing = builder.sub(load(builder, counts.data, cell, _BYTES), differing)
            lead = builder.select(is_filled, builder.sub(agreeing, differing), _BYTES(None))
            size = builder.select(
                builder.icmp_signed("<", lead, _BYTES(None)), builder.neg(lead), lead
            )
            square = builder.mul(builder.sext(lead, _SHORTS), builder.zext(size, _SHORTS))
            for total, more in zip(sums, (square, builder.zext(is_filled, _BYTES)), strict=True):
                builder.store(builder.add(builder.load(total), more), total)
        kind = ir.FunctionType(_WIDE.element, [_WIDE])
        name = f"llvm.vector.reduce.add.v{_AT_ONCE}i32"
        add_up = cgutils.get_or_insert_function(builder.module, kind, name)
        totals = [builder.call(add_up, [builder.sext(builder.load(n), _WIDE)]) for n in sums]
        return context.make_tuple(builder, signature.return_type, totals)

    return numba.types.UniTuple(numba.int32, 2)(outlines, numba.int64, ours, clear, counted), emit


_leads: Any = intrinsic(_summed_leads)
"""(outlines, at, ours, clear, counted) sums the squared leads, and counts the filled cells.

A lead is how many more of a cell's `counted` bits agree than differ. Its square keeps its sign.
"""
