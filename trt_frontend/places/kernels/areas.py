"""How much of a view another one should show, and how much of that matches.

Areas are drawn on a coarse grid, with a word of bits for each row. A keypoint stands for a small
square around it. A match stands for a large one, but only within the outline of all matches.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import compiled
from trt_frontend.places.kernels.bits import ones

Array = NDArray[Any]

_CELLS = 32
_KEYPOINT_REACH, _MATCH_REACH = 1, 3


@compiled
def areas(
    pixels: Array, rows: Array, others: Array, their_rows: Array
) -> tuple[float, float, Array]:
    """The fields of `Areas`, where `rows` of `pixels` match `their_rows` of `others`."""
    is_shared = _in_view(pixels, rows, others, their_rows)
    left, top, width, height = _bounds(pixels)
    step = max(width, height, 1) / _CELLS
    whole, shared, matched = np.zeros((3, int(height / step) + 1), np.int64)
    xs, ys = np.empty((2, len(pixels)), np.int64)
    for i in range(len(pixels)):
        xs[i], ys[i] = int((pixels[i].real - left) / step), int((pixels[i].imag - top) / step)
        whole[ys[i]] |= 1 << xs[i]
        shared[ys[i]] |= is_shared[i] << xs[i]
    for i in rows:
        matched[ys[i]] |= 1 << xs[i]
    outline, near = _outline(matched), _dilated(matched, _MATCH_REACH)
    for y in range(len(matched)):
        matched[y] = shared[y] & outline[y] & near[y]
    for i in range(len(pixels)):
        is_shared[i] &= not matched[ys[i]] >> xs[i] & 1
    inside = (2 << int(width / step)) - 1
    total = _size(whole, inside)
    return _size(shared, inside) / total, _size(matched, inside) / total, is_shared


@compiled
def _in_view(pixels: Array, rows: Array, others: Array, their_rows: Array) -> Array:
    """Which pixels lie among the others, by the similarity that fits the matches best."""
    ours = theirs = product = 0j
    for k in range(len(rows)):
        ours += pixels[rows[k]] / len(rows)
        theirs += others[their_rows[k]] / len(rows)
    spread = 1.0
    for k in range(len(rows)):
        arm = pixels[rows[k]] - ours
        product += arm.conjugate() * (others[their_rows[k]] - theirs)
        spread += arm.real**2 + arm.imag**2
    left, top, width, height = _bounds(others)
    similarity, is_shared = product / spread, np.empty(len(pixels), np.bool_)
    for i in range(len(pixels)):
        there = (pixels[i] - ours) * similarity + theirs
        is_shared[i] = 0 <= there.real - left <= width and 0 <= there.imag - top <= height
    for i in rows:
        is_shared[i] = True
    return is_shared


@compiled
def _bounds(pixels: Array) -> tuple[float, float, float, float]:
    left = top = np.inf
    right = bottom = -np.inf
    for each in pixels:
        left, right = min(left, each.real), max(right, each.real)
        top, bottom = min(top, each.imag), max(bottom, each.imag)
    return left, top, right - left, bottom - top


@compiled
def _outline(grid: Array) -> Array:
    """The convex hull: each row's span, widened by the lines between all other rows' ends."""
    first, last, filled = np.zeros((3, len(grid)), np.int64)
    for y in range(len(grid)):
        for x in range(_CELLS + 1):
            if grid[y] >> x & 1:
                first[y], last[y] = ones((grid[y] & -grid[y]) - 1), x
    for a in range(len(grid)):
        for b in range(a, len(grid) if grid[a] else 0):
            for y in range(a, b + 1 if grid[b] else 0):
                part = (y - a) / max(b - a, 1)
                start = int(first[a] + part * (first[b] - first[a]) + 0.5)
                end = int(last[a] + part * (last[b] - last[a]) + 0.5)
                filled[y] |= (2 << end) - (1 << start)
    for y in range(len(grid)):  # the gaps between those spans
        for x in range(_CELLS + 1):
            filled[y] |= (filled[y] >> x > 0 and filled[y] & (1 << x) - 1 > 0) << x
    return np.asarray(filled)


@compiled
def _dilated(grid: Array, reach: int) -> Array:
    grown = np.zeros(len(grid), np.int64)
    for y in range(len(grid)):
        for other in range(max(y - reach, 0), min(y + reach + 1, len(grid))):
            for shift in range(reach + 1):
                grown[y] |= grid[other] << shift | grid[other] >> shift
    return grown


@compiled
def _size(grid: Array, inside: int) -> int:
    total = 0
    for row in _dilated(grid, _KEYPOINT_REACH):
        total += ones(row & inside)
    return total
