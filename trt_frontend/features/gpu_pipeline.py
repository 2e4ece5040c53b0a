"""What every GPU extractor shares: one graph launch and one synchronisation a frame."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.awake import AwakeCore
from trt_frontend.backend.cuda.bands import MOST_BYTES, BandedGraph, suits_bands
from trt_frontend.backend.cuda.driver import Stream, gpu
from trt_frontend.backend.cuda.frames import IMAGE_VIEW, NO_IMAGE, Frame, Uploads, pageable_bytes
from trt_frontend.backend.cuda.graphs import Replay, capture_graph
from trt_frontend.backend.cuda.memory import DeviceBuffer, StagedBuffer
from trt_frontend.backend.cuda.result_table import POINTERS, Columns, ResultTable
from trt_frontend.features.extractor import ExtractorParameters, P, Rows, View
from trt_frontend.imaging.grey import clahe_bin_limit
from trt_frontend.imaging.grey_cuda import GreyStage

CACHED_SIZES = 4

# `FrameInputs` in selection.cuh. A graph freezes its arguments, so all that varies is in here.
_INPUTS = struct.Struct(f"{IMAGE_VIEW.size}s{IMAGE_VIEW.size}s{POINTERS.size}si44s")
_BYTE = np.dtype(np.uint8)
_BIN_LIMIT_OFFSET = 2 * IMAGE_VIEW.size + POINTERS.size


class Plan(Protocol):
    """The buffers and launches for one image size."""

    grey: DeviceBuffer

    def enqueue(self) -> None:
        """Go from `grey` to the lane's results."""


class _Graphs(NamedTuple):
    from_host: Replay
    from_device: Replay
    plan: Plan
    in_bands: BandedGraph | None


class _Shortcut(NamedTuple):
    """All that a lane needs for the next array of this `shape`, under these `parameters`."""

    shape: tuple[int, int]
    parameters: ExtractorParameters
    graph: BandedGraph
    view: bytes
    settings: tuple[int, bytes]


class Lane:
    """The stream, buffers and CUDA graphs of one frame in flight."""

    def __init__(self, stream: Stream, parameters: ExtractorParameters, columns: Columns) -> None:
        self.stream = stream
        self.inputs = inputs = StagedBuffer(_INPUTS.size)
        self.results = ResultTable(parameters.max_keypoints, columns)
        bin_limit = inputs.at(_BIN_LIMIT_OFFSET) if parameters.clahe else None
        self._grey = GreyStage(stream, inputs.at(0), bin_limit)
        self._graphs: dict[tuple[int, int], _Graphs] = {}
        self.shortcut: _Shortcut | None = None

    def graphs(
        self, size: tuple[int, int], make_plan: Callable[["Lane", int, int], Plan]
    ) -> _Graphs:
        graphs = self._graphs.pop(size, None)
        if graphs is None:
            self.shortcut = None  # whose graphs may go
            if len(self._graphs) == CACHED_SIZES:
                del self._graphs[next(iter(self._graphs))]
            graphs = self._capture(make_plan(self, *size), size)
        self._graphs[size] = graphs
        return graphs

    def _capture(self, plan: Plan, size: tuple[int, int]) -> _Graphs:
        # These functions may be kept, and a reference to `self` would delay freeing the GPU.
        inputs, stream, grey = self.inputs, self.stream, self._grey

        def from_host() -> None:
            grey.enqueue_from_host(inputs, plan.grey, *size)
            plan.enqueue()

        def from_device() -> None:
            inputs.upload(stream)
            grey.enqueue(plan.grey, *size)
            plan.enqueue()

        def from_bands(bands: BandedGraph) -> None:
            grey.enqueue_in_bands(inputs, bands, plan.grey, *size)
            plan.enqueue()

        whole, pixels = capture_graph(stream, from_host), size[0] * size[1]
        # Work that cannot be captured waits for the GPU midway, and so before the copy.
        is_suited = whole is not from_host and suits_bands(pixels)
        in_bands = BandedGraph(pixels, stream, from_bands) if is_suited else None
        return _Graphs(whole, capture_graph(stream, from_device), plan, in_bands)


