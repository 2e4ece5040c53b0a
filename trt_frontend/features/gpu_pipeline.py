"""What every GPU extractor shares: one graph launch and one synchronisation a frame."""

import struct
from abc import ABC, abstractmethod
from typing import Generic, Protocol

from trt_frontend.backend.driver import gpu
from trt_frontend.backend.frames import IMAGE_VIEW, NO_IMAGE, Frame, Uploads
from trt_frontend.backend.memory import DeviceBuffer, StagedBuffer
from trt_frontend.backend.result_table import POINTERS, Columns, ResultTable
from trt_frontend.backend.streams import Replay, Stream, replay_of
from trt_frontend.features.extractor import P, Rows
from trt_frontend.imaging.grey import clahe_bin_limit
from trt_frontend.imaging.grey_cuda import GreyStage

SELECT_THREADS = 1024
CACHED_SIZES = 4

# `FrameInputs` in selection.cuh. A graph freezes its arguments, so all that varies is in here.
_INPUTS = struct.Struct(f"{IMAGE_VIEW.size}s{IMAGE_VIEW.size}s{POINTERS.size}si44s")
_BIN_LIMIT_OFFSET = 2 * IMAGE_VIEW.size + POINTERS.size


class Plan(Protocol):
    """The buffers and launches for one image size."""

    grey: DeviceBuffer

    def enqueue(self) -> None:
        """Go from `grey` to the pipeline's results."""


class GpuPipeline(ABC, Generic[P]):
    """Subclasses call `__init__` with the context current."""

    def __init__(self, parameters: P, columns: Columns) -> None:
        self.stream = Stream()
        self.inputs = StagedBuffer(_INPUTS.size)
        self.results = ResultTable(parameters.max_keypoints, columns)
        bin_limit = self.inputs.at(_BIN_LIMIT_OFFSET) if parameters.clahe else None
        self._grey = GreyStage(self.stream, self.inputs.at(0), bin_limit)
        self._uploads = Uploads.shared()
        self._graphs: dict[tuple[int, int], tuple[Replay, Plan]] = {}

    @abstractmethod
    def plan(self, width: int, height: int) -> Plan:
        """Allocate for one size. The plan must not refer to the pipeline, which holds it."""

    @abstractmethod
    def pack_settings(self, parameters: P) -> bytes:
        """Lay out the live parameters as the kernels' `Settings`."""

    def run(self, image: Frame, mask: Frame | None, parameters: P) -> Rows:
        with gpu():
            launch = self._graph(image.width, image.height)
            _INPUTS.pack_into(
                self.inputs.host.data,
                0,
                image.view_on(self.stream, self._uploads),
                mask.view_on(self.stream, self._uploads) if mask else NO_IMAGE,
                self.results.begin(),
                clahe_bin_limit(parameters.clahe_clip_limit, image.width, image.height),
                self.pack_settings(parameters),
            )
            launch()
            self.stream.synchronize()
        return self.results.rows()

    def _graph(self, width: int, height: int) -> Replay:
        entry = self._graphs.pop((width, height), None)
        if entry is None:
            if len(self._graphs) == CACHED_SIZES:
                del self._graphs[next(iter(self._graphs))]
            entry = self._capture(width, height)
        self._graphs[width, height] = entry
        return entry[0]

    def _capture(self, width: int, height: int) -> tuple[Replay, Plan]:
        # `enqueue` may be kept, and a reference to `self` would delay freeing the GPU.
        plan, inputs, stream, grey = self.plan(width, height), self.inputs, self.stream, self._grey

        def enqueue() -> None:
            inputs.upload(stream)
            grey.enqueue(plan.grey, width, height)
            plan.enqueue()

        return replay_of(stream, enqueue), plan
