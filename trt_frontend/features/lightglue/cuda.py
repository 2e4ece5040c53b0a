"""LightGlue on the GPU: the buffers and launches around the padded engine and lightglue.cu."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Stream, gpu
from trt_frontend.backend.cuda.graphs import StagedLaunch
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.backend.cuda.memory import DeviceBuffer
from trt_frontend.backend.cuda.result_table import POINTERS, ResultTable
from trt_frontend.backend.trt.engine import Engine
from trt_frontend.features.lightglue.layout import (
    HIDDEN,
    PADDED_INPUTS,
    PADDED_OUTPUTS,
    PADDED_SIZES,
    image_size,
    padded_shapes,
    padded_size,
)
from trt_frontend.features.lightglue.parameters import MAX_KEYPOINTS
from trt_frontend.results import Features, Matches

SOURCE = Path(__file__).with_name("lightglue.cu")

_THREADS, _TILE, _ROWS_FED, _ROWS_DECIDED = 256, 64, 8, 32
_KEY_BYTES = 8
_JOB = struct.Struct(f"2Q2f2i2Q2f2i{POINTERS.size}s2f")
_READ_AS_THEY_ARE = {np.dtype(each) for each in (np.float32, np.float16, np.int8)}


def defines(dimensions: int, width: int) -> dict[str, int | str]:
    return {"DIMENSIONS": dimensions, "WIDTH": width, "HIDDEN": f"({HIDDEN}f)", "SLACK": 0}


class CudaLightGlue:
    """A pair is one graph launch and one wait. Each padded size is prepared when first needed."""

    def __init__(self, engine: Engine, dimensions: int) -> None:
        self._engine, self._dimensions = engine, dimensions
        self._launches: dict[int, StagedLaunch] = {}
        with gpu():
            self._stream = Stream()
            columns = {"nearest": (np.int32, ()), "distances": (np.float32, ())}
            self._results = ResultTable(MAX_KEYPOINTS, columns)
            self._prepare(PADDED_SIZES[0])

    def match(self, first: Features, second: Features, min_score: float, limit: float) -> Matches:
        size = padded_size(max(len(first), len(second)))
        ours, theirs = _descriptors(first), _descriptors(second)
        with gpu():
            launch = self._launches.get(size) or self._prepare(size)
            at = launch.load(_positions(first), ours, _positions(second), theirs)
            launch.run(
                *(at[0], at[1], *image_size(first), len(ours), ours.itemsize),
                *(at[2], at[3], *image_size(second), len(theirs), theirs.itemsize),
                *(self._results.begin(), min_score, limit),
            )
        rows = self._results.rows()
        (kept,) = (rows["nearest"] >= 0).nonzero()
        return Matches(kept, rows["nearest"][kept].astype(np.intp), rows["distances"][kept])

    def _prepare(self, size: int) -> StagedLaunch:
        binding = self._engine.bind(padded_shapes(size, self._dimensions), self._stream)
        tensors, tiles = binding.inputs | binding.outputs, size // _TILE
        width = tensors[PADDED_OUTPUTS[0].projections].shape[-1]
        launch = Kernels(SOURCE, self._stream, **defines(self._dimensions, width)).launch
        buffers = []
        for inputs, outputs in zip(PADDED_INPUTS, PADDED_OUTPUTS, strict=True):
            buffers += [tensors[name].buffer for name in (*inputs, *outputs)]
            buffers += DeviceBuffer(4 * tiles * size), DeviceBuffer(_KEY_BYTES * size)

        def enqueue(job: DeviceBuffer) -> None:
            sides = np.array([each.address for each in buffers], np.uint64)
            launch("feed", (size // _ROWS_FED, 2), (_THREADS,), job, sides)
            binding.enqueue()
            for kernel in "sum_tiles", "find_best":
                launch(kernel, (tiles, tiles), (_THREADS,), sides, size)
            launch("decide", (size // _ROWS_DECIDED,), (_THREADS,), job, sides)

        self._launches[size] = StagedLaunch(_JOB, self._stream, enqueue)
        return self._launches[size]


def _positions(features: Features) -> NDArray[np.float32]:
    return np.asarray(features.keypoints, np.float32)


def _descriptors(features: Features) -> NDArray[Any]:
    is_readable = features.descriptors.dtype in _READ_AS_THEY_ARE
    return features.descriptors if is_readable else features.float_descriptors()
