"""SuperPoint on the GPU: the buffers and launches around the engine and superpoint.cu."""

import struct
from pathlib import Path

import numpy as np

from trt_frontend.backend.cuda.driver import Stream, gpu
from trt_frontend.backend.cuda.kernels import PIXEL_BLOCK, Kernels, pixel_grid
from trt_frontend.backend.cuda.memory import DeviceBuffer
from trt_frontend.backend.trt.engine import Binding, Engine
from trt_frontend.features.gpu_pipeline import GpuPipeline, Lane
from trt_frontend.features.selection import SELECT_THREADS, SLACK
from trt_frontend.features.superpoint import layout
from trt_frontend.features.superpoint.cpu import SUPPRESSION_ROUNDS
from trt_frontend.features.superpoint.descriptors import DescriptorFormat
from trt_frontend.features.superpoint.layout import CELL, HEAT_MAP, STEM_WHITE, FeatureMap, Size
from trt_frontend.features.superpoint.network import SuperPointNetwork
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.features.superpoint.stem_cuda import CudaStem
from trt_frontend.results import INT8_DESCRIPTOR_SCALE

SOURCE = Path(__file__).with_name("superpoint.cu")

_THREADS = 256
_KEY_BYTES, _TALLY_BYTES = 8, 16
_GEOMETRY = struct.Struct("6i2f")
_SETTINGS = struct.Struct("2f3i")


def defines(
    image: str, scores: str, dense: str, output: str, channels: int
) -> dict[str, int | str]:
    """Specialise the kernels for these NumPy type names and this descriptor length."""
    types = {"INPUT": image, "SCORES": scores, "DENSE": dense, "OUTPUT": output}
    return {**types, "CHANNELS": channels, "SLACK": SLACK, "INT8_SCALE": int(INT8_DESCRIPTOR_SCALE)}


class CudaSuperPoint(GpuPipeline[SuperPointParameters]):
    most_lanes, plans_share_memory = 2, True

    def __init__(
        self, engine: Engine, network: SuperPointNetwork, descriptors: DescriptorFormat
    ) -> None:
        self.engine, self.input, self.format = engine, network.inputs, descriptors
        self.stem = network.stem if network.is_rewritten else None
        self.max_keypoints = network.parameters.max_keypoints
        with gpu():
            _, scores, dense = self.bind(self.input.usual, Stream())
            columns = descriptors.columns(dense.channels)
            self.dimensions = columns["descriptors"][1][0]
            super().__init__(network.parameters, columns)
            image, logits, maps = (
                self.engine.dtypes[tensor.name].name
                for tensor in (self.engine.inputs[0], scores, dense)
            )
            flags = defines(image, logits, maps, descriptors.dtype.name, dense.channels)
            self.kernels = Kernels(SOURCE, self.stream, **flags)
            self.pca: DeviceBuffer | np.uint64 = np.uint64(0)
            if pca := descriptors.pca:
                self.pca = DeviceBuffer.holding(np.append(pca.mean, pca.basis), self.stream)
            self.cuda_stem = self.stem and CudaStem(self.stem, self.stream)

    def bind(self, size: Size, stream: Stream) -> tuple[Binding, FeatureMap, FeatureMap]:
        shape = self.stem.pooled_shape(size) if self.stem else self.input.shape(size)
        network = self.engine.bind({self.engine.inputs[0].name: shape}, stream)
        shapes = {name: self.input.of_one_image(t.shape) for name, t in network.outputs.items()}
        scores, dense = layout.recognise_outputs(self.engine.plan.name, shapes, size)
        for name in scores.name, dense.name:
            layout.require_float(self.engine.plan.name, name, network.outputs[name].dtype)
        return network, scores, dense

    def plan(self, lane: Lane, width: int, height: int) -> "_Plan":
        return _Plan(self, lane, width, height)

    def pack_settings(self, parameters: SuperPointParameters) -> bytes:
        return _SETTINGS.pack(
            parameters.score_threshold,
            parameters.lowest_threshold(has_mask=True),
            parameters.nms_radius,
            parameters.border,
            parameters.subpixel,
        )


