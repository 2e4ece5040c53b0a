"""A stereo search on the GPU, as one launch: the job around stereo.cu."""

import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.jobs import Plan, Stage
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.stereo import StereoPair
from trt_frontend.tracking import stereo
from trt_frontend.tracking.flow import cuda
from trt_frontend.tracking.flow.cuda import BATCHES, CudaFlow, batches_at
from trt_frontend.tracking.flow.method import SCAN, SEARCH, Searches
from trt_frontend.tracking.picture import Picture
from trt_frontend.tracking.table import TrackTable

SOURCE = Path(__file__).with_name("stereo.cu")
DEFINES = cuda.DEFINES | {
    "SCAN_MARGIN": str(stereo.SCAN_MARGIN),
    "SAME_PLACE_PX": str(stereo.SAME_PLACE_PX),
}

_ACROSS = struct.Struct(f"{3 * BATCHES.size}s8Q128s144s2d")


class CudaStereo:
    """The twin of `stereo.by_search`. Create it with the context current."""

    def __init__(self, flow: CudaFlow) -> None:
        self._flow, kernels = flow, Kernels(SOURCE, flow.job.stream, **DEFINES)
        ahead, back = (Stage(kernels, name, flow.blocks, (32,)) for name in ("aim_ahead", "aim_back"))
        (scan,), (follow,) = flow.plans["scan"].late, flow.plans["follow"].late
        later = scan, back, scan._replace(offset=BATCHES.size), Stage(kernels, "aim_across", (64,), (32,))
        self._plan = Plan([ahead], [*later, follow._replace(offset=2 * BATCHES.size)])

    def __call__(
        self,
        pair: StereoPair,
        tracks: TrackTable,
        pictures: tuple[Picture, Picture],
        inverse_ranges: Array,
        unknown: NDArray[np.intp],
        nearest: float,
    ) -> Searches:
        flow, job, count = self._flow, self._flow.job, len(tracks)
        views = [flow.lens(each.lens) for each in pictures]
        views += [each.start_pyramid() for each in pictures]

        def fill() -> tuple[bytes, int]:
            inputs = job.put(tracks.records), job.put(inverse_ranges), job.put(unknown)
            searches, nbytes = job.result(count * SEARCH.itemsize), len(unknown) * SCAN.itemsize
            batches = [batches_at(job.scratch(nbytes), [len(unknown)]) for _ in range(2)]
            batches.append(batches_at(searches, [count]))
            geometry = pair.second_from_first.tobytes(), pair.turns.tobytes(), pair.baseline_m
            arrays = *inputs, job.zeros(4 * count), *views
            return _ACROSS.pack(b"".join(batches), *arrays, *geometry, nearest), searches

        header, searches = job.lay_out(fill)
        flow.run(self._plan, header)
        return job.read(searches, SEARCH, count)
