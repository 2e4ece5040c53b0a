"""Read and write TF with only `tf2_msgs`: the ROS wheels have no tf2_ros."""

import functools
from collections.abc import Iterable
from typing import Any

from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from trt_frontend.geometry.poses import Pose, to_quaternion
from trt_frontend.geometry.transform_tree import TransformTree
from trt_frontend.ros.environment import optional_messages
from trt_frontend.ros.messages.sensors import make_header, stamp_ns_of
from trt_frontend.ros.messages.wire_motion import transform_to_bytes
from trt_frontend.ros.transport.rclpy_internals import Receiver
from trt_frontend.ros.transport.subscriptions import LATCHED

_DEPTH = 100


class TransformListener:
    """Follows /tf and /tf_static."""

    def __init__(self, node: Node, receiver: Receiver) -> None:
        self._node, self._receiver, self._tree = node, receiver, TransformTree()
        latched = QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._subscriptions = [
            receiver.subscribe(
                node,
                optional_messages("tf2_msgs").TFMessage,
                topic,
                functools.partial(self._on_message, is_static=qos is latched),
                qos,
            )
            for topic, qos in (("/tf_static", latched), ("/tf", QoSProfile(depth=_DEPTH)))
        ]

    def lookup(self, target_frame: str, source_frame: str, stamp_ns: int) -> Pose:
        """Return `target_from_source` or raise RosError, without waiting. Any thread may ask."""
        return self._tree.lookup(target_frame, source_frame, stamp_ns)

    def close(self) -> None:
        while self._subscriptions:
            self._receiver.unsubscribe(self._node, self._subscriptions.pop())

    def _on_message(self, message: Any, *, is_static: bool) -> None:
        for each in message.transforms:
            turn, shift = each.transform.rotation, each.transform.translation
            self._tree.add(
                each.header.frame_id,
                each.child_frame_id,
                stamp_ns_of(each.header),
                (turn.x, turn.y, turn.z, turn.w),
                (shift.x, shift.y, shift.z),
                is_static=is_static,
            )


class TransformBroadcaster:
    def __init__(self, node: Node) -> None:
        self._node, kind = node, optional_messages("tf2_msgs").TFMessage
        self._publisher = node.create_publisher(kind, "/tf", _DEPTH)

    def send(self, parent: str, child: str, stamp_ns: int, matrix: Pose) -> None:
        """`matrix` is `parent_from_child`: the child's pose in the parent."""
        frames = parent.lstrip("/"), child.lstrip("/")
        self._publisher.publish(transform_to_bytes(stamp_ns, *frames, matrix))

    def close(self) -> None:
        self._node.destroy_publisher(self._publisher)


def publish_static(node: Node, links: Iterable[tuple[str, str, Pose]]) -> Any:
    """Latch each (parent, child, `parent_from_child`), and return the publisher."""
    kind = optional_messages("tf2_msgs").TFMessage
    publisher = node.create_publisher(kind, "/tf_static", LATCHED)
    publisher.publish(kind(transforms=[_static(*link) for link in links]))
    return publisher


def _static(parent: str, child: str, matrix: Pose) -> TransformStamped:
    header = make_header(0, parent.lstrip("/"))
    stamped = TransformStamped(header=header, child_frame_id=child.lstrip("/"))
    turn, shift = stamped.transform.rotation, stamped.transform.translation
    turn.x, turn.y, turn.z, turn.w = map(float, to_quaternion(matrix))
    shift.x, shift.y, shift.z = map(float, matrix[:3, 3])
    return stamped
