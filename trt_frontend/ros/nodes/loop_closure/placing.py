"""The `loop_closure` node's side of the pose graph: poses come in, fixes and landmarks go out."""

from functools import partial

from nav_msgs.msg import Odometry
from sensor_msgs.msg import PointCloud2

from trt_frontend.errors import MapError, MessageError
from trt_frontend.mapping.stored import NO_POSES, fix_of, has_poses, landmarks, present_trail
from trt_frontend.places.closer import Closure, LoopCloser
from trt_frontend.ros.messages.loops import fix_to_msg
from trt_frontend.ros.messages.maps import KeyframePoses, keyframe_poses_from_msg, points_to_bytes
from trt_frontend.ros.nodes.base import FrontendNode
from trt_frontend.ros.nodes.inputs import Inputs
from trt_frontend.ros.nodes.loop_closure.keeper import MapKeeper
from trt_frontend.ros.nodes.loop_closure.parameters import LoopNodeParameters
from trt_frontend.ros.nodes.pacing import Pacer
from trt_frontend.ros.transport.samples import Sample
from trt_frontend.ros.transport.subscriptions import LATCHED

_FIXES_DEPTH, _LANDMARKS_S, _VOXEL_M = 1000, 2.0, 0.05


class Placing:
    """Lives from configure to clean-up. Make it once the map is loaded."""

    def __init__(
        self, node: FrontendNode[LoopNodeParameters], closer: LoopCloser, keeper: MapKeeper | None
    ) -> None:
        self._node, self._places, self._keeper = node, closer.map, keeper
        self._stored = [trail for trail in closer.map.trails if trail.poses]
        if node.options.localize and not has_poses(closer.map):
            raise MapError(f"`map_file` ({node.options.map_file or 'not set'}) {NO_POSES}")
        closer.is_frozen = node.options.localize
        self._fixes = node.create_output(Odometry, "map_fixes", _FIXES_DEPTH)
        self._landmarks = node.create_output(PointCloud2, "map_landmarks", LATCHED)
        self._since_ns: dict[tuple[str, str], int] = {}
        self._pacer, self._updates = Pacer(_LANDMARKS_S), 0

    def subscribe(self, inputs: Inputs) -> None:
        inputs.stream("keyframe_poses", PointCloud2, self._receive)

    def poll(self) -> None:
        if self._landmarks.subscribers() and self._pacer.is_due(self._updates):
            self._node.worker.add_frame(self, self._publish_landmarks, 1)

    def report(self, closure: Closure) -> None:
        """What the pose graph has not seen itself, it gets as a pose in the map."""
        if fix := fix_of(self._places, closure, self._since_ns.get(closure.match[:2], 0)):
            self._fixes.publish(fix_to_msg(closure.query, fix, self._node.options.map_frame))

    def _receive(self, sample: Sample) -> None:
        self._node.worker.add_frame((self, sample.frame_id), partial(self._take, sample), 1)

    def _take(self, sample: Sample) -> None:
        try:
            given = keyframe_poses_from_msg(sample.content)
            if not self._is_in_our_frame(given):
                raise MessageError("they are not in the loaded map: give pose_graph `map_file` too")
        except MessageError as error:
            self._node.health.problem(f"ignoring the poses on {sample.topic}: {error}")
            return
        if trail := present_trail(self._places, given.robot, given.camera):
            self._since_ns[given.robot, given.camera] = given.since_ns
            trail.poses = trail.poses | given.poses
            self._updates += 1
            if self._keeper and given.poses:
                self._keeper.has_changed = True

    def _is_in_our_frame(self, given: KeyframePoses) -> bool:
        """After this node was restarted, the graph may be the one that made the stored poses."""
        own = (each for each in self._stored if each.robot == given.robot)
        is_their_source = any(max(each.poses) >= given.since_ns for each in own)
        return given.in_stored_map or not self._stored or is_their_source

    def _publish_landmarks(self) -> None:
        with self._pacer.working(self._updates):
            points = landmarks(self._places, _VOXEL_M)
            self._landmarks.send(points_to_bytes(points, self._node.options.map_frame))
