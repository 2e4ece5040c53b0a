"""The IMU's samples between two frames as one measurement, after Forster and others (2017).

A pose is the first camera's, and moves by `algebra.moved`. `motion` is the IMU's velocity in the
world, the gyroscope's bias and the accelerometer's. `shared` is gravity in the world and the time
shift. A measurement's errors are in the order position, rotation, velocity and both biases.
"""

import math
from typing import NamedTuple

import numpy as np

from trt_frontend.compiled import compiled
from trt_frontend.geometry.algebra import Array, apply, between, product, rotation_of, vector_of
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Imu
from trt_frontend.odometry.inertial.buffer import ImuBuffer
from trt_frontend.odometry.inertial.integration import NEIGHBOURS, sum_samples, whitener_of

# A measurement follows these changes to first order with no error to speak of: the turn that a
# change of the gyroscope's bias gives, one of the accelerometer's, and one of the time shift.
_LINEAR_RAD, _LINEAR_M_S2, _LINEAR_S = 1e-3, 0.1, 5e-4


class Preintegrated(NamedTuple):
    """What the IMU did in its first frame, had it started at rest and without gravity.

    `jacobian` (9 x 7) is by the biases and the time shift, whose values were `linearised_at`.
    `whitener` is the inverse of the Cholesky factor of `covariance` (15 x 15).
    """

    rotation: Array
    position: Array
    velocity: Array
    jacobian: Array
    linearised_at: Array
    duration_s: float
    covariance: Array
    whitener: Array


def preintegrate(
    buffer: ImuBuffer, start_ns: int, end_ns: int, shift_s: float, biases: Array, imu: Imu
) -> Preintegrated | None:
    """Integrate between two stamps of the cameras. None unless the buffer covers the span.

    Later changes of the biases and the shift are followed to first order. Integrate again when
    `holds_at` says so.
    """
    if end_ns <= start_ns or not buffer.covers(start_ns, end_ns, shift_s):
        return None
    origin_ns, duration_ns = start_ns + round(shift_s * 1e9), end_ns - start_ns
    margin_ns = max(2 * buffer.hold_ns(shift_s), NEIGHBOURS * buffer.period_ns)
    near = buffer.around(origin_ns - margin_ns, origin_ns + duration_ns + margin_ns)
    times_s, period_s = buffer.times_s(near, origin_ns), buffer.period_ns * 1e-9
    return integrate(
        times_s, buffer.values[near], duration_ns * 1e-9, period_s, shift_s, biases, imu
    )


def integrate(
    times_s: Array,
    values: Array,
    duration_s: float,
    period_s: float,
    shift_s: float,
    biases: Array,
    imu: Imu,
) -> Preintegrated:
    """Integrate from time 0, along straight lines between samples, and holding the outer ones."""
    point = np.empty(7)
    point[:6], point[6] = biases, shift_s
    white = imu.gyroscope_noise_density, imu.accelerometer_noise_density
    noise = np.array((*white, imu.gyroscope_random_walk, imu.accelerometer_random_walk), float)
    rotation, position, velocity, jacobian, covariance = sum_samples(
        times_s, values - point[:6], duration_s, period_s, noise
    )
    whitener = whitener_of(covariance)
    return Preintegrated(
        rotation, position, velocity, jacobian, point, duration_s, covariance, whitener
    )


def holds_at(pre: Preintegrated, motion: Array, shared: Array) -> bool:
    """Whether these biases and this shift are near those that it was integrated with."""
    then, now = pre.linearised_at.tolist(), motion.tolist()
    return bool(
        math.dist(then[:3], now[3:6]) * pre.duration_s < _LINEAR_RAD
        and math.dist(then[3:6], now[6:]) < _LINEAR_M_S2
        and abs(then[6] - shared[3]) < _LINEAR_S
    )


def linearise(
    pre: Preintegrated,
    camera_from_imu: Pose,
    pose_i: Pose,
    motion_i: Array,
    pose_j: Pose,
    motion_j: Array,
    shared: Array,
) -> tuple[Array, Array]:
    """Return the whitened residual (15) and its Jacobian (15 x 34), in the arguments' order."""
    return _linearise(pre, camera_from_imu, pose_i, motion_i, pose_j, motion_j, shared)


def predict(
    pre: Preintegrated,
    camera_from_imu: Pose,
    pose: Pose,
    motion: Array,
    shared: Array,
    covariance: Array,
) -> tuple[Pose, Array, Array]:
    """Carry a pose, its motion and the covariance of both and `shared` (19 x 19) to the end."""
    return _predict(pre, camera_from_imu, pose, motion, shared, covariance)


