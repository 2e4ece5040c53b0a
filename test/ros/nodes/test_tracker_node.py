"""The real tracker node, behind a real extractor or fed features directly."""

import array
import time
from dataclasses import replace

import numpy as np
import pytest
from nav_msgs.msg import Odometry, Path
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_srvs.srv import Trigger
from support import trajectories
from support.clouds import features_to_msg
from support.harness import stamps_of
from support.processes import wait_until
from support.rvl import encode_rvl
from support.trajectories import SMALL_ROOM, black, small_room

from trt_frontend import Tracker
from trt_frontend.cli.main import main
from trt_frontend.geometry.poses import exp_rotation, invert, make_pose, to_quaternion
from trt_frontend.imaging.depth.resizing import resized
from trt_frontend.ros import tracks_from_msg
from trt_frontend.ros.messages import sensors
from trt_frontend.ros.messages.poses import pose_from_msg
from trt_frontend.ros.tools.bench_nodes import camera_messages

BODY_FROM_OPTICAL = make_pose([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], (0, 0, 0))
KINDS = {"features": PointCloud2, "camera_info": CameraInfo, "image": Image, "depth": Image}


class Feed:
    """Publishes what an extractor and a driver would."""

    def __init__(self, harness, *topics):
        self.odoms, self.tracks = harness.listen("odom", Odometry), harness.listen("tracks")
        self.publishers = {
            topic: harness.advertise(topic, KINDS[topic.removeprefix("right/")], subscribers=0)
            for topic in topics
        }
        wait_until(lambda: all(each.get_subscription_count() for each in self.publishers.values()))
        time.sleep(1)  # for the node to discover ours too

    def send(self, views, stamp_s, depth=None):
        outgoing = {}
        for prefix, view in zip(("", "right/"), views, strict=False):
            header = sensors.make_header(round(stamp_s * 1e9), f"{prefix}optical")
            info = sensors.camera_to_msg(view.camera, header) if view.camera else CameraInfo()
            outgoing[f"{prefix}camera_info"] = info
            outgoing[f"{prefix}features"] = features_to_msg(view.features, header)
            outgoing[f"{prefix}image"] = sensors.image_to_msg(view.image.pixels, header)
        if depth is not None:
            outgoing["depth"] = Image(
                header=sensors.make_header(round(stamp_s * 1e9) + 8_000_000, "optical"),
                height=len(depth),
                width=depth.shape[1],
                encoding="16UC1" if depth.dtype == np.uint16 else "32FC1",
                step=depth.strides[0],
                data=array.array("B", depth.tobytes()),
            )
        for topic, message in outgoing.items():
            if topic in self.publishers:
                self.publishers[topic].publish(message)
                time.sleep(0.1 * topic.endswith("camera_info") * (not self.tracks))

    def step(self, *frame, **options):
        """Send one frame, and return its tracks."""
        before = len(self.tracks)
        self.send(*frame, **options)
        wait_until(lambda: len(self.tracks) > before)
        return tracks_from_msg(self.tracks[-1])

    def poses(self, count):
        wait_until(lambda: len(self.odoms) >= count)
        assert len(self.odoms) == count
        return [pose_from_msg(each.pose.pose) for each in self.odoms]


