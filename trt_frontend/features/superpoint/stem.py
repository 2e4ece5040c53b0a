"""Take SuperPoint's first layers out of its graph, for stem.cu and convolve.cu to run.

TensorRT spends about half of the network's time on the first two, most of it moving full-size maps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper

from trt_frontend.backend.models import Model, Shape
from trt_frontend.backend.onnx.graph import Graph, attribute, replace_all
from trt_frontend.features.superpoint.layout import STEM_WHITE

CHANNELS = 64
_LARGEST_HALF = float(np.finfo(np.float16).max)
_DEFAULTS = {"auto_pad": b"NOTSET", "ceil_mode": 0, "dilations": [1, 1], "group": 1}
_DEFAULTS |= {"pads": [0] * 4, "strides": [1, 1], "kernel_shape": [3, 3]}

Floats = NDArray[np.float32]


class _Layer(NamedTuple):
    """A 3x3 convolution, its ReLU, and then a batch norm as `scale` and `shift`."""

    filters: Floats
    bias: Floats
    scale: Floats
    shift: Floats
    output: str


class Convolution(NamedTuple):
    """A layer for convolve.cu, from `inputs` channels to `outputs`."""

    weights: NDArray[np.uint8]
    inputs: int
    outputs: int
    pools: bool


@dataclass(frozen=True)
class Stem:
    """`weights` are those of the first two layers, and `later` are the layers that follow them.

    `trunk` is the rest of the network, and takes the tensor `pooled` that `graph` gives.
    """

    weights: NDArray[np.uint8]
    later: tuple[Convolution, ...]
    graph: Model
    trunk: Model
    pooled: str

    def pooled_shape(self, size: tuple[int, int]) -> Shape:
        halvings = 1 + sum(layer.pools for layer in self.later)
        return 1, _channels_after(self.later), size[1] >> halvings, size[0] >> halvings


def split_stem(model: Model, image: str, most_later: int = 0) -> Stem | None:
    """Return None unless the network begins as SuperPoint does."""
    graph = Graph.load(model.content)
    first = _layer_after(graph, image, 1, (CHANNELS,))
    second = first and _layer_after(graph, first.output, CHANNELS, (CHANNELS,))
    pooled = second and _pooled(graph, second.output)
    if not (first and second and pooled):
        return None
    later: list[Convolution] = []
    for _ in range(most_later):
        channels = _channels_after(later)
        layer = _layer_after(graph, pooled, channels, (CHANNELS, 2 * CHANNELS))
        if not layer or (result := _pooled(graph, layer.output) or layer.output) in graph.outputs:
            break
        pools, pooled = result != layer.output, result
        later.append(Convolution(_pack_later(layer), channels, len(layer.bias), pools))

    shape, proto = (1, _channels_after(later), "rows", "cols"), graph.proto.graph
    edge = helper.make_tensor_value_info(pooled, TensorProto.FLOAT, shape)
    front = Graph.load(model.content)
    front.outputs = [pooled]
    replace_all(front.proto.graph.output, [edge])

    graph.nodes = [node for node in graph.nodes if node.output[0] != pooled]
    if image in graph.feeding(graph.outputs):
        return None
    replace_all(proto.input, [edge])
    del proto.value_info[:]
    heads = [name for name in graph.outputs if graph.producer(name, "Conv")]
    for output in proto.output:  # the sizes' names may be the old input's
        for dim in output.type.tensor_type.shape.dim[2:]:
            dim.Clear()
    trunk = Model(model.name, graph.serialize(), packed=(pooled, *heads))
    own = Model(model.name, front.serialize())
    return Stem(_pack(first, second), tuple(later), own, trunk, pooled)


def _channels_after(later: Sequence[Convolution]) -> int:
    return later[-1].outputs if later else CHANNELS


def _pooled(graph: Graph, name: str) -> str | None:
    pool = graph.only_consumer(name, "MaxPool")
    return pool.output[0] if pool and _has(pool, kernel_shape=[2, 2], strides=[2, 2]) else None


def _has(node: NodeProto, **wanted: Any) -> bool:
    found = {name: attribute(node, name, default) for name, default in _DEFAULTS.items()}
    return len(node.output) == 1 and found == _DEFAULTS | wanted


def _layer_after(graph: Graph, name: str, channels: int, widths: Sequence[int]) -> _Layer | None:
    # INT8's rounding is left out: these layers run in float16 whatever the rest does.
    for op_type in "QuantizeLinear", "DequantizeLinear":
        if node := graph.only_consumer(name, op_type):
            name = node.output[0]
    convolution = graph.only_consumer(name, "Conv")
    relu = convolution and graph.only_consumer(convolution.output[0], "Relu")
    if not (convolution and relu and _has(convolution, pads=[1] * 4)):
        return None
    _, filters, bias = *convolution.input, *[""] * (3 - len(convolution.input))
    for op_type in "DequantizeLinear", "QuantizeLinear":
        if node := graph.producer(filters, op_type):
            filters = node.input[0]
    norm = graph.only_consumer(relu.output[0], "BatchNormalization")
    names = filters, bias, *(norm.input[1:] if norm else ())
    if not all(graph.is_float_constant(each) for each in names if each):
        return None
    shape = tuple(graph.constants[filters].dims)
    if shape not in [(width, channels, 3, 3) for width in widths]:
        return None
    zeros = np.zeros(shape[0], np.float32)
    values: list[Any] = [graph.constant(each) if each else zeros for each in names]
    scale, shift = zeros + 1, zeros
    if norm:
        gain, offset, mean, variance = values[2:]
        scale = gain / np.sqrt(variance + attribute(norm, "epsilon", 1e-5))
        shift = offset - mean * scale
    layer = _Layer(values[0], values[1], scale, shift, (norm or relu).output[0])
    fits = all(np.abs(each).max() < _LARGEST_HALF / 2 for each in layer[:4])
    return layer if fits else None


def _pack(first: _Layer, second: _Layer) -> NDArray[np.uint8]:
    """Lay out stem.cu's `Weights`."""
    terms = np.zeros((CHANNELS, 16), np.float32)
    terms[:, :9], terms[:, 9] = first.filters.reshape(CHANNELS, 9) * (STEM_WHITE / 255), first.bias
    # Channel (owner, block, odd) is column 2 * owner + odd of its block; term (late, part, pair).
    taps = terms.reshape(4, 8, 2, 2, 4, 2).transpose(1, 0, 2, 4, 3, 5)
    norm = np.stack([first.scale, first.shift]).reshape(2, 4, 8, 1, 2).transpose(2, 3, 1, 0, 4)
    halves = (each.astype(np.float16).tobytes() for each in (taps, norm.repeat(8, axis=1)))
    filters, per_channel = _fragments(second, 0, 0)
    return np.frombuffer(b"".join((filters, *halves, per_channel)), np.uint8)