@compiled
def _linearise(
    pre: Preintegrated,
    camera_from_imu: Pose,
    pose_i: Pose,
    motion_i: Array,
    pose_j: Pose,
    motion_j: Array,
    shared: Array,
) -> tuple[Array, Array]:
    delta, velocity, by_point = _corrected(pre, motion_i, shared)
    first, second = product(pose_i, camera_from_imu), product(pose_j, camera_from_imu)
    relative, back, t = between(first, second), _transposed(first[:3, :3]), pre.duration_s
    travel: Array = np.empty(3)
    gain: Array = np.empty(3)
    for i in range(3):
        travel[i] = second[i, 3] - first[i, 3] - (motion_i[i] + shared[i] * t / 2) * t
        gain[i] = motion_j[i] - motion_i[i] - shared[i] * t
    travel, gain = apply(back, travel), apply(back, gain)

    r, jacobian = np.empty(15), np.zeros((15, 34))
    x, y, z = vector_of(between(delta, relative))
    r[3], r[4], r[5] = x, y, z
    for i in range(3):
        r[i], r[6 + i] = travel[i] - delta[i, 3], gain[i] - velocity[i]
        jacobian[i, i] = -1
    for i in range(6):
        r[9 + i] = motion_j[3 + i] - motion_i[3 + i]
        jacobian[9 + i, 9 + i], jacobian[9 + i, 24 + i] = -1, 1

    # By steps of the IMU's poses first, which the lever arm then turns into the camera's.
    of_error, turn_back = _inverse_right_jacobian(x, y, z), _transposed(relative[:3, :3])
    _add(jacobian[0:3, 3:6], _cross(travel[0], travel[1], travel[2]), 1.0)
    _add(jacobian[0:3, 6:9], back, -t)
    _add(jacobian[0:3, 15:18], _copy(relative[:3, :3]), 1.0)
    _add(jacobian[0:3, 30:33], back, -t * t / 2)
    _add(jacobian[3:6, 3:6], product(of_error, turn_back), -1.0)
    _add(jacobian[3:6, 18:21], of_error, 1.0)
    _add(jacobian[6:9, 3:6], _cross(gain[0], gain[1], gain[2]), 1.0)
    _add(jacobian[6:9, 6:9], back, -1.0)
    _add(jacobian[6:9, 21:24], back, 1.0)
    _add(jacobian[6:9, 30:33], back, -t)
    _turn(by_point[3:6], _inverse_right_jacobian(-x, -y, -z))
    _add(jacobian[:9, 9:15], _copy(by_point[:, :6]), -1.0)
    _add(jacobian[:9, 33:], _copy(by_point[:, 6:]), -1.0)
    to_imu = _transposed(_adjoint(_inverse(camera_from_imu))[:6, :6])
    _turn(jacobian[:9, 0:6].T, to_imu)
    _turn(jacobian[:9, 15:21].T, to_imu)
    return apply(pre.whitener, r), product(pre.whitener, jacobian)


@compiled
def _predict(
    pre: Preintegrated,
    camera_from_imu: Pose,
    pose: Pose,
    motion: Array,
    shared: Array,
    covariance: Array,
) -> tuple[Pose, Array, Array]:
    delta, velocity, by_point = _corrected(pre, motion, shared)
    first, t = product(pose, camera_from_imu), pre.duration_s
    second, rotation = product(first, delta), _copy(first[:3, :3])
    gain, moved = apply(rotation, velocity), motion.copy()
    for i in range(3):
        second[i, 3] += (motion[i] + shared[i] * t / 2) * t
        moved[i] += gain[i] + shared[i] * t

    # The measurement's error, from its noise and from the state's, is in the IMU's first frame.
    change = np.zeros((19, 19))
    noise: Array = np.zeros((19, 19))
    turn_back, back = _transposed(delta[:3, :3]), _transposed(rotation[:3, :3])
    _add(change[0:3, 3:6], _cross(delta[0, 3], delta[1, 3], delta[2, 3]), -1.0)
    _add(change[0:3, 6:9], back, t)
    _add(change[0:3, 15:18], back, t * t / 2)
    _add(change[3:6, 3:6], turn_back, 1.0)
    _add(change[6:9, 3:6], _cross(velocity[0], velocity[1], velocity[2]), -1.0)
    _add(change[6:9, 6:9], back, 1.0)
    _add(change[6:9, 15:18], back, t)
    _add(change[:9, 9:15], _copy(by_point[:, :6]), 1.0)
    _add(change[:9, 18:], _copy(by_point[:, 6:]), 1.0)
    for i in range(19):
        if not 3 <= i < 9:
            change[i, i] = 1
    imu_from_camera = _inverse(camera_from_imu)
    _turn(change[:9, 0:6].T, _transposed(_adjoint(imu_from_camera)[:6, :6]))
    _add(noise[:15, :15], pre.covariance, 1.0)
    _add(noise[:, :19], product(change, _transposed(product(change, covariance)[:, :19])), 1.0)

    to_camera = _adjoint(camera_from_imu)
    for _ in range(2):
        _turn(noise[0:3], turn_back)
        _turn(noise[6:9], rotation)
        _turn(noise[0:6], to_camera)
        noise = _transposed(noise[:, :19])
    for i in range(19):
        for j in range(i):
            noise[i, j] = noise[j, i] = (noise[i, j] + noise[j, i]) / 2
    return product(second, imu_from_camera), moved, noise