def publish_static(harness, *links):
    from geometry_msgs.msg import TransformStamped
    from tf2_msgs.msg import TFMessage

    message = TFMessage()
    for parent, child, pose in links:
        link = TransformStamped(header=sensors.make_header(0, parent), child_frame_id=child)
        turn, shift = link.transform.rotation, link.transform.translation
        turn.x, turn.y, turn.z, turn.w = to_quaternion(pose).tolist()
        shift.x, shift.y, shift.z = pose[:3, 3].tolist()
        message.transforms.append(link)
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    harness.node.create_publisher(TFMessage, "/tf_static", latched).publish(message)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extractor", "where", "frames"),
    [
        ("orb", "cpu", 8),
        pytest.param("orb", "cuda", 60, marks=pytest.mark.gpu),
        pytest.param("superpoint", "cuda", 60, marks=pytest.mark.tensorrt),
    ],
)
def test_the_nodes_give_the_offline_commands_poses(
    harness, data, models, tmp_path, extractor, where, frames
):
    kitti, model = data / "kitti-odometry", models / "superpoint.onnx"
    own = {"model": model} if extractor == "superpoint" else {}
    harness.start(extractor, device=where, lossless=True, **own)
    harness.start("tracker", device=where, lossless=True)
    odoms, paths = harness.listen("odom", Odometry), harness.listen("path", Path)
    options = ["--extractor", extractor, "--device", where, "--max-frames", frames]
    options += ["--model", model] * len(own)
    assert main(list(map(str, ["odometry", kitti, "-o", tmp_path / "poses", *options]))) == 0
    assert harness.run("play", kitti, "--rate", 0, "--max-frames", frames).finish() == 0
    wait_until(lambda: paths and len(paths[-1].poses) == len(odoms) == frames)

    offline = np.loadtxt(tmp_path / "poses")
    poses = [invert(BODY_FROM_OPTICAL) @ pose_from_msg(each.pose.pose) for each in odoms]
    assert np.allclose([pose[:3, 3] for pose in poses], offline[:, 1:4], atol=1e-6)
    assert np.allclose(stamps_of(odoms), offline[:, 0])
    truth = trajectories.kitti_poses(kitti / "poses/03.txt")[:frames]
    assert trajectories.position_errors(poses, truth)[-1] < 0.58
    assert (odoms[0].header.frame_id, odoms[0].child_frame_id) == (
        "odom",
        "left_camera_optical_frame",
    )
    assert [each.pose for each in paths[-1].poses] == [each.pose.pose for each in odoms]


def test_the_base_frames_odometry_through_loss_reset_and_a_loop(harness, device):
    tf2_msgs = pytest.importorskip("tf2_msgs.msg")
    mount = make_pose(exp_rotation((0, 0.2, 0.5)), (0.3, 0.1, 0.5)) @ BODY_FROM_OPTICAL
    right = make_pose(np.eye(3), (SMALL_ROOM.baseline_m, 0, 0))
    publish_static(harness, ("robot", "optical", mount), ("optical", "right/optical", right))
    node = harness.start(
        "tracker", device=device, base_frame="robot", odom_frame="start", publish_tf=True
    )
    transforms = harness.listen("/tf", tf2_msgs.TFMessage)
    frames = harness.listen("rgbd_image", pytest.importorskip("rtabmap_msgs.msg").RGBDImage)
    feed = Feed(
        harness, *(p + t for p in ("", "right/") for t in ("camera_info", "features", "image"))
    )

    def pair(index):  # with no baseline in P, so that TF must give it
        return [replace(view, camera=SMALL_ROOM.camera) for view in small_room(index)]

    library = Tracker(device=device)
    for index in range(4):
        tracks = feed.step(pair(index), 10 + index / 20)
        expected = library.track(10**10 + index * 50_000_000, *small_room(index)).tracks
        assert tracks.ids.tolist() == expected.ids.tolist()
        assert tracks.ages.tolist() == expected.ages.tolist()
        assert np.allclose(tracks.points, expected.points, atol=1e-4, equal_nan=True)
    truth = [mount @ SMALL_ROOM.pose(index) @ invert(mount) for index in range(4)]
    assert np.allclose(feed.poses(4), truth, atol=0.01)
    last, step = feed.odoms[-1], invert(truth[2]) @ truth[3]
    assert (last.header.frame_id, last.child_frame_id) == ("start", "robot")
    assert feed.tracks[-1].header == sensors.make_header(10_150_000_000, "optical")
    linear = last.twist.twist.linear
    assert np.allclose([linear.x, linear.y, linear.z], step[:3, 3] * 20, atol=0.12)
    for covariance in last.pose.covariance, last.twist.covariance:
        assert 0 < np.linalg.eigvalsh(np.reshape(covariance, (6, 6))).min() < 0.01
    wait_until(lambda: len(transforms) == 4)
    (link,) = transforms[-1].transforms
    assert (link.header, link.child_frame_id) == (last.header, "robot")
    assert link.transform.rotation == last.pose.pose.orientation

    assert not feed.step(list(map(black, pair(0))), 10.2)
    status = harness.status("tracker", lambda status: status.get("tracking") == "lost")
    assert status["lost_frames"] == "1"
    assert "tracking is lost" in node.log
    feed.step(pair(50), 10.25)
    feed.step(pair(51), 10.3)
    *_, before, resumed = feed.poses(5)
    assert np.allclose(resumed, before)
    assert feed.odoms[-1].pose.covariance[0] >= 9999

    assert harness.call(Trigger, "reset", Trigger.Request()).success
    for count, stamp_s in (6, 10.35), (8, 0.0):
        assert set(feed.step(pair(52), stamp_s).ages) == {1}
        assert np.allclose(feed.poses(count)[-1], np.eye(4))
        assert feed.odoms[-1].pose.covariance[0] >= 9999
        assert feed.step(pair(53), stamp_s + 0.05).ages.max() == 2
    wait_until(lambda: len(frames) == 4)  # the first frame, and each that follows a break
    assert stamps_of(frames) == [10.0, 10.3, 10.35, 0.0]


