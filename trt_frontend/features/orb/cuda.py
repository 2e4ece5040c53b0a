"""ORB on the GPU: the buffers and launches around orb.cu."""

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import gpu
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.backend.cuda.memory import DeviceBuffer
from trt_frontend.features.gpu_pipeline import GpuPipeline, Lane
from trt_frontend.features.orb.cpu import COLUMNS
from trt_frontend.features.orb.parameters import MAX_LEVELS, OrbParameters
from trt_frontend.features.orb.pattern import MOMENT_WEIGHTS, PAIRS
from trt_frontend.features.orb.pyramid import PATCH_SIZE, TILE, Level, plan_levels
from trt_frontend.features.selection import SELECT_THREADS, SLACK
from trt_frontend.imaging.resize import resize_taps

_CORNER_THREADS, _DESCRIBE_THREADS, _DELIVER_THREADS, _SHRINK_BLOCK = 256, 128, 64, (32, 32)
_KEY_BYTES, _ROW_BYTES, _TALLY_BYTES = 8, 64, 24 * MAX_LEVELS
_SPARE_BYTES = 64
"""After the pyramid, for wide reads that run past the end of its last row."""
_LEVEL = struct.Struct("11if")
_SETTINGS = struct.Struct("ii")

CHAIN = 8
"""Most pyramid levels that one launch makes."""
SPAN = 96
"""The longest side of a tile, with the margin that its smaller levels need."""
_TILE_SIZE = 64, 48
_STRIP = np.dtype([("spans", np.int32, (CHAIN + 2, 2)), ("taps", np.uint16, (CHAIN, SPAN, 4))])

SOURCE = Path(__file__).with_name("orb.cu")
DEFINES = {
    "SLACK": SLACK,
    "MAX_LEVELS": MAX_LEVELS,
    "CHAIN": CHAIN,
    "SPAN": SPAN,
    "DESCRIBE_THREADS": _DESCRIBE_THREADS,
}


class CudaOrb(GpuPipeline[OrbParameters]):
    most_lanes, plans_share_memory = 8, False

    def __init__(self, parameters: OrbParameters) -> None:
        with gpu():
            super().__init__(parameters, COLUMNS)
            self.kernels = Kernels(SOURCE, self.stream, **DEFINES)
            self.pattern = [
                DeviceBuffer.holding(table, self.stream) for table in (PAIRS, _moment_words())
            ]
        self._parameters = parameters

    def plan(self, lane: Lane, width: int, height: int) -> "_Plan":
        return _Plan(self, lane, plan_levels(width, height, self._parameters), width * height)

    def pack_settings(self, parameters: OrbParameters) -> bytes:
        return _SETTINGS.pack(parameters.fast_threshold, parameters.lowest_threshold)


