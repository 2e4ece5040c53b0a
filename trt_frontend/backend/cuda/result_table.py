"""Results that kernels write straight into host memory, which the caller then keeps."""

import ctypes
import mmap
import struct
import sys
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from trt_frontend.backend.cuda.driver import Stream, bindings, call, release_with

Columns = Mapping[str, tuple[DTypeLike, tuple[int, ...]]]
"""The dtype and per-row shape of each column of a result."""

POINTERS = struct.Struct("8Q")
"""A kernel's `struct { int* count; T* column; ... }`, padded to eight pointers."""

_ALIGNMENT = 128
_LENT_BLOCKS = 3


class _Block:
    """Ordinary memory, pinned for as long as this object lives. Arrays over it may live longer.

    Every view of a column has `whole` as its base, whose references so tell whether any is left.
    """

    def __init__(self, capacity: int, columns: Columns) -> None:
        types = [np.dtype((dtype, shape)) for dtype, shape in columns.values()]
        sizes = [-(-capacity * each.itemsize // _ALIGNMENT) * _ALIGNMENT for each in types]
        *offsets, nbytes = accumulate(sizes, initial=_ALIGNMENT)
        memory = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        start = ctypes.c_int32.from_buffer(memory)
        address = ctypes.addressof(start)
        call("cuMemHostRegister", address, nbytes, bindings().CU_MEMHOSTREGISTER_DEVICEMAP)
        release_with(self, _unpin, start)
        mapped = int(call("cuMemHostGetDevicePointer", address, 0))
        pointers = [mapped, *(mapped + offset for offset in offsets)]
        self.pointers = POINTERS.pack(*pointers, *[0] * (8 - len(pointers)))
        self.count = memoryview(memory)[:4].cast("i")
        self.whole = np.frombuffer(memory, np.uint8)
        self.columns: list[tuple[str, NDArray[Any]]] = [
            (name, np.ndarray(capacity, dtype, self.whole, offset))
            for name, dtype, offset in zip(columns, types, offsets, strict=True)
        ]
        self.own_references = sys.getrefcount(self.whole)


def _unpin(start: Any) -> None:
    call("cuMemHostUnregister", ctypes.addressof(start))


class ResultTable:
    """A row count and columns of fixed capacity. Create it with the context current.

    Copying a megabyte of descriptors takes a third as long as the network. So results are lent out
    where they lie, and a block is used again once its arrays are gone. A caller who keeps many
    results gets copies from the last block, which is never lent.
    """

    def __init__(self, capacity: int, columns: Columns) -> None:
        self._capacity = capacity
        self._blocks = [_Block(capacity, columns) for _ in range(_LENT_BLOCKS + 1)]
        self._current = self._blocks[-1]

    def begin(self) -> bytes:
        """Choose an empty block for the next frame, and return its `POINTERS`."""
        for block in self._blocks:
            if sys.getrefcount(block.whole) == block.own_references:
                break
        self._current = block
        block.count[0] = 0
        return block.pointers

    def rows(self, pending: Stream | None = None) -> dict[str, NDArray[Any]]:
        """Return the filled rows, waiting for the stream that fills them if it is `pending`."""
        block = self._current
        rows = {name: column[:] for name, column in block.columns}
        if pending:  # only now, so that making the arrays overlaps its work
            pending.synchronize()
        if (count := block.count[0]) < self._capacity:
            rows = {name: column[:count] for name, column in block.columns}
        if block is self._blocks[-1]:
            return {name: column.copy() for name, column in rows.items()}
        return rows
