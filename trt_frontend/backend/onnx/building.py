"""Write an ONNX graph, one operator at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

# The newest that TensorRT 8.6 reads, whichever onnx release writes the file.
_OPSET, _IR_VERSION = 17, 8

Dimensions = Sequence[int | str]


class GraphBuilder:
    """Tensors go by name. Equal calls give equal bytes, since engines are cached by content."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, op_type: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Add an operator, and return its result. An array among the inputs becomes a constant."""
        name = f"{op_type}_{len(self._nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._nodes.append(helper.make_node(op_type, names, [name], name, **attributes))
        return name

    def linear(self, source: str, weight: NDArray[Any], bias: NDArray[Any]) -> str:
        """`weight` has a row for each output, as in PyTorch."""
        return self.add("Add", self.add("MatMul", source, weight.T), bias)

    def gelu(self, source: str) -> str:
        """The exact form, for which opset 17 has no operator."""
        root_two, one, half = (np.array(each, np.float32) for each in (2**0.5, 1, 0.5))
        gate = self.add("Add", self.add("Erf", self.add("Div", source, root_two)), one)
        return self.add("Mul", self.add("Mul", source, gate), half)

    def serialize(
        self,
        title: str,
        inputs: Mapping[str, Dimensions],
        outputs: Mapping[str, tuple[str, Dimensions]],
    ) -> bytes:
        """`outputs` give a result and its shape for each name. All of both are float32."""
        ends = [helper.make_node("Identity", [outputs[name][0]], [name], name) for name in outputs]
        taken, given = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, each[name]) for name in each]
            for each in (inputs, {name: shape for name, (_, shape) in outputs.items()})
        )
        model = helper.make_model(
            helper.make_graph(self._nodes + ends, title, taken, given, self._constants),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
            producer_name="trt_frontend",
        )
        return bytes(model.SerializeToString(deterministic=True))

    def _constant(self, values: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(values, f"constant_{len(self._constants)}"))
        return str(self._constants[-1].name)
