"""Any descriptor as 256 bits, whose Hamming distances follow the descriptors' own."""

import functools
import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

SCHEME = "pivots-4096x256"
"""Seeds what is random. Maps name it, since their cell numbers depend on it."""
CODE_BYTES = 32

_BITS = 8 * CODE_BYTES


def codes_of(descriptors: NDArray[Any]) -> NDArray[np.int64]:
    """Return four words for each row."""
    rows = descriptors
    if rows.dtype == np.uint8 and rows.shape[1] != CODE_BYTES:
        rows = np.unpackbits(rows, axis=1) - np.float32(0.5)
    if rows.dtype != np.uint8:
        rows = np.packbits(rows.astype(np.float32) @ _directions(rows.shape[1]) > 0, axis=1)
    return (rows if rows.flags.carray else rows.copy()).view(np.int64)


def random_bytes(purpose: str, rows: int, columns: int) -> NDArray[np.uint8]:
    # NumPy's generators may change between releases, and stored cell numbers must not.
    stream = hashlib.shake_256(f"{SCHEME} {purpose}".encode()).digest(rows * columns)
    return np.frombuffer(stream, np.uint8).reshape(rows, columns).copy()


@functools.lru_cache(maxsize=4)
def _directions(length: int) -> NDArray[np.float32]:
    """Random and orthogonal. The signs along them keep the angles between descriptors."""
    size = max(length, _BITS), min(length, _BITS)
    basis, triangle = np.linalg.qr(random_bytes("directions", *size) - 127.5)
    basis = basis * np.sign(np.diag(triangle))
    return np.asarray(basis if length >= _BITS else basis.T, np.float32)
