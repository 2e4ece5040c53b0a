"""The forms in which XFeat is exported, made from one backbone."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_export(source, path, *changes):
    """`source` takes Bx3xHxW and standardises it. Each change edits its graph."""
    model = onnx.load(source)
    del model.graph.value_info[:]
    for change in changes:
        change(model.graph)
    onnx.save(model, path)
    return path


def _set_outputs(graph, names):
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)


def _constant(graph, name, values):
    graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    return name


def _new_input(graph, op_type, dtype, shape, *constants, **attributes):
    name = graph.input[0].name
    graph.node.insert(0, helper.make_node(op_type, [f"{name}_", *constants], [name], **attributes))
    graph.input[0].CopyFrom(helper.make_tensor_value_info(f"{name}_", dtype, shape))


def fixed(width, height, batch=1):
    def change(graph):
        _new_input(graph, "Identity", TensorProto.FLOAT, (batch, 3, height, width))

    return change


def channels_last(graph):
    """With the outputs in another order, and under each other's names."""
    _new_input(graph, "Transpose", TensorProto.FLOAT, (1, "h", "w", 3), perm=[0, 3, 1, 2])
    names = ["keypoints", "feats", "heatmap"]
    for output, name in zip(graph.output, names, strict=True):
        graph.node.append(helper.make_node("Transpose", [output.name], [name], perm=[0, 2, 3, 1]))
    _set_outputs(graph, names[::-1])


def grey_bytes(graph):
    _new_input(graph, "Cast", TensorProto.UINT8, (1, 1, "h", "w"), to=TensorProto.FLOAT)


def divides_by_255(graph):
    white = _constant(graph, "white", np.float32(255))
    _new_input(graph, "Div", TensorProto.FLOAT, (1, 3, "h", "w"), white)


def unstandardised(graph):
    (node,) = (each for each in graph.node if each.op_type == "InstanceNormalization")
    node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))


def decodes(graph):
    """Its outputs are lists whose length depends on the image, and none of the maps."""
    descriptors, _, reliability = (each.name for each in graph.output)
    half, rows = _constant(graph, "half", np.float32(0.5)), _constant(graph, "rows", [-1, 64])
    graph.node.extend(
        [
            helper.make_node("Greater", [reliability, half], ["is_kept"]),
            helper.make_node("NonZero", ["is_kept"], ["keypoints"]),
            helper.make_node("Reshape", [descriptors, rows], ["listed"]),
        ]
    )
    _set_outputs(graph, ["keypoints", "listed"])


def semi_dense(graph):
    """It has no use for the keypoint head."""
    logits = graph.output.pop(1).name
    graph.node.remove(next(node for node in graph.node if logits in node.output))


def hides_its_heads(graph):
    """A further layer, as in a fork, so that only the outputs say what is what."""
    kernel = _constant(graph, "extra", np.ones((1, 64, 1, 1), np.float32))
    graph.node.append(helper.make_node("Conv", [graph.output[0].name, kernel], ["unused"]))


def leaky(graph):
    """A fork with XFeat's convolutions, and another activation after the first."""
    node = next(each for each in graph.node if each.op_type == "Relu")
    node.CopyFrom(helper.make_node("LeakyRelu", node.input, node.output, alpha=0.1))
