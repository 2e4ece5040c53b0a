"""Keyframes' poses and landmarks as `PointCloud2`, and the pose graph as markers."""

from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import Point
from numpy.typing import NDArray
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from trt_frontend.errors import MessageError
from trt_frontend.geometry.poses import Pose, is_rigid
from trt_frontend.ros.messages.feature_rows import read_column
from trt_frontend.ros.messages.sensors import make_header, stamp_ns_of
from trt_frontend.ros.messages.wire import cloud_to_bytes

_POSE_ROW = np.dtype(
    [("pose", "f8", (12,)), ("sec", "i4"), ("nanosec", "u4"), ("in_stored_map", "u1")], align=True
)
_POINT = np.dtype([(axis, "f4") for axis in "xyz"])
_LINES = ("odometry", (0.3, 0.6, 1.0), 0.015), ("closures", (1.0, 0.25, 0.25), 0.01)


class KeyframePoses(NamedTuple):
    """One camera's poses in the map, by stamp, from a graph that has run since `since_ns`."""

    robot: str
    camera: str
    since_ns: int
    poses: dict[int, Pose]
    in_stored_map: bool


def keyframe_poses_to_bytes(given: KeyframePoses) -> bytes:
    rows = np.zeros(len(given.poses), _POSE_ROW)
    rows["pose"] = np.reshape(list(given.poses.values()), (-1, 16))[:, :12]
    rows["sec"], rows["nanosec"] = np.divmod(np.fromiter(given.poses, np.int64), 10**9)
    rows["in_stored_map"] = given.in_stored_map
    return cloud_to_bytes(rows, given.since_ns, f"{given.robot}:{given.camera}", is_dense=True)


def keyframe_poses_from_msg(message: Any) -> KeyframePoses:
    values, seconds, nanoseconds, flags = (read_column(message, n) for n in _POSE_ROW.names or ())
    poses = np.tile(np.eye(4), (len(values), 1, 1))
    if values.shape[1] == 12:
        poses[:, :3] = values.reshape(-1, 3, 4)
    if values.shape[1] != 12 or not is_rigid(poses):
        raise MessageError("each `pose` must be a 3x4 rotation and translation")
    stamps = (seconds[:, 0].astype(np.int64) * 10**9 + nanoseconds[:, 0]).tolist()
    robot, _, camera = message.header.frame_id.partition(":")
    by_stamp = dict(zip(stamps, poses, strict=True))
    return KeyframePoses(robot, camera, stamp_ns_of(message.header), by_stamp, bool(flags.all()))


def points_to_bytes(points: NDArray[np.float32], frame_id: str) -> bytes:
    return cloud_to_bytes(np.ascontiguousarray(points).view(_POINT)[:, 0], 0, frame_id, True)


def graph_to_msg(lines: tuple[NDArray[np.float64], ...], frame_id: str) -> MarkerArray:
    """`lines` are those of `PoseGraph.lines`."""
    markers = []
    for (name, (red, green, blue), width_m), ends in zip(_LINES, lines, strict=True):
        marker = Marker(header=make_header(0, frame_id), ns=name, type=Marker.LINE_LIST)
        marker.points = [Point(x=x, y=y, z=z) for x, y, z in ends.reshape(-1, 3).tolist()]
        marker.action = Marker.ADD if len(ends) else Marker.DELETE
        marker.color, marker.scale.x = ColorRGBA(r=red, g=green, b=blue, a=1.0), width_m
        markers.append(marker)
    return MarkerArray(markers=markers)
