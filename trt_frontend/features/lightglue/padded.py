"""Restate a LightGlue graph, whoever exported it, as one that takes padding and ends early.

A CUDA graph has fixed sizes, so each image's keypoints are padded, and every softmax gets a bias
that hides the padding. The assignment is left to lightglue.cu: its products reach thousands, where
float16 steps by 2. The caller must check that the result answers as the model does.
"""

import numpy as np
from onnx import NodeProto, TensorProto, helper

from trt_frontend.backend.models import InputSpec, Model, Tensors
from trt_frontend.backend.onnx.cpu_network import cached_run
from trt_frontend.backend.onnx.graph import Graph, attribute, replace_all
from trt_frontend.features.lightglue.layout import PADDED_INPUTS, PADDED_OUTPUTS, InputLayout, Side

_REARRANGING = ("Cast", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def padded_graph(
    model: Model, inputs: InputLayout, probe: Tensors, counts: tuple[int, int]
) -> Model | None:
    """Return None if the graph, which must compute in float32, has no such form.

    `probe` has `counts` keypoints, by which an axis of theirs is told from any other.
    """
    graph = Graph.load(model.content)
    softmaxes = [node for node in graph.nodes if node.op_type == "Softmax"]
    factors, logits = _factors(graph), _matchabilities(graph)
    if not factors or len(logits) != 2:
        return None
    watched = [*factors, *logits, *(node.input[0] for node in softmaxes)]
    found = cached_run(Model(model.name, _giving(Graph.load(model.content), watched)), probe)
    shapes = {name: each.shape for name, each in found.items()}

    for node in softmaxes:
        shape = shapes[node.input[0]]
        axis = attribute(node, "axis", -1 if graph.opset >= 13 else 1) % len(shape)
        if shape[axis] not in counts:
            return None
        along = [-1 if each == axis else 1 for each in range(len(shape))]
        bias = _reshape(graph, PADDED_INPUTS[counts.index(shape[axis])].bias, along)
        hidden = graph.new_node("Add", [node.input[0], bias.output[0]], graph.new_name("hidden"))
        at = next(index for index, each in enumerate(graph.nodes) if each is node)
        graph.nodes[at:at] = bias, hidden
        node.input[0] = hidden.output[0]

    for count, outputs in zip(counts, PADDED_OUTPUTS, strict=True):
        for name, both in zip(outputs, (factors, logits), strict=True):
            own = [each for each in both if count in shapes[each]]
            if len(own) != 1:
                return None
            width = found[own[0]].size // count
            graph.nodes += _as_rows(graph, own[0], shapes[own[0]], count, width, name)

    fed = []
    for side, names in zip(inputs.sides, PADDED_INPUTS, strict=True):
        graph.nodes[:0] = _adapters(graph, side, names.positions, names.descriptors)
        for name, width in zip(names, (2, inputs.dimensions, 1), strict=True):
            fed.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, "count", width)))
    replace_all(graph.proto.graph.input, fed)
    return Model(model.name, _giving(graph, [name for each in PADDED_OUTPUTS for name in each]))


def _factors(graph: Graph) -> list[str]:
    """Return the two tensors whose product the assignment takes the log-softmax of."""
    node = next((each for each in graph.nodes if each.op_type == "LogSoftmax"), None)
    node = node and graph.producers.get(node.input[0])
    while node and node.op_type in _REARRANGING:
        node = graph.producers.get(node.input[0])
    is_product = node and node.op_type in ("MatMul", "Einsum") and len(node.input) == 2
    if not (node and is_product):
        return []
    transposes = (graph.producer(name, "Transpose") for name in node.input)
    return [
        each.input[0] if each else name for each, name in zip(transposes, node.input, strict=True)
    ]


def _matchabilities(graph: Graph) -> list[str]:
    """Return the results of the linear layers that have one output."""
    layers = (node for node in graph.nodes if node.op_type == "MatMul" and graph.is_layer(node))
    single = (node for node in layers if graph.constants[node.input[1]].dims[-1] == 1)
    biased = (graph.only_consumer(node.output[0], "Add") for node in single)
    return [node.output[0] for node in biased if node]


def _as_rows(
    graph: Graph, source: str, shape: tuple[int, ...], count: int, width: int, name: str
) -> list[NodeProto]:
    """Make 1 x keypoints x `width` of it."""
    if shape == (1, count, width):
        return [graph.new_node("Identity", [source], name)]
    order = sorted(range(len(shape)), key=lambda axis: shape[axis] != count)
    turned = graph.new_node("Transpose", [source], graph.new_name("turned"), perm=order)
    return [turned, _reshape(graph, turned.output[0], [1, -1, width], name)]


def _adapters(graph: Graph, side: Side, positions: str, descriptors: str) -> list[NodeProto]:
    """Make the model's own inputs of ours."""

    def convert(source: str, spec: InputSpec) -> list[NodeProto]:
        steps = [] if len(spec.shape) == 3 else [_reshape(graph, source, [-1, spec.shape[-1]])]
        source = steps[0].output[0] if steps else source
        if spec.dtype == np.float32:
            return [*steps, graph.new_node("Identity", [source], spec.name)]
        kind = helper.np_dtype_to_tensor_dtype(spec.dtype)
        return [*steps, graph.new_node("Cast", [source], spec.name, to=kind)]

    nodes = convert(descriptors, side.descriptors)
    if side.size:  # positions from -1 to 1 are pixels of a 2x2 image, less 1
        size = np.full((1, 2)[-len(side.size.shape) :], 2, side.size.dtype)
        one = graph.add_constant("one", np.array(1, np.float32))
        nodes.append(graph.new_node("Identity", [graph.add_constant("size", size)], side.size.name))
        nodes.append(graph.new_node("Add", [positions, one], graph.new_name("pixels")))
        positions = nodes[-1].output[0]
    return nodes + convert(positions, side.keypoints)


def _reshape(graph: Graph, source: str, shape: list[int], name: str = "") -> NodeProto:
    sizes = graph.add_constant("shape", np.array(shape, np.int64))
    return graph.new_node("Reshape", [source, sizes], name or graph.new_name("reshaped"))


def _giving(graph: Graph, names: list[str]) -> bytes:
    graph.outputs = list(dict.fromkeys(names))
    outputs = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in graph.outputs)
    replace_all(graph.proto.graph.output, outputs)
    del graph.proto.graph.value_info[:]
    return graph.serialize()
