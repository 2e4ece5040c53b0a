"""What a depth map's samples mean: their unit, and the values that stand for "unknown"."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import ParameterError
from trt_frontend.imaging.depth.decoding import DepthImage

# Saturated 16 bits, and the largest float16, which game engines give the sky.
LEAST_MARKER = 65500
SATURATED_M = np.float32(65.535)
# No depth camera sees only things beyond 200 m, or only things within 5 cm.
_FURTHEST_M, _NEAREST_MM = 200, 50
# Depth cameras see a few metres, and the floor or something else nearer. In metres: the median and
# the nearest hundredth that suggest a finer unit than millimetres, and a median that does so alone.
_FAR_MEDIAN_M, _FAR_NEAREST_M, _TOO_FAR_M = 4.0, 2.0, 10.0
# Either suggests millimetres, where a Kinect's finer unit is assumed.
_NEAR_MEDIAN_M, _NEAR_NEAREST_M = 0.7, 0.4
_REMEDY = "state the unit with --depth-unit-m, or a node's `depth_unit_m`"
_SAMPLES_ACROSS, _LEAST_SAMPLES = 40, 8
# A range limit needs this many samples, among that many other values.
LEAST_AT_LIMIT, _LEAST_OTHERS = 16, 32
# It is this many times as common as each of the nearest values, or that many times as far.
_PILE, _NEIGHBOURS, _MARKER_GAP = 4, 8, 1.5


def is_known(samples: NDArray[Any]) -> NDArray[np.bool_]:
    """For samples in any unit."""
    return np.asarray((samples > 0) & (samples < LEAST_MARKER) & (samples != SATURATED_M))


def far_limit(samples: NDArray[Any]) -> float:
    """The greatest of these known samples if it stands for all that is further; or else NaN.

    That is a driver's marker, such as 9999, or a range limit that far things are clamped to. Either
    is far more common than the values just below it. So is a rendered wall that faces the camera
    exactly, whose depth the rest of the view can do without.
    """
    furthest = samples.max(initial=0)
    if (at_limit := np.count_nonzero(samples == furthest)) < LEAST_AT_LIMIT:
        return math.nan
    values, counts = np.unique(samples[samples < furthest], return_counts=True)
    if len(values) <= _LEAST_OTHERS:
        return math.nan
    is_piled = at_limit > _PILE * counts[-_NEIGHBOURS:].max()
    return float(furthest) if is_piled or values[-1] < furthest / _MARKER_GAP else math.nan


def near_limit(samples: NDArray[Any]) -> float:
    """Likewise the least of them, if it stands for all that is nearer."""
    inverse = 1 / samples.astype(np.float64)
    return math.nan if math.isnan(far_limit(inverse)) else float(samples.min())


def measured_metres(depth: DepthImage) -> NDArray[np.float32]:
    """With 0 at the far limit too, which nobody could recognise once the map has been warped."""
    limit = far_limit(sampled(depth))
    return np.where(depth == limit, np.float32(0), to_metres(depth, usual_unit_m(depth)))


def to_metres(samples: DepthImage, unit_m: float) -> NDArray[np.float32]:
    metres = samples.astype(np.float32) / np.float32(1 / unit_m)
    return np.asarray(np.where(is_known(samples), metres, 0), np.float32)


def in_type_of(depth: DepthImage, metres: NDArray[np.float32]) -> DepthImage:
    """So that a calibration's own unit for 16-bit samples still applies to the result."""
    if depth.dtype != np.uint16:
        return metres
    millimetres = np.rint(metres * 1000)
    return np.where(is_known(millimetres), millimetres, 0).astype(np.uint16)


def usual_unit_m(depth: DepthImage) -> float:
    return 0.001 if depth.dtype == np.uint16 else 1.0


