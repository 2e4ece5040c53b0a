"""Load and run TensorRT plans. Use with the context current.

A packed tensor has the layout that TensorRT's FP16 convolutions use themselves, which saves a pass
over it: float16 with channels last, padded to a multiple of 8. Its shape still reads 1xCxHxW.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Stream, call, gpu, release_with
from trt_frontend.backend.cuda.kernels import padded_channels
from trt_frontend.backend.cuda.memory import DeviceBuffer
from trt_frontend.backend.models import REEXPORT, InputSpec, Model, Shape, Tensors, describe_shapes
from trt_frontend.backend.trt import tensorrt_versions as versions
from trt_frontend.backend.trt.tensorrt_library import failure, logger
from trt_frontend.errors import EngineError

_DTYPES = {
    "FLOAT": "f4", "HALF": "f2", "INT8": "i1", "UINT8": "u1", "INT32": "i4", "INT64": "i8",
    "BOOL": "?",
}  # fmt: skip
_FIRST_GUESS_BYTES = 1 << 16


@dataclass
class DeviceTensor:
    """If its size depends on the data, each run changes `shape` and may change `buffer`."""

    buffer: DeviceBuffer
    dtype: np.dtype[Any]
    shape: Shape
    is_packed: bool = False

    @property
    def nbytes(self) -> int:
        stored = _packed_shape(self.shape) if self.is_packed else self.shape
        return math.prod(stored) * self.dtype.itemsize

    def make_room(self, nbytes: int) -> int:
        if nbytes > self.buffer.nbytes:
            self.buffer = DeviceBuffer(2 * nbytes)
        return self.buffer.address

    def set_shape(self, dims: Any) -> None:
        self.shape = tuple(dims)

    def read(self, stream: Stream) -> NDArray[Any]:
        values = np.empty(self.nbytes // self.dtype.itemsize, self.dtype)
        target = values.ctypes.data
        call("cuMemcpyDtoHAsync", target, self.buffer.address, values.nbytes, stream.handle)
        stream.synchronize()
        return unpack(values, self.shape) if self.is_packed else values.reshape(self.shape)

    def write(self, array: NDArray[Any], stream: Stream) -> None:
        values = pack(array) if self.is_packed else array.astype(self.dtype, copy=False)
        self.buffer.write(values, stream)


class _Deserialized:
    """A deserialised plan. TensorRT's objects must go in reverse order, inside our context."""

    def __init__(self, plan: Model, dla_core: int) -> None:
        self.objects = [versions.module().Runtime(logger())]
        release_with(self, self.objects.clear)  # a list releases its last item first
        if dla_core >= 0:
            self.objects[0].DLA_core = dla_core
        self.objects.append(self.objects[0].deserialize_cuda_engine(plan.content))
        if self.engine is None:
            raise failure(
                f"{plan.name} does not load in {versions.describe()} on the {gpu().name}",
                "An engine runs only with the TensorRT, GPU model and plugins "
                f"(`plugin_libraries`) that built it. {REEXPORT}",
            )
        if versions.has_implicit_batch(self.engine):
            raise EngineError(f"{plan.name} is an implicit-batch engine. {REEXPORT}")

    @property
    def engine(self) -> Any:
        return self.objects[1]


class Engine:
    """A plan that loads. `verdict` says how its answers were checked."""

    device = "cuda"

    def __init__(self, plan: Model, dla_core: int = -1) -> None:
        self.plan, self._dla_core = plan, dla_core
        self.precision, self.is_verified, self.verdict = "ready", False, "unverified"
        self.inputs: list[InputSpec] = []
        self.dtypes: dict[str, np.dtype[Any]] = {}
        self._unused = [_Deserialized(plan, dla_core)]
        engine, trt = self._unused[0].engine, versions.module()
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            kind, layout = engine.get_tensor_dtype(name).name, engine.get_tensor_format(name).name
            on_device = engine.get_tensor_location(name) == trt.TensorLocation.DEVICE
            expected = "HWC8" if name in plan.packed else "LINEAR"
            if kind not in _DTYPES or layout != expected or not on_device:
                raise EngineError(
                    f"the tensor {name!r} of {plan.name} is {kind} in format {layout}; only linear "
                    f"device tensors of {', '.join(_DTYPES)} are supported. {REEXPORT}"
                )
            self.dtypes[name] = np.dtype(_DTYPES[kind])
            if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT:
                shape = tuple(engine.get_tensor_shape(name))
                ranges = engine.get_tensor_profile_shape(name, 0) if -1 in shape else [shape] * 3
                smallest, usual, largest = map(tuple, ranges)
                limits = smallest, usual, largest
                self.inputs.append(InputSpec(name, self.dtypes[name], shape, limits))
        self.scratch = DeviceBuffer(versions.scratch_bytes(engine))

    @property
    def description(self) -> str:
        return f"{versions.describe()} on {gpu().name}; {self.precision} engine, {self.verdict}"

    def bind(self, shapes: Mapping[str, Shape], stream: Stream) -> Binding:
        """Prepare to run on inputs of these shapes. Bindings of one engine must not run at once.

        A captured graph depends on its execution context's shapes, and 8.6 allows a profile only
        one context. So each binding loads the plan again, and they share the scratch memory.
        """
        loaded = self._unused.pop() if self._unused else _Deserialized(self.plan, self._dla_core)
        return Binding(self, loaded, shapes, stream)

    def run(self, inputs: Tensors) -> Tensors:
        """Run once from host arrays to host arrays. For checks, not for frames."""
        with gpu():
            stream = Stream()
            binding = self.bind({name: array.shape for name, array in inputs.items()}, stream)
            for name, tensor in binding.inputs.items():
                tensor.write(inputs[name], stream)
            binding.enqueue()
            return {name: tensor.read(stream) for name, tensor in binding.outputs.items()}


