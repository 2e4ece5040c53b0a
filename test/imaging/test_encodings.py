import array

import cv2
import numpy as np
import pytest

from trt_frontend.errors import ImageError
from trt_frontend.imaging.encodings import decode_compressed, decode_raw

BGR = np.random.RandomState(0).randint(0, 256, (6, 10, 3)).astype(np.uint8)
GREY = BGR[..., 0].copy()
OPAQUE = np.full((6, 10), 255, np.uint8)
FAMILIES = {
    "mono": (GREY, GREY),
    "bgr": (BGR, BGR),
    "rgb": (BGR[..., ::-1], BGR),
    "bgra": (np.dstack([BGR, OPAQUE]), BGR),
    "rgba": (np.dstack([BGR[..., ::-1], OPAQUE]), BGR),
}


def decode(samples, encoding, padding=0, height=6):
    rows = [row.tobytes() + b"\xff" * padding for row in samples]
    big = samples.dtype.byteorder == ">"
    return decode_raw(b"".join(rows), 10, height, len(rows[0]), encoding, big)


def mosaic(pattern):
    cell = [{"r": 200, "g": 100, "b": 30}[colour] for colour in pattern]
    return np.tile(np.array(cell, np.uint8).reshape(2, 2), (3, 5))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("padding", [0, 3])
def test_every_channel_order_depth_and_byte_order_gives_the_clean_image(family, padding):
    samples, clean = FAMILIES[family]
    wide = samples.astype(np.uint16) * 256 + 77
    for stored, bits in (samples, 8), (wide, 16), (wide.astype(">u2"), 16):
        image = decode(stored, f"{family}{bits}", padding)
        assert image.dtype == np.uint8
        assert np.array_equal(image, clean)


@pytest.mark.parametrize(
    ("encoding", "clean"), [("mono8", GREY), ("8UC1", GREY), ("bgr8", BGR), ("8UC3", BGR)]
)
def test_plain_encodings_are_views_even_with_padded_rows(encoding, clean):
    data = array.array("B", b"".join(row.tobytes() + bytes(6) for row in clean))
    image = decode_raw(data, 10, 6, len(data) // 6, encoding)
    assert np.array_equal(image, clean)
    assert np.shares_memory(image, np.frombuffer(data, np.uint8))


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_mono16_is_scaled_by_the_sensors_depth_and_not_by_the_brightest_pixel(bits):
    for clean in GREY, GREY // 2:
        assert np.array_equal(decode(clean.astype(np.uint16) << (bits - 8), "mono16"), clean)


def test_a_full_alpha_channel_does_not_darken_12_bit_colour():
    samples = np.dstack([BGR.astype(np.uint16) << 4, OPAQUE.astype(np.uint16) * 257])
    assert np.array_equal(decode(samples, "bgra16"), BGR)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns_are_named_from_the_first_pixel(pattern):
    samples = mosaic(pattern)
    assert (decode(samples, f"bayer_{pattern}8", padding=2) == (30, 100, 200)).all()
    assert (decode(samples.astype(np.uint16) << 4, f"bayer_{pattern}16") == (30, 100, 200)).all()


@pytest.mark.parametrize(
    ("encoding", "row"),
    [
        ("yuyv", [81, 90, 81, 240]),
        ("yuv422_yuy2", [81, 90, 81, 240]),
        ("uyvy", [90, 81, 240, 81]),
        ("yuv422", [90, 81, 240, 81]),
    ],
)
def test_packed_yuv_red_is_red_under_every_name(encoding, row):
    image = decode(np.tile(np.array(row, np.uint8), (6, 5)), encoding, padding=4)
    assert image == pytest.approx(np.tile([0, 0, 255], (6, 10, 1)), abs=2)


@pytest.mark.parametrize(("encoding", "chroma"), [("nv12", [90, 240]), ("nv21", [240, 90])])
def test_planar_yuv_red_is_red(encoding, chroma):
    planes = np.vstack([np.full((6, 10), 81), np.tile(chroma, (3, 5))]).astype(np.uint8)
    image = decode(planes, encoding, padding=6)
    assert image == pytest.approx(np.tile([0, 0, 255], (6, 10, 1)), abs=2)


@pytest.mark.parametrize(
    ("length", "header", "cause"),
    [
        (59, (10, 6, 10, "mono8"), "length is 59 bytes.*takes 60"),
        (180, (10, 6, 10, "mono8"), "length is 180 bytes"),
        (60, (10, 6, 10, "rgb8"), "step is 10.*30 bytes"),
        (0, (0, 0, 0, "mono8"), "no pixels"),
        (108, (9, 6, 18, "yuyv"), "2x1 blocks"),
        (240, (10, 6, 40, "32FC1"), "'32FC1'.*mono8.*nv21"),
    ],
)
def test_a_bad_raw_image_names_its_fault(length, header, cause):
    with pytest.raises(ImageError, match=cause):
        decode_raw(bytes(length), *header)


@pytest.mark.parametrize("format", ["", "png", "jpg", "rgb8; png compressed bgr8"])
def test_compressed_data_decodes_whatever_the_format_says(format):
    twelve_bits = GREY.astype(np.uint16) << 4
    for stored, clean in (GREY, GREY), (BGR, BGR), FAMILIES["bgra"], (twelve_bits, GREY):
        data = cv2.imencode(".png", stored)[1].tobytes()
        assert np.array_equal(decode_compressed(data, format), clean)
    assert decode_compressed(cv2.imencode(".jpg", GREY)[1], format).shape == (6, 10)


def test_a_format_that_says_rgb_has_its_channels_swapped_as_by_image_transport():
    data = cv2.imencode(".png", BGR[..., ::-1].copy())[1]
    assert np.array_equal(decode_compressed(data, "bgr8; png compressed rgb8"), BGR)


def test_planar_yuv_may_spread_its_chroma_over_the_step():
    data = np.random.RandomState(1).bytes(90)
    assert np.array_equal(decode_raw(data, 10, 6, 15, "nv12"), decode_raw(data, 10, 6, 10, "nv12"))


@pytest.mark.parametrize(("width", "height"), [(2, 2), (2, 6), (10, 2)])
def test_the_smallest_mosaics_are_not_black(width, height):
    samples = mosaic("grbg")[:height, :width].copy()
    image = decode_raw(samples, width, height, width, "bayer_grbg8")
    assert np.array_equal(image, np.tile([30, 100, 200], (height, width, 1)))


def test_a_compressed_bayer_mosaic_becomes_colour():
    data = cv2.imencode(".png", mosaic("grbg"))[1]
    assert (decode_compressed(data, "bayer_grbg8; png compressed ") == (30, 100, 200)).all()


@pytest.mark.parametrize(
    ("data", "format", "cause"),
    [
        (b"", "jpeg", "0 bytes"),
        (b"\0\0\0\1frame", "h264", "'h264'"),
        (b"depth", "16UC1; compressedDepth png", "depth map"),
    ],
)
def test_undecodable_data_names_its_fault(data, format, cause):
    with pytest.raises(ImageError, match=cause):
        decode_compressed(data, format)
