"""The solver and the window, on measurements that are made from known poses and points."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version

import numba
import numpy as np
import pytest

from trt_frontend import Rig
from trt_frontend.geometry.algebra import moved, step_between
from trt_frontend.geometry.poses import invert
from trt_frontend.geometry.stereo import is_inside
from trt_frontend.odometry.frame import RigFrame, layout_of
from trt_frontend.odometry.locating.fit import locate
from trt_frontend.odometry.measuring import Measurements
from trt_frontend.odometry.window import solver
from trt_frontend.odometry.window.bundle import (
    CALIBRATION,
    INVERSE_RANGE,
    ROW,
    Bundle,
    Views,
    set_row,
)
from trt_frontend.odometry.window.landmarks import Landmarks
from trt_frontend.odometry.window.noise import Noise
from trt_frontend.odometry.window.window import SLOTS, Window
from trt_frontend.recordings.simulation import rigs

NOISE_PX, NO_ROBUSTNESS_PX, DEPTH_WEIGHT = 0.3, 1e6, 40.0
ROUND, ASKEW = (1.0, 0.0, 1.0), (0.9, 0.2, 0.6)


def rows_of(camera, pixels, whitener=ROUND):
    fans = camera.bearings(pixels[:, None] + [(0, 0), (1, 0), (0, 1)]).reshape(-1, 3, 3)
    rows = np.empty((len(pixels), ROW))
    _set_rows(rows, fans, pixels - camera.matrix[:2, 2], whitener)
    return rows


@numba.njit
def _set_rows(rows, fans, offsets, whitener):
    for n in range(len(rows)):
        set_row(rows[n], fans[n], (offsets[n, 0], offsets[n, 1]), whitener)


def in_frame(pose, points):
    return (points - pose[:3, 3]) @ pose[:3, :3]


def points_of(bundle):
    a, b, rho = bundle.parameters.T
    return np.einsum("nij,jn->ni", bundle.frames, [a / rho, b / rho, 1 / rho, np.ones_like(a)])


def bundle_of(camera, poses, mounts, points, noise_px, whitener=ROUND):
    """Every camera sees every point from every pose. Also return the pixels and true ranges."""
    views = (poses[:, None] @ mounts).reshape(-1, 4, 4)
    local = np.stack([in_frame(view, points) for view in views], axis=1).reshape(-1, 3)
    pixels = camera.project(local) + np.random.default_rng(1).normal(0, noise_px, (len(local), 2))
    count, ranges = len(points), np.linalg.norm(local, axis=1)
    first = slice(None, None, len(views))
    corrections = np.zeros((len(mounts), CALIBRATION))
    exact = rows_of(camera, camera.project(local[first]))
    own = Views(np.arange(count), *np.zeros((2, count), np.int64), exact)
    frames = Landmarks.none(corrections).with_new(own, views).frames
    parameters = np.outer(1 / ranges[first], [0, 0, 1])
    prior = parameters.copy(), np.zeros((count, 3, 3)), np.empty((count, 3, 0))
    slots, cameras = np.divmod(np.tile(np.arange(len(views)), count), len(mounts))
    seen = np.arange(count + 1) * len(views), slots, cameras, rows_of(camera, pixels, whitener)
    mounts = np.tile(mounts, (len(poses), 1, 1, 1))
    return (
        Bundle(poses.copy(), mounts, frames, parameters, *prior, *seen, corrections),
        pixels,
        ranges,
    )


def stepped(poses, steps):
    return np.array([moved(*each) for each in zip(poses, steps.reshape(-1, 6), strict=True)])


def at_origin(count):
    return np.tile(np.eye(4), (count, 1, 1))


def fisheye_bundle(noise_px):
    """Two fisheyes that are mounted askew, the first with depth, and points all round them."""
    random, camera = np.random.default_rng(0), rigs.fisheye(2000, 300)
    poses, mounts = (stepped(at_origin(n), random.normal(0, 0.1, (n, 6))) for n in (3, 2))
    off_axis, around = np.radians(np.linspace(5, 110, 12)), random.uniform(0, 2 * np.pi, 12)
    across = np.sin(off_axis) * [np.cos(around), np.sin(around)]
    points = np.transpose([*across, np.cos(off_axis)] * random.uniform(2, 5, 12))
    bundle, pixels, ranges = bundle_of(camera, poses, mounts, points, noise_px, ASKEW)
    assert np.count_nonzero(bundle.rows[:, 8] < -0.1) > 5, "some rays must pass 90 degrees"
    inverse = 1 / ranges + random.normal(0, noise_px / DEPTH_WEIGHT, len(ranges))
    bundle.rows[:, INVERSE_RANGE] = np.where(bundle.cameras == 0, inverse, np.nan)
    bundle.rows[:, INVERSE_RANGE + 1] = DEPTH_WEIGHT
    return camera, bundle, pixels


def derivatives(function, size, h=1e-6):
    return np.transpose([(function(step) - function(-step)) / (2 * h) for step in h * np.eye(size)])


def couplings_of(system):
    return solver.landmark_moves(system, np.eye(len(system.gradient)))


def correlation_gap(matrix, expected):
    sigmas = np.sqrt(expected.diagonal())
    return np.abs((matrix - expected) / np.outer(sigmas, sigmas)).max()


def test_the_normal_equations_are_those_of_the_pixels_and_depths():
    camera, bundle, pixels = fisheye_bundle(noise_px=0)
    posed, size = 6 * len(bundle.poses), 6 * len(bundle.poses) + bundle.corrections.size
    whitener = np.take(ASKEW, [[0, 1], [1, 2]])

    def residuals(step):
        """By the equidistant model itself, with nothing of the solver's."""
        errors = step[posed:size].reshape(-1, CALIBRATION)
        views = stepped(bundle.poses, step[:posed])[:, None] @ stepped(
            bundle.mounts[0], errors[:, :6]
        )
        views, errors = views[bundle.slots, bundle.cameras], errors[bundle.cameras]
        parameters = bundle.parameters + step[size:].reshape(-1, 3)
        points = points_of(bundle._replace(parameters=parameters)).repeat(np.diff(bundle.starts), 0)
        x, y, z = local = np.einsum("nij,ni->jn", views[:, :3, :3], points - views[:, :3, 3])
        radius = camera.matrix[0, 0] * (1 + errors[:, 6]) * np.arctan2(np.hypot(x, y), z)
        shown = np.transpose(radius * local[:2] / np.hypot(x, y)) + camera.matrix[:2, 2]
        measured = bundle.rows[:, INVERSE_RANGE] / (1 + errors[:, 9])
        depths = DEPTH_WEIGHT * np.nan_to_num(1 / np.linalg.norm(local, axis=0) - measured)
        return np.append((shown + errors[:, 7:9] - pixels) @ whitener, depths) / NOISE_PX

    jacobian = derivatives(residuals, size + bundle.parameters.size)
    full = jacobian.T @ jacobian
    couplings = -np.linalg.solve(full[size:, size:], full[size:, :size])
    reduced = full[:size, :size] + full[:size, size:] @ couplings
    system = solver.linearise(bundle, NO_ROBUSTNESS_PX, NOISE_PX, True)

    # The solver takes the lens's slope over a whole pixel. The second camera has no depth's scale.
    assert correlation_gap(system.hessian[:-1, :-1], reduced[:-1, :-1]) < 0.005
    assert not system.hessian[-1].any()
    for n, (information, coupling) in enumerate(
        zip(system.information, couplings_of(system), strict=True)
    ):
        own = slice(size + 3 * n, size + 3 * n + 3)
        assert correlation_gap(information, full[own, own]) < 0.005
        scales = np.sqrt(np.outer(full.diagonal()[own], full.diagonal()[:size]))
        assert (np.abs(information @ coupling + full[own, :size]) <= 0.005 * scales).all()


