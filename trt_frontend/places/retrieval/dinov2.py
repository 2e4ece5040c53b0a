"""From a DINOv2 checkpoint, as the Hugging Face hub has them, to an ONNX graph of one vector."""

import itertools
import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.models.state_dict import StateDict
from trt_frontend.backend.models.weights import Weights
from trt_frontend.backend.onnx.building import GraphBuilder

_CLASS_TOKEN, _POSITIONS = "embeddings.cls_token", "embeddings.position_embeddings"
_PATCH_PX, _HEAD_WIDTH = 14, 64
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def build_onnx(weights: Weights, size: tuple[int, int]) -> bytes:
    """It takes RGB from 0 to 1, at `size` rounded down to whole patches.

    It gives the class token beside the mean of the patch tokens, each of unit length.
    """
    columns, rows = (each // _PATCH_PX for each in size)
    net = _Transformer(weights)
    tokens = net.embedded("image", columns, rows)
    for layer in (f"encoder.layer.{index}" for index in itertools.count()):
        if f"{layer}.norm1.weight" not in net.state:
            break
        tokens = net.block(layer, tokens)
    vector = net.pooled(net.normalised("layernorm", tokens), columns * rows)
    shape = 1, 3, rows * _PATCH_PX, columns * _PATCH_PX
    outputs = {"descriptor": (vector, (1, 2 * net.width))}
    return net.graph.serialize("dinov2", {"image": shape}, outputs)


class _Transformer:
    """Tokens are 1 x count x width."""

    def __init__(self, weights: Weights) -> None:
        self.graph, self.state = GraphBuilder(), StateDict(weights, "DINOv2", _CLASS_TOKEN)
        self._add = self.graph.add
        shapes = [each.shape for name, each in weights.tensors.items() if name.endswith(_POSITIONS)]
        if not shapes or len(shapes[0]) != 3 or shapes[0][2] % _HEAD_WIDTH or shapes[0][1] < 2:
            raise self.state.unlike(f"{_POSITIONS} is missing, or of another shape")
        if any(name.endswith("register_tokens") for name in weights.tensors):
            raise self.state.unlike("it has register tokens")
        self._side, self.width = math.isqrt(shapes[0][1] - 1), shapes[0][2]

    def embedded(self, image: str, columns: int, rows: int) -> str:
        add, read, width = self._add, self.state.read, self.width
        name = "embeddings.patch_embeddings.projection"
        kernel = read(f"{name}.weight", width, 3, _PATCH_PX, _PATCH_PX) / _DEVIATION[:, None, None]
        bias = read(f"{name}.bias", width) - kernel.sum(axis=(2, 3)) @ _MEAN
        patches = add("Conv", image, kernel, bias, strides=[_PATCH_PX] * 2)
        patches = add("Transpose", add("Reshape", patches, _ints(1, width, -1)), perm=[0, 2, 1])
        positions = read(_POSITIONS, 1, 1 + self._side**2, width)
        grids = positions[0, 1:].T.reshape(width, self._side, self._side).copy()
        resized = [cv2.resize(n, (columns, rows), interpolation=cv2.INTER_CUBIC) for n in grids]
        patches = add("Add", patches, np.reshape(resized, (width, -1)).T)
        return add("Concat", read(_CLASS_TOKEN, 1, 1, width) + positions[:, :1], patches, axis=1)

    def block(self, name: str, tokens: str) -> str:
        add, width = self._add, self.width
        mixed = self._attention(f"{name}.attention", self.normalised(f"{name}.norm1", tokens))
        scale = self.state.read(f"{name}.layer_scale1.lambda1", width)
        tokens = add("Add", tokens, add("Mul", mixed, scale))
        hidden = self.normalised(f"{name}.norm2", tokens)
        hidden = self._linear(f"{name}.mlp.fc1", hidden, 4 * width, width)
        hidden = self._linear(f"{name}.mlp.fc2", self.graph.gelu(hidden), width, 4 * width)
        scale = self.state.read(f"{name}.layer_scale2.lambda1", width)
        return add("Add", tokens, add("Mul", hidden, scale))

    def normalised(self, name: str, tokens: str) -> str:
        parts = (self.state.read(f"{name}.{part}", self.width) for part in ("weight", "bias"))
        return self._add("LayerNormalization", tokens, *parts, axis=-1, epsilon=1e-6)

    def pooled(self, tokens: str, patches: int) -> str:
        shares = np.zeros((2, 1 + patches), np.float32)
        shares[0, 0], shares[1, 1:] = 1, 1 / patches
        both = self._add("MatMul", shares, tokens)
        units = self._add("Div", both, self._add("ReduceL2", both, axes=[2]))
        return self._add("Reshape", units, _ints(1, -1))

    def _attention(self, name: str, tokens: str) -> str:
        add, width = self._add, self.width

        def heads(part: str, *order: int) -> str:
            values = self._linear(f"{name}.attention.{part}", tokens, width, width)
            split = add("Reshape", values, _ints(1, -1, width // _HEAD_WIDTH, _HEAD_WIDTH))
            return add("Transpose", split, perm=order)

        queries = add("Mul", heads("query", 0, 2, 1, 3), np.array(_HEAD_WIDTH**-0.5, np.float32))
        shares = add("Softmax", add("MatMul", queries, heads("key", 0, 2, 3, 1)), axis=-1)
        mixed = add("MatMul", shares, heads("value", 0, 2, 1, 3))
        joined = add("Reshape", add("Transpose", mixed, perm=[0, 2, 1, 3]), _ints(1, -1, width))
        return self._linear(f"{name}.output.dense", joined, width, width)

    def _linear(self, name: str, source: str, outputs: int, inputs: int) -> str:
        weight = self.state.read(f"{name}.weight", outputs, inputs)
        return self.graph.linear(source, weight, self.state.read(f"{name}.bias", outputs))


def _ints(*values: int) -> NDArray[Any]:
    return np.array(values, np.int64)
