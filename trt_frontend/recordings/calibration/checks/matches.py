"""Whether the points that two cameras both see lie where their calibration says."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import ImageError
from trt_frontend.geometry.rig import CalibrationUncertainty
from trt_frontend.geometry.stereo import StereoPair
from trt_frontend.results import Features, Tracks
from trt_frontend.tracking.observation import Observation, octave_scales

Both = tuple[NDArray[Any], NDArray[Any]]

FEWEST_MATCHES = 30
_MOST_KEYPOINTS = 700
_RATIO = 0.75
_OUTLIER_PX = 3.0
_WINDOW_PX, _FARTHEST_SHIFT_PX = 15, 4.0
_FARTHEST_OFF_AXIS = 0.3  # a cosine
# A pair is at fault if this share of its matches is further off than the tolerance.
_SHARE = 1 / 3
_TOLERANCE_PX, _KEYPOINT_TOLERANCE_PX, _TOLERANCE_RAD = 1.0, 1.6, 0.0015
# The calibration may be this far off besides, in its own standard deviations.
_SIGMAS = 2.5
_STATED = CalibrationUncertainty()


@dataclass(frozen=True)
class Agreement:
    """For each match, in pixels at the image's centre. A negative disparity is behind the pair.

    `unexplained_px` is what is left of the errors, once the calibration has been corrected within
    its uncertainty. That uncertainty gives the disparities their `disparity_sigmas_px`.
    """

    errors_px: NDArray[np.float64]
    unexplained_px: NDArray[np.float64]
    disparities_px: NDArray[np.float64]
    disparity_sigmas_px: NDArray[np.float64]
    tolerance_px: float

    @property
    def is_off_lines(self) -> bool:
        return bool(np.mean(self.unexplained_px > self.tolerance_px) > _SHARE)

    @property
    def is_behind(self) -> bool:
        allowed_px = 2 * self.tolerance_px + _SIGMAS * self.disparity_sigmas_px
        return bool(np.mean(self.disparities_px < -allowed_px) > _SHARE)

    @property
    def fault(self) -> str | None:
        """The symptom, with its usual causes."""
        if self.is_off_lines:
            error_px = np.quantile(self.errors_px, 1 - _SHARE)
            return (
                f"a third of the stereo matches lie {error_px:.1f} px or more from their epipolar "
                "lines, so depth and poses will be wrong: the calibration does not fit these "
                "images (raw or rectified? left and right swapped?), or the two views are not "
                "taken at the same moment"
            )
        if self.is_behind:
            return (
                "the stereo matches lie behind the cameras: left and right are swapped, or the "
                "baseline has the wrong sign (the right camera's Tx, P[0, 3], must be negative), "
                "or the two views are not taken at the same moment"
            )
        return None


def agreement(
    pair: StereoPair,
    first: Observation,
    second: Observation,
    uncertainty: CalibrationUncertainty = _STATED,
) -> Agreement | None:
    """Match by appearance alone, and then ask the calibration. None if too little matches."""
    rows, other_rows = _matches(first.features, second.features)
    pixels, others = first.features.keypoints[rows], second.features.keypoints[other_rows]
    if len(rows) < FEWEST_MATCHES:
        return None
    images = _grey(first), _grey(second)
    if images[0] is not None and images[1] is not None and images[0].shape == images[1].shape:
        pixels, others = _refined(images[0], images[1], pixels, others)
        tolerance_px = _TOLERANCE_PX
    else:
        scales = octave_scales(first.features)[rows]
        tolerance_px = _KEYPOINT_TOLERANCE_PX * float(np.median(scales))
    bearings, other_bearings = pair.first.bearings(pixels), pair.second.bearings(others)
    kept = _of_one_geometry(bearings, other_bearings, pair.focal_px)
    if len(kept) < max(FEWEST_MATCHES, len(rows) / 3):
        return None
    both = bearings[kept], other_bearings[kept]
    disparities, offsets = found = _offsets_px(pair, *both)
    changed = _miscalibrated(pair, (pixels[kept], others[kept]), both, uncertainty)
    effects = np.nan_to_num(np.stack([_offsets_px(pair, *each) - found for each in changed], 2))
    tolerance_px = max(tolerance_px, _TOLERANCE_RAD * pair.focal_px)
    return Agreement(
        np.abs(offsets),
        np.abs(_unexplained(offsets, effects[1])),
        disparities,
        np.linalg.norm(effects[0], axis=1),
        tolerance_px,
    )


def are_on_their_lines(pair: StereoPair, tracks: Tracks) -> bool:
    """Whether so many of all the tracks have a sound stereo match that no fault can be found."""
    rays = tracks.rays, tracks.right_rays
    inverse_ranges, offsets_px = pair.triangulate(
        *(each / np.linalg.norm(each, axis=1)[:, None] for each in rays)
    )
    disparities_px = inverse_ranges * pair.baseline_m * pair.focal_px
    count = np.count_nonzero((offsets_px <= _TOLERANCE_PX) & (disparities_px >= -_TOLERANCE_PX))
    return bool(count >= max(FEWEST_MATCHES, (1 - _SHARE) * len(tracks)))


def _offsets_px(pair: StereoPair, bearings: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    """The rows are along the epipolar lines and across them, both with their signs."""
    ours, theirs = pair.angles(bearings, 0).T, pair.angles(others, 1).T
    along, about = theirs - ours
    return np.asarray(np.array([along, about * np.sin(theirs[0])]) * pair.focal_px)


def _miscalibrated(
    pair: StereoPair, pixels: Both, bearings: Both, sigmas: CalibrationUncertainty
) -> Iterator[Both]:
    """The bearings, with each of the calibration's numbers in turn off by a standard deviation."""
    ours, theirs = bearings
    for side, camera in enumerate((pair.first, pair.second)):
        zoom = sigmas.focal * (pixels[side] - camera.matrix[:2, 2])
        for shift in zoom, *np.eye(2) * sigmas.centre_px:
            moved = camera.bearings(pixels[side] + shift)
            yield (ours, moved) if side else (moved, theirs)
    nearness = pair.triangulate(ours, theirs)[0].clip(0)[:, None]
    for axis in np.eye(3):
        yield ours, theirs + sigmas.rotation_rad * np.cross(axis, theirs)
        yield ours, theirs + sigmas.translation_m * nearness * axis


