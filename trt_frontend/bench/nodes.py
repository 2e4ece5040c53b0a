"""The real nodes over DDS: latency beside a node that only echoes, start-up time and memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from trt_frontend.backend.cuda.driver import free_bytes
from trt_frontend.bench import detector
from trt_frontend.bench.report import Entry
from trt_frontend.bench.workload import CAMERA_HZ, Workload
from trt_frontend.detection.detector import Detector
from trt_frontend.errors import ModelError, RosError
from trt_frontend.features.comparison import are_identical
from trt_frontend.features.extractors import EXTRACTORS
from trt_frontend.geometry.camera import Camera
from trt_frontend.imaging.portable import Pixels
from trt_frontend.ros.environment import optional_messages, stay_on_this_machine
from trt_frontend.ros.messages.feature_rows import features_from_msg
from trt_frontend.ros.nodes.runner import ros_started
from trt_frontend.ros.tools import bench_nodes

_WIDE_LENS = -0.28, 0.07, 2e-4, 2e-5
"""So that every keypoint must be undistorted."""


def measure(workload: Workload) -> Iterator[Entry]:
    stay_on_this_machine()
    with ros_started():
        for name in EXTRACTORS:
            if name != "superpoint" or workload.superpoint.get("model"):
                yield from _extractor(workload, name)
        if workload.on_gpu:
            yield from _extractor(workload, "orb", keep_awake=True)
        if workload.detector.get("model"):
            yield from _detector(workload)


def _extractor(workload: Workload, name: str, *, keep_awake: bool = False) -> Iterator[Entry]:
    frames, options = workload.grey(), workload.options(name) | {"keep_awake": keep_awake}
    title = f"wakeful {name}" if keep_awake else name
    try:  # this also fills the cache
        extractor = EXTRACTORS[name].create(**options, device=workload.device_of(name))
    except ModelError as error:
        if "model" in options:  # the user asked for this one
            raise
        yield Entry(f"The {name} node", missing=str(error))
        return
    with extractor:
        library = _library(workload, title, extractor.extract, frames)
        expected = extractor.extract(frames[0])
    yield library
    node, cloud = _node(workload, name, title, options, frames, bench_nodes.FEATURES)
    is_equal, size = are_identical([features_from_msg(cloud)], [expected]), len(cloud.data)
    node = node.judged("equal to the library's bytes", is_equal)
    yield from _beside_echo(
        workload, frames, node, library, f"{size // 1000} kB{' again' * keep_awake}", size
    )


def _detector(workload: Workload) -> Iterator[Entry]:
    try:
        answer = optional_messages("vision_msgs").Detection2DArray
    except RosError as error:
        yield Entry("The detector node", missing=str(error))
        return
    frames = workload.colour(detector.SIZE)
    with Detector(**workload.detector, device=workload.device) as ours:
        library = _library(workload, "detector", ours.detect, frames)
        expected = ours.detect(frames[0]).scores.tolist()
    yield library
    node, found = _node(
        workload, "detector", "detector", workload.detector, frames, (answer, "detections")
    )
    scores = [each.results[0].hypothesis.score for each in found.detections]
    node = node.judged("equal to the library's scores", scores == expected)
    size = bench_nodes.serialised_size(found)
    yield from _beside_echo(workload, frames, node, library, "the detector's sizes", size)


def _library(
    workload: Workload, name: str, work: Callable[[Pixels], object], frames: Sequence[Pixels]
) -> Entry:
    return workload.time(f"The {name} library, at {CAMERA_HZ} Hz", work, frames, paced=True)


def _beside_echo(
    workload: Workload, frames: Sequence[Pixels], node: Entry, library: Entry, what: str, size: int
) -> Iterator[Entry]:
    """Time an echo that answers with `size` bytes, and note what the node takes beyond it."""
    with bench_nodes.probe_echo(size) as probe:
        probe.listen(*bench_nodes.FEATURES)
        echo, _ = _latency(workload, f"An echo of {what}", probe, frames)
    yield echo
    yield node.with_figures(ms_over_echo_and_library=node.ms - echo.ms - library.ms)


def _node(
    workload: Workload,
    name: str,
    title: str,
    options: dict[str, Any],
    frames: Sequence[Pixels],
    output: tuple[type, str],
) -> tuple[Entry, Any]:
    free_before = free_bytes() if workload.on_gpu else 0
    options = options | {"device": workload.device_of(name)}
    with bench_nodes.probe_nodes({name: options}) as probe:
        probe.listen(*output)
        configure_s = probe.start(name)
        entry, answer = _latency(workload, f"The {title} node", probe, frames)
        entry = entry.with_figures(configure_s=configure_s, host_mb=probe.host_bytes() / 1e6)
        if workload.on_gpu:
            entry = entry.with_figures(gpu_mb=(free_before - free_bytes()) / 1e6)
    return entry, answer


def _latency(
    workload: Workload, name: str, probe: bench_nodes.Probe, frames: Sequence[Pixels]
) -> tuple[Entry, Any]:
    """Also return the answer to the first frame."""
    height, width = frames[0].shape[:2]
    matrix: Any = [[0.6 * width, 0, width / 2], [0, 0.6 * width, height / 2], [0, 0, 1]]
    camera = Camera(width, height, matrix, _WIDE_LENS)
    messages = [bench_nodes.camera_messages(frame, camera) for frame in frames]
    probe.connect(messages[0])
    entry = workload.sample(name, lambda frame: probe.exchange(frame)[0], messages, paced=True)
    return entry, probe.exchange(messages[0])[1]
