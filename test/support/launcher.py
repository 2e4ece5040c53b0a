"""Runs the real `ros2 launch`."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from rcl_interfaces.srv import GetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import parameter_value_to_python
from sensor_msgs.msg import PointCloud2
from support.processes import wait_until

ROOT = Path(__file__).parents[2]
ROS2 = shutil.which("ros2") or str(Path(sys.executable).with_name("ros2"))
PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
COMMAND = f"{shlex.quote(sys.executable)} -m trt_frontend"


class Launcher:
    """Runs launch files against this checkout, and watches them from a ROS context of its own."""

    def __init__(self, folder, node):
        self.folder, self.node, self.namespace = folder, node, node.get_namespace()
        self.process = None
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self.provide("lib/trt_frontend/trt-frontend", f'exec {COMMAND} "$@"')
        others = "usb_cam", "rtabmap_slam", "realsense2_camera", "rviz2"
        for package in "trt_frontend", "nav2_lifecycle_manager", "nav2_map_server", *others:
            self.provide(f"share/ament_index/resource_index/packages/{package}", "")

    @property
    def log(self):
        return (self.folder / "output").read_text()

    def provide(self, path, script):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / path).chmod(0o755)

    def start(self, file, **arguments):
        arguments = {"namespace": self.namespace} | arguments
        words = [f"{name}:={value}" for name, value in arguments.items() if value]
        environment = {k: v for k, v in os.environ.items() if not k.endswith("PROFILES_FILE")}
        for name, first in (
            ("AMENT_PREFIX_PATH", self.folder),
            ("PATH", self.folder / "bin"),
            ("PYTHONPATH", ROOT),
        ):
            environment[name] = os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))
        with (self.folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                [ROS2, "launch", "--noninteractive", ROOT / "launch" / file, *words],
                env=environment | {"ROS_LOG_DIR": str(self.folder), "PYTHONUNBUFFERED": "1"},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def wait_for(self, condition):
        def spin():
            self._executor.spin_once(timeout_sec=0.01)
            return condition()

        wait_until(spin)

    def wait_for_text(self, text):
        self.wait_for(lambda: text in self.log)

    def listen(self, topic, kind=PointCloud2):
        received = []
        self.node.create_subscription(kind, topic, received.append, 100)
        return received

    def call(self, kind, service, request):
        client = self.node.create_client(kind, service)
        self.wait_for(client.service_is_ready)
        reply = client.call_async(request)
        self.wait_for(reply.done)
        return reply.result()

    def parameters(self, node, *names):
        request = GetParameters.Request(names=names)
        values = self.call(GetParameters, f"{node}/get_parameters", request).values
        return [parameter_value_to_python(value) for value in values]

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(90)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            print(self.log)
