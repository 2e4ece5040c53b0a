"""ORB on the CPU. orb.cu repeats its rounding, operation by operation: change both or neither."""

from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from trt_frontend.backend.cuda.frames import MAX_SIDE, Frame
from trt_frontend.backend.cuda.result_table import Columns
from trt_frontend.features.extractor import Pipeline, Rows, prepare_on_cpu
from trt_frontend.features.orb.corners import Integers, choose_corners
from trt_frontend.features.orb.parameters import OrbParameters
from trt_frontend.features.orb.pattern import MOMENT_WEIGHTS, PAIRS
from trt_frontend.features.orb.pyramid import BORDER, PATCH_SIZE, plan_levels
from trt_frontend.imaging.portable import Pixels, Portable
from trt_frontend.imaging.resize import resize

COLUMNS: Columns = {
    "keypoints": (np.float32, (2,)),
    "scores": (np.float32, ()),
    "angles": (np.float32, ()),
    "sizes": (np.float32, ()),
    "octaves": (np.int32, ()),
    "descriptors": (np.uint8, (32,)),
}
_MOMENTS = np.ascontiguousarray(MOMENT_WEIGHTS.T, np.float32)
# Many pairs share a point. `_ENDS` has each pair's first point, then each pair's second.
_POINTS, _ENDS = np.unique(np.vstack([PAIRS[:, :2], PAIRS[:, 2:]]), axis=0, return_inverse=True)
_REACH = int(np.abs(_POINTS).max())
_COORDINATES = np.arange(-_REACH, _REACH + 1, dtype=np.float32)[:, None, None]
_POINT_X, _POINT_Y = (_POINTS + _REACH).T.astype(np.intp)
_CORNERS_IN_CACHE = 64
_NO_FRACTIONS: Any = None

Floats = NDArray[np.float32]

_BLUR_TAPS = (18, 34, 48, 56, 48, 34, 18)  # sigma 2, in units of 2^-8
_ATAN_TERMS = np.array(
    [0.9997878412794807, -0.3258083974640975, 0.1555786518463281, -0.04432655554792128], np.float32
) * np.float32(180 / np.pi)
_SERIES_TERMS = 14


class CpuOrb(Pipeline[OrbParameters]):
    def run(self, image: Frame, mask: Frame | None, parameters: OrbParameters) -> Rows:
        pixels, keep = prepare_on_cpu(image, parameters), mask.pixels if mask else None
        levels = plan_levels(image.width, image.height, parameters)
        if not levels:
            return {name: np.empty((0, *shape), dtype) for name, (dtype, shape) in COLUMNS.items()}
        pyramid = [pixels]
        for level in levels[1:]:
            pyramid.append(resize(pyramid[-1], (level.width, level.height)))
        corners = choose_corners(pyramid, levels, keep, parameters)
        moments = [
            _moments(each, *own[:2] + BORDER) for each, own in zip(pyramid, corners, strict=True)
        ]

        counts = [each.shape[1] for each in corners]
        x, y, scores = np.hstack(corners)
        centres = np.stack([x, y], axis=1) + BORDER
        angles = angle_degrees(*np.hstack(moments))
        directions = np.stack(cosine_and_sine(angles), axis=1)
        parts = (
            np.split(each, np.cumsum(counts[:-1], dtype=int)) for each in (centres, directions)
        )
        samples = np.hstack(list(map(_sample, map(blur, pyramid), *parts)))
        first_ends, second_ends = samples.take(_ENDS.reshape(2, -1), axis=0)
        scales = np.repeat([level.scale for level in levels], counts)
        return {
            "keypoints": centres.astype(np.float32) * scales[:, None],
            "scores": scores.astype(np.float32),
            "angles": angles,
            "sizes": np.repeat([np.float32(level.keypoint_size) for level in levels], counts),
            "octaves": np.arange(len(levels), dtype=np.int32).repeat(counts),
            "descriptors": np.packbits((first_ends < second_ends).T.copy(), 1, bitorder="little"),
        }


def _moments(pixels: Pixels, x: Integers, y: Integers) -> Floats:
    radius, (height, width) = PATCH_SIZE // 2, pixels.shape
    shape = height - 2 * radius, width - 2 * radius, PATCH_SIZE, PATCH_SIZE
    patches = as_strided(pixels, shape, pixels.strides * 2)[y - radius, x - radius]
    # The moments are integers below 2^24, so float32 sums them exactly in any order.
    flat = patches.reshape(len(x), PATCH_SIZE**2).astype(np.float32)
    return np.asarray(np.einsum("np,mp->mn", flat, _MOMENTS))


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


def angle_degrees(x: NDArray[np.float32], y: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the direction of (x, y) by the polynomial of OpenCV's `fastAtan2`."""
    across, up = np.abs(x), np.abs(y)
    ratio = np.minimum(across, up) / np.maximum(np.maximum(across, up), np.float32(1))
    square = ratio * ratio
    first, third, fifth, seventh = _ATAN_TERMS
    angle = (((seventh * square + fifth) * square + third) * square + first) * ratio
    angle = np.where(across >= up, angle, np.float32(90) - angle)
    angle = np.where(x < 0, np.float32(180) - angle, angle)
    return np.asarray(np.where(y < 0, np.float32(360) - angle, angle))


def cosine_and_sine(degrees: NDArray[np.float32]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Sum the Taylor series about 180 degrees, since libraries' last bits differ."""
    offset = (degrees * np.float32(np.pi / 180)).astype(np.float64) - np.pi
    square = offset * offset
    cosine = sine = np.ones_like(offset)
    for term in range(2 * _SERIES_TERMS, 0, -2):
        cosine = 1 - cosine * square * (1 / (term * (term - 1)))
        sine = 1 - sine * square * (1 / (term * (term + 1)))
    return (-cosine).astype(np.float32), (-sine * offset).astype(np.float32)


def _blur(image: Pixels) -> Any:
    height, width = image.shape
    padded = np.pad(image, 3, "reflect").astype(np.int32)
    rows: Any = sum(tap * padded[:, i : i + width] for i, tap in enumerate(_BLUR_TAPS))
    total: Any = sum(tap * rows[i : i + height] for i, tap in enumerate(_BLUR_TAPS))
    return ((total + (1 << 15)) >> 16).astype(np.uint8)


blur = Portable(
    _blur,
    lambda image: cv2.GaussianBlur(image, (7, 7), 2, borderType=cv2.BORDER_REFLECT_101),
    ((120, 161), ()),
)
