"""The base of nodes that work on a camera's images, mono or stereo."""

import threading
import time
from functools import partial
from typing import Any

from rclpy.publisher import Publisher
from std_msgs.msg import String

from trt_frontend.parameters import Parameters
from trt_frontend.recordings.pairing import Pairer
from trt_frontend.ros.camera_input import CameraInput
from trt_frontend.ros.image_sources import ImageSource, Picture
from trt_frontend.ros.lifecycle import FrontendNode
from trt_frontend.ros.messages import stamp_ns_of
from trt_frontend.ros.parameters import CameraNodeParameters
from trt_frontend.ros.progress import NODE_QOS, Progress, progress_topic

PREFIXES = "", "right/"
_SILENCE_S = 4.0
_LIVE_OUTPUT_DEPTH = 10


class CameraNode(FrontendNode):
    """Subclasses implement `process`, and extend `load` and `unload`."""

    def __init__(self, name: str, *parameter_sets: type[Parameters], **options: Any) -> None:
        super().__init__(name, CameraNodeParameters, *parameter_sets, **options)
        self.options = self.read_parameters(CameraNodeParameters)
        self._inputs: list[CameraInput] = []
        self._outputs: list[Publisher] = []
        self._pairer: Pairer[Picture] = Pairer()
        self._left_at = self._right_at = -_SILENCE_S
        # Images arrive on the executor, while transitions run on the worker.
        self.intake = threading.RLock()
        self._progress = self.create_publisher(String, progress_topic(self), NODE_QOS)
        self._reported: Progress | None = None
        self.report_progress()

    def process(self, views: list[tuple[CameraInput, Picture]]) -> None:
        """Work on one frame, on the worker: the left or only view, and the right one if any."""
        raise NotImplementedError

    @property
    def prefixes(self) -> tuple[str, ...]:
        return PREFIXES[:1] if self.options.cameras == "mono" else PREFIXES

    def create_output(self, message_type: type, topic: str, qos: Any = None) -> Publisher:
        """Create a reliable publisher, which suits every subscriber, until the next clean-up."""
        depth = _LIVE_OUTPUT_DEPTH + (self.options.queue_size if self.options.lossless else 0)
        self._outputs.append(self.create_lifecycle_publisher(message_type, topic, qos or depth))
        return self._outputs[-1]

    def load(self) -> None:
        self.options = self.read_parameters(CameraNodeParameters)

    def unload(self) -> None:
        while self._outputs:
            self.destroy_lifecycle_publisher(self._outputs.pop())

    def start(self) -> None:
        with self.intake:
            self._pairer = Pairer(round(self.options.stereo_tolerance_ms * 1e6))
            self._left_at = time.monotonic()
            for prefix in self.prefixes:
                receive = partial(self._receive, is_right=bool(prefix))
                self._inputs.append(CameraInput(self, prefix, self.options, self.health, receive))
            self.get_logger().info(f"listening on {self._inputs[0].images.name}")

    def stop(self) -> None:
        with self.intake:
            while self._inputs:
                self._inputs.pop().close()
            self.health.count("dropped", len(self._pairer.flush()))

    def close(self) -> None:
        super().close()
        ImageSource.hand_over_from(self)

    def poll(self) -> None:
        with self.intake:
            if self.state == "unconfigured":
                self.options = self.read_parameters(CameraNodeParameters)
            for camera in self._inputs:
                camera.refresh()
                if self.options.lossless and not camera.images.is_reliable():
                    self.health.problem(
                        f"{camera.images.name} is best effort, so it can lose frames"
                    )
            if self._inputs and time.monotonic() - self._left_at > _SILENCE_S:
                self._queue_pairs(self._pairer.flush())
                images = self._inputs[0].images
                cause = (
                    "its publisher is silent" if images.has_publisher() else "nobody publishes it"
                )
                self.health.problem(f"no images on {images.name}: {cause}")
            self.report_progress()

    def report_progress(self) -> None:
        with self.intake:
            lossless = self.options.lossless
            counts = (self.health.counts["frames_in"], self.worker.backlog) if lossless else (0, 0)
            name = self.get_fully_qualified_name()
            progress = Progress(name, lossless, self.state, *counts, self.options.queue_size)
            if progress != self._reported:
                self._reported = progress
                self._progress.publish(progress.to_msg())

    def _receive(self, picture: Picture, is_right: bool) -> None:
        with self.intake:
            if not self._inputs:
                return
            if is_right:
                self._right_at = picture.received_at
            else:
                self._left_at = picture.received_at
                self.health.count("frames_in")
            if is_right or self._is_stereo():
                self._queue_pairs(self._pairer.add(picture, stamp_ns_of(picture.header), is_right))
            else:
                self._queue_pairs(self._pairer.flush())
                self._queue([picture])
            if self.options.lossless:
                self.report_progress()

    def _is_stereo(self) -> bool:
        if self.options.cameras != "auto":
            return self.options.cameras == "stereo"
        # A player's last frames can arrive after it has gone.
        return self._inputs[1].images.has_publisher() or self._left_at - self._right_at < 1

    def _queue_pairs(self, pairs: list[tuple[Picture, Picture | None]]) -> None:
        for left, right in pairs:
            if right:
                self._queue([left, right])
                continue
            self.health.count("unpaired")
            self.health.problem(
                f"images on {self._inputs[0].images.name} have no partner on "
                f"{self._inputs[1].images.name} within `stereo_tolerance_ms`"
            )
            if self.options.lossless:
                self._queue([left])
            else:
                self.health.count("dropped")

    def _queue(self, pictures: list[Picture]) -> None:
        work = partial(self.process, list(zip(self._inputs, pictures, strict=False)))
        complete_at = max(picture.received_at for picture in pictures)
        lossless = self.options.lossless
        if self.submit(work, complete_at, self.options.queue_size if lossless else 1) and lossless:
            self.health.problem(
                "the lossless queue overflowed and frames were dropped: play more slowly, raise "
                "`queue_size`, or use `trt-frontend play`, which waits"
            )
