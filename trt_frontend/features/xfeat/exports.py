"""Make the ONNX exports of XFeat alike: one set of outputs, and one name for equal weights."""

import contextlib
import dataclasses
import hashlib

import numpy as np
from onnx import NodeProto, ValueInfoProto

from trt_frontend.backend.models import Model
from trt_frontend.backend.models.weights_id import weights_id
from trt_frontend.backend.onnx.graph import Graph, replace_all
from trt_frontend.backend.onnx.rewrites import rewrite_for_tensorrt
from trt_frontend.errors import EngineError, ModelError
from trt_frontend.features.xfeat.graphs import LAYERS, Layers
from trt_frontend.features.xfeat.layout import DIMENSIONS, LOGITS

_RELIABILITY_LAYERS = 3
_STEPS_PER_OCTAVE = 32


def ending_at_heads(model: Model) -> Model | None:
    """Cut off whatever an export does after the network, from a transpose to the whole decoding.

    A decoder inside the graph knows no mask, and fixes the threshold and the number of keypoints.
    Return None if the three heads are not found.
    """
    content = model.content
    if b"DynamicQuantizeLinear" in content:
        with contextlib.suppress(EngineError):
            content = rewrite_for_tensorrt(content, reads_opset_18=True)
    graph = Graph.load(content)
    logits, reliability = (_projections(graph, channels) for channels in (LOGITS, 1))
    if len(logits) > 1 or len(reliability) != 1:
        return None
    layer: NodeProto | None = reliability[0]
    for _ in range(_RELIABILITY_LAYERS):
        layer = layer and _previous_convolution(graph, layer)
    if not layer or layer not in _projections(graph, DIMENSIONS):
        return None
    if not logits:
        raise ModelError(
            f"{model.name} lacks XFeat's keypoint head, as its semi-dense exports do. "
            "Use a sparse export, or the checkpoint."
        )
    sigmoid = graph.new_node("Sigmoid", [reliability[0].output[0]], graph.new_name("reliability"))
    graph.nodes.append(sigmoid)
    graph.outputs = [layer.output[0], logits[0].output[0], sigmoid.output[0]]
    replace_all(graph.proto.graph.output, (ValueInfoProto(name=name) for name in graph.outputs))
    return dataclasses.replace(model, content=graph.serialize())


def identity(model: Model) -> str:
    """Return 8 hex digits, which the checkpoint and its exports share.

    Each exporter rounds differently as it folds the batch norms, so the values themselves cannot be
    hashed. Their signs and each tensor's rough length survive that, and training changes them.
    """
    exact = weights_id(model)  # which also refuses damaged tensors
    graph, digests = Graph.load(model.content), []
    for node in graph.nodes:
        if node.op_type == "BatchNormalization":
            return exact
        for name in node.input[1:] if node.op_type == "Conv" else ():
            if (values := graph.constant(name)) is None:
                return exact
            length = np.linalg.norm(values.astype(np.float64)) + 1e-12
            step = np.rint(np.log2(length) * _STEPS_PER_OCTAVE) + 0.0
            digests.append(hashlib.sha256(np.signbit(values).tobytes() + step.tobytes()).digest())
    if not digests:
        return exact
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:8]


def read_layers(model: Model) -> Layers | None:
    """Find XFeat's convolutions by their shapes and depths. What lies between is not looked at."""
    graph, layers = Graph.load(model.content), {}
    names = {(layer.shape, layer.depth): name for name, layer in LAYERS.items()}
    depths: dict[str, int] = {}
    for node in graph.nodes:
        depth = max((depths.get(name, 0) for name in node.input), default=0)
        if node.op_type == "Conv":
            depth += 1
            kernel, bias = map(graph.constant, (*node.input, "")[1:3])
            if kernel is None or bias is None or (kernel.shape, depth) not in names:
                return None
            layers[names[kernel.shape, depth]] = kernel.astype(np.float32), bias.astype(np.float32)
        depths |= dict.fromkeys(node.output, depth)
    return layers if len(layers) == len(LAYERS) else None


def _projections(graph: Graph, channels: int) -> list[NodeProto]:
    """Return the 1x1 convolutions from 64 channels to `channels`."""

    def shape_of(name: str) -> tuple[int, ...]:
        while name not in graph.constants:  # it may be cast or dequantised first
            if not ((source := graph.producers.get(name)) and source.input):
                return ()
            name = source.input[0]
        return tuple(graph.constants[name].dims)

    convolutions = (node for node in graph.nodes if node.op_type == "Conv")
    return [
        node for node in convolutions if shape_of(node.input[1]) == (channels, DIMENSIONS, 1, 1)
    ]


def _previous_convolution(graph: Graph, node: NodeProto) -> NodeProto | None:
    source = graph.producers.get(node.input[0])
    while source and source.op_type != "Conv":
        source = graph.producers.get(source.input[0]) if source.input else None
    return source
