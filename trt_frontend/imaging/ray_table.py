"""Undistortion by look-up: one quadratic for each small square of the image."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Solver = Callable[[NDArray[Any]], NDArray[Any]]
"""From pixels, as complex u + iv, to x + iy at z = 1; not finite where there is no ray."""

_SQUARES_ACROSS = 128
_STEPS = 3  # four samples a side, since a quadratic would fit any three


class RayTable:
    """Agrees with `solve` within `tolerance`, and calls it wherever it would not.

    That is outside the image, and in squares where the lens bends too fast or has no ray.
    """

    def __init__(self, width: int, height: int, solve: Solver, tolerance: float) -> None:
        self._solve = solve
        side = max(width, height) / _SQUARES_ACROSS
        # One square of NaN all around takes whatever lies outside.
        columns, rows = int(width / side) + 3, int(height / side) + 3
        self._scale, self._origin, self._columns = 1 / side, 1 + 0.5 / side, columns
        self._last = np.array([[columns - 1], [rows - 1]], np.float32)

        u, v = (
            (np.arange(_STEPS * count + 1) / _STEPS - self._origin) * side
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
        a, b = across / _STEPS, down / _STEPS
        terms = np.stack([a**0, a, a * a, a * b, b, b * b], axis=1)
        with np.errstate(all="ignore"):
            fitted = np.einsum("ts,sn->tn", np.linalg.pinv(terms), samples)
            error = np.abs(np.einsum("st,tn->sn", terms, fitted) - samples).max(axis=0)
        is_good = np.zeros((rows, columns), bool)
        is_good[1:-1, 1:-1] = (error <= tolerance).reshape(rows, columns)[1:-1, 1:-1]
        fitted[:, ~is_good.ravel()] = np.nan
        self._terms = np.stack([fitted.real, fitted.imag], axis=1).astype(np.float32)

    def __call__(self, keypoints: NDArray[np.float64]) -> NDArray[np.float32]:
        """Return x and y, as two rows."""
        place = np.multiply(keypoints.T, self._scale, order="C", dtype=np.float32)
        place += self._origin
        place = np.fmin(np.fmax(place, 0), self._last)  # these also turn NaN into 0
        square = np.floor(place)
        a, b = place - square
        index = (square[1] * self._columns + square[0]).astype(np.intp)
        one, by_a, by_aa, by_ab, by_b, by_bb = self._terms.take(index, axis=2)
        points: NDArray[np.float32] = (
            one + a * (by_a + a * by_aa + b * by_ab) + b * (by_b + b * by_bb)
        )
        if (unknown := np.isnan(one[0])).any():
            solved = self._solve(keypoints[unknown, 0] + 1j * keypoints[unknown, 1])
            points[:, unknown] = solved.real, solved.imag
        return points