def test_the_gradient_is_that_of_the_robust_cost_far_from_the_solution():
    _, bundle, _ = fisheye_bundle(noise_px=5)
    posed, scale_px = 6 * len(bundle.poses), 4.0
    size = posed + bundle.corrections.size

    def cost(step):
        changed = bundle._replace(
            poses=stepped(bundle.poses, step[:posed]),
            corrections=step[posed:size].reshape(-1, CALIBRATION),
            parameters=bundle.parameters + step[size:].reshape(-1, 3),
        )
        errors = solver.linearise(changed, scale_px, NOISE_PX, True).errors
        return np.log1p((errors / scale_px) ** 2).sum() * (scale_px / NOISE_PX) ** 2 / 2

    numeric = derivatives(cost, size + bundle.parameters.size, h=1e-7)
    system = solver.linearise(bundle, scale_px, NOISE_PX, True)
    by_landmarks = -np.einsum("nij,nj->ni", system.information, system.steps)
    by_others = system.gradient - np.einsum("nij,ni->j", couplings_of(system), by_landmarks)
    assert np.append(by_others, by_landmarks) == pytest.approx(numeric, rel=1e-5, abs=1e-3)


def test_one_poses_own_solver_gives_what_the_windows_gives():
    _, bundle, _ = fisheye_bundle(noise_px=0.5)
    random, count = np.random.default_rng(2), len(bundle.frames)
    kept = np.flatnonzero(bundle.slots == 0)
    kept = kept[(bundle.cameras[kept] == 0) | (random.random(len(kept)) < 0.6)]
    rows = bundle.starts.searchsorted(kept, side="right") - 1
    roots = random.normal(0, 1, (count, 3, 3)) * [[900], [900], [60]]
    bundle = bundle._replace(
        poses=stepped(bundle.poses[:1], random.normal(0, 0.004, 6)),
        mounts=bundle.mounts[:1],
        information=roots @ roots.transpose(0, 2, 1),
        sensitivities=random.normal(0, 0.1, (count, 3, bundle.corrections.size)),
        starts=rows.searchsorted(np.arange(count + 1)),
        corrections=random.normal(0, 1e-4, bundle.corrections.shape),
        **{name: getattr(bundle, name)[kept] for name in ("slots", "cameras", "rows")},
    )
    own = bundle.frames, bundle.means, bundle.information, bundle.sensitivities, bundle.corrections
    landmarks, order = Landmarks(np.arange(count), *own), random.permutation(len(rows))
    measurements = Measurements(rows[order], bundle.cameras[order], bundle.rows[order])
    frame, noise = RigFrame(0, None, [], None, np.zeros(2), bundle.mounts[0]), Noise(9.0, 1.0)
    fit = locate(landmarks, frame, measurements, bundle.poses[0], None, noise, search=False)

    terms = np.zeros((6, 6)), np.zeros(6), np.arange(6), np.linspace(8, noise.scale_px, 30)
    solver.Solver(bundle, noise.sigma_px).adjust(*terms)
    system = solver.linearise(bundle, noise.scale_px, noise.sigma_px, True)
    hessian, gap = system.hessian[:6, :6], step_between(fit.pose, bundle.poses[0])
    assert gap @ hessian @ gap < 0.1**2
    assert fit.noise_px == pytest.approx(np.median(system.errors[:, 0]) / 1.177, rel=0.1)
    covariance = np.linalg.inv(hessian)
    assert correlation_gap(fit.covariance / (1.1 * fit.noise_px) ** 2, covariance) < 0.02
    expected = -covariance @ system.hessian[:6, 6:]
    assert (np.abs(fit.sensitivity - expected) <= 0.02 * np.abs(expected).max(axis=0)).all()