def test_depth_with_its_own_stamps_and_a_calibration_file(harness, tmp_path):
    (fx, _, cx), (_, fy, cy), _ = SMALL_ROOM.camera.matrix.tolist()
    (tmp_path / "camchain.yaml").write_text(
        f"cam0: {{camera_model: pinhole, intrinsics: {[fx, fy, cx, cy]}, resolution: [376, 240],\n"
        "  distortion_model: radtan, distortion_coeffs: [0, 0, 0, 0]}\n"
    )
    node = harness.start(
        "tracker", calibration=tmp_path / "camchain.yaml", base_frame="", device="cpu"
    )
    overlays = harness.listen("tracks/image", Image)
    feed = Feed(harness, "features", "image", "depth")
    for index in range(6):
        depth = SMALL_ROOM.depth(index)
        forms = depth, np.rint(depth * 1000).astype(np.uint16), depth[:100].copy()
        feed.step(small_room(index)[:1], 1 + index / 20, depth=forms[index % 3])
    truth = [BODY_FROM_OPTICAL @ SMALL_ROOM.pose(index) for index in range(6)]
    assert np.allclose(feed.poses(6), truth, atol=0.01)
    assert "376x100" in node.log
    drawn = np.reshape(wait_until(lambda: overlays)[-1].data, (240, 376, 3))
    assert (drawn[..., 0] != drawn[..., 2]).sum() > 1000


def test_orb_slams_file_gives_the_depths_unit_and_may_lack_a_size(harness, tmp_path):
    (fx, _, cx), (_, fy, cy), _ = SMALL_ROOM.camera.matrix.tolist()
    (path := tmp_path / "settings.yaml").write_text(
        f"Camera.fx: {fx}\nCamera.fy: {fy}\nCamera.cx: {cx}\nCamera.cy: {cy}\nDepthMapFactor: 5000"
    )
    harness.start("tracker", calibration=path, calibration_size=[376, 240], device="cpu")
    feed = Feed(harness, "features", "image", "depth")
    tracks = feed.step(small_room(0)[:1], 1, depth=np.full((240, 376), 10000, np.uint16))
    assert np.nanmedian(tracks.points[:, 2]) == pytest.approx(2, rel=1e-3)


def test_a_baseline_of_the_wrong_sign_and_unit_is_reported(harness):
    node = harness.start("tracker", cameras="stereo", lossless=True, device="cpu")
    topics = "camera_info", "features", "image"
    feed = Feed(harness, *(side + each for each in topics for side in ("", "right/")))
    for index in range(3):
        left, right = small_room(index)
        wrong = replace(right.camera, projection=right.camera.projection * (1, 1, 1, -1000))
        feed.step([left, replace(right, camera=wrong)], 1 + index / 20)
    wait_until(lambda: "wrong sign" in node.log)
    assert node.log.count("baseline is 120 m") == 1


