"""The points that the window knows, in the form that `bundle.py` describes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, inner
from trt_frontend.geometry.algebra import Array, middle
from trt_frontend.geometry.vectors import column, cross, dot, into, out_of, plus, scaled, vector
from trt_frontend.odometry.measuring import Measurements
from trt_frontend.odometry.window.bundle import INVERSE_RANGE, UNKNOWN_INFORMATION
from trt_frontend.tracking.labels import Index, enter, index_of, new_index, row_in, rows_in

# A landmark has depth if its inverse range is this many standard deviations from infinity.
SIGNIFICANT = 3.0
UNMEASURED = 0.5
FIRST_SIGMA_PX = 0.5


class Known(NamedTuple):
    """`Landmarks` for compiled code."""

    rows: Index
    frames: Array
    parameters: Array
    sigmas: Array
    has_depth: NDArray[np.bool_]
    median_inverse_range: float


class Landmarks:
    """`information` and `sensitivities` take the newest keyframe as exact.

    They hold for the calibration with these `corrections`, a row for each camera. Only those that
    have been adjusted have sensitivities. `sigmas` are of the inverse ranges.
    """

    def __init__(
        self,
        labels: NDArray[np.int64],
        frames: Array,
        parameters: Array,
        information: Array,
        sensitivities: Array,
        corrections: Array,
    ) -> None:
        self.labels, self.frames, self.parameters = labels, frames, parameters
        self.information, self.sensitivities = information, sensitivities
        self.corrections, self.index = corrections, index_of(labels)
        self.sigmas, self.has_depth, self.median_inverse_range = depths = _depths(
            parameters, information
        )
        self.known = Known(self.index, frames, parameters, *depths)

    @classmethod
    def none(cls, corrections: Array | None = None) -> "Landmarks":
        corrections = np.empty(0) if corrections is None else corrections
        own = np.empty((0, 3, 4)), np.empty((0, 3)), np.empty((0, 3, 3))
        return cls(np.empty(0, np.int64), *own, np.empty((0, 3, corrections.size)), corrections)

    def __len__(self) -> int:
        return len(self.labels)

    def with_new(self, views: Measurements, cameras: Array) -> "Landmarks":
        """Add the unknown labels of one keyframe, whose cameras have these poses.

        Each gets the range that its views give, or else the median. It has no depth until it is
        adjusted, and so no say in a pose.
        """
        new = _unadjusted(views, cameras, self.index, self.median_inverse_range)
        old = self.labels, self.frames, self.parameters, self.information
        columns: list[Any] = [*map(np.concatenate, zip(old, new, strict=True))]
        columns += [self.sensitivities, self.corrections]
        return Landmarks(*columns)

    def tamed(self) -> "Landmarks":
        """Put those with next to no parallax back at the median range: they have fitted noise."""
        self.parameters[(self.sigmas > UNMEASURED) & ~self.has_depth, 2] = self.median_inverse_range
        return self

    def rows_of(self, labels: NDArray[np.int64]) -> NDArray[np.intp]:
        """Return -1 for a label that is not here."""
        return rows_in(self.index, np.ascontiguousarray(labels))

    def count_with_depth(self, labels: NDArray[np.int64]) -> int:
        return _count_with_depth(labels, self.index, self.has_depth)

    def directions(self, rows: NDArray[np.intp], position: Array) -> Array:
        """From a position to each landmark, times its rho, which keeps far ones finite."""
        frames, (a, b, rho) = (
            self.frames[rows].transpose(2, 0, 1),
            self.parameters[rows].T[..., None],
        )
        return np.asarray(a * frames[0] + b * frames[1] + frames[2] + rho * (frames[3] - position))

    def inverse_ranges(self, labels: NDArray[np.int64], camera: Array) -> Array:
        """From a camera's pose. NaN for those that may be at infinity, or are not here."""
        return _inverse_ranges(self.known, labels, camera)


