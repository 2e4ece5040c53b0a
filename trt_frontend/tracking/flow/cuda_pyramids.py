"""Builds pyramids on the GPU, in memory that is used again once nobody holds them."""

import struct
import weakref
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from trt_frontend.backend.cuda.driver import Stream
from trt_frontend.backend.cuda.frames import IMAGE_VIEW, Frame, Uploads
from trt_frontend.backend.cuda.jobs import Branch, Queue
from trt_frontend.backend.cuda.kernels import PIXEL_BLOCK, Kernels, pixel_grid
from trt_frontend.backend.cuda.memory import DeviceBuffer, StagedBuffer
from trt_frontend.imaging.grey_cuda import GreyStage
from trt_frontend.tracking.flow.method import LEVELS

PYRAMID = struct.Struct(f"Q{4 * (LEVELS + 1)}i")
CONTRAST_TILE, CONTRAST_THREADS = 32, 384
# Keyframes and anchors keep theirs, so a camera comes to need some twenty.
_PER_ALLOCATION = 12
_ALIGNMENT = 256


@dataclass(eq=False)
class Pyramid:
    """`key` is the address in `memory` of a `PYRAMID`, which its pixels follow."""

    key: int
    memory: DeviceBuffer


class PyramidBuilder:
    """For one image of this size at a time: wait for the queue before building the next."""

    def __init__(self, size: tuple[int, int], kernels: Kernels) -> None:
        self.size = width, height = size
        levels, total = [], 0
        for _ in range(LEVELS):
            levels.append(np.array([total, width, height, 0], np.int32))
            total += width * height
            width, height = (width + 1) // 2, (height + 1) // 2
        self._levels = [*np.ravel(levels), total, *size, 0]
        self._inputs = inputs = StagedBuffer(IMAGE_VIEW.size + PYRAMID.size)
        stream = Stream()
        grey, kernels = GreyStage(stream, inputs.at(0), None), kernels.on(stream)
        self._nbytes = (2 + (total + size[0] * size[1]) // _ALIGNMENT) * _ALIGNMENT
        pixels = DeviceBuffer(total)
        self._free: list[tuple[DeviceBuffer, int]] = []
        self._lent: dict[tuple[DeviceBuffer, int], weakref.ref[Pyramid]] = {}

        def enqueue(is_fetched: bool) -> None:
            if is_fetched:
                grey.enqueue_from_host(inputs, pixels, *size)
            else:
                inputs.upload(stream)
                grey.enqueue(pixels, *size)
            for larger, smaller in pairwise(levels):
                grid = pixel_grid(*smaller[1:3].tolist())
                kernels.launch("halve", grid, PIXEL_BLOCK, pixels, larger, smaller)
            tiles = *(-(-side // CONTRAST_TILE) for side in size), LEVELS
            made = inputs.at(IMAGE_VIEW.size)
            kernels.launch("even_contrast", tiles, (CONTRAST_THREADS,), pixels, made)

        self._branches = [Branch(stream, partial(enqueue, each)) for each in (False, True)]

    def build(self, image: Frame, uploads: Uploads, queue: Queue) -> Pyramid:
        self._free = self._free or [place for place, user in self._lent.items() if not user()]
        if not self._free:
            memory = DeviceBuffer(_PER_ALLOCATION * self._nbytes)
            places = range(memory.address, memory.address + memory.nbytes, self._nbytes)
            self._free += [(memory, address) for address in places]
        pinned = image.pinned_view(uploads)
        view = pinned or image.view_on(queue.stream, uploads)
        memory, address = place = self._free.pop()
        pyramid = Pyramid(address, memory)
        self._inputs.host.data[:] = view + PYRAMID.pack(address + _ALIGNMENT, *self._levels)
        queue.branches.append(self._branches[bool(pinned)])
        self._lent[place] = weakref.ref(pyramid)
        return pyramid
