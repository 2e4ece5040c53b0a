"""The `loop_closure` node."""

from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from trt_frontend.errors import OutputError, RosError
from trt_frontend.odometry.keyframe import Keyframe
from trt_frontend.places.closer import LoopCloser
from trt_frontend.places.global_model import GlobalModel
from trt_frontend.places.parameters import MATCHER_OPTIONS, GlobalParameters, LoopParameters
from trt_frontend.places.place_map import MEGABYTE
from trt_frontend.recordings.calibration.reading import read_given_cameras
from trt_frontend.ros.logs import as_text
from trt_frontend.ros.messages.loops import closure_to_msg, keyframe_to_bytes
from trt_frontend.ros.messages.markers import Markers
from trt_frontend.ros.nodes.base import FrontendNode
from trt_frontend.ros.nodes.calibration import are_images_rectified
from trt_frontend.ros.nodes.loop_closure.frames import Frames
from trt_frontend.ros.nodes.loop_closure.keeper import MapKeeper
from trt_frontend.ros.nodes.loop_closure.odometry import LatestOdometry
from trt_frontend.ros.nodes.loop_closure.parameters import (
    KEPT_FOR_LATECOMERS,
    LoopNodeParameters,
    sources_of,
)
from trt_frontend.ros.nodes.loop_closure.placing import Placing
from trt_frontend.ros.transport.samples import Sample
from trt_frontend.synchronizer import Bundle

