"""How a LightGlue graph is fed, and how its answer is read, whichever exporter made it."""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.models import InputSpec, Profile, Shape, Tensors, describe_shapes
from trt_frontend.errors import ModelError, ParameterError
from trt_frontend.features.lightglue.parameters import MAX_KEYPOINTS
from trt_frontend.results import Features

_USUAL_KEYPOINTS = 1000
_CLEAR_SCORE = 0.12  # just above the threshold that some exports apply themselves


class PaddedInputs(NamedTuple):
    """The names of one image's inputs to the graph of padded.py, each 1 x keypoints x values."""

    positions: str
    descriptors: str
    bias: str


class PaddedOutputs(NamedTuple):
    projections: str
    matchability: str


PADDED_INPUTS = [PaddedInputs(*(f"padded_{f}{n}" for f in PaddedInputs._fields)) for n in (0, 1)]
PADDED_OUTPUTS = [PaddedOutputs(*(f"padded_{f}{n}" for f in PaddedOutputs._fields)) for n in (0, 1)]
PADDED_SIZES = 256, 512, 1024, 1536, 2048, 3072, 4096, 6144, MAX_KEYPOINTS
HIDDEN = -30000.0
"""The bias of padding: far below any product of attention, and yet within float16."""


class Points(NamedTuple):
    """One image's keypoints in pixels, their unit descriptors, and its width and height."""

    keypoints: NDArray[np.float32]
    descriptors: NDArray[np.float32]
    image_size: NDArray[np.float32]

    def take(self, rows: slice | NDArray[np.intp]) -> Points:
        return Points(self.keypoints[rows], self.descriptors[rows], self.image_size)

    def normalised(self) -> NDArray[np.float32]:
        """Return positions from -1 to 1 along the image's longer side."""
        half = self.image_size / 2
        return np.asarray((self.keypoints - half) / half.max(), np.float32)


class Assignment(NamedTuple):
    """Row `first[i]` matches row `second[i]`, with a confidence from 0 to 1."""

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    scores: NDArray[np.float32]

    def error_from(self, expected: Assignment, quantile: float) -> float:
        """Return a quantile of the scores' errors, over the clear matches of either."""
        ours, theirs = (
            {(a, b): float(score) for a, b, score in zip(*each, strict=True)}
            for each in (self, expected)
        )
        both = np.array([(ours.get(pair, 0), theirs.get(pair, 0)) for pair in ours | theirs])
        clear = [abs(a - b) for a, b in both if not max(a, b) <= _CLEAR_SCORE]
        return float(np.quantile(clear, quantile)) if clear else math.inf


@dataclass(frozen=True)
class Side:
    """The inputs for one image. A graph that takes its `size` normalises the positions itself."""

    keypoints: InputSpec
    descriptors: InputSpec
    size: InputSpec | None = None

    @property
    def fixed_count(self) -> int | None:
        count = max(self.keypoints.shape[-2], self.descriptors.shape[-2])
        return count if count > 0 else None

    def shapes(self, count: int) -> dict[str, Shape]:
        shapes = {
            spec.name: (1, self.fixed_count or count, spec.shape[-1])[-len(spec.shape) :]
            for spec in (self.keypoints, self.descriptors)
        }
        return shapes | ({self.size.name: (1, 2)[-len(self.size.shape) :]} if self.size else {})

    def tensors(self, points: Points) -> Tensors:
        """Zeros make up a fixed count."""
        positions, size = points.keypoints, points.image_size
        if not self.size:
            positions = points.normalised()
        padding = (0, (self.fixed_count or len(positions)) - len(positions)), (0, 0)
        values = np.pad(positions, padding), np.pad(points.descriptors, padding), size
        shapes, specs = self.shapes(len(positions)), (self.keypoints, self.descriptors, self.size)
        return {
            spec.name: np.ascontiguousarray(each, spec.dtype).reshape(shapes[spec.name])
            for spec, each in zip(specs, values, strict=True)
            if spec
        }


@dataclass(frozen=True)
class InputLayout:
    """An engine is built for up to `capacity` keypoints an image, one of `PADDED_SIZES`."""

    first: Side
    second: Side
    capacity: int

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.first, self.second

    @property
    def dimensions(self) -> int:
        return self.first.descriptors.shape[-1]

    @property
    def profile(self) -> Profile:
        counts = 1, min(_USUAL_KEYPOINTS, self.capacity), self.capacity
        least, usual, most = (self.first.shapes(n) | self.second.shapes(n) for n in counts)
        return {name: (least[name], usual[name], most[name]) for name in usual}

    @property
    def padded_profile(self) -> Profile:
        sizes = PADDED_SIZES[0], min(padded_size(_USUAL_KEYPOINTS), self.capacity), self.capacity
        least, usual, most = (padded_shapes(size, self.dimensions) for size in sizes)
        return {name: (least[name], usual[name], most[name]) for name in usual}

    def tensors(self, first: Points, second: Points) -> Tensors:
        return self.first.tensors(first) | self.second.tensors(second)


