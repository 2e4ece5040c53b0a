import cv2
import numpy as np
import pytest
from support.bags import image, message, record

from trt_frontend.errors import RecordingError
from trt_frontend.recordings import open_recording
from trt_frontend.recordings.calibrated import Calibrated
from trt_frontend.recordings.rendered import RenderedSequence

COLOUR = "/camera/color/image_raw"


def depth(millimetres, width=4, second=1, **header):
    data = np.full(2 * width, millimetres, "<u2").view(np.uint8)
    return message("Image", second, 2, width, "16UC1", 0, 2 * width, data, **header)


@pytest.mark.parametrize(
    ("camera", "topic", "frame_id", "width", "taken"),
    [
        (COLOUR, "/camera/depth/image", "/optical", 4, True),
        (COLOUR, "/camera/depth/image", "optical", 2, False),
        (COLOUR, "/camera/depth/image_rect_raw", "depth_optical", 4, False),
        (COLOUR, "/camera/disparity", "optical", 4, False),
        (COLOUR, "/camera/aligned_depth_to_color/image_raw", "other", 4, True),
        (COLOUR, "/camera/aligned_depth_to_infra1/image_raw", "other", 4, False),
        (COLOUR, "/rear/aligned_depth_to_color/image_raw", "other", 4, False),
        ("/rgb/image_raw", "/depth_to_rgb/image_raw", "other", 4, True),
        ("/camera/rgb/image_color", "/camera/depth_registered/image_raw", "other", 4, True),
        ("/zed/left/image_rect_color", "/zed/depth/depth_registered", "other", 4, True),
        ("/zed/right/image_rect_color", "/zed/depth/depth_registered", "other", 4, False),
    ],
)
def test_depth_is_taken_unasked_only_if_registered(tmp_path, camera, topic, frame_id, width, taken):
    entries = (camera, image(1)), (topic, depth(900, width, frame_id=frame_id))
    recording = open_recording(record(tmp_path / "bag", *entries))
    (shot,) = recording
    assert recording.has_depth == (shot.depth is not None) == taken


def test_a_named_depth_topic_may_be_compressed_but_must_fit(tmp_path):
    png = cv2.imencode(".png", np.full((2, 4), 900, np.uint16))[1].ravel()
    fields = "16UC1; compressedDepth png", np.concatenate([np.zeros(12, np.uint8), png])
    entries = [("/range/compressedDepth", message("CompressedImage", 1, *fields, frame_id="tof"))]
    path = record(
        tmp_path / "bag", *entries, ("/a", image(1)), ("/b", image(1)), ("/c", depth(1, 2))
    )
    (shot,) = open_recording(path, "/a", depth_topic="/range")
    assert (shot.depth.frame_id, shot.depth.image.tolist()) == ("tof", [[900] * 4] * 2)
    causes = {
        "/a": "must differ",
        "/b": "not a depth map",
        "/c": "2x2 but /a is 4x2",
        "/d": "no images",
    }
    for topic, cause in causes.items():
        with pytest.raises(RecordingError, match=cause):
            open_recording(path, "/a", depth_topic=topic)


@pytest.mark.parametrize("delay_ms", [-200, 0, 200])
def test_each_image_gets_the_nearest_depth_however_late_that_is(tmp_path, caplog, delay_ms):
    # Each image has one depth map 19 ms before it and one 14 ms after, but for a gap.
    images_ms = range(33, 660, 33)
    depths_ms = [ms for ms in range(14, 660, 33) if ms not in (311, 344)]
    entries = [(ms, COLOUR, image(1, nanosecond=ms * 10**6)) for ms in images_ms]
    entries += [(ms + delay_ms, "/depth", depth(ms, nanosecond=ms * 10**6)) for ms in depths_ms]
    entries = [entry[1:] for entry in sorted(entries, key=lambda entry: entry[0])]
    # Twice, as in a bag that loops.
    shots = open_recording(record(tmp_path / "bag", *entries, *entries))
    expected = [{297: 278, 330: None}.get(ms, ms + 14) for ms in images_ms]
    assert [shot.depth and shot.depth.image[0, 0] for shot in shots] == expected * 2
    assert "2 of the 38 left images; those have no depth" in caplog.text


def test_depth_that_starts_long_before_the_camera_is_still_paired(tmp_path):
    entries = []
    for second in range(76):
        entries += [(COLOUR, image(second))] * (second >= 70)
        entries.append(("/depth", depth(second, second=second)))
    shots = open_recording(record(tmp_path / "bag", *entries))
    assert [shot.depth and shot.depth.image[0, 0] for shot in shots] == list(range(70, 76))


def test_tum_depth_is_the_nearest_within_20_ms_in_metres(tmp_path):
    (tmp_path / "rgb.txt").write_text("1.00 a.png\n1.10 b.png\n1.20 c.png\n")
    (tmp_path / "depth.txt").write_text("1.18 3.png\n0.985 0.png\n1.01 1.png\n1.121 2.png\n")
    assert not open_recording(tmp_path).has_depth
    for number in range(4):
        cv2.imwrite(str(tmp_path / f"{number}.png"), np.array([[0, 2500 * number]], np.uint16))
    recording = open_recording(tmp_path)
    assert recording.has_depth
    assert [s.depth and (s.depth.stamp_ns, s.depth.image.tolist()) for s in recording] == [
        (1_010_000_000, [[0, 0.5]]),
        None,
        (1_180_000_000, [[0, 1.5]]),
    ]


def test_millimetres_in_a_tum_folder_are_doubted_or_taken_from_the_calibration(tmp_path, caplog):
    (tmp_path / "rgb.txt").write_text("1.0 a.png\n")
    (tmp_path / "depth.txt").write_text("1.0 b.png\n")
    millimetres = np.tile(np.arange(1000, 2600, 100, dtype=np.uint16), (12, 1))
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((12, 16), np.uint8))
    cv2.imwrite(str(tmp_path / "b.png"), millimetres)
    numbers = {"fx": 12, "fy": 12, "cx": 8, "cy": 6, "k1": 0, "k2": 0, "p1": 0, "p2": 0}
    lines = [f"Camera.{key}: {value}" for key, value in numbers.items()]
    (tmp_path / "slam.yaml").write_text("\n".join([*lines, "DepthMapFactor: 1000.0"]))
    (shot,) = Calibrated(open_recording(tmp_path), tmp_path / "slam.yaml")
    np.testing.assert_allclose(shot.depth.image, millimetres / 1000, rtol=1e-6)
    assert not caplog.text
    (shot,) = open_recording(tmp_path)
    np.testing.assert_allclose(shot.depth.image, millimetres / 5000, rtol=1e-6)
    assert "millimetres give 1.8 m" in caplog.text


def test_the_rendered_sequence_gives_depth_in_place_of_the_right_view():
    stereo, rgbd = RenderedSequence(4, 64, 48), RenderedSequence(4, 64, 48, rgbd=True)
    shot = rgbd.shot(2)
    assert (rgbd.stereo, rgbd.has_depth, shot.right, stereo.shot(2).depth) == (
        False,
        True,
        None,
        None,
    )
    assert (shot.depth.stamp_ns, shot.depth.frame_id) == (shot.left.stamp_ns, shot.left.frame_id)
    assert np.array_equal(shot.depth.image, stereo.depth(2))
    assert np.array_equal(shot.left.image, stereo.shot(2).left.image)
