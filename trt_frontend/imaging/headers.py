"""The size that an image file states, read before anything is decoded.

OpenCV cannot be asked for it, and its own limit lets a file of 100 kB fill 3 GB.
"""

import re
import struct

_JPEG_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PNM = re.compile(rb"P[1-6](?:\s|#[^\r\n]*[\r\n])+(\d{1,10})\s(?:\s|#[^\r\n]*[\r\n])*(\d{1,10})\s")
_PNM_HEADER_BYTES = 1 << 16
_TIFF_WIDTH, _TIFF_HEIGHT = 256, 257
_TIFF_INTEGERS = {3: "H", 4: "I", 16: "Q"}


def stated_size(data: memoryview) -> tuple[int, int] | None:
    """Width and height; None unless `data` starts as a JPEG, PNG, BMP, PNM, TIFF or WebP does."""
    head = bytes(data[:16])
    try:
        if head.startswith(b"\xff\xd8"):
            return _jpeg(data)
        if head.startswith(b"\x89PNG") and head.endswith(b"IHDR"):
            return _png(data)
        if head.startswith(b"BM"):
            # The oldest header has 12 bytes. A negative height means rows from the top.
            return _pair("<HH" if head[14:] == b"\x0c\0" else "<ii", data, 18)
        if head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
            return _tiff(data)
        if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
            return _webp(data)
    except (struct.error, LookupError, OverflowError):
        return None
    found = _PNM.match(data[:_PNM_HEADER_BYTES])
    return (int(found[1]), int(found[2])) if found else None


def _pair(layout: str, data: memoryview, offset: int) -> tuple[int, int]:
    first, second = struct.unpack_from(layout, data, offset)
    return abs(first), abs(second)


def _png(data: memoryview) -> tuple[int, int] | None:
    # OpenCV 4.11 allocates what each chunk says it holds, up to 4 GB, before it finds out.
    position, kind, has_pixels = 8, b"", False
    while not (has_pixels and kind == b"IEND") and position < len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        position += 12 + length
        has_pixels |= kind == b"IDAT"
    return _pair(">II", data, 16) if position <= len(data) else None


def _jpeg(data: memoryview) -> tuple[int, int] | None:
    position = 2
    # By segments, since one of them may hold a thumbnail. As in libjpeg, stray bytes are skipped.
    while found := _JPEG_MARKER.search(data, position):
        if found[1][0] in _JPEG_FRAMES:
            return _pair(">HH", data, found.end() + 3)[::-1]
        position = found.end() + max(struct.unpack_from(">H", data, found.end())[0], 2)
    return None


def _tiff(data: memoryview) -> tuple[int, int]:
    order = "<" if data[0] == ord("I") else ">"
    is_big = ord("+") in data[2:4]
    offset, count, entry = (
        struct.Struct(order + layout)
        for layout in (("8xQ", "Q", "HH8x8s") if is_big else ("4xI", "H", "HH4x4s"))
    )
    (start,) = offset.unpack_from(data)
    entries = data[start + count.size :][: count.unpack_from(data, start)[0] * entry.size]
    sizes: dict[int, int] = {}
    for tag, kind, value in entry.iter_unpack(entries):
        if tag in (_TIFF_WIDTH, _TIFF_HEIGHT):
            sizes.setdefault(tag, struct.unpack_from(order + _TIFF_INTEGERS[kind], value)[0])
    return sizes[_TIFF_WIDTH], sizes[_TIFF_HEIGHT]


def _webp(data: memoryview) -> tuple[int, int] | None:
    kind = bytes(data[12:16])
    if kind == b"VP8 ":
        width, height = _pair("<HH", data, 26)
        return width & 0x3FFF, height & 0x3FFF
    if kind not in (b"VP8L", b"VP8X"):
        return None
    start, bits = (21, 14) if kind == b"VP8L" else (24, 24)
    rest, width = divmod(int.from_bytes(data[start : start + 6], "little"), 1 << bits)
    return width + 1, rest % (1 << bits) + 1
