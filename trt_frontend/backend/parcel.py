"""A kernel's inputs of varying size, sent in one copy. Use with the context current."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.driver import call
from trt_frontend.backend.frames import _is_pinned as is_pinned
from trt_frontend.backend.memory import DeviceBuffer, StagedBuffer
from trt_frontend.backend.streams import Stream

_ALIGNMENT = 256
_FIRST_BYTES = 1 << 18
# From here on, a copy of its own from pinned memory beats staging.
_LARGE_BYTES = 1 << 17


class Parcel:
    """A header at the start of `buffer`, then the arrays that it points to.

    `buffer` is replaced when it is too small, and graphs that read it must then be captured anew.
    The stream must finish with one load before the next.
    """

    def __init__(self, header: struct.Struct, stream: Stream) -> None:
        self._header, self._stream = header, stream
        self._start = self._staged = _aligned(header.size)
        self._use(StagedBuffer(_FIRST_BYTES))

    def load(self, *arrays: NDArray[Any] | DeviceBuffer | None) -> list[int]:
        """Return where each will be on the GPU, as C-ordered rows; 0 for None."""
        sizes = [_aligned(each.nbytes) for each in arrays if isinstance(each, np.ndarray)]
        if self._start + sum(sizes) > self.buffer.nbytes:
            self._use(StagedBuffer(2 * (self._start + sum(sizes))))
        buffer, front, back, addresses = self.buffer, self._start, self.buffer.nbytes, []
        for array in arrays:
            if not isinstance(array, np.ndarray):
                addresses.append(array.address if array else 0)
            elif array.nbytes >= _LARGE_BYTES and array.flags.c_contiguous and is_pinned(array):
                back -= _aligned(array.nbytes)
                addresses.append(buffer.address + back)
                source = array.ctypes.data, array.nbytes
                call("cuMemcpyHtoDAsync", addresses[-1], *source, self._stream.handle)
            else:
                np.ndarray(array.shape, array.dtype, buffer.host, front)[...] = array
                addresses.append(buffer.address + front)
                front += _aligned(array.nbytes)
        self._staged = front
        return addresses

    def send(self, *header: object) -> None:
        self._header.pack_into(self.buffer.host.data, 0, *header)
        target, handle = self.buffer.address, self._stream.handle
        call("cuMemcpyHtoDAsync", target, self._host_address, self._staged, handle)

    def _use(self, buffer: StagedBuffer) -> None:
        self.buffer, self._host_address = buffer, buffer.host.ctypes.data


def _aligned(nbytes: int) -> int:
    return -(-nbytes // _ALIGNMENT) * _ALIGNMENT
