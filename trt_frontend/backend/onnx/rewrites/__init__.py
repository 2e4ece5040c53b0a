"""Restate valid ONNX graphs in the forms that TensorRT's parser reads."""

from collections.abc import Mapping

import numpy as np
from onnx import NodeProto

from trt_frontend.backend.onnx.graph import Graph, all_nodes, attribute, describe
from trt_frontend.backend.onnx.rewrites.integer_layers import restore_float_layers
from trt_frontend.backend.onnx.rewrites.older_parser import restate_for_older_parser
from trt_frontend.backend.onnx.rewrites.opset import lower_opset
from trt_frontend.errors import EngineError

LARGEST_TOP_K = 3840
_INTEGER_OPERATORS = (
    "ConvInteger", "DynamicQuantizeLinear", "DynamicQuantizeMatMul", "MatMulInteger",
    "MatMulIntegerToFloat", "QGemm", "QLinear",
)  # fmt: skip
_USE_FLOAT = "Use the float export; `trt-frontend build-engine --precision int8` quantises that"


def rewrite_for_tensorrt(
    content: bytes,
    shapes: Mapping[str, tuple[int, ...]] | None = None,
    *,
    reads_opset_18: bool = False,
) -> bytes:
    """Return a graph for TensorRT 8.6 and later: `content` itself, if that needs no change.

    `shapes` are the inputs' shapes, when the engine is for no others. `reads_opset_18` says that
    the parser is TensorRT 10's or later, so that a graph with no older form is not refused.
    Integer layers come back as float ones, which no longer round their inputs.
    """
    graph = Graph.load(content)
    if restore_float_layers(graph):
        content = graph.serialize()
        graph = Graph.load(content)
    for node in all_nodes(graph.nodes):
        if problem := _why_unsupported(graph, node):
            raise EngineError(f"TensorRT cannot run {describe(node)}: {problem}.")
    if reads_opset_18:
        return content
    has_changed = lower_opset(graph, shapes or {}), restate_for_older_parser(graph)
    return graph.serialize() if any(has_changed) else content


def _why_unsupported(graph: Graph, node: NodeProto) -> str | None:
    """Name what no TensorRT runs, with a better remedy than its parser gives."""
    if node.op_type.startswith(_INTEGER_OPERATORS):
        return f"it is quantised in a form that cannot be undone. {_USE_FLOAT}"
    if node.op_type == "QuantizeLinear" and len(node.input) > 2:
        zero = graph.constant(node.input[2])
        if zero is not None and (zero.dtype == np.uint8 or zero.any()):
            return f"its quantisation is unsigned or has a zero point. {_USE_FLOAT}"
    if node.op_type == "TopK":
        count = graph.constant(node.input[1]) if len(node.input) > 1 else attribute(node, "k")
        if count is not None and count > LARGEST_TOP_K:
            return (
                f"it selects more than {LARGEST_TOP_K} values. Export it with fewer, or without "
                "the selection"
            )
    return None
