"""The pinhole, alone and with OpenCV's radial and tangential distortion.

OpenCV's undistortPoints is not used: its fixed-point iteration stalls or diverges in the corners
of strong lenses, and it does not say when.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.geometry.lenses.lens import Lens, Row, rising
from trt_frontend.geometry.lenses.ray_table import RayTable

_TOLERANCE_PX = 1e-5
_TABLE_TOLERANCE_PX = 1e-3
_MAX_NEWTON_STEPS = 10


class Pinhole(Lens):
    def project(self, x: Row, y: Row, z: Row) -> tuple[Row, Row]:
        z = np.where(z > 0, z, np.nan)
        return self._to_pixels(*self._distort(x / z, y / z))

    def bearings(self, pixels: NDArray[np.float64]) -> tuple[Row, Row, Row]:
        x, y = (np.asarray(row, np.float64) for row in self.rays(pixels))
        z = 1 / np.sqrt(x * x + y * y + 1)
        return x * z, y * z, z

    def rays(self, pixels: NDArray[np.float64]) -> tuple[Row, Row]:
        return self._from_pixels(*pixels.T)

    def _distort(self, x: Row, y: Row) -> tuple[Row, Row]:
        return x, y


class RadialTangential(Pinhole):
    """`distortion` is k1, k2, p1, p2, k3, and perhaps k4, k5, k6. `points` are complex, x + iy."""

    def __init__(self, size: tuple[int, int], matrix: NDArray[Any], distortion: Row) -> None:
        super().__init__(matrix)
        self._size = size
        k1, k2, p1, p2, k3, *self._divisor = distortion.tolist()
        self._radial, self._tangential = (k1, k2, k3), complex(p2, p1)
        # Coarse, so as to step over the cancelling poles and zeros of rational fits.
        angles = np.linspace(0, np.pi / 2, 256, endpoint=False)
        radii = np.tan(angles)
        self._radii, self._angles = rising(radii * self._gain(radii**2), angles)
        self._max_r2 = np.tan(self._angles[-1]) ** 2

    def rays(self, pixels: NDArray[np.float64]) -> tuple[Row, Row]:
        x, y = self.table(pixels)
        return x, y

    def _distort(self, x: Row, y: Row) -> tuple[Row, Row]:
        r2 = x * x + y * y
        p1, p2 = self._tangential.imag, self._tangential.real
        gain = self._gain(r2) + 2 * p2 * x + 2 * p1 * y
        if np.count_nonzero(far := r2 > self._unfolded_r2):
            folded = ~self._is_unfolded(x[far] + 1j * y[far])
            gain[np.flatnonzero(far)[folded]] = np.nan
        return x * gain + p2 * r2, y * gain + p1 * r2

    @cached_property
    def _unfolded_r2(self) -> float:
        """A squared radius within which the lens folds in no direction."""
        radii = np.tan(self._angles)
        rings = radii[:, None] * np.exp(1j * np.linspace(0, 2 * np.pi, 32, endpoint=False))
        count = int(np.argmin(np.append(self._is_unfolded(rings).all(axis=1), False)))
        return float(radii[max(count - 2, 0)] ** 2)

    def _is_unfolded(self, points: Row) -> Row:
        """Tangential distortion brings the fold nearer than the radial curve's end on one side."""
        r2 = points.real**2 + points.imag**2
        direct, mirrored = self._derivatives(points, r2, self._gain(r2))
        return np.asarray((r2 <= self._max_r2) & (direct.real > np.abs(mirrored)))

    @cached_property
    def table(self) -> RayTable:
        return RayTable(*self._size, self._undistort, _TABLE_TOLERANCE_PX / self._fx)

    def _undistort(self, pixels: Row) -> Row:
        """Invert the radial part by table, then add the tangential part by Newton's method."""
        x, y = self._from_pixels(pixels.real, pixels.imag)
        distorted = x + 1j * y
        radius = np.abs(distorted)
        # Newton cannot start at the very end of the curve, where it is flat.
        angle = np.minimum(np.interp(radius, self._radii, self._angles), 0.98 * self._angles[-1])
        points = distorted * np.where(radius > 0, np.tan(angle) / radius, 1.0)
        tolerance = _TOLERANCE_PX / self._fx
        result = np.full_like(points, np.nan)
        rows = np.arange(len(points))
        for _ in range(_MAX_NEWTON_STEPS):
            r2 = points.real**2 + points.imag**2
            gain = self._gain(r2)
            error = distorted - self._distorted(points, r2, gain)
            residual = np.abs(error)
            # Past the end of the curve the polynomial has roots that are not rays of this lens.
            inside = r2 <= self._max_r2
            solved = inside & (residual <= tolerance)
            result[rows[solved]] = points[solved]
            pending = inside & (residual > tolerance)
            if not pending.any():
                break
            direct, mirrored = self._derivatives(points, r2, gain)
            step = direct.conj() * error - mirrored * error.conj()
            step /= np.abs(direct) ** 2 - np.abs(mirrored) ** 2
            points, distorted, rows = (points + step)[pending], distorted[pending], rows[pending]
        return np.asarray(result)

    def _distorted(self, points: Row, r2: Row, gain: Row) -> Row:
        sheared = self._tangential.conjugate() * points
        return np.asarray(points * (gain + sheared) + 2 * self._tangential * r2)

    def _gain(self, r2: Row) -> Row:
        gain = _cubic(r2, *self._radial)
        return gain / _cubic(r2, *self._divisor) if self._divisor else gain

    def _derivatives(self, points: Row, r2: Row, gain: Row) -> tuple[Row, Row]:
        """Those of the distorted point with respect to the point, and to its conjugate."""
        slope = _cubic_slope(r2, *self._radial)
        if self._divisor:
            slope = (slope - gain * _cubic_slope(r2, *self._divisor)) / _cubic(r2, *self._divisor)
        direct = gain + r2 * slope + 4 * (self._tangential.conjugate() * points).real
        return direct, points * (points * slope + 2 * self._tangential)


def _cubic(x: Row, a: float, b: float, c: float) -> Row:
    result: Row = 1 + x * (a + x * (b + x * c))
    return result


def _cubic_slope(x: Row, a: float, b: float, c: float) -> Row:
    return a + x * (2 * b + x * (3 * c))
