"""The loops of ORB in NumPy and OpenCV, which are all that a ROS installation is sure to have."""

from functools import partial
from operator import attrgetter
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from trt_frontend.backend.cuda.frames import MAX_SIDE
from trt_frontend.features.orb.corners import (
    FAST_RADIUS,
    Finder,
    Floats,
    Integers,
    Tiles,
    strongest_first,
)
from trt_frontend.features.orb.pattern import BLUR_TAPS, MOMENT_WEIGHTS, PAIRS
from trt_frontend.features.orb.pyramid import BORDER, PATCH_SIZE, TILE, Level
from trt_frontend.imaging.portable import Pixels, Portable

_MOMENTS = np.ascontiguousarray(MOMENT_WEIGHTS.T, np.float32)
# Many pairs share a point. `_ENDS` has each pair's first point, then each pair's second.
_POINTS, _ENDS = np.unique(np.vstack([PAIRS[:, :2], PAIRS[:, 2:]]), axis=0, return_inverse=True)
_REACH = int(np.abs(_POINTS).max())
_COORDINATES = np.arange(-_REACH, _REACH + 1, dtype=np.float32)[:, None, None]
_POINT_X, _POINT_Y = (_POINTS + _REACH).T.astype(np.intp)
_CORNERS_IN_CACHE = 64
_NO_FRACTIONS: Any = None


def finder(pixels: Pixels) -> Finder:
    return partial(_find, pixels)


def _find(pixels: Pixels, tiles: Tiles, lowest: int, below: int) -> Integers:
    if tiles.all():
        runs = np.array([[0, 0, *tiles.shape[::-1]]])
    else:
        # An unwanted column on each side, so that every run of tiles has a start and an end.
        padded = np.zeros((len(tiles), tiles.shape[1] + 2), bool)
        padded[:, 1:-1] = tiles
        rows, edges = np.nonzero(padded[:, 1:] != padded[:, :-1])
        runs = np.stack([edges[::2], rows[::2], edges[1::2], rows[::2] + 1], axis=1)
    corners = _detect(pixels, runs.astype(np.int32) * TILE, lowest)
    return corners.compress(corners[2] < below, axis=1)


def _detect(pixels: Pixels, windows: Integers, threshold: int) -> Integers:
    """Return the corners in rows of left, top, right and bottom, as one search of all would."""
    margin = BORDER - FAST_RADIUS
    scored = pixels[margin:-margin, margin:-margin]
    # One pixel more on each side, since a neighbour there may suppress a corner.
    starts, ends = np.maximum(windows[:, :2] - 1, 0), windows[:, 2:] + 1 + 2 * FAST_RADIUS
    detect = cv2.FastFeatureDetector.create(threshold).detect
    found: list[Any] = []
    counts = []
    for (left, top), (right, bottom) in zip(starts.tolist(), ends.tolist(), strict=True):
        found += (own := detect(scored[top:bottom, left:right], None))
        counts.append(len(own))
    corners = np.empty((3, len(found)), np.int32)
    if not found:
        return corners
    corners[:2] = np.asarray(cv2.KeyPoint.convert(found)).T
    corners[:2] += (starts - FAST_RADIUS).T.repeat(counts, axis=1)
    corners[2] = np.fromiter(map(attrgetter("response"), found), np.float64, len(found))
    limits = windows.T.repeat(counts, axis=1)
    inside = (corners[:2] >= limits[:2]) & (corners[:2] < limits[2:])
    return corners.compress(inside[0] & inside[1], axis=1)


def best(corners: Integers, level: Level, count: int) -> Integers:
    x, y, _ = corners = strongest_first(corners)
    (columns, rows), (width, height) = level.grid, level.inner
    ranking = [_first_of_each(y * rows // height * columns + x * columns // width)]
    is_left = np.ones(len(x), bool)
    is_left[ranking[0]] = False
    for bits in 5, 4, 3, 2, 0:
        if sum(map(len, ranking)) >= count:
            break
        leaders = _first_of_each((y >> bits) * ((width >> bits) + 1) + (x >> bits))
        ranking.append(leaders[is_left[leaders]])
        is_left[leaders] = False
    return corners.take(np.concatenate(ranking)[:count], axis=1)


def _first_of_each(cells: Integers) -> NDArray[np.intp]:
    """Return where each value first occurs, in increasing order."""
    index, first = np.arange(len(cells)), np.empty(cells.max(initial=0) + 1, np.intp)
    first[cells[::-1]] = index[::-1]  # of several values for one place, the last is kept
    return np.flatnonzero(first[cells] == index)


def moments(pixels: Pixels, x: Integers, y: Integers) -> Floats:
    radius, (height, width) = PATCH_SIZE // 2, pixels.shape
    shape = height - 2 * radius, width - 2 * radius, PATCH_SIZE, PATCH_SIZE
    patches = as_strided(pixels, shape, pixels.strides * 2)[y - radius, x - radius]
    # The moments are integers below 2^24, so float32 sums them exactly in any order.
    flat = patches.reshape(len(x), PATCH_SIZE**2).astype(np.float32)
    return np.asarray(np.einsum("np,mp->mn", flat, _MOMENTS))


def descriptors(blurred: Pixels, centres: Integers, directions: Floats) -> Pixels:
    first_ends, second_ends = _sample(blurred, centres, directions).take(_ENDS.reshape(2, -1), 0)
    return np.packbits((first_ends < second_ends).T.copy(), 1, bitorder="little")


def _sample(blurred: Pixels, centres: Integers, directions: Floats) -> Pixels:
    """Read the rotated pattern: a row for each point, and a column for each corner.

    Coordinates are small integers, so their products with the cosine and sine are looked up.
    """
    source = blurred[: MAX_SIDE - 1, : MAX_SIDE - 1]  # remap's limit; the last pixel is not read
    along = _COORDINATES * directions
    across = _COORDINATES * (directions[:, ::-1] * np.array([-1, 1], np.float32))
    samples = np.empty((len(_POINTS), len(centres)), np.uint8)
    for first in range(0, len(centres), _CORNERS_IN_CACHE):
        some = slice(first, first + _CORNERS_IN_CACHE)
        offsets = along[:, some].take(_POINT_X, axis=0)
        offsets += across[:, some].take(_POINT_Y, axis=0)
        places: Any = np.rint(offsets, out=offsets).astype(np.int16)
        places += centres[some].astype(np.int16)
        samples[:, some] = cv2.remap(source, places, _NO_FRACTIONS, cv2.INTER_NEAREST)
    return samples


def _blur(image: Pixels) -> Any:
    height, width = image.shape
    padded = np.pad(image, 3, "reflect").astype(np.int32)
    rows: Any = sum(tap * padded[:, i : i + width] for i, tap in enumerate(BLUR_TAPS))
    total: Any = sum(tap * rows[i : i + height] for i, tap in enumerate(BLUR_TAPS))
    return ((total + (1 << 15)) >> 16).astype(np.uint8)


blur = Portable(
    _blur,
    lambda image: cv2.GaussianBlur(image, (7, 7), 2, borderType=cv2.BORDER_REFLECT_101),
    ((120, 161), ()),
)