def test_gtsam_finds_the_same_poses_points_and_covariance():
    gtsam = pytest.importorskip("gtsam")
    if version("gtsam").startswith("4.2") and not np.__version__.startswith("1."):
        pytest.skip("GTSAM 4.2 crashes with NumPy 2")
    random, rig = np.random.default_rng(0), rigs.stereo()
    camera, mounts = rig.cameras[0], layout_of(rig).mounts
    truth = stepped(at_origin(5), np.outer(range(5), [0.1, 0.02, 0.08, 0.01, -0.02, 0.015]))
    points = random.uniform((-1, -0.8, 2.5), (1.2, 0.8, 6), (60, 3))
    bundle, pixels, _ = bundle_of(camera, truth, mounts, points, NOISE_PX)
    bundle.poses[1:] = stepped(truth[1:], random.normal(0, 0.01, (4, 6)))
    bundle.parameters[:, 2] *= random.uniform(0.9, 1.1, len(points))

    graph, start = gtsam.NonlinearFactorGraph(), gtsam.Values()
    pose_key, point_key = gtsam.symbol_shorthand.X, gtsam.symbol_shorthand.L
    (fx, _, cx), (_, fy, cy), _ = camera.matrix
    lens, noise = gtsam.Cal3_S2(fx, fy, 0, cx, cy), gtsam.noiseModel.Isotropic.Sigma(2, NOISE_PX)
    graph.add(gtsam.NonlinearEqualityPose3(pose_key(0), gtsam.Pose3(truth[0])))
    for slot, pose in enumerate(bundle.poses):
        start.insert(pose_key(slot), gtsam.Pose3(pose))
    for n, point in enumerate(points_of(bundle)):
        start.insert(point_key(n), point)
        for m in range(*bundle.starts[n : n + 2]):
            keys, mount = (pose_key(bundle.slots[m]), point_key(n)), mounts[bundle.cameras[m]]
            factor = pixels[m], noise, *keys, lens, gtsam.Pose3(mount)
            graph.add(gtsam.GenericProjectionFactorCal3_S2(*factor))
    theirs = gtsam.LevenbergMarquardtOptimizer(graph, start).optimize()
    marginals = gtsam.Marginals(graph, theirs)

    size, scales_px = 6 * len(truth), np.full(10, NO_ROBUSTNESS_PX)
    no_prior = np.zeros((size, size)), np.zeros(size)
    solver.Solver(bundle, NOISE_PX).adjust(*no_prior, np.arange(6, size), scales_px)
    hessian = solver.linearise(bundle, NO_ROBUSTNESS_PX, NOISE_PX, False).hessian
    covariance = np.linalg.inv(hessian[6:, 6:])

    assert bundle.poses[0] == pytest.approx(truth[0])
    for slot in range(1, len(truth)):
        expected = np.roll(marginals.marginalCovariance(pose_key(slot)), 3, (0, 1))  # turn last
        own = slice(6 * slot - 6, 6 * slot)
        assert correlation_gap(covariance[own, own], expected) < 0.01
        gap = step_between(bundle.poses[slot], theirs.atPose3(pose_key(slot)).matrix().copy())
        assert gap @ np.linalg.solve(expected, gap) < 0.1**2
    for n, point in enumerate(points_of(bundle)):
        gap = point - theirs.atPoint3(point_key(n))
        assert gap @ np.linalg.solve(marginals.marginalCovariance(point_key(n)), gap) < 0.1**2


