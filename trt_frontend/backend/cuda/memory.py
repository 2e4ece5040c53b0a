"""GPU and pinned host memory. Each buffer is freed when its last reference goes.

Create and use them with the context current.
"""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from trt_frontend.backend.cuda.driver import Stream, call, release_with

_DEVICE_MAP = 2  # CU_MEMHOSTALLOC_DEVICEMAP


class DeviceBuffer:
    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.address = int(call("cuMemAlloc", max(nbytes, 1)))
        release_with(self, call, "cuMemFree", self.address)

    @classmethod
    def holding(cls, array: NDArray[Any], stream: Stream) -> "DeviceBuffer":
        buffer = cls(array.nbytes)
        buffer.write(array, stream)
        return buffer

    def at(self, offset: int) -> np.uint64:
        """Return a pointer into the buffer, as a kernel argument."""
        return np.uint64(self.address + offset)

    def clear(self, stream: Stream) -> None:
        call("cuMemsetD8Async", self.address, 0, self.nbytes, stream.handle)

    def write(self, array: NDArray[Any], stream: Stream) -> None:
        """Copy from the host and wait. Too slow for a stage that runs in a graph."""
        data = np.ascontiguousarray(array)
        if data.nbytes > self.nbytes:
            raise ValueError(f"{data.nbytes} bytes do not fit a buffer of {self.nbytes}")
        call("cuMemcpyHtoDAsync", self.address, data.ctypes.data, data.nbytes, stream.handle)
        stream.synchronize()

    def read(self, dtype: DTypeLike, stream: Stream) -> NDArray[Any]:
        """Copy to the host and wait. Too slow for a stage that runs in a graph."""
        data = np.empty(self.nbytes, np.uint8)
        call("cuMemcpyDtoHAsync", data.ctypes.data, self.address, self.nbytes, stream.handle)
        stream.synchronize()
        return data.view(dtype)


class StagedBuffer(DeviceBuffer):
    """A device buffer with a pinned twin, `host`, for copies that do not block.

    Kernels can also read the twin itself, across the bus, at `host_address`.
    """

    def __init__(self, nbytes: int) -> None:
        super().__init__(nbytes)
        self._pinned = int(call("cuMemHostAlloc", max(nbytes, 1), _DEVICE_MAP))
        self.host_address = int(call("cuMemHostGetDevicePointer", self._pinned, 0))
        memory: Any = (ctypes.c_uint8 * nbytes).from_address(self._pinned)
        # Tied to the memory, not to this object, so that no view can outlive it.
        release_with(memory, call, "cuMemFreeHost", self._pinned)
        self.host: NDArray[np.uint8] = np.frombuffer(memory, np.uint8)
        self.host[:] = 0
        self.host_bytes = self.host.data

    def upload(self, stream: Stream) -> None:
        call("cuMemcpyHtoDAsync", self.address, self._pinned, self.nbytes, stream.handle)
