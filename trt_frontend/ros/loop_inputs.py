"""One camera's subscriptions in the `loop_closure` node, and the frames that they make."""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sensor_msgs.msg import PointCloud2

from trt_frontend.errors import CalibrationError
from trt_frontend.places.global_model import GlobalModel
from trt_frontend.places.keyframe import FrameName, Keyframe
from trt_frontend.results import Features, Tracks
from trt_frontend.ros.calibration_input import CalibrationInput
from trt_frontend.ros.feature_rows import (
    features_from_msg,
    is_tracks,
    rays_from_msg,
    tracks_from_msg,
)
from trt_frontend.ros.image_sources import ImageSource, Listener
from trt_frontend.ros.loop_messages import is_keyframe, keyframe_from_msg
from trt_frontend.ros.loop_parameters import LoopNodeParameters, Source
from trt_frontend.ros.messages import stamp_ns_of
from trt_frontend.ros.stream_node import SILENCE_S, StreamNode
from trt_frontend.ros.subscriptions import LIVE_DEPTH, MatchedSubscription
from trt_frontend.ros.synchronizer import Bundle, Synchronizer

# A publisher's last messages can arrive after it has gone.
_LINGER_S = 1.0


class LoopInput:
    """A bundle's lead is a cloud. Where there are both, `features` lead and `tracks` give depth.

    Call everything but `frame` with the node's `intake` held.
    """

    def __init__(
        self,
        node: StreamNode[LoopNodeParameters],
        source: Source,
        model: GlobalModel | None,
        on_bundle: Callable[["LoopInput", Bundle], None],
    ) -> None:
        self.source = source
        self._node, self._model, self._on_bundle, options = node, model, on_bundle, node.options
        self._is_open = True
        self._numbers = itertools.count()
        self._started_at = node.expect_input()
        self._heard_at: dict[str, float] = {}
        self._topics: dict[str, MatchedSubscription | ImageSource] = {}
        self._calibration = self._listener = None
        self._image = source.prefix + "image"
        is_compact = source.topics[0].endswith("keyframes")
        capacity = LIVE_DEPTH + (options.queue_size if options.lossless or is_compact else 0)
        for name in source.topics:
            self._topics[name] = MatchedSubscription(
                node,
                PointCloud2,
                name,
                partial(self._receive, name),
                None if options.lossless else capacity,
                latched=is_compact,
                on_lost=self._on_lost,
            )
        if not is_compact:
            self._calibration = CalibrationInput(
                node, source.prefix, lossless=options.lossless, rectified=options.rectified
            )
        if model and not is_compact:
            receive = partial(self._receive, self._image)
            self._listener = Listener(node, self._image, receive, self._on_lost)
            self._topics[self._image] = ImageSource.join(self._listener, "auto", options.lossless)
        partners = dict.fromkeys(list(self._topics)[1:], 0)
        self._synchronizer = Synchronizer(partners, capacity, self._is_expected)

    @property
    def names(self) -> str:
        return " or ".join(map(self._node.resolve_topic_name, self.source.topics))

    def poll(self) -> None:
        for each in self._calibration, *self._topics.values():
            if each:
                each.refresh()
        now = time.monotonic()
        self._deliver(self._synchronizer.due(now))
        heard_at = max(self._heard_at.get(name, self._started_at) for name in self.source.topics)
        # Other robots come and go, and one at rest sends no keyframes.
        if (self.source.is_own or not self._heard_at) and now - heard_at > SILENCE_S:
            published = any(self._topics[name].has_publisher() for name in self.source.topics)
            cause = "its publisher is silent" if published else "nobody publishes it"
            self._node.health.problem(f"nothing on {self.names}: {cause}")

    def close(self) -> None:
        self._is_open = False
        for each in self._calibration, *self._topics.values():
            if isinstance(each, ImageSource):
                assert self._listener
                each.leave(self._listener)
            elif each:
                each.close()

    def frame(self, bundle: Bundle) -> Keyframe:
        """Call from the worker."""
        cloud = bundle.lead
        name = FrameName(
            self.source.robot, cloud.header.frame_id, bundle.stamp_ns, next(self._numbers)
        )
        if is_keyframe(cloud):
            return keyframe_from_msg(cloud, name)
        seen: Features | Tracks
        if is_tracks(cloud):
            seen = tracks_from_msg(cloud)
            rays = self._completed(seen.rays, seen.features)
        else:
            seen = features_from_msg(cloud)
            rays = self._completed(rays_from_msg(cloud), seen)
        partner = bundle.partners.get(self.source.topics[-1])
        tracks = tracks_from_msg(partner) if partner else None
        overall = None
        if self._model and (picture := bundle.partners.get(self._image)):
            overall = self._model.describe(picture.frame())
        elif self._model:
            topic = self._node.resolve_topic_name(self._image)
            self._node.health.problem(
                f"no image with the features' stamp on {topic}, for `global_model`"
            )
        return Keyframe.of(seen, name, tracks=tracks, rays=rays, overall=overall)

    def _completed(self, rays: NDArray[np.float32], features: Features) -> NDArray[np.float32]:
        """Add from `camera_info` the rays that the message lacks."""
        if self._calibration and np.isnan(rays).any():
            try:
                if camera := self._calibration.camera():
                    return np.where(np.isnan(rays), camera.rays(features.keypoints), rays)
            except CalibrationError as error:
                self._node.health.problem(f"ignoring {self._calibration.topic}: {error}")
        return rays

    def _is_expected(self, name: str) -> bool:
        heard_lately = time.monotonic() - self._heard_at.get(name, -_LINGER_S) < _LINGER_S
        return heard_lately or self._topics[name].has_publisher()

    def _receive(self, name: str, message: Any) -> None:
        with self._node.intake:
            if not self._is_open:
                return
            self._heard_at[name] = now = time.monotonic()
            first, stamp_ns = self.source.topics[0], stamp_ns_of(message.header)
            if name != first:
                self._deliver(self._synchronizer.add(name, message, stamp_ns, now))
            if name == first or (name != self._image and not self._is_expected(first)):
                self._node.health.count("frames_in")
                self._deliver(self._synchronizer.add_lead(message, stamp_ns, now))

    def _deliver(self, bundles: list[Bundle]) -> None:
        for bundle in bundles:
            self._on_bundle(self, bundle)

    def _on_lost(self, count: int) -> None:
        self._node.health.count("lost_in_transport", count)
