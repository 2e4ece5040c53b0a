"""XFeat on the GPU: the buffers and launches around the backbone and xfeat.cu."""

import math
import struct
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Stream, gpu
from trt_frontend.backend.cuda.kernels import PIXEL_BLOCK, Kernels, pixel_grid
from trt_frontend.backend.cuda.memory import DeviceBuffer
from trt_frontend.backend.cuda.result_table import Columns
from trt_frontend.backend.trt.engine import Engine
from trt_frontend.features.gpu_pipeline import GpuPipeline, Lane
from trt_frontend.features.selection import SELECT_THREADS, SLACK
from trt_frontend.features.xfeat.backbone import OwnLayers, SplitBackbone, WholeBackbone
from trt_frontend.features.xfeat.layout import CELL, DIMENSIONS, VARIANCE_FLOOR, Size, interpolation
from trt_frontend.features.xfeat.network import XFeatNetwork
from trt_frontend.features.xfeat.parameters import XFeatParameters
from trt_frontend.results import INT8_DESCRIPTOR_SCALE

SOURCE = Path(__file__).with_name("xfeat.cu")

_THREADS, _RESIZE_THREADS, _DESCRIBE_THREADS = 256, 1024, 128
_PIXELS_A_THREAD, _SCORE_BLOCKS = 2, 64
_KEY_BYTES, _TALLY_BYTES = 8, 12
_AXIS, _GEOMETRY, _SETTINGS = map(struct.Struct, ("2Q4i", "4d4i", "fi"))


def defines(
    image: str, dense: str, logits: str, reliability: str, output: str
) -> dict[str, int | str]:
    """Specialise the kernels for these NumPy type names."""
    types = {"INPUT": image, "DENSE": dense, "LOGITS": logits, "RELIABILITY": reliability}
    numbers = {"SLACK": SLACK, "INT8_SCALE": int(INT8_DESCRIPTOR_SCALE)}
    return {**types, "OUTPUT": output, **numbers, "VARIANCE_FLOOR": f"{VARIANCE_FLOOR}f"}


