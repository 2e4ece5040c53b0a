"""The forms in which LightGlue is exported."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trt_frontend.features.lightglue.network import LightGlueNetwork
from trt_frontend.features.lightglue.parameters import LightGlueParameters


def write_export(path, change, **options):
    proto = onnx.load_from_string(LightGlueNetwork.read(LightGlueParameters(**options)).content)
    del proto.graph.value_info[:]
    change(proto.graph)
    onnx.save(proto, path)
    return path


def reordered(graph):
    graph.input.reverse()
    graph.output.reverse()


def takes_sizes(graph):
    graph.initializer.append(numpy_helper.from_array(np.array(2, np.float32), "two"))
    for side, keypoints in enumerate(list(graph.input)[:2]):
        size, half, most, centred = (f"{name}{side}" for name in ("size", "half", "most", "moved"))
        nodes = [
            helper.make_node("Div", [size, "two"], [half]),
            helper.make_node("ReduceMax", [half], [most]),
            helper.make_node("Sub", [f"pixels{side}", half], [centred]),
            helper.make_node("Div", [centred, most], [keypoints.name]),
        ]
        for node in reversed(nodes):
            graph.node.insert(0, node)
        keypoints.name = f"pixels{side}"
        graph.input.append(helper.make_tensor_value_info(size, onnx.TensorProto.FLOAT, [2]))


def index_for_each_keypoint(graph, axis=2):
    """For our own graph, which ends at the matrix."""
    matrix = graph.output.pop().name
    graph.node.extend(
        [
            helper.make_node("ArgMax", [matrix], ["matches0"], axis=axis, keepdims=0),
            helper.make_node("ReduceMax", [matrix], ["highest"], axes=[axis], keepdims=0),
            helper.make_node("Exp", ["highest"], ["mscores0"]),
        ]
    )
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in ("matches0", "mscores0"))


def fixed(count):
    def change(graph):
        for each in graph.input:
            each.type.tensor_type.shape.dim[1].dim_value = count

    return change


def scales_by_extent(graph):
    """It looks at all of an image's positions at once, and so would see any padding."""
    keypoints = graph.input[0]
    highest = helper.make_node("ReduceMax", ["pixels"], ["most"], axes=[1])
    lowest = helper.make_node("ReduceMin", ["pixels"], ["least"], axes=[1])
    extent = helper.make_node("Sub", ["most", "least"], ["extent"])
    for node in (
        helper.make_node("Div", ["pixels", "extent"], [keypoints.name]),
        extent,
        lowest,
        highest,
    ):
        graph.node.insert(0, node)
    keypoints.name = "pixels"
