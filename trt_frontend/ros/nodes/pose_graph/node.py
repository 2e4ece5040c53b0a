"""The `pose_graph` node."""

import contextlib
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from geometry_msgs.msg import PoseWithCovarianceStamped, Vector3Stamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from trt_frontend.errors import FrontendError, MapError, RosError
from trt_frontend.geometry.poses import Pose
from trt_frontend.mapping.parameters import GraphParameters
from trt_frontend.mapping.pose_graph import PoseGraph
from trt_frontend.mapping.stored import NO_POSES
from trt_frontend.odometry.keyframe import FrameName
from trt_frontend.places.map_file import stores_poses
from trt_frontend.ros.messages.loops import closure_from_msg, fix_from_msg
from trt_frontend.ros.messages.maps import KeyframePoses, graph_to_msg, keyframe_poses_to_bytes
from trt_frontend.ros.messages.poses import pose_with_covariance_from_msg
from trt_frontend.ros.nodes.base import FrontendNode
from trt_frontend.ros.nodes.pacing import Pacer
from trt_frontend.ros.nodes.pose_graph.parameters import GraphNodeParameters, members_of
from trt_frontend.ros.nodes.pose_graph.robot import Robot
from trt_frontend.ros.transport.samples import Sample
from trt_frontend.ros.transport.subscriptions import LATCHED
from trt_frontend.ros.transport.transforms import TransformBroadcaster, TransformListener
from trt_frontend.storage import user_path
from trt_frontend.synchronizer import Bundle

_HISTORY, _MOST_WAITING, _PATIENCE_S = 10_000, 5000, 10.0
_LOCALISING_NODES = 2000
_MAP_PERIOD_S, _MOST_CAMERAS = 0.25, 64


class _EarlyError(RosError):
    """The odometry or the TF that a message needs may still come."""


class _Waiting(NamedTuple):
    sample: Sample
    take: Callable[[Sample], None]


