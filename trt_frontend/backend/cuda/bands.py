"""Copy an image into pinned memory while the GPU, launched beforehand, fetches it band by band.

That hides the GPU's start and most of its fetch behind the copy. The kernel is in grey.cu.
"""

import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Stream, call, gpu
from trt_frontend.backend.cuda.graphs import Graph
from trt_frontend.backend.cuda.memory import StagedBuffer
from trt_frontend.backend.cuda.result_table import ResultTable

MARK_BYTES = 128
"""Each mark has a cache line of its own."""
PATIENCE_CYCLES = 2_000_000
"""About a millisecond. The GPU must not wait for ever: under a debugger, a launch waits for it."""

_BAND_BYTES = 32 << 10
MOST_BYTES = 1 << 19


def suits_bands(nbytes: int) -> bool:
    """Larger images go to several threads. Only x86 is sure to show a band before its mark."""
    return nbytes < MOST_BYTES and platform.machine() == "x86_64"


class BandedGraph:
    """For images of `nbytes`. `enqueue` is given this object, and must begin by fetching its bands.

    Create it with the context current.
    """

    def __init__(
        self, nbytes: int, stream: Stream, enqueue: Callable[["BandedGraph"], None]
    ) -> None:
        self.band_bytes, self.band_count = _BAND_BYTES, -(-nbytes // _BAND_BYTES)
        self._bands = [
            (slice(index * _BAND_BYTES, min((index + 1) * _BAND_BYTES, nbytes)), index * MARK_BYTES)
            for index in range(self.band_count)
        ]
        self._buffer = StagedBuffer((self.band_count + 1) * MARK_BYTES)
        self._marks, self._zeros = self._buffer.host.data, bytes(self._buffer.nbytes)
        self.marks = np.uint64(self._buffer.host_address)
        self._graph = Graph(stream, lambda: enqueue(self))
        self._stream, self._context = stream, gpu().context

    def run(
        self, source: memoryview, target: memoryview, results: ResultTable
    ) -> dict[str, NDArray[Any]] | None:
        """Launch, copy and wait. None means that the GPU gave up waiting for the copy."""
        marks = self._marks
        marks[:] = self._zeros
        call("cuCtxPushCurrent", self._context)
        try:
            call("cuGraphLaunch", self._graph.handle, self._stream.handle)
            # Unlike NumPy's, these copies keep the GIL, which could be long in coming back.
            for band, mark in self._bands:
                target[band] = source[band]
                marks[mark] = 1
            rows = results.rows(self._stream)
        finally:
            call("cuCtxPopCurrent")
        return None if marks[-MARK_BYTES] else rows
