"""Results that kernels write straight into host memory, which the caller then keeps."""

import ctypes
import mmap
import struct
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from trt_frontend.backend.driver import bindings, call, release_with

Columns = Mapping[str, tuple[DTypeLike, tuple[int, ...]]]
"""The dtype and per-row shape of each column of a result."""

POINTERS = struct.Struct("8Q")
"""A kernel's `struct { int* count; T* column; ... }`, padded to eight pointers."""

_ALIGNMENT = 128
_LENT_BLOCKS = 3


class _Block:
    """Ordinary memory, pinned for as long as this object lives. Arrays over it may live longer."""

    def __init__(self, nbytes: int, offsets: list[int]) -> None:
        self.memory = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self.count: Any = ctypes.c_int32.from_buffer(self.memory)
        address = ctypes.addressof(self.count)
        call("cuMemHostRegister", address, nbytes, bindings().CU_MEMHOSTREGISTER_DEVICEMAP)
        release_with(self, _unpin, self.count)
        mapped = int(call("cuMemHostGetDevicePointer", address, 0))
        pointers = [mapped, *(mapped + offset for offset in offsets)]
        self.pointers = POINTERS.pack(*pointers, *[0] * (8 - len(pointers)))
        self.loan: weakref.ref[Any] | None = None


def _unpin(start: Any) -> None:
    call("cuMemHostUnregister", ctypes.addressof(start))


class ResultTable:
    """A row count and columns of fixed capacity. Create it with the context current.

    Copying a megabyte of descriptors takes a third as long as the network. So results are lent out
    where they lie, and a block is used again once its arrays are gone. A caller who keeps many
    results gets copies from the last block, which is never lent.
    """

    def __init__(self, capacity: int, columns: Columns) -> None:
        self._columns = []
        end = _ALIGNMENT
        for name, (dtype, shape) in columns.items():
            self._columns.append((name, np.dtype(dtype), shape, end))
            nbytes = capacity * int(np.prod(shape)) * np.dtype(dtype).itemsize
            end += -(-nbytes // _ALIGNMENT) * _ALIGNMENT
        offsets = [offset for *_, offset in self._columns]
        self._blocks = [_Block(end, offsets) for _ in range(_LENT_BLOCKS + 1)]
        self._current = self._blocks[-1]
        self._whole_block = ctypes.c_uint8 * end

    def begin(self) -> bytes:
        """Choose an empty block for the next frame, and return its `POINTERS`."""
        self._current = next(each for each in self._blocks if not each.loan or each.loan() is None)
        self._current.count.value = 0
        return self._current.pointers

    def rows(self) -> dict[str, NDArray[Any]]:
        """Return the filled rows, once the stream has finished."""
        block = self._current
        loan: Any = self._whole_block.from_buffer(block.memory)
        count = block.count.value
        rows: dict[str, NDArray[Any]] = {
            name: np.ndarray((count, *shape), dtype, loan, offset)
            for name, dtype, shape, offset in self._columns
        }
        if block is self._blocks[-1]:
            return {name: column.copy() for name, column in rows.items()}
        block.loan = weakref.ref(loan)
        return rows
