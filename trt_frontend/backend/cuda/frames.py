"""Images on their way to the GPU. However many pipelines read a Frame, it is uploaded once."""

from __future__ import annotations

import functools
import struct
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Event, Stream, bindings, call, gpu, pointer_attributes
from trt_frontend.backend.cuda.memory import StagedBuffer
from trt_frontend.errors import ImageError

MAX_SIDE = 32767
MAX_PIXELS = 1 << 26
IMAGE_VIEW = struct.Struct("Qqqqii")
"""`ImageView` in image.cuh: address, three strides, channels, padding."""
NO_IMAGE = bytes(IMAGE_VIEW.size)

Result = TypeVar("Result")

_KEPT_SLOTS = 64
_LARGE_BYTES = 1 << 19
"""From this size on, a copy gains more from several threads than waking them costs."""
_FETCHED_BYTES = 1 << 20
_FETCH_ALIGNMENT = 16
_LEGACY_DEFAULT_STREAM = 1


class DeviceArray:
    """Another library's HxW or HxWxC GPU array. It spans `nbytes` from the address `lowest`."""

    def __init__(self, owner: Any, role: str) -> None:
        interface = owner.__cuda_array_interface__
        self._owner = owner
        self._role = role
        # PyTorch and PyCUDA name no stream, though their work may be pending on the default one.
        self._producer = interface.get("stream") or _LEGACY_DEFAULT_STREAM
        self.shape: tuple[int, ...] = tuple(map(int, interface["shape"]))
        self.dtype = np.dtype(interface["typestr"])
        self.address = int(interface["data"][0])
        height, width, channels = (*self.shape, 1, 1, 1)[:3]
        strides = interface.get("strides") or (width * channels, channels)
        self.strides: tuple[int, ...] = (*map(int, strides), 1, 1)[:3]
        extents = zip((height, width, channels), self.strides, strict=True)
        reach = [(size - 1) * stride for size, stride in extents]
        self.lowest = self.address + sum(min(step, 0) for step in reach)
        self.nbytes = sum(map(abs, reach)) + 1

    def order_before(self, stream: Stream) -> bool:
        """Make `stream` wait for the array's producer. Return whether kernels can read it in place.

        They cannot when it belongs to another context, such as `pycuda.autoinit`'s.
        """
        names = "CONTEXT", "DEVICE_ORDINAL", "RANGE_START_ADDR", "RANGE_SIZE"
        context, device, start, size = pointer_attributes(self.lowest, *names)
        if not size:
            raise ImageError(f"the {self._role} does not point to live GPU memory")
        if self.lowest + self.nbytes > start + size:
            raise ImageError(f"the {self._role}'s shape and strides reach beyond its allocation")
        if device != 0:
            raise ImageError(
                f"the {self._role} is on GPU {device}, and this package uses the first visible "
                "one: choose it with CUDA_VISIBLE_DEVICES"
            )
        if context not in (0, int(gpu().context)):
            call("cuCtxPushCurrent", context)
            try:
                call("cuStreamSynchronize", self._producer)
            finally:
                call("cuCtxPopCurrent")
            return False
        stream.wait_for_stream(self._producer)
        return True


class _Slot(StagedBuffer):
    def __init__(self, nbytes: int) -> None:
        super().__init__(nbytes)
        self.filled = Event()
        self._shaped: NDArray[Any] = self.host

    def fill(self, image: NDArray[Any], stream: Stream) -> None:
        if image.nbytes >= _LARGE_BYTES and pinned_address(image):
            call("cuMemcpyHtoDAsync", self.address, image.ctypes.data, self.nbytes, stream.handle)
        else:
            self.stage(image, in_parallel=image.nbytes >= _LARGE_BYTES)
            self.upload(stream)

    def stage(self, image: NDArray[Any], in_parallel: bool) -> None:
        if self._shaped.shape != image.shape:
            self._shaped = self.host.reshape(image.shape)
        if in_parallel and image.dtype.char == "B" and image.flags.c_contiguous:
            # One core copies far more slowly than the bus does. OpenCV has no parallel copy, but
            # it thresholds in parallel, and this threshold changes nothing.
            cv2.threshold(image, 0, 0, cv2.THRESH_TOZERO, self._shaped)
        else:
            self._shaped[...] = image


