import cv2
import numpy as np
import pytest
from support.trajectories import SMALL_ROOM, write_kitti

from trt_frontend.cli.main import main

FRAMES = 6


@pytest.fixture
def kitti(tmp_path):
    return write_kitti(tmp_path / "00", FRAMES)


def odometry(folder, *options):
    return main(["odometry", str(folder), "-o", str(folder.parent / "poses.tum"), *options])


def test_evo_reads_one_true_pose_a_frame(kitti):
    files = pytest.importorskip("evo.tools.file_interface")
    assert odometry(kitti) == 0
    trajectory = files.read_tum_trajectory_file(str(kitti.parent / "poses.tum"))
    assert trajectory.check()[0]
    assert np.allclose(trajectory.timestamps, 1 + np.arange(FRAMES) / 10)
    assert np.allclose(trajectory.poses_se3, list(map(SMALL_ROOM.pose, range(FRAMES))), atol=0.01)


def test_orb_by_name_needs_no_model_and_says_so(kitti, caplog):
    assert odometry(kitti, "--extractor", "orb", "--model", "x.onnx", "--max-frames", "1") == 0
    assert "ORB has no use for --model" in caplog.text


def test_frames_with_no_pose_are_left_out_and_reported(kitti, capsys, caplog):
    (kitti / "image_0/000001.png").write_bytes(b"not a picture")
    cv2.imwrite(str(kitti / "image_0/000003.png"), np.zeros((240, 376), np.uint8))
    assert odometry(kitti) == 0
    assert np.loadtxt(kitti.parent / "poses.tum")[:, 0].tolist() == [1.0, 1.2, 1.4, 1.5]
    assert "4 poses, 1 unreadable, 1 lost" in capsys.readouterr().out
    assert "lost at frame image_0/000003.png" in caplog.text


def test_what_gives_no_odometry_is_named_and_keeps_the_old_file(kitti, capsys):
    def refusal(*options):
        assert odometry(kitti, *options) == 1
        assert (kitti.parent / "poses.tum").read_text() == "old"
        return capsys.readouterr().err

    (kitti.parent / "poses.tum").write_text("old")
    assert "--extractor superpoint" in refusal("--model", "x.onnx")
    for old, new in ("image_0", "spare"), ("image_1", "image_0"), ("spare", "image_1"):
        (kitti / old).rename(kitti / new)
    assert "swapped" in refusal("--max-frames", "2")
    (kitti / "calib.txt").unlink()
    assert "--calibration" in refusal()
    (kitti / "image_1").rename(kitti / "spare")
    assert "one camera" in refusal()
