import cv2
import numpy as np
import pytest

from trt_frontend.errors import CalibrationError, ImageError, RecordingError
from trt_frontend.recordings import open_recording


def fill(folder, *names):
    """Write images whose grey level is their position in `names`."""
    for level, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(cv2.imencode(".png", np.full((6, 8), level, np.uint8))[1])


def write_as_on_windows(path, *lines):
    path.write_bytes(("\ufeff" + "\r\n".join(lines) + "\r\n\r\n").encode())


def summary(path):
    return [
        (shot.left.stamp_ns, shot.left.image[0, 0], shot.right and shot.right.image[0, 0])
        for shot in open_recording(path)
    ]


@pytest.mark.parametrize(
    "names",
    [("1.png", "2.PNG", "10.Jpg"), ("a9.png", "A10.png", "b1.png"), ("1.25.png", "1.5.png")],
)
def test_a_folder_plays_in_natural_order_without_its_stray_files(tmp_path, names):
    fill(tmp_path, *names, "._1.png", "notes.txt", "old.png/3.png")
    recording = open_recording(str(tmp_path))
    assert (len(recording), recording.stereo) == (len(names), False)
    for _ in range(2):
        assert tuple(shot.left.name for shot in recording) == names
    assert summary(tmp_path)[:2] == [(1_000_000_000, 0, None), (1_050_000_000, 1, None)]


def test_one_image_is_a_recording(tmp_path):
    fill(tmp_path, "a.png", "b.png")
    assert summary(tmp_path / "b.png") == [(10**9, 1, None)]


def test_a_damaged_or_missing_image_costs_that_frame_only(tmp_path):
    fill(tmp_path, "0.png", "1.png", "2.png")
    damaged, missing, good = (shot.left for shot in open_recording(tmp_path))
    (tmp_path / "0.png").write_bytes(b"")
    (tmp_path / "1.png").unlink()
    with pytest.raises(ImageError, match=r"0\.png"):
        _ = damaged.image
    with pytest.raises(RecordingError, match=r"1\.png"):
        _ = missing.image
    assert good.image[0, 0] == 2


def test_a_video_is_stamped_at_its_frame_rate(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 25, (32, 16))
    for level in 40, 120, 200:
        writer.write(np.full((16, 32, 3), level, np.uint8))
    writer.release()
    shots = list(open_recording(tmp_path / "a.avi"))
    assert len(open_recording(tmp_path / "a.avi")) == 3
    assert [shot.left.stamp_ns for shot in shots] == [1_000_000_000, 1_040_000_000, 1_080_000_000]
    assert [shot.left.image.mean() for shot in shots] == pytest.approx([40, 120, 200], abs=4)


@pytest.mark.parametrize(
    ("name", "topic", "cause"),
    [
        ("absent", None, "does not exist"),
        ("notes.txt", None, "not a recording"),
        ("", None, "Perhaps one of.*images"),
        ("broken.mp4", None, "cannot decode the video"),
        ("images", "/camera", "not a bag"),
    ],
)
def test_what_cannot_be_played_says_why(tmp_path, name, topic, cause):
    fill(tmp_path, "images/0.png")
    for stray in "notes.txt", "broken.mp4":
        (tmp_path / stray).write_text("words")
    with pytest.raises(RecordingError, match=cause):
        open_recording(tmp_path / name, topic)


@pytest.fixture
def kitti(tmp_path):
    folder = tmp_path / "sequences/04"
    fill(folder, "image_2/000000.png", "image_2/000002.png", "image_3/000002.png")
    write_as_on_windows(folder / "times.txt", "0.000000e+00", "1.0e-01", "2.085660e-01\t")
    write_as_on_windows(
        folder / "calib.txt",
        "P2: 700 0 4 45 0 700 3 0.2 0 0 1 0.003",
        "P3:\t700 0 4 -340 0 700 3 2.2 0 0 1 0.003",
    )
    return folder


def test_kitti_frames_keep_their_own_time_and_partner_when_others_are_missing(kitti):
    assert summary(kitti) == summary(kitti.parents[1]) == [(0, 0, None), (208_566_000, 1, 2)]


