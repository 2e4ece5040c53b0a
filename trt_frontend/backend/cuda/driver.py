"""The CUDA driver behind one checked call, and the package's one context, streams and events."""

import ctypes
import functools
import logging
from collections.abc import Callable
from typing import Any

from trt_frontend.backend.cuda.lifetime import when_freed
from trt_frontend.errors import CudaError, DeviceError

_OUT_OF_MEMORY, _CAPTURE_STATUSES = 2, range(900, 909)  # of CUresult
_MAKE_ROOM = "; see who holds the GPU's memory with `nvidia-smi`, or lower `max_image_size`"

TURING = 75
"""The oldest architecture that the kernels, and TensorRT 11, are for."""
HOPPER = 90

_log = logging.getLogger(__name__)


class OutOfMemoryError(CudaError):
    """The GPU is full for the moment."""


class CaptureError(CudaError):
    """A call is not allowed during a graph capture, or the capture is void."""


class MissingLibraryError(DeviceError):
    """Its one argument names the library. The message adds how to install it."""

    def __str__(self) -> str:
        return f"{self.args[0]}: run `make install`, or install this package with its `gpu` extra"


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether this error, or one that caused it, says that the GPU is full."""
    while error is not None and not isinstance(error, OutOfMemoryError):
        error = error.__cause__
    return error is not None


@functools.cache
def bindings() -> Any:
    """Return the `cuda.bindings.driver` module."""
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise MissingLibraryError("cuda-bindings is not installed") from error
    return driver


@functools.cache
def _function(name: str) -> Any:
    return getattr(bindings(), name)


def call(name: str, *arguments: Any) -> Any:
    """Call the driver, raise CudaError on failure, and return the call's result or results."""
    answer = _function(name)(*arguments)
    if answer[0]:
        raise _failure(name, answer[0])
    return answer[1] if len(answer) == 2 else answer[1:]


def _failure(name: str, status: Any) -> CudaError:
    _, text = bindings().cuGetErrorString(status)
    message = f"{name} failed with {status.name}: {(text or b'').decode()}"
    if int(status) == _OUT_OF_MEMORY:
        return OutOfMemoryError(message + _MAKE_ROOM)
    return (CaptureError if int(status) in _CAPTURE_STATUSES else CudaError)(message)


class Gpu:
    """The first visible GPU's primary context, which CuPy, PyTorch and TensorRT share.

    `with gpu:` makes it current on the calling thread, and restores the caller's own afterwards.
    """

    is_lost = False
    """Set by `probe`."""

    def __init__(self) -> None:
        try:
            ctypes.CDLL("libcuda.so.1")  # first, since without it no package would help
        except OSError as error:
            raise DeviceError("no NVIDIA driver is installed (libcuda.so.1 is missing)") from error
        try:
            call("cuInit", 0)
        except (CudaError, RuntimeError) as error:
            raise DeviceError(f"no usable NVIDIA GPU ({error}); check `nvidia-smi`") from error
        device = call("cuDeviceGet", 0)
        attribute = bindings().CUdevice_attribute
        query = functools.partial(call, "cuDeviceGetAttribute")
        major = query(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
        minor = query(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
        self.architecture: int = major * 10 + minor
        self.sm_count: int = query(attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device)
        self.name: str = call("cuDeviceGetName", 256, device).split(b"\0")[0].decode()
        self.cuda_major: int = call("cuDriverGetVersion") // 1000
        self.context = call("cuDevicePrimaryCtxRetain", device)

    def __enter__(self) -> "Gpu":
        call("cuCtxPushCurrent", self.context)
        return self

    def __exit__(self, *exception: object) -> None:
        call("cuCtxPopCurrent")

    def probe(self) -> None:
        """Find out whether the GPU still answers."""
        try:
            with self:
                # A stream of its own: waiting for the whole context would void a graph capture.
                stream, event = Stream(), Event()
                event.record(stream.handle)
                stream.synchronize()
        except CudaError as failure:
            self.is_lost = not (is_out_of_memory(failure) or isinstance(failure, CaptureError))


@functools.cache
def gpu() -> Gpu:
    """Return the GPU, or raise DeviceError saying why there is none."""
    return Gpu()


def require_turing(device: Gpu) -> None:
    if device.architecture < TURING:
        raise DeviceError(
            f"the {device.name} (sm_{device.architecture}) is too old: Turing (sm_{TURING}, such "
            "as a GTX 16, an RTX 20 or a T4) or newer is needed"
        )


def pointer_attributes(address: int, *names: str) -> list[int]:
    """Unlike `cuPointerGetAttribute`, this answers zeros for ordinary memory, rather than fail."""
    return list(map(int, call("cuPointerGetAttributes", len(names), _attributes(names), address)))


@functools.cache
def _attributes(names: tuple[str, ...]) -> list[Any]:
    known = bindings().CUpointer_attribute
    return [getattr(known, f"CU_POINTER_ATTRIBUTE_{name}") for name in names]


def free_bytes() -> int:
    with gpu():
        return int(call("cuMemGetInfo")[0])


def release_with(owner: object, release: Callable[..., object], *arguments: Any) -> None:
    """Call `release(*arguments)` inside the context once `owner` is dropped, on any thread."""

    def run() -> None:
        if gpu().is_lost:
            # Nothing can be freed any more, and TensorRT's destructors might abort in trying.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(release))
            return
        try:
            with gpu():
                release(*arguments)
        except CudaError as error:
            _log.warning("could not release a GPU resource: %s", error)

    when_freed(owner, run)


class Stream:
    """Create and use streams and events with the context current."""

    def __init__(self) -> None:
        self.handle = call("cuStreamCreate", int(bindings().CUstream_flags.CU_STREAM_NON_BLOCKING))
        release_with(self, call, "cuStreamDestroy", self.handle)

    def synchronize(self) -> None:
        call("cuStreamSynchronize", self.handle)

    def wait_for(self, event: "Event") -> None:
        call("cuStreamWaitEvent", self.handle, event.handle, 0)

    def wait_for_stream(self, handle: Any) -> None:
        """Wait for what is pending on another stream now."""
        self._other_work.record(handle)
        self.wait_for(self._other_work)

    @functools.cached_property
    def _other_work(self) -> "Event":
        return Event()


class Event:
    def __init__(self) -> None:
        self.handle = call("cuEventCreate", int(bindings().CUevent_flags.CU_EVENT_DISABLE_TIMING))
        release_with(self, call, "cuEventDestroy", self.handle)

    def record(self, stream_handle: Any) -> None:
        call("cuEventRecord", self.handle, stream_handle)
