"""Aligns and compares patches on the CPU, in compiled code. `method.py` describes how."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import compiled, inner
from trt_frontend.geometry.algebra import Array, factorise, substitute
from trt_frontend.lanes import FLOATS, aligned, load, store
from trt_frontend.tracking.flow import method
from trt_frontend.tracking.flow.method import WINDOW
from trt_frontend.tracking.flow.sampling import (
    COLUMNS,
    FRAMED,
    PATCH,
    Floats,
    Image,
    Warp,
    centre,
    differentiate,
    dot,
    sample,
    sample_upright,
)

Levels = tuple[Image, ...]

_HALF = WINDOW // 2
_AREA = WINDOW**2
# The patches in `work`. The last four are the gradients' products with the offsets, after _DY.
_FRAME, _VALUES, _SEEN, _DX, _DY = range(0, 5 * PATCH, PATCH)
_WORK = 9 * PATCH + FLOATS


@inner
def _attempt(
    source: Levels,
    target: Levels,
    point: tuple[float, float],
    warp: Warp,
    guess: tuple[float, float],
    levels: int,
    work: Floats,
) -> tuple[float, float, float]:
    """Lucas-Kanade from a guess. Return the match and its correlation, which is -1 for none."""
    x, y, correlation = guess[0] / (1 << levels), guess[1] / (1 << levels), -1.0
    for level in range(levels - 1, -1, -1):
        x, y, correlation, image, scale = 2 * x, 2 * y, -1.0, target[level], 1 << level
        sample(source[level], point[0] / scale, point[1] / scale, warp, FRAMED, work, _FRAME)
        differentiate(work, _FRAME, _VALUES, _DX, _DY)
        xx, yy = dot(work, _DX, _DX, WINDOW), dot(work, _DY, _DY, WINDOW)
        xy = dot(work, _DX, _DY, WINDOW)
        if xx + yy - math.sqrt((xx - yy) ** 2 + 4 * xy * xy) < 2 * method.MIN_EIGENVALUE * _AREA:
            continue
        norm = centre(work, _VALUES, WINDOW)
        own_x, own_y = dot(work, _VALUES, _DX, WINDOW), dot(work, _VALUES, _DY, WINDOW)
        for _ in range(method.MAX_STEPS):
            if not (-_HALF < x < image.shape[1] + _HALF and -_HALF < y < image.shape[0] + _HALF):
                return x, y, -1.0
            sample_upright(image, x, y, WINDOW, work, _SEEN)
            gain = norm / centre(work, _SEEN, WINDOW)
            correlation = dot(work, _SEEN, _VALUES, WINDOW) * gain / norm**2
            ex = gain * dot(work, _SEEN, _DX, WINDOW) - own_x
            ey = gain * dot(work, _SEEN, _DY, WINDOW) - own_y
            step_x = (xy * ey - yy * ex) / (xx * yy - xy * xy)
            step_y = (xy * ex - xx * ey) / (xx * yy - xy * xy)
            x, y = x + step_x, y + step_y
            if step_x**2 + step_y**2 <= method.SETTLED_PX**2:
                break
    return x, y, correlation


@inner
def _align_back(
    source: Image,
    target: Image,
    point: tuple[float, float],
    warp: Floats,
    x: float,
    y: float,
    spread: Floats,
    work: Floats,
    solving: tuple[Array, Array, Array],
) -> tuple[float, float, float]:
    """Fit the source to the target at x, y. Set `warp` and `spread`, and return as `_attempt`."""
    sample_upright(target, x, y, FRAMED, work, _FRAME)
    differentiate(work, _FRAME, _VALUES, _DX, _DY)
    right = load(COLUMNS, 0) - _HALF
    for row in range(WINDOW):
        for axis in range(2):
            at = _DX + axis * PATCH + row * FLOATS
            store(work, at + (2 + axis) * PATCH, load(work, at) * right)
            store(work, at + (3 + axis) * PATCH, load(work, at) * (row - _HALF))
    norm = centre(work, _VALUES, WINDOW)
    stiffness, (hessian, step, change) = method.WARP_STIFFNESS * norm**2, solving
    for i in range(6):
        centre(work, _DX + i * PATCH, WINDOW)
        for j in range(i + 1):
            hessian[i, j] = dot(work, _DX + i * PATCH, _DX + j * PATCH, WINDOW)
        hessian[i, i] += stiffness if i > 1 else 0.0
        change[i] = 0.0
    if not factorise(hessian):
        return x, y, -1.0
    (u, v), correlation = point, -1.0
    for _ in range(method.MAX_STEPS):
        sample(source, u, v, _entries(warp), WINDOW, work, _SEEN)
        gain = norm / centre(work, _SEEN, WINDOW)
        correlation = dot(work, _SEEN, _VALUES, WINDOW) * gain / norm**2
        for at in range(0, WINDOW * FLOATS, FLOATS):
            store(work, _SEEN + at, load(work, _VALUES + at) - gain * load(work, _SEEN + at))
        for i in range(6):
            step[i] = dot(work, _SEEN, _DX + i * PATCH, WINDOW) - stiffness * change[i]
        substitute(hessian, step)
        for i in range(2, 6):
            change[i] += step[i]
        u += warp[0, 0] * step[0] + warp[0, 1] * step[1]
        v += warp[1, 0] * step[0] + warp[1, 1] * step[1]
        for i in range(2):
            a, b = warp[i, 0], warp[i, 1]
            warp[i, 0], warp[i, 1] = a + a * step[2] + b * step[4], b + a * step[3] + b * step[5]
        bend = step[2] ** 2 + step[3] ** 2 + step[4] ** 2 + step[5] ** 2
        if step[0] ** 2 + step[1] ** 2 + bend * _HALF <= method.SETTLED_PX**2:
            break
    for axis in range(2):
        step.fill(0.0)
        step[axis] = 2 * (1 - correlation) * norm**2 / _AREA
        substitute(hessian, step)
        spread[axis], spread[axis + 1] = step[0], step[1]
    u, v, area = u - point[0], v - point[1], warp[0, 0] * warp[1, 1] - warp[0, 1] * warp[1, 0]
    off_x, off_y = (
        (warp[1, 1] * u - warp[0, 1] * v) / area,
        (warp[0, 0] * v - warp[1, 0] * u) / area,
    )
    returns = area > 0 and off_x**2 + off_y**2 <= method.MAX_RETURN_PX**2
    return x - off_x, y - off_y, correlation if returns else -1.0


@inner
def _pair(values: Floats) -> tuple[Any, Any]:
    return np.float64(values[0]), np.float64(values[1])


@inner
def _entries(warp: Floats) -> Warp:
    return _pair(warp[0]) + _pair(warp[1])


@compiled
def follow(source: Levels, target: Levels, key: int, searches: method.Searches) -> None:
    """Fill in the results of the searches whose source has this key."""
    work, solving = (
        aligned(np.zeros(_WORK, np.float32)),
        (np.empty((6, 6)), np.empty(6), np.empty(6)),
    )
    height, width = target[0].shape
    has_room = min(height, width, source[0].shape[0], source[0].shape[1]) > 2 * method.BORDER_PX
    for search in searches:
        if search.source != key:
            continue
        search.found[0], search.found[1], search.correlation = math.nan, math.nan, -1
        search.spread[0] = search.spread[1] = search.spread[2] = 0
        point, warp = _pair(search.point), search.found_warp
        warp[0, 0], warp[0, 1], warp[1, 0], warp[1, 1] = _entries(search.warp)
        x = y = best = -1.0
        for levels in method.FINE_LEVELS, method.LEVELS:
            guess = _pair(search.rough if levels == method.LEVELS else search.likely)
            if has_room and best < method.SURE_CORRELATION and math.isfinite(guess[0]):
                u, v, correlation = _attempt(
                    source, target, point, _entries(warp), guess, levels, work
                )
                if correlation > best:
                    x, y, best = u, v, correlation
        if best > 0:
            x, y, best = _align_back(
                source[-1], target[-1], point, warp, x, y, search.spread, work, solving
            )
        margin = min(x, y, width - 1 - x, height - 1 - y)
        if best >= method.MIN_CORRELATION and margin >= method.BORDER_PX:
            search.found[0], search.found[1], search.correlation = x, y, best


@compiled
def scan(source: Image, target: Image, key: int, scans: NDArray[Any]) -> None:
    """The same for scans. The images are those of `SCAN_LEVEL`."""
    has_room = min(source.shape[0], source.shape[1], target.shape[0], target.shape[1]) > 1
    side, scale, work = (
        method.SCAN_WINDOW,
        2.0**method.SCAN_LEVEL,
        aligned(np.zeros(_WORK, np.float32)),
    )
    scores, places = np.empty(method.SCAN_STEPS), np.empty((method.SCAN_STEPS, 2))
    for own in scans:
        if own.source != key:
            continue
        own.found[0], own.found[1], own.correlation, own.rival = math.nan, math.nan, -1, -1
        if not has_room:
            continue
        x, y = own.point[0] / scale, own.point[1] / scale
        sample(source, x, y, _entries(own.warp), side, work, _VALUES)
        norm, count, curve = centre(work, _VALUES, side), 0, own.curve
        for knot in range(len(curve) - 1):
            dx, dy = curve[knot + 1, 0] - curve[knot, 0], curve[knot + 1, 1] - curve[knot, 1]
            length = math.sqrt(dx * dx + dy * dy) / scale
            steps = int(length) + 1 if length < method.SCAN_STEPS else 0
            for step in range(steps):
                x = (curve[knot, 0] + dx * step / steps) / scale
                y = (curve[knot, 1] + dy * step / steps) / scale
                is_inside = 0 <= x <= target.shape[1] - 1 and 0 <= y <= target.shape[0] - 1
                if is_inside and count < len(scores):
                    sample_upright(target, x, y, side, work, _SEEN)
                    spread = centre(work, _SEEN, side)
                    scores[count] = dot(work, _SEEN, _VALUES, side) / (norm * spread)
                    places[count, 0], places[count, 1] = x * scale, y * scale
                    count += 1
        best, own.correlation = _highest_peak(scores[:count], -method.SCAN_STEPS)
        if best >= 0:
            own.found[0], own.found[1] = places[best, 0], places[best, 1]
            own.rival = _highest_peak(scores[:count], best)[1]


@inner
def _highest_peak(scores: NDArray[Any], avoid: int) -> tuple[int, float]:
    """Return its index and the top of the parabola through it, or -1 for both."""
    best, height = -1, -1.0
    for i in range(len(scores)):
        before, after = scores[max(i - 1, 0)], scores[min(i + 1, len(scores) - 1)]
        if scores[i] >= max(before, after) and abs(i - avoid) > method.PEAK_STEPS:
            bend = 2 * scores[i] - before - after + 1e-6
            top = scores[i] + (after - before) ** 2 / (8 * bend)
            if top > height:
                best, height = i, top
    return best, height
