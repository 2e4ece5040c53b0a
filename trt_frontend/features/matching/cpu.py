"""Matching on the CPU: the twin of matching.cu."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.features.matching.query import DescriptorSet, Nearest, Query

# Distances held at once. More would fall out of the cache.
_BLOCK = 1 << 17


class CpuMatcher:
    def hold(self, descriptors: DescriptorSet) -> DescriptorSet:
        return descriptors

    def search(self, query: Query) -> Nearest:
        first, second = _as_floats(query.first.values), _as_floats(query.second.values)
        # |a - b|^2 as one product. It is exact for bits and for int8.
        first = np.column_stack([first * -2, _squares(first), np.ones(len(first), np.float32)])
        second = np.column_stack([second, np.ones(len(second), np.float32), _squares(second)])
        nearest = np.empty(len(first), np.intp)
        two_best = np.empty((2, len(first)), np.float32)
        column_best = np.full(len(second), np.inf, np.float32)
        column_nearest = np.zeros(len(second), np.intp)
        step = max(_BLOCK // len(second), 64)
        for start in range(0, len(first), step):
            rows = slice(start, start + step)
            with np.errstate(all="ignore"):
                costs = np.fmin(np.maximum(first[rows] @ second.T, 0), np.inf)  # NaN is far
            if query.regions:
                costs[~query.regions.contain(rows)] = np.inf
            if query.mutual:
                least = costs.min(axis=0)
                better = np.flatnonzero(least < column_best)
                column_best[better] = least[better]
                column_nearest[better] = start + costs[:, better].argmin(axis=0)
            nearest[rows] = costs.argmin(axis=1)
            found = np.arange(len(costs)), nearest[rows]
            two_best[0, rows], costs[found] = costs[found], np.inf
            two_best[1, rows] = costs.min(axis=1)

        is_binary = query.first.values.dtype == np.uint8
        best, runner_up = two_best if is_binary else np.sqrt(two_best) * np.float32(query.scale)
        keep = np.isfinite(best) & (best <= np.float32(query.max_distance))
        if query.ratio < 1:
            keep &= best < np.float32(query.ratio) * runner_up
        if query.mutual:
            keep &= column_nearest[nearest] == np.arange(len(first))
        return np.where(keep, nearest, -1), best


def _as_floats(values: NDArray[Any]) -> NDArray[np.float32]:
    unpacked = np.unpackbits(values, axis=1) if values.dtype == np.uint8 else values
    return np.asarray(unpacked, np.float32)


def _squares(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(np.einsum("ij,ij->i", values, values))
