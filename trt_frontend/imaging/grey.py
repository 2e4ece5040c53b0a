"""Grey conversion and CLAHE on the CPU: the twin of grey.cu."""

from typing import Any

import cv2
import numpy as np

from trt_frontend.imaging.portable import Pixels, Portable

CLAHE_TILES = 8
_BGR_WEIGHTS = np.array([3735, 19235, 9798], np.int32)  # BT.601, in units of 2^-15


def to_grey(image: Pixels) -> Pixels:
    image = np.ascontiguousarray(image)
    return image if image.ndim == 2 else bgr_to_grey(image)


def clahe_tile_size(width: int, height: int) -> tuple[int, int]:
    """Return a tile's size. As in OpenCV, both sides grow if either is not a whole multiple."""
    grown = bool(width % CLAHE_TILES or height % CLAHE_TILES)
    return width // CLAHE_TILES + grown, height // CLAHE_TILES + grown


def clahe_bin_limit(clip_limit: float, width: int, height: int) -> int:
    tile_width, tile_height = clahe_tile_size(width, height)
    return max(int(clip_limit * (tile_width * tile_height) / 256), 1)


def _bgr_to_grey(image: Pixels) -> Any:
    return ((image[..., :3] @ _BGR_WEIGHTS + (1 << 14)) >> 15).astype(np.uint8)


def _clahe(image: Pixels, clip_limit: float) -> Any:
    height, width = image.shape
    tile_width, tile_height = clahe_tile_size(width, height)
    padding = (0, tile_height * CLAHE_TILES - height), (0, tile_width * CLAHE_TILES - width)
    tiles = np.pad(image, padding, "reflect").reshape(CLAHE_TILES, tile_height, CLAHE_TILES, -1)
    limit = clahe_bin_limit(clip_limit, width, height)
    tables = np.empty((CLAHE_TILES, CLAHE_TILES, 256), np.float32)
    for row, column in np.ndindex(CLAHE_TILES, CLAHE_TILES):
        counts = np.bincount(tiles[row, :, column].ravel(), minlength=256)
        share, rest = divmod(int(np.maximum(counts - limit, 0).sum()), 256)
        counts = np.minimum(counts, limit) + share
        if rest:
            counts[:: 256 // rest][:rest] += 1
        scale = np.float32(255) / np.float32(tile_width * tile_height)
        tables[row, column] = np.rint(counts.cumsum().astype(np.float32) * scale)

    left, right, across = _tile_neighbours(width, tile_width)
    top, bottom, down = (each[:, None] for each in _tile_neighbours(height, tile_height))
    upper = tables[top, left, image] * (1 - across) + tables[top, right, image] * across
    lower = tables[bottom, left, image] * (1 - across) + tables[bottom, right, image] * across
    return np.rint(upper * (1 - down) + lower * down).astype(np.uint8)


def _tile_neighbours(size: int, tile: int) -> tuple[Any, Any, Any]:
    position = np.arange(size, dtype=np.float32) * (np.float32(1) / np.float32(tile)) - 0.5
    before = np.floor(position)
    index = before.astype(np.intp)
    return np.maximum(index, 0), np.minimum(index + 1, CLAHE_TILES - 1), position - before


bgr_to_grey = Portable(
    _bgr_to_grey, lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), ((120, 161, 3), ())
)
clahe = Portable(
    _clahe,
    lambda image, limit: cv2.createCLAHE(limit, (CLAHE_TILES, CLAHE_TILES)).apply(image),
    ((237, 315), (1.5,)),
)
