"""A bag's further cameras, IMU and wheel odometry."""

import argparse
from dataclasses import replace

import numpy as np
import pytest
from rosbags.convert import convert
from support import bags, robot_bag
from support.bags import record
from support.robot_bag import CAMERA, IMU, IMU_POSE, MS, POSES, STAMPS, WHEELS, entries, in_first

from trt_frontend.cli import options
from trt_frontend.errors import CalibrationError, RecordingError
from trt_frontend.recordings import ImuSample, open_recording, stepped
from trt_frontend.recordings.prefetch import prefetched


def given(*words):
    parser = argparse.ArgumentParser()
    options.add_recording(parser)
    return options.given_recording(parser.parse_args(list(map(str, words))))


def samples_of(shots, kind="imu"):
    return [each for shot in shots for each in getattr(shot, kind)]


def through(samples, stamp_ns):
    return samples[: 1 + sum(each.stamp_ns < stamp_ns for each in samples)]


def assert_is_the_robots(rig):
    np.testing.assert_allclose(rig.body_from_cameras, [in_first(each) for each in POSES], atol=1e-9)
    np.testing.assert_allclose(rig.imu.body_from_imu, in_first(IMU_POSE), atol=1e-9)


def test_a_robot_with_no_wheel_odometry_still_has_its_base(tmp_path):
    kept = [each for each in entries() if each[0] != "/wheel_odom"]
    recording = open_recording(record(tmp_path / "robot", *kept))
    assert recording.base_frame_id == "base_footprint"
    np.testing.assert_allclose(recording.base_from_camera, POSES[0], atol=1e-9)


