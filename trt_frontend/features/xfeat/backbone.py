"""XFeat's network on the GPU, for one size: an engine for all of it, or one amid layers.cu."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Stream
from trt_frontend.backend.cuda.kernels import Kernels, map_layout
from trt_frontend.backend.cuda.memory import DeviceBuffer
from trt_frontend.backend.trt.engine import DeviceTensor, Engine
from trt_frontend.errors import ModelError
from trt_frontend.features.xfeat.layout import CELL, HEAD_CHANNELS, InputLayout, Size, find_heads

if TYPE_CHECKING:
    from trt_frontend.features.xfeat.graphs import Layers

SOURCE = Path(__file__).with_name("layers.cu")

_STEM_THREADS, _STEM_TILE_PX = 384, 32
_HEAD_THREADS, _HEAD_CELLS = 128, 32
_EARLY_LAYERS = "block1.0", "block1.1", "block1.2"
_LAYERS_OF_KERNELS = {
    "stem": ("block1.3", "skip1.1"),
    "keypoint_head": tuple(f"keypoint_head.{index}" for index in range(4)),
    "descriptor_head": ("block_fusion.2", "heatmap_head.0", "heatmap_head.1", "heatmap_head.2"),
}


class DeviceMap(NamedTuple):
    """`layout` is tensor.cuh's `MapLayout`, and `dtype` a NumPy type's name."""

    buffer: DeviceBuffer
    layout: NDArray[np.int32]
    dtype: str

    @staticmethod
    def of(tensor: DeviceTensor, channels_last: bool = False) -> DeviceMap:
        """The first image of the tensor's batch."""
        channels, height, width = (
            tensor.shape[n] for n in ((3, 1, 2) if channels_last else (1, 2, 3))
        )
        layout = map_layout(channels, height, width, channels_last, tensor.is_packed)
        return DeviceMap(tensor.buffer, layout, tensor.dtype.name)

    @staticmethod
    def of_floats(channels: int, width: int, height: int) -> DeviceMap:
        buffer = DeviceBuffer(4 * channels * width * height)
        return DeviceMap(buffer, map_layout(channels, height, width, True), "float32")

    @property
    def arguments(self) -> tuple[DeviceBuffer, NDArray[np.int32]]:
        return self.buffer, self.layout

    @property
    def size(self) -> Size:
        return int(self.layout[2]), int(self.layout[1])


class WholeBackbone:
    """`heads` are in the order of `Maps`."""

    def __init__(self, engine: Engine, inputs: InputLayout, size: Size, stream: Stream) -> None:
        self._stream, name = stream, engine.plan.name
        self._binding = engine.bind({inputs.name: inputs.shape(size)}, stream)
        outputs = self._binding.outputs
        names, channels_last = find_heads(name, {key: each.shape for key, each in outputs.items()})
        self.image = DeviceMap.of(self._binding.inputs[inputs.name], inputs.channels_last)
        self.heads = [DeviceMap.of(outputs[each], channels_last) for each in names]
        if other := {each.dtype for each in self.heads} - {"float32", "float16"}:
            raise ModelError(f"{name} gives {other.pop()}, not float32 or float16")

    def enqueue(self, use_logits: Callable[[Stream], None]) -> None:
        """`use_logits` enqueues work that needs no other head, on the stream that it is given."""
        self._binding.enqueue()
        use_logits(self._stream)


class OwnLayers:
    """The kernels of layers.cu and their weights, which all sizes share."""

    def __init__(self, trunk: Engine, layers: Layers, stream: Stream) -> None:
        self.kernels = Kernels(SOURCE, stream, TRUNK=trunk.inputs[0].dtype.name)
        self.weights = {
            kernel: DeviceBuffer.holding(_pack(layers, names), stream)
            for kernel, names in _LAYERS_OF_KERNELS.items()
        }
        self.early_weights = _pack(layers, _EARLY_LAYERS)


def _pack(layers: Layers, names: tuple[str, ...]) -> NDArray[np.float32]:
    """Lay out `Layer`s. A last, odd output becomes a `Head`'s single one."""
    parts: list[NDArray[Any]] = []
    for filters, bias in (layers[name] for name in names):
        rows, even = filters.reshape(len(bias), -1), len(bias) // 2 * 2
        parts += rows[:even].T.ravel(), bias[:even], rows[even:].ravel(), bias[even:]
    return np.concatenate(parts, dtype=np.float32)


class SplitBackbone:
    """As `WholeBackbone`. The keypoint head reads only the image, so it runs beside the trunk."""

    def __init__(self, trunk: Engine, layers: OwnLayers, size: Size, stream: Stream) -> None:
        from trt_frontend.features.xfeat.graphs import trunk_shape  # which imports onnx

        self._layers, self._stream, self._beside = layers, stream, Stream()
        self._binding = trunk.bind({trunk.inputs[0].name: trunk_shape(size)}, stream)
        (self._stem,) = map(DeviceMap.of, self._binding.inputs.values())
        (self._fused,) = map(DeviceMap.of, self._binding.outputs.values())
        self.image = DeviceMap.of_floats(1, *size)
        self.heads = [DeviceMap.of_floats(each, *self._fused.size) for each in HEAD_CHANNELS]

    def enqueue(self, use_logits: Callable[[Stream], None]) -> None:
        kernels, weights = self._layers.kernels, self._layers.weights
        (width, height), beside = self.image.size, self._beside
        image = self.image.buffer, np.array([width, height], np.int32)
        descriptors, logits, reliability = (each.buffer for each in self.heads)
        tiles = (-(-width // _STEM_TILE_PX), -(-height // _STEM_TILE_PX)), (_STEM_THREADS,)
        cells = (-(-width * height // CELL**2 // _HEAD_CELLS),), (_HEAD_THREADS,)

        stem = self._layers.early_weights, weights["stem"], *self._stem.arguments
        kernels.launch("stem", *tiles, *image, *stem)
        beside.wait_for_stream(self._stream.handle)
        kernels.on(beside).launch("keypoint_head", *cells, *image, weights["keypoint_head"], logits)
        use_logits(beside)
        try:
            self._binding.enqueue()
            fused = *self._fused.arguments, weights["descriptor_head"]
            kernels.launch("descriptor_head", *cells, *fused, descriptors, reliability)
        finally:  # a capture cannot end with a branch open
            self._stream.wait_for_stream(beside.handle)
