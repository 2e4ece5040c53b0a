"""Grey conversion and CLAHE on the GPU."""

from pathlib import Path

import numpy as np

from trt_frontend.backend.cuda.bands import MARK_BYTES, PATIENCE_CYCLES, BandedGraph
from trt_frontend.backend.cuda.driver import Stream
from trt_frontend.backend.cuda.kernels import PIXEL_BLOCK, Kernels, pixel_grid
from trt_frontend.backend.cuda.memory import DeviceBuffer, StagedBuffer
from trt_frontend.imaging.grey import CLAHE_TILES, clahe_tile_size

SOURCE = Path(__file__).with_name("grey.cu")
DEFINES = {"TILES": CLAHE_TILES, "MARK_BYTES": MARK_BYTES, "PATIENCE_CYCLES": PATIENCE_CYCLES}

_FETCH_LAUNCH = (8,), (1024,)
_BAND_THREADS = 1024


class GreyStage:
    """`source` points to an `ImageView`; `bin_limit` to an int, or is None for no CLAHE."""

    def __init__(self, stream: Stream, source: np.uint64, bin_limit: np.uint64 | None) -> None:
        self._kernels = Kernels(SOURCE, stream, **DEFINES)
        self._source = source
        self._bin_limit = bin_limit
        self._tables = DeviceBuffer(CLAHE_TILES * CLAHE_TILES * 256)

    def enqueue(self, grey: DeviceBuffer, width: int, height: int) -> None:
        launch, grid = self._kernels.launch, pixel_grid(width, height)
        launch("to_grey", grid, PIXEL_BLOCK, self._source, grey, width, height)
        self._equalise(grey, width, height)

    def enqueue_from_host(
        self, inputs: StagedBuffer, grey: DeviceBuffer, width: int, height: int
    ) -> None:
        """Upload `inputs`, and the `Frame.pinned_view` that it begins with, in one kernel."""
        words = np.uint64(inputs.host_address), inputs, inputs.nbytes // 4
        self._kernels.launch("fetch_grey", *_FETCH_LAUNCH, *words, grey, width * height)
        self._equalise(grey, width, height)

    def enqueue_in_bands(
        self, inputs: StagedBuffer, bands: BandedGraph, grey: DeviceBuffer, width: int, height: int
    ) -> None:
        """Do the same for an image that `bands` copies only after the launch."""
        words = np.uint64(inputs.host_address), inputs, inputs.nbytes // 4
        grid = 1, bands.band_count
        image = grey, width * height, bands.band_bytes, bands.marks
        self._kernels.launch("fetch_bands", grid, (_BAND_THREADS,), *words, *image)
        self._equalise(grey, width, height)

    def _equalise(self, grey: DeviceBuffer, width: int, height: int) -> None:
        launch, grid = self._kernels.launch, pixel_grid(width, height)
        if self._bin_limit is not None:
            image = grey, width, height, np.array(clahe_tile_size(width, height), np.int32)
            tiles = CLAHE_TILES, CLAHE_TILES
            launch("clahe_tables", tiles, (256,), *image, self._bin_limit, self._tables)
            launch("clahe_apply", grid, PIXEL_BLOCK, *image, self._tables)