def pinned_address(image: NDArray[Any]) -> int:
    """Return where kernels can read a dense array in pinned memory, or 0 for any other."""
    if image.base is None or not image.flags.c_contiguous:  # NumPy's own memory is not pinned
        return 0
    kind, address = pointer_attributes(image.ctypes.data, "MEMORY_TYPE", "DEVICE_POINTER")
    return address if kind == bindings().CUmemorytype.CU_MEMORYTYPE_HOST else 0


def pageable_bytes(image: NDArray[Any]) -> memoryview | None:
    """Return those of a dense array in ordinary memory, or None for any other."""
    pixels = image.data
    if not pixels.c_contiguous:
        return None
    # A message's are read-only, and asking the driver takes longer than a needless copy would.
    if image.base is not None and not pixels.readonly:
        with gpu():
            if pinned_address(image):
                return None
    return pixels.cast("B")


def _references_when_unused() -> int:
    """As `Uploads.lend` counts them, which depends on Python's version."""
    for slot in deque([object()]):
        return sys.getrefcount(slot)
    return 0


_UNUSED = _references_when_unused()


class Uploads:
    """The process's pool of upload slots. It lasts as long as a pipeline holds it."""

    _lock = threading.Lock()
    _shared: weakref.ref[Uploads] | None = None

    def __init__(self) -> None:
        self.count = 0
        self._slots: deque[_Slot] = deque(maxlen=_KEPT_SLOTS)

    @classmethod
    def shared(cls) -> Uploads:
        with cls._lock:
            uploads = (cls._shared and cls._shared()) or cls()
            cls._shared = weakref.ref(uploads)
            return uploads

    def lend(self, nbytes: int) -> _Slot:
        """Return a slot, which is lent again once nothing else refers to it."""
        with self._lock:
            self.count += 1
            for slot in self._slots:
                if slot.nbytes == nbytes and sys.getrefcount(slot) <= _UNUSED:
                    return slot
            self._slots.appendleft(slot := _Slot(nbytes))
            return slot


