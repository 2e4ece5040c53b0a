"""Numba compiles the inner loops, so that they are fast, free the GIL and need no C++ compiler."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from trt_frontend.errors import FrontendError

try:
    import numba
    from numba.extending import register_jitable
except ImportError as error:
    raise FrontendError(
        f"tracking and loop closure need Numba ({error}): run `make install`, or pip install numba"
    ) from error

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba notices changes only in a function's own file. These are the others that it may use.
_SHARED = (
    "compiled.py",
    "features/orb/pattern.py",
    "features/orb/pyramid.py",
    "geometry/algebra.py",
    "geometry/blocks.py",
    "geometry/vectors.py",
    "imaging/depth/units.py",
    "lanes.py",
    "odometry/adjusting/normal_equations.py",
    "odometry/adjusting/packing.py",
    "odometry/adjusting/solver.py",
    "odometry/adjusting/uncertainty.py",
    "odometry/locating/problem.py",
    "odometry/locating/sensitivity.py",
    "odometry/locating/solving.py",
    "odometry/window/bundle.py",
    "odometry/window/calibration.py",
    "odometry/window/drift.py",
    "odometry/window/landmarks.py",
    "odometry/window/noise.py",
    "places/kernels/bits.py",
    "places/kernels/nibbles.py",
    "places/matching/codes.py",
    "tracking/flow/method.py",
    "tracking/flow/sampling.py",
    "tracking/labels.py",
    "tracking/lens.py",
    "tracking/stereo.py",
    "tracking/table.py",
    "tracking/transfer.py",
)
_VERSION = zlib.crc32(b"".join((Path(__file__).parent / name).read_bytes() for name in _SHARED))
# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def compiled(function: Function) -> Function:
    """Compile at the first call, and keep the result on disk."""
    return _cached(function, frees_gil=True)


def brief(function: Function) -> Function:
    """The same for microseconds of work, which keeps the GIL: getting it back can take longer."""
    return _cached(function, frees_gil=False)


def exact(function: Function) -> Function:
    """As `compiled`, with each operation rounded as it is written."""
    return _cached(function, frees_gil=True, fastmath=False)


def part(function: Function) -> Function:
    """For what only compiled code calls. Python gets the function as it is written."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inner(function: Function) -> Function:
    """The same for a function that makes no arrays. It is spared counting references."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


def _cached(function: Function, frees_gil: bool, **more: Any) -> Function:
    function.__qualname__ += f"_{_VERSION:x}"  # names the cache's files
    options = {"cache": True, "nogil": frees_gil, "no_cfunc_wrapper": True, **_OPTIONS, **more}
    return cast(Function, numba.njit(function, **options))
