"""Which frames become keyframes, and which of their key points belong to the camera itself."""

import numpy as np
from numpy.typing import NDArray

from trt_frontend.features.matching import Matcher, Regions
from trt_frontend.places.keyframe import Keyframe
from trt_frontend.places.overlap import Overlap

# With less in common than this, the last keyframe would soon fail to recognise the view.
_LEAST_SHARE = 0.3
_UNMOVED_PX = 0.75
_FIXED_RADIUS = 0.015


def has_moved_on(frame: Keyframe, last: Keyframe, overlap: Overlap, motion: float) -> bool:
    if overlap.share < _LEAST_SHARE:
        return True
    # The upper quartile: driving forwards, the distant half of the scene hardly moves.
    shifts = np.hypot(*(frame.pixels[overlap.first] - last.pixels[overlap.second]).T)
    return bool(np.quantile(shifts, 0.75) >= motion * frame.width_px)


def fixed_pixels(matcher: Matcher, frame: Keyframe, last: Keyframe) -> NDArray[np.float32]:
    """Return where key points stayed put while the view changed: a caption, a bonnet, a gripper.

    They look the same everywhere, so they would match any place with any other.
    """
    same_spot = Regions.windows(frame.pixels, last.pixels, _UNMOVED_PX)
    # A tight limit, since nothing else competes for the spot.
    limit = 0.5 * frame.descriptors.shape[1] if frame.descriptors.dtype == np.uint8 else 0.4
    rows = matcher.match(frame.descriptors, last.descriptors, max_distance=limit, regions=same_spot)
    # If that is most of the view, it is the scene, and the camera is at rest.
    return frame.pixels[rows.first if 2 * len(rows) < len(frame) else slice(0)]


def without(frame: Keyframe, pixels: NDArray[np.float32]) -> Keyframe:
    if not len(pixels):
        return frame
    ours, theirs = frame.pixels @ (1, 1j), pixels @ (1, 1j)
    return frame.take(np.abs(ours[:, None] - theirs).min(axis=1) > _FIXED_RADIUS * frame.width_px)
