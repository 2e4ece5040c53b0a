"""A learned matcher's opinion of two frames."""

import numpy as np

from trt_frontend.features.lightglue.matcher import LightGlueMatcher
from trt_frontend.odometry.keyframe import Keyframe
from trt_frontend.places.matching.overlap import Overlap, coherent
from trt_frontend.results import Features

# Its time grows with the square of this.
_MOST_KEYPOINTS = 512
# It matches look-alikes more readily than clear nearest neighbours do.
_WEIGHT = 0.6


def open_matcher(model: str, device: str, precision: str, offline: bool) -> LightGlueMatcher:
    """LightGlue has no int8, so it takes fp16 beside an extractor that has."""
    path = None if model == "lighterglue" else model
    precision = "fp16" if precision == "int8" else precision
    return LightGlueMatcher(path, device, precision=precision, offline=offline)


def require_matchable(matcher: LightGlueMatcher, frame: Keyframe) -> None:
    """Raise DescriptorError at the first frame, not at the first doubt."""
    matcher.match(_features_of(frame, 0), _features_of(frame, 0))


def with_learned_matches(matcher: LightGlueMatcher, plain: Overlap) -> Overlap:
    """Add its matches, in place of any plain ones of the same keypoints that are less clear."""
    found = matcher.match(*(_features_of(view.frame) for view in plain.views))
    weights = np.full(len(found), _WEIGHT, np.float32)
    learned = coherent(Overlap(plain.views, found.first, found.second, weights))
    columns = ((each.first, each.second, each.weights) for each in (plain, learned))
    both = Overlap(plain.views, *map(np.concatenate, zip(*columns, strict=True)))
    both = both.take(np.argsort(-both.weights, kind="stable"))
    both = both.take(np.sort(np.unique(both.first, return_index=True)[1]))
    return both.take(np.unique(both.second, return_index=True)[1])


def _features_of(frame: Keyframe, count: int = _MOST_KEYPOINTS) -> Features:
    pixels = frame.pixels[:count]
    scores = -np.arange(len(pixels), dtype=np.float32)  # a keyframe's best come first
    return Features(pixels, scores, frame.descriptors[:count], frame.kind)