def test_a_bundle_in_parts_on_threads_gives_what_it_gives_whole():
    random, rig = np.random.default_rng(0), rigs.stereo()
    poses = stepped(at_origin(5), random.normal(0, 0.05, (5, 6)))
    points = random.uniform((-1, -0.8, 2.5), (1.2, 0.8, 6), (450, 3))
    bundle = bundle_of(rig.cameras[0], poses, layout_of(rig).mounts, points, NOISE_PX)[0]
    whole, steps = solver.linearise(bundle, 1.0, NOISE_PX, True), random.normal(size=(50, 9))
    with ThreadPoolExecutor(3) as helpers:
        parts = solver.Solver(bundle, NOISE_PX, helpers)
        hessian, gradient = parts.linearise(1.0, True)
        assert np.array_equal(parts.moves(steps), solver.landmark_moves(whole, steps))
    assert np.abs(hessian - whole.hessian).max() < 1e-9 * np.abs(hessian).max()
    assert gradient == pytest.approx(whole.gradient, abs=1e-6)
    assert np.array_equal(parts.errors, whole.errors)
    assert np.array_equal(parts.information, whole.information)


def walk(true_rig, stated_rig, keyframes, wrong_share=0.0):
    """Yield the window and the true pose after each keyframe. Points come into view, and leave."""
    random, mounts = np.random.default_rng(0), layout_of(true_rig).mounts
    points = random.uniform((-4, -1.5, 2), (4 + 0.25 * keyframes, 1.5, 6), (25 * keyframes, 3))
    window, last = None, np.eye(4)
    for number in range(keyframes):
        sway = np.sin(number * np.array([0.3, 0.4, 0.5, 0.35, 0.45])) * [0.2, 0.3, 0.05, 0.15, 0.1]
        pose, parts = moved(np.eye(4), np.append(0.25 * number, sway)), []
        for index, camera in enumerate(true_rig.cameras):
            pixels = camera.project(in_frame(pose @ mounts[index], points))
            (labels,) = is_inside(camera, pixels).nonzero()
            pixels = pixels[labels] + random.normal(0, NOISE_PX, (len(labels), 2))
            is_wrong = random.random(len(labels)) < wrong_share
            pixels[is_wrong] += random.normal(0, 8, (is_wrong.sum(), 2))
            rows = rows_of(stated_rig.cameras[index], pixels)
            parts.append(Measurements(labels, np.full(len(labels), index), rows))
        frame = RigFrame(number * 10**8, stated_rig, [None] * 2, None, np.zeros(2), mounts)
        guess = pose
        if window:
            guess = moved(window.pose @ invert(last) @ pose, random.normal(0, 0.002, 6))
        window, last = window or Window(frame), pose
        window.add(frame, guess, Measurements.join(parts), [None] * 2)
        window.adjust(Noise(1.5, NOISE_PX), rounds=1 if number else 2)
        yield window, pose


