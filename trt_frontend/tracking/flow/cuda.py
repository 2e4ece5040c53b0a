"""Optical flow on the GPU: the jobs around flow.cu."""

import struct
from collections import deque
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import gpu
from trt_frontend.backend.cuda.frames import Frame, Uploads
from trt_frontend.backend.cuda.jobs import Job, Plan, Stage
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.backend.cuda.memory import DeviceBuffer
from trt_frontend.compiled import brief
from trt_frontend.tracking.flow import cuda_pyramids, method
from trt_frontend.tracking.flow.cuda_pyramids import Pyramid, PyramidBuilder
from trt_frontend.tracking.flow.method import MAX_CAMERAS, Searches
from trt_frontend.tracking.lens import NODES, Lens

SOURCE = Path(__file__).with_name("flow.cu")
_SEARCH_THREADS = 96
_SIZES = {"LENS_NODES": NODES, "SEARCH_THREADS": _SEARCH_THREADS}
DEFINES = {
    name: str(value)
    for name, value in (vars(method) | vars(cuda_pyramids) | _SIZES).items()
    if name.isupper() and name[0] != "_" and isinstance(value, int | float)
}
BATCHES = struct.Struct(f"Q{MAX_CAMERAS + 1}i{8 * MAX_CAMERAS + 4}x")

_BLOCKS_PER_PROCESSOR = 8
_MOST_KEPT = 2 * MAX_CAMERAS  # builders and lenses, with room for those no longer seen
_PYRAMIDS_ALONE = Plan((), ())


def batches_at(records: int, counts: Sequence[int]) -> bytes:
    return BATCHES.pack(records, 0, *accumulate([*counts, *[0] * (MAX_CAMERAS - len(counts))]))


class CudaFlow:
    """Each call is one graph launch and one wait. Pyramids are built in the next one's graph."""

    def __init__(self) -> None:
        with gpu():
            self.job = Job()
            self._kernels = kernels = Kernels(SOURCE, self.job.stream, **DEFINES)
        self.blocks = (_BLOCKS_PER_PROCESSOR * gpu().sm_count,)
        follow, first_try, second_try = (
            Stage(kernels, name, self.blocks, (_SEARCH_THREADS,))
            for name in ("follow", "try_anchors", "try_again")
        )
        shifts = Stage(kernels, "find_shifts", (MAX_CAMERAS, 2), (method.SHIFT_SAMPLES,))
        self.plans = {
            "follow": Plan((), [follow]),
            "track": Plan((), [first_try, shifts, second_try]),
            "scan": Plan((), [Stage(kernels, "scan", self.blocks, (32, 8))]),
        }
        self._uploads = Uploads.shared()
        self._builders: deque[PyramidBuilder] = deque(maxlen=_MOST_KEPT)
        self._busy: dict[PyramidBuilder, Frame] = {}
        self._lenses: dict[int, tuple[Lens, DeviceBuffer]] = {}

    def __enter__(self) -> None:
        gpu().__enter__()

    def __exit__(self, *exception: object) -> None:
        try:
            if self._busy:
                self.job.lay_out(list)
                self.run(_PYRAMIDS_ALONE, b"")
        finally:
            gpu().__exit__()

    def pyramid(self, image: Frame) -> Pyramid:
        size = image.width, image.height
        for builder in self._builders:
            if builder.size == size and builder not in self._busy:
                break
        else:
            self._builders.append(builder := PyramidBuilder(size, self._kernels))
        self._busy[builder] = image
        return builder.build(image, self._uploads, self.job)

    def follow(self, searches: Searches, target: int) -> None:
        self._answer("follow", [(searches, target)])

    def track(self, batches: Sequence[tuple[Searches, int]]) -> None:
        self._answer("track", batches)

    def scan(self, scans: NDArray[Any], target: int) -> None:
        self._answer("scan", [(scans, target)])

    def lens(self, lens: Lens) -> int:
        """Return the address of its copy on the device."""
        held = self._lenses.pop(id(lens), None)
        self._lenses[id(lens)] = held = held or (lens, DeviceBuffer.holding(lens, self.job.stream))
        if len(self._lenses) > _MOST_KEPT:
            del self._lenses[next(iter(self._lenses))]
        return held[1].address

    def run(self, plan: Plan, header: bytes) -> None:
        """Run the job that has been laid out."""
        self.job.run(plan, header)
        self._busy.clear()

    def _answer(self, name: str, batches: Sequence[tuple[NDArray[Any], int]]) -> None:
        counts, job = [len(records) for records, _ in batches], self.job
        if not any(counts):
            return
        for records, target in batches:
            records["target"] = target
        # Searches are as long as the job's alignment, so the batches follow each other.
        addresses = job.lay_out(lambda: [job.result(records) for records, _ in batches])
        self.run(self.plans[name], batches_at(addresses[0], counts))
        for (records, _), address in zip(batches, addresses, strict=True):
            _take_back(records, job.read(address, records.dtype, len(records)))


@brief
def _take_back(records: NDArray[Any], staged: NDArray[Any]) -> None:
    for n in range(len(records)):
        records[n] = staged[n]
