"""XFeat's architecture, and its ONNX graphs: the whole, and the trunk that TensorRT runs.

The whole takes an image that is already standardised, since that sum overflows float16. No graph
has an operator that reads a shape.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.models import Shape
from trt_frontend.backend.onnx.building import GraphBuilder
from trt_frontend.features.xfeat.layout import CELL, DIMENSIONS, IMAGE, LOGITS, Size

TRUNK_INPUT, TRUNK_OUTPUT = "stem", "fused"
_STEM_CHANNELS, _STEM_STRIDE = 24, 4

Floats = NDArray[np.float32]
Layers = Mapping[str, tuple[Floats, Floats]]
"""The kernel and bias of each of `LAYERS`, with any batch norm folded in."""


class Unit(NamedTuple):
    """A convolution, batch norm and ReLU."""

    channels: int
    kernel: int = 3
    stride: int = 1


class Layer(NamedTuple):
    """A plain one has no batch norm or ReLU. `depth` counts the convolutions from the image on."""

    shape: Shape
    stride: int
    depth: int
    is_plain: bool


BLOCKS = {
    "block1": (Unit(4), Unit(8, stride=2), Unit(8), Unit(_STEM_CHANNELS, stride=2)),
    "block2": (Unit(24), Unit(24)),
    "block3": (Unit(64, stride=2), Unit(64), Unit(64, 1)),
    "block4": (Unit(64, stride=2), Unit(64), Unit(64)),
    "block5": (Unit(128, stride=2), Unit(128), Unit(128), Unit(64, 1)),
    "block_fusion": (Unit(64), Unit(64)),
    "heatmap_head": (Unit(64, 1),) * 2,
    "keypoint_head": (Unit(64, 1),) * 3,
}
_HEADS = {"block_fusion": DIMENSIONS, "heatmap_head": 1, "keypoint_head": LOGITS}


def _list_layers() -> dict[str, Layer]:
    """Each block's deepest input is the one before it, but the keypoint head reads the image."""
    layers, channels, depth = {"skip1.1": Layer((_STEM_CHANNELS, 1, 1, 1), 1, 1, True)}, 1, 0
    for block, units in BLOCKS.items():
        if block == "keypoint_head":
            channels, depth = CELL * CELL, 0
        ending = [Unit(_HEADS[block], 1)] if block in _HEADS else []
        for index, unit in enumerate([*units, *ending]):
            shape = unit.channels, channels, unit.kernel, unit.kernel
            channels, depth = unit.channels, depth + 1
            layers[f"{block}.{index}"] = Layer(shape, unit.stride, depth, index == len(units))
    return layers


LAYERS = _list_layers()


def whole_graph(layers: Layers) -> bytes:
    net = _Graph(layers)
    descriptors = net.layer("block_fusion.2", net.trunk(net.stem()))
    reliability = net.layer("heatmap_head.2", net.block("heatmap_head", descriptors))
    cells = net.add("SpaceToDepth", IMAGE, blocksize=CELL)
    maps = {
        "descriptors": (descriptors, DIMENSIONS),
        "logits": (net.layer("keypoint_head.3", net.block("keypoint_head", cells)), LOGITS),
        "reliability": (net.add("Sigmoid", reliability), 1),
    }
    return net.finish(IMAGE, 1, maps)


def stem_graph(layers: Layers) -> bytes:
    net = _Graph(layers)
    return net.finish(IMAGE, 1, {TRUNK_INPUT: (net.stem(), _STEM_CHANNELS)})


def trunk_graph(layers: Layers) -> bytes:
    net = _Graph(layers)
    fused = net.trunk(TRUNK_INPUT)
    return net.finish(TRUNK_INPUT, _STEM_CHANNELS, {TRUNK_OUTPUT: (fused, DIMENSIONS)})


def trunk_shape(size: Size) -> Shape:
    """The trunk's input, for an image of this size."""
    return 1, _STEM_CHANNELS, size[1] // _STEM_STRIDE, size[0] // _STEM_STRIDE


class _Graph(GraphBuilder):
    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self._layers = layers

    def stem(self) -> str:
        window = [_STEM_STRIDE] * 2
        pooled = self.add("AveragePool", IMAGE, kernel_shape=window, strides=window)
        return self.add("Add", self.block("block1", IMAGE), self.layer("skip1.1", pooled))

    def trunk(self, stem: str) -> str:
        fine = self.block("block3", self.block("block2", stem))
        middle = self.block("block4", fine)
        coarse = self.block("block5", middle)
        pyramid = self.add("Add", fine, self._enlarged(middle, 2))
        return self.block("block_fusion", self.add("Add", pyramid, self._enlarged(coarse, 4)))

    def block(self, name: str, source: str) -> str:
        for index in range(len(BLOCKS[name])):
            source = self.add("Relu", self.layer(f"{name}.{index}", source))
        return source

    def layer(self, name: str, source: str) -> str:
        side, stride = LAYERS[name].shape[-1], LAYERS[name].stride
        window = {"kernel_shape": [side] * 2, "pads": [side // 2] * 4, "strides": [stride] * 2}
        return self.add("Conv", source, *self._layers[name], **window)

    def finish(self, source: str, channels: int, maps: Mapping[str, tuple[str, int]]) -> bytes:
        outputs = {name: (each, (1, n, "rows", "columns")) for name, (each, n) in maps.items()}
        return self.serialize("xfeat", {source: (1, channels, "height", "width")}, outputs)

    def _enlarged(self, source: str, factor: int) -> str:
        scales = np.array([1, 1, factor, factor], np.float32)
        return self.add("Resize", source, "", scales, mode="linear")