def test_one_uncalibrated_camera_gives_capped_tracks_and_says_what_is_missing(harness):
    node = harness.start("tracker", max_tracks=40, max_rate_hz=10, lossless=True, device="cpu")
    feed = Feed(harness, "camera_info", "features", "right/features")
    feed.publishers["features"].publish(PointCloud2())
    for index in range(7):
        feed.send([replace(small_room(index)[0], camera=None)], 1 + index / 20)
    wait_until(lambda: len(feed.tracks) == 4)
    assert stamps_of(feed.tracks) == [1.0, 1.1, 1.2, 1.3]
    tracks = tracks_from_msg(feed.tracks[-1])
    assert 30 < len(tracks) <= 40
    assert tracks.ages.max() > 2
    status = harness.status("tracker", lambda status: status["frames_out"] == "7")
    assert (status["tracking"], status["unpaired"], status["bad_frames"]) == ("no_depth", "0", "1")
    assert not feed.odoms
    assert "all zeros" in node.log

    assert harness.set_parameter("max_tracks", 10, "tracker").successful
    assert len(feed.step(small_room(7)[:1], 1.4)) == 10
    for label in "deactivate", "cleanup", "configure", "activate":
        assert harness.transition(label, "tracker")


def test_under_overload_stereo_still_gives_pairs(harness):
    harness.start("orb", "tracker", device="cpu")
    tracks, odoms = harness.listen("tracks"), harness.listen("odom", Odometry)
    sides = [
        [
            harness.advertise(prefix + name, KINDS[name], qos_profile_sensor_data)
            for name in ("camera_info", "image")
        ]
        for prefix in ("", "right/")
    ]
    frames = [
        [camera_messages(view.image.pixels, view.camera) for view in small_room(index)]
        for index in range(4)
    ]
    sent = 0
    while len(odoms) < 8 or sent < 200:
        header = sensors.make_header(10**9 + sent * 4_000_000, "optical")
        for publishers, view in zip(sides, frames[abs(sent // 20 % 6 - 3)], strict=True):
            for publisher, name in zip(publishers, ("camera_info", "image"), strict=True):
                view[name].header = header
                publisher.publish(view[name])
        sent += 1
        assert sent < 30000
        time.sleep(0.004 * (sent % 4 == 0))  # in bursts, which no node keeps up with
    assert len(tracks) < sent / 2
    with_depth = [np.isfinite(tracks_from_msg(each).points).mean() > 0.5 for each in tracks[1:]]
    assert np.mean(with_depth) > 0.8


@pytest.mark.slow
def test_skewed_and_late_stamps_and_half_size_rvl_depth_in_a_links_frame(harness):
    pytest.importorskip("tf2_msgs.msg")
    publish_static(harness, ("base_link", "camera_link", np.eye(4)))
    node = harness.start("tracker", device="cpu", lossless=True, depth_unit_m=0.0005)
    odoms, kinds = harness.listen("odom", Odometry), {"depth/compressedDepth": CompressedImage}
    kinds |= {p + t: KINDS[t] for p in ("", "right/") for t in ("camera_info", "features")}
    publishers = {topic: harness.advertise(topic, kind) for topic, kind in kinds.items()}
    library, expected = Tracker(device="cpu"), []
    for index, ms in (0, 1000), (1, 1050), (1, 1049), (2, 1100), (3, 1150):
        views = trajectories.without_images(small_room(index))
        samples = np.rint(SMALL_ROOM.depth(index)[::2, ::2] * 2000).astype(np.uint16)
        for prefix, view, late_ms in zip(("", "right/"), views, (0, 8), strict=True):
            header = sensors.make_header((ms + late_ms) * 10**6, f"{prefix}camera_link")
            publishers[f"{prefix}camera_info"].publish(sensors.camera_to_msg(view.camera, header))
            time.sleep(0.2 * (not index))
            publishers[f"{prefix}features"].publish(features_to_msg(view.features, header))
            if not prefix:
                depth = "16UC1; compressedDepth rvl", encode_rvl(samples), header
                publishers["depth/compressedDepth"].publish(sensors.compressed_to_msg(*depth))
        if ms != 1049:
            metres = resized(samples / np.float32(2000), (376, 240))
            pose = library.track(ms * 10**6, *views, depth=metres).odometry.pose
            expected.append(BODY_FROM_OPTICAL @ pose @ invert(BODY_FROM_OPTICAL))
    wait_until(lambda: len(odoms) == 4)
    np.testing.assert_allclose(
        [pose_from_msg(each.pose.pose) for each in odoms], expected, atol=1e-4
    )
    assert all(word in node.log for word in ("simultaneous", "out of order", "like a link"))
