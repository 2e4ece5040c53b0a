"""Fits a pose to measurements, and says how well they agree with it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import compiled, part
from trt_frontend.geometry.algebra import Array, apply, inverse_of, product, step_between
from trt_frontend.geometry.poses import Pose, invert
from trt_frontend.odometry.frame import RigFrame
from trt_frontend.odometry.locating.problem import set_up
from trt_frontend.odometry.locating.sensitivity import calibration_hessian
from trt_frontend.odometry.locating.solving import solve
from trt_frontend.odometry.measuring import Measurements
from trt_frontend.odometry.motion import solve_pnp
from trt_frontend.odometry.window.bundle import WEIGHTS
from trt_frontend.odometry.window.landmarks import Known, Landmarks
from trt_frontend.odometry.window.noise import Noise, outlier_limit, robust_scale, shown_by
from trt_frontend.tracking.labels import rows_in
from trt_frontend.tracking.median import median

# The robust scale starts wide, to reach the pose from a poor guess, and narrows to the noise.
FROM_AFAR_PX, FROM_NEAR_PX = np.array([8.0, 3.0, 0, 0, 0, 0, 0]), np.zeros(5)
AGREEMENT_STEPS = 2
NOISE_FACTOR = 1.1  # a fit's residuals are smaller than the errors
NO_PRIOR, _FIXED = np.eye(6) * 1e-4, np.eye(6) * 1e12
# A pose that this share of the points agree with cannot have a better rival.
_CONVINCING = 0.7
# Noise that jumps by this factor hints at a compromise between the scene and something that moves.
_SUSPECT = 1.5
_FURTHEST = 1e-3  # the least inverse range that RANSAC's points get
_WIDEST_COSINE = 0.2  # RANSAC takes rays at z = 1


class Fit(NamedTuple):
    """`covariance` is the pose's, and `sensitivity` says how it follows the calibration.

    `agrees` has an entry for each measurement. `tracked` landmarks agree, `inliers` of them with
    depth, out of `tried` with depth. `noise_px` is what the residuals show, and `support`
    counts the landmarks with depth by how closely they agree.
    """

    pose: Pose
    covariance: Array
    sensitivity: Array
    agrees: NDArray[np.bool_]
    tracked: int
    inliers: int
    tried: int
    noise_px: float
    support: float


def locate(
    landmarks: Landmarks,
    frame: RigFrame,
    measurements: Measurements,
    guess: Pose,
    covariance: Array | None,
    noise: Noise,
    search: bool = True,
    is_near: bool = False,
) -> Fit:
    """Refine `guess`, which is a prior too if it has a covariance. If few agree, try RANSAC.

    A guess that `is_near` has been fitted before.
    """
    prior = (
        NO_PRIOR if covariance is None else np.array(np.linalg.inv(covariance), float, order="C")
    )
    scales_px = FROM_NEAR_PX if is_near else FROM_AFAR_PX
    best = _refine(landmarks, frame, measurements, guess, guess, prior, noise, scales_px)
    if search and not is_convincing(best, noise):
        start = search_pose(landmarks, frame, measurements, noise.scale_px)
        if start is not None:
            other = _refine(
                landmarks, frame, measurements, start, guess, prior, noise, FROM_NEAR_PX
            )
            return max(best, other, key=lambda fit: fit.support)
    return best


def is_convincing(fit: Fit, noise: Noise) -> bool:
    return fit.inliers >= _CONVINCING * fit.tried and fit.noise_px < _SUSPECT * noise.sigma_px


def agreement(
    landmarks: Landmarks, frame: RigFrame, measurements: Measurements, fit: Fit, noise: Noise
) -> NDArray[np.bool_]:
    """Say which further measurements agree with a fit."""
    inputs, poses = _inputs(landmarks, frame, measurements), (fit.pose, fit.pose, _FIXED)
    return Fit(*_fitted(*inputs, poses, np.zeros(AGREEMENT_STEPS), noise, fit.noise_px)).agrees


def search_pose(
    landmarks: Landmarks, frame: RigFrame, measurements: Measurements, limit_px: float
) -> Pose | None:
    """Find the body's pose by RANSAC, in the camera that has the most landmarks with depth."""
    rows = landmarks.rows_of(measurements.labels)
    usable = (rows >= 0) & (measurements.bearings[:, 2] > _WIDEST_COSINE)
    usable[usable] = landmarks.has_depth[rows[usable]]
    index = int(np.bincount(measurements.cameras[usable], minlength=1).argmax())
    usable &= measurements.cameras == index
    if not (usable.any() and (camera := frame.rig.cameras[index])):
        return None
    rows, bearings = rows[usable], measurements.bearings[usable]
    origin = np.eye(4)
    origin[:3, 3] = landmarks.frames[rows[0], :, 3]
    points = landmarks.directions(rows, origin[:3, 3])
    points /= np.maximum(landmarks.parameters[rows, 2:], _FURTHEST)
    limit_px /= float(median(measurements.rows[usable, WEIGHTS]))
    found = solve_pnp(
        points, bearings[:, :2] / bearings[:, 2:], camera.pinhole_matrix[0, 0], limit_px
    )
    return None if found is None else origin @ invert(frame.mounts[index] @ found)


