"""The tracker's camera topics, and the frames that they make."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from sensor_msgs.msg import Image, PointCloud2

from trt_frontend.errors import CalibrationError, ImageError, RosError
from trt_frontend.geometry.camera import Camera
from trt_frontend.imaging.depth import DepthImage, DepthUnits
from trt_frontend.imaging.depth.resizing import resized
from trt_frontend.odometry.depth_image import require_registered
from trt_frontend.recordings.stamps import Skew
from trt_frontend.ros.messages.feature_rows import features_from_msg
from trt_frontend.ros.nodes.base import FrontendNode
from trt_frontend.ros.nodes.calibration import Calibration
from trt_frontend.ros.nodes.inputs import Inputs
from trt_frontend.ros.nodes.parameters import TrackerNodeParameters
from trt_frontend.ros.nodes.tracker.gatherer import PATIENCE_FRAMES, Gatherer, Views
from trt_frontend.ros.nodes.tracker.mounts import Mounts
from trt_frontend.ros.transport.samples import Sample
from trt_frontend.ros.transport.subscriptions import LIVE_DEPTH
from trt_frontend.synchronizer import Bundle, Partner
from trt_frontend.tracking.observation import DeferredObservation, Observation

_SAME_PLACE_M = 0.005


class Cameras:
    """Lives while the node is active. `process` gets each frame's bundle, on the worker.

    On the default topics, the left camera leads, and the right one is its partner. In a list of
    `cameras`, each is a source of its own, and any may be missing. `fixed` replace `camera_info`.
    """

    def __init__(
        self,
        node: FrontendNode[TrackerNodeParameters],
        fixed: list[Camera | None],
        process: Callable[[Bundle], None],
    ) -> None:
        self._node, options = node, node.options
        self._prefixes, count = options.prefixes, len(options.prefixes)
        self.depth_units = DepthUnits(options.depth_unit_m, node.health.problem)
        self._skew = Skew(node.health.problem)
        capacity = LIVE_DEPTH + options.lossless * options.queue_size
        tolerance_ns = options.stereo_tolerance_ns
        self._gatherer = Gatherer(count, tolerance_ns, capacity, live=not options.lossless)
        if options.has_camera_list:
            sources = [
                node.open_inputs(process, gather=partial(self._add, n)) for n in range(count)
            ]
        else:
            sources = [node.open_inputs(process)] * count
        self.inputs = sources[0]
        self.calibrations = list(map(Calibration, sources, self._prefixes, fixed))
        for index, (inputs, prefix) in enumerate(zip(sources, self._prefixes, strict=True)):
            if index and inputs is self.inputs:
                self._subscribe_right(prefix)
                continue
            inputs.lead(f"{prefix}features", PointCloud2)
            if not index:
                rule = Partner(round(options.depth_tolerance_ms * 1e6))
                inputs.partner(f"{prefix}depth", Image, rule, "depth")
            if options.use_images:
                inputs.partner(f"{prefix}image", Image, Partner(), options.image_transport)

    def release_due(self) -> None:
        self._queue(self._gatherer.due(time.monotonic()))

    def clouds(self, bundle: Bundle) -> list[Sample | None]:
        return [bundle.messages.get(f"{prefix}features") for prefix in self._prefixes]

    def views(self, bundle: Bundle) -> list[Observation | None]:
        clouds = enumerate(self.clouds(bundle))
        return [self._observe(n, cloud, bundle) if cloud else None for n, cloud in clouds]

    def stamps_ns(self, clouds: list[Sample | None]) -> list[int | None]:
        """When each view was taken."""
        stamps = [cloud.stamp_ns if cloud else None for cloud in clouds]
        if self._node.options.doubts_stereo_stamps and len(clouds) == 2:
            left, right = clouds
            if left and right:
                stamps[1] = right.stamp_ns - self._skew.of(right.stamp_ns - left.stamp_ns)
        return stamps

    def depth(self, bundle: Bundle, view: Observation | None) -> DepthImage | None:
        if not (view and (sample := bundle.messages.get(f"{self._prefixes[0]}depth"))):
            return None
        try:
            depth = self.depth_units(sample.depth())
            # In another frame, a map of another size is most likely another sensor's view.
            if view.size and sample.frame_id.strip("/") == bundle.lead.frame_id.strip("/"):
                depth = resized(depth, view.size)
            require_registered(depth, view.size)
        except ImageError as error:
            self._node.health.problem(f"ignoring {sample.topic}: {error}")
            return None
        return depth

    def check_depth_frame(self, bundle: Bundle, mounts: Mounts) -> None:
        """Report depth that TF places elsewhere than the first camera."""
        sample = bundle.messages[f"{self._prefixes[0]}depth"]
        frames = bundle.lead.frame_id, sample.frame_id
        # Old drivers leave an aligned map in its sensor's frame.
        if frames[0] == frames[1] or re.search("depth_to_|registered", sample.topic):
            return
        with suppress(RosError):
            apart_m = np.linalg.norm(mounts.lookup(*frames, bundle.stamp_ns)[:3, 3])
            if apart_m > _SAME_PLACE_M:
                self._node.health.problem(
                    f"TF puts {sample.topic} {apart_m * 1000:.0f} mm from the camera: give depth "
                    "that is registered (aligned) to it, as by depth_image_proc's register"
                )

    def _subscribe_right(self, prefix: str) -> None:
        options, when = self._node.options, partial(self._is_expected, self.inputs, prefix)
        rule = Partner(options.stereo_tolerance_ns, widens=options.doubts_stereo_stamps)
        self.inputs.partner(f"{prefix}features", PointCloud2, rule, when=when)
        if options.use_images:
            self.inputs.partner(f"{prefix}image", Image, rule, options.image_transport, when)

    def _is_expected(self, inputs: Inputs, prefix: str, name: str) -> bool:
        """Whether to wait for that topic of the right camera."""
        if name == f"{prefix}features" and self._node.options.cameras == "stereo":
            return True
        # An extractor advertises right/features whatever the camera, so that says nothing.
        is_there = self.calibrations[1].has_arrived or inputs.is_live(f"{prefix}camera_info")
        return is_there and inputs.is_live(name)

    def _add(self, index: int, view: Bundle) -> None:
        self._queue(self._gatherer.add(index, view, time.monotonic()))

    def _queue(self, frames: list[Views]) -> None:
        if frames:
            # Frames that were held up come all but at once, and must not push each other out.
            held_up = self._gatherer.held_up
            self._gatherer.held_up = max(held_up - len(frames), 0)
            capacity = max(self.inputs.capacity, len(frames), bool(held_up) * (PATIENCE_FRAMES + 1))
            self._node.health.count("frames_in", len(frames))
            self._node.queue_frames(self.inputs, list(map(self._merge, frames)), capacity)
        self._node.worker.set_alarm(self._gatherer.deadline)

    def _merge(self, views: Views) -> Bundle:
        present, health = [view for view in views if view], self._node.health
        health.count("unpaired", len(present) < len(views))
        for prefix in (p for p, view in zip(self._prefixes, views, strict=True) if not view):
            topic = self._node.resolve_topic_name(f"{prefix}features")
            health.problem(
                f"frames go on without {topic}: check that the camera runs, its stamps, and "
                "`stereo_tolerance_ms`"
            )
        messages = {name: each for view in present for name, each in view.messages.items()}
        received_at = min(view.received_at for view in present)
        return Bundle(present[0].lead, present[0].stamp_ns, received_at, set(), messages)

    def _observe(self, index: int, cloud: Sample, bundle: Bundle) -> Observation:
        calibration = self.calibrations[index]
        image = bundle.messages.get(f"{self._prefixes[index]}image")
        shared = cloud.content if isinstance(cloud.content, Observation) else None
        frame = image.frame() if image else None
        camera, cause = None, "none has arrived"
        try:
            camera = calibration.camera((frame.width, frame.height) if frame else None)
            if calibration.has_arrived:
                cause = "it is all zeros, so calibrate the camera"
        except CalibrationError as error:
            cause = str(error)
        if not camera:
            topic = calibration.topic.name
            self._node.health.problem(f"no calibration, and so no depth, from {topic}: {cause}")
        if shared and shared.image is frame and shared.camera == camera:
            return shared
        if shared and frame and not shared.is_extracted:
            return DeferredObservation(lambda: shared.features, shared.like, camera, frame)
        features = shared.features if shared else features_from_msg(cloud.content)
        return Observation(features, camera, frame)
