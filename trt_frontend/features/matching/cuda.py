"""Matching on the GPU: the buffers and launches around matching.cu."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.driver import gpu
from trt_frontend.backend.kernels import Kernels
from trt_frontend.backend.memory import DeviceBuffer
from trt_frontend.backend.parcel import Parcel
from trt_frontend.backend.result_table import POINTERS, ResultTable
from trt_frontend.backend.streams import Graph, Stream
from trt_frontend.features.matching.query import DescriptorSet, Nearest, Query

SOURCE = Path(__file__).with_name("matching.cu")
METRICS: dict[np.dtype[Any], str] = {
    np.dtype(np.uint8): "bits",
    np.dtype(np.int8): "int8",
    np.dtype(np.float16): "float16",
    np.dtype(np.float32): "float32",
}

_THREADS = 256
_TILE_GRID = 16, 16
_CHUNK_BYTES = 16
_SMALLEST_CAPACITY = 2048
_KEY_BYTES = 8
_JOB = struct.Struct(f"4Q{POINTERS.size}s4i3f")


class CudaMatcher:
    """Buffers grow to the largest sets seen, and are then reused."""

    def __init__(self) -> None:
        with gpu():
            self._stream = Stream()
            self._kernels = Kernels(SOURCE, self._stream)
            self._parcel = Parcel(_JOB, self._stream)
            self._allocate(_SMALLEST_CAPACITY)

    def hold(self, descriptors: DescriptorSet) -> DescriptorSet:
        with gpu():
            copy = DeviceBuffer.holding(_in_chunks(descriptors.values), self._stream)
        return descriptors._replace(on_gpu=copy)

    def search(self, query: Query) -> Nearest:
        first, second, regions = query.first, query.second, query.regions
        sizes = len(first.values), len(second.values)
        chunks = -(-first.values.shape[1] * first.values.itemsize // _CHUNK_BYTES)
        with gpu():
            if max(sizes) > self._capacity:
                self._allocate(1 << (max(sizes) - 1).bit_length())
            pointers = self._parcel.load(
                first.on_gpu or _in_chunks(first.values),
                second.on_gpu or _in_chunks(second.values),
                regions.rectangles.astype(np.float32, copy=False) if regions else None,
                regions.positions.astype(np.float32, copy=False) if regions else None,
            )
            tests = query.mutual, query.ratio, query.max_distance, query.scale
            self._parcel.send(*pointers, self._results.begin(), *sizes, chunks, *tests)
            self._graph(METRICS[first.values.dtype]).launch(self._stream)
            self._stream.synchronize()
        rows = self._results.rows()
        return rows["nearest"], rows["distances"]

    def _allocate(self, capacity: int) -> None:
        self._keys = DeviceBuffer(3 * capacity * _KEY_BYTES)
        columns = {"nearest": (np.int32, ()), "distances": (np.float32, ())}
        self._results = ResultTable(capacity, columns)
        self._graphs: dict[tuple[str, int], Graph] = {}
        self._capacity = capacity

    def _graph(self, metric: str) -> Graph:
        job = self._parcel.buffer
        if (graph := self._graphs.get((metric, job.address))) is None:
            launch, tables = self._kernels.launch, (self._keys, self._capacity)

            def enqueue() -> None:
                self._keys.clear(self._stream)
                launch(f"compare_{metric}", _TILE_GRID, (_THREADS,), job, *tables)
                grid = (self._capacity // _THREADS,)
                launch("decide", grid, (_THREADS,), job, *tables, int(metric == "bits"))

            graph = self._graphs[metric, job.address] = Graph(self._stream, enqueue)
        return graph


def _in_chunks(values: NDArray[Any]) -> NDArray[Any]:
    """Pad rows with zeros to what the kernel loads at once, which changes no distance."""
    missing = -values.shape[1] % (_CHUNK_BYTES // values.itemsize)
    return np.pad(values, ((0, 0), (0, missing))) if missing else values