def test_the_kitti_colour_pair_is_measured_from_its_left_camera(kitti):
    _, shot = open_recording(kitti)
    assert (shot.left.camera.width, shot.left.camera.height) == (8, 6)
    assert shot.left.camera.projection[:, 3].tolist() == [0, 0, 0]
    assert shot.right.camera.projection[:, 3].tolist() == [-385, 0, 0]


@pytest.mark.parametrize(
    ("name", "text", "error", "cause"),
    [
        ("times.txt", "0\n0,1\n", RecordingError, r"times\.txt, line 2.*'0,1'"),
        ("times.txt", "0\nnan\n", RecordingError, r"times\.txt, line 2"),
        ("times.txt", "0\n", RecordingError, r"none for 000002\.png"),
        ("calib.txt", "P0: 1", CalibrationError, "no line 'P2:'"),
        ("calib.txt", "P2: 1 2 3", CalibrationError, "line 1.*12 numbers"),
        ("../05/image_0/0.png", "", RecordingError, "sequences 04, 05"),
    ],
)
def test_a_bad_kitti_folder_names_its_fault(kitti, name, text, error, cause):
    (kitti / name).parent.mkdir(parents=True, exist_ok=True)
    (kitti / name).write_text(text)
    with pytest.raises(error, match=cause):
        open_recording(kitti.parents[1])


def test_euroc_pairs_by_stamp_and_keeps_every_digit(tmp_path):
    first, second = 1403715273262142977, 1403715273312143105
    fill(tmp_path / "mav0", "cam0/data/a.png", "cam0/data/b.png", "cam1/data/b.png")
    left, right = (tmp_path / f"mav0/cam{n}/data.csv" for n in (0, 1))
    write_as_on_windows(left, "#timestamp [ns],filename", f"{first},a.png", f"{second}, b.png")
    write_as_on_windows(right, '"timestamp";"filename"', f'"{second}";"b.png"', ";")
    assert summary(tmp_path) == summary(tmp_path / "mav0") == [(first, 0, None), (second, 1, 2)]
    for from_a_spreadsheet in "1.40372E+18", f"{first:,}":
        left.write_text(f"{from_a_spreadsheet},a.png")
        with pytest.raises(RecordingError, match=r"data\.csv, line 1.*whole nanoseconds"):
            open_recording(tmp_path)


@pytest.mark.parametrize(
    ("name", "fx"),
    [("rgbd_dataset_freiburg1_xyz", 517.3), ("fr2_desk", 520.9), ("freiburg3", 535.4), ("a", None)],
)
def test_tum_intrinsics_come_from_the_folders_name(tmp_path, name, fx):
    fill(tmp_path / name, "rgb/a.png")
    write_as_on_windows(
        tmp_path / name / "rgb.txt", "# color images", "1305031102.175304\trgb/a.png"
    )
    (shot,) = open_recording(tmp_path / name)
    assert summary(tmp_path / name) == [(1305031102_175304000, 0, None)]
    assert (shot.left.camera and shot.left.camera.matrix[0, 0]) == fx


def test_real_kitti_has_60_pairs_and_its_baseline(data):
    shots = list(open_recording(data / "kitti-odometry"))
    right = shots[-1].right
    assert (len(shots), shots[1].left.stamp_ns) == (60, 107_280_000)
    assert right.image.shape == (right.camera.height, right.camera.width) == (375, 1242)
    assert right.camera.projection[0, 3] / right.camera.matrix[0, 0] == pytest.approx(
        -0.53715, 1e-4
    )


def test_real_euroc_matches_share_a_row_once_rectified(data):
    shot, _ = open_recording(data / "euroc-v101-still")
    corners = cv2.goodFeaturesToTrack(shot.left.image, 200, 0.01, 10)[:, 0]
    images = (cv2.equalizeHist(view.image) for view in (shot.left, shot.right))
    found, _, _ = cv2.calcOpticalFlowPyrLK(*images, corners, None)

    def rectified(camera, pixels):
        points = camera.rays(pixels) @ (camera.projection[:, :3] @ camera.rectification).T
        return points[:, :2] / points[:, 2:]

    offsets = rectified(shot.left.camera, corners) - rectified(shot.right.camera, found)
    assert np.nanmedian(np.abs(offsets[:, 1])) < 0.5
    assert np.nanmedian(offsets[:, 0]) > 5
