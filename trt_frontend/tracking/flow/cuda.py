"""Optical flow on the GPU: the jobs around flow.cu."""

import struct
from collections import deque
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import gpu
from trt_frontend.backend.cuda.frames import Frame, Uploads
from trt_frontend.backend.cuda.jobs import Job, Plan, Queue, Stage
from trt_frontend.backend.cuda.kernels import Kernels, defines_of
from trt_frontend.compiled import brief
from trt_frontend.tracking.flow import cuda_pyramids, method
from trt_frontend.tracking.flow.cuda_pyramids import Pyramid, PyramidBuilder
from trt_frontend.tracking.flow.method import MAX_CAMERAS, Searches
from trt_frontend.tracking.lens import NODES

_SEARCH_THREADS = 96
SOURCE = Path(__file__).with_name("flow.cu")
DEFINES = defines_of(
    vars(method) | vars(cuda_pyramids) | {"LENS_NODES": NODES, "SEARCH_THREADS": _SEARCH_THREADS}
)
BATCHES = struct.Struct(f"Q{MAX_CAMERAS + 1}i{8 * MAX_CAMERAS + 4}x")

_FIRST_BYTES = 1 << 19
_BLOCKS_PER_PROCESSOR = 6
_MOST_BUILDERS = 16  # one for each camera, and as many for sizes that are no longer seen
_PYRAMIDS_ALONE = Plan((), ())


class CudaFlow:
    """Each call is one graph launch and one wait. Pyramids are built in the next one's graph."""

    def __init__(self) -> None:
        with gpu():
            self.queue = Queue()
            self._job = Job(self.queue, _FIRST_BYTES)
            self._kernels = kernels = Kernels(SOURCE, self.queue.stream, **DEFINES)
        blocks = (_BLOCKS_PER_PROCESSOR * gpu().sm_count,)
        follow, first_try, second_try = (
            Stage(kernels, name, blocks, (_SEARCH_THREADS,))
            for name in ("follow", "try_anchors", "try_again")
        )
        shifts = Stage(kernels, "find_shifts", (MAX_CAMERAS, 2), (method.SHIFT_SAMPLES,))
        self.plans = {
            "follow": Plan((), [follow]),
            "track": Plan((), [first_try, shifts, second_try]),
            "scan": Plan((), [Stage(kernels, "scan", blocks, (32, 8))]),
        }
        self._uploads = Uploads.shared()
        self._builders: deque[PyramidBuilder] = deque(maxlen=_MOST_BUILDERS)
        self._busy: dict[PyramidBuilder, Frame] = {}

    def __enter__(self) -> None:
        gpu().__enter__()

    def __exit__(self, *exception: object) -> None:
        try:
            if self._busy:
                self.wait()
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
        return builder.build(image, self._uploads, self.queue)

    def follow(self, searches: Searches, target: int) -> None:
        self._answer("follow", [(searches, target)])

    def track(self, batches: Sequence[tuple[Searches, int]]) -> None:
        self._answer("track", batches)

    def scan(self, scans: NDArray[Any], target: int) -> None:
        self._answer("scan", [(scans, target)])

    def wait(self) -> None:
        """For all of the queue's jobs, and for any pyramids that none has built."""
        if self.queue.branches:
            self._job.lay_out(list)
            self._job.start(_PYRAMIDS_ALONE, b"")
        self.queue.stream.synchronize()
        self._busy.clear()

    def _answer(self, name: str, batches: Sequence[tuple[NDArray[Any], int]]) -> None:
        counts, job = [len(records) for records, _ in batches], self._job
        if not any(counts):
            return
        for records, target in batches:
            records["target"] = target
        # Searches are as long as the job's alignment, so the batches follow each other.
        addresses = job.lay_out(lambda: [job.result(records) for records, _ in batches])
        bounds = accumulate([*counts, *[0] * (MAX_CAMERAS - len(counts))], initial=0)
        job.start(self.plans[name], BATCHES.pack(addresses[0], *bounds))
        self.wait()
        for (records, _), address in zip(batches, addresses, strict=True):
            _take_back(records, job.read(address, records.dtype, len(records)))


@brief
def _take_back(records: NDArray[Any], staged: NDArray[Any]) -> None:
    for n in range(len(records)):
        records[n] = staged[n]
