"""The loops of ORB, compiled. `corners.Loops` says what they do."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import compiled, exact, inner
from trt_frontend.features.orb.corners import Finder, Floats, Integers, Tiles
from trt_frontend.features.orb.pattern import BLUR_TAPS, MOMENT_WEIGHTS, PAIRS
from trt_frontend.features.orb.pyramid import BORDER, PATCH_SIZE, TILE, Level
from trt_frontend.features.selection import scramble
from trt_frontend.imaging.portable import Pixels
from trt_frontend.lanes import FLOATS, load, total

# For x and for y, the weights of a patch's rows, each filled up to two SIMD values.
_MOMENTS = np.zeros((2, PATCH_SIZE, 2 * FLOATS), np.float32)
_MOMENTS[..., :PATCH_SIZE] = MOMENT_WEIGHTS.T.reshape(2, PATCH_SIZE, PATCH_SIZE)
_POINT_X, _POINT_Y = np.ascontiguousarray(PAIRS.reshape(-1, 2).T, np.float32)
_TIER_SHIFT = 40  # above a score and a scrambled place
_SQUARE_BITS = 2, 3, 4, 5


def finder(pixels: Pixels) -> Finder:
    return partial(_find, _peaks(pixels))


def best(corners: Integers, level: Level, count: int) -> Integers:
    strengths = corners[2].astype(np.int64) << 32 | scramble(corners[0], corners[1])
    keys = _keys(np.ascontiguousarray(corners), strengths, *level.inner, *level.grid)
    rows = keys.argpartition(count)[:count] if count < len(keys) else np.arange(len(keys))
    return np.asarray(corners.take(rows[keys[rows].argsort()], axis=1))


@compiled
def _peaks(pixels: Pixels) -> Pixels:
    """Return the inner part's FAST scores plus 1, where they are above all eight neighbours'.

    Rows are filled up to whole tiles.
    """
    height, width = pixels.shape[0] - 2 * BORDER, pixels.shape[1] - 2 * BORDER
    peaks = np.zeros((height, (width + TILE - 1) // TILE * TILE), np.uint8)
    scores, flat = np.zeros((3, peaks.shape[1] + 2), np.uint8), pixels.reshape(-1)
    for y in range(height + 1):
        above, row, below = scores[(y + 1) % 3], scores[(y + 2) % 3], scores[y % 3]
        if y < height:
            _score(flat, (y + BORDER) * pixels.shape[1] + BORDER, pixels.shape[1], below[1:-1])
        below[width + 1 if y < height else 0 :] = 0
        if y:
            _suppress(above, row, below, peaks[y - 1])
    return peaks


@inner
def _score(pixels: Pixels, start: int, pitch: int, scores: Pixels) -> None:
    """It has no branch, so that it vectorises. Any arc of nine is one of eight, and one beside."""
    for x in range(len(scores)):
        at = start + x
        ring = _half_ring(pixels, at, pitch, 1) + _half_ring(pixels, at, pitch, -1)
        centre = pixels[np.uintp(at)]
        # Written out, since with Python 3.10's bytecode a loop here would not be unrolled.
        half = _turned(_turned(_turned(_turned((ring, centre, centre)))))
        _, brightest, darkest = _turned(_turned(_turned(_turned(half))))
        scores[x] = max(np.uint8(brightest - centre), np.uint8(centre - darkest))


@inner
def _turned(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
    """Take in the arcs from a ring's first two places, and turn the ring by those."""
    ring, brightest, darkest = state
    brightest = max(brightest, min(_least(ring[1:]), _least(ring[5:]), max(ring[0], ring[9])))
    darkest = min(darkest, max(_most(ring[1:]), _most(ring[5:]), min(ring[0], ring[9])))
    return ring[2:] + ring[:2], brightest, darkest


@inner
def _half_ring(pixels: Pixels, at: int, pitch: int, sign: int) -> tuple[Any, ...]:
    down = sign * pitch
    return (
        pixels[np.uintp(at + 3 * down)],
        pixels[np.uintp(at + 3 * down + sign)],
        pixels[np.uintp(at + 2 * down + 2 * sign)],
        pixels[np.uintp(at + down + 3 * sign)],
        pixels[np.uintp(at + 3 * sign)],
        pixels[np.uintp(at - down + 3 * sign)],
        pixels[np.uintp(at - 2 * down + 2 * sign)],
        pixels[np.uintp(at - 3 * down + sign)],
    )


@inner
def _least(values: tuple[Any, ...]) -> Any:
    """Of the first four, in pairs that the arcs share."""
    return min(min(values[0], values[1]), min(values[2], values[3]))


@inner
def _most(values: tuple[Any, ...]) -> Any:
    return max(max(values[0], values[1]), max(values[2], values[3]))


@inner
def _suppress(above: Pixels, row: Pixels, below: Pixels, peaks: Pixels) -> None:
    for x in range(len(peaks)):
        rival = max(above[x], above[x + 1], above[x + 2], row[x], row[x + 2])
        rival = max(rival, below[x], below[x + 1], below[x + 2])
        peaks[x] = row[x + 1] if row[x + 1] > rival else np.uint8(0)


