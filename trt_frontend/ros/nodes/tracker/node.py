"""The `tracker` node."""

import contextlib
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from trt_frontend.errors import RosError
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Rig
from trt_frontend.odometry.samples import WheelSample
from trt_frontend.odometry.tracker import TrackedFrame, Tracker
from trt_frontend.recordings.stamps import EPOCH_NS, StampOrder
from trt_frontend.ros.messages.poses import pose_with_covariance_from_msg
from trt_frontend.ros.messages.sensors import stamp_ns_of
from trt_frontend.ros.messages.wire import tracks_to_bytes
from trt_frontend.ros.nodes.base import FrontendNode
from trt_frontend.ros.nodes.parameters import TrackerNodeParameters
from trt_frontend.ros.nodes.tracker.bridges import Bridges
from trt_frontend.ros.nodes.tracker.cameras import Cameras
from trt_frontend.ros.nodes.tracker.inertial_output import InertialOutput
from trt_frontend.ros.nodes.tracker.motion_inputs import MotionInputs
from trt_frontend.ros.nodes.tracker.mounts import Mounts
from trt_frontend.ros.nodes.tracker.odometry_output import OdometryOutput
from trt_frontend.ros.nodes.tracker.overlay import Overlay
from trt_frontend.ros.nodes.tracker.rig_source import RigSource
from trt_frontend.ros.nodes.tracker.throttle import Throttle
from trt_frontend.ros.transport.samples import Sample
from trt_frontend.synchronizer import Bundle
from trt_frontend.tracking.parameters import TrackerParameters