class _Plan:
    def __init__(self, owner: CudaSuperPoint, lane: Lane, width: int, height: int) -> None:
        self._launch, self._stem = owner.kernels.launch, owner.cuda_stem
        self._inputs = lane.inputs
        self._wanted, self._projection = owner.max_keypoints, (owner.pca, owner.dimensions)
        content, size = owner.input.fit(width, height)
        self._network, self._scores, self._dense = owner.bind(size, owner.stream)
        self._image = FeatureMap(
            owner.input.name, owner.input.channels, size[1], size[0], owner.input.channels_last
        )
        self._cells_per_pixel = owner.format.cells_per_pixel(self._dense)

        # A fixed input that is not whole cells leaves its last pixels without scores.
        step = 1 if self._scores.channels == HEAT_MAP else CELL
        heat = (
            min(content[0], self._scores.width * step),
            min(content[1], self._scores.height * step),
        )
        scale = width / content[0], height / content[1]
        packed = _GEOMETRY.pack(width, height, *content, *heat, *scale)
        self._geometry = np.frombuffer(packed, np.uint8)
        self._heat_grid = pixel_grid(*heat)

        pixels = heat[0] * heat[1]
        self.grey = DeviceBuffer(width * height)
        self._fitted = DeviceBuffer(2 * size[0] * size[1] if self._stem else 0)
        self._maps = self._stem.scratch(size) if self._stem else []
        self._heat = DeviceBuffer(pixels * 4)
        self._decided_in = DeviceBuffer(pixels)
        self._tally = DeviceBuffer(_TALLY_BYTES)
        self._candidates = DeviceBuffer(pixels * _KEY_BYTES)
        self._chosen = DeviceBuffer((self._wanted + SLACK) * _KEY_BYTES)

    def enqueue(self) -> None:
        launch, geometry, heat, tally = self._launch, self._geometry, self._heat, self._tally
        self._enqueue_network()
        outputs = self._network.outputs
        scores, dense = (
            (outputs[each.name].buffer, each.as_argument(outputs[each.name].is_packed))
            for each in (self._scores, self._dense)
        )
        fresh = np.array([each.address for each in (heat, self._decided_in, tally)], np.uint64)
        if self._scores.channels == HEAT_MAP:
            launch("copy_heat", self._heat_grid, PIXEL_BLOCK, *scores, geometry, fresh)
        else:
            grid = -(-self._scores.width // PIXEL_BLOCK[1]), self._scores.height
            launch("unfold_heat", grid, PIXEL_BLOCK, *scores, geometry, fresh)

        frame = self._inputs, geometry, heat
        for index in range(SUPPRESSION_ROUNDS):
            state = self._decided_in, index + 1, tally, self._candidates
            launch("suppress", self._heat_grid, PIXEL_BLOCK, *frame, *state)
        selection = tally, self._candidates, self._wanted, self._chosen
        launch("select_keypoints", (1,), (SELECT_THREADS,), self._inputs, *selection)
        chosen = tally, self._chosen
        sampling = *dense, self._cells_per_pixel, *self._projection
        launch("describe", (self._wanted + SLACK,), (_THREADS,), *frame, *chosen, *sampling)

    def _enqueue_network(self) -> None:
        (fed,), image = self._network.inputs.values(), self._image
        prepared, white = (self._fitted, STEM_WHITE) if self._stem else (fed.buffer, 255.0)
        arguments = self.grey, self._geometry, prepared, image.as_argument(), white
        size = image.width, image.height
        self._launch("prepare", pixel_grid(*size), PIXEL_BLOCK, *arguments)
        if self._stem:
            self._stem.enqueue(prepared, size, self._maps, fed.buffer)
        self._network.enqueue()