class PoseGraphNode(FrontendNode[GraphNodeParameters]):
    """Places robots in the map. Odometry leads, and the other inputs wait for theirs."""

    main_output = "map_pose"

    def __init__(self, node_name: str | None = None, **options: Any) -> None:
        super().__init__(node_name or "pose_graph", GraphNodeParameters, GraphParameters, **options)

    def load(self) -> None:
        options, members = self.options, members_of(self.options, self.get_namespace())
        settings = self.read_parameters(GraphParameters).as_dict()
        has_map = bool(options.map_file) and stores_poses(user_path(options.map_file))
        if settings["localize"] and not has_map:
            raise MapError(f"`map_file` ({options.map_file or 'not set'}) {NO_POSES}")
        self._new_graph = partial(
            PoseGraph, has_map=has_map, leader=members[0].name, history=_HISTORY, **settings
        )
        self.graph = self._new_graph()
        transforms = broadcaster = None
        if options.publish_map_tf:
            broadcaster = TransformBroadcaster(self)
            self.resources.callback(broadcaster.close)
        with contextlib.suppress(RosError):  # a camera that is the odometry's child needs no TF
            transforms = TransformListener(self, self.hub.receiver)
            self.resources.callback(transforms.close)
        self._robots = [Robot(self, each, transforms, broadcaster) for each in members]
        # The others know this robot by its namespace.
        self._named = {self.get_namespace().strip("/"): n for n in self._robots if not n.prefix}
        self._named |= {each.name: each for each in self._robots}
        self._keyframe_poses = self.create_output(PointCloud2, "keyframe_poses", _MOST_CAMERAS)
        self._markers = self.create_output(MarkerArray, "map_graph", LATCHED)
        self._waiting: deque[_Waiting] = deque(maxlen=_MOST_WAITING)
        self._pacer, self._keyframes, self.backend = Pacer(_MAP_PERIOD_S), 0, "CPU"
        self._update_facts()

    def subscribe(self) -> None:
        for robot in self._robots:
            inputs = self.open_inputs(partial(self._on_odometry, robot), latched=True)
            inputs.lead(f"{robot.prefix}odom", Odometry)
            inputs.may_pause = bool(robot.prefix)
            streams: dict[str, tuple[type, Callable[[Sample], None]]] = {
                "keyframes": (PointCloud2, partial(self._take_keyframe, robot)),
                "gravity": (Vector3Stamped, partial(self._take_gravity, robot)),
                "initialpose": (PoseWithCovarianceStamped, partial(self._take_pose, robot)),
                "loop_closures": (Odometry, self._take_closure),
                "map_fixes": (Odometry, self._take_fix),
            }
            topics = {robot.prefix + name: each for name, each in streams.items()}
            if robot is self._robots[0] and all(each.prefix for each in self._robots):
                topics |= {name: streams[name] for name in ("loop_closures", "map_fixes")}
            for name, (kind, take) in topics.items():
                inputs.stream(name, kind, partial(self._receive, take))

    def poll(self) -> None:
        for robot in self._robots:
            if robot.since_ns >= 0 and not robot.is_localised:
                self.health.problem(f"{robot.name} is not localised: no place is recognised yet")
        odom = self.resolve_topic_name("odom")
        if any(output.topic == odom for output in self.hub.outputs):
            self.health.problem("optimising delays the tracker: give pose_graph its own process")
        if self._waiting or self._pacer.is_due(self._map_state()):
            self.worker.add_frame(self, self._catch_up, 1)

    def _receive(self, take: Callable[[Sample], None], sample: Sample) -> None:
        self._waiting.append(_Waiting(sample, take))

    def _on_odometry(self, robot: Robot, bundle: Bundle) -> None:
        if self.graph.parameters.localize and len(self.graph.graph) > _LOCALISING_NODES:
            self._forget_the_way()
        self._take_waiting()  # a given pose applies to this frame
        robot.add_odometry(self.graph, bundle.lead.content)
        self._take_waiting()
        self.graph.optimise()
        robot.publish_pose(self.graph)
        self._update_facts()

    def _catch_up(self) -> None:
        try:
            self._take_waiting()
            self.graph.optimise()
            self._update_facts()
            if self._pacer.is_due(state := self._map_state()):
                with self._pacer.working(state):
                    self._publish_map()
        except Exception as error:  # which would otherwise end the worker
            self.health.problem(f"cannot optimise the graph: {error}")

    def _take_waiting(self) -> None:
        """Those that must wait again keep their order."""
        early = []
        for _ in range(len(self._waiting)):
            sample, take = each = self._waiting.popleft()
            try:
                take(sample)
            except FrontendError as error:
                is_recent = time.monotonic() - sample.received_at < _PATIENCE_S
                if isinstance(error, _EarlyError) and is_recent:
                    early.append(each)
                else:
                    self.health.problem(f"ignoring a message on {sample.topic}: {error}")
        self._waiting.extendleft(reversed(early))

    def _placed(self, name: FrameName) -> tuple[FrameName, Pose]:
        """The name that the graph knows, and the camera's place on its robot."""
        robot = self._named[name.robot]
        if not 0 <= name.stamp_ns <= robot.stamp_ns:
            raise _EarlyError(f"{robot.name} has no odometry for its stamp")
        try:
            return name._replace(robot=robot.name), robot.mount_of(name.camera, name.stamp_ns)
        except RosError as error:
            raise _EarlyError(str(error)) from error

    def _take_keyframe(self, robot: Robot, sample: Sample) -> None:
        name = FrameName(robot.name, sample.frame_id, sample.stamp_ns)
        self.graph.add_keyframe(*self._placed(name))
        self._keyframes += 1

    def _take_closure(self, sample: Sample) -> None:
        """One with a keyframe of an earlier run comes on `map_fixes` too."""
        query, match, pose = closure_from_msg(sample.content)
        if query.robot not in self._named:
            raise RosError(f"{query.robot} is neither `robot` nor one of `robots`")
        other = self._named.get(match.robot)
        if pose.kind != "metric" or not other or match.stamp_ns < other.since_ns:
            return
        query, mount = self._placed(query)
        match, other_mount = match._replace(robot=other.name), mount
        if match.stamp_ns not in self.graph.keyframes.get(match[:2], ()):
            match, other_mount = self._placed(match)
        self.graph.add_closure(query, match, pose, (mount, other_mount))

    def _take_fix(self, sample: Sample) -> None:
        query, pose = fix_from_msg(sample.content)
        if query.robot in self._named:
            query, mount = self._placed(query)
            self.graph.add_fix(query, pose, mount)

    def _take_gravity(self, robot: Robot, sample: Sample) -> None:
        if sample.stamp_ns > robot.stamp_ns:
            raise _EarlyError(f"{robot.name} has no odometry for its stamp")
        if sample.frame_id.lstrip("/") != robot.odom_frame:
            raise RosError(f"it is in {sample.frame_id}, and the odometry in {robot.odom_frame}")
        down = sample.content.vector
        self.graph.add_gravity(robot.name, sample.stamp_ns, (down.x, down.y, down.z))

    def _take_pose(self, robot: Robot, sample: Sample) -> None:
        if not self.graph.has_map:
            raise RosError("there is no stored map to be placed in: set `map_file`")
        if sample.frame_id.lstrip("/") not in ("", self.options.map_frame.lstrip("/")):
            raise RosError(f"give the pose in {self.options.map_frame}, not in {sample.frame_id}")
        self.graph.set_pose(robot.name, *pose_with_covariance_from_msg(sample.content.pose))

    def _forget_the_way(self) -> None:
        """A robot may localise for weeks, and where it has been no longer matters."""
        old, self.graph = self.graph, self._new_graph()
        for robot in self._robots:
            robot.path = {}
            self.graph.take_over(robot.name, old)

    def _map_state(self) -> object:
        outputs = [n.path_output for n in self._robots if n.serves]
        listeners = [n.subscribers() for n in (self._keyframe_poses, self._markers, *outputs)]
        return self.graph.graph.revision, len(self.graph.graph), self._keyframes, listeners

    def _publish_map(self) -> None:
        graph = self.graph
        for (name, camera), anchors in graph.keyframes.items():
            if self._keyframe_poses.is_wanted:
                known = self._named[name].since_ns, graph.poses_of(anchors), graph.has_map
                content = keyframe_poses_to_bytes(KeyframePoses(name, camera, *known))
                self._keyframe_poses.publish(content)
        for robot in self._robots:
            if robot.serves and robot.path_output.subscribers():
                robot.publish_path(graph)
        if self._markers.subscribers():
            self._markers.send(graph_to_msg(graph.lines(), self.options.map_frame))

    def _update_facts(self) -> None:
        is_localised = all(each.is_localised for each in self._robots if each.serves)
        graph = self.graph
        closures = {"closures": graph.offered, "closures_used": graph.accepted}
        self.facts = {"localised": str(is_localised).lower(), "nodes": len(graph.graph), **closures}