def sampled(depth: DepthImage) -> NDArray[Any]:
    """Known samples from all over the map, in rising order; none if they are few or all alike."""
    step = max(depth.shape[1] // _SAMPLES_ACROSS, 1)
    grid = depth[::step, ::step]
    values = np.sort(grid[is_known(grid)])
    return values if len(values) >= _LEAST_SAMPLES and values[0] < values[-1] else values[:0]


def is_float_millimetres(depth: DepthImage) -> bool:
    values = sampled(depth) if depth.dtype.kind == "f" else ()
    return len(values) > 0 and bool(values[len(values) // 10] > _FURTHEST_M)


def check_unit(unit_m: float | None) -> None:
    if unit_m is not None and not (isinstance(unit_m, Real) and 1e-9 < unit_m < math.inf):
        raise ParameterError(f"depth_unit_m must be a length above 0, not {unit_m!r:.80}")


class DepthUnits:
    """Brings one stream's maps to millimetres or metres, with 0 where clamped to a near limit.

    `unit_m` is one step of a sample. With none given, 16-bit samples are taken to be `assumed_m`,
    and the first map that shows anything is checked against that.
    """

    def __init__(
        self, unit_m: float | None, warn: Callable[[str], object], assumed_m: float = 0.001
    ) -> None:
        self._unit_m, self._warn, self._is_settled = unit_m, warn, bool(unit_m)
        self._whole_m, self._is_whole_known = assumed_m, False
        self.assumption = ""
        """The unit in use, in words, if nothing has stated it and the samples cannot tell."""

    def state_whole(self, unit_m: float) -> None:
        """Take the unit of 16-bit samples from a lesser source than `unit_m`'s."""
        self._whole_m, self._is_whole_known = unit_m, True

    def __call__(self, depth: DepthImage) -> DepthImage:
        values = sampled(depth)
        if len(values) and not self._is_settled:
            self._settle(depth, values)
        if not math.isnan(limit := near_limit(values)):
            depth = depth * (depth != limit)
        unit_m = self._unit_m or (self._whole_m if depth.dtype == np.uint16 else 1.0)
        if math.isclose(unit_m, usual_unit_m(depth), rel_tol=1e-6):
            return depth
        return to_metres(depth, unit_m)

    def _settle(self, depth: DepthImage, values: NDArray[Any]) -> None:
        nearest, median = float(values[len(values) // 100]), float(values[len(values) // 2])
        is_whole = depth.dtype == np.uint16
        unit_m = self._whole_m if is_whole else 1.0
        if is_float_millimetres(depth):
            self._unit_m = 0.001
            self._warn(
                f"float depth should be metres, but its median is {median:g}; "
                f"taking it as millimetres. If that is wrong, {_REMEDY}"
            )
        elif median * unit_m * 1000 < _NEAREST_MM:
            self._warn(
                f"the median depth is only {median * unit_m:g} m, so it may be "
                f"in another unit, or be disparity; {_REMEDY}"
            )
        elif is_whole and not self._is_whole_known:
            self.assumption = "millimetres" if unit_m == 0.001 else f"1/{1 / unit_m:g} m"
            if other := _likelier_unit(nearest, median, unit_m):
                self._warn(
                    f"16-bit depth is taken as {self.assumption}, so its median is "
                    f"{median * unit_m:.3g} m, but it may be in another unit: {other}. Unless the "
                    f"calibration has it, {_REMEDY}"
                )
        self._is_settled = True


def _likelier_unit(nearest: float, median: float, unit_m: float) -> str:
    nearest_m, median_m = nearest * unit_m, median * unit_m
    if unit_m < 0.001:
        is_near = median_m < _NEAR_MEDIAN_M or nearest_m < _NEAR_NEAREST_M
        return f"millimetres give {median / 1000:.3g} m" * is_near
    is_far = median_m > _TOO_FAR_M or (median_m > _FAR_MEDIAN_M and nearest_m > _FAR_NEAREST_M)
    return f"TUM's 1/5000 m gives {median / 5000:.3g} m, and 0.1 mm {median / 1e4:.3g} m" * is_far
