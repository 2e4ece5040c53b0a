"""CUDA graphs: work that is captured once and then replayed. Use with the context current."""

import functools
import logging
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Stream, bindings, call, release_with
from trt_frontend.backend.cuda.frames import pinned_address
from trt_frontend.backend.cuda.memory import DeviceBuffer, StagedBuffer
from trt_frontend.errors import CudaError, EngineError

Replay = Callable[[], None]

_ALIGNMENT = 256
_FIRST_BYTES = 1 << 18
# From here on, a copy of its own from pinned memory beats staging.
_LARGE_BYTES = 1 << 17

_log = logging.getLogger(__name__)


class Graph:
    """The work that `enqueue` puts on a stream, replayed by one launch.

    Arguments and addresses are frozen: whoever holds the graph must keep its buffers alive.
    """

    def __init__(self, stream: Stream, enqueue: Callable[[], None]) -> None:
        # In the stricter modes, a garbage collection that frees a buffer would void the capture.
        mode = bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        call("cuStreamBeginCapture", stream.handle, mode)
        try:
            enqueue()
        except BaseException:
            status, partial = bindings().cuStreamEndCapture(stream.handle)
            if not status:
                call("cuGraphDestroy", partial)
            raise
        graph = call("cuStreamEndCapture", stream.handle)
        try:
            self.handle = call("cuGraphInstantiate", graph, 0)
        finally:
            call("cuGraphDestroy", graph)
        release_with(self, call, "cuGraphExecDestroy", self.handle)

    def launch(self, stream: Stream) -> None:
        call("cuGraphLaunch", self.handle, stream.handle)


def capture_graph(stream: Stream, enqueue: Callable[[], None]) -> Replay:
    """Capture work in a CUDA graph and return its launch; or `enqueue`, if it cannot be captured.

    An engine cannot be if it waits for the GPU midway, as ONNX's NonMaxSuppression makes it do.
    """
    try:
        return functools.partial(Graph(stream, enqueue).launch, stream)
    except (CudaError, EngineError) as error:
        _log.info("running without a CUDA graph, which is a little slower: %s", error)
    return enqueue


class StagedLaunch:
    """Inputs of varying size, sent in one copy: a header, then the arrays that it points to.

    `enqueue` launches the kernels that read them, given the header on the GPU. It is captured anew
    whenever the buffer grows for a larger load, and must keep what it launches on alive.
    """

    def __init__(
        self, header: struct.Struct, stream: Stream, enqueue: Callable[[DeviceBuffer], None]
    ) -> None:
        self._header, self._stream, self._enqueue = header, stream, enqueue
        self._start = self._staged = _aligned(header.size)
        self._use(StagedBuffer(_FIRST_BYTES))

    def load(self, *arrays: NDArray[Any] | DeviceBuffer | None) -> list[int]:
        """Return where each will be on the GPU, as C-ordered rows; 0 for None."""
        sizes = [_aligned(each.nbytes) for each in arrays if isinstance(each, np.ndarray)]
        if self._start + sum(sizes) > self._buffer.nbytes:
            self._use(StagedBuffer(2 * (self._start + sum(sizes))))
        buffer, front, back, addresses = self._buffer, self._start, self._buffer.nbytes, []
        for array in arrays:
            if not isinstance(array, np.ndarray):
                addresses.append(array.address if array else 0)
            elif array.nbytes >= _LARGE_BYTES and pinned_address(array):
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

    def run(self, *header: object) -> None:
        """Send the last load under this header, and wait for the kernels."""
        buffer, stream = self._buffer, self._stream
        self._header.pack_into(buffer.host.data, 0, *header)
        call("cuMemcpyHtoDAsync", buffer.address, self._host_address, self._staged, stream.handle)
        self._graph.launch(stream)
        stream.synchronize()

    def _use(self, buffer: StagedBuffer) -> None:
        self._graph = Graph(self._stream, lambda: self._enqueue(buffer))
        self._buffer, self._host_address = buffer, buffer.host.ctypes.data


def _aligned(nbytes: int) -> int:
    return -(-nbytes // _ALIGNMENT) * _ALIGNMENT
