"""Compares two frames on the GPU, in one launch: the job around comparing.cu."""

import struct
from pathlib import Path

import numpy as np

from trt_frontend.backend.cuda.driver import gpu
from trt_frontend.backend.cuda.jobs import Job, Plan, Queue, Stage
from trt_frontend.backend.cuda.kernels import Kernels, defines_of
from trt_frontend.places.kernels import matching
from trt_frontend.places.matching.overlap import Compared, Limits, View

SOURCE = Path(__file__).with_name("comparing.cu")
DEFINES = defines_of(vars(matching) | {"NEIGHBOURS": 512})

_JOB = struct.Struct("3Qq3Qqq3d6Q")
_FIRST_BYTES = 1 << 20


class CudaComparer:
    """The twin of `overlap.compare`."""

    def __init__(self) -> None:
        with gpu():
            self._queue = Queue()
            self._job, kernels = (
                Job(self._queue, _FIRST_BYTES),
                Kernels(SOURCE, self._queue.stream, **DEFINES),
            )
        launches = (
            ("list_nearest", 256, 64),
            ("match_mutually", 32, 32),
            ("move_together", 1024, 32),
        )
        self._plan = Plan(
            [], [Stage(kernels, name, (blocks,), (size,)) for name, blocks, size in launches]
        )

    def __call__(self, first: View, second: View, limits: Limits) -> Compared:
        job, count = self._job, len(first.pixels)

        def fill() -> tuple[list[int], list[int]]:
            sides = []
            for view in first, second:
                sides += [
                    job.put(view.codes),
                    job.put(view.exact),
                    job.put(view.pixels),
                    len(view.pixels),
                ]
            work = 8 * len(second.pixels), 8 * matching.LANES * count, 4
            return sides, [*map(job.result, (4 * count, 4 * count, count)), *map(job.zeros, work)]

        with gpu():
            sides, addresses = job.lay_out(fill)
            job.start(self._plan, _JOB.pack(*sides, first.exact.shape[1], *limits, *addresses))
            self._queue.stream.synchronize()
        (rows,) = job.read(addresses[2], np.bool_, count).nonzero()
        matches, ratios = (
            job.read(addresses[0], np.int32, count),
            job.read(addresses[1], np.float32, count),
        )
        return rows, matches[rows].astype(np.intp), ratios[rows]
