import re
from dataclasses import replace

import numpy as np
import pytest
from support import bags, robot_bag
from support.stereo_views import START_NS, room, stereo_bag, with_baseline

from trt_frontend.cli.main import main
from trt_frontend.doctor.recording.report import check_recording
from trt_frontend.geometry.poses import make_pose
from trt_frontend.recordings import ImuSample, open_recording


def report(path, **options):
    found = check_recording(lambda: open_recording(path, partial=True, **options), 300)
    return [f"{each.status} {each.subject}: {each.text}" for each in found]


def failures(lines):
    return [line for line in lines if line.startswith("FAIL")]


def has(lines, pattern):
    return any(re.search(pattern, line, re.DOTALL) for line in lines)


def tf(baseline_m=0.12):
    links = ("right_optical", (baseline_m, 0, 0)), ("imu", (0.02, 0, 0))
    message = bags.transforms(*(("left_optical", n, make_pose(np.eye(3), at)) for n, at in links))
    return [("/tf_static", message)]


def imu(start_ns=START_NS, turn=0.1, push=9.8):
    samples = (ImuSample(start_ns + n * 5 * 10**6, (turn, 0, 0), (0, push, 0)) for n in range(40))
    return [("/imu", bags.imu(each)) for each in samples]


def test_a_sound_bag_is_described(tmp_path):
    lines = report(stereo_bag(tmp_path / "bag", more=tf() + imu(), skew_ns=400_000))
    assert not failures(lines)
    for pattern in (
        "ok topics: .*/right/image_raw: 4 Image.*used as cam1.*/tf_static: 1 TFMessage",
        "ok cam0 rate: 20.0 Hz$",
        r"ok cam1 skew: \+0.40 ms",
        "ok IMU rate: 200.0 Hz",
        "ok cam1 images: 376x240, grey",
        "ok baseline: 0.1200 m",
        r"ok epipolar: .* 0\.0\d px",
        r"ok TF: cam1 .*\(0.120, 0.000, 0.000\)",
        "ok odometry: .*stereo and the IMU",
    ):
        assert has(lines, pattern), pattern


FAULTS = {
    "epipolar: .*sign": lambda: {"cameras": with_baseline(-1)},
    "epipolar: .*same moment": lambda: {"rights": room()[1][1:]},
    "calibration: .*millimetres": lambda: {"cameras": with_baseline(1000)},
    "baseline: .*no baseline": lambda: {"cameras": with_baseline(0)},
    "cam. lens: calibrated for 400x240": lambda: {
        "cameras": [replace(each, width=400) for each in room()[2]]
    },
    "cam1 images: .*blank": lambda: {"rights": [np.zeros((240, 376), np.uint8)] * 4},
    "cam1 skew: no frame": lambda: {"skew_ns": 60 * 10**9},
    r"TF: cam1 .*0\.075.*0\.120": lambda: {"more": tf(0.075)},
    "IMU units: .*1.00 m/s": lambda: {"more": imu(push=1)},
    "IMU units: .*45.00 rad/s": lambda: {"more": imu(turn=45)},
    "IMU clock: .*100.000 s": lambda: {"more": imu(START_NS + 10**11)},
}


@pytest.mark.parametrize("pattern", FAULTS)
def test_a_fault_fails_by_its_own_name_alone(tmp_path, pattern):
    lines = failures(report(stereo_bag(tmp_path / "bag", **FAULTS[pattern]())))
    assert lines
    assert all(re.match(f"FAIL {pattern}", line) for line in lines)


def test_a_robots_wheels_base_and_lost_frames_are_reported(tmp_path):
    lines = report(bags.record(tmp_path / "bag", *robot_bag.entries(missing=[(2, 1), (2, 2)])))
    for pattern in (
        "ok wheel rate: 25.0 Hz",
        "note cam2 rate: .*1 gaps, the longest 300 ms",
        "note cam2 skew: .*missing from 2 of 6",
        "ok TF: the base .'base_footprint'",
    ):
        assert has(lines, pattern), pattern


def test_depth_is_described(tmp_path):
    samples = np.tile(np.uint16([0, 1500, 1500, 1600]), (48, 16)).view(np.uint8).ravel()
    depth = bags.message("Image", 0, 48, 64, "16UC1", 0, 128, samples)
    path = bags.record(tmp_path / "bag", ("/image", bags.picture(7, "optical")), ("/depth", depth))
    lines = report(path, depth_topic="/depth")
    assert has(lines, "ok depth: 75% .* 1.50 m")
    assert has(lines, "note depth unit: .*taken as millimetres")
    assert has(lines, "gap cam0 lens: not calibrated")
    assert not has(report(path, depth_topic="/depth", depth_unit_m=0.001), "depth unit")


def test_a_baseline_that_few_rigs_have_is_noted(tmp_path):
    lines = report(stereo_bag(tmp_path / "bag", with_baseline(20)))
    assert has(lines, "note calibration: .*2.4 m.*another unit")
    assert not failures(lines)


def test_the_command_takes_a_recording_and_its_options(tmp_path, capsys):
    bag = str(stereo_bag(tmp_path / "bag"))
    topics = ["--topic", "/right/image_raw", "--right-topic", "/left/image_raw"]
    assert main(["doctor", bag, *topics, "--max-frames", "2"]) == 0
    printed = capsys.readouterr().out
    assert "/left/image_raw: 4 Image, used as cam1" in printed
    assert "examining 2 of 4 frames" in printed
    assert main(["doctor", bag, "--calibration", str(tmp_path / "absent.yaml")]) == 1
    assert re.search(r"FAIL recording .*absent\.yaml", capsys.readouterr().out)


@pytest.mark.parametrize("name", ["euroc-mh01", "kitti-raw-0005", "tum-fr1-rpy"])
def test_real_recordings_pass(data, name):
    lines = report(data / name)
    assert not failures(lines)
    assert has(lines, "ok odometry")
