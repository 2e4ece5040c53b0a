"""Start ROS, and run nodes on one single-threaded executor."""

import contextlib
import gc
import os
import re
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from trt_frontend.errors import CudaError, OutputError, RosError
from trt_frontend.features.extractors import EXTRACTORS
from trt_frontend.ros.environment import reuse_large_buffers, transport_environment
from trt_frontend.ros.logs import as_text, forward_to_ros
from trt_frontend.ros.nodes.base import FrontendNode
from trt_frontend.ros.nodes.detector import DetectorNode
from trt_frontend.ros.nodes.extractor import ExtractorNode
from trt_frontend.ros.nodes.loop_closure.node import LoopClosureNode
from trt_frontend.ros.nodes.parameter_files import oversights, tidy_copies
from trt_frontend.ros.nodes.pose_graph.node import PoseGraphNode
from trt_frontend.ros.nodes.tracker.node import TrackerNode
from trt_frontend.ros.transport.channels import Hub
from trt_frontend.ros.transport.rclpy_internals import InvalidHandle

NODES: dict[str, Callable[..., FrontendNode[Any]]] = {
    **{name: partial(ExtractorNode, extractor=name) for name in EXTRACTORS},
    "detector": DetectorNode,
    "tracker": TrackerNode,
    "loop_closure": LoopClosureNode,
    "pose_graph": PoseGraphNode,
}
_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_FAULT_POLL_S = 0.1
# After a fatal error: time for the last diagnostics to get out, and for a map to be saved.
_LINGER_S, _EXIT_WITHIN_S = 0.5, 30.0


@contextlib.contextmanager
def ros_started(ros_args: Sequence[str] = ()) -> Iterator[None]:
    if rclpy.ok() and not ros_args:  # by the program that calls us, which will also end it
        yield
        return
    os.environ.update(transport_environment())
    reuse_large_buffers()
    with tidy_copies(ros_args) as copies:
        words = ["trt-frontend", *(copies.get(word, word) for word in ros_args)]
        try:
            # rclpy's own handlers would end ROS under the feet of a worker that is publishing.
            rclpy.init(args=words, signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            cause = re.sub(r", at \S+\.c:\d+", "", str(error))  # places in rcl's source
            for name, copy in copies.items():
                cause = cause.replace(copy, name)
            raise RosError(f"ROS refuses to start: {cause}") from error
    try:
        yield
    finally:
        rclpy.shutdown()


def spin(executor: SingleThreadedExecutor, stop: threading.Event) -> None:
    """Spin until `stop` is set and the executor next wakes."""
    while not stop.is_set():
        # Humble raises this when a worker has just destroyed a subscription that was ready.
        with contextlib.suppress(InvalidHandle):
            executor.spin_once()


@contextlib.contextmanager
def spinning(*nodes: Node) -> Iterator[None]:
    """Run the nodes on a background thread, and destroy them afterwards."""
    executor, stop = SingleThreadedExecutor(), threading.Event()
    for node in nodes:
        executor.add_node(node)
    thread = threading.Thread(target=spin, args=(executor, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        nodes[0].create_guard_condition(lambda: None).trigger()
        thread.join()
        for node in nodes:
            node.destroy_node()
        executor.shutdown()


@contextlib.contextmanager
def running_node(name: str, ros_args: Sequence[str] = (), **options: Any) -> Iterator[Node]:
    """Start ROS and a plain node, for a command. `options` are those of rclpy's `Node`."""
    with ros_started(ros_args):
        node = Node(name, **options)
        with spinning(node):
            yield node


def run_nodes(kinds: Mapping[str, str], ros_args: Sequence[str]) -> None:
    """Run a node for each name until one of `_SIGNALS`. Raise if one loses the GPU, or its map."""
    stop = threading.Event()
    for number in _SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # `nohup`
            signal.signal(number, lambda *_: stop.set())
    with ros_started(ros_args), contextlib.ExitStack() as stack:
        forward_to_ros()
        executor, nodes = SingleThreadedExecutor(), []
        stack.callback(executor.shutdown)
        hub = Hub(rclpy.get_default_context())
        for name, kind in kinds.items():
            nodes.append(NODES[kind](name, hub=hub))
            nodes[-1].before_start = _exempt_from_collection
            stack.callback(nodes[-1].destroy_node)
            executor.add_node(nodes[-1])
        for warning in *oversights(ros_args, nodes, kinds.values()), *_shared_outputs(nodes):
            nodes[0].get_logger().warning(as_text(warning))
        signals = stack.enter_context(_signal_socket())
        stack.callback(stop.set)
        wake = nodes[0].create_guard_condition(lambda: None)
        watch = threading.Thread(
            target=_watch, args=(nodes, stop, signals, wake.trigger), daemon=True
        )
        watch.start()
        spin(executor, stop)
        watch.join(2 * _FAULT_POLL_S)  # or it might free the nodes while Python is ending
    for node in nodes:
        if node.fatal_error:
            raise CudaError(node.fatal_error)
    if losses := [node.unsaved for node in nodes if node.unsaved]:
        raise OutputError("; ".join(losses))


def _exempt_from_collection() -> None:
    """A collection that goes through all that the stages have loaded holds a frame up for 60 ms."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


@contextlib.contextmanager
def _signal_socket() -> Iterator[socket.socket]:
    """It becomes readable at once, whereas a signal's handler waits for the executor to wake."""
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        reader.settimeout(_FAULT_POLL_S)
        previous = signal.set_wakeup_fd(writer.fileno())
        try:
            yield reader
        finally:
            signal.set_wakeup_fd(previous)


def _watch(
    nodes: list[Node], stop: threading.Event, signals: socket.socket, wake: Callable[[], None]
) -> None:
    """Wake the executor for a signal, and stop it after a fatal error."""
    while not any(node.fatal_error for node in nodes):
        if stop.is_set():
            return
        with contextlib.suppress(OSError, InvalidHandle):  # no signal, or the nodes have gone
            signals.recv(1)
            wake()
    time.sleep(_LINGER_S)
    with contextlib.suppress(InvalidHandle):
        stop.set()
        wake()
    time.sleep(_EXIT_WITHIN_S)
    os._exit(1)  # a worker is stuck in the driver


def _shared_outputs(nodes: list[FrontendNode[Any]]) -> Iterator[str]:
    taken = set()
    for node in nodes:
        name = node.get_name()
        groups = node.options.camera_groups
        for output in dict.fromkeys(node.main_output.format(camera=each[0]) for each in groups):
            if (topic := node.resolve_topic_name(output)) in taken:
                yield (
                    f"several nodes publish on {topic}: part them with "
                    f"`-r {name}:{output}:={name}/{output}`, or `-r {name}:__ns:=/NAMESPACE`"
                )
                break
            taken.add(topic)
