"""LightGlue from two images' features to their matches, beside its engines alone."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from trt_frontend.backend.trt.builder import EngineParameters
from trt_frontend.bench.report import CHECKED_FRAMES, Entry
from trt_frontend.bench.workload import KEYPOINTS, Workload
from trt_frontend.errors import ModelError, ParameterError
from trt_frontend.features.lightglue import layout
from trt_frontend.features.lightglue.host import points_of
from trt_frontend.features.lightglue.matcher import LightGlueMatcher
from trt_frontend.features.lightglue.network import LightGlueNetwork
from trt_frontend.features.xfeat.extractor import XFeatExtractor
from trt_frontend.results import Features

Pair = tuple[Features, Features]

_FRAMES, _FEWER_KEYPOINTS, _LEAST_KEPT = 10, 500, 0.95


def measure(workload: Workload) -> Iterator[Entry]:
    known = EngineParameters.settings()
    options = {name: value for name, value in workload.superpoint.items() if name in known}
    create = partial(LightGlueMatcher, workload.models.get("lightglue"), **options)
    try:
        with XFeatExtractor(workload.models.get("xfeat"), KEYPOINTS, "cpu") as extractor:
            frames = workload.grey()[:_FRAMES]
            pairs = list(pairwise(extractor.extract_batch([*frames, frames[0]])))
        matcher = create(device="auto" if workload.on_gpu else "cpu")
    except (ModelError, ParameterError) as error:  # no weights here, or the precision is int8
        yield Entry("LightGlue", missing=str(error))
        return

    def ours(name: str, pairs: Sequence[Pair]) -> Entry:
        entry = workload.time(f"LightGlue{name}", lambda pair: matcher.match(*pair), pairs)
        found = _matches(matcher, pairs)
        entry = entry.with_keypoints(first for first, _ in pairs)
        entry = entry.with_figures(matches=len(found) / len(pairs[:CHECKED_FRAMES]))
        if reference and (expected := _matches(reference, pairs)):
            share = len(found & expected) / len(found | expected)
            entry = entry.with_figures(share_kept=share)
            return entry.judged("close to the CPU's", share >= _LEAST_KEPT)
        return entry

    with matcher:
        network = LightGlueNetwork.open(matcher.parameters)
        has_twin = matcher.device == "cuda" and not network.model.is_engine
        reference = create(device="cpu") if has_twin else None
        if matcher.device == "cpu":
            yield ours(" on the CPU", pairs)
            return
        bare = _engine_alone(workload, network, max(pairs, key=lambda pair: min(map(len, pair))))
        yield bare
        usual = ours(f", {matcher.parameters.precision.upper()}", pairs)
        yield usual.with_figures(times_the_engine=usual.ms / bare.ms)
        yield ours(f", {_FEWER_KEYPOINTS} keypoints", [_strongest(each) for each in pairs])


def _engine_alone(workload: Workload, network: LightGlueNetwork, pair: Pair) -> Entry:
    engine, (first, second) = network.load_engine(), map(points_of, pair)
    if network.is_rewritten:
        tensors = layout.padded_tensors(first, second, layout.padded_size(max(map(len, pair))))
    else:
        counts = (side.fixed_count for side in network.inputs.sides)
        first, second = (
            each.take(slice(n)) for each, n in zip((first, second), counts, strict=True)
        )
        tensors = network.inputs.tensors(first, second)
    return workload.time_engine("TensorRT, LightGlue's engine alone", engine, tensors)


def _strongest(pair: Pair) -> Pair:
    first, second = (each.take(np.arange(min(len(each), _FEWER_KEYPOINTS))) for each in pair)
    return first, second


def _matches(matcher: LightGlueMatcher, pairs: Sequence[Pair]) -> set[tuple[int, int, int]]:
    found = enumerate(matcher.match(*pair) for pair in pairs[:CHECKED_FRAMES])
    return {(n, a, b) for n, each in found for a, b in zip(each.first, each.second, strict=True)}
