"""The solvers, on measurements that are made from known poses and points."""

from importlib.metadata import version

import numpy as np
import pytest
from support.measurements import NOISE_PX, ROUND, in_frame, rows_of

from trt_frontend.geometry.algebra import moved, step_between
from trt_frontend.odometry.adjusting import (
    motions,
    normal_equations,
    packing,
    solver,
    task,
    uncertainty,
)
from trt_frontend.odometry.frame import RigFrame, layout_of
from trt_frontend.odometry.locating.fit import locate
from trt_frontend.odometry.measuring import Measurements
from trt_frontend.odometry.window.bundle import (
    CALIBRATION,
    INVERSE_RANGE,
    UNKNOWN_INFORMATION,
    Bundle,
)
from trt_frontend.odometry.window.landmarks import Landmarks
from trt_frontend.odometry.window.noise import Noise
from trt_frontend.recordings.simulation import rigs

NO_ROBUSTNESS_PX, DEPTH_WEIGHT, ASKEW = 1e6, 40.0, (0.9, 0.2, 0.6)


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
    own = Measurements(np.arange(count), np.zeros(count, np.int64), exact)
    frames = Landmarks.none(corrections).with_new(own, views).frames
    parameters = np.outer(1 / ranges[first], [0, 0, 1])
    slots, cameras = np.divmod(np.tile(np.arange(len(views)), count), len(mounts))
    seen = np.arange(count).repeat(len(views)), slots, cameras, rows_of(camera, pixels, whitener)
    mounts = np.tile(mounts, (len(poses), 1, 1, 1))
    return (
        Bundle(poses.copy(), mounts, frames, parameters, *seen, corrections),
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


class Loaded:
    def __init__(self, bundle, noise_px=NOISE_PX):
        self.packed, self.bundle = packing.pack(bundle, np.empty(0))[0], bundle
        self.noise_px = noise_px

    def linearise(self, scale_px, with_calibration):
        poses, corrections = self.bundle.poses, self.bundle.corrections
        size = 6 * len(poses) + with_calibration * corrections.size
        system = np.empty((size, size)), np.empty(size)
        normal_equations.linearise(
            self.packed, poses, corrections, scale_px, self.noise_px, *system
        )
        return system

    def results(self):
        parameters = self.bundle.parameters.copy()
        return parameters, solver.unpack(self.packed, parameters)


def only(bundle, kept):
    names = "owners", "slots", "cameras", "rows"
    return bundle._replace(**{name: getattr(bundle, name)[kept] for name in names})


def normal_equations_of(bundle, scale_px, noise_px=NOISE_PX):
    """The Hessian and gradient with the landmarks put back, last, and without their damping."""
    own, count = Loaded(bundle, noise_px), len(bundle.frames)
    reduced, gradient = own.linearise(scale_px, True)
    blocks, follows = solver.landmark_moves(own.packed, np.arange(count), np.eye(len(gradient)))
    solver.take(own.packed, own.bundle.poses.copy(), np.zeros(len(gradient)))
    steps, follows = (own.results()[0] - bundle.parameters).ravel(), follows.reshape(3 * count, -1)
    information = np.einsum("nm,nij->nimj", np.eye(count), blocks).reshape(3 * count, -1)
    mixed, pull = -information @ follows, -information @ steps
    information -= np.kron(np.eye(count), UNKNOWN_INFORMATION)
    hessian = np.block([[reduced - follows.T @ mixed, mixed.T], [mixed, information]])
    return hessian, np.append(gradient - follows.T @ pull, pull)


def errors_of(bundle):
    own = Loaded(bundle)
    own.linearise(1.0, False)
    return own.results()[1]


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
        points = points_of(bundle._replace(parameters=parameters))[bundle.owners]
        x, y, z = local = np.einsum("nij,ni->jn", views[:, :3, :3], points - views[:, :3, 3])
        radius = camera.matrix[0, 0] * (1 + errors[:, 6]) * np.arctan2(np.hypot(x, y), z)
        shown = np.transpose(radius * local[:2] / np.hypot(x, y)) + camera.matrix[:2, 2]
        measured = bundle.rows[:, INVERSE_RANGE] / (1 + errors[:, 9])
        depths = DEPTH_WEIGHT * np.nan_to_num(1 / np.linalg.norm(local, axis=0) - measured)
        return np.append((shown + errors[:, 7:9] - pixels) @ whitener, depths) / NOISE_PX

    jacobian = derivatives(residuals, size + bundle.parameters.size)
    hessian, _ = normal_equations_of(bundle, NO_ROBUSTNESS_PX)

    # The solver takes the lens's slope over a whole pixel. The second camera has no depth's scale.
    assert not hessian[size - 1].any()
    seen = np.ix_(*[np.delete(np.arange(len(hessian)), size - 1)] * 2)
    assert correlation_gap(hessian[seen], (jacobian.T @ jacobian)[seen]) < 0.005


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
        return np.log1p((errors_of(changed) / scale_px) ** 2).sum() * (scale_px / NOISE_PX) ** 2 / 2

    numeric = derivatives(cost, size + bundle.parameters.size, h=1e-7)
    assert normal_equations_of(bundle, scale_px)[1] == pytest.approx(numeric, rel=1e-5, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_equations_are_the_sum_of_each_measurements_however_they_are_packed(seed):
    """Landmarks lack views, or have one twice; and some have none, or are behind their camera."""
    _, bundle, _ = fisheye_bundle(noise_px=1)
    random = np.random.default_rng(seed)
    bundle = only(bundle, random.choice(len(bundle.rows), 50))
    bundle.owners[random.random(50) < 0.1], bundle.rows[:2, 6:9] = -1, -bundle.rows[:2, 6:9]
    seen = np.unique(bundle.owners[bundle.owners >= 0])
    own = Loaded(bundle)
    reduced, gradient = own.linearise(2.0, True)

    size, total = len(gradient), len(gradient) + bundle.parameters.size
    hessian, pull = np.zeros((total, total)), np.zeros(total)
    for m in np.flatnonzero(bundle.owners >= 0):
        n, alone = bundle.owners[m], only(bundle, [m])
        point = {"frames": bundle.frames[[n]], "parameters": bundle.parameters[[n]]}
        terms = normal_equations_of(alone._replace(owners=np.zeros(1, np.intp), **point), 2.0)
        columns = np.append(np.arange(size), size + 3 * n + np.arange(3))
        hessian[np.ix_(columns, columns)] += terms[0]
        pull[columns] += terms[1]
    hessian[size:, size:] += np.kron(np.eye(len(bundle.frames)), UNKNOWN_INFORMATION)
    follows = -np.linalg.solve(hessian[size:, size:], hessian[size:, :size])
    expected = hessian[:size, :size] + hessian[:size, size:] @ follows
    assert np.abs(reduced - expected).max() < 1e-7 * np.abs(expected).max()
    assert gradient == pytest.approx(pull[:size] + follows.T @ pull[size:], rel=1e-4, abs=1e-3)
    moves = solver.landmark_moves(own.packed, seen, np.eye(size)[:, :5].copy())[1]
    assert moves == pytest.approx(follows.reshape(-1, 3, size)[seen, :, :5], abs=1e-4)
    posed = own.linearise(2.0, False)[0]
    assert posed == pytest.approx(reduced[: len(posed), : len(posed)])


def test_a_landmark_all_but_inside_a_camera_spoils_no_equation():
    _, bundle, _ = fisheye_bundle(noise_px=0)
    seen = (bundle.slots == 1) & (bundle.cameras == 1)
    camera = bundle.poses[1] @ bundle.mounts[1, 1]
    for gap_m in np.geomspace(1e-12, 1e-4, 9):
        points = camera[:3, 3] + gap_m * bundle.rows[seen, 6:9] @ camera[:3, :3].T
        local = np.einsum("nij,ni->jn", bundle.frames[..., :3], points - bundle.frames[..., 3])
        parameters = np.transpose([local[0], local[1], np.ones(len(points))] / local[2]).copy()
        system = Loaded(bundle._replace(parameters=parameters)).linearise(1e3, True)
        assert all(np.isfinite(each).all() for each in system)


def test_a_bundle_with_no_measurements_says_nothing():
    own = Loaded(only(fisheye_bundle(noise_px=1)[1], []))
    hessian, gradient = own.linearise(1.0, True)
    assert not hessian.any()
    assert not gradient.any()
    assert solver.take(own.packed, own.bundle.poses.copy(), gradient) == 0


def test_one_poses_own_solver_gives_what_the_windows_gives():
    _, bundle, _ = fisheye_bundle(noise_px=0.5)
    random, count = np.random.default_rng(2), len(bundle.frames)
    kept = np.flatnonzero(bundle.slots == 0)
    kept = kept[(bundle.cameras[kept] == 0) | (random.random(len(kept)) < 0.6)]
    roots = random.normal(0, 1, (count, 3, 3)) * [[900], [900], [60]]
    bundle = only(bundle, random.permutation(kept))._replace(
        poses=stepped(bundle.poses[:1], random.normal(0, 0.004, 6)),
        mounts=bundle.mounts[:1],
        corrections=random.normal(0, 1e-4, bundle.corrections.shape),
    )
    means, information = bundle.parameters.copy(), roots @ roots.transpose(0, 2, 1)
    sensitivities = random.normal(0, 0.1, (count, 3, bundle.corrections.size))
    own = bundle.frames, means, information, sensitivities, bundle.corrections
    measurements = Measurements(bundle.owners, bundle.cameras, bundle.rows)
    frame, noise = RigFrame(0, None, [], None, np.zeros(2), bundle.mounts[0]), Noise(9.0, 1.0)
    landmarks = Landmarks(np.arange(count), *own)
    fit = locate(landmarks, frame, measurements, bundle.poses[0], None, noise, search=False)

    prior = np.einsum("nm,nij->nimj", np.eye(count), information).reshape(3 * count, -1)
    errors, points = slice(6, 6 + bundle.corrections.size), slice(-3 * count, None)
    for scale_px in np.append(np.linspace(8, noise.scale_px, 10), [noise.scale_px] * 20):
        hessian, gradient = normal_equations_of(bundle, scale_px, noise.sigma_px)
        hessian[points, points] += prior
        hessian[points, errors] -= prior @ sensitivities.reshape(3 * count, -1)
        gradient[points] += prior @ (bundle.parameters - means).ravel()
        free = np.delete(np.arange(len(gradient)), errors)
        covariance = np.linalg.inv(hessian[np.ix_(free, free)])
        step = -covariance @ gradient[free]
        bundle.poses[:] = stepped(bundle.poses, step[:6])
        bundle.parameters[:] += step[6:].reshape(-1, 3)
    gap = step_between(fit.pose, bundle.poses[0])
    assert gap @ np.linalg.solve(covariance[:6, :6], gap) < 0.1**2
    assert fit.noise_px == pytest.approx(np.median(errors_of(bundle)[:, 0]) / 1.177, rel=0.1)
    assert correlation_gap(fit.covariance / (1.1 * fit.noise_px) ** 2, covariance[:6, :6]) < 0.02
    expected = -covariance[:6] @ hessian[free, errors]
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
        for m in np.flatnonzero(bundle.owners == n):
            keys, mount = (pose_key(bundle.slots[m]), point_key(n)), mounts[bundle.cameras[m]]
            factor = pixels[m], noise, *keys, lens, gtsam.Pose3(mount)
            graph.add(gtsam.GenericProjectionFactorCal3_S2(*factor))
    theirs = gtsam.LevenbergMarquardtOptimizer(graph, start).optimize()
    marginals = gtsam.Marginals(graph, theirs)

    size, scales_px = 6 * len(truth), np.full(10, NO_ROBUSTNESS_PX)
    no_prior = np.zeros((size, size)), np.zeros(size)
    ours = Loaded(bundle)
    solver.descend(ours.packed, bundle, no_prior, np.arange(6, size), scales_px, NOISE_PX)
    hessian, _ = ours.linearise(NO_ROBUSTNESS_PX, False)
    bundle = bundle._replace(parameters=ours.results()[0])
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


@pytest.mark.parametrize("calibration", [10, 20, 40])
def test_the_uncertainty_is_that_of_the_inverse(calibration):
    random, first, end = np.random.default_rng(0), 18, 18 + calibration
    roots = random.normal(size=(end + 7, 200))
    hessian, free = roots @ roots.T, np.r_[6:first, end : end + 7]
    wanted = np.array([7, 2, end + 3])
    inverse = np.zeros_like(hessian)
    inverse[np.ix_(free, free)] = np.linalg.inv(hessian[np.ix_(free, free)])
    expected = np.eye(len(hessian))[:, first:end] - inverse @ hessian[:, first:end]
    covariance, follows, information = uncertainty.uncertainty(hessian, free, wanted, first, end)
    assert covariance == pytest.approx(inverse[np.ix_(wanted, wanted)])
    assert follows == pytest.approx(expected[:end], abs=1e-8)
    assert information == pytest.approx(hessian[first:end] @ expected, abs=1e-5)


def test_an_adjustment_releases_the_gil():
    assert task.carry_out.targetoptions["nogil"]
    assert task.carry_out.targetoptions["nopython"]


def test_eliminating_motions_first_gives_the_whole_systems_step():
    random = np.random.default_rng(0)
    jacobian = random.normal(size=(60, 12)) * (random.random((60, 12)) < 0.3)
    hessian, gradient = jacobian.T @ jacobian + np.eye(12), random.normal(size=12)
    expected, gone = np.linalg.solve(hessian, -gradient), np.array([7, 2, 9])
    eliminated, step = motions.eliminate(hessian, gradient, gone), np.zeros(12)
    left = np.setdiff1d(np.arange(12), gone)
    step[left] = np.linalg.solve(hessian[np.ix_(left, left)], -gradient[left])
    motions.complete(step, eliminated)
    assert step == pytest.approx(expected, abs=1e-6)