def _unexplained(offsets: NDArray[Any], effects: NDArray[Any]) -> NDArray[Any]:
    """Less their least-squares fit by the columns of `effects`, with at most `_SIGMAS` of those."""
    strengths, axes = np.linalg.eigh(effects.T @ effects)
    dampings = np.geomspace(1e-2, 1e6, 160)[:, None]
    fits = offsets @ effects @ axes / (strengths + dampings)
    allowed = fits[np.linalg.norm(fits, axis=1) <= _SIGMAS]
    return np.asarray(offsets - effects @ axes @ allowed[0] if len(allowed) else offsets)


def _matches(first: Features, second: Features) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows of those that are clearly each other's best."""
    if min(len(first), len(second)) < FEWEST_MATCHES or (
        first.descriptor_kind != second.descriptor_kind
    ):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    rows = [np.argsort(-each.scores, kind="stable")[:_MOST_KEYPOINTS] for each in (first, second)]
    is_binary = first.descriptors.dtype == np.uint8
    ours, theirs = (
        (each.descriptors if is_binary else each.float_descriptors())[taken]
        for each, taken in zip((first, second), rows, strict=True)
    )
    found = cv2.BFMatcher(cv2.NORM_HAMMING if is_binary else cv2.NORM_L2).knnMatch(ours, theirs, 2)
    clear = [each[0] for each in found if each[1:] and each[0].distance < _RATIO * each[1].distance]
    best = {each.trainIdx: each.queryIdx for each in sorted(clear, key=lambda m: -m.distance)}
    return rows[0][list(best.values())], rows[1][list(best)]


def _grey(view: Observation) -> NDArray[Any] | None:
    """None also for an image that is only on the GPU."""
    try:
        pixels = view.image.pixels if view.image else None
    except ImageError:
        return None
    if pixels is None:
        return None
    return np.ascontiguousarray(pixels if pixels.ndim == 2 else pixels[..., pixels.shape[2] // 2])


def _refined(
    image: NDArray[Any], other: NDArray[Any], pixels: NDArray[Any], others: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Keypoints are good to about a pixel, and aligned patches to a fraction of one."""
    # The two cameras may be exposed differently.
    (mean, spread), (other_mean, other_spread) = (
        (float(each.mean()), float(each.std()) + 1) for each in (image[::4, ::4], other[::4, ::4])
    )
    gain = spread / other_spread
    other = cv2.addWeighted(other, gain, other, 0, mean - gain * other_mean)
    moved, is_found, _ = cv2.calcOpticalFlowPyrLK(
        image,
        other,
        pixels,
        others.copy(),
        winSize=(_WINDOW_PX, _WINDOW_PX),
        maxLevel=0,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    kept = (is_found.ravel() > 0) & (np.abs(moved - others).max(axis=1) < _FARTHEST_SHIFT_PX)
    return pixels[kept], moved[kept]


def _of_one_geometry(
    bearings: NDArray[Any], others: NDArray[Any], focal_px: float
) -> NDArray[np.intp]:
    """The rows that fit some epipolar geometry, which false matches do not."""
    rows = np.flatnonzero(np.minimum(bearings[:, 2], others[:, 2]) > _FARTHEST_OFF_AXIS)
    if len(rows) < FEWEST_MATCHES:
        return rows[:0]
    points = [each[rows, :2] / each[rows, 2:] * focal_px for each in (bearings, others)]
    matrix, fits = cv2.findFundamentalMat(points[0], points[1], cv2.FM_RANSAC, _OUTLIER_PX, 0.99)
    return rows[:0] if matrix is None else rows[fits.ravel() > 0]