def image_size(features: Features) -> tuple[float, float]:
    """Where it is not known, take the keypoints' own extent."""
    if features.image_size is None:
        known = features.keypoints[np.isfinite(features.keypoints).all(axis=1)]
        width, height = known.max(axis=0, initial=0) + 1
        return float(width), float(height)
    try:
        width, height = map(float, features.image_size)
    except (TypeError, ValueError):
        width = height = math.nan
    if not (0 < width < math.inf and 0 < height < math.inf):
        raise ParameterError(f"image_size must be a width and a height, not {features.image_size}")
    return width, height


def padded_size(count: int) -> int:
    return PADDED_SIZES[bisect_left(PADDED_SIZES, count)]


def padded_shapes(size: int, dimensions: int) -> dict[str, Shape]:
    widths = 2, dimensions, 1
    return {name: (1, size, widths[n]) for names in PADDED_INPUTS for n, name in enumerate(names)}


def padded_tensors(first: Points, second: Points, size: int) -> Tensors:
    tensors = {}
    for names, points in zip(PADDED_INPUTS, (first, second), strict=True):
        padding = (0, size - len(points.keypoints)), (0, 0)
        tensors[names.positions] = np.pad(points.normalised(), padding)[None]
        tensors[names.descriptors] = np.pad(points.descriptors, padding)[None]
        is_real = np.arange(size).reshape(1, size, 1) < len(points.keypoints)
        tensors[names.bias] = np.where(is_real, 0, HIDDEN).astype(np.float32)
    return tensors


def read_padded(outputs: Tensors, counts: tuple[int, int]) -> Assignment:
    """The twin of lightglue.cu's assignment."""
    (ours, our_logits), (theirs, their_logits) = (
        (outputs[name][0, :count].astype(np.float64) for name in names)
        for names, count in zip(PADDED_OUTPUTS, counts, strict=True)
    )
    products = ours @ theirs.T
    totals = (np.logaddexp.reduce(products, axis, keepdims=True) for axis in (0, 1))
    doubts = np.logaddexp(0, -our_logits) + np.logaddexp(0, -their_logits.T)
    return _mutual_maxima(2 * products - sum(totals) - doubts)


def recognise_inputs(model: str, specs: list[InputSpec], max_keypoints: int) -> InputLayout:
    """Inputs of one shape go by the number in their names, or else by their order."""
    ordered = sorted(specs, key=lambda spec: re.findall(r"(?<=\D)[012](?!\d)", spec.name)[:1])
    sizes = [spec for spec in ordered if spec.shape in ((2,), (1, 2))]
    lists = [
        spec
        for spec in ordered
        if spec not in sizes
        and spec.dtype.kind == "f"
        and len(spec.shape) >= 2
        and spec.shape[:-2] in ((), (1,), (-1,))
    ]
    keypoints = [spec for spec in lists if spec.shape[-1] == 2]
    descriptors = [spec for spec in lists if spec.shape[-1] > 2]
    counts = len(keypoints), len(descriptors), len(sizes), len(specs)
    if counts not in ((2, 2, 0, 4), (2, 2, 2, 6)):
        found = describe_shapes({spec.name: spec.shape for spec in specs})
        raise ModelError(
            f"{model} takes {found or 'no input'}; LightGlue takes keypoints (1xNx2) and "
            "descriptors (1xNxD) for each of two images, and perhaps their sizes (2). "
            "Export the matcher alone, without an extractor."
        )
    first, second = (Side(keypoints[n], descriptors[n], *sizes[n : n + 1]) for n in (0, 1))
    return InputLayout(first, second, padded_size(max_keypoints))


def read_assignment(model: str, outputs: Tensors, counts: tuple[int, int]) -> Assignment:
    """`counts` are the numbers of keypoints that the graph was given."""
    indices = [each for each in outputs.values() if np.asarray(each).dtype.kind == "i"]
    floats = [each for each in outputs.values() if np.asarray(each).dtype.kind == "f"]
    rows, columns = counts
    if not indices and len(floats) == 1:  # perhaps with a row and a column for "no match"
        if floats[0].shape[-2:] in (counts, (rows + 1, columns + 1)):
            return _mutual_maxima(floats[0].reshape(floats[0].shape[-2:])[:rows, :columns])
    elif len(indices) == len(floats) == 1 and indices[0].shape[-1:] in ((2,), (3,)):
        pairs = indices[0].reshape(-1, indices[0].shape[-1])  # a third column is the batch's
        if len(pairs) == floats[0].size:
            return Assignment(pairs[:, -2], pairs[:, -1], floats[0].ravel())
    if indices and floats and indices[0].size == floats[0].size == rows:  # -1 for no match
        first = np.flatnonzero(indices[0] >= 0)
        return Assignment(first, indices[0].ravel()[first], floats[0].ravel()[first])
    shapes = describe_shapes({name: np.shape(each) for name, each in outputs.items()})
    raise ModelError(
        f"for {rows} and {columns} keypoints, {model} gives {shapes}. Accepted are pairs of "
        "indices with their scores, an index and a score for each keypoint, or the matrix of "
        "log assignments."
    )


def _mutual_maxima(log_scores: NDArray[Any]) -> Assignment:
    best = log_scores.argmax(axis=1)
    highest = log_scores[np.arange(len(best)), best]
    first = np.flatnonzero(highest == log_scores.max(axis=0)[best])
    return Assignment(first, best[first], np.exp(highest[first].astype(np.float32)))