@compiled
def _corrected(pre: Preintegrated, motion: Array, shared: Array) -> tuple[Pose, Array, Array]:
    """The measured pose and velocity at these biases and this shift, and their Jacobian there."""
    offset = np.empty(7)
    for i in range(7):
        offset[i] = (motion[3 + i] if i < 6 else shared[3]) - pre.linearised_at[i]
    change, jacobian = apply(pre.jacobian, offset), pre.jacobian.copy()
    x, y, z = change[3], change[4], change[5]
    delta, velocity = np.zeros((4, 4)), np.empty(3)
    delta[3, 3] = 1
    rotation = product(pre.rotation, rotation_of(x, y, z))
    for i in range(3):
        delta[i, 3], velocity[i] = pre.position[i] + change[i], pre.velocity[i] + change[6 + i]
        for j in range(3):
            delta[i, j] = rotation[i, j]
    angle = max(math.sqrt(x * x + y * y + z * z), 1e-4)
    first, second = (math.cos(angle) - 1) / angle**2, (1 - math.sin(angle) / angle) / angle**2
    _turn(jacobian[3:6], _series(x, y, z, first, second))
    return delta, velocity, jacobian


@compiled
def _inverse_right_jacobian(x: float, y: float, z: float) -> Array:
    angle = max(math.sqrt(x * x + y * y + z * z), 1e-4)
    return _series(x, y, z, 0.5, (1 - angle / 2 / math.tan(angle / 2)) / angle**2)


@compiled
def _series(x: float, y: float, z: float, first: float, second: float) -> Array:
    cross = _cross(x, y, z)
    result = product(cross, cross)
    for i in range(3):
        for j in range(3):
            result[i, j] = (i == j) + first * cross[i, j] + second * result[i, j]
    return result


@compiled
def _inverse(pose: Pose) -> Pose:
    origin = np.zeros((4, 4))
    for i in range(4):
        origin[i, i] = 1
    return between(pose, origin)


@compiled
def _adjoint(pose: Pose) -> Array:
    result, rotation = np.zeros((6, 6)), _copy(pose[:3, :3])
    _add(result[:3, :3], rotation, 1.0)
    _add(result[3:, 3:], rotation, 1.0)
    _add(result[:3, 3:], product(_cross(pose[0, 3], pose[1, 3], pose[2, 3]), rotation), 1.0)
    return result


@compiled
def _cross(x: float, y: float, z: float) -> Array:
    result = np.zeros((3, 3))
    result[0, 1], result[0, 2], result[1, 2] = -z, y, -x
    result[1, 0], result[2, 0], result[2, 1] = z, -y, x
    return result


# Numba takes seconds to compile NumPy's own slice assignments, and these a fraction of that.
@compiled
def _add(target: Array, block: Array, factor: float) -> None:
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            target[i, j] += factor * block[i, j]


@compiled
def _turn(rows: Array, matrix: Array) -> None:
    """Multiply from the left, in place."""
    column = np.empty(len(matrix))
    for j in range(rows.shape[1]):
        for i in range(len(matrix)):
            column[i], rows[i, j] = rows[i, j], 0
        for i in range(len(matrix)):
            for k in range(len(matrix)):
                rows[i, j] += matrix[i, k] * column[k]


@compiled
def _transposed(matrix: Array) -> Array:
    result = np.empty((matrix.shape[1], matrix.shape[0]))
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[j, i] = matrix[i, j]
    return result


@compiled
def _copy(matrix: Array) -> Array:
    return _transposed(matrix.T)