class Binding:
    """An engine with buffers for one set of shapes, warmed up and so ready for graph capture."""

    def __init__(
        self, engine: Engine, loaded: _Deserialized, shapes: Mapping[str, Shape], stream: Stream
    ) -> None:
        self._loaded, self._stream, self._name = loaded, stream, engine.plan.name
        context = versions.create_context(loaded.engine, engine.scratch)
        if context is None:
            raise failure(f"{self._name} cannot be prepared to run")
        loaded.objects += engine.scratch, context  # its memory must outlive it

        self.inputs: dict[str, DeviceTensor] = {}
        self.outputs: dict[str, DeviceTensor] = {}
        for name, dtype in engine.dtypes.items():
            tensor = DeviceTensor(DeviceBuffer(0), dtype, (), name in engine.plan.packed)
            (self.inputs if name in shapes else self.outputs)[name] = tensor
        self._allocators: dict[str, Any] = {}
        self._has_failed = False
        self.resize(shapes)
        self.enqueue()
        stream.synchronize()

    def resize(self, shapes: Mapping[str, Shape]) -> None:
        """Take inputs of other shapes, which voids any captured graph. Buffers only grow."""
        context = self._loaded.objects[-1]
        if not all(context.set_input_shape(name, shape) for name, shape in shapes.items()):
            raise failure(f"{self._name} does not accept {describe_shapes(shapes)}")
        for name, tensor in (self.inputs | self.outputs).items():
            if name in self._allocators:
                continue
            dims = context.get_tensor_shape(name)
            if dims.__len__() < 0:  # TensorRT's mark for "failed", on which len() raises
                raise failure(f"{self._name} cannot run on {describe_shapes(shapes)}")
            tensor.set_shape(dims)
            depends_on_data = -1 in tensor.shape
            nbytes = _FIRST_GUESS_BYTES if depends_on_data else tensor.nbytes
            if nbytes > tensor.buffer.nbytes:
                tensor.buffer = DeviceBuffer(nbytes)
                tensor.buffer.clear(self._stream)
            if depends_on_data:
                allocator = versions.output_allocator(tensor.make_room, tensor.set_shape)
                self._allocators[name] = allocator
                accepted = context.set_output_allocator(name, allocator)
            else:
                accepted = context.set_tensor_address(name, tensor.buffer.address)
            if not accepted:
                raise failure(f"{self._name} refuses a buffer for {name!r}")

    def enqueue(self) -> None:
        run, stream = self._loaded.objects[-1].execute_async_v3, int(self._stream.handle)
        # A failed graph capture leaves an error behind, which the next run reports and clears.
        retry, self._has_failed = self._has_failed, False
        if not (run(stream) or (retry and run(stream))):
            self._has_failed = True
            raise failure(f"{self._name} failed to run")


def _packed_shape(shape: Shape) -> Shape:
    batch, channels, height, width = shape
    return batch, height, width, padded_channels(channels)


def pack(array: NDArray[Any]) -> NDArray[Any]:
    stored = np.zeros(_packed_shape(array.shape), np.float16)
    stored[..., : array.shape[1]] = array.transpose(0, 2, 3, 1)
    return stored


def unpack(stored: NDArray[Any], shape: Shape) -> NDArray[Any]:
    return stored.reshape(_packed_shape(shape))[..., : shape[1]].transpose(0, 3, 1, 2)
