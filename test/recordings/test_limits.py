"""Files that would cost gigabytes or hours, or mislead, are refused or reported."""

import os

import cv2
import numpy as np
import pytest

from trt_frontend.errors import CalibrationError, RecordingError
from trt_frontend.imaging import encodings
from trt_frontend.recordings import open_recording, read_cameras

ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
EUROC = """resolution: [64, 48]
camera_model: pinhole
intrinsics: [50, 51, 32, 24]
distortion_model: radtan
distortion_coefficients: [0.1, 0, 0, 0]
"""


def sparse(path, size):
    path.touch()
    os.truncate(path, size)
    return path


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALIASES + "intrinsics: *a40", "100000 values with its aliases"),
        ("a: " + "[" * 100_000, "32 levels"),
        ("intrinsics: &a [*a]", "not valid YAML"),
        ('a: "\\U99999999"', "not valid YAML"),
        ("\n" * 40_000, "no camera found"),
        ("#" * 300_000, "limit of 256 KiB"),
        (EUROC + EUROC, "repeats its keys"),
    ],
    ids=lambda value: value[:12],
)
def test_a_calibration(tmp_path, text, cause):
    (tmp_path / "camera.yaml").write_text(text)
    with pytest.raises(CalibrationError, match=cause):
        read_cameras(tmp_path / "camera.yaml")


def test_a_calibration_pasted_from_a_web_page_or_in_capitals_is_the_same(tmp_path):
    pasted = EUROC.replace(" ", "\xa0").replace("pinhole", "PINHOLE").replace("radtan", "RadTan")
    (tmp_path / "clean").write_text(EUROC)
    (tmp_path / "pasted").write_text(pasted, encoding="utf-8")
    assert read_cameras(tmp_path / "pasted") == read_cameras(tmp_path / "clean")


def test_a_huge_list_of_images(tmp_path):
    sparse(tmp_path / "rgb.txt", 1 << 30)
    with pytest.raises(RecordingError, match=r"rgb\.txt is over the limit"):
        open_recording(tmp_path)


@pytest.mark.parametrize("line", ["#VALUE! b.png", "#N/A b.png", "2.0 \x1b[2Jb.png"])
def test_a_line_that_is_neither_a_comment_nor_text(tmp_path, line):
    (tmp_path / "rgb.txt").write_text(f"#timestamp filename\n1.0 a.png\n{line}\n")
    with pytest.raises(RecordingError, match="line 3") as raised:
        open_recording(tmp_path)
    assert str(raised.value).isprintable()


def test_a_listed_image_that_is_huge_or_a_pipe(tmp_path):
    sparse(tmp_path / "huge.png", 1 << 30)
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "rgb.txt").write_text("1 huge.png\n2 pipe.png")
    huge, pipe = open_recording(tmp_path)
    for shot in huge, pipe:
        with pytest.raises(RecordingError, match="not an image file of at most 512 MiB"):
            _ = shot.left.image


@pytest.fixture
def video(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 25, (64, 48))
    for frame in np.random.RandomState(0).randint(0, 256, (20, 48, 64, 3)).astype(np.uint8):
        writer.write(frame)
    writer.release()
    return tmp_path / "a.avi"


def test_a_video_with_too_many_pixels(video, monkeypatch):
    monkeypatch.setattr(encodings, "MAX_PIXELS", 64 * 47)
    with pytest.raises(RecordingError, match=r"a\.avi: a 64x48 image is over the limit"):
        open_recording(video)


def test_a_video_that_is_cut_short_plays_what_it_has_and_says_so(video, caplog):
    assert (len(list(open_recording(video))), caplog.text) == (20, "")
    os.truncate(video, video.stat().st_size // 2)
    played = len(list(open_recording(video)))
    assert f"ended after {played} of the 20 frames" in caplog.text
