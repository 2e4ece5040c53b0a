"""The motion between two views of the same points, and which points disagree with it.

A point is x and y of its ray at z = 1, and its inverse depth 1 / z. Stereo and depth cameras are
about equally wrong in that at every distance, and it reaches to the horizon.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.tracking.following import typical
from trt_frontend.tracking.poses import Pose, exp_rotation, make_pose

# A guess that this share of the points agree with cannot have a better rival.
_CONVINCING = 0.7
_CONFIDENCE = 0.999
_RANSAC_STEPS = 500
_MAX_STEPS = 12
# A step that moves the points by less than this, in pixels, is the last.
_SETTLED_PX = 0.05
# A point counts half at this many times the median squared error: 95 % efficient on clean data.
_CAUCHY = 4.0
_FURTHEST_M = 1000.0
_LEAST_NOISE_PX = 0.05
_FEWEST_FOR_EPIPOLAR = 12
# The weight of an unknown depth. It only keeps a division finite.
_UNKNOWN = 1e-3


class Sightings(NamedTuple):
    """Points in one camera: 3 x N, with NaN for an unknown inverse depth. Rays must be finite.

    `weights` is 2 x N, and turns an error of the ray, and one of the inverse depth, into pixels.
    """

    points: NDArray[np.float64]
    weights: NDArray[np.float64]

    def take(self, columns: NDArray[np.intp]) -> "Sightings":
        return Sightings(self.points.take(columns, axis=1), self.weights.take(columns, axis=1))


class Motion(NamedTuple):
    """`covariance` is that of a twist in the second camera's frame.

    `agrees` covers every point, and `inliers` counts those with a depth in the first view.
    """

    second_from_first: Pose
    covariance: NDArray[np.float64]
    agrees: NDArray[np.bool_]
    inliers: int


def find_motion(
    first: Sightings, second: Sightings, guess: Pose | None, max_error_px: float, min_inliers: int
) -> Motion | None:
    """Refine `guess` if the points bear it out. If not, start from RANSAC, which is slow."""
    (known,) = np.isfinite(first.points[2]).nonzero()
    if len(known) < min_inliers:
        return None
    best = None if guess is None else refine_motion(first, second, guess, max_error_px)
    if best is None or best.inliers < _CONVINCING * len(known):
        start = _solve_pnp(first.take(known), second.take(known), max_error_px)
        other = None if start is None else refine_motion(first, second, start, max_error_px)
        if best is None or (other and other.inliers > best.inliers):
            best = other
    return best if best and best.inliers >= min_inliers else None


@np.errstate(all="ignore")  # a wrong guess may diverge, and then nothing agrees with it
def refine_motion(
    first: Sightings, second: Sightings, guess: Pose, max_error_px: float
) -> Motion | None:
    """Adjust the pose and the depths together, by Gauss-Newton with a Cauchy loss.

    Library refiners take the depths as exact, and so trust far points too much for translation;
    nor do they give a covariance. Points with no first depth are only tested, not used.
    """
    known = np.isfinite(first.points[2])
    prior = np.where(known, first.points[2], typical(first.points[2, known]))
    prior_weights = np.where(known, first.weights[1] ** 2, _UNKNOWN)
    seen = second.points.copy()
    weights = second.weights.take((0, 0, 1), axis=0)
    unseen = np.isnan(seen[2])
    seen[2, unseen] = weights[2, unseen] = 0
    points = np.vstack([first.points[:2], np.ones_like(prior), prior])
    pose = guess
    # Derivatives by the twist and by the inverse depth, then the residuals.
    table = np.zeros((8, *seen.shape))
    for _ in range(_MAX_STEPS):
        in_front = _linearise(table, pose, points, seen)
        rows = table * weights
        drift = points[3] - prior
        by_depth = np.einsum("ijk,jk->ik", rows, rows[6])
        by_depth[6] += prior_weights
        by_depth[7] += prior_weights * drift
        # What is left of each squared error once its depth has taken up what it can.
        eliminated = by_depth / by_depth[6]
        errors = np.einsum("jk,jk->k", rows[7], rows[7]) + prior_weights * drift * drift
        errors -= by_depth[7] * eliminated[7]
        spread = max(float(typical(errors[known])), _LEAST_NOISE_PX**2)
        trust = (known & in_front) / (1 + errors * (1 / (_CAUCHY * spread)))
        normal = (rows * trust).reshape(8, -1) @ rows.reshape(8, -1).T
        normal -= (by_depth * trust) @ eliminated.T
        solved, inverse = cv2.invert(normal[:6, :6], flags=cv2.DECOMP_CHOLESKY)
        if not (solved and np.isfinite(inverse[0, 0])):
            return None
        step = -inverse @ normal[:6, 7]
        pose = make_pose(exp_rotation(step[3:]), step[:3]) @ pose
        points[3] -= eliminated[7] + step @ eliminated[:6]
        if -step @ normal[:6, 7] < _SETTLED_PX**2 * trust.sum():
            break
    agrees = in_front & (errors <= max_error_px**2)
    return Motion(pose, inverse * spread, agrees, np.count_nonzero(agrees & known))


def _linearise(
    table: NDArray[np.float64], pose: Pose, points: NDArray[Any], seen: NDArray[Any]
) -> NDArray[np.bool_]:
    """Fill `table` for homogeneous `points`, and return which lie in front of the camera."""
    moved = pose[:3] @ points
    in_front = moved[2] > 1e-3
    scale = 1 / np.where(in_front, moved[2], 1)
    moved[2] = points[3]
    moved *= scale
    x, y, depth = moved
    table[0, 0] = table[1, 1] = depth
    table[2] = -depth * moved
    table[3] = -y * moved
    table[4] = x * moved
    table[3, 1] -= 1
    table[4, 0] += 1
    table[5, 0], table[5, 1] = -y, x
    tx, ty, tz = pose[:3, 3].tolist()
    table[6] = (np.array([[tx], [ty], [1]]) - tz * moved) * scale
    table[7] = moved - seen
    return np.asarray(in_front)


def _solve_pnp(first: Sightings, second: Sightings, max_error_px: float) -> Pose | None:
    focal = float(second.weights[0].max())
    depths = 1 / np.maximum(first.points[2], 1 / _FURTHEST_M)
    points = np.column_stack([*(first.points[:2] * depths), depths])
    options = cv2.UsacParams()
    # Twice the limit, since here the first view's errors count too.
    options.threshold, options.confidence = 2 * max_error_px, _CONFIDENCE
    options.maxIterations, options.loMethod = _RANSAC_STEPS, cv2.LOCAL_OPTIM_NULL
    pixels, matrix = second.points[:2].T * focal, np.diag([focal, focal, 1])
    try:
        found, _, rotation, position, _ = cv2.solvePnPRansac(
            points, pixels, matrix, np.zeros(4), params=options
        )
    except cv2.error:  # degenerate points
        return None
    return make_pose(exp_rotation(rotation), position.ravel()) if found else None


def epipolar_agreement(
    first: NDArray[Any], second: NDArray[Any], max_error_px: float, focal_px: float | None
) -> NDArray[np.bool_]:
    """Say which N x 2 points fit one rigid motion: rays if `focal_px` is given, or else pixels."""
    agrees = np.ones(len(first), np.bool_)
    (rows,) = np.isfinite(first[:, 0] + second[:, 0]).nonzero()
    if len(rows) < _FEWEST_FOR_EPIPOLAR:
        return agrees
    pairs, method = (first[rows], second[rows]), cv2.USAC_DEFAULT
    if focal_px:
        limit = max_error_px / focal_px
        _, fits = cv2.findEssentialMat(*pairs, np.eye(3), method, _CONFIDENCE, limit)
    else:
        _, fits = cv2.findFundamentalMat(*pairs, method, max_error_px, _CONFIDENCE)
    # There may be no model for a camera at rest, and nothing is then known against any point.
    if fits is not None and fits.any():
        agrees[rows] = fits.ravel() != 0
    return agrees
