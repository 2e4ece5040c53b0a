"""Restate what is valid in opset 17, but TensorRT 8.6's parser mishandles."""

import numpy as np
import onnx
from onnx import NodeProto

from trt_frontend.backend.onnx.graph import Graph, attribute

_NO_END = 2**31 - 1


def restate_for_older_parser(graph: Graph) -> bool:
    """Return whether the graph had to change."""
    restate = {"Shape": _sliced_shape, "InstanceNormalization": _plain_instance_norm}
    nodes = []
    for node in graph.nodes:
        nodes += restate[node.op_type](graph, node) if node.op_type in restate else [node]
    has_changed, graph.nodes = len(nodes) > len(graph.nodes), nodes
    return has_changed


def with_typed_outputs(content: bytes) -> bytes:
    """The parser refuses outputs with no stated type, as a graph that was cut has."""
    proto = onnx.load_model_from_string(content)
    untyped = [each for each in proto.graph.output if not each.type.tensor_type.elem_type]
    if not untyped:
        return content
    inferred = onnx.shape_inference.infer_shapes(proto).graph
    types = {n.name: n.type.tensor_type.elem_type for n in (*inferred.output, *inferred.value_info)}
    for output in untyped:
        output.type.tensor_type.elem_type = types[output.name] or onnx.TensorProto.FLOAT
    return bytes(proto.SerializeToString())


def _sliced_shape(graph: Graph, node: NodeProto) -> list[NodeProto]:
    """The parser ignores `start` and `end`."""
    limits = attribute(node, "start", 0), attribute(node, "end", _NO_END)
    if limits == (0, _NO_END):
        return [node]
    part, whole = node.output[0], graph.new_name(f"{node.output[0]}/whole")
    ends = (graph.add_constant(f"{part}/at", np.array([each], np.int64)) for each in limits)
    return [
        graph.new_node("Shape", [node.input[0]], whole),
        graph.new_node("Slice", [whole, *ends], part),
    ]


def _plain_instance_norm(graph: Graph, node: NodeProto) -> list[NodeProto]:
    """The parser would use a plugin that needs cuDNN, which engines are built without."""
    (x, scale, shift), y = node.input, node.output[0]
    if (gains := graph.constant(scale)) is None:
        return [node]
    epsilon = np.array(attribute(node, "epsilon", 1e-5), gains.dtype)
    floor, zeros, ones = (
        graph.add_constant(f"{y}/constant", each)
        for each in (epsilon, np.zeros_like(gains), np.ones_like(gains))
    )
    mean, centred, squares, variance, floored, deviation, unit = (
        graph.new_name(f"{y}/{step}") for step in range(7)
    )
    return [
        graph.new_node("GlobalAveragePool", [x], mean),
        graph.new_node("Sub", [x, mean], centred),
        graph.new_node("Mul", [centred, centred], squares),
        graph.new_node("GlobalAveragePool", [squares], variance),
        graph.new_node("Add", [variance, floor], floored),
        graph.new_node("Sqrt", [floored], deviation),
        graph.new_node("Div", [centred, deviation], unit),
        # This scales each channel, whatever the tensor's rank.
        graph.new_node("BatchNormalization", [unit, scale, shift, zeros, ones], y, epsilon=0.0),
    ]
