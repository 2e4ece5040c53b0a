from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytest
from support.inertial import (
    BIASES,
    CAMERA_FROM_IMU,
    GRAVITY,
    IMU,
    Flight,
    buffer_of,
    error_of,
    samples_of,
    stamp,
)

from trt_frontend.geometry.algebra import moved
from trt_frontend.geometry.poses import exp_rotation, log_rotation
from trt_frontend.odometry.inertial.preintegration import holds_at, linearise, predict, preintegrate

FLIGHT = Flight()
SHARED = np.r_[GRAVITY, 0.0]
QUIET = replace(IMU, gyroscope_noise_density=1e-5, accelerometer_noise_density=1e-4)


def integrated(samples, start_s, end_s, shift_s=0.0, biases=BIASES, imu=IMU):
    return preintegrate(buffer_of(samples), stamp(start_s), stamp(end_s), shift_s, biases, imu)


def true_states(*times_s):
    return [part for each in times_s for part in (FLIGHT.pose(each), FLIGHT.motion(each))]


def stepped(states, step):
    """Move poses, motions and the shared numbers, each by its part of one vector."""
    ends = np.cumsum([6 if each.ndim == 2 else len(each) for each in states])
    parts = zip(states, np.split(step, ends[:-1]), strict=True)
    return [moved(each, part) if each.ndim == 2 else each + part for each, part in parts]


def numeric_jacobian(function, size, h=1e-6):
    return np.stack([function(step) - function(-step) for step in h * np.eye(size)], 1) / (2 * h)


@pytest.mark.parametrize(("rate", "tolerance"), [(1000, 1e-5), (200, 3e-4), (10, 0.1)])
def test_the_prediction_follows_the_true_motion(rate, tolerance):
    pre = integrated(FLIGHT.samples(2, rate, shift_s=0.03), 0.1234, 1.1, 0.03)
    pose, motion, _ = predict(
        pre, CAMERA_FROM_IMU, *true_states(0.1234), np.r_[GRAVITY, 0.03], np.zeros((19, 19))
    )
    assert np.abs(error_of(pose, FLIGHT.pose(1.1))).max() < tolerance
    assert np.abs(motion - FLIGHT.motion(1.1)).max() < tolerance


def test_the_residuals_jacobian_is_the_numeric_one_far_from_the_solution():
    pre = integrated(FLIGHT.samples(1), 0.1, 0.6)
    step = np.random.default_rng(0).normal(size=34) * 0.1
    states = stepped([*true_states(0.1, 0.6), SHARED], step)
    numeric = numeric_jacobian(
        lambda d: linearise(pre, CAMERA_FROM_IMU, *stepped(states, d))[0], 34
    )
    assert linearise(pre, CAMERA_FROM_IMU, *states)[1] == pytest.approx(numeric, abs=1e-4)


@pytest.mark.parametrize("rate", [10, 200])
def test_the_jacobian_by_biases_and_shift_is_that_of_integrating_again(rate):
    samples = FLIGHT.samples(1, rate)
    pre = integrated(samples, 0.13, 0.65)

    def again(step):
        other = integrated(samples, 0.13, 0.65, step[6], BIASES + step[:6])
        return np.r_[other.position, log_rotation(pre.rotation.T @ other.rotation), other.velocity]

    assert pre.jacobian == pytest.approx(numeric_jacobian(again, 7, 1e-4), rel=0.01, abs=4e-3)


@pytest.mark.parametrize("changed", range(7))
def test_a_measurement_holds_only_while_integrating_again_would_change_next_to_nothing(changed):
    samples, verdicts = FLIGHT.samples(1), []
    pre, states = integrated(samples, 0.2, 0.6), true_states(0.2, 0.6)
    for size in np.geomspace(1e-4, 1, 17):
        step = size * np.eye(7)[changed]
        motion, shared = np.r_[states[1][:3], BIASES + step[:6]], np.r_[GRAVITY, step[6]]
        verdicts.append(holds_at(pre, motion, shared))
        if verdicts[-1]:
            again = integrated(samples, 0.2, 0.6, step[6], motion[3:])
            at = CAMERA_FROM_IMU, states[0], motion, states[2], np.r_[states[3][:3], motion[3:]]
            first, second = (linearise(each, *at, shared)[0] for each in (pre, again))
            assert np.abs(first - second).max() < 0.1  # in sigmas
    assert verdicts[0]
    assert not verdicts[-1]


def test_the_predicted_covariance_is_the_states_carried_forward_plus_the_factors():
    rng = np.random.default_rng(1)
    pre = integrated(FLIGHT.samples(1), 0.1, 0.6)
    states = stepped([*true_states(0.1), SHARED], rng.normal(size=19) * 0.03)
    root = rng.normal(size=(19, 19)) * 0.003
    pose, motion, covariance = predict(pre, CAMERA_FROM_IMU, *states, root @ root.T)
    r, jacobian = linearise(pre, CAMERA_FROM_IMU, *states[:2], pose, motion, states[2])
    assert np.abs(r).max() < 1e-9
    information, old = jacobian.T @ jacobian, np.r_[:15, 30:34]
    information[np.ix_(old, old)] += np.linalg.inv(root @ root.T)
    assert covariance == pytest.approx(np.linalg.inv(information)[15:, 15:], abs=1e-9)


