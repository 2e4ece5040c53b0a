"""LightGlue with all but the network on the host: the CPU's twin, and any graph's on a GPU."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from trt_frontend.features.descriptors import unit_length
from trt_frontend.features.lightglue.layout import Points, image_size
from trt_frontend.features.lightglue.network import LightGlueNetwork, Run
from trt_frontend.results import Features, Matches


class HostLightGlue:
    def __init__(self, run: Run, network: LightGlueNetwork) -> None:
        self._run, self._network = run, network

    def match(self, first: Features, second: Features, min_score: float, limit: float) -> Matches:
        ours, theirs, sides = points_of(first), points_of(second), self._network.inputs
        rows = _rows_fed(first, ours, sides.first.fixed_count)
        columns = _rows_fed(second, theirs, sides.second.fixed_count)
        if not (len(rows) and len(columns)):
            return no_matches()
        found = self._network.assign(self._run, ours.take(rows), theirs.take(columns))
        a, b = rows[found.first], columns[found.second]
        distances = np.linalg.norm(ours.descriptors[a] - theirs.descriptors[b], axis=1)
        keep = (found.scores > min_score) & (distances <= limit)
        kept = np.flatnonzero(keep)[np.argsort(a[keep])]
        return Matches(a[kept], b[kept], distances[kept])


def no_matches() -> Matches:
    return Matches(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32))


def points_of(features: Features) -> Points:
    with np.errstate(invalid="ignore"):
        descriptors = unit_length(features.float_descriptors())
    size = np.array(image_size(features), np.float32)
    return Points(np.asarray(features.keypoints, np.float32), descriptors, size)


def _rows_fed(features: Features, points: Points, fixed_count: int | None) -> NDArray[np.intp]:
    """Leave out NaN, which attention would spread to every row, and the weakest beyond a count."""
    rows = np.flatnonzero(np.isfinite(np.hstack(points[:2])).all(axis=1))
    if fixed_count and len(rows) > fixed_count:
        rows = rows[np.argsort(-features.scores[rows], kind="stable")[:fixed_count]]
    return rows