@pytest.mark.parametrize("storage", ["db3", "mcap", "bag"])
def test_a_robots_bag_gives_its_rig_and_every_sample_once(tmp_path, caplog, storage):
    path = record(tmp_path / "robot", *entries())
    if storage != "db3":
        source, path = path, tmp_path / ("robot.bag" if storage == "bag" else "other")
        kind = "mcap" if storage == "mcap" else "sqlite3"
        convert([source], path, kind, 8, None, "file", None, None, (), (), (), ())
    recording = open_recording(path)
    assert_is_the_robots(recording.rig)
    assert recording.rig.cameras == (CAMERA,) * 4
    np.testing.assert_allclose(recording.base_from_camera, POSES[0], atol=1e-9)
    with prefetched(recording) as shots:
        shots = list(shots)
    for count, (shot, at) in enumerate(zip(shots, STAMPS, strict=True), 1):
        assert [view.stamp_ns for view in shot.views] == [at + n * MS // 2 for n in range(4)]
        assert [view.frame_id for view in shot.views] == robot_bag.FRAMES
        assert samples_of(shots[:count]) == through(IMU, shot.views[3].stamp_ns)
        assert samples_of(shots[:count], "wheels") == through(WHEELS, shot.views[3].stamp_ns)
    assert not caplog.text


def test_stepping_over_shots_loses_no_sample(tmp_path):
    shots = list(open_recording(record(tmp_path / "bag", *entries())))
    kept = list(stepped(shots, 2))
    assert [shot.stamp_ns for shot in kept] == STAMPS[::2]
    for kind in "imu", "wheels":
        assert samples_of(kept, kind) == samples_of(shots[:5], kind)


def test_a_moment_without_the_first_camera_is_a_shot_only_on_request(tmp_path):
    missing = {(0, 0), (0, 2), (1, 2), (2, 3), (0, 5)}
    path = record(tmp_path / "bag", *entries(missing=missing))
    usual, every = list(open_recording(path)), list(open_recording(path, partial=True))
    assert [shot.stamp_ns for shot in usual] == [STAMPS[1], STAMPS[3], STAMPS[4]]
    assert samples_of(usual) == samples_of(every[:5])
    views = {(n, i): view for i, shot in enumerate(every) for n, view in enumerate(shot.views)}
    assert {place for place, view in views.items() if view is None} == missing
    assert (len(every), every[2].stamp_ns) == (6, STAMPS[2] + MS)


def test_a_damaged_image_takes_no_samples_by_the_recorders_clock(tmp_path):
    listed = entries(["cam0"])
    place = [n for n, (topic, _) in enumerate(listed) if "image" in topic][1]
    listed[place] = listed[place][0], b"\0\1\0\0cut"
    shots = list(open_recording(record(tmp_path / "bag", *listed)))
    assert (shots[1].imu, samples_of(shots)) == ((), through(IMU, STAMPS[-1]))


def test_cameras_of_any_name_are_a_rig_if_tf_holds_them_together(tmp_path):
    names = "front", "left", "right", "back"
    recording = open_recording(record(tmp_path / "linked", *entries(names)))
    assert recording.topics == [f"/{name}/image_raw" for name in names]
    path = record(tmp_path / "loose", *entries(names, links=robot_bag.LINKS[:3]))
    with pytest.raises(RecordingError, match="choose a camera with --topic"):
        open_recording(path)
    flags = "--topic", "--right-topic", "--further-topic"
    words = [each for n in range(3) for each in (flags[n], f"{names[2 - n]}/image_raw")]
    assert given(path, *words).frame_ids == ["eye2", "eye1", "eye0"]


@pytest.mark.parametrize(
    ("offsets_m", "places_m"),
    [((0, 0.5, -0.1, 0.4), [0, 0.5, -0.1, 0.4]), ((0, 0.5, 0, 0.5), [0, 0.5, None, None])],
)
def test_p_places_further_cameras_unless_they_are_a_pair_of_their_own(
    tmp_path, offsets_m, places_m
):
    listed = [each for each in entries(links=()) if "info" not in each[0]]
    for n, offset in enumerate(offsets_m):
        camera = replace(CAMERA, projection=np.column_stack([CAMERA.matrix, [-50 * offset, 0, 0]]))
        listed.insert(0, (f"/cam{n}/camera_info", bags.camera_info(camera)))
    rig = open_recording(record(tmp_path / "bag", *listed)).rig
    pairs = zip(rig.cameras, rig.body_from_cameras, strict=True)
    assert [camera and round(pose[0, 3], 9) for camera, pose in pairs] == places_m


def test_what_has_no_place_is_named_once_and_left_out(tmp_path, caplog):
    recording = open_recording(record(tmp_path / "bag", *entries(links=robot_bag.LINKS[1:4])))
    assert len([*recording, *recording]) == 12
    assert (recording.rig.imu, recording.base_from_camera, recording.rig.cameras[3]) == (None,) * 3
    for cause in (
        "does not link 'imu' to the camera's 'eye0'; going on without the IMU on /imu/data",
        "does not link 'base_footprint'",
        "/cam3/image_raw lacks its calibration or its place",
    ):
        assert caplog.text.count(cause) == 1


def test_a_camchain_places_everything_and_shifts_the_imus_clock(tmp_path, caplog):
    listed = [each for each in entries(links=()) if not each[0].endswith(("info", "odom"))]
    path = record(tmp_path / "bag", *listed)
    chain = robot_bag.write_camchain(tmp_path / "chain.yaml", time_shift_s=0.03)
    (noise := tmp_path / "imu.yaml").write_text("gyroscope_noise_density: 0.007\n")
    recording = given(path, "--calibration", chain, "--imu-calibration", noise)
    assert_is_the_robots(recording.rig)
    assert recording.rig.imu.gyroscope_noise_density == 0.007
    shot = next(iter(recording))
    assert [view.camera.matrix[0, 0] for view in shot.views] == [60, 61, 62, 63]
    assert list(shot.imu) == through(IMU, shot.views[3].stamp_ns + 30 * MS)
    assert not caplog.text
    with pytest.raises(CalibrationError, match="needs --calibration"):
        given(path, "--imu-calibration", noise)


def test_what_a_calibration_leaves_out_stays_as_the_bag_has_it(tmp_path):
    (file := tmp_path / "one.yaml").write_text(
        "intrinsics: [70, 70, 32, 24]\nresolution: [64, 48]\ndistortion_model: none\n"
    )
    recording = given(record(tmp_path / "bag", *entries()), "--calibration", file)
    assert_is_the_robots(recording.rig)
    assert [camera.matrix[0, 0] for camera in recording.rig.cameras] == [70, 50, 50, 50]
    np.testing.assert_allclose(recording.base_from_camera, POSES[0], atol=1e-9)
    assert samples_of(recording, "wheels") == through(WHEELS, STAMPS[-1] + 2 * MS)


def test_of_several_imus_none_is_used_until_one_is_named(tmp_path, caplog):
    other = ImuSample(STAMPS[0], (1, 2, 3), (4, 5, 6))
    path = record(tmp_path / "bag", *entries(), ("/other/imu", bags.imu(other)))
    recording = open_recording(path)
    assert (samples_of(recording), recording.rig.imu) == ([], None)
    assert "several IMUs (/imu/data, /other/imu)" in caplog.text
    assert samples_of(given(path, "--imu-topic", "other/imu")) == [other]
    with pytest.raises(
        RecordingError, match="no Imu messages on /x; choose from /imu/data, /other"
    ):
        given(path, "--imu-topic", "/x")


def test_a_real_t265s_imu_is_united_and_its_own_odometry_is_not_wheels(data, caplog):
    recording = open_recording(data / "bags/ros1/t265_trimmed_locoffice.bag")
    assert not any(shot.wheels for shot in recording)
    samples = list(recording.imu_samples())
    assert len(samples) >= 14
    assert all(any(each[1]) and 9 < np.linalg.norm(each[2]) < 10.6 for each in samples)
    assert "does not link 'camera_gyro_optical_frame'" in caplog.text


def test_a_bad_sample_costs_only_itself(tmp_path, caplog):
    no_gyroscope = bags.imu(IMU[2])
    no_gyroscope.angular_velocity_covariance[0] = -1
    bad = [b"\0\1\0\0cut", bags.imu(IMU[1]._replace(angular_velocity=(np.nan, 0, 0))), no_gyroscope]
    listed = [("/imu", each) for each in (bags.imu(IMU[0]), *bad, bags.imu(IMU[9]))]
    path = record(tmp_path / "bag", *listed, ("/image", bags.picture(STAMPS[0], "eye")))
    assert samples_of(open_recording(path)) == [IMU[0], IMU[9]]
    assert caplog.text.count("/imu: message 1 is damaged") == caplog.text.count("damaged") == 1


@pytest.mark.parametrize(
    ("topic", "is_wheels"),
    [
        *((name, True) for name in ("/wheel_odom", "/r1/wheel/odometry", "/odom_wheel")),
        *((name, False) for name in ("/odom", "/odometry/filtered", "/ground_truth/wheel_odom")),
        *((name, False) for name in ("/two_wheel/odom", "/wheelchair/odom", "/wheel_odom_gt")),
    ],
)
def test_only_odometry_that_is_named_as_the_wheels_is_taken_unasked(tmp_path, topic, is_wheels):
    listed = (topic, bags.odometry(WHEELS[0])), ("/image", bags.picture(STAMPS[0], "eye"))
    path = record(tmp_path / "bag", *listed)
    assert samples_of(open_recording(path), "wheels") == WHEELS[:1] * is_wheels
    assert samples_of(given(path, "--wheel-topic", topic), "wheels") == WHEELS[:1]
