"""What a model file is, and whether it runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trt_frontend.backend.devices import require_gpu
from trt_frontend.backend.models import describe_shapes
from trt_frontend.backend.network import Network
from trt_frontend.backend.onnx.cpu_network import CpuNetwork
from trt_frontend.backend.trt.engine import Engine
from trt_frontend.detection.comparison import box_overlaps
from trt_frontend.detection.detector import Detector
from trt_frontend.detection.inputs import is_colour_image
from trt_frontend.detection.network import DetectorNetwork
from trt_frontend.detection.parameters import DetectorParameters
from trt_frontend.doctor.backends import check_extractor, pictures, timed
from trt_frontend.doctor.findings import Finding, judged
from trt_frontend.errors import DeviceError, ModelError
from trt_frontend.features.extractors import EXTRACTORS
from trt_frontend.features.lightglue.matcher import LightGlueMatcher
from trt_frontend.features.lightglue.network import LightGlueNetwork
from trt_frontend.features.lightglue.parameters import LightGlueParameters
from trt_frontend.results import Features

DETECTOR, MATCHER = "detector", "lightglue"
_FRAMES, _MATCHED = 3, 100
# The rendered room holds no objects, so its boxes are faint, and suppression may pick a neighbour.
_FAINT, _CLEAR, _SAME_BOX, _SHARED_BOXES = 0.01, 0.03, 0.4, 0.8


def inspect_model(path: str) -> Iterator[Finding]:
    """An "ok" finding has the model's `kind`. Nothing is built or downloaded."""
    networks, refusals = _read_as_each_kind(path)
    first = next(iter(networks.values()))
    runtime = _load_engine_file(first) if first.model.is_engine else CpuNetwork(first.model)
    specs, kinds = first.input_specs, list(networks)
    if any(map(is_colour_image, specs)):
        kinds.sort(key=lambda kind: kind != DETECTOR)
    for kind in kinds:
        networks[kind].input_specs = specs
        model = networks[kind].model  # which a kind may have cut short
        try:
            own = runtime if model.digest == first.model.digest else CpuNetwork(model)
            text = networks[kind].describe(own)
        except ModelError as error:
            refusals[kind] = error
        else:
            inputs = describe_shapes({spec.name: spec.shape for spec in specs})
            text = f"{title_of(kind)}, which takes {inputs}\n{text}"
            yield Finding("ok", Path(path).name, text, kind=kind)
            return
    yield Finding("FAIL", Path(path).name, _list_refusals(refusals))


def run_model(subject: str, path: str, kind: str, device: str) -> Iterator[Finding]:
    """With the defaults that the nodes have, so that they find the engine built."""
    has_twin = not _read_as_each_kind(path)[0][kind].model.is_engine
    if kind == DETECTOR:
        yield _run_detector(subject, path, device, has_twin)
    elif kind == MATCHER:
        yield _run_matcher(subject, path, device)
    else:
        options = {"model": path, "device": device}
        yield from check_extractor(subject, kind, _FRAMES, options, has_twin)


def title_of(kind: str) -> str:
    if kind == MATCHER:
        return LightGlueNetwork.title
    return kind if kind == DETECTOR else EXTRACTORS[kind].title


def _run_detector(subject: str, path: str, device: str, has_twin: bool) -> Finding:
    detector, images = Detector(path, _FAINT, device), pictures(_FRAMES)
    found = detector.detect_batch(images)
    text = f"{sum(map(len, found))} faint boxes, {timed(detector.detect, images[0])}"
    passed = all(np.isfinite(each.boxes).all() for each in found)
    if has_twin and device == "cuda":
        twins = Detector(path, _CLEAR, "cpu", max_detections=20).detect_batch(images)
        overlaps = (box_overlaps(b.boxes, a.boxes) for a, b in zip(found, twins, strict=True))
        kept = np.concatenate([each.max(axis=1, initial=0) >= _SAME_BOX for each in overlaps])
        passed &= sum(kept) >= int(_SHARED_BOXES * len(kept))
        text += f"; {sum(kept)} of the CPU's {len(kept)} best"
    return judged(passed, subject, f"{text}\n{detector.backend}")


def _run_matcher(subject: str, path: str, device: str) -> Finding:
    """Match random features with their own copies, in reverse order."""
    matcher, random = LightGlueMatcher(path, device), np.random.default_rng(0)
    keypoints = random.random((_MATCHED, 2), np.float32) * 480
    descriptors = random.standard_normal((_MATCHED, matcher.dimensions), np.float32)
    kind, scores = f"{matcher.extractor}_f32_0", np.ones(_MATCHED, np.float32)
    first = Features(keypoints, scores, descriptors, kind)
    found = matcher.match(first, first.take(np.arange(_MATCHED)[::-1]))
    right = int((found.first + found.second == _MATCHED - 1).sum())
    text = f"{right} of {_MATCHED} keypoints match their copies\n{matcher.backend}"
    return judged(right >= _MATCHED / 4, subject, text)


def _read_as_each_kind(path: str) -> tuple[dict[str, Network[Any, Any]], dict[str, ModelError]]:
    """Return the kinds of network that can read the file, and why the others cannot."""
    kinds: dict[str, tuple[Any, Any]] = {
        name: (row.network, row.parameters) for name, row in EXTRACTORS.items() if row.network
    }
    kinds[MATCHER] = LightGlueNetwork, LightGlueParameters
    kinds[DETECTOR] = DetectorNetwork, DetectorParameters
    networks, refusals = {}, {}
    for kind, (network, parameters) in kinds.items():
        try:
            networks[kind] = network.open(parameters(model=path, offline=True))
        except ModelError as error:
            refusals[kind] = error
    if networks:
        return networks, refusals
    if Path(path).suffix.lower() in (".pt", ".pth", ".weights") and Path(path).is_file():
        raise ModelError(_list_refusals(refusals))
    raise next(iter(refusals.values()))


def _list_refusals(refusals: dict[str, ModelError]) -> str:
    return "\n".join(f"No {title_of(kind)}: {error}" for kind, error in refusals.items())


def _load_engine_file(network: Network[Any, Any]) -> Engine:
    try:
        require_gpu(tensorrt=True)
    except DeviceError as error:
        raise DeviceError(f"an engine can be read only on a GPU, with TensorRT: {error}") from error
    return network.load_engine()