_HISTORY = QoSProfile(depth=KEPT_FOR_LATECOMERS, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# A confirmation can release some tens of closures at once.
_CLOSURES_DEPTH = 1000
_RADIO_BYTES, _RADIO_DESCRIPTOR = 20_000, 64
_SAVE_POLL_S = 0.5


class LoopClosureNode(FrontendNode[LoopNodeParameters]):
    """Finds revisits among the frames of its `topics`, and keeps the map."""

    main_output = "keyframes"

    def __init__(self, node_name: str | None = None, **options: Any) -> None:
        sets = LoopNodeParameters, LoopParameters, GlobalParameters
        super().__init__(node_name or "loop_closure", *sets, **options)
        self.closer: LoopCloser | None = None
        self._keeper: MapKeeper | None = None
        self.create_timer(
            _SAVE_POLL_S, self._save_if_due, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        # A large map takes seconds to write.
        self.answer_from_worker(
            self.create_service(Trigger, "save_map", lambda *_: None), self._on_save
        )

    def load(self) -> None:
        sources = sources_of(self.options, self.get_namespace(), self.resolve_topic_name)
        self._keyframes = self.create_output(PointCloud2, "keyframes", _HISTORY)
        self._closures = self.create_output(Odometry, "loop_closures", _CLOSURES_DEPTH)
        self._marker_output = self.create_output(MarkerArray, "loop_closures/markers", _HISTORY)
        self._markers, self._odometry = Markers(), LatestOdometry()

        engine = {name: self.get_parameter(name).value for name in MATCHER_OPTIONS}
        closer = LoopCloser(**engine, **self.read_parameters(LoopParameters).as_dict())
        keeper = MapKeeper(closer, self.options, self.resources) if self.options.map_file else None
        if keeper and len(closer.map):
            self.get_logger().info(
                as_text(f"loaded {len(closer.map)} keyframes from {keeper.path}")
            )
        self._placing = Placing(self, closer, keeper)
        self.backend = closer.backend
        closer.warm_up()
        if self.read_parameters(GlobalParameters).global_model:
            self.open_stage(GlobalModel, GlobalParameters)
        files = self.options.calibration, self.options.right_calibration
        size = self.options.calibration_size if any(self.options.calibration_size) else None
        own, _ = read_given_cameras(*files, size, rectified=are_images_rectified(self, ""))
        first = next((each for each in sources if each.is_own), None)
        self._cameras = [Frames(n, self.processor, own if n is first else None) for n in sources]
        if own and not first:
            self.get_logger().warning(
                "`calibration` is unused: `topics` has no `features` or `tracks`"
            )
        # Last, so that a configure that fails leaves nothing to be saved over the map.
        self.closer, self._keeper = closer, keeper
        self.resources.callback(self._close_map)
        self._update_facts()
        self.get_logger().info(f"configured with {self.backend}")

    def subscribe(self) -> None:
        first_own = next((each for each in self._cameras if each.source.is_own), None)
        for frames in self._cameras:
            source = frames.source
            inputs = self.open_inputs(partial(self._take, frames), latched=source.is_compact)
            frames.subscribe(inputs)
            if frames is self._cameras[0]:
                self._placing.subscribe(inputs)
            if frames is first_own:
                inputs.watch("odom", Odometry, partial(self._on_odom, source.robot), latched=False)

    def poll(self) -> None:
        self._placing.poll()

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        """A map that cannot be saved stays loaded, so that the user can make room and try again."""
        with self.worker.busy:
            if self._keeper and self._keeper.is_unsaved and not self._save()[0]:
                return TransitionCallbackReturn.FAILURE
        return super().on_cleanup(state)

    def _close_map(self) -> None:
        if self._keeper and self._keeper.is_unsaved:
            is_saved, text = self._save(is_last_chance=True)
            self.unsaved = self.unsaved if is_saved else text
        self.closer = self._keeper = None

    def _on_odom(self, robot: str, sample: Sample) -> None:
        self._markers.note_odometry(robot, sample.content)
        self._odometry.note(sample.content)

    def _take(self, frames: Frames, bundle: Bundle) -> None:
        assert self.closer
        if not (read := frames.read(bundle)):
            return
        frame, is_selected = read
        try:
            frame = self._odometry.posed(frame) if frames.source.is_own else frame
        except RosError as error:
            self.health.problem(f"ignoring {self.resolve_topic_name('odom')}: {error}")
        update = self.closer.add(frame, selected=is_selected)
        for closure in update.closures:
            self._closures.publish(closure_to_msg(closure))
            self._placing.report(closure)
            self._marker_output.send(self._markers.of(closure))
            self.health.count("closures")
        if update.keyframe:
            if self._keeper:
                self._keeper.has_changed = True
            if frames.source.is_own:
                self._send(update.keyframe)
        self._update_facts()

    def _send(self, keyframe: Keyframe) -> None:
        message = keyframe_to_bytes(keyframe.compact(self.options.compact_keypoints))
        self._keyframes.publish(message)
        is_long = keyframe.descriptors.shape[1] > _RADIO_DESCRIPTOR
        if is_long and len(message) > _RADIO_BYTES and self._keyframes.subscribers():
            self.health.problem(
                f"keyframes take over {_RADIO_BYTES // 1000} kB: give every robot's extractor the "
                f"same `pca` file, of {_RADIO_DESCRIPTOR} dimensions"
            )

    def _update_facts(self) -> None:
        assert self.closer
        places = self.closer.map
        size = f"{places.nbytes / MEGABYTE:.1f}"
        counts = {"evicted": places.evicted, "ruled_out": self.closer.ruled_out}
        self.facts = {"keyframes": len(places), "map_mb": size, **counts}

    def _on_save(self, _: Trigger.Request) -> Trigger.Response:
        success, text = self._save()
        return Trigger.Response(success=success, message=text)

    def _save_if_due(self) -> None:
        if (keeper := self._keeper) and keeper.take_turn():
            self.worker.add_transition(self._save_periodically)

    def _save_periodically(self) -> None:
        try:
            if self._keeper:
                self.get_logger().debug(as_text(self._keeper.save()))
        except OutputError as error:
            self.health.problem(str(error))

    def _save(self, *, is_last_chance: bool = False) -> tuple[bool, str]:
        if not self._keeper:
            return False, "there is nothing to save: set `map_file`, and configure the node"
        try:
            text = as_text(self._keeper.save(is_last_chance=is_last_chance))
        except OutputError as error:
            self.get_logger().error(text := as_text(str(error)))
            return False, text
        self.get_logger().info(text)
        return True, text
