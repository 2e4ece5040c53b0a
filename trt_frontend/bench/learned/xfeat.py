"""XFeat's whole pipeline, beside TensorRT on the plain network."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from trt_frontend.bench.gpu_memory import in_each_memory
from trt_frontend.bench.report import CHECKED_FRAMES, Entry
from trt_frontend.bench.superpoint import with_agreement
from trt_frontend.bench.workload import CAMERA_HZ, LARGE_SIZES, Workload
from trt_frontend.errors import ModelError, ParameterError
from trt_frontend.features.xfeat.extractor import XFeatExtractor
from trt_frontend.features.xfeat.network import XFeatNetwork
from trt_frontend.imaging.portable import Pixels

_LEAST_KEPT = 0.95


def measure(workload: Workload) -> Iterator[Entry]:
    create, frames = partial(XFeatExtractor, **workload.options("xfeat")), workload.grey()
    try:
        extractor = create(device=workload.device_of("xfeat"))
    except (ModelError, ParameterError) as error:  # no weights here, or the precision is int8
        yield Entry("XFeat", missing=str(error))
        return

    def ours(name: str, inputs: Sequence[Any], frames: list[Pixels], paced: bool = False) -> Entry:
        entry = workload.time(f"XFeat{name}", extractor.extract, inputs, paced)
        found = extractor.extract_batch(inputs[:CHECKED_FRAMES])
        if reference:
            expected = reference.extract_batch(frames[:CHECKED_FRAMES])
            entry = with_agreement(entry, found, expected, _LEAST_KEPT)
        return entry.with_keypoints(found)

    with extractor:
        network = XFeatNetwork.open(extractor.parameters)
        has_twin = extractor.device == "cuda" and not network.model.is_engine
        reference = create(device="cpu") if has_twin else None
        if extractor.device == "cpu":
            yield ours(" on the CPU", frames, frames)
            return
        engine = network.load_engine(may_rewrite=False)
        tensors = network.inputs.tensors(frames[0])
        plain = workload.time_engine("TensorRT, XFeat's plain network alone", engine, tensors)
        yield plain
        usual = ours(f", {extractor.parameters.precision.upper()}", frames, frames)
        yield usual.with_figures(times_the_network=usual.ms / plain.ms)
        yield ours(f", at {CAMERA_HZ} Hz", frames, frames, paced=True)
        for name, inputs in in_each_memory(frames).items():
            yield ours(f", {name}", inputs, frames)
        for width, height in LARGE_SIZES:
            large = workload.grey((width, height))
            yield ours(f", {width}x{height}", large, large)
