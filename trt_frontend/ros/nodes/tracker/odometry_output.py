"""The camera's odometry as the robot's: `odom`, `path` and TF, after REP 103 and REP 105."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from nav_msgs.msg import Odometry

from trt_frontend.errors import RosError
from trt_frontend.geometry.optical import LINK_FROM_OPTICAL
from trt_frontend.geometry.poses import Pose, adjoint, invert
from trt_frontend.odometry.estimate import UNKNOWN_VARIANCE, Estimate
from trt_frontend.ros.logs import as_text
from trt_frontend.ros.messages.wire_motion import odometry_to_bytes
from trt_frontend.ros.nodes.base import FrontendNode
from trt_frontend.ros.nodes.parameters import TrackerNodeParameters
from trt_frontend.ros.nodes.tracker.mounts import Mounts
from trt_frontend.ros.nodes.tracker.path_output import PathOutput
from trt_frontend.ros.nodes.tracker.placement import Covariance, Placement
from trt_frontend.ros.transport.transforms import TransformBroadcaster

_UNMOVED = np.eye(4)


@dataclass(frozen=True, eq=False)
class Published:
    """How an estimate became a message: whose pose that gives, and in which fixed frame."""

    child: str
    child_from_camera: Pose
    placement: Placement

    @cached_property
    def camera_from_child(self) -> Pose:
        return invert(self.child_from_camera)

    @cached_property
    def carry(self) -> Covariance:
        """Takes a twist from the camera's frame to the child's."""
        return adjoint(self.child_from_camera)


class OdometryOutput:
    """Lives from configure to clean-up. Call from the worker. `last` is of the latest pose."""

    def __init__(self, node: FrontendNode[TrackerNodeParameters], mounts: Mounts) -> None:
        self._node, self._options, self._mounts = node, node.options, mounts
        self._odom = node.create_output(Odometry, "odom")
        self.path = PathOutput(node)
        self.broadcaster = TransformBroadcaster(node) if node.options.publish_tf else None
        self._no_mount = ""
        self.reset()

    def reset(self) -> None:
        """Make the next pose the origin, and mark it."""
        self.last: Published | None = None
        self._estimate: Estimate | None = None
        self._wanted: tuple[Pose, Covariance] | None = None
        self._is_break = True
        self.path.clear()

    def mark_lost(self) -> None:
        self._estimate = None

    def set_pose(self, pose: Pose, covariance: Covariance) -> None:
        """Move the fixed frame so that this is the latest pose, or while lost the next."""
        self._wanted = pose, covariance
        if self.last and self._estimate:
            self.last = self._moved(self.last, self._estimate)

    def close(self) -> None:
        if self.broadcaster:
            self.broadcaster.close()

    def find_mount(self, camera_frame: str, stamp_ns: int) -> Pose | None:
        """Return `base_from_camera`, or None if the poses are to be the camera's own."""
        base, self._no_mount = self._options.base_frame.lstrip("/"), ""
        if base in ("", camera_frame):
            return None
        try:
            return self._mounts.find(base, camera_frame, stamp_ns)
        except RosError as error:
            self._no_mount = (
                f"odom is the pose of {camera_frame}, and no TF is sent, until TF leads there from "
                f"{base}: publish that transform, or set `base_frame` ({error})"
            )
            return None

    def publish(self, estimate: Estimate, camera_frame: str, mount: Pose | None) -> None:
        """`mount` is what `find_mount` gave for this frame."""
        options, previous = self._options, self._estimate
        self._report_mount()
        now = self._follow(estimate, camera_frame, mount)
        now = self.last = self._moved(now, estimate) if self._wanted else now
        self._estimate = estimate
        pose, covariance = now.placement.place(*_of_child(estimate, now))
        twist, spread = now.carry @ estimate.velocity, estimate.velocity_covariance
        if spread[0, 0] != UNKNOWN_VARIANCE:
            spread = now.carry @ spread @ now.carry.T
            if previous and now.placement.given is not None:  # a frame's own noise has cancelled
                covariance = (
                    covariance + spread * ((estimate.stamp_ns - previous.stamp_ns) / 1e9) ** 2
                )
        if estimate.follows_gap or self._is_break:
            covariance = covariance + np.eye(6) * UNKNOWN_VARIANCE
        # A new process publishes before its subscribers have found it, and they need the mark.
        self._is_break = self._is_break and not self._odom.is_wanted

        where = estimate.stamp_ns, options.odom_frame, now.child, pose
        # A camera that hangs under a base frame must not be given a second parent.
        if self.broadcaster and (mount is not None or not options.base_frame):
            self.broadcaster.send(options.odom_frame, now.child, estimate.stamp_ns, pose)
        self._odom.publish(odometry_to_bytes(*where, covariance, twist, spread))
        self.path.add(estimate.stamp_ns, pose)

    def _follow(self, estimate: Estimate, camera_frame: str, mount: Pose | None) -> Published:
        last = self.last
        if mount is None:
            child, mount, start = camera_frame, _UNMOVED, LINK_FROM_OPTICAL
        else:
            child, start = self._options.base_frame, mount
        if not last:
            return Published(child, mount, Placement(start @ invert(estimate.pose)))
        if child == last.child and mount is last.child_from_camera:
            return last
        placement = last.placement
        if child != last.child and child == camera_frame:
            self._is_break = True
        elif child != last.child:
            # TF has come late: go on as if it had always been there, unless the pose has been set.
            shift = mount @ invert(LINK_FROM_OPTICAL) if placement.given is None else np.eye(4)
            placement = replace(placement, odom_from_world=shift @ placement.odom_from_world)
            self.path.move(shift, invert(mount))
        return Published(child, mount, placement)

    def _moved(self, before: Published, estimate: Estimate) -> Published:
        assert self._wanted
        wanted, self._wanted = self._wanted, None
        placement = Placement.putting(*_of_child(estimate, before), *wanted)
        self.path.move(placement.odom_from_world @ invert(before.placement.odom_from_world))
        return replace(before, placement=placement)

    def _report_mount(self) -> None:
        if self._no_mount and self.broadcaster:
            self._node.health.problem(self._no_mount)
        elif self._no_mount and not self.last:
            self._node.get_logger().info(as_text(self._no_mount))


def _of_child(estimate: Estimate, how: Published) -> tuple[Pose, Covariance]:
    return estimate.pose @ how.camera_from_child, how.carry @ estimate.covariance @ how.carry.T
