"""ORB on the CPU. orb.cu repeats its rounding, operation by operation: change both or neither."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.frames import Frame
from trt_frontend.backend.cuda.result_table import Columns
from trt_frontend.errors import FrontendError
from trt_frontend.features.extractor import Pipeline, Rows, prepare_on_cpu
from trt_frontend.features.orb import plain
from trt_frontend.features.orb.corners import Loops, choose_corners
from trt_frontend.features.orb.parameters import OrbParameters
from trt_frontend.features.orb.pyramid import BORDER, plan_levels
from trt_frontend.imaging.resize import resize

COLUMNS: Columns = {
    "keypoints": (np.float32, (2,)),
    "scores": (np.float32, ()),
    "angles": (np.float32, ()),
    "sizes": (np.float32, ()),
    "octaves": (np.int32, ()),
    "descriptors": (np.uint8, (32,)),
}
_ATAN_TERMS = np.array(
    [0.9997878412794807, -0.3258083974640975, 0.1555786518463281, -0.04432655554792128], np.float32
) * np.float32(180 / np.pi)
_SERIES_TERMS = 14


class CpuOrb(Pipeline[OrbParameters]):
    def __init__(self) -> None:
        """Compile and load now what the first image would wait for."""
        self._loops = quickest_loops()
        self.run(Frame(np.zeros((2 * BORDER + 1,) * 2, np.uint8)), None, OrbParameters())

    def run(self, image: Frame, mask: Frame | None, parameters: OrbParameters) -> Rows:
        pixels, keep = prepare_on_cpu(image, parameters), mask.pixels if mask else None
        levels = plan_levels(image.width, image.height, parameters)
        if not levels:
            return {name: np.empty((0, *shape), dtype) for name, (dtype, shape) in COLUMNS.items()}
        loops, pyramid = self._loops, [np.require(pixels, requirements=["C", "W"])]
        for level in levels[1:]:
            pyramid.append(resize(pyramid[-1], (level.width, level.height)))
        corners = choose_corners(pyramid, levels, keep, parameters, loops)
        moments = [
            loops.moments(each, *own[:2] + BORDER)
            for each, own in zip(pyramid, corners, strict=True)
        ]

        counts = [each.shape[1] for each in corners]
        x, y, scores = np.hstack(corners)
        centres = np.stack([x, y], axis=1) + BORDER
        angles = angle_degrees(*np.hstack(moments))
        directions = np.stack(cosine_and_sine(angles), axis=1)
        parts = (
            np.split(each, np.cumsum(counts[:-1], dtype=int)) for each in (centres, directions)
        )
        descriptors = np.vstack(list(map(loops.descriptors, map(loops.blur, pyramid), *parts)))
        scales = np.repeat([level.scale for level in levels], counts)
        return {
            "keypoints": centres.astype(np.float32) * scales[:, None],
            "scores": scores.astype(np.float32),
            "angles": angles,
            "sizes": np.repeat([np.float32(level.keypoint_size) for level in levels], counts),
            "octaves": np.arange(len(levels), dtype=np.int32).repeat(counts),
            "descriptors": descriptors,
        }


def quickest_loops() -> Loops:
    """Numba takes a while to load, which those who have a GPU need not wait for."""
    try:
        from trt_frontend.features.orb import quick
    except FrontendError:
        return plain
    return quick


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