class Frame:
    """A grey, BGR or BGRA image of bytes, in host memory or (`__cuda_array_interface__`) on a GPU.

    Pass one Frame to several extractors to share its upload. Its pixels must not change meanwhile.
    """

    _slot: _Slot | None = None
    _view, _is_staged_only = NO_IMAGE, False

    def __init__(self, image: Any, role: str = "image") -> None:
        self._role = role
        self._source: NDArray[Any] | DeviceArray
        if isinstance(image, np.ndarray):
            self._source = image
        elif hasattr(image, "__cuda_array_interface__"):
            self._source = DeviceArray(image, role)
        else:
            hint = " (cv2.imread returns None for a file it cannot read)" if image is None else ""
            raise ImageError(
                f"the {role} must be a NumPy array or have __cuda_array_interface__, "
                f"not {type(image).__name__}{hint}"
            )
        self.height, self.width, self.channels = _sides(
            self._source.shape, self._source.dtype, role
        )
        self._lock = threading.Lock()

    @property
    def pixels(self) -> NDArray[Any]:
        """The host array: HxW, or HxWxC for colour."""
        if isinstance(self._source, DeviceArray):
            raise ImageError(
                f"the {self._role} is on the GPU but this work runs on the CPU: "
                'use device="cuda", or pass a NumPy array'
            )
        return self._source.reshape(self.height, self.width) if self.channels == 1 else self._source

    def view_on(self, stream: Stream, uploads: Uploads) -> bytes:
        """Return the `ImageView` that later work on `stream` may read, while this Frame lives."""
        source = self._source
        if isinstance(source, DeviceArray) and source.order_before(stream):
            return IMAGE_VIEW.pack(source.address, *source.strides, self.channels, 0)
        with self._lock:
            if slot := self._slot:
                if self._is_staged_only:
                    slot.upload(stream)
                    slot.filled.record(stream.handle)
                    self._view = IMAGE_VIEW.pack(slot.address, self.width, 1, 1, 1, 0)
                    self._is_staged_only = False
                stream.wait_for(slot.filled)
                return self._view
            slot = uploads.lend(source.nbytes)
            if isinstance(source, DeviceArray):
                call("cuMemcpyAsync", slot.address, source.lowest, source.nbytes, stream.handle)
                address, strides = slot.address + source.address - source.lowest, source.strides
            else:
                slot.fill(self.pixels, stream)
                address, strides = slot.address, (self.width * self.channels, self.channels, 1)
            slot.filled.record(stream.handle)
            self._view = IMAGE_VIEW.pack(address, *strides, self.channels, 0)
            self._slot = slot
            return self._view

    def pinned_view(self, uploads: Uploads, in_parallel: bool = False) -> bytes | None:
        """Return the `ImageView` of a small grey image in pinned memory: dense, and aligned to 16.

        A kernel fetches that sooner than a copy would arrive. None means: use `view_on`.
        `in_parallel` says that more images follow at once, so that threads are worth waking.
        """
        source = self._source
        if self.channels > 1 or isinstance(source, DeviceArray) or source.size > _FETCHED_BYTES:
            return None
        with self._lock:
            if self._slot:
                return self._view if self._is_staged_only else None
            if (address := pinned_address(source)) and address % _FETCH_ALIGNMENT == 0:
                return IMAGE_VIEW.pack(address, self.width, 1, 1, 1, 0)
            slot = uploads.lend(source.size)
            slot.stage(source, in_parallel or source.size >= _LARGE_BYTES)
            self._view = IMAGE_VIEW.pack(slot.host_address, self.width, 1, 1, 1, 0)
            self._slot, self._is_staged_only = slot, True
            return self._view

    def stage_by(
        self, stage: Callable[[memoryview, StagedBuffer], Result], uploads: Uploads
    ) -> Result | None:
        """Have `stage` copy a grey image's `pageable_bytes` into the twin of its `pinned_view`.

        Return None, having done nothing, for any other image, and for one that was copied before.
        """
        source = self._source
        if self.channels > 1 or isinstance(source, DeviceArray):
            return None
        with self._lock:
            if self._slot or not (pixels := pageable_bytes(source)):
                return None
            slot = uploads.lend(source.size)
            result = stage(pixels, slot)
            self._view = IMAGE_VIEW.pack(slot.host_address, self.width, 1, 1, 1, 0)
            self._slot, self._is_staged_only = slot, True
        return result


@functools.lru_cache(maxsize=64)
def _sides(shape: tuple[int, ...], dtype: np.dtype[Any], role: str) -> tuple[int, int, int]:
    """Return the height, the width and the channels of an image that is acceptable."""
    if dtype != np.uint8 and not (role == "mask" and dtype == np.bool_):
        raise ImageError(f"the {role} must be uint8, not {dtype}: convert it to 0..255 first")
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)) or 0 in shape:
        raise ImageError(
            f"the {role} must be HxW grey, HxWx3 BGR or HxWx4 BGRA, and not empty; "
            f"its shape is {shape}"
        )
    height, width, channels = (*shape, 1)[:3]
    if max(shape) > MAX_SIDE or height * width > MAX_PIXELS:
        raise ImageError(
            f"the {role} is {width}x{height}; the limits are {MAX_SIDE} a side "
            f"and {MAX_PIXELS} pixels"
        )
    return height, width, channels


def as_frame(image: Any) -> Frame:
    return image if isinstance(image, Frame) else Frame(image)


def as_frames(images: Iterable[Any]) -> list[Frame]:
    """Refuse a lone colour image, whose rows would pass for narrow grey ones."""
    shape = getattr(images, "shape", ())
    if isinstance(images, Frame) or shape[2:] in ((1,), (3,), (4,)):
        raise ImageError("a batch is a list of images, and this is one image: pass [image]")
    return list(map(as_frame, images))