def resize_taps(
    length: int, wanted: int, method: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Return the first pixel that each result of `cv2.resize` reads along an axis, and its weights.

    OpenCV itself gives the weights, for combs with one tooth among each result's pixels.
    """
    scale = length / wanted
    reach = {cv2.INTER_LINEAR: 1, cv2.INTER_CUBIC: 2}.get(method, math.ceil(scale / 2) + 1)
    taps = min(2 * reach, length)
    centres = np.floor((np.arange(wanted) + 0.5) * scale - 0.5)
    first = np.clip(centres + 1 - reach, 0, length - taps).astype(np.int32)
    combs = np.arange(length) % taps == np.arange(taps)[:, None]
    answers = cv2.resize(combs.astype(np.float32), (wanted, taps), interpolation=method)
    teeth = (first[:, None] + np.arange(taps)) % taps
    return first, np.take_along_axis(np.asarray(answers.T, np.float32), teeth, axis=1)


class CudaXFeat(GpuPipeline[XFeatParameters]):
    most_lanes, plans_share_memory = 2, True

    def __init__(self, engine: Engine, network: XFeatNetwork) -> None:
        parameters = network.parameters
        self.engine, self.input, self.max_keypoints = (
            engine,
            network.inputs,
            parameters.max_keypoints,
        )
        runtime = engine if network.model.is_engine else None
        self.model_standardises = network.standardises_itself(runtime)
        columns: Columns = {
            "keypoints": (np.float32, (2,)),
            "scores": (np.float32, ()),
            "descriptors": (parameters.descriptor_type, (DIMENSIONS,)),
        }
        with gpu():
            super().__init__(parameters, columns)
            layers = network.layers if network.is_rewritten else None
            self.layers = OwnLayers(engine, layers, self.stream) if layers else None
            usual = self.backbone(self.input.sizes[1])
            types = [each.dtype for each in (usual.image, *usual.heads)]
            flags = defines(types[0], types[1], types[2], types[3], parameters.descriptor_type)
            self.kernels = Kernels(SOURCE, self.stream, **flags)

    def backbone(self, size: Size) -> SplitBackbone | WholeBackbone:
        if self.layers:
            return SplitBackbone(self.engine, self.layers, size, self.stream)
        return WholeBackbone(self.engine, self.input, size, self.stream)

    def plan(self, lane: Lane, width: int, height: int) -> "_Plan":
        return _Plan(self, lane, width, height)

    def pack_settings(self, parameters: XFeatParameters) -> bytes:
        return _SETTINGS.pack(parameters.score_threshold, parameters.nms_radius)


class _Plan:
    def __init__(self, owner: CudaXFeat, lane: Lane, width: int, height: int) -> None:
        self._kernels, self._inputs, self._wanted = owner.kernels, lane.inputs, owner.max_keypoints
        content, size = owner.input.fit(width, height)
        self._backbone = owner.backbone(size)
        # A model that standardises counts the padding too. The trunk leaves that work to us.
        counted = size if owner.model_standardises else content
        self._counted = 0 if owner.model_standardises and not owner.layers else math.prod(counted)

        self._width, self._tables, self._axes = width, list[DeviceBuffer](), []
        method = interpolation((width, height), content)
        for n, length in enumerate((width, height)):
            first, weights = resize_taps(length, content[n], method)
            mirrored = np.pad(np.arange(content[n]), (0, size[n] - content[n]), "symmetric")
            tables = [
                DeviceBuffer.holding(each[mirrored], owner.stream) for each in (first, weights)
            ]
            sizes = weights.shape[1], size[n], counted[n], 0
            packed = _AXIS.pack(*(each.address for each in tables), *sizes)
            self._axes.append(np.frombuffer(packed, np.uint8))
            self._tables += tables

        cells = np.array(self._backbone.heads[0].size)
        heat = cells * CELL
        scale = np.array([width, height]) / content * size / heat
        packed = _GEOMETRY.pack(*scale, *(cells / (heat - 1)), width, height, *heat)
        self._geometry = np.frombuffer(packed, np.uint8)

        pixels = int(heat.prod())
        self.grey = DeviceBuffer(width * height)
        self._resized, self._sums = DeviceBuffer(4 * math.prod(size)), DeviceBuffer(8 * _THREADS)
        self._heat, self._peaks = DeviceBuffer(4 * pixels), DeviceBuffer(4 * pixels)
        self._tally = DeviceBuffer(_TALLY_BYTES)
        self._candidates = DeviceBuffer(pixels * _KEY_BYTES)
        self._chosen = DeviceBuffer((self._wanted + SLACK) * _KEY_BYTES)

    def enqueue(self) -> None:
        launch, geometry, tally = self._kernels.launch, self._geometry, self._tally
        image, (dense, _, reliability) = self._backbone.image, self._backbone.heads
        resized = self._resized, self._sums
        launch(
            "resize", (_THREADS,), (_RESIZE_THREADS,), self.grey, self._width, *self._axes, *resized
        )
        grid = (-(-math.prod(image.size) // (_THREADS * _PIXELS_A_THREAD)),)
        launch(
            "standardise", grid, (_THREADS,), self.grey, *resized, self._counted, *image.arguments
        )
        self._backbone.enqueue(self._enqueue_peaks)

        peaks, candidates = (geometry, self._heat, self._peaks), (tally, self._candidates)
        launch(
            "score_peaks",
            (_SCORE_BLOCKS,),
            (_THREADS,),
            *peaks,
            *reliability.arguments,
            *candidates,
        )
        selection = *candidates, self._wanted, self._chosen
        launch("select_keypoints", (1,), (SELECT_THREADS,), self._inputs, *selection)
        chosen = self._inputs, geometry, tally, self._chosen, self._wanted
        launch("describe", (self._wanted + SLACK,), (_DESCRIBE_THREADS,), *chosen, *dense.arguments)

    def _enqueue_peaks(self, stream: Stream) -> None:
        launch, logits = self._kernels.on(stream).launch, self._backbone.heads[1]
        (columns, rows), heat = logits.size, (self._heat, self._tally)
        grid = -(-columns // PIXEL_BLOCK[1]), rows
        launch("unfold_heat", grid, PIXEL_BLOCK, *logits.arguments, *heat)
        grid = pixel_grid(columns * CELL, rows * CELL)
        launch("find_peaks", grid, PIXEL_BLOCK, self._inputs, self._geometry, *heat, self._peaks)
