"""Run several real nodes in a process of their own, play to them, and collect what they give."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from trt_frontend.backend.builder import child_environment
from trt_frontend.errors import RosError
from trt_frontend.recordings import Shot
from trt_frontend.ros.detection_messages import vision_messages
from trt_frontend.ros.loop_messages import closure_from_msg
from trt_frontend.ros.messages import stamp_ns_of
from trt_frontend.ros.player import Player
from trt_frontend.ros.pose_messages import pose_from_msg
from trt_frontend.ros.progress import progress_topic
from trt_frontend.ros.runner import ros_started, spinning
from trt_frontend.storage import scratch_folder
from trt_frontend.tracking.poses import Pose

_DEPTH = 256
_LAST_LINES = 5
_PATIENCE_S = 10.0
# The player waits for nodes for ever, and reminds us of it, so a hang would never end.
_LONGEST_STALL_S = 120.0


@dataclass
class Trial:
    """`counts` are by topic, and `poses` by stamp. A closure is two stamps and their pose."""

    counts: dict[str, int] = field(default_factory=dict)
    poses: dict[int, Pose] = field(default_factory=dict)
    closures: list[tuple[int, int, Pose]] = field(default_factory=list)


class _Collector:
    def __init__(self, node: Node, process: "subprocess.Popen[bytes]", detects: bool) -> None:
        self.trial = Trial()
        self._process, self._namespace = process, node.get_namespace()
        self._failure: str | None = None
        self._heard_at = time.monotonic()
        kinds = dict.fromkeys(("features", "right/features", "tracks"), PointCloud2)
        if detects:
            kinds["detections"] = vision_messages().Detection2DArray
        for topic, kind in kinds.items():
            self.trial.counts[topic] = 0
            node.create_subscription(kind, topic, partial(self._count, topic), _DEPTH)
        node.create_subscription(Odometry, "odom", self._on_odometry, _DEPTH)
        node.create_subscription(Odometry, "loop_closures", self._on_closure, _DEPTH)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def check(self) -> None:
        if self._failure or self._process.poll() is not None:
            raise RosError(self._failure or f"the nodes exited with status {self._process.poll()}")
        if time.monotonic() - self._heard_at > _LONGEST_STALL_S:
            raise RosError(f"nothing came from the nodes for {_LONGEST_STALL_S:g} s")

    def _count(self, topic: str, _: Any) -> None:
        self._heard_at = time.monotonic()
        self.trial.counts[topic] += 1

    def _on_odometry(self, message: Odometry) -> None:
        self.trial.poses[stamp_ns_of(message.header)] = pose_from_msg(message.pose.pose)

    def _on_closure(self, message: Odometry) -> None:
        query, match, pose = closure_from_msg(message)
        if pose.kind == "metric":
            self.trial.closures.append((query.stamp_ns, match.stamp_ns, pose.matrix))

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name.startswith(self._namespace) and status.level == DiagnosticStatus.ERROR:
                self._failure = f"{status.name.rpartition('/')[2]}: {status.message}"


def try_nodes(
    nodes: Mapping[str, Mapping[str, Any]], shots: Iterable[Shot], *, expect_closures: bool
) -> Trial:
    """`nodes` are the parameters of an extractor, the tracker and any others, by name."""
    namespace = f"/trial_{os.getpid()}"
    with ros_started(), _node_process(nodes, namespace) as process:
        node = Node("player", namespace=namespace)
        collector = _Collector(node, process, "detector" in nodes)
        player, trial = Player(node, rate=0, check=collector.check), collector.trial
        with spinning(node):
            # One that is not discovered yet would not be waited for.
            while node.count_publishers(progress_topic(node)) < len(nodes):
                collector.check()
                time.sleep(0.05)
            player.play(shots, stereo=True)
            deadline = time.monotonic() + _PATIENCE_S
            while time.monotonic() < deadline and (
                min(len(trial.poses), *trial.counts.values()) < player.sent
                or (expect_closures and not trial.closures)
            ):
                time.sleep(0.05)
        return trial


@contextlib.contextmanager
def _node_process(
    nodes: Mapping[str, Mapping[str, Any]], namespace: str
) -> Iterator["subprocess.Popen[bytes]"]:
    parameters = {
        f"{namespace}/{name}": {"ros__parameters": {**own, "autostart": True, "lossless": True}}
        for name, own in nodes.items()
    }
    with scratch_folder(1 << 20) as folder, (folder / "log").open("wb") as log:
        file = folder / "parameters.yaml"
        file.write_text(json.dumps(parameters, indent=2, ensure_ascii=False), encoding="utf-8")
        command = [sys.executable, "-m", "trt_frontend", "node", *nodes, "--ros-args"]
        command += ["-r", f"__ns:={namespace}", "--params-file", str(file)]
        with subprocess.Popen(command, env=child_environment(), stdout=log, stderr=log) as process:
            try:
                yield process
            except RosError as error:
                lines = (folder / "log").read_text(errors="replace").splitlines()[-_LAST_LINES:]
                raise RosError("\n".join([str(error), *lines])) from error
            finally:
                process.terminate()
