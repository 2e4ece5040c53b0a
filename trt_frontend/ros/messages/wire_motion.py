"""Odometry, paths, TF and IMU samples as CDR bytes, for the same reason as in `wire.py`."""

import functools
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import MessageError
from trt_frontend.geometry.poses import Pose, from_quaternion, to_quaternion
from trt_frontend.ros.messages.wire import LITTLE_ENDIAN_CDR, padded_string, read_header

Covariance = NDArray[np.float64]

_STAMP, _COUNT, _POSE = struct.Struct("<iI"), struct.Struct("<I"), struct.Struct("<7d")
_DOUBLE = 8
_IMU_NUMBERS = 37


class WireImu(NamedTuple):
    """Of a `sensor_msgs/Imu`. `marks` are the first entries of the two vectors' covariances."""

    stamp_ns: int
    frame_id: str
    angular_velocity: tuple[float, float, float]
    linear_acceleration: tuple[float, float, float]
    marks: tuple[float, float]


def read_imu(content: bytes) -> WireImu:
    try:
        order, stamp_ns, frame_id, at = read_header(content)
        at += -(at - len(LITTLE_ENDIAN_CDR)) % _DOUBLE
        numbers: Any = struct.unpack_from(f"{order}{_IMU_NUMBERS}d", content, at)
    except struct.error as error:
        raise MessageError(f"an IMU message of {len(content)} bytes is cut short") from error
    return WireImu(stamp_ns, frame_id, numbers[13:16], numbers[25:28], (numbers[16], numbers[28]))


def odometry_to_bytes(
    stamp_ns: int,
    parent: str,
    child: str,
    pose: Pose,
    covariance: Covariance,
    twist: NDArray[np.float64],
    twist_covariance: Covariance,
) -> bytes:
    """`covariance` is of a twist in the child frame. The message has it in the parent's axes."""
    numbers = np.empty((13, 6), "<f8")
    numbers[:6], numbers[6] = in_parent_axes(pose, covariance), twist
    numbers[7:] = (twist_covariance + twist_covariance.T) / 2
    start = LITTLE_ENDIAN_CDR + _stamp(stamp_ns) + _names(0, parent, child)
    return start + pose_to_bytes(pose) + numbers.tobytes()


def in_parent_axes(pose: Pose, covariance: Covariance) -> Covariance:
    """Turn the covariance of a twist in the child frame into a message's, exactly symmetric."""
    turn = np.zeros((6, 6))
    turn[:3, :3] = turn[3:, 3:] = pose[:3, :3]
    turned = turn @ covariance @ turn.T
    return np.asarray((turned + turned.T) / 2)


def transform_to_bytes(stamp_ns: int, parent: str, child: str, pose: Pose) -> bytes:
    """A `tf2_msgs/TFMessage` with one transform."""
    start = LITTLE_ENDIAN_CDR + _COUNT.pack(1) + _stamp(stamp_ns)
    return start + _names(_COUNT.size, parent, child) + pose_to_bytes(pose)


def pose_to_bytes(pose: Pose) -> bytes:
    return _POSE.pack(*pose[:3, 3].tolist(), *to_quaternion(pose).tolist())


def path_entry(stamp_ns: int, frame_id: str, pose: Pose) -> bytes:
    """A `PoseStamped`, as it is in a path after the first."""
    return _stamp(stamp_ns) + _names(0, frame_id) + pose_to_bytes(pose)


def moved_entry(entry: bytes, before: Pose, after: Pose) -> bytes:
    """The same entry, with its pose between two others."""
    numbers = _POSE.unpack(entry[-_POSE.size :])
    pose = before @ from_quaternion(numbers[3:], numbers[:3]) @ after
    return entry[: -_POSE.size] + pose_to_bytes(pose)


def path_to_bytes(frame_id: str, entries: Sequence[bytes]) -> bytes:
    """A `nav_msgs/Path` of one or more entries in that frame, with the stamp of the last."""
    start = entries[-1][: _STAMP.size] + padded_string(frame_id) + _COUNT.pack(len(entries))
    first = entries[0][: _STAMP.size], _names(len(start), frame_id), entries[0][-_POSE.size :]
    return b"".join((LITTLE_ENDIAN_CDR, start, *first, *entries[1:]))


def _stamp(stamp_ns: int) -> bytes:
    return _STAMP.pack(*divmod(stamp_ns, 10**9))


@functools.lru_cache(maxsize=64)
def _names(offset: int, *names: str) -> bytes:
    """Strings that follow a stamp at `offset`, padded for the doubles that follow them."""
    content = b"".join(map(padded_string, names))
    return content + bytes(-(offset + len(content)) % _DOUBLE)
