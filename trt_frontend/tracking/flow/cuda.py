"""Optical flow on the GPU: the buffers and graphs around flow.cu."""

import struct
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Stream, gpu
from trt_frontend.backend.cuda.frames import Frame, Uploads
from trt_frontend.backend.cuda.graphs import Graph
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.backend.cuda.memory import StagedBuffer
from trt_frontend.compiled import brief
from trt_frontend.tracking.flow import method
from trt_frontend.tracking.flow.cuda_pyramids import Pyramid, PyramidBuilder
from trt_frontend.tracking.flow.method import MAX_CAMERAS, SCAN, SEARCH, Searches

SOURCE = Path(__file__).with_name("flow.cu")
DEFINES = {
    name: str(value)
    for name, value in vars(method).items()
    if name.isupper() and isinstance(value, int | float)
}

_JOB = struct.Struct(f"{MAX_CAMERAS + 2}i")  # the bytes to fetch, and the batches' bounds
_RECORDS = 128  # where they start, after the job
_FIRST_BYTES = 1 << 19
_BLOCKS_PER_PROCESSOR = 8
_MOST_BUILDERS = 16  # one for each camera, and as many for sizes that are no longer seen


class CudaFlow:
    """Each call is one graph launch and one wait. Kernels write their results to pinned memory."""

    def __init__(self) -> None:
        with gpu():
            self._stream = Stream()
            self._kernels = Kernels(SOURCE, self._stream, **DEFINES)
            self._use(StagedBuffer(_FIRST_BYTES))
        self._uploads = Uploads.shared()
        self._builders: deque[PyramidBuilder] = deque(maxlen=_MOST_BUILDERS)
        self._busy: dict[PyramidBuilder, Frame] = {}

    def __enter__(self) -> None:
        gpu().__enter__()

    def __exit__(self, *exception: object) -> None:
        try:
            if self._busy:
                self._wait()
        finally:
            gpu().__exit__()

    def pyramid(self, image: Frame) -> Pyramid:
        size = image.width, image.height
        for builder in self._builders:
            if builder.size == size and builder not in self._busy:
                break
        else:
            self._builders.append(builder := PyramidBuilder(size, self._kernels, self._stream))
        self._busy[builder] = image
        return builder.build(image, self._uploads)

    def follow(self, searches: Searches, target: int) -> None:
        self._run("follow", SEARCH, [(searches, target)])

    def track(self, batches: Sequence[tuple[Searches, int]]) -> None:
        self._run("track", SEARCH, batches)

    def scan(self, scans: NDArray[Any], target: int) -> None:
        self._run("scan", SCAN, [(scans, target)])

    def _wait(self) -> None:
        self._stream.synchronize()
        self._busy.clear()

    def _run(self, name: str, kind: "np.dtype[Any]", batches: Sequence[tuple[Any, int]]) -> None:
        bounds = [0]
        for records, _ in batches:
            bounds.append(bounds[-1] + len(records))
        if not bounds[-1]:
            return
        nbytes = _RECORDS + bounds[-1] * kind.itemsize
        if nbytes > self._buffer.nbytes:
            self._use(StagedBuffer(2 * nbytes))
        staged, padding = self._records[kind], bounds[-1:] * (MAX_CAMERAS - len(batches))
        for n, (records, target) in enumerate(batches):
            _stage(records, target, staged, bounds[n])
        _JOB.pack_into(self._buffer.host.data, 0, nbytes, *bounds, *padding)
        self._graphs[name].launch(self._stream)
        self._wait()
        for n, (records, _) in enumerate(batches):
            _take_back(records, staged, bounds[n])

    def _use(self, buffer: StagedBuffer) -> None:
        host, blocks = np.uint64(buffer.host_address), (_BLOCKS_PER_PROCESSOR * gpu().sm_count,)

        def graph(*stages: tuple[str, tuple[int, ...], tuple[int, ...]]) -> Graph:
            def enqueue() -> None:
                for stage in ("fetch_job", (4,), (1024,)), *stages:
                    self._kernels.launch(*stage, buffer, host)

            return Graph(self._stream, enqueue)

        shifts = "find_shifts", (MAX_CAMERAS, 2), (method.SHIFT_SAMPLES,)
        self._graphs = {
            "follow": graph(("follow", blocks, (32,))),
            "track": graph(("try_anchors", blocks, (32,)), shifts, ("try_again", blocks, (32,))),
            "scan": graph(("scan", blocks, (32, 8))),
        }
        self._buffer, room = buffer, buffer.host[_RECORDS:]
        self._records = {
            kind: room[: len(room) - len(room) % kind.itemsize].view(kind)
            for kind in (SEARCH, SCAN)
        }


@brief
def _stage(records: NDArray[Any], target: int, staged: NDArray[Any], first: int) -> None:
    for n in range(len(records)):
        staged[first + n] = records[n]
        staged[first + n].target = target


@brief
def _take_back(records: NDArray[Any], staged: NDArray[Any], first: int) -> None:
    for n in range(len(records)):
        records[n] = staged[first + n]
