"""Whether pixels that were taken into another view are in its image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.geometry.camera import Camera


def is_inside(camera: Camera, pixels: NDArray[Any]) -> NDArray[np.bool_]:
    x, y = pixels[..., 0], pixels[..., 1]
    return np.asarray((x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height))
