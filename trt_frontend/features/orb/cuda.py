"""ORB on the GPU: the buffers and launches around orb.cu."""

import struct
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np

from trt_frontend.backend.driver import gpu
from trt_frontend.backend.kernels import PIXEL_BLOCK, Kernels, pixel_grid
from trt_frontend.backend.memory import DeviceBuffer
from trt_frontend.features.gpu_pipeline import SELECT_THREADS, GpuPipeline
from trt_frontend.features.orb.cpu import COLUMNS
from trt_frontend.features.orb.parameters import MAX_LEVELS, OrbParameters
from trt_frontend.features.orb.pattern import MOMENT_WEIGHTS, PAIRS
from trt_frontend.features.orb.pyramid import TILE, Level, plan_levels
from trt_frontend.features.selection import SLACK
from trt_frontend.imaging.resize import resize_taps

SOURCE = Path(__file__).with_name("orb.cu")
DEFINES = {"SLACK": SLACK, "MAX_LEVELS": MAX_LEVELS}

_THREADS = 256
_KEY_BYTES = 8
_LEVEL = struct.Struct("12if")
_SETTINGS = struct.Struct("ii")


class CudaOrb(GpuPipeline[OrbParameters]):
    def __init__(self, parameters: OrbParameters) -> None:
        with gpu():
            super().__init__(parameters, COLUMNS)
            self.kernels = Kernels(SOURCE, self.stream, **DEFINES)
            self.pattern = [
                DeviceBuffer.holding(table, self.stream) for table in (PAIRS, MOMENT_WEIGHTS)
            ]
        self._parameters = parameters

    def plan(self, width: int, height: int) -> "_Plan":
        return _Plan(self, plan_levels(width, height, self._parameters), width * height)

    def pack_settings(self, parameters: OrbParameters) -> bytes:
        return _SETTINGS.pack(parameters.fast_threshold, parameters.lowest_threshold)


class _Plan:
    def __init__(self, orb: CudaOrb, levels: list[Level], image_pixels: int) -> None:
        self._stream, self._launch, self._levels = orb.stream, orb.kernels.launch, levels
        self._inputs, self._pattern = orb.inputs, orb.pattern
        table, totals = _describe_levels(levels)
        self._tiles = totals["tiles"]
        self.grey = DeviceBuffer(max(totals["pixels"], image_pixels))  # level 0 comes first
        self._table = DeviceBuffer.holding(np.frombuffer(table, np.uint8), orb.stream)
        self._tally = DeviceBuffer(2 * MAX_LEVELS * 4 + totals["cells"] * _KEY_BYTES)
        self._candidates = DeviceBuffer(totals["candidates"] * _KEY_BYTES)
        self._chosen = DeviceBuffer(totals["chosen"] * _KEY_BYTES)
        self._taps = [
            (
                DeviceBuffer.holding(resize_taps(larger.width, smaller.width), orb.stream),
                DeviceBuffer.holding(resize_taps(larger.height, smaller.height), orb.stream),
            )
            for larger, smaller in pairwise(levels)
        ]

    def enqueue(self) -> None:
        if not self._levels:
            return
        launch, pyramid, table, tally = self._launch, self.grey, self._table, self._tally
        tally.clear(self._stream)
        offset = 0
        for (larger, smaller), taps in zip(pairwise(self._levels), self._taps, strict=True):
            source = pyramid.at(offset), larger.width
            offset += larger.width * larger.height
            size = smaller.width, smaller.height
            target = pyramid.at(offset), *size
            launch("shrink", pixel_grid(*size), PIXEL_BLOCK, *source, *target, *taps)

        count, candidates, chosen = len(self._levels), self._candidates, self._chosen
        arguments = self._inputs, table, count, pyramid, tally, candidates
        launch("find_corners", (self._tiles,), (_THREADS,), *arguments)
        launch("select_corners", (count,), (SELECT_THREADS,), table, tally, candidates, chosen)
        grid = max(level.quota for level in self._levels) + SLACK, count
        buffers = self._inputs, table, pyramid, tally, chosen
        launch("describe", grid, (_THREADS,), *buffers, *self._pattern)


def _describe_levels(levels: list[Level]) -> tuple[bytes, Counter[str]]:
    """Pack orb.cu's `Level` array, and total what the levels need of each shared buffer."""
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
            "chosen": level.quota + SLACK,
        }
        shape = level.width, level.height, level.quota, level.keypoint_size, *level.grid
        table += _LEVEL.pack(*shape, tile_columns, *(totals[name] for name in needs), level.scale)
        totals.update(needs)
    return table, totals