class GpuPipeline(ABC, Generic[P]):
    """Subclasses call `__init__` with the context current.

    A batch is spread over `most_lanes`, so that the host stages one image while the GPU works on
    others. Lanes whose plans share memory take turns on `stream`; others have a stream each.
    """

    most_lanes: ClassVar[int]
    plans_share_memory: ClassVar[bool]

    def __init__(self, parameters: P, columns: Columns) -> None:
        self.stream = Stream()
        self._columns = columns
        self._lanes = [Lane(self.stream, parameters, columns)]
        self._uploads = Uploads.shared()
        self._staging = StagedBuffer(MOST_BYTES)
        self._awake = AwakeCore() if parameters.keep_awake else None

    @abstractmethod
    def plan(self, lane: Lane, width: int, height: int) -> Plan:
        """Allocate for one size. The plan must refer to neither the pipeline nor the lane."""

    @abstractmethod
    def pack_settings(self, parameters: P) -> bytes:
        """Lay out the live parameters as the kernels' `Settings`."""

    def run(self, image: Frame, mask: Frame | None, parameters: P) -> Rows:
        lane, size = self._lanes[0], (image.width, image.height)
        with gpu():
            if graph := lane.graphs(size, self.plan).in_bands:
                mask_view = mask.view_on(lane.stream, self._uploads) if mask else NO_IMAGE
                stage = partial(self._run_in_bands, graph, size, mask_view, parameters)
                if rows := image.stage_by(stage, self._uploads):
                    return rows
            self._start(lane, image, mask, parameters)
            return lane.results.rows(lane.stream)

    def run_again(self, image: NDArray[Any], parameters: P) -> Rows | None:
        """Between frames the caches go cold, so this makes as few calls as it can."""
        lane = self._lanes[0]
        if not lane.shortcut:
            return None
        shape, known, graph, view, settings = lane.shortcut
        if image.shape != shape or image.dtype is not _BYTE or parameters is not known:
            return None
        if not (pixels := pageable_bytes(image)):
            return None
        if self._awake:
            self._awake.follow_caller()
        results = lane.results
        _INPUTS.pack_into(lane.inputs.host_bytes, 0, view, NO_IMAGE, results.begin(), *settings)
        return graph.run(pixels, self._staging.host_bytes, results)

    def run_batch(self, views: Sequence[View], parameters: P) -> Generator[Rows, None, None]:
        """Yields each result as it ends, so that the caller's work overlaps the later ones.

        The context is current until it ends, so close it rather than leave that to the collector.
        """
        with gpu():
            while len(self._lanes) < min(len(views), self.most_lanes):
                stream = self.stream if self.plans_share_memory else Stream()
                self._lanes.append(Lane(stream, parameters, self._columns))
            for first in range(0, len(views), self.most_lanes):
                work = list(zip(self._lanes, views[first:], strict=False))
                try:
                    for lane, (image, mask) in work:
                        self._start(lane, image, mask, parameters, in_parallel=len(work) > 2)
                    for lane, _ in work:
                        yield lane.results.rows(lane.stream)
                except BaseException:  # no lane may be left reading its image
                    for lane, _ in work:
                        lane.stream.synchronize()
                    raise

    def _run_in_bands(
        self,
        graph: BandedGraph,
        size: tuple[int, int],
        mask: bytes,
        parameters: P,
        pixels: memoryview,
        slot: StagedBuffer,
    ) -> Rows | None:
        lane, shape = self._lanes[0], size[::-1]
        shortcut = lane.shortcut
        if not (shortcut and shortcut.graph is graph and shortcut.parameters is parameters):
            own = IMAGE_VIEW.pack(self._staging.host_address, size[0], 1, 1, 1, 0)
            settings = self._settings(size, parameters)
            shortcut = lane.shortcut = _Shortcut(shape, parameters, graph, own, settings)
        if self._awake:
            self._awake.follow_caller()
        view = IMAGE_VIEW.pack(slot.host_address, size[0], 1, 1, 1, 0)
        inputs = view, mask, lane.results.begin(), *shortcut.settings
        _INPUTS.pack_into(lane.inputs.host_bytes, 0, *inputs)
        return graph.run(pixels, slot.host_bytes, lane.results)

    def _start(
        self, lane: Lane, image: Frame, mask: Frame | None, parameters: P, in_parallel: bool = False
    ) -> None:
        size = image.width, image.height
        graphs, pinned = lane.graphs(size, self.plan), image.pinned_view(self._uploads, in_parallel)
        _INPUTS.pack_into(
            lane.inputs.host_bytes,
            0,
            pinned or image.view_on(lane.stream, self._uploads),
            mask.view_on(lane.stream, self._uploads) if mask else NO_IMAGE,
            lane.results.begin(),
            *self._settings(size, parameters),
        )
        (graphs.from_host if pinned else graphs.from_device)()
        if self._awake:
            self._awake.follow_caller()

    def _settings(self, size: tuple[int, int], parameters: P) -> tuple[int, bytes]:
        bin_limit = clahe_bin_limit(parameters.clahe_clip_limit, *size) if parameters.clahe else 0
        return bin_limit, self.pack_settings(parameters)
