"""One robot's odometry as it comes, and its pose in the map as it goes out."""

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry, Path
from rclpy.qos import QoSProfile

from trt_frontend.errors import RosError
from trt_frontend.geometry.optical import frame_from_optical, may_be_link
from trt_frontend.geometry.poses import Pose, invert
from trt_frontend.mapping.edges import twist_of
from trt_frontend.mapping.odometry_log import Anchor
from trt_frontend.mapping.pose_graph import Link, PoseGraph
from trt_frontend.odometry.estimate import UNKNOWN_VARIANCE
from trt_frontend.places.odometry_check import is_jump
from trt_frontend.ros.logs import as_text
from trt_frontend.ros.messages.poses import odometry_to_msg, pose_with_covariance_from_msg
from trt_frontend.ros.messages.sensors import make_header, stamp_ns_of
from trt_frontend.ros.messages.wire_motion import path_entry, path_to_bytes
from trt_frontend.ros.nodes.base import FrontendNode
from trt_frontend.ros.nodes.pose_graph.parameters import GraphNodeParameters, Member
from trt_frontend.ros.transport.subscriptions import LATCHED
from trt_frontend.ros.transport.transforms import TransformBroadcaster, TransformListener

_POSES = QoSProfile(depth=100)

# A step that differs this much from what the twist says is no motion.
_JUMP, _JUMP_WITHIN_S = 0.5, 0.25
_AT_ORIGIN_M = 1e-3


class Robot:
    """Lives from configure to clean-up. Call from the worker."""

    def __init__(
        self,
        node: FrontendNode[GraphNodeParameters],
        member: Member,
        transforms: TransformListener | None,
        broadcaster: TransformBroadcaster | None,
    ) -> None:
        self.name, self.prefix, self.serves = member
        self.since_ns = self.stamp_ns = -1
        """Of the first odometry of this run, and of the latest."""
        self.odom_frame = self.body_frame = ""
        self.is_localised = False
        self.path: dict[int, Anchor] = {}
        self._node, self._transforms, self._broadcaster = node, transforms, broadcaster
        self._last = np.eye(4)
        if self.serves:
            kind = PoseWithCovarianceStamped
            self._pose_output = node.create_output(kind, f"{self.prefix}map_pose", _POSES)
            self.path_output = node.create_output(Path, f"{self.prefix}map_path", LATCHED)

    def add_odometry(self, graph: PoseGraph, message: Odometry) -> None:
        stamp_ns, (pose, _) = (
            stamp_ns_of(message.header),
            pose_with_covariance_from_msg(message.pose),
        )
        frames = message.header.frame_id.lstrip("/"), message.child_frame_id.lstrip("/")
        if frames[0] == self._node.options.map_frame.lstrip("/"):
            raise RosError(f"the odometry is in the frame {frames[0]} already: change `map_frame`")
        link = self._link(message, pose) if frames == (self.odom_frame, self.body_frame) else "gap"
        anchor = graph.add_odometry(self.name, stamp_ns, pose, link)
        if stamp_ns < self.stamp_ns or self.since_ns < 0:
            self.since_ns, self.path = stamp_ns, {}
        if not self.path or next(reversed(self.path.values())).node != anchor.node:
            self.path[stamp_ns] = anchor
        self.stamp_ns, self._last, (self.odom_frame, self.body_frame) = stamp_ns, pose, frames

    def mount_of(self, camera: str, stamp_ns: int) -> Pose:
        """The optical frame's pose in that of the odometry's child. Raises RosError."""
        camera = camera.lstrip("/")
        if camera == self.body_frame:
            return np.eye(4)
        if not self._transforms:
            raise RosError(f"without tf2_msgs, {camera} has no place on {self.body_frame}")
        pose = self._transforms.lookup(self.body_frame, camera, stamp_ns)
        if may_be_link(self.body_frame):
            return pose @ frame_from_optical(camera, pose, lambda _: None)  # the tracker warns
        return pose

    def publish_pose(self, graph: PoseGraph) -> None:
        located, options = graph.locate(self.name), self._node.options
        if located and not self.is_localised:
            self._node.get_logger().info(as_text(f"{self.name} is localised"))
        elif self.is_localised and not located:
            self._node.get_logger().warning(as_text(f"{self.name} is no longer localised"))
        self.is_localised = bool(located)
        if not (located and self.serves):
            return
        if self._broadcaster:
            until_ns = located.stamp_ns + round(options.transform_tolerance_s * 1e9)
            frames = options.map_frame, self.odom_frame
            self._broadcaster.send(*frames, until_ns, located.map_from_odom)
        header = make_header(located.stamp_ns, options.map_frame)
        pose = odometry_to_msg(header, "", located.pose, located.covariance).pose
        self._pose_output.publish(PoseWithCovarianceStamped(header=header, pose=pose))

    def publish_path(self, graph: PoseGraph) -> None:
        frame = self._node.options.map_frame
        poses = graph.poses_of(self.path)
        if entries := [path_entry(stamp_ns, frame, pose) for stamp_ns, pose in poses.items()]:
            self.path_output.send(path_to_bytes(frame, entries))

    def _link(self, message: Odometry, pose: Pose) -> Link:
        """The tracker marks its restarts and gaps. A `set_pose` goes unmarked."""
        if min(message.pose.covariance[::7]) >= UNKNOWN_VARIANCE:
            return "jump" if np.linalg.norm(pose[:3, 3]) < _AT_ORIGIN_M else "gap"
        seconds = (stamp_ns_of(message.header) - self.stamp_ns) / 1e9
        step, twist = twist_of(invert(self._last) @ pose), message.twist.twist
        if is_jump(float(np.linalg.norm(step[:3])), seconds):
            return "jump"
        if seconds > _JUMP_WITHIN_S or not 0 < message.twist.covariance[0] < UNKNOWN_VARIANCE:
            return "step"
        rates = [getattr(part, axis) for part in (twist.linear, twist.angular) for axis in "xyz"]
        expected = seconds * np.array(rates)
        is_off = np.linalg.norm(step - expected) > _JUMP + np.linalg.norm(expected)
        return "jump" if is_off else "step"