class _Plan:
    def __init__(self, orb: CudaOrb, lane: Lane, levels: list[Level], image_pixels: int) -> None:
        stream = lane.stream
        self._launch, self._level_count = orb.kernels.on(stream).launch, len(levels)
        self._inputs, self._pattern = lane.inputs, orb.pattern
        self._table, totals = _describe_levels(levels)
        self._quota = sum(level.quota for level in levels)
        self._tiles, self._places = totals["tiles"], self._quota + len(levels) * SLACK
        # Level 0 comes first.
        self.grey = DeviceBuffer(max(totals["pixels"], image_pixels) + _SPARE_BYTES)
        self._tally = DeviceBuffer(_TALLY_BYTES + totals["cells"] * _KEY_BYTES)
        self._tally.clear(stream)
        self._candidates = DeviceBuffer(totals["candidates"] * _KEY_BYTES)
        self._chosen = DeviceBuffer(self._places * _KEY_BYTES)
        self._rows = DeviceBuffer(self._quota * _ROW_BYTES)
        self._chains = [
            (chain, [DeviceBuffer.holding(each, stream) for each in (chain.columns, chain.rows)])
            for chain in plan_chains(levels)
        ]

    def enqueue(self) -> None:
        if not self._quota:
            return
        launch, pyramid, table, tally = self._launch, self.grey, self._table, self._tally
        for (first, steps, columns, rows), strips in self._chains:
            grid = len(columns), len(rows)
            launch("shrink", grid, _SHRINK_BLOCK, table, first, steps, pyramid, *strips)
        found = tally, self._candidates
        launch(
            "find_corners", (self._tiles,), (_CORNER_THREADS,), self._inputs, table, pyramid, *found
        )
        launch(
            "select_corners", (self._level_count,), (SELECT_THREADS,), table, *found, self._chosen
        )
        chosen = table, pyramid, tally, self._chosen
        launch(
            "describe", (self._places,), (_DESCRIBE_THREADS,), *chosen, *self._pattern, self._rows
        )
        blocks = -(-self._quota // _DELIVER_THREADS)
        launch("deliver", (blocks,), (_DELIVER_THREADS,), self._inputs, table, tally, self._rows)


def _moment_words() -> NDArray[np.int8]:
    """Pad the patch to 32x32, and give each four pixels their x weights, then their y."""
    padded = np.pad(MOMENT_WEIGHTS.reshape(PATCH_SIZE, PATCH_SIZE, 2), ((0, 1), (0, 1), (0, 0)))
    return padded.reshape(-1, 4, 2).transpose(0, 2, 1)


def _describe_levels(levels: list[Level]) -> tuple[NDArray[np.uint8], Counter[str]]:
    """Pack `Levels` of levels.cuh, and total what the levels need of each shared buffer."""
    table = b""
    totals: Counter[str] = Counter()
    for level in levels:
        width, height = level.inner
        tile_columns = -(-width // TILE)
        needs = {
            "pixels": level.width * level.height,
            "tiles": tile_columns * -(-height // TILE),
            "candidates": -(-width // 2) * -(-height // 2),
            "cells": level.grid[0] * level.grid[1],
        }
        shape = level.width, level.height, level.quota, level.keypoint_size, *level.grid
        table += _LEVEL.pack(*shape, tile_columns, *(totals[name] for name in needs), level.scale)
        totals.update(needs)
    packed = struct.pack(f"i{MAX_LEVELS * _LEVEL.size}s", len(levels), table)
    return np.frombuffer(packed, np.uint8), totals


class Chain(NamedTuple):
    """One launch, from level `first` through the next `steps`."""

    first: int
    steps: int
    columns: NDArray[Any]
    rows: NDArray[Any]


def plan_chains(levels: Sequence[Level]) -> Iterator[Chain]:
    """Tile the pyramid for shrink.cuh, so that one launch makes several levels."""
    first = 0
    while first < len(levels) - 1:
        # One step always fits, since a level is at least half as large as the one before.
        for steps in range(min(CHAIN, len(levels) - 1 - first), 0, -1):
            chained = levels[first : first + steps + 1]
            columns = _strips([level.width for level in chained], _TILE_SIZE[0])
            rows = _strips([level.height for level in chained], _TILE_SIZE[1])
            if columns is not None and rows is not None:
                yield Chain(first, steps, columns, rows)
                break
        first += steps


def _strips(sizes: list[int], tile: int) -> NDArray[Any] | None:
    """Work back from the last level to what each tile needs of the others. None: too much."""
    count = -(-sizes[0] // tile)
    strips, index = np.zeros(count, _STRIP), np.arange(count)

    def share_of(size: int) -> tuple[NDArray[Any], NDArray[Any]]:
        return index * size // count, -(-(index + 1) * size // count)

    start, end = share_of(sizes[-1])
    for step in reversed(range(len(sizes) - 1)):
        strips["spans"][:, step + 1] = np.stack([start, end - start], axis=1)
        targets = np.minimum(start[:, None] + np.arange(SPAN), end[:, None] - 1)
        taps = resize_taps(sizes[step], sizes[step + 1])[targets]
        own_start, own_end = share_of(sizes[step])
        start, end = np.minimum(taps[:, 0, 0], own_start), np.maximum(taps[:, -1, 1] + 1, own_end)
        if (end - start).max() > SPAN:
            return None
        taps[..., :2] -= start[:, None, None].astype(np.int32)
        strips["taps"][:, step] = taps
    strips["spans"][:, 0] = np.stack([start, end - start], axis=1)
    return strips
