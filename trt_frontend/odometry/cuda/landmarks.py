"""The window's landmarks on the device, where they stay from one keyframe to the next."""

import struct

from trt_frontend.backend.cuda.driver import Stream
from trt_frontend.backend.cuda.jobs import Arena
from trt_frontend.odometry.window.landmarks import Landmarks

LANDMARKS = struct.Struct("8Q3qd")


class HeldLandmarks:
    """Holds one set at a time. Use it with the context current."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._arena = stream, Arena()
        self._landmarks: Landmarks | None = None
        self._header = b""

    def header(self, landmarks: Landmarks) -> bytes:
        """Return their `LANDMARKS`, for later work on the stream."""
        if landmarks is not self._landmarks:
            self._header = self._arena.lay_out(self._fill, landmarks)
            self._arena.upload(self._stream)
            self._landmarks = landmarks
        return self._header

    def _fill(self, own: Landmarks) -> bytes:
        arrays = own.index, own.frames, own.parameters, own.information, own.corrections
        addresses, held = [*map(self._arena.put, (*arrays, own.has_depth))], own.on_device
        more = (0, 0, 0, 0)
        if held:
            more = held.memory.address, self._arena.put(held.places), len(held.places), held.stride
        return LANDMARKS.pack(*addresses, *more, len(own.index), own.median_inverse_range)
