"""`Camera.rays` for an extractor's keypoints, on the GPU."""

import struct
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Stream, gpu
from trt_frontend.backend.cuda.graphs import Graph
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.backend.cuda.memory import DeviceBuffer, StagedBuffer
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.lenses.ray_table import RayTable

_THREADS = 256
_HEADER = struct.Struct("ii")

SOURCE = Path(__file__).with_name("rays.cu")
DEFINES = {"THREADS": _THREADS}


class CudaRays:
    """Gives the bytes of `Camera.rays`, for one camera at a time and up to `capacity` keypoints.

    Between frames the processor's caches go cold, and NumPy's thirty small calls then take about
    as long as the extraction.
    """

    def __init__(self, capacity: int) -> None:
        self._blocks = -(-capacity // _THREADS)
        places = self._blocks * _THREADS
        with gpu():
            self._stream = Stream()
            self._kernels = Kernels(SOURCE, self._stream, **DEFINES)
            self._buffers = [StagedBuffer(size) for size in (_HEADER.size, 8 * places, 12 * places)]
        header, keypoints, rays = (each.host for each in self._buffers)
        self._header = header.data
        self._keypoints = keypoints.view(np.float32).reshape(places, 2)
        self._rays = rays.view(np.float32).reshape(places, 3)
        self._table: RayTable | None = None

    def __call__(self, camera: Camera, keypoints: NDArray[np.float32]) -> NDArray[np.float32]:
        if (table := camera.ray_table) is None:
            return camera.rays(keypoints)
        count = len(keypoints)
        self._keypoints[:count] = keypoints
        _HEADER.pack_into(self._header, 0, count, False)
        with gpu():
            if table is not self._table:
                self._load(table)
            self._graph.launch(self._stream)
            self._stream.synchronize()
        rays: NDArray[np.float32] = self._rays[:count].copy()
        _, is_incomplete = _HEADER.unpack(self._header)
        if is_incomplete:
            unknown = np.isnan(rays[:, 0])
            rays[unknown] = camera.rays(keypoints[unknown])
        return rays

    def _load(self, table: RayTable) -> None:
        factors = DeviceBuffer.holding(table.factors, self._stream)
        header, keypoints, rays = (np.uint64(each.host_address) for each in self._buffers)
        rows, columns = table.factors.shape[:2]
        arguments = header, keypoints, factors, columns, rows, table.scale, table.origin, rays
        launch = partial(self._kernels.launch, "look_up_rays", (self._blocks,), (_THREADS,))
        self._graph = Graph(self._stream, lambda: launch(*arguments))
        self._table, self._factors = table, factors
