"""Poses and their covariances in ROS's conventions."""

import math

import numpy as np
from geometry_msgs.msg import Pose as PoseMessage
from geometry_msgs.msg import PoseWithCovariance
from nav_msgs.msg import Odometry
from numpy.typing import NDArray
from std_msgs.msg import Header

from trt_frontend.errors import RosError
from trt_frontend.geometry.poses import Pose, from_quaternion, to_quaternion
from trt_frontend.ros.messages.wire_motion import in_parent_axes


def odometry_to_msg(
    header: Header, child_frame: str, pose: Pose, covariance: NDArray[np.float64]
) -> Odometry:
    """`covariance` is of a twist in the child frame. The message has it in the parent's axes."""
    message = Odometry(header=header, child_frame_id=child_frame)
    message.pose.pose = pose_to_msg(pose)
    message.pose.covariance = in_parent_axes(pose, covariance).ravel()
    return message


def pose_with_covariance_from_msg(message: PoseWithCovariance) -> tuple[Pose, NDArray[np.float64]]:
    """The covariance becomes that of a twist in the child frame. Raises RosError for nonsense."""
    turn, at = message.pose.orientation, message.pose.position
    length = math.hypot(turn.x, turn.y, turn.z, turn.w)
    if not (abs(length - 1) < 0.1 and math.isfinite(at.x + at.y + at.z)):
        raise RosError("the pose needs a finite position and a unit quaternion")
    covariance = np.reshape(message.covariance, (6, 6))
    if not np.isfinite(covariance).all():
        raise RosError("the covariance must be finite")
    covariance = (covariance + covariance.T) / 2
    if np.linalg.eigvalsh(covariance)[0] < -1e-6 * np.abs(covariance).max():
        raise RosError("the covariance has a negative variance")
    pose = pose_from_msg(message.pose)
    axes = np.kron(np.eye(2), pose[:3, :3])
    return pose, axes.T @ covariance @ axes


def pose_to_msg(pose: Pose) -> PoseMessage:
    message = PoseMessage()
    position, orientation = message.position, message.orientation
    position.x, position.y, position.z = pose[:3, 3].tolist()
    orientation.x, orientation.y, orientation.z, orientation.w = to_quaternion(pose).tolist()
    return message


def pose_from_msg(message: PoseMessage) -> Pose:
    turn, at = message.orientation, message.position
    return from_quaternion((turn.x, turn.y, turn.z, turn.w), (at.x, at.y, at.z))


def symmetric(covariance: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the 36 values of a message, with rounding's asymmetry taken out."""
    return np.asarray(((covariance + covariance.T) / 2).ravel())
