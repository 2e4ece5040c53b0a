"""The frames and options that every section shares, and the clock."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle
from typing import Any

import cv2
import numpy as np

from trt_frontend.backend.cuda.driver import Stream, gpu
from trt_frontend.backend.cuda.graphs import capture_graph
from trt_frontend.backend.models import Tensors
from trt_frontend.backend.trt.engine import Engine
from trt_frontend.bench.clip import Clip
from trt_frontend.bench.report import Entry
from trt_frontend.features.drawing import canvas_of
from trt_frontend.features.extractors import EXTRACTORS
from trt_frontend.imaging.grey import to_grey
from trt_frontend.imaging.portable import Pixels
from trt_frontend.recordings import Recording
from trt_frontend.recordings.rendered import RenderedSequence

Size = tuple[int, int]

SIZE = 752, 480
LARGE_SIZES = (1920, 1080), (3840, 2160)
KEYPOINTS, MANY_KEYPOINTS = 1000, 8000
CAMERA_HZ = 100
_FEWEST_SAMPLES = 3


@dataclass(frozen=True)
class Workload:
    """`device` is "cuda" or "cpu". `superpoint` and `detector` are keyword arguments for those.

    `wants_gpu` lets a peer use the GPU even where, for lack of TensorRT, our networks cannot.
    `models` are the files of other networks, by section, where their defaults are not wanted.
    """

    images: Sequence[Pixels]
    device: str
    seconds: float
    superpoint: dict[str, Any]
    detector: dict[str, Any]
    wants_gpu: bool
    recording: Recording = field(default_factory=RenderedSequence)
    max_frames: int | None = None
    models: dict[str, str] = field(default_factory=dict)

    @cached_property
    def clip(self) -> Clip:
        return Clip.read(self.recording, self.max_frames)

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"

    def device_of(self, node: str) -> str:
        """A network that suits the CPU runs there if the GPU lacks TensorRT."""
        network = EXTRACTORS[node].network if node in EXTRACTORS else None
        return "auto" if self.on_gpu and network and network.suits_cpu else self.device

    def options(self, node: str) -> dict[str, Any]:
        """`--model` is SuperPoint's. Another extractor gets those other options that it has."""
        if node in ("superpoint", "detector"):
            return self.superpoint if node == "superpoint" else self.detector
        known = EXTRACTORS[node].parameters.settings().keys() - {"model"}
        options = {name: value for name, value in self.superpoint.items() if name in known}
        return options | ({"model": self.models[node]} if node in self.models else {})

    def grey(self, size: Size = SIZE) -> list[Pixels]:
        return [np.asarray(cv2.resize(to_grey(image), size)) for image in self.images]

    def colour(self, size: Size) -> list[Pixels]:
        return [np.asarray(cv2.resize(canvas_of(image), size)) for image in self.images]

    def time(
        self, name: str, work: Callable[[Any], object], inputs: Sequence[Any], paced: bool = False
    ) -> Entry:
        def timed(each: Any) -> float:
            start = time.perf_counter()
            work(each)
            return time.perf_counter() - start

        return self.sample(name, timed, inputs, paced)

    def sample(
        self, name: str, timed: Callable[[Any], float], inputs: Sequence[Any], paced: bool = False
    ) -> Entry:
        """Rotate through the inputs, after a warm-up of a quarter as long.

        `timed` returns the seconds that it took. `paced` sleeps between frames as a camera would,
        so that caches and clocks cool.
        """
        for seconds in self.seconds / 4, self.seconds:
            times: list[float] = []
            end = time.perf_counter() + seconds
            for each in cycle(inputs):
                if paced:
                    time.sleep(1 / CAMERA_HZ)
                times.append(timed(each))
                if time.perf_counter() > end and len(times) >= _FEWEST_SAMPLES:
                    break
        return Entry.of(name, times)

    def time_engine(self, name: str, engine: Engine, inputs: Tensors) -> Entry:
        """Time one graph launch and its wait, with the inputs and outputs left on the GPU."""
        with gpu():
            stream = Stream()
            binding = engine.bind({key: array.shape for key, array in inputs.items()}, stream)
            for key, array in inputs.items():
                binding.inputs[key].write(array, stream)
            launch = capture_graph(stream, binding.enqueue)

            def work(_: None) -> None:
                launch()
                stream.synchronize()

            return self.time(name, work, [None])
