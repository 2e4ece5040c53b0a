"""Tell a fatal CUDA error from a passing one."""

from trt_frontend.backend.driver import gpu
from trt_frontend.backend.streams import Event, Stream
from trt_frontend.errors import CudaError, DeviceError, EngineError, FrontendError

_PASSING = "OUT_OF_MEMORY", "CAPTURE"


def is_fatal(error: Exception) -> bool:
    """Whether `error` came from a GPU that this process can never use again.

    After an illegal access, a time-out or a hardware fault, every call fails until the process
    ends. TensorRT hides the status, so this tries the GPU rather than read the error.
    """
    is_unrelated = isinstance(error, FrontendError) and not isinstance(
        error, DeviceError | EngineError
    )
    if is_unrelated or not gpu.cache_info().currsize:
        return False
    device = gpu()
    if not device.is_lost:
        try:
            with device:
                # A stream of its own: waiting for the whole context would void a graph capture.
                stream, event = Stream(), Event()
                event.record(stream.handle)
                stream.synchronize()
        except CudaError as failure:
            device.is_lost = not any(status in str(failure) for status in _PASSING)
    return device.is_lost
