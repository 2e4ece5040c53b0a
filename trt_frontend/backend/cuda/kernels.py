"""Load and launch the kernels of a .cu file. Use with the context current."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.compiler import compile_source
from trt_frontend.backend.cuda.driver import Stream, bindings, call, gpu, release_with
from trt_frontend.backend.cuda.memory import DeviceBuffer

Argument = DeviceBuffer | int | float | np.generic | NDArray[Any]
"""A pointer, a 32-bit `int` or `float`, a NumPy scalar, or an array passed as a struct."""

PIXEL_BLOCK = (32, 8)


def pixel_grid(width: int, height: int) -> tuple[int, int]:
    """Return the grid of `PIXEL_BLOCK`s that gives every pixel a thread."""
    return -(-width // PIXEL_BLOCK[0]), -(-height // PIXEL_BLOCK[1])


def defines_of(values: Mapping[str, Any]) -> dict[str, str]:
    """Return the public constants among these that are numbers, for kernels."""
    return {
        name: repr(value)
        for name, value in values.items()
        if name.isupper() and name[0] != "_" and isinstance(value, int | float)
    }


def padded_channels(channels: int) -> int:
    return -(-channels // 8) * 8


def map_layout(
    channels: int, height: int, width: int, channels_last: bool, is_packed: bool = False
) -> NDArray[np.int32]:
    """Return tensor.cuh's `MapLayout`."""
    pixel = padded_channels(channels) if is_packed else channels
    by_pixel = channels_last or is_packed
    strides = (1, width * pixel, pixel) if by_pixel else (height * width, width, 1)
    return np.array([channels, height, width, *strides], np.int32)


class _Module:
    def __init__(self, binary: bytes) -> None:
        self.handle = call("cuModuleLoadData", binary)
        release_with(self, call, "cuModuleUnload", self.handle)


class Kernels:
    def __init__(self, source: Path, stream: Stream, **defines: int | str) -> None:
        binary = compile_source(source, gpu().architecture, defines)
        self._stream = stream
        self._module = _Module(binary)

    def on(self, stream: Stream) -> "Kernels":
        """Return the same kernels, to be launched on another stream."""
        twin = copy.copy(self)
        twin._stream = stream
        return twin

    def launch(
        self,
        name: str,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        *arguments: Argument,
        shared_bytes: int = 0,
    ) -> None:
        function = call("cuModuleGetFunction", self._module.handle, name.encode())
        values = [_as_array(argument) for argument in arguments]
        pointers = np.array([value.ctypes.data for value in values], np.uint64)
        sizes = (*grid, 1, 1)[:3] + (*block, 1, 1)[:3] + (shared_bytes,)
        if shared_bytes:
            limit = bindings().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call("cuFuncSetAttribute", function, limit, shared_bytes)
        call("cuLaunchKernel", function, *sizes, self._stream.handle, pointers.ctypes.data, 0)


def _as_array(argument: Argument) -> NDArray[Any]:
    if isinstance(argument, DeviceBuffer):
        return np.array(argument.at(0))
    if isinstance(argument, np.generic | np.ndarray):
        return np.array(argument)
    return np.array(argument, np.int32 if isinstance(argument, int) else np.float32)
