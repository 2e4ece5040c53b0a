"""Work whose inputs and results vary in size, as one graph launch and one wait.

Use all of it with the context current.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Stream
from trt_frontend.backend.cuda.graphs import Graph
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.backend.cuda.memory import DeviceBuffer, StagedBuffer

SOURCE = Path(__file__).with_name("jobs.cu")

Layout = TypeVar("Layout")

_EXTENTS = struct.Struct("4i")
_ALIGNMENT = 128
_HEADER, _ARRAYS = 128, 2048  # where they start
_FIRST_BYTES, _FIRST_SCRATCH_BYTES = 1 << 21, 1 << 24
_MOST_GRAPHS = 64


class Stage(NamedTuple):
    """A kernel. It gets a pointer to the job's header, plus `offset`, and then the `numbers`."""

    kernels: Kernels
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    numbers: tuple[int, ...] = ()
    offset: int = 0


@dataclass(frozen=True, eq=False)
class Plan:
    """The `early` stages run beside the job's branches, and the `late` ones after them."""

    early: Sequence[Stage]
    late: Sequence[Stage]


@dataclass(frozen=True, eq=False)
class Branch:
    """Work that joins another's graph. It is captured on its own `stream`."""

    stream: Stream
    enqueue: Callable[[], None]


class Arena:
    """Arrays, one after another, in a buffer on the device and in its pinned twin."""

    def __init__(self, start: int = 0) -> None:
        self._start = self._end = start
        self._buffer = StagedBuffer(_FIRST_BYTES)

    def lay_out(self, fill: Callable[..., Layout], *arguments: Any) -> Layout:
        """Start afresh, and call `fill`. It is called again if the buffer had to grow."""
        self._begin()
        layout = fill(*arguments)
        return self.lay_out(fill, *arguments) if self._grow() else layout

    def put(self, array: NDArray[Any]) -> int:
        """Return where it will be on the device, as C-ordered rows."""
        first, nbytes, buffer = self._end, array.nbytes, self._buffer
        self._end += nbytes + -nbytes % _ALIGNMENT
        if self._end <= buffer.nbytes:
            if array.dtype.names:  # NumPy would copy them field by field
                buffer.host_bytes[first : first + nbytes] = array.tobytes()
            else:
                np.ndarray(array.shape, array.dtype, buffer.host, first)[...] = array
        return buffer.address + first

    def upload(self, stream: Stream) -> None:
        self._buffer.upload(stream, 0, self._end)

    def _begin(self) -> None:
        self._end = self._start

    def _grow(self) -> bool:
        if is_short := self._end > self._buffer.nbytes:
            self._buffer = StagedBuffer(2 * self._end)
        return is_short


class Job(Arena):
    """One at a time. Lay out its inputs first, and then its results and zeros.

    `branches` go with the next launch, whatever its plan.
    """

    def __init__(self) -> None:
        super().__init__(_ARRAYS)
        self.stream = Stream()
        self.branches: list[Branch] = []
        self._kernels = Kernels(SOURCE, self.stream)
        self._scratch = DeviceBuffer(_FIRST_SCRATCH_BYTES)
        self._graphs: dict[tuple[Plan | Branch, ...], Graph] = {}
        self._begin()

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

    def scratch(self, nbytes: int) -> int:
        first = self._scratch_end
        self._scratch_end += nbytes + -nbytes % _ALIGNMENT
        return self._scratch.address + first

    def run(self, plan: Plan, header: bytes = b"") -> None:
        key, host = (plan, *self.branches), self._buffer.host_bytes
        graph = self._graphs.get(key) or self._capture(key)
        sent, first, last = self._sent or self._end, self._first_result, self._last_result
        _EXTENTS.pack_into(host, 0, sent >> 4, self._end >> 4, first >> 4, last >> 4)
        host[_HEADER : _HEADER + len(header)] = header
        self.branches.clear()
        graph.launch(self.stream)
        self.stream.synchronize()

    def read(self, address: int, dtype: Any, shape: int | tuple[int, ...]) -> NDArray[Any]:
        """Return a view of a result, which holds until the next job is laid out."""
        return np.ndarray(shape, dtype, self._buffer.host, address - self._buffer.address)

    def _begin(self) -> None:
        self._end = _ARRAYS
        self._sent = self._first_result = self._last_result = self._scratch_end = 0

    def _grow(self) -> bool:
        if self._scratch_end > self._scratch.nbytes:
            self._scratch = DeviceBuffer(2 * self._scratch_end)
            return True
        if has_grown := super()._grow():
            self._graphs.clear()
        return has_grown

    def _capture(self, key: tuple[Any, ...]) -> Graph:
        (plan, *branches), stream, buffer = key, self.stream, self._buffer
        buffers = buffer, np.uint64(buffer.host_address)

        def launch(stages: Sequence[Stage]) -> None:
            for kernels, name, grid, block, numbers, offset in stages:
                kernels.launch(name, grid, block, buffer.at(_HEADER + offset), *numbers)

        def enqueue() -> None:
            for branch in branches:
                branch.stream.wait_for_stream(stream.handle)
                branch.enqueue()
            self._kernels.launch("fetch", (4,), (1024,), *buffers)
            launch(plan.early)
            for branch in branches:
                stream.wait_for_stream(branch.stream.handle)
            launch(plan.late)
            self._kernels.launch("deliver", (16,), (512,), *buffers)

        if len(self._graphs) == _MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        graph = self._graphs[key] = Graph(stream, enqueue)
        return graph
