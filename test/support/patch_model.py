"""A detector with a known answer: a red 32 px cell is a person, and a blue one a chair."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIDE, CELL = 320, 32
RED, BLUE = (0, 0, 255), (255, 0, 0)


def write_patch_model(path, batch=1):
    weights = np.zeros((6, 3, CELL, CELL), np.float32)
    weights[4:] = np.array([[0.9, -0.9, 0], [0, -0.8, 0.8]])[:, :, None, None] / CELL**2
    y, x = np.indices((SIDE // CELL,) * 2).reshape(2, -1)
    cells = np.zeros((1, 6, len(x)), np.float32)
    cells[0, :2], cells[0, 2:4] = (np.array([x, y]) + 0.5) * CELL, CELL
    constants = {"weights": weights, "cells": cells, "shape": np.array([0, 6, -1])}
    nodes = [
        helper.make_node("Conv", ["image", "weights"], ["colours"], strides=[CELL, CELL]),
        helper.make_node("Relu", ["colours"], ["scores"]),
        helper.make_node("Reshape", ["scores", "shape"], ["table"]),
        helper.make_node("Add", ["table", "cells"], ["output"]),
    ]
    graph = helper.make_graph(
        nodes,
        "patches",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [batch, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [batch, 6, len(x)])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(model, {"task": "detect", "names": "{0: 'person', 1: 'chair'}"})
    onnx.save(model, path)
    return path


def with_patch(image, box, colour=RED):
    """Tint a box of a grey image. Its texture stays, so extractors find corners in it."""
    left, top, right, bottom = np.rint(box).astype(int)
    painted = np.dstack([image] * 3) if image.ndim == 2 else image.copy()
    area = painted[top:bottom, left:right]
    area[:] = np.where(np.array(colour) > 0, 255, area // 2)
    return painted