@brief
def _unadjusted(
    views: Measurements, cameras: Array, known: Index, guess: float
) -> tuple[NDArray[np.int64], Array, Array, Array]:
    """A landmark lies on its first view's bearing. The others' residuals are linear in its rho."""
    most, count = len(views.labels), 0
    labels, frames, index = np.empty(most, np.int64), np.empty((most, 3, 4)), new_index(most)
    parameters, information = np.zeros((most, 3)), np.zeros((most, 3, 3))
    for m, label in enumerate(views.labels):
        if row_in(known, label) >= 0:
            continue
        row, camera = views.rows[m], cameras[views.cameras[m]]
        if enter(index, label, count):
            ahead = out_of(camera, vector(row, 6))
            other = (1.0, 0.0, 0.0) if abs(ahead[0]) < abs(ahead[1]) else (0.0, 1.0, 0.0)
            across = cross(ahead, other)
            across = scaled(1 / math.sqrt(dot(across, across)), across)
            for j, own in enumerate((across, cross(ahead, across), ahead, column(camera, 3))):
                frames[count, 0, j], frames[count, 1, j], frames[count, 2, j] = own
            for i in range(3):
                information[count, i, i] = UNKNOWN_INFORMATION[i, i]
            labels[count], parameters[count, 2] = label, guess * UNKNOWN_INFORMATION[2, 2]
            if math.isfinite(row[INVERSE_RANGE]):
                weight = (row[INVERSE_RANGE + 1] / FIRST_SIGMA_PX) ** 2
                information[count, 2, 2] += weight
                parameters[count, 2] += weight * row[INVERSE_RANGE]
            count += 1
            continue
        n = row_in(index, label)
        way = into(camera, plus(column(frames[n], 3), -1.0, column(camera, 3)))
        for axis in range(2):
            slope = dot(vector(row, 3 * axis), way) / FIRST_SIGMA_PX
            offset = dot(vector(row, 3 * axis), into(camera, column(frames[n], 2))) / FIRST_SIGMA_PX
            information[n, 2, 2] += slope * slope
            parameters[n, 2] -= slope * offset
    for n in range(count):
        parameters[n, 2] = max(parameters[n, 2] / information[n, 2, 2], 0.0)
    return labels[:count], frames[:count], parameters[:count], information[:count]


@brief
def _depths(parameters: Array, information: Array) -> tuple[Array, NDArray[np.bool_], float]:
    sigmas, has_depth = np.empty(len(parameters)), np.empty(len(parameters), np.bool_)
    known, count = np.empty(len(parameters)), 0
    for n in range(len(parameters)):
        a, b, c = vector(information[n, 0], 0)
        d, e, f = information[n, 1, 1], information[n, 1, 2], information[n, 2, 2]
        left = f - (c * c * d - 2 * b * c * e + e * e * a) / (a * d - b * b)
        sigmas[n] = 1 / math.sqrt(max(left, UNKNOWN_INFORMATION[2, 2]))
        is_adjusted, known[count] = a != UNKNOWN_INFORMATION[0, 0], parameters[n, 2]
        has_depth[n] = is_adjusted and parameters[n, 2] > SIGNIFICANT * sigmas[n]
        count += has_depth[n]
    return sigmas, has_depth, middle(known[:count])


@brief
def _count_with_depth(labels: NDArray[np.int64], index: Index, has_depth: NDArray[np.bool_]) -> int:
    count = 0
    for label in labels:
        row = row_in(index, label)
        count += row >= 0 and has_depth[row]
    return count


@brief
def _inverse_ranges(known: Known, labels: NDArray[np.int64], camera: Array) -> Array:
    values = np.empty(len(labels))
    for n, label in enumerate(labels):
        value, sigma = inverse_range(known, label, camera)
        values[n] = value if value > SIGNIFICANT * sigma else math.nan
    return values


@inner
def inverse_range(known: Known, label: int, camera: Array) -> tuple[float, float]:
    """With its standard deviation. An unknown label gets the median."""
    row = row_in(known.rows, label)
    if row < 0:
        return known.median_inverse_range, math.inf
    frame, (a, b, rho) = known.frames[row], vector(known.parameters[row], 0)
    ray = plus(plus(column(frame, 2), a, column(frame, 0)), b, column(frame, 1))
    q = plus(ray, rho, plus(column(frame, 3), -1.0, column(camera, 3)))
    return rho / math.sqrt(dot(q, q)), known.sigmas[row] / dot(q, q)