class TrackerNode(FrontendNode[TrackerNodeParameters]):
    """Turns the cameras' `features`, with depth, an IMU or wheels, into tracks and poses."""

    main_output = "odom"

    def __init__(self, node_name: str | None = None, **options: Any) -> None:
        sets = TrackerNodeParameters, TrackerParameters
        super().__init__(node_name or "tracker", *sets, **options)
        # The worker carries these out, in order, before the next frame.
        self._requests: deque[Callable[[], None]] = deque(maxlen=100)
        self.create_service(Trigger, "reset", self._on_reset)
        self.create_subscription(PoseWithCovarianceStamped, "set_pose", self._on_pose, 10)
        with contextlib.suppress(ImportError):
            from robot_localization.srv import SetPose

            self.create_service(SetPose, "set_pose", self._on_set_pose)

    def load(self) -> None:
        options, keep = self.options, self.resources.enter_context
        self._mounts = keep(contextlib.closing(Mounts(self)))
        self._rigs = RigSource(self, self._mounts)
        self.open_stage(Tracker, TrackerParameters)
        self.processor.warm_up()
        prefixes = [first for first, *_ in options.camera_groups]
        self._tracks = [self.create_output(PointCloud2, f"{each}tracks") for each in prefixes]
        self._overlay = Overlay(self, prefixes[0])
        self._track_rate, self._bridges = Throttle(options.max_rate_hz), Bridges(self)
        self._odometry = keep(contextlib.closing(OdometryOutput(self, self._mounts)))
        self._inertial = InertialOutput(self, self._odometry.broadcaster)
        self._last_stamp_ns, self._reference = -1, 0
        self._order = StampOrder(self.health.problem)
        self.get_logger().info(f"configured with {self.backend}")

    def subscribe(self) -> None:
        self._cameras = Cameras(self, self._rigs.fixed, self._track)
        if self._rigs.depth_units_per_m:
            self._cameras.depth_units.state_whole(1 / self._rigs.depth_units_per_m)
        self._motion = MotionInputs(self._cameras.inputs, self._inertial.add)

    def poll(self) -> None:
        self._odometry.path.publish()

    def may_hurry(self) -> bool:
        """A frame waits for its samples, which only the thread that receives can bring."""
        return self._motion.imu_frame is None and self._motion.wheels_frame is None

    def release_due(self) -> None:
        super().release_due()
        self._cameras.release_due()

    def _track(self, bundle: Bundle) -> None:
        cameras, motion, rigs, stamp_ns = self._cameras, self._motion, self._rigs, bundle.stamp_ns
        if self._order.is_late(stamp_ns):
            self.health.count("out_of_order")
            return
        clouds, views = cameras.clouds(bundle), cameras.views(bundle)
        depth = cameras.depth(bundle, views[0])
        if depth is not None:
            cameras.check_depth_frame(bundle, self._mounts)
        rigs.note(clouds, views, cameras.calibrations, depth is not None)
        motion.wait_for_first_samples()
        rig = rigs.rig(stamp_ns, motion.imu_frame)
        clouds, views = clouds[rigs.reference :], rigs.usable(views)
        stamps_ns = [
            at if v else None for at, v in zip(cameras.stamps_ns(clouds), views, strict=False)
        ]
        self._prepare(stamp_ns)
        mount = self._odometry.find_mount(rigs.frame, stamp_ns)
        wheels, base_from_camera = self._wheels(bundle, mount)
        sends_tracks = self._track_rate.allows(stamp_ns) and self._are_tracks_wanted()
        result = self.processor.process(
            stamp_ns,
            views,
            rig=rig,
            depth=depth,
            stamps_ns=stamps_ns,
            imu=motion.imu_samples(bundle, rig.imu),
            wheels=wheels,
            base_from_camera=base_from_camera,
            full_stereo=sends_tracks,
            on_pose=partial(self._odometry.publish, camera_frame=rigs.frame, mount=mount),
        )
        self._follow_pose(result, rig)
        if sends_tracks:
            self._publish_tracks(result, clouds)
            self._overlay.publish(result.tracks, None if self._reference else views[0], bundle)
        if (result.odometry or result.state == "no_depth") and not self._reference:
            self._bridges.send_frame(bundle.lead, views, depth, rig)
        rigs.check(views, result)
        self._report(result, sum(view is not None for view in views))

    def _prepare(self, stamp_ns: int) -> None:
        has_leapt = self._last_stamp_ns == 0 and stamp_ns > EPOCH_NS  # from zero to arrival times
        if has_leapt or stamp_ns < self._last_stamp_ns or self._reference != self._rigs.reference:
            self._restart()
        self._last_stamp_ns, self._reference = stamp_ns, self._rigs.reference
        while self._requests:
            self._requests.popleft()()

    def _restart(self) -> None:
        for each in self.processor, self._odometry, self._inertial, self._bridges:
            each.reset()

    def _wheels(
        self, bundle: Bundle, mount: Pose | None
    ) -> tuple[tuple[WheelSample, ...], Pose | None]:
        """Return the samples, and the camera's pose in the frame whose velocity they give."""
        frame = self._motion.wheels_frame
        if frame is None:
            return (), mount
        try:
            base = frame or self.options.base_frame
            mount = self._mounts.find(base, self._rigs.frame, bundle.stamp_ns)
        except RosError as error:
            topic = self.resolve_topic_name("wheel_odom")
            self.health.problem(f"not using {topic} until its child frame is in TF: {error}")
            return (), mount
        return self._motion.wheel_samples(bundle), mount

    def _follow_pose(self, result: TrackedFrame, rig: Rig) -> None:
        if not (estimate := result.odometry):
            self._odometry.mark_lost()
            self._inertial.stop()
            return
        if result.inertial and rig.imu and (published := self._odometry.last):
            self._inertial.update(result.inertial, estimate, published, rig.imu.body_from_imu)
        else:
            self._inertial.stop()
        if estimate.follows_gap:
            self._bridges.mark_break()

    def _are_tracks_wanted(self) -> bool:
        outputs = *self._tracks, self._overlay.output
        return self.options.vins != "none" or any(each.is_wanted for each in outputs)

    def _publish_tracks(self, result: TrackedFrame, clouds: list[Sample | None]) -> None:
        found = result.tracks, *result.camera_tracks[1:]
        outputs = self._tracks[self._reference :]
        for output, tracks, cloud in zip(outputs, found, clouds, strict=False):
            if cloud and tracks is not None:
                output.share(tracks, cloud)
                if output.subscribers():
                    output.send(tracks_to_bytes(tracks, cloud.stamp_ns, cloud.frame_id))
        if clouds[0] and not self._reference:
            self._bridges.send_tracks(result.tracks, clouds[0])

    def _report(self, result: TrackedFrame, cameras: int) -> None:
        if result.state == "lost":
            self.health.count("lost_frames")
            self.health.problem("tracking is lost: there is no odometry until it recovers")
        for problem in result.problems:
            self.health.problem(problem)
        self.facts = {
            "tracking": result.state,
            "tracks": result.track_count,
            "inliers": result.odometry.inliers if result.odometry else 0,
            "cameras": cameras,
            "imu": "fused" if result.inertial else "unused",
        }

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._requests.append(self._restart)
        response.success, response.message = True, "tracks end, and the next pose is the origin"
        return response

    def _on_set_pose(self, request: Any, response: Any) -> Any:
        self._on_pose(request.pose)
        return response

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        self._requests.append(partial(self._set_pose, message))

    def _set_pose(self, message: PoseWithCovarianceStamped) -> None:
        fixed, frame = self.options.odom_frame.lstrip("/"), message.header.frame_id.lstrip("/")
        try:
            pose, covariance = pose_with_covariance_from_msg(message.pose)
            if frame not in ("", fixed):
                pose = self._mounts.lookup(fixed, frame, stamp_ns_of(message.header)) @ pose
        except RosError as error:
            self.health.problem(f"ignoring {self.resolve_topic_name('set_pose')}: {error}")
            return
        self._odometry.set_pose(pose, covariance)
        self._bridges.mark_break()
