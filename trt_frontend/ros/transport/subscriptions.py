"""Subscriptions whose QoS follows their publishers, whenever those appear."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy
from rclpy.utilities import get_rmw_implementation_identifier
from sensor_msgs.msg import CameraInfo, Image, Imu

from trt_frontend.ros.environment import distribution
from trt_frontend.ros.transport.rclpy_internals import Receiver
from trt_frontend.ros.transport.samples import Sample
from trt_frontend.ros.transport.sampling import Sampler

LIVE_DEPTH = 32
"""Deep enough that frames are dropped, and counted, by the node rather than silently by DDS."""
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""For a publisher whose last message latecomers get too."""
# From Lyrical on, Fast DDS brings images through a second reader, which a raw take may not read.
_RAW_IMAGES = "humble", "iron", "jazzy", "kilted"


@dataclass(frozen=True, eq=False)
class Listener:
    """`name` is the topic as `node` calls it, before remapping.

    A `depth` of None keeps everything. `latched` also takes what was published before we came.
    """

    node: Node
    name: str
    kind: type
    on_sample: Callable[[Sample], None]
    depth: int | None = LIVE_DEPTH
    latched: bool = False
    on_lost: Callable[[int], None] = lambda _: None


class MatchedSubscription:
    """Reliable unless a publisher is best effort. Call `refresh` regularly.

    Best effort would fit every publisher, but one lost fragment then loses a whole image.
    """

    def __init__(self, receiver: Receiver, listener: Listener) -> None:
        self.is_reliable, self._is_latched = True, False
        self._receiver, self._listener, kind = receiver, listener, listener.kind
        self._topic: str = listener.node.resolve_topic_name(listener.name)
        self._type_name = f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"
        self._sampler = Sampler(listener.node, kind, self._topic)
        self._of_other_types = 0
        self._is_published = False
        self._subscription: Any = None
        self.refresh()

    def has_publisher(self, *, as_last_seen: bool = False) -> bool:
        """`as_last_seen` repeats the last answer or refresh, which is quicker than asking."""
        if not as_last_seen:
            count = self._listener.node.count_publishers(self._topic)
            self._is_published = count > self._of_other_types
        return self._is_published

    def refresh(self) -> None:
        publishers = self._receiver.graph.publishers(self._listener.node, self._topic)
        offers = [each.qos_profile for each in publishers if each.topic_type == self._type_name]
        self._of_other_types = len(publishers) - len(offers)
        self._is_published = bool(offers)
        current = wanted = self.is_reliable, self._is_latched
        if offers:
            wanted = (
                all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers),
                self._listener.latched
                and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers),
            )
        if wanted != current or self._subscription is None:
            self.is_reliable, self._is_latched = wanted
            self._subscribe()

    def close(self) -> None:
        if self._subscription is not None:
            self._receiver.unsubscribe(self._listener.node, self._subscription)

    def _subscribe(self) -> None:
        self.close()
        wanted = self._listener
        history = HistoryPolicy.KEEP_LAST if wanted.depth else HistoryPolicy.KEEP_ALL
        qos = QoSProfile(history=history, depth=wanted.depth or 0)
        if not self.is_reliable:
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if self._is_latched:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        is_raw = wanted.kind in (CameraInfo, Imu) or (
            wanted.kind is Image and distribution() in _RAW_IMAGES
        )
        self._subscription = self._receiver.subscribe(
            wanted.node, wanted.kind, wanted.name, self._on_message, qos, is_raw, wanted.on_lost
        )

    def _on_message(self, message: Any) -> None:
        for sample in self._sampler.samples(message):
            self._listener.on_sample(sample)


def lossless_qos(depth: int) -> QoSProfile:
    """For a publisher. On a congested link, Zenoh drops what any but a keep-all one sends."""
    if "zenoh" in get_rmw_implementation_identifier():
        return QoSProfile(history=HistoryPolicy.KEEP_ALL)
    return QoSProfile(depth=depth)


def beside(node: Node, topic: str, suffix: str) -> str:
    """Name `topic/suffix`, which follows `topic` when that is remapped, unless it is itself."""
    own = f"{topic}/{suffix}"
    if node.resolve_topic_name(own) != node.resolve_topic_name(own, only_expand=True):
        return own
    return f"{base_topic(node, topic)}/{suffix}"


def base_topic(node: Node, topic: str) -> str:
    """Resolve an image topic, which people also remap straight to a `.../compressed` one."""
    name = str(node.resolve_topic_name(topic))
    return name.removesuffix("/compressedDepth").removesuffix("/compressed")
