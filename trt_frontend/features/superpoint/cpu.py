"""SuperPoint on the CPU: the twin of superpoint.cu, around ONNX Runtime."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.frames import Frame
from trt_frontend.backend.onnx.cpu_network import CpuNetwork
from trt_frontend.features.descriptors import unit_length
from trt_frontend.features.extractor import Pipeline, Rows, prepare_on_cpu
from trt_frontend.features.selection import scramble, unmasked
from trt_frontend.features.superpoint import layout
from trt_frontend.features.superpoint.descriptors import CELL_CENTRE, DescriptorFormat
from trt_frontend.features.superpoint.parameters import SuperPointParameters

SUPPRESSION_ROUNDS = 3
"""As in LightGlue and hloc: later rounds keep maxima that only a suppressed point had hidden."""

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]


class CpuSuperPoint(Pipeline[SuperPointParameters]):
    def __init__(
        self, network: CpuNetwork, image: layout.InputLayout, descriptors: DescriptorFormat
    ) -> None:
        self.network, self.input, self._format = network, image, descriptors
        # An unknown layout must fail now, not on the first frame.
        self._format.columns(self._infer(np.zeros(layout.PROBE_SIZE[::-1], np.uint8))[2].channels)

    def run(self, image: Frame, mask: Frame | None, parameters: SuperPointParameters) -> Rows:
        content, _ = self.input.fit(image.width, image.height)
        heat, dense, dense_map = self._infer(prepare_on_cpu(image, parameters))
        heat = heat[: content[1], : content[0]]

        x, y = _suppress(heat, parameters.lowest_threshold(mask is not None), parameters.nms_radius)
        margin = np.minimum(np.minimum(x, heat.shape[1] - 1 - x), np.minimum(y, len(heat) - 1 - y))
        points = np.stack([x, y], axis=1).astype(np.float32)
        if parameters.subpixel:
            points += np.stack([_peak_offset(heat, x, y), _peak_offset(heat.T, y, x)], axis=1)
        scale = np.array([image.width / content[0], image.height / content[1]], np.float32)
        keypoints = points * scale + (scale - 1) / 2
        wanted = margin >= parameters.border
        # Weaker points suppress no stronger ones, so these are all that there are with no mask.
        due = np.count_nonzero(heat[y, x][wanted] > np.float32(parameters.score_threshold))
        if mask:
            wanted &= unmasked(mask.pixels, keypoints)
        kept = np.flatnonzero(wanted)[: min(int(due), parameters.max_keypoints)]

        cells = (points[kept] - np.float32(CELL_CENTRE)) * self._format.cells_per_pixel(dense_map)
        return {
            "keypoints": keypoints[kept],
            "scores": heat[y[kept], x[kept]],
            "descriptors": self._format.finish(_interpolate(dense, cells)),
        }

    def _infer(self, grey: NDArray[np.uint8]) -> tuple[Floats, NDArray[Any], layout.FeatureMap]:
        outputs = self.network.run(self.input.tensors(grey))
        shapes = {name: self.input.of_one_image(np.shape(each)) for name, each in outputs.items()}
        _, size = self.input.fit(grey.shape[1], len(grey))
        scores, descriptors = layout.recognise_outputs(self._format.model_name, shapes, size)
        heat = _heat_map(scores.view(outputs[scores.name]).astype(np.float32))
        return heat, descriptors.view(outputs[descriptors.name]), descriptors


def _heat_map(scores: Floats) -> Floats:
    channels, rows, columns = scores.shape
    if channels == layout.HEAT_MAP:
        return np.asarray(scores[0])
    if channels == layout.LOGITS:
        # Some exports keep the "no point" channel after their softmax: it must not run twice.
        is_probability = (scores.min(0) >= 0) & (np.abs(scores.sum(0) - 1) < 0.01)
        weights = np.exp(scores - scores.max(0))
        scores = np.where(is_probability, scores, weights / weights.sum(0))[:-1]
    unfolded = scores.reshape(layout.CELL, layout.CELL, rows, columns).transpose(2, 0, 3, 1)
    return unfolded.reshape(rows * layout.CELL, columns * layout.CELL)


def _suppress(heat: Floats, threshold: float, radius: int) -> tuple[Indices, Indices]:
    """Return the x and y of the local maxima above `threshold`, strongest first."""
    y, x = np.nonzero(heat > np.float32(threshold))
    order = np.argsort(-(heat[y, x].view(np.int32).astype(np.int64) << 32 | scramble(x, y)))
    x, y = x[order], y[order]
    window = np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
    # Ranks never tie, as scores can. Read as floats they keep their order, and OpenCV is fast.
    ranks = (np.arange(len(x), 0, -1, dtype=np.int32) + (1 << 23)).view(np.float32)

    def strongest_nearby(among: NDArray[np.bool_]) -> Any:
        image = np.zeros(heat.shape, np.float32)
        image[y[among], x[among]] = ranks[among]
        return cv2.dilate(image, window)[y, x]

    kept, undecided = np.zeros(len(x), bool), np.ones(len(x), bool)
    for _ in range(SUPPRESSION_ROUNDS):
        kept |= undecided & (strongest_nearby(undecided) == ranks)
        undecided = strongest_nearby(kept) == 0
    return x[kept], y[kept]


def _peak_offset(heat: Floats, x: Indices, y: Indices) -> Floats:
    """Return where along x the parabola through each point and its two neighbours peaks."""
    inside = (x > 0) & (x < heat.shape[1] - 1)
    before, centre, after = heat[y, x - inside], heat[y, x], heat[y, x + inside]
    curvature = (centre - before) + (centre - after)
    offset = (after - before) / (2 * np.where(curvature > 0, curvature, np.float32(np.inf)))
    return np.asarray(np.clip(offset, -0.5, 0.5), np.float32)


def _interpolate(dense: NDArray[Any], cells: Floats) -> Floats:
    """Blend the four nearest unit descriptors of a channels x height x width map."""
    last = np.array([dense.shape[2] - 1, dense.shape[1] - 1], np.float32)
    cells = np.clip(cells, 0, last)
    first = np.floor(cells)
    result = np.zeros((len(cells), len(dense)), np.float32)
    for step in np.array([(0, 0), (1, 0), (0, 1), (1, 1)], np.float32):
        weights = (1 - np.abs(first + step - cells)).prod(axis=1, keepdims=True)
        x, y = np.minimum(first + step, last).astype(np.intp).T
        result += weights * unit_length(dense[:, y, x].T.astype(np.float32))
    return result
