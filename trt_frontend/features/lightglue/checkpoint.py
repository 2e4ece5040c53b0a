"""From the checkpoint of LighterGlue, XFeat's LightGlue with one head, to an ONNX graph.

The graph ends at the assignment matrix, so no size depends on the data. Attention has the operators
and the axis for heads that PyTorch exports: TensorRT 8.6 cannot build a plainer form with padding.
"""

import itertools

import numpy as np

from trt_frontend.backend.models.state_dict import StateDict
from trt_frontend.backend.models.weights import Weights
from trt_frontend.backend.onnx.building import Dimensions, GraphBuilder
from trt_frontend.errors import ParameterError
from trt_frontend.features.xfeat.layout import DIMENSIONS

FIRST_KEY = "posenc.Wr.weight"
_WIDTH = 96
_SCALE = np.array([_WIDTH**-0.25], np.float32)


def build_onnx(weights: Weights, layers: int) -> bytes:
    """`layers` is 0 for all. Positions come in from -1 to 1 along the image's longer side."""
    state = StateDict(weights, "LighterGlue", FIRST_KEY)
    held = next(n for n in itertools.count(1) if f"log_assignment.{n}.final_proj.bias" not in state)
    if layers > held:
        raise ParameterError(f"layers is {layers}, but {weights.path} has only {held}")
    net, layers = _Layers(state), layers or held
    inputs: dict[str, Dimensions] = {}
    for name, width in ("keypoints", 2), ("descriptors", DIMENSIONS):
        inputs |= {f"{name}{side}": (1, f"count{side}", width) for side in (0, 1)}

    states = [net.linear("input_proj", f"descriptors{n}", _WIDTH, DIMENSIONS) for n in (0, 1)]
    rotations = [net.rotation(f"keypoints{side}") for side in (0, 1)]
    for layer in (f"transformers.{index}" for index in range(layers)):
        both = zip(states, rotations, strict=True)
        states = [net.self_attention(f"{layer}.self_attn", own, *turn) for own, turn in both]
        states = net.cross_attention(f"{layer}.cross_attn", states)
    result = net.log_assignment(f"log_assignment.{layers - 1}", states)
    outputs = {"log_assignment": (result, (1, "count0", "count1"))}
    return net.graph.serialize("lighterglue", inputs, outputs)


class _Layers:
    """A state is 1 x keypoints x width."""

    def __init__(self, state: StateDict) -> None:
        self.graph, self._state = GraphBuilder(), state
        self._add = self.graph.add

    def linear(self, name: str, source: str, outputs: int = _WIDTH, inputs: int = _WIDTH) -> str:
        weight = self._state.read(f"{name}.weight", outputs, inputs)
        return self.graph.linear(source, weight, self._state.read(f"{name}.bias", outputs))

    def rotation(self, positions: str) -> list[str]:
        """Return the cosine and sine of each channel's angle, which a pair of channels shares."""
        angles = self._add("MatMul", positions, self._state.read(FIRST_KEY, _WIDTH // 2, 2).T)
        both = self._stacked(0, self._add("Cos", angles), self._add("Sin", angles))
        doubled = self._reshaped(self._stacked(-1, both, both), 2, 1, 1, -1, _WIDTH)
        return self._unstacked(doubled, 0, 2)

    def self_attention(self, name: str, state: str, cosine: str, sine: str) -> str:
        add = self._add

        def rotated(values: str) -> str:
            even, odd = self._unstacked(self._reshaped(values, 1, 1, -1, _WIDTH // 2, 2), 4, 2)
            turned = self._reshaped(self._stacked(-1, add("Neg", odd), even), 1, 1, -1, _WIDTH)
            return add("Add", add("Mul", values, cosine), add("Mul", turned, sine))

        joined = self._reshaped(self.linear(f"{name}.Wqkv", state, 3 * _WIDTH), 1, -1, 1, _WIDTH, 3)
        query, key, value = self._unstacked(add("Transpose", joined, perm=[0, 2, 1, 3, 4]), 4, 3)
        columns = add("Transpose", rotated(key), perm=[0, 1, 3, 2])
        message = self._attended(rotated(query), columns, value)
        return self._updated(name, state, self.linear(f"{name}.out_proj", message))

    def cross_attention(self, name: str, states: list[str]) -> list[str]:
        keys, values = (
            [self._reshaped(self.linear(layer, each), 1, -1, 1, _WIDTH) for each in states]
            for layer in (f"{name}.to_qk", f"{name}.to_v")
        )
        updated = []
        for own, other in (0, 1), (1, 0):
            message = self._attended(
                self._add("Transpose", keys[own], perm=[0, 2, 1, 3]),
                self._add("Transpose", keys[other], perm=[0, 2, 3, 1]),
                self._add("Transpose", values[other], perm=[0, 2, 1, 3]),
            )
            updated.append(self._updated(name, states[own], self.linear(f"{name}.to_out", message)))
        return updated

    def log_assignment(self, name: str, states: list[str]) -> str:
        add, root = self._add, np.array(_WIDTH**0.25, np.float32)
        ours, theirs = (add("Div", self.linear(f"{name}.final_proj", n), root) for n in states)
        products = add("MatMul", ours, add("Transpose", theirs, perm=[0, 2, 1]))
        by_row, by_column = (add("LogSoftmax", products, axis=axis) for axis in (2, 1))
        # The log of a sigmoid is minus the softplus of its negated argument.
        doubts = (add("Neg", self.linear(f"{name}.matchability", each, 1)) for each in states)
        first, second = (add("Softplus", each) for each in doubts)
        both = add("Sub", add("Add", by_row, by_column), first)
        return add("Sub", both, add("Transpose", second, perm=[0, 2, 1]))

    def _attended(self, queries: str, key_columns: str, values: str) -> str:
        add = self._add
        products = add("MatMul", add("Mul", queries, _SCALE), add("Mul", key_columns, _SCALE))
        message = add("MatMul", add("Softmax", products, axis=-1), values)
        return self._reshaped(add("Transpose", message, perm=[0, 2, 1, 3]), 1, -1, _WIDTH)

    def _updated(self, name: str, state: str, message: str) -> str:
        add, wide = self._add, 2 * _WIDTH
        hidden = self.linear(f"{name}.ffn.0", add("Concat", state, message, axis=-1), wide, wide)
        norm = (self._state.read(f"{name}.ffn.1.{part}", wide) for part in ("weight", "bias"))
        hidden = self.graph.gelu(add("LayerNormalization", hidden, *norm, axis=-1, epsilon=1e-5))
        return add("Add", state, self.linear(f"{name}.ffn.3", hidden, _WIDTH, wide))

    def _reshaped(self, source: str, *shape: int) -> str:
        return self._add("Reshape", source, np.array(shape, np.int64))

    def _stacked(self, axis: int, *parts: str) -> str:
        axes = np.array([axis], np.int64)
        widened = {each: self._add("Unsqueeze", each, axes) for each in dict.fromkeys(parts)}
        return self._add("Concat", *(widened[each] for each in parts), axis=axis)

    def _unstacked(self, source: str, axis: int, count: int) -> list[str]:
        return [self._add("Gather", source, np.array(n, np.int64), axis=axis) for n in range(count)]