def _refine(
    landmarks: Landmarks,
    frame: RigFrame,
    measurements: Measurements,
    start: Pose,
    guess: Pose,
    prior: Array,
    noise: Noise,
    scales_px: Array,
) -> Fit:
    inputs = _inputs(landmarks, frame, measurements)
    return Fit(*_fitted(*inputs, (start, guess, prior), scales_px, noise, 0.0))


def _inputs(
    landmarks: Landmarks, frame: RigFrame, measurements: Measurements
) -> tuple[Known, tuple[Array, Array, Array], Measurements, Array]:
    others = landmarks.information, landmarks.sensitivities, landmarks.corrections
    return landmarks.known, others, measurements, frame.mounts


@compiled
def _fitted(
    known: Known,
    others: tuple[Array, Array, Array],
    measurements: Measurements,
    mounts: Array,
    poses: tuple[Pose, Pose, Array],
    least_scales_px: Array,
    noise: Noise,
    known_noise_px: float,
) -> tuple[Any, ...]:
    """Return the fields of a `Fit`. `poses` are the start, and the prior's mean and information."""
    (information, sensitivities, corrections), (start, guess, prior) = others, poses
    rows, scales_px = rows_in(known.rows, measurements.labels), least_scales_px.copy()
    for n in range(len(scales_px)):
        scales_px[n] = max(scales_px[n], robust_scale(noise))
    landmarks = known.frames, known.parameters, information, corrections
    problem = set_up(landmarks, rows, measurements.cameras, measurements.rows, mounts)
    pull = apply(prior, step_between(guess, start))
    pose, hessian, errors = solve(problem, start, prior, pull, scales_px, noise.sigma_px)
    noise_px = known_noise_px or shown_by(noise, errors)
    limits = outlier_limit(noise, noise_px), robust_scale(noise)
    agrees, tracked, inliers, tried, support = _judge(rows, errors, known.has_depth, *limits)
    for i in range(6):
        hessian[i, i] += NO_PRIOR[i, i]
    covariance = inverse_of(hessian)
    sensitivity = product(covariance, calibration_hessian(problem, mounts, sensitivities))
    for i in range(6):
        for j in range(sensitivity.shape[1]):
            sensitivity[i, j] *= -1
        for j in range(6):
            covariance[i, j] *= (NOISE_FACTOR * noise_px / noise.sigma_px) ** 2
    return pose, covariance, sensitivity, agrees, tracked, inliers, tried, noise_px, support


@part
def _judge(
    rows: NDArray[np.intp], errors: Array, has_depth: NDArray[np.bool_], limit: float, scale: float
) -> tuple[NDArray[np.bool_], int, int, int, float]:
    """A landmark counts by its first measurement. One that is not known agrees."""
    agrees, is_counted = np.empty(len(rows), np.bool_), np.zeros(len(has_depth), np.bool_)
    tracked, inliers, tried, support = 0, 0, 0, 0.0
    for m, row in enumerate(rows):
        agrees[m] = row < 0 or errors[m] <= limit
        if row >= 0 and not is_counted[row]:
            is_counted[row], tracked = True, tracked + agrees[m]
            if has_depth[row]:
                inliers, tried = inliers + agrees[m], tried + 1
                support += 1 / (1 + (errors[m] / scale) ** 2)
    return agrees, tracked, inliers, tried, support
