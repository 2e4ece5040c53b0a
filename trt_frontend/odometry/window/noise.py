"""How well tracks are placed, as the residuals show it. Blur and poor calibration raise it."""

from typing import NamedTuple

import numpy as np

from trt_frontend.compiled import part
from trt_frontend.geometry.algebra import Array, middle

MEDIAN_IN_SIGMAS = 1.177  # of a distance in two dimensions
LEAST_SHOWN_PX, _LEAST_PX = 0.02, 0.1
_MEMORY = 0.7
ROBUST_SCALE = 2.0
OUTLIER = 5.0
WIDEST = 3.0  # times `max_error_px`


class Noise(NamedTuple):
    max_error_px: float
    sigma_px: float = 0.3

    @property
    def scale_px(self) -> float:
        return robust_scale(self)

    @property
    def limit_px(self) -> float:
        return outlier_limit(self, self.sigma_px)

    def after(self, sigma_px: float) -> "Noise":
        sigma_px = _MEMORY * self.sigma_px + (1 - _MEMORY) * max(sigma_px, _LEAST_PX)
        return Noise(self.max_error_px, sigma_px)


@part
def robust_scale(noise: Noise) -> float:
    return ROBUST_SCALE * noise.sigma_px


@part
def outlier_limit(noise: Noise, sigma_px: float) -> float:
    """It widens with the noise, but only as that is seen to rise."""
    widened = OUTLIER * min(sigma_px, 2 * noise.sigma_px)
    return min(max(noise.max_error_px, widened), WIDEST * noise.max_error_px)


@part
def shown_by(noise: Noise, errors_px: Array) -> float:
    """Return the standard deviation that these errors show."""
    near, count = np.empty(len(errors_px)), 0
    for error in errors_px:
        near[count] = error
        count += error < WIDEST * noise.max_error_px
    return max(middle(near[:count]) / MEDIAN_IN_SIGMAS, LEAST_SHOWN_PX)
