"""The tracker's subscriptions, which come together as one bundle a frame."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from sensor_msgs.msg import Image, PointCloud2

from trt_frontend.imaging.camera import Camera
from trt_frontend.ros.calibration_input import CalibrationInput
from trt_frontend.ros.camera_node import PREFIXES
from trt_frontend.ros.image_sources import ImageSource, Listener
from trt_frontend.ros.messages import stamp_ns_of
from trt_frontend.ros.parameters import TrackerNodeParameters
from trt_frontend.ros.stream_node import SILENCE_S, StreamNode
from trt_frontend.ros.subscriptions import LIVE_DEPTH, MatchedSubscription
from trt_frontend.ros.synchronizer import Bundle, Synchronizer

# A player's last messages can arrive after it has gone.
_LINGER_S = 1.0


class TrackerInputs:
    """A bundle's lead is `features`, and its partners go by their topics' unresolved names.

    Call everything with the node's `intake` held.
    """

    def __init__(
        self,
        node: StreamNode[TrackerNodeParameters],
        fixed: tuple[Camera | None, Camera | None],
        on_bundle: Callable[[Bundle], None],
    ) -> None:
        self._node, self._on_bundle, options = node, on_bundle, node.options
        prefixes = PREFIXES[:1] if options.cameras == "mono" else PREFIXES
        lossless = options.lossless
        self.calibrations = [
            CalibrationInput(
                node, prefix, lossless=lossless, rectified=options.rectified, fixed=own
            )
            for prefix, own in zip(prefixes, fixed, strict=False)
        ]
        self._is_open = True
        self._heard_at = {"features": node.expect_input()}
        self._topics: dict[str, MatchedSubscription | ImageSource] = {}
        self._listeners: dict[ImageSource, Listener] = {}
        kinds = {prefix + "features": PointCloud2 for prefix in prefixes} | {"depth": Image}
        for name, kind in kinds.items():
            receive, lost = partial(self._receive, name), partial(self._on_lost, name)
            depth = None if lossless else LIVE_DEPTH
            self._topics[name] = MatchedSubscription(node, kind, name, receive, depth, on_lost=lost)
        for name in (prefix + "image" for prefix in prefixes if options.use_images):
            receive, lost = partial(self._receive, name), partial(self._on_lost, name)
            listener = Listener(node, name, receive, lost)
            self._topics[name] = source = ImageSource.join(
                listener, options.image_transport, lossless
            )
            self._listeners[source] = listener

        tolerances_ms = {"image": 0.0, "depth": options.depth_tolerance_ms}
        tolerances_ns = {
            name: round(tolerances_ms.get(name, options.stereo_tolerance_ms) * 1e6)
            for name in self._topics
            if name != "features"
        }
        capacity = LIVE_DEPTH + (options.queue_size if lossless else 0)
        self._synchronizer = Synchronizer(tolerances_ns, capacity, self._is_expected)

    def name(self, topic: str) -> str:
        return str(self._node.resolve_topic_name(topic))

    def poll(self) -> None:
        for each in *self.calibrations, *self._topics.values():
            each.refresh()
        now = time.monotonic()
        self._deliver(self._synchronizer.due(now))
        if now - self._heard_at["features"] > SILENCE_S:
            published = self._topics["features"].has_publisher()
            cause = "its publisher is silent" if published else "nobody publishes it"
            self._node.health.problem(f"nothing on {self.name('features')}: {cause}")

    def close(self) -> None:
        self._is_open = False
        self._node.health.count("dropped", len(self._synchronizer))
        for each in *self.calibrations, *self._topics.values():
            if isinstance(each, ImageSource):
                each.leave(self._listeners[each])
            else:
                each.close()

    def _is_expected(self, name: str) -> bool:
        if name.startswith("right/"):
            if name == "right/features" and self._node.options.cameras == "stereo":
                return True
            # An extractor advertises right/features whatever the camera, so that says nothing.
            calibration = self.calibrations[1]
            if not (calibration.has_arrived or calibration.has_publisher()):
                return False
        heard_lately = time.monotonic() - self._heard_at.get(name, -_LINGER_S) < _LINGER_S
        return heard_lately or self._topics[name].has_publisher()

    def _receive(self, name: str, message: Any) -> None:
        with self._node.intake:
            if not self._is_open:
                return
            self._heard_at[name] = now = time.monotonic()
            stamp_ns = stamp_ns_of(message.header)
            if name == "features":
                self._node.health.count("frames_in")
                self._deliver(self._synchronizer.add_lead(message, stamp_ns, now))
            else:
                self._deliver(self._synchronizer.add(name, message, stamp_ns, now))

    def _deliver(self, bundles: list[Bundle]) -> None:
        for bundle in bundles:
            self._node.health.count("unpaired", bool(bundle.missing))
            if bundle is not bundles[-1] and not self._node.options.lossless:
                self._node.health.count("dropped")
                continue
            if bundle.missing:
                names = " or ".join(map(self.name, sorted(bundle.missing)))
                self._node.health.problem(
                    f"features have no partner on {names}: check the stamps there, "
                    "`stereo_tolerance_ms` and `depth_tolerance_ms`"
                )
            self._on_bundle(bundle)

    def _on_lost(self, name: str, count: int) -> None:
        self._node.health.count("lost_in_transport", count)
        self._node.health.problem(f"messages on {self.name(name)} were lost before they arrived")
