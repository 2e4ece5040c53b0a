"""ORB on the CPU. It gives the same bytes as orb.cu."""

from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from trt_frontend.backend.frames import Frame
from trt_frontend.backend.result_table import Columns
from trt_frontend.features.extractor import Rows, prepare_on_cpu
from trt_frontend.features.orb.arithmetic import angle_degrees, blur, cosine_and_sine
from trt_frontend.features.orb.parameters import OrbParameters
from trt_frontend.features.orb.pattern import MOMENT_WEIGHTS, PAIRS
from trt_frontend.features.orb.pyramid import BORDER, PATCH_SIZE, TILE, Level, plan_levels
from trt_frontend.features.selection import scramble, unmasked
from trt_frontend.imaging.portable import Pixels
from trt_frontend.imaging.resize import resize

COLUMNS: Columns = {
    "keypoints": (np.float32, (2,)),
    "scores": (np.float32, ()),
    "angles": (np.float32, ()),
    "sizes": (np.float32, ()),
    "octaves": (np.int32, ()),
    "descriptors": (np.uint8, (32,)),
}
_FAST_RADIUS = 3

Integers = NDArray[np.int64]


class CpuOrb:
    def run(self, image: Frame, mask: Frame | None, parameters: OrbParameters) -> Rows:
        pixels = prepare_on_cpu(image, parameters)
        parts = [{name: np.empty((0, *shape), dtype) for name, (dtype, shape) in COLUMNS.items()}]
        for octave, level in enumerate(plan_levels(image.width, image.height, parameters)):
            if octave:
                pixels = resize(pixels, (level.width, level.height))
            corners = _find_corners(pixels, level, mask, parameters)
            x, y, scores = corners[_rank(corners, level)[: level.quota]].T
            angles, descriptors = _describe(pixels, x + BORDER, y + BORDER)
            parts.append(
                {
                    "keypoints": _image_positions(x, y, level),
                    "scores": scores.astype(np.float32),
                    "angles": angles,
                    "sizes": np.full(len(x), level.keypoint_size, np.float32),
                    "octaves": np.full(len(x), octave, np.int32),
                    "descriptors": descriptors,
                }
            )
        return {name: np.concatenate([part[name] for part in parts]) for name in COLUMNS}


def _image_positions(x: Integers, y: Integers, level: Level) -> NDArray[np.float32]:
    return (np.stack([x, y], axis=1) + BORDER).astype(np.float32) * level.scale


def _find_corners(
    pixels: Pixels, level: Level, mask: Frame | None, parameters: OrbParameters
) -> Integers:
    """Return rows of x, y and score, with positions counted from the level's inner part."""
    margin = BORDER - _FAST_RADIUS
    detector = cv2.FastFeatureDetector.create(parameters.lowest_threshold)
    found = detector.detect(pixels[margin:-margin, margin:-margin], None)
    corners = np.empty((len(found), 3), np.int64)
    if found:
        corners[:, :2] = np.asarray(cv2.KeyPoint.convert(found)) - _FAST_RADIUS
        corners[:, 2] = [corner.response for corner in found]
    if mask:
        positions = _image_positions(corners[:, 0], corners[:, 1], level)
        corners = corners[unmasked(mask.pixels, positions)]
    x, y, scores = corners.T
    tiles = y // TILE * level.width + x // TILE
    strong = scores >= parameters.fast_threshold
    tile_has_strong = np.bincount(tiles, strong) > 0
    return np.asarray(corners[strong | ~tile_has_strong[tiles]])


def _rank(corners: Integers, level: Level) -> NDArray[np.intp]:
    """Order corners so that any prefix is evenly spread.

    First comes the strongest of each grid cell; then the strongest of each 32, 16, 8 and 4 px
    square; then the rest. Within each of these tiers, stronger corners come first.
    """
    x, y, scores = corners.T
    order = np.argsort(-(scores << 32 | scramble(x, y)))
    x, y = x[order], y[order]
    tiers = np.zeros(len(order), np.int8)
    leaders = np.arange(len(order))
    for tier, bits in enumerate((2, 3, 4, 5), start=1):
        leaders = leaders[_first_of_each((y[leaders] >> bits) * level.width + (x[leaders] >> bits))]
        tiers[leaders] = tier
    (columns, rows), (width, height) = level.grid, level.inner
    tiers[_first_of_each(y * rows // height * columns + x * columns // width)] = 5
    return order[np.argsort(-tiers, kind="stable")]


def _first_of_each(cells: NDArray[Any]) -> NDArray[np.intp]:
    return np.sort(np.unique(cells, return_index=True)[1])


def _describe(pixels: Pixels, x: Integers, y: Integers) -> tuple[NDArray[np.float32], Pixels]:
    radius = PATCH_SIZE // 2
    patches = sliding_window_view(pixels, (PATCH_SIZE, PATCH_SIZE))[y - radius, x - radius]
    # The moments are integers below 2^24, so float32 sums them exactly in any order.
    flat = patches.reshape(len(x), PATCH_SIZE**2).astype(np.float32)
    moments = np.einsum("np,mp->mn", flat, np.ascontiguousarray(MOMENT_WEIGHTS.T, np.float32))
    angles = angle_degrees(*moments)

    cosine, sine = (each[:, None] for each in cosine_and_sine(angles))
    pattern_x, pattern_y = PAIRS.reshape(-1, 2).T.astype(np.float32)
    columns = np.rint(pattern_x * cosine - pattern_y * sine).astype(np.intp) + x[:, None]
    rows = np.rint(pattern_x * sine + pattern_y * cosine).astype(np.intp) + y[:, None]
    samples = blur(pixels).take(rows * pixels.shape[1] + columns)
    return angles, np.packbits(samples[:, 0::2] < samples[:, 1::2], axis=1, bitorder="little")