def _pack_later(layer: _Layer) -> NDArray[np.uint8]:
    """Lay out convolve.cu's `Weights`, for each 64 outputs and each 64 inputs."""
    starts = product(*(range(0, count, CHANNELS) for count in layer.filters.shape[:2]))
    return np.frombuffer(b"".join(b"".join(_fragments(layer, *each)) for each in starts), np.uint8)


def _fragments(layer: _Layer, first_output: int, first_input: int) -> tuple[bytes, bytes]:
    """Deal 64 x 64 filters out to four warps, and then their biases and norms.

    A lane is a `group` of eight and a `part` of four. In an mma fragment it holds terms 2 * part
    and the next, and those 8 later. Each lane's resulting channels are neighbours in memory.
    """
    outputs, inputs = (slice(first, first + CHANNELS) for first in (first_output, first_input))
    bias, scale, shift = layer.bias[outputs], layer.scale[outputs], layer.shift[outputs]
    sign = np.where(scale < 0, -1, 1)
    filters = layer.filters[outputs, inputs] * sign[:, None, None, None]
    # Channel (warp, group, odd) and term (step, late, part, pair), at (down, across).
    dealt = filters.reshape(4, 8, 2, 4, 2, 4, 2, 3, 3).transpose(0, 7, 8, 3, 1, 5, 4, 2, 6)
    per_channel = np.stack([bias * sign, scale, shift]).reshape(3, 4, 8, 1, 2).repeat(4, axis=3)
    return dealt.astype(np.float16).tobytes(), per_channel.astype(np.float32).tobytes()
