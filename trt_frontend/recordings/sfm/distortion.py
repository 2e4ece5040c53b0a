"""Whether an uncalibrated camera's matches show radial distortion.

If they do not, the mapper is better off without that parameter. On a camera that moves ahead, it
takes up the error of the guessed focal length, until the mapper gives the camera up as bogus.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

MOST_PAIRS = 24

# Of the division model, with a radius of 1 in the image's corners.
_COEFFICIENTS = -0.4, -0.2, -0.1, -0.05, 0.05, 0.1
_FEWEST_MATCHES, _LEAST_GAIN = 30, 1.03
_ERROR_PX = 1.0


def is_distorted(pairs: Sequence[NDArray[Any]], size: tuple[int, int]) -> bool:
    """Each pair is its matches' pixels, 2 x N x 2. With too few to tell, the lens may be so."""
    centred = [each - np.divide(size, 2) for each in pairs if each.shape[1] >= _FEWEST_MATCHES]

    def inliers(coefficient: float) -> int:
        return sum(_inliers(each, coefficient / np.hypot(*size) ** 2 * 4) for each in centred)

    return max(map(inliers, _COEFFICIENTS)) >= _LEAST_GAIN * inliers(0)


def _inliers(pixels: NDArray[Any], coefficient: float) -> int:
    factors = 1 / (1 + coefficient * (pixels**2).sum(axis=2, keepdims=True))
    first, second = pixels * factors / factors.mean()  # or shrinking would pass for a better fit
    try:
        return int(
            np.count_nonzero(cv2.findFundamentalMat(first, second, cv2.USAC_DEFAULT, _ERROR_PX)[1])
        )
    except cv2.error:  # on points that have not moved at all
        return 0