@compiled
def _find(peaks: Pixels, tiles: Tiles, lowest: int, below: int) -> Integers:
    found, count = np.empty((peaks.size // 4 + peaks.shape[1], 3), np.int32), 0
    first, span = np.uint8(lowest + 1), np.uint8(below - lowest)
    for y in range(len(peaks)):
        row, wanted = peaks[y], tiles[y // TILE]
        for left in range(0, len(row), TILE):
            if wanted[left // TILE]:
                count = _collect(row, left, y, first, span, found, count)
    corners = np.empty((3, count), np.int32)
    for n in range(count):
        corners[0, n], corners[1, n], corners[2, n] = found[n, 0], found[n, 1], found[n, 2]
    return corners


@inner
def _collect(
    row: Pixels, left: int, y: int, first: Any, span: Any, found: Integers, count: int
) -> int:
    """Most rows of a tile have none, which one SIMD value shows."""
    least = np.uint8(255)
    for x in range(TILE):
        least = min(least, np.uint8(row[np.uintp(left + x)] - first))
    for x in range(left, left + TILE if least < span else left, 2):
        a, b = row[np.uintp(x)], row[np.uintp(x + 1)]  # of which one is 0
        own = found[np.uintp(count)]
        own[0], own[1], own[2] = x + (b > a), y, max(a, b) - 1
        count += np.uint8(max(a, b) - first) < span
    return count


@compiled
def _keys(
    corners: Integers,
    strengths: NDArray[np.int64],
    width: int,
    height: int,
    columns: int,
    rows: int,
) -> NDArray[np.int64]:
    """The best corner gets the lowest."""
    tiers, cells = np.zeros(len(strengths), np.int64), np.empty(len(strengths), np.uintp)
    strongest = np.empty(max((width // 4 + 1) * (height // 4 + 1), columns * rows), np.int64)
    for tier in range(len(_SQUARE_BITS) + 1):
        for n in range(len(cells)):
            x, y = corners[0, n], corners[1, n]
            if tier < len(_SQUARE_BITS):
                bits = _SQUARE_BITS[tier]
                cells[n] = (y >> bits) * ((width >> bits) + 1) + (x >> bits)
            else:
                cells[n] = y * rows // height * columns + x * columns // width
            strongest[cells[n]] = 0
        for n, cell in enumerate(cells):
            strongest[cell] = max(strongest[cell], strengths[n])
        for n, cell in enumerate(cells):
            tiers[n] = tier + 1 if strongest[cell] == strengths[n] else tiers[n]
    for n in range(len(tiers)):
        tiers[n] = -(tiers[n] << _TIER_SHIFT | strengths[n])
    return tiers


@compiled
def moments(pixels: Pixels, x: Integers, y: Integers) -> Floats:
    """They are integers below 2^24, so float32 sums them exactly in any order."""
    result, pitch = np.empty((2, len(x)), np.float32), pixels.shape[1]
    for n in range(len(x)):
        start = (y[n] - PATCH_SIZE // 2) * pitch + x[n] - PATCH_SIZE // 2
        across = down = load(_MOMENTS, 0) * 0
        for half in range(2 * PATCH_SIZE):
            values = load(pixels, start + half // 2 * pitch + half % 2 * FLOATS)
            across += values * load(_MOMENTS, half * FLOATS)
            down += values * load(_MOMENTS, (2 * PATCH_SIZE + half) * FLOATS)
        result[0, n], result[1, n] = total(across), total(down)
    return result


@compiled
def blur(image: Pixels) -> Pixels:
    """The image is mirrored about its outer pixels."""
    (height, width), (a, b, c, d) = image.shape, BLUR_TAPS[:4]
    result, sums = np.empty((height, width), np.uint8), np.empty(width + 6, np.uint16)
    for y in range(height):
        first, second, third = image[abs(y - 3)], image[abs(y - 2)], image[abs(y - 1)]
        last = height - 1
        fourth, fifth = image[y], image[last - abs(last - y - 1)]
        sixth, seventh = image[last - abs(last - y - 2)], image[last - abs(last - y - 3)]
        for x in range(width):
            outer = a * (first[x] + seventh[x]) + b * (second[x] + sixth[x])
            sums[x + 3] = outer + c * (third[x] + fifth[x]) + d * fourth[x]
        for x in range(3):
            sums[x], sums[width + 3 + x] = sums[6 - x], sums[width + 1 - x]
        row = result[y]
        for x in range(width):
            edges = a * (sums[x] + sums[x + 6]) + b * (sums[x + 1] + sums[x + 5])
            value = np.uint32(edges + c * (sums[x + 2] + sums[x + 4]) + d * sums[x + 3] + (1 << 15))
            row[x] = value >> 16
    return result


@exact
def descriptors(blurred: Pixels, centres: Integers, directions: Floats) -> Pixels:
    result, places = np.empty((len(centres), 32), np.uint8), np.empty(len(_POINT_X), np.uint32)
    flat, pitch = blurred.reshape(-1), np.int32(blurred.shape[1])
    for n in range(len(centres)):
        cosine, sine, centre = (
            directions[n, 0],
            directions[n, 1],
            centres[n, 1] * pitch + centres[n, 0],
        )
        for k in range(len(places)):
            x = np.int32(np.rint(_POINT_X[k] * cosine - _POINT_Y[k] * sine))
            y = np.int32(np.rint(_POINT_X[k] * sine + _POINT_Y[k] * cosine))
            places[k] = centre + y * pitch + x
        for byte in range(32):
            bits = 0
            for bit in range(8):
                at = 16 * byte + 2 * bit
                bits |= (flat[places[at]] < flat[places[at + 1]]) << bit
            result[n, byte] = bits
    return result
