"""ORB, beside OpenCV's and ORB-SLAM3's."""

import importlib.util
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

import cv2
import numpy as np

from trt_frontend.bench.gpu_memory import in_each_memory, transfer_times
from trt_frontend.bench.report import CHECKED_FRAMES, Entry
from trt_frontend.bench.workload import CAMERA_HZ, KEYPOINTS, LARGE_SIZES, MANY_KEYPOINTS, Workload
from trt_frontend.features.comparison import are_identical
from trt_frontend.features.orb.extractor import OrbExtractor
from trt_frontend.imaging.portable import Pixels
from trt_frontend.results import Features

CAMERAS = 8
_ROW_BYTES = 56
_SHIFT_PX = 16
_AS_THE_CPU = "equal to the CPU's bytes"


def measure(workload: Workload) -> Iterator[Entry]:
    frames = workload.grey()
    opencv = _peer(workload, "cv2.ORB", cv2.ORB.create(KEYPOINTS), frames)
    yield opencv
    yield _orb_slam3(workload, frames, opencv)

    on_cpu = _single(replace(workload, device="cpu"), "ORB on the CPU", frames)
    yield on_cpu.with_figures(times_opencv=on_cpu.ms / opencv.ms)
    if workload.on_gpu:
        yield from transfer_times(workload, frames, KEYPOINTS * _ROW_BYTES)
        yield from _on_gpu(workload, frames)
    yield _single(workload, f"ORB, {MANY_KEYPOINTS} keypoints", frames, keypoints=MANY_KEYPOINTS)
    for width, height in LARGE_SIZES:
        entry = _single(workload, f"ORB, {width}x{height}", workload.grey((width, height)))
        yield entry.with_figures(ms_per_megapixel=entry.ms * 1e6 / (width * height))


def _on_gpu(workload: Workload, frames: list[Pixels]) -> Iterator[Entry]:
    yield _single(workload, "ORB", frames)
    yield _single(workload, f"ORB, at {CAMERA_HZ} Hz", frames, paced=True)
    yield _single(workload, f"ORB, at {CAMERA_HZ} Hz, kept awake", frames, paced=True, awake=True)
    others = in_each_memory(frames)
    for memory, inputs in others.items():
        yield _single(workload, f"ORB, {memory}", frames, inputs)

    expected = OrbExtractor(KEYPOINTS, "cpu").extract_batch(_batches(frames)[0])
    cases = (
        ("", frames, False),
        (f", at {CAMERA_HZ} Hz", frames, True),
        (", pinned", others["pinned"], False),
    )
    with OrbExtractor(KEYPOINTS, "cuda") as orb:
        for suffix, inputs, paced in cases:
            batches = _batches(inputs)
            name = f"ORB, {CAMERAS} cameras{suffix}"
            entry = workload.time(name, orb.extract_batch, batches, paced)
            entry = entry.with_figures(frames_per_second=CAMERAS * 1000 / entry.ms)
            yield entry.judged(_AS_THE_CPU, are_identical(orb.extract_batch(batches[0]), expected))


def _batches(frames: Sequence[Any]) -> list[list[Any]]:
    endless = cycle(frames)
    return [list(islice(endless, CAMERAS)) for _ in frames]


def _single(
    workload: Workload,
    name: str,
    frames: Sequence[Pixels],
    inputs: Sequence[Any] | None = None,
    *,
    keypoints: int = KEYPOINTS,
    paced: bool = False,
    awake: bool = False,
) -> Entry:
    """`inputs` are the `frames` in another kind of memory."""
    inputs = inputs or frames
    with OrbExtractor(keypoints, workload.device, keep_awake=awake) as orb:
        entry = workload.time(name, orb.extract, inputs, paced)
        found = list(map(orb.extract, inputs[:CHECKED_FRAMES]))
        entry = entry.with_keypoints(found)
        if not workload.on_gpu:
            shifted = orb.extract(frames[0][_SHIFT_PX:, _SHIFT_PX:])
            return entry.judged("repeatable in a shifted frame", _is_repeatable(found[0], shifted))
    expected = OrbExtractor(keypoints, "cpu").extract_batch(frames[:CHECKED_FRAMES])
    return entry.judged(_AS_THE_CPU, are_identical(found, expected))


def _is_repeatable(whole: Features, shifted: Features) -> bool:
    """Whether the first level has points in common, all with the same descriptors."""
    first, second = (
        {
            tuple(point + shift): descriptor.tobytes()
            for point, descriptor in zip(
                each.keypoints, each.descriptors[each.octaves == 0], strict=False
            )
            if (point + shift).min() > 3 * _SHIFT_PX  # blurring reflects at the new edge
        }
        for each, shift in ((whole, 0), (shifted, _SHIFT_PX))
    )
    common = first.keys() & second.keys()
    return len(common) >= len(first) // 10 and all(first[each] == second[each] for each in common)


def _orb_slam3(workload: Workload, frames: Sequence[Pixels], opencv: Entry) -> Entry:
    name, module = "python-orb-slam3", "python_orb_slam3"
    if importlib.util.find_spec(module) is None:
        return Entry(name, missing="it is not installed")
    if not np.__version__.startswith("1."):
        return Entry(name, missing="it is built for NumPy 1, and crashes with later ones")
    entry = _peer(workload, name, importlib.import_module(module).ORBExtractor(KEYPOINTS), frames)
    return entry.with_figures(times_opencv=entry.ms / opencv.ms)


def _peer(workload: Workload, name: str, peer: Any, frames: Sequence[Pixels]) -> Entry:
    def extract(frame: Pixels) -> Any:
        return peer.detectAndCompute(frame, None)[0]

    found = [extract(frame) for frame in frames[:CHECKED_FRAMES]]
    return workload.time(name, extract, frames).with_keypoints(found)