def mean_square(samples, spans, imu):
    squares = []
    for start_s, end_s in spans:
        pre = integrated(samples(start_s, end_s), start_s, end_s, imu=imu)
        squares.append(linearise(pre, CAMERA_FROM_IMU, *true_states(start_s, end_s), SHARED)[0])
    return np.mean(np.square(squares)[:, :9])


@pytest.mark.parametrize(("rate", "least"), [(10, 0.1), (200, 0.8), (1000, 0.8)])
def test_the_covariance_is_that_of_the_noise(rate, least):
    rng = np.random.default_rng(2)
    spans = [(start, start + 0.3) for start in np.linspace(0, 5, 100)]

    def samples(start_s, end_s):
        return FLIGHT.samples(end_s + 0.2, rate, rng=rng, start_s=start_s - 0.25)

    assert least < mean_square(samples, spans, IMU) < 1.15


@pytest.mark.parametrize("fault", ["slow", "held", "missing"])
def test_the_covariance_allows_for_what_happens_between_samples(fault):
    def samples(start_s, end_s):
        if fault == "slow":
            return FLIGHT.samples(end_s + 0.4, 10, start_s=start_s - 0.43)
        each = FLIGHT.samples(end_s + (-0.02 if fault == "held" else 0.1), start_s=start_s - 0.1)
        return each if fault == "held" else each[:25] + each[33:]

    spans = [(start, start + 0.1) for start in np.linspace(0, 5, 30)]
    assert 0.001 < mean_square(samples, spans, QUIET) < 1.5


def test_a_span_without_samples_gives_none():
    samples = FLIGHT.samples(1)
    assert integrated(samples, 0.5, 1.02) is not None
    for start_s, end_s in (0.5, 1.1), (-0.3, 0.5), (0.5, 0.5), (0.5, 0.4):
        assert integrated(samples, start_s, end_s) is None
    assert integrated(samples[:100] + samples[120:], 0.2, 0.5) is None
    assert integrated([], 0.2, 0.5) is None


def test_a_nanosecond_of_an_imu_without_noise_is_still_a_finite_factor():
    pre = integrated(FLIGHT.samples(1), 0.5, 0.5 + 1e-9, imu=type(IMU)(np.eye(4), 0, 0, 0, 0, 0))
    assert np.isfinite(pre.whitener).all()


def test_gtsam_finds_the_same_motion_bias_correction_and_covariance():
    gtsam = pytest.importorskip("gtsam")
    if version("gtsam").startswith("4.2") and not np.__version__.startswith("1."):
        pytest.skip("GTSAM 4.2 crashes with NumPy 2")
    imu = replace(IMU, gyroscope_random_walk=0, accelerometer_random_walk=0)
    settings = gtsam.PreintegrationParams(GRAVITY)
    settings.setGyroscopeCovariance(imu.gyroscope_noise_density**2 * np.eye(3))
    settings.setAccelerometerCovariance(imu.accelerometer_noise_density**2 * np.eye(3))
    settings.setIntegrationCovariance(np.zeros((3, 3)))
    theirs = gtsam.PreintegratedImuMeasurements(settings)
    h, times = 1e-4, np.arange(3001) * 1e-4
    for row in FLIGHT.readings(times[:-1] + h / 2) + BIASES:
        theirs.integrateMeasurement(row[3:], row[:3], h)
    samples = samples_of(map(stamp, times[::10]), FLIGHT.readings(times[::10]) + BIASES)
    ours = integrated(samples, 0, 0.3, biases=np.zeros(6), imu=imu)
    assert ours.rotation == pytest.approx(theirs.deltaRij().matrix(), abs=1e-5)
    assert ours.position == pytest.approx(theirs.deltaPij(), abs=1e-4)
    assert ours.velocity == pytest.approx(theirs.deltaVij(), abs=3e-4)

    # GTSAM has the rotation first, and in the tangent space of the first frame.
    turn, tangent = log_rotation(ours.rotation), np.eye(9)[np.r_[3:6, :3, 6:9]]
    tangent[3:6, :3] = numeric_jacobian(
        lambda step: log_rotation(ours.rotation.T @ exp_rotation(turn + step)), 3
    )
    sigmas = np.sqrt(np.diag(ours.covariance)[:9])
    difference = tangent @ theirs.preintMeasCov() @ tangent.T - ours.covariance[:9, :9]
    assert np.abs(difference / np.outer(sigmas, sigmas)).max() < 0.01

    pose, motion = true_states(0)
    start = gtsam.NavState(gtsam.Pose3(pose @ CAMERA_FROM_IMU), motion[:3])
    end = theirs.predict(start, gtsam.imuBias.ConstantBias(BIASES[3:], BIASES[:3]))
    pose, motion, _ = predict(ours, CAMERA_FROM_IMU, pose, motion, SHARED, np.zeros((19, 19)))
    assert pose @ CAMERA_FROM_IMU == pytest.approx(end.pose().matrix(), abs=1e-4)
    assert motion[:3] == pytest.approx(end.velocity(), abs=3e-4)
