"""Builds pyramids on the GPU, in memory that is used again once nobody holds them."""

import struct
import weakref
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from trt_frontend.backend.cuda.driver import Stream
from trt_frontend.backend.cuda.frames import IMAGE_VIEW, Frame, Uploads
from trt_frontend.backend.cuda.graphs import Graph
from trt_frontend.backend.cuda.kernels import PIXEL_BLOCK, Kernels, pixel_grid
from trt_frontend.backend.cuda.memory import DeviceBuffer, StagedBuffer
from trt_frontend.imaging.grey_cuda import GreyStage
from trt_frontend.tracking.flow.method import LEVELS

PYRAMID = struct.Struct(f"Q{4 * (LEVELS + 1)}i")
# Keyframes and anchors keep theirs, so a camera comes to need some twenty.
_PER_ALLOCATION = 12
_ALIGNMENT = 256


@dataclass(eq=False)
class Pyramid:
    """`key` is the address in `memory` of a `PYRAMID`, which its pixels follow."""

    key: int
    memory: DeviceBuffer


class PyramidBuilder:
    """For one image of this size at a time: wait for the stream before building the next."""

    def __init__(self, size: tuple[int, int], kernels: Kernels, stream: Stream) -> None:
        self.size = width, height = size
        levels, total = [], 0
        for _ in range(LEVELS):
            levels.append(np.array([total, width, height, 0], np.int32))
            total += width * height
            width, height = (width + 1) // 2, (height + 1) // 2
        self._levels = [*np.ravel(levels), total, *size, 0]
        self._stream, self._inputs = stream, StagedBuffer(IMAGE_VIEW.size + PYRAMID.size)
        self._grey = GreyStage(stream, self._inputs.at(0), None)
        self._nbytes = (2 + (total + size[0] * size[1]) // _ALIGNMENT) * _ALIGNMENT
        # Held here, since a graph does not keep its buffers alive.
        self._pixels, self._centred = pixels, centred = DeviceBuffer(total), DeviceBuffer(total)
        self._free: list[tuple[DeviceBuffer, int]] = []
        self._lent: dict[tuple[DeviceBuffer, int], weakref.ref[Pyramid]] = {}

        def enqueue(is_fetched: bool) -> None:
            if is_fetched:
                self._grey.enqueue_from_host(self._inputs, pixels, *size)
            else:
                self._inputs.upload(stream)
                self._grey.enqueue(pixels, *size)
            for larger, smaller in pairwise(levels):
                grid = pixel_grid(*smaller[1:3].tolist())
                kernels.launch("halve", grid, PIXEL_BLOCK, pixels, larger, smaller)
            launch = (*pixel_grid(*size), LEVELS), PIXEL_BLOCK
            between = np.frombuffer(PYRAMID.pack(centred.address, *self._levels), np.uint8)
            kernels.launch("remove_mean", *launch, pixels, between)
            kernels.launch(
                "even_contrast", *launch, centred, pixels, self._inputs.at(IMAGE_VIEW.size)
            )

        self._graphs = [Graph(stream, partial(enqueue, is_fetched)) for is_fetched in (False, True)]

    def build(self, image: Frame, uploads: Uploads) -> Pyramid:
        self._free = self._free or [place for place, user in self._lent.items() if not user()]
        if not self._free:
            memory = DeviceBuffer(_PER_ALLOCATION * self._nbytes)
            places = range(memory.address, memory.address + memory.nbytes, self._nbytes)
            self._free += [(memory, address) for address in places]
        pinned = image.pinned_view(uploads)
        view = pinned or image.view_on(self._stream, uploads)
        memory, address = place = self._free.pop()
        pyramid = Pyramid(address, memory)
        self._inputs.host.data[:] = view + PYRAMID.pack(address + _ALIGNMENT, *self._levels)
        self._graphs[bool(pinned)].launch(self._stream)
        self._lent[place] = weakref.ref(pyramid)
        return pyramid
