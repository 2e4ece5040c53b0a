import re
from functools import cache
from itertools import islice

import numpy as np
import pytest
from support.stereo_views import room, stereo_bag, with_baseline

from trt_frontend import Camera, Frontend, Observation, OrbExtractor, Rig
from trt_frontend.geometry.poses import exp_rotation, make_pose
from trt_frontend.geometry.rig import CalibrationUncertainty, Imu
from trt_frontend.recordings import open_recording
from trt_frontend.recordings.calibration.checks import watch
from trt_frontend.recordings.calibration.checks.matches import agreement
from trt_frontend.recordings.calibration.checks.numbers import rig_doubts
from trt_frontend.recordings.calibration.checks.watch import StereoWatch
from trt_frontend.recordings.simulation.miscalibration import miscalibrated


def camera(fx=460, fy=458, cx=370, cy=245, *lens):
    return Camera(752, 480, [fx, 0, cx, 0, fy, cy, 0, 0, 1], *lens)


def pair(baseline_m):
    return Rig([camera()] * 2, [np.eye(4), make_pose(np.eye(3), [baseline_m, 0, 0])])


@pytest.mark.parametrize(
    ("rig", "doubt"),
    [
        (Rig([camera(2.8, 2.8)]), "focal lengths.*millimetres"),
        (Rig([camera(0.61, 0.95)]), "focal lengths.*too short"),
        (Rig([camera(46e4, 46e4)]), "too long"),
        (Rig([camera(460, 345)]), "square pixels"),
        (Rig([camera(230, 229, 185, 122)]), "principal point.*another size"),
        (Rig([camera(1150, 1150, 960, 540)]), "outside the 752x480"),
        (Rig([camera(460, 458, 245, 370)]), "swapped"),
        (Rig([camera(460, 458, 370, 245, [-0.9])]), "folds back"),
        (pair(110), "110 m.*millimetres"),
        (pair(7.5), "centimetres"),
        (pair(2.4), "2.4 m; unless.*another unit"),
        (pair(0.11 / 460), "0.24 mm"),
        (Rig([camera()], imu=Imu(make_pose(np.eye(3), [20, -64, 9]))), "IMU is 67"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unlikely_number_is_named_with_its_cause(rig, doubt):
    (found,) = rig_doubts(rig)
    assert re.search(doubt, found)


def test_ordinary_rigs_raise_no_doubt():
    fisheye = camera(130, 130, 376, 240, [0.01], "equidistant")
    for rig in pair(0.02), pair(0.54), pair(-0.11), Rig([fisheye, None]):
        assert not list(rig_doubts(rig))


def test_a_recording_warns_of_its_own_calibration_once(tmp_path, caplog):
    recording = open_recording(stereo_bag(tmp_path / "bag", with_baseline(1000)))
    assert len([*recording, *recording]) == 8
    (message,) = caplog.messages
    assert "baseline is 120 m" in message


@cache
def observed(side, number):
    image = room()[side][number]
    with OrbExtractor(device="cpu") as extractor:
        return Observation(extractor.extract(image), None, image)


def fault(rig, first, second):
    return agreement(rig.stereo_pair(), first, second).fault


@pytest.mark.parametrize("has_images", [True, False])
def test_matches_tell_a_wrong_pair_from_a_right_one(has_images):
    left, right = (observed(side, 0) for side in (0, 1))
    if not has_images:
        left, right = left.without_image(), right.without_image()
    rig = Rig(room()[2])
    tilted = rig.body_from_cameras[1] @ make_pose(exp_rotation([0.02, 0, 0]), np.zeros(3))
    assert fault(rig, left, right) is None
    assert "swapped" in fault(rig, right, left)
    assert "sign" in fault(Rig(with_baseline(-1)), left, right)
    assert "epipolar" in fault(Rig(rig.cameras, [np.eye(4), tilted]), left, right)


def test_a_calibration_that_is_off_by_its_uncertainty_passes_unless_it_claims_to_be_exact():
    views, exact = (observed(0, 0), observed(1, 0)), CalibrationUncertainty(0, 0, 0, 0)
    pairs = [miscalibrated(Rig(room()[2]), seed).stereo_pair() for seed in range(19, 24)]
    assert not any(agreement(each, *views).fault for each in pairs)
    assert any(agreement(each, *views, exact).fault for each in pairs)


def test_a_darker_camera_is_no_fault():
    dark = room()[1][0] // 2
    with OrbExtractor(device="cpu") as extractor:
        right = Observation(extractor.extract(dark), None, dark)
    assert fault(Rig(room()[2]), observed(0, 0), right) is None


def test_unrelated_or_blank_images_give_no_verdict():
    noise = np.random.default_rng(0).integers(0, 256, (240, 376), np.uint8)
    with OrbExtractor(device="cpu") as extractor:
        for image in noise, noise * 0:
            other = Observation(extractor.extract(image), None, image)
            assert agreement(Rig(room()[2]).stereo_pair(), observed(0, 0), other) is None


def test_the_watch_forgives_one_frame_and_finds_a_fault_that_comes_later():
    rig, watch = Rig(room()[2]), StereoWatch()
    good, late = ([observed(0, 0), observed(1, number)] for number in (0, 2))
    assert [watch.problems(rig, views) for views in (late, good, late)] == [[]] * 3
    *_, (problem,) = [watch.problems(rig, late) for _ in range(100)]
    assert re.match("cam0 and cam1: .*same moment", problem)
    assert not [watch.problems(rig, good) for _ in range(1000)][-1]


@pytest.mark.parametrize("shift_px", [0, 6])
def test_the_trackers_matches_spare_a_later_look_unless_a_camera_has_moved(
    shift_px, monkeypatch, caplog
):
    (lefts, rights, cameras), looks = room(), []
    monkeypatch.setattr(watch, "agreement", lambda *given: looks.append(1) or agreement(*given))
    with Frontend(Rig(cameras), device="cpu", every_frame=True) as frontend:
        for number in range(60):
            index = abs(number % 8 - 4)
            right = np.roll(rights[index], shift_px * (number > 10), axis=0)
            frontend.process(number * 10**8, [lefts[index], right])
    assert (len(looks) > 1) == ("cam0 and cam1" in caplog.text) == bool(shift_px)


def test_the_front_end_warns_once_of_swapped_cameras(caplog):
    lefts, rights, cameras = room()
    with Frontend(Rig(cameras), device="cpu") as frontend:
        for number in range(4):
            frontend.process(number * 10**8, [rights[number], lefts[number]])
    assert caplog.text.count("left and right are swapped") == 1


@pytest.mark.parametrize("name", ["euroc-mh01", "kitti-odometry/sequences/03", "kitti-raw-0005"])
def test_real_pairs_pass_but_not_a_frame_apart(data, name):
    recording = open_recording(data / name)
    first, second = islice(recording, 2)
    with OrbExtractor(device="cpu") as extractor:
        left, right, late = (
            Observation(extractor.extract(view.image), None, view.image)
            for view in (first.left, first.right, second.right)
        )
    assert not list(rig_doubts(recording.rig))
    assert fault(recording.rig, left, right) is None
    assert "same moment" in fault(recording.rig, left, late)


def test_the_front_end_takes_depth_in_the_rigs_units():
    lens, image = room()[2][0], room()[0][0]
    depths = []
    for units in 1000, 5000:
        with Frontend(Rig([lens], depth_units_per_m=units), device="cpu") as frontend:
            result = frontend.process(0, [image], np.full(image.shape, 2 * units, np.uint16))
        depths.append(np.nanmedian(result.tracks.points[:, 2]))
    assert depths == pytest.approx([2, 2], rel=1e-3)
