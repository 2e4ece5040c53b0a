"""Work whose inputs and results vary, as one graph launch. Use it with the context current."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Stream
from trt_frontend.backend.cuda.graphs import Graph
from trt_frontend.backend.cuda.kernels import Argument, Kernels
from trt_frontend.backend.cuda.memory import StagedBuffer

SOURCE = Path(__file__).with_name("jobs.cu")

Layout = TypeVar("Layout")

_EXTENTS = struct.Struct("4i")
_ALIGNMENT = 128
_HEADER, _ARRAYS = 128, 6144  # where they start
_MOST_GRAPHS = 64


class Stage(NamedTuple):
    """A kernel. It gets the job's header, or the one at `header`, and then its `arguments`."""

    kernels: Kernels
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple[Argument, ...] = ()
    header: int = 0


@dataclass(frozen=True, eq=False)
class Plan:
    """The `early` stages run beside any branches, and the `late` ones after them."""

    early: Sequence[Stage]
    late: Sequence[Stage]


@dataclass(frozen=True, eq=False)
class Branch:
    """Work that joins a job's graph. It is captured on its own `stream`."""

    stream: Stream
    enqueue: Callable[[], None]


class Queue:
    """A stream for jobs. Its `branches` go with the next one that starts."""

    def __init__(self) -> None:
        self.stream = Stream()
        self.branches: list[Branch] = []
        self.kernels = Kernels(SOURCE, self.stream)


class Job:
    """A header and arrays, which kernels fetch from pinned memory, and deliver back if asked to.

    Lay out the inputs first, then the results, and then other zeros; and only while it is not
    running. It may start any number of times with one layout.
    """

    def __init__(self, queue: Queue, first_bytes: int = 0) -> None:
        self._queue, self._buffer = queue, StagedBuffer(_ARRAYS + first_bytes)
        self._graphs: dict[tuple[Any, ...], Graph] = {}
        self.lay_out(list)

    def lay_out(self, fill: Callable[..., Layout], *arguments: Any) -> Layout:
        """Start afresh, and call `fill`. It is called again if the buffers had to grow."""
        self._end, self._sent, self._first_result, self._last_result = _ARRAYS, 0, 0, 0
        layout = fill(*arguments)
        if self._end > self._buffer.nbytes:
            self._buffer = StagedBuffer(2 * self._end)
            self._graphs.clear()
            return self.lay_out(fill, *arguments)
        extents = self._sent or self._end, self._end, self._first_result, self._last_result
        _EXTENTS.pack_into(self._buffer.host_bytes, 0, *[each >> 4 for each in extents])
        return layout

    def put(self, array: NDArray[Any], dtype: Any = None) -> int:
        """Return where it will be on the device, as C-ordered rows."""
        if dtype is not None and array.dtype != dtype:
            array = array.astype(dtype)
        first, nbytes, buffer = self._end, array.nbytes, self._buffer
        self._end += nbytes + -nbytes % _ALIGNMENT
        if self._end <= buffer.nbytes:
            if array.dtype.names:  # NumPy would copy them field by field
                buffer.host_bytes[first : first + nbytes] = array.tobytes()
            else:
                np.ndarray(array.shape, array.dtype, buffer.host, first)[...] = array
        return buffer.address + first

    def result(self, initial: NDArray[Any] | int) -> int:
        """Return the address of an array, or of so many zero bytes, that is to come back."""
        self._first_result = self._first_result or self._end
        address = self.zeros(initial) if isinstance(initial, int) else self.put(initial)
        self._last_result = self._end
        return address

    def zeros(self, nbytes: int) -> int:
        first, self._sent = self._end, self._sent or self._end
        self._end += nbytes + -nbytes % _ALIGNMENT
        return self._buffer.address + first

    def start(self, plan: Plan, header: bytes) -> None:
        branches = self._queue.branches
        key = plan, bool(self._last_result), *branches
        graph = self._graphs.get(key) or self._capture(key)
        self._buffer.host_bytes[_HEADER : _HEADER + len(header)] = header
        branches.clear()
        graph.launch(self._queue.stream)

    def read(self, address: int, dtype: Any, shape: int | tuple[int, ...]) -> NDArray[Any]:
        """Return a view of an array in pinned memory, which holds until the next layout."""
        return np.ndarray(shape, dtype, self._buffer.host, address - self._buffer.address)

    def _capture(self, key: tuple[Any, ...]) -> Graph:
        (plan, has_results, *branches), stream, buffer = key, self._queue.stream, self._buffer
        buffers = buffer, np.uint64(buffer.host_address)

        def launch(stages: Sequence[Stage]) -> None:
            for kernels, name, grid, block, arguments, header in stages:
                first = np.uint64(header) if header else buffer.at(_HEADER)
                kernels.launch(name, grid, block, first, *arguments)

        def enqueue() -> None:
            for branch in branches:
                branch.stream.wait_for_stream(stream.handle)
                branch.enqueue()
            self._queue.kernels.launch("fetch", (4,), (1024,), *buffers)
            launch(plan.early)
            for branch in branches:
                stream.wait_for_stream(branch.stream.handle)
            launch(plan.late)
            if has_results:
                self._queue.kernels.launch("deliver", (16,), (512,), *buffers)

        if len(self._graphs) == _MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        graph = self._graphs[key] = Graph(stream, enqueue)
        return graph
