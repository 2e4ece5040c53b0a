"""Undistortion by look-up: one polynomial for each small square of the image."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Solver = Callable[[NDArray[Any]], NDArray[Any]]
"""From pixels, as complex u + iv, to x + iy at z = 1; not finite where there is no ray."""

_SQUARES_ACROSS = 64
_STEPS = 4  # five samples a side, since a cubic would fit any four
_POWERS = np.array([(across, down) for across in range(4) for down in range(4 - across)])
_HORNER_ACROSS = (9, 7), (slice(7, 9), slice(4, 6)), (slice(4, 7), slice(0, 3))
"""The terms with one power of `across`, and those with the next lower that they are added to."""


class RayTable:
    """Agrees with `solve` within `tolerance`, and calls it wherever it would not.

    That is outside the image, and in squares where the lens bends too fast or has no ray.
    `factors` has each square's ten terms for x and y, by row and column. A pixel lies at
    `pixel * scale + origin` among the squares.
    """

    def __init__(self, width: int, height: int, solve: Solver, tolerance: float) -> None:
        self._solve = solve
        side = max(width, height) / _SQUARES_ACROSS
        # One square of NaN all around takes whatever lies outside.
        columns, rows = int(width / side) + 3, int(height / side) + 3
        self.scale, self.origin = 1 / side, 1 + 0.5 / side
        self._last = np.array([[columns - 1], [rows - 1]], np.float32)

        u, v = (
            (np.arange(_STEPS * count + 1) / _STEPS - self.origin) * side
            for count in (columns, rows)
        )
        exact = solve((u + 1j * v[:, None]).ravel()).reshape(len(v), len(u))
        down, across = np.mgrid[: _STEPS + 1, : _STEPS + 1].reshape(2, -1)
        samples = np.stack(
            [
                exact[y::_STEPS, x::_STEPS][:rows, :columns]
                for x, y in zip(across, down, strict=True)
            ]
        ).reshape(len(down), -1)
        terms = (across / _STEPS) ** _POWERS[:, :1] * (down / _STEPS) ** _POWERS[:, 1:]
        with np.errstate(all="ignore"):
            fitted = np.einsum("st,sn->tn", np.linalg.pinv(terms), samples)
            error = np.abs(np.einsum("ts,tn->sn", terms, fitted) - samples).max(axis=0)
        is_good = np.zeros((rows, columns), bool)
        is_good[1:-1, 1:-1] = (error <= tolerance).reshape(rows, columns)[1:-1, 1:-1]
        fitted[:, ~is_good.ravel()] = np.nan
        factors = np.stack([fitted.real.T, fitted.imag.T], axis=2).reshape(rows, columns, -1, 2)
        self.factors: NDArray[np.float32] = factors.astype(np.float32, "C")

    def __call__(self, keypoints: NDArray[Any]) -> NDArray[np.float32]:
        """Return x and y, as two rows. features/rays.cu rounds alike: change both or neither."""
        place = keypoints.T.astype(np.float32, "C")
        place *= self.scale
        place += self.origin
        np.fmin(np.fmax(place, 0, out=place), self._last, out=place)  # also turns NaN into 0
        square = np.floor(place)
        place -= square
        index = (square[1] * self.factors.shape[1] + square[0]).astype(np.intp)
        factors = self.factors.reshape(-1, 2 * len(_POWERS)).take(index, 0)
        sums: Any = factors.T.copy().reshape(len(_POWERS), 2, len(index))
        across, down = place
        for higher, lower in _HORNER_ACROSS:
            sums[lower] += sums[higher] * across
        points: NDArray[np.float32] = ((sums[3] * down + sums[2]) * down + sums[1]) * down + sums[0]
        if np.count_nonzero(unknown := np.isnan(points[0])):
            solved = self._solve(keypoints[unknown, 0] + 1j * keypoints[unknown, 1])
            points[:, unknown] = solved.real, solved.imag
        return points