@pytest.mark.parametrize("wrong_share", [0, 0.05])
def test_a_window_stays_near_the_truth_as_keyframes_leave(wrong_share):
    rig, errors, labels = rigs.stereo(), [], []
    for window, pose in walk(rig, rig, 4 * SLOTS, wrong_share):
        errors.append(step_between(window.pose, pose))
        labels.append(window.landmarks.labels)
        assert len(window.keyframes) == min(len(errors), SLOTS - 1)
    metres, radians = np.linalg.norm(np.reshape(errors, (-1, 2, 3)), axis=2).max(axis=0)
    assert metres < 0.005 * 0.25 * len(errors)
    assert radians < np.radians(0.3)
    assert not np.intersect1d(labels[0], labels[-1]).size


@pytest.mark.parametrize("shift_px", [(0.6, 0), (-0.6, 0.4)])
def test_a_window_corrects_the_centre_of_a_partner_camera(shift_px):
    """Uncorrected, 0.6 px of these disparities would change the scale by 8 %."""
    true = rigs.stereo()
    matrix = true.cameras[1].matrix.copy()
    matrix[:2, 2] -= shift_px
    stated = Rig([true.cameras[0], replace(true.cameras[1], matrix=matrix)], true.body_from_cameras)
    steps = [(window, window.pose, pose) for window, pose in walk(true, stated, 2 * SLOTS)]
    window, *ends = steps[-1]
    assert window.landmarks.corrections[1, 7:9] == pytest.approx(shift_px, abs=0.1)
    assert not window.landmarks.corrections[0].any()
    found, way = (
        np.linalg.norm((end - start)[:3, 3])
        for start, end in zip(steps[SLOTS][1:], ends, strict=True)
    )
    assert found == pytest.approx(way, rel=0.01)


@pytest.mark.parametrize("function", [solver.linearise, solver.landmark_moves])
def test_the_solver_releases_the_gil(function):
    assert function.targetoptions["nogil"]
    assert function.targetoptions["nopython"]
