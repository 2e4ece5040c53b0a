"""Run real nodes in processes of their own, play a recording to them, and collect their output."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rclpy.node import Node

from trt_frontend.backend.builder import child_environment
from trt_frontend.recordings import Shot
from trt_frontend.ros.outcome import Observer, Outcome, Watcher
from trt_frontend.ros.player import Player
from trt_frontend.ros.progress import progress_topic
from trt_frontend.ros.runner import spinning

Nodes = Mapping[str, Mapping[str, Any]]
"""Parameters by node name."""

_PATIENCE_S = 10.0


def run_through(
    name: str,
    parameters: Mapping[str, Any],
    shots: Iterable[Shot],
    stereo: bool,
    *,
    others: Nodes | None = None,
    rate: float = 1.0,
    watcher: Watcher | None = None,
) -> Outcome:
    """Run the extractor `name`, and any `others`. ROS must have been started.

    Frames go one at a time, so that none waits in a queue.
    """
    namespace, nodes = f"/demo_{os.getpid()}_{name}", {name: parameters, **(others or {})}
    # As in the pipeline's launch file, loop closure has a process to itself.
    groups = ({k: v for k, v in nodes.items() if (k == "loop_closure") == own} for own in (0, 1))
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(_process(each, namespace)) for each in groups if each]
        node = Node("player", namespace=namespace)
        observer = Observer(node, list(nodes), processes, watcher)
        player = Player(node, rate, 1, check=observer.check, on_publish=observer.on_publish)
        with spinning(node):
            # The player cannot wait for a node that it has not discovered.
            while node.count_publishers(progress_topic(node)) < len(nodes):
                observer.check()
                time.sleep(0.05)
            player.play(shots, stereo=stereo)
            deadline = time.monotonic() + _PATIENCE_S
            while True:
                is_over = observer.is_complete() or time.monotonic() > deadline
                time.sleep(0.2)  # for the last messages, which are on other topics
                if is_over:
                    return observer.outcome


@contextlib.contextmanager
def _process(nodes: Nodes, namespace: str) -> Iterator["subprocess.Popen[bytes]"]:
    content = {
        f"{namespace}/{name}": {"ros__parameters": {**own, "autostart": True, "lossless": True}}
        for name, own in nodes.items()
    }
    environment = child_environment() | {"RCUTILS_CONSOLE_OUTPUT_FORMAT": "  {name}: {message}"}
    # In a file, since `-p NODE:name:=value` does not reach a node in a namespace.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".yaml") as file:
        json.dump(content, file, ensure_ascii=False)
        file.flush()
        command = [sys.executable, "-m", "trt_frontend", "node", *nodes, "--ros-args"]
        command += ["-r", f"__ns:={namespace}", "--params-file", file.name]
        with subprocess.Popen(command, env=environment) as process:
            try:
                yield process
            finally:
                process.terminate()
