"""Numba compiles the inner loops, so that they are fast, free the GIL and need no C++ compiler."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba notices changes only in a function's own file. These are the others that it may use.
_SHARED = (
    "compiled.py",
    "lanes.py",
    "geometry/algebra.py",
    "odometry/window/bundle.py",
    "odometry/window/normal_equations.py",
    "places/kernels/bits.py",
    "tracking/flow/method.py",
    "tracking/flow/sampling.py",
)
_VERSION = zlib.crc32(b"".join((Path(__file__).parent / name).read_bytes() for name in _SHARED))
# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def compiled(function: Function) -> Function:
    """Compile at the first call, and keep the result on disk."""
    function.__qualname__ += f"_{_VERSION:x}"  # names the cache's files
    return cast(Function, numba.njit(function, cache=True, nogil=True, **_OPTIONS))


def inner(function: Function) -> Function:
    """For what only compiled code calls, and makes no arrays. It is spared counting references."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))
