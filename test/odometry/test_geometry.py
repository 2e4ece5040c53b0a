"""Stereo, depth images and motion, on points with a known answer."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from trt_frontend import Camera
from trt_frontend.errors import CalibrationError
from trt_frontend.geometry.poses import exp_rotation, invert, log_rotation, make_pose
from trt_frontend.geometry.rig import Rig
from trt_frontend.geometry.stereo import StereoPair
from trt_frontend.imaging.depth.interpolation import inverse_depths_at
from trt_frontend.odometry.motion import epipolar_agreement, find_motion
from trt_frontend.odometry.refinement.method import PointObservations
from trt_frontend.tracking.spacing import spaced_out

FOCAL, PX_M, NOISE_PX = 500.0, 60.0, 0.3
CAMERA = Camera(640, 480, [FOCAL, 0, 320, 0, FOCAL, 240, 0, 0, 1])
MOTION = make_pose(exp_rotation((0.02, -0.1, 0.03)), (0.2, -0.05, -0.5))


def find(first, second, guess):
    return find_motion(first, second, guess, 1.5, 15)


def scene(rng, count=300):
    depths = rng.uniform(2, 40, (count, 1))
    return np.column_stack([rng.uniform(-0.6, 0.6, (count, 2)), np.ones(count)]) * depths


def moved(points, pose):
    return points @ pose[:3, :3].T + pose[:3, 3]


def sightings(points, rng, ray_noise_px):
    values = np.vstack([points.T[:2], np.ones(len(points))]) / points[:, 2]
    sigmas = np.array([[ray_noise_px / FOCAL], [ray_noise_px / FOCAL], [NOISE_PX / PX_M]])
    weights = np.tile([[FOCAL], [PX_M]], len(points))
    return PointObservations(values + rng.normal(size=values.shape) * sigmas, weights)


def two_views(seed, count=300):
    rng = np.random.default_rng(seed)
    points = scene(rng, count)
    return sightings(points, rng, 0), sightings(moved(points, MOTION), rng, NOISE_PX), rng


def error_twist(motion):
    error = motion.second_from_first @ invert(MOTION)
    return np.concatenate([error[:3, 3], log_rotation(error)])


@pytest.mark.parametrize("position", [(0.1, 0.002, -0.004), (-0.1, 0, 0), (0, 0.1, 0)])
def test_a_raw_pair_triangulates_whichever_way_its_baseline_points(position):
    left_from_right = make_pose(exp_rotation((0.02, -0.05, 0.03)), position)
    points = scene(np.random.default_rng(0))
    both = points, moved(points, invert(left_from_right))
    ranges = [np.linalg.norm(each, axis=1, keepdims=True) for each in both]
    inverse, offsets_px = StereoPair(CAMERA, CAMERA, left_from_right).triangulate(
        *np.divide(both, ranges)
    )
    assert np.allclose(1 / inverse, ranges[0].ravel(), rtol=1e-3)
    assert offsets_px.max() < 1e-3


def test_extrinsics_come_back_from_opencvs_r_and_p():
    pose = make_pose(exp_rotation((0.02, -0.05, 0.03)), (-0.1, 0.002, -0.004))
    lens = CAMERA.matrix, np.zeros(5)
    r1, r2, p1, p2, *_ = cv2.stereoRectify(
        *lens, *lens, (640, 480), pose[:3, :3], pose[:3, 3:].copy()
    )
    pair = (replace(CAMERA, rectification=r, projection=p) for r, p in ((r1, p1), (r2, p2)))
    assert np.allclose(Rig(pair).stereo_pair().first_from_second, invert(pose))
    with pytest.raises(CalibrationError, match="no baseline"):
        Rig([CAMERA, CAMERA]).stereo_pair()


@pytest.mark.parametrize(("dtype", "unit"), [(np.uint16, 1000), (np.float32, 1)])
def test_depth_is_interpolated_on_surfaces_and_unknown_in_holes_and_on_edges(dtype, unit):
    depth = np.array([[2.0, 2.04, 5, 5, 0], [2.0, 2.04, 5, 5, 5]]) * unit
    points = np.float32([(0.5, 0.5), (1.5, 0), (2, 1.4), (3.5, 0), (5, 2)])
    found = 1 / inverse_depths_at(depth.astype(dtype), points)
    assert np.allclose(found, [2.02, np.nan, 5, np.nan, np.nan], atol=1e-3, equal_nan=True)


@pytest.mark.parametrize("guess", [None, MOTION, np.eye(4), invert(MOTION)])
def test_motion_is_found_among_outliers_from_any_guess(guess):
    first, second, rng = two_views(0)
    second.points[:2, :120] += rng.normal(size=(2, 120)) * 0.1
    first.points[2, ::5] = second.points[2, ::3] = np.nan
    motion = find(first, second, guess)
    assert np.abs(error_twist(motion)).max() < 0.005
    assert motion.agrees[120:].mean() > 0.97
    assert motion.agrees[:120].mean() < 0.05


def test_unrelated_or_too_few_points_give_no_motion():
    first, second, rng = two_views(0)
    assert not find(first, second.take(rng.permutation(300)), np.eye(4))
    assert not find(first.take(np.arange(14)), second.take(np.arange(14)), MOTION)
    one_point = np.zeros(50, np.intp)
    assert not find(first.take(one_point), second.take(one_point), MOTION)


def test_the_covariance_covers_the_errors_without_dwarfing_them():
    motions = [find(*two_views(seed)[:2], MOTION) for seed in range(60)]
    squares = [(e := error_twist(m)) @ np.linalg.solve(m.covariance, e) / 6 for m in motions]
    assert 0.2 < np.mean(squares) < 1


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_one_camera_rejects_points_off_their_epipolar_lines(is_calibrated):
    first, second, rng = two_views(1)
    second.points[:2, :60] += rng.normal(size=(2, 60)) * 0.1
    before, after = (
        each.points[:2].T * (1 if is_calibrated else FOCAL) for each in (first, second)
    )
    agrees = epipolar_agreement(before, after, 1.5, FOCAL if is_calibrated else None)
    assert agrees[60:].mean() > 0.97
    assert agrees[:60].mean() < 0.15
    assert epipolar_agreement(before, before, 1.5, FOCAL if is_calibrated else None).all()


@pytest.mark.parametrize("spacing", [0.5, 7, 30])
def test_chosen_points_keep_their_distance(spacing):
    points = np.random.default_rng(0).uniform(0, 300, (2020, 2)).astype(np.float32)
    chosen = points[20:][
        spaced_out(points[20:], np.ones(len(points) - 20), points[:20], spacing, 500)
    ]
    gaps = np.linalg.norm(chosen[:, None] - np.vstack([chosen, points[:20]]), axis=2)
    assert np.sort(gaps, axis=1)[:, 1].min() >= spacing
    assert min(500, 0.3 * (300 / spacing) ** 2) <= len(chosen) <= 500
