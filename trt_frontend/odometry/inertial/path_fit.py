"""Least squares between the camera's path, which jitters, and the IMU's, which drifts."""

import numpy as np

from trt_frontend.geometry.algebra import Array

DRIFT_S = 0.5  # The camera drifts as far in this time as it jitters.
CAMERA_FACTORS = np.geomspace(1 / 4, 16, 13)
IMU_FACTORS = np.array([1.0, 2, 4, 8])  # A data sheet's noise leaves out a vehicle's vibration.


class PathFit:
    """Solves `scale * seen = felt + design @ values` for N points of three axes.

    The covariance of `felt` along each axis is `spread @ spread.T`. The values have zero-mean
    priors with `sigmas`. `length` gives the norm of the first three, and its sigma. A `noise` is
    the jitter of `seen`, in its own unit, and a factor on `spread`.
    """

    def __init__(
        self,
        times: Array,
        seen: Array,
        felt: Array,
        design: Array,
        spread: Array,
        sigmas: Array,
        length: tuple[float, float] | None = None,
    ) -> None:
        # In these modes both covariances are diagonal, so a new scale or noise is only new weights.
        camera = np.eye(len(times)) + np.minimum.outer(times, times) / DRIFT_S
        whitener = np.linalg.inv(np.linalg.cholesky(camera))
        whitened = whitener @ spread
        variances, vectors = np.linalg.eigh(whitened @ whitened.T)
        self._variances, self._spread = np.maximum(variances, 0), vectors.T @ whitened
        self._columns = np.tensordot(vectors.T @ whitener, np.dstack([design, seen, felt]), 1)
        design = self._columns[:, :, :-2]
        self._products = design.transpose(0, 2, 1) @ self._columns
        self._prior, self._length = 1 / sigmas**2, length

    def costs(self, scales: Array, noise: Array) -> Array:
        """The least chi-square at each scale. The camera's noise in metres grows with the scale."""
        return self._solve(scales, np.tile(noise, (len(scales), 1)))[2]

    def solve(self, scale: float, noise: Array) -> tuple[Array, Array]:
        """Return the values and their covariance."""
        values, information, _, _ = self._solve(np.array([scale]), noise[None])
        return values[0], np.asarray(np.linalg.inv(information[0]))

    def likeliest_noise(self, scale: float, expected_jitter: float) -> Array:
        """By restricted maximum likelihood. Few points leave it near what was expected."""
        factors = np.stack(np.meshgrid(CAMERA_FACTORS, IMU_FACTORS), -1).reshape(-1, 2)
        noises = factors * [expected_jitter, 1]
        _, information, costs, weights = self._solve(np.full(len(noises), scale), noises)
        costs += np.linalg.slogdet(information)[1] - 3 * np.log(weights).sum(1)
        return np.asarray(noises[(costs + 2 * (np.log(factors) ** 2).sum(1)).argmin()])

    def is_plausible(self, scale: float, noise: Array) -> bool:
        """Whether the paths agree without the largest jitter, and without absurd values."""
        values, _, costs, weights = self._solve(np.array([scale]), noise[None])
        return bool(costs[0] < 4 * weights.size + 20 and values[0] ** 2 @ self._prior < 50)

    def smooth(
        self, scale: float, noise: Array, values: Array, spread: Array
    ) -> tuple[Array, Array, Array]:
        """Estimate another effect of the IMU's noise, whose `spread` has the same columns.

        Returns it (N x 3), its Jacobian by the values, and the variance that is left.
        """
        shared = noise[1] ** 2 * spread @ self._spread.T
        gain = shared * self._weights(np.array([scale]), noise[None])
        left = noise[1] ** 2 * (spread**2).sum(1) - (gain * shared).sum(1)
        residuals = self._columns @ np.array([*-values, scale, -1])
        return gain @ residuals, -np.tensordot(gain, self._columns[:, :, :-2], 1), left

    def _weights(self, scales: Array, noises: Array) -> Array:
        camera = (scales * noises[:, 0])[:, None] ** 2
        return np.asarray(1 / (camera + noises[:, 1:] ** 2 * self._variances))

    def _solve(self, scales: Array, noises: Array) -> tuple[Array, Array, Array, Array]:
        """Return values, information, chi-square and weights, for many scales and noises."""
        weights = self._weights(scales, noises)
        sums = np.tensordot(weights, self._products, 1)
        information = sums[:, :, :-2] + np.diag(self._prior)
        right = sums[:, :, -2:-1] * scales[:, None, None] - sums[:, :, -1:]
        values, costs = np.linalg.solve(information, right), np.zeros(len(scales))
        if self._length is not None:
            (length, sigma), free = self._length, information
            for _ in range(3):
                along = np.zeros_like(values)
                along[:, :3] = values[:, :3] + 1e-12
                along /= np.linalg.norm(along, axis=1, keepdims=True)
                information = free + along @ along.transpose(0, 2, 1) / sigma**2
                values = np.linalg.solve(information, right + along * length / sigma**2)
            costs += ((np.linalg.norm(values[:, :3, 0], axis=1) - length) / sigma) ** 2
        values = values[:, :, 0]
        residuals = self._columns @ np.vstack([-values.T, scales, -np.ones(len(scales))])
        costs += (weights * (residuals**2).sum(1).T).sum(1) + values**2 @ self._prior
        return np.asarray(values), information, costs, weights
