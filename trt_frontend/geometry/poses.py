"""Rigid transforms as 4x4 float64 matrices. `a_from_b` takes points from frame b to frame a.

A twist is (x, y, z, then a rotation vector), the order of ROS's covariances.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Pose = NDArray[np.float64]


def make_pose(rotation: ArrayLike, position: ArrayLike) -> Pose:
    pose = np.zeros((4, 4))
    pose[:3, :3], pose[:3, 3], pose[3, 3] = rotation, position, 1
    return pose


def invert(pose: Pose) -> Pose:
    rotation = pose[:3, :3].T
    return make_pose(rotation, -rotation @ pose[:3, 3])


def nearest_rotation(matrix: NDArray[Any]) -> NDArray[np.float64]:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ np.diag([1, 1, np.sign(np.linalg.det(left @ right))]) @ right)


def made_rigid(pose: Pose) -> Pose:
    """Undo a file's rounding, which would add up in a pose that it is applied to in every frame."""
    return make_pose(nearest_rotation(pose[:3, :3]), pose[:3, 3])


def exp_rotation(vector: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(cv2.Rodrigues(np.asarray(vector, np.float64))[0])


def log_rotation(rotation: NDArray[Any]) -> NDArray[np.float64]:
    # Through the quaternion: OpenCV's Rodrigues rounds small angles to zero.
    quaternion = to_quaternion(rotation)
    axis, sine = quaternion[:3], np.linalg.norm(quaternion[:3])
    return np.asarray(axis * (2 * np.arctan2(sine, quaternion[3]) / sine if sine else 0.0))


def cross_matrix(vector: NDArray[Any]) -> NDArray[np.float64]:
    x, y, z = vector.tolist()
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], np.float64)


def adjoint(a_from_b: Pose) -> NDArray[np.float64]:
    """Return the 6x6 matrix that takes a twist in frame b to the same motion in frame a."""
    result = np.zeros((6, 6))
    result[:3, :3] = result[3:, 3:] = rotation = a_from_b[:3, :3]
    result[:3, 3:] = cross_matrix(a_from_b[:3, 3]) @ rotation
    return result


def to_quaternion(rotation: NDArray[Any]) -> NDArray[np.float64]:
    """Return x, y, z, w of a rotation or a pose, with w at least 0."""
    (a, b, c), (d, e, f), (g, h, i) = rotation[:3, :3].tolist()
    # Each row is the quaternion times four of one of its parts. The largest is the most accurate.
    rows = (
        (1 + a - e - i, b + d, c + g, h - f),
        (b + d, 1 - a + e - i, f + h, c - g),
        (c + g, f + h, 1 - a - e + i, d - b),
        (h - f, c - g, d - b, 1 + a + e + i),
    )
    quaternion = np.array(rows[max(range(4), key=lambda part: rows[part][part])], np.float64)
    return np.asarray(quaternion / np.copysign(np.linalg.norm(quaternion), quaternion[3]))


def from_quaternion(xyzw: ArrayLike, position: ArrayLike = (0, 0, 0)) -> Pose:
    quaternion = np.asarray(xyzw, np.float64)
    quaternion = quaternion / np.linalg.norm(quaternion)
    cross = cross_matrix(quaternion[:3])
    return make_pose(np.eye(3) + 2 * (quaternion[3] * cross + cross @ cross), position)


def extent(pose: Pose) -> tuple[float, float]:
    """Return its metres and radians."""
    cosine = (pose[0, 0] + pose[1, 1] + pose[2, 2] - 1) / 2
    return math.hypot(*pose[:3, 3].tolist()), math.acos(min(max(cosine, -1), 1))


def is_rigid(pose: Pose) -> bool:
    """Whether a 4x4 matrix, or each of a stack, is as nearly rigid as files write them."""
    rotation = pose[..., :3, :3]
    return bool(
        (np.abs(pose) < 1e6).all()
        and (np.abs(pose[..., 3, :] - (0, 0, 0, 1)) <= 0.01).all()
        and (np.abs(np.linalg.det(rotation) - 1) <= 0.01).all()
        and (np.abs(rotation @ rotation.swapaxes(-1, -2) - np.eye(3)) <= 0.01).all()
    )
