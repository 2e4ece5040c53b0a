"""Run one real node in a process of its own, play a recording to it, and collect its output."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from trt_frontend.backend.builder import child_environment
from trt_frontend.errors import RosError
from trt_frontend.imaging.portable import Pixels
from trt_frontend.recordings import Shot
from trt_frontend.results import Features
from trt_frontend.ros.feature_rows import features_from_msg
from trt_frontend.ros.messages import stamp_ns_of
from trt_frontend.ros.player import Player
from trt_frontend.ros.runner import spinning

_PATIENCE_S = 10.0


@dataclass
class Outcome:
    frames_in: int = 0
    backend: str = "none"
    latencies_ms: list[float] = field(default_factory=list)
    keypoint_counts: list[int] = field(default_factory=list)
    last_shot: Shot | None = None
    last_clouds: list[PointCloud2 | None] = field(default_factory=lambda: [None, None])

    def last_views(self) -> Iterator[tuple[Pixels, Features]]:
        """Yield the images of the last shot with their features, where those came out."""
        views = (self.last_shot.left, self.last_shot.right) if self.last_shot else ()
        for view, cloud in zip(views, self.last_clouds, strict=False):
            if view and cloud and stamp_ns_of(cloud.header) == view.stamp_ns:
                yield view.image, features_from_msg(cloud)


class _Observer:
    def __init__(self, node: Node, watched: str, process: "subprocess.Popen[bytes]") -> None:
        self.outcome = Outcome()
        self._published_at: dict[int, float] = {}
        self._watched, self._process = watched, process
        self._failure: str | None = None
        self._bad_frames = 0
        node.create_subscription(PointCloud2, "features", self._on_left, 100)
        node.create_subscription(PointCloud2, "right/features", self._on_right, 100)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def on_publish(self, shot: Shot) -> None:
        self.outcome.frames_in += 1
        self.outcome.last_shot = shot
        self._published_at[shot.left.stamp_ns] = time.monotonic()

    def check(self) -> None:
        if self._failure or self._process.poll() is not None:
            raise RosError(self._failure or f"the node exited with status {self._process.poll()}")

    def is_complete(self) -> bool:
        accounted = len(self.outcome.keypoint_counts) + self._bad_frames
        return accounted >= self.outcome.frames_in and self.outcome.backend != "none"

    def _on_left(self, message: PointCloud2) -> None:
        if published_at := self._published_at.pop(stamp_ns_of(message.header), None):
            self.outcome.latencies_ms.append((time.monotonic() - published_at) * 1000)
        self.outcome.last_clouds[0] = message
        self.outcome.keypoint_counts.append(message.width)

    def _on_right(self, message: PointCloud2) -> None:
        self.outcome.last_clouds[1] = message

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name == self._watched:
                values = {item.key: item.value for item in status.values}
                self.outcome.backend = values["backend"]
                self._bad_frames = int(values["bad_frames"])
                self._failure = status.message if status.level == DiagnosticStatus.ERROR else None


def run_through(
    name: str, parameters: dict[str, Any], shots: Iterable[Shot], stereo: bool
) -> Outcome:
    """ROS must have been started. Frames go one at a time, so that none waits in a queue."""
    namespace = f"/demo_{os.getpid()}_{name}"
    with _node_process(name, namespace, parameters) as process:
        node = Node("player", namespace=namespace)
        observer = _Observer(node, f"{namespace}/{name}", process)
        player = Player(node, in_flight=1, check=observer.check, on_publish=observer.on_publish)
        with spinning(node):
            player.play(shots, stereo=stereo)
            deadline = time.monotonic() + _PATIENCE_S
            while True:
                time.sleep(0.2)  # the right camera's features come just after the left's
                if observer.is_complete() or time.monotonic() > deadline:
                    return observer.outcome


@contextlib.contextmanager
def _node_process(
    name: str, namespace: str, parameters: dict[str, Any]
) -> Iterator["subprocess.Popen[bytes]"]:
    arguments = ["node", name, "--ros-args", "-r", f"__ns:={namespace}"]
    for key, value in (parameters | {"autostart": True, "lossless": True}).items():
        arguments += ["-p", f"{key}:={json.dumps(value, ensure_ascii=False)}"]
    environment = child_environment() | {"RCUTILS_CONSOLE_OUTPUT_FORMAT": f"  {name}: {{message}}"}
    command = [sys.executable, "-m", "trt_frontend", *arguments]
    with subprocess.Popen(command, env=environment) as process:
        try:
            yield process
        finally:
            process.terminate()
