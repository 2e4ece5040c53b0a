"""The messages of every frame, as CDR bytes: rclpy's conversions take longer than the GPU.

In CDR, a number is aligned to its size, and a string or an array follows its 32-bit length.
Needs no ROS, so that bags get the same bytes as topics.
"""

from __future__ import annotations

import functools
import io
import struct
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import ImageError
from trt_frontend.results import Features, Tracks
from trt_frontend.ros.messages.feature_rows import field_layouts, fill_rows, row_type_of, rows_of

LITTLE_ENDIAN_CDR = b"\0\1\0\0"
_STAMP = struct.Struct("<4siI")
_ONE, _TWO, _THREE = (struct.Struct(f"<{count}I") for count in (1, 2, 3))
_FLAG_AND_TWO = struct.Struct("<?3x2I")


class WireImage(NamedTuple):
    """The fields of a `sensor_msgs/Image`. `data` is a view of what was received."""

    stamp_ns: int
    frame_id: str
    height: int
    width: int
    encoding: str
    is_bigendian: bool
    step: int
    data: Any


def read_header(content: bytes) -> tuple[str, int, str, int]:
    """Return the byte order for `struct`, the stamp, the frame, and where the header ends."""
    order = "<" if content[:2] == LITTLE_ENDIAN_CDR[:2] else ">"
    seconds, nanoseconds = struct.unpack_from(order + "4xiI", content)
    return order, seconds * 10**9 + nanoseconds, *_read_string(content, order, _STAMP.size)


def read_image(content: bytes) -> WireImage:
    try:
        order, stamp_ns, frame_id, at = read_header(content)
        height, width = struct.unpack_from(order + "2I", content, at := _aligned(at))
        encoding, at = _read_string(content, order, at + _TWO.size)
        is_bigendian = bool(content[at])
        step, length = struct.unpack_from(order + "2I", content, at := _aligned(at + 1))
    except (struct.error, IndexError) as error:
        raise ImageError(f"an image message of {len(content)} bytes is cut short") from error
    data = memoryview(content)[at + _TWO.size : at + _TWO.size + length]
    return WireImage(stamp_ns, frame_id, height, width, encoding, is_bigendian, step, data)


def without_stamp(content: bytes) -> bytes:
    """Return what follows the stamp in a message that begins with a header."""
    return content[_STAMP.size :]


def features_to_bytes(
    features: Features, stamp_ns: int, frame_id: str, rays: NDArray[np.float32] | None
) -> bytes:
    """The rows are written straight into the message, since they may take a megabyte."""
    dtype, count = row_type_of(features), len(features)
    head = _cloud_head(dtype, count, stamp_ns, frame_id)
    # Unlike a bytearray, this becomes `bytes` with no copy, once no array looks into it.
    message = io.BytesIO(head.ljust(len(head) + count * dtype.itemsize + 1, b"\0"))
    fill_rows(np.ndarray(count, dtype, message.getbuffer(), len(head)), features, rays)
    message.getbuffer()[-1] = rays is not None and not np.count_nonzero(np.isnan(rays))
    return message.getvalue()


def tracks_to_bytes(tracks: Tracks, stamp_ns: int, frame_id: str) -> bytes:
    rows = rows_of(tracks.features, tracks.points, tracked=True)
    rows["id"], rows["age"] = tracks.ids, tracks.ages
    return cloud_to_bytes(rows, stamp_ns, frame_id, not np.isnan(tracks.points).any())


def cloud_to_bytes(rows: NDArray[Any], stamp_ns: int, frame_id: str, is_dense: bool) -> bytes:
    """Serialise an array of records as a `sensor_msgs/PointCloud2`."""
    head = _cloud_head(rows.dtype, len(rows), stamp_ns, frame_id)
    return b"".join((head, rows.view(np.uint8).data, bytes([is_dense])))


def _cloud_head(dtype: np.dtype[Any], count: int, stamp_ns: int, frame_id: str) -> bytes:
    """All that comes before the rows. Only `is_dense` follows them."""
    stamp = _STAMP.pack(LITTLE_ENDIAN_CDR, *divmod(stamp_ns, 10**9))
    return stamp + _after_stamp(dtype, count, frame_id)


@functools.lru_cache(maxsize=16)
def _after_stamp(dtype: np.dtype[Any], count: int, frame_id: str) -> bytes:
    nbytes = count * dtype.itemsize
    return b"".join(
        (
            padded_string(frame_id),
            _TWO.pack(1, count),
            _described(dtype),
            _FLAG_AND_TWO.pack(sys.byteorder == "big", dtype.itemsize, nbytes),
            _ONE.pack(nbytes),
        )
    )


@functools.lru_cache(maxsize=16)
def _described(dtype: np.dtype[Any]) -> bytes:
    fields = field_layouts(dtype)
    return _ONE.pack(len(fields)) + b"".join(
        # The datatype is one byte and three of padding.
        padded_string(each["name"]) + _THREE.pack(each["offset"], each["datatype"], each["count"])
        for each in fields
    )


def padded_string(text: str) -> bytes:
    encoded = text.encode() + b"\0"
    return _ONE.pack(len(encoded)) + encoded.ljust(_aligned(len(encoded)), b"\0")


def _read_string(content: bytes, order: str, at: int) -> tuple[str, int]:
    end = at + _ONE.size + struct.unpack_from(order + "I", content, at)[0]
    return content[at + _ONE.size : end].partition(b"\0")[0].decode(errors="replace"), end


def _aligned(at: int) -> int:
    return at + -at % _ONE.size
