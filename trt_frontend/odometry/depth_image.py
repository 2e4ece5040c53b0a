"""What the tracker asks of a depth image."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import ImageError
from trt_frontend.imaging.depth.units import is_float_millimetres, sampled


def require_registered(depth: Any, size: tuple[int, int] | None) -> None:
    if not isinstance(depth, np.ndarray) or depth.ndim != 2 or min(depth.shape) < 2:
        found = depth.shape if isinstance(depth, np.ndarray) else type(depth).__name__
        raise ImageError(f"the depth image must be an HxW NumPy array, not {found}")
    if depth.dtype != np.uint16 and depth.dtype.kind != "f":
        raise ImageError(f"depth must be uint16 millimetres or float metres, not {depth.dtype}")
    if size and depth.shape[::-1] != size:
        raise ImageError(
            f"the depth image is {depth.shape[1]}x{depth.shape[0]} and the camera's "
            f"{size[0]}x{size[1]}: use depth that is registered (aligned) to this camera"
        )


def check_unit(depth: NDArray[Any]) -> bool:
    """Warn of a wrong unit. Return whether the image shows enough to tell."""
    if is_float_millimetres(depth):
        warnings.warn("float depth must be metres, but this looks like millimetres", stacklevel=2)
    return bool(len(sampled(depth)))
