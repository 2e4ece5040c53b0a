"""The loop closer in processes of its own, over real DDS."""

import time

import cv2
import numpy as np
import pytest
from nav_msgs.msg import Odometry
from rclpy.parameter import Parameter
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CameraInfo, PointCloud2
from std_srvs.srv import Trigger
from support.clouds import features_to_msg, tracks_to_msg
from support.harness import send
from support.places import (
    CAMERA,
    Street,
    matchers_asked_for,
    name_of,
    pose_error,
    standing_at,
    write_global_model,
)
from support.processes import wait_until
from visualization_msgs.msg import Marker, MarkerArray

from trt_frontend.errors import ParameterError
from trt_frontend.odometry.keyframe import FrameName, Keyframe
from trt_frontend.places.closer import Closure, LoopCloser
from trt_frontend.places.relative_pose import UNKNOWN
from trt_frontend.recordings import open_recording
from trt_frontend.recordings.recording import even_stamp_ns
from trt_frontend.recordings.rendered import RenderedSequence
from trt_frontend.ros.messages.loops import (
    closure_from_msg,
    closure_to_msg,
    keyframe_from_msg,
    keyframe_to_bytes,
)
from trt_frontend.ros.messages.poses import odometry_to_msg
from trt_frontend.ros.messages.sensors import camera_to_msg, make_header
from trt_frontend.ros.nodes.loop_closure.node import LoopClosureNode
from trt_frontend.ros.nodes.loop_closure.parameters import LoopNodeParameters, sources_of

PCA_64 = "superpoint_f32_0123abcd"
NODE = "loop_closure"


def header_of(number):
    return make_header(name_of(number).stamp_ns, "camera")


def drive(publisher, street, places, start=0, camera=None):
    for number, x in enumerate(places, start):
        publisher.publish(features_to_msg(street.features(x), header_of(number), camera))


def finished(harness, frames):
    return harness.status(NODE, lambda status: int(status["frames_out"]) >= frames)


@pytest.mark.parametrize("kind", ["orb", PCA_64])
def test_a_compact_keyframe_is_under_20_kb_and_arrives_unchanged(kind):
    name = FrameName("a", "a_rather_long_name/left_camera_optical_frame", 10**18)
    sent = Keyframe.of(Street(kind=kind, per_m=100).tracks(5), name).compact()
    content = keyframe_to_bytes(sent)
    assert len(sent) == 200
    assert len(content) < 20_000
    received = keyframe_from_msg(deserialize_message(content, PointCloud2), name)
    assert received.kind == sent.kind
    np.testing.assert_array_equal(received.points, sent.points)
    np.testing.assert_array_equal(received.descriptors, sent.descriptors)


def test_the_matcher_follows_offline_and_precision(ros, monkeypatch):
    asked = matchers_asked_for(monkeypatch)
    values = {"matcher_model": "lighterglue", "precision": "fp32", "offline": True}
    node = LoopClosureNode(parameter_overrides=[Parameter(n, value=values[n]) for n in values])
    node.trigger_configure()
    node.destroy_node()
    assert asked == [("fp32", True)]


def test_a_closure_names_both_frames():
    query, match = FrameName("fleet/a", "a/cam", 7 * 10**9), FrameName("b", "b/cam", 1_000_000_005)
    message = closure_to_msg(Closure(query, match, 50, 0.5, UNKNOWN))
    assert (message.child_frame_id, message.header.frame_id) == (
        "fleet/a:a/cam",
        "b:b/cam@1.000000005",
    )
    *names, pose = closure_from_msg(message)
    assert (names, pose.kind) == ([query, match], "none")


def test_robots_are_named_by_their_topics():
    def sources(*topics):
        options = LoopNodeParameters(topics=topics)
        found = sources_of(options, "/a", lambda name: name if name[0] == "/" else f"/a/{name}")
        return [(each.robot, each.topics, each.is_own) for each in found]

    assert sources("tracks", "features", "/a/keyframes", "/b/keyframes", "c=/x/y", "/cam2") == [
        ("a", ["features", "tracks"], True),
        ("b", ["/b/keyframes"], False),
        ("c", ["/x/y"], False),
        ("cam2", ["/cam2"], False),
    ]
    for wrong in ("/b/keyframes", "/b/features"), ("a b",), ("b:1=tracks",), ():
        with pytest.raises(ParameterError, match="topics"):
            sources(*wrong)


def test_all_of_a_robots_cameras_are_its_own():
    def own(**options):
        found = sources_of(LoopNodeParameters(**options), "/a", lambda name: f"/a/{name}")
        return [(each.robot, each.prefix) for each in found if each.is_own]

    assert own(cameras=("front", "/rear")) == [("a", "front/"), ("a", "/rear/")]
    assert own(topics=("r=right/features", "r=features", "b/tracks")) == [
        ("r", ""),
        ("r", "right/"),
    ]
    assert own(topics=("r=x/features", "r=y/features")) == [("r", "x/"), ("r", "y/")]
    assert own(topics=("a=/x/features", "/b/features")) == [("a", "/x/")]
    assert own(topics=("r=/x/features", "r=/y/features")) == own(topics=("b/features",)) == []


def test_each_camera_gives_keyframes_and_the_odometry_rules_out_a_far_closure(harness):
    harness.start(NODE, cameras=["front", "rear"], recent_keyframes=3, lossless=True, device="cpu")
    keyframes, odom = harness.listen("keyframes"), harness.advertise("odom", Odometry)
    front, rear = (harness.advertise(f"{name}/tracks", PointCloud2) for name in ("front", "rear"))
    rear.publish(tracks_to_msg(Street(seed=1).tracks(0), make_header(1, "rear")))
    street = Street()
    for number, x in enumerate([0, 1, 2, *range(5, 30, 3), 0, 1, 2]):
        pose = standing_at(2 * number)
        odom.publish(odometry_to_msg(header_of(number), "base", pose, np.eye(6) * 1e-4))
        time.sleep(0.03)
        front.publish(tracks_to_msg(street.tracks(x), header_of(number)))
    status = harness.status(NODE, lambda status: status["ruled_out"] == "3")
    assert int(status.get("closures", 0)) == 0
    wait_until(lambda: {each.header.frame_id for each in keyframes} == {"camera", "rear"})


def test_each_robots_closures_say_how_much_of_the_pose_is_known(harness):
    topics = ["tracks", "b/features", "c/features", "d/features"]
    harness.start(NODE, topics=topics, robot="a", lossless=True, device="cpu")
    closures = harness.listen("loop_closures", Odometry)
    markers = harness.listen("loop_closures/markers", MarkerArray)
    a, b, c, d = (harness.advertise(topic, PointCloud2) for topic in topics)
    harness.advertise("c/camera_info", CameraInfo).publish(camera_to_msg(CAMERA, header_of(0)))
    street = Street(kind=PCA_64)
    for x in range(4):
        a.publish(tracks_to_msg(street.tracks(x), header_of(x)))
    finished(harness, 4)
    drive(b, street, [0.2, 1.2, 2.2, 30, 31, 32])
    wait_until(lambda: len(closures) == 3)
    drive(b, street, [40, 41, 42], start=6, camera=CAMERA)
    finished(harness, 13)
    drive(c, street, [1.3, 2.3, 3.3, 40.3, 41.3, 42.3])
    wait_until(lambda: len(closures) == len(markers) == 9)

    found = list(map(closure_from_msg, closures))
    summary = [(query.robot, match.robot, pose.kind) for query, match, pose in found]
    assert summary[:3] == [("b", "a", "none")] * 3
    assert summary[5:] == [("c", "a", "metric")] + [("c", "b", "direction")] * 3
    np.testing.assert_allclose(found[5][2].matrix[:3, 3], (0.3, 0, 0), atol=0.05)
    np.testing.assert_allclose(found[6][2].matrix[:3, 3], (1, 0, 0), atol=0.1)
    assert found[5][1].stamp_ns == name_of(3).stamp_ns
    _, line, label = markers[5].markers
    assert (line.header.frame_id, label.text) == ("camera", "a")
    assert line.points[1].x == pytest.approx(-0.3, abs=0.05)

    drive(d, Street(kind="superpoint_f32_ffffffff"), [0, 1, 2])
    status = harness.status(NODE, lambda status: status["bad_frames"] == "3")
    assert "d gives descriptors of the kind superpoint_i8_ffffffff" in status["message"]
    assert len(closures) == 9


def test_a_map_is_saved_on_request_and_at_exit_and_serves_the_next_run(harness, tmp_path):
    path, street, saved = tmp_path / "maps/site.map", Street(), LoopCloser("cpu")
    first = harness.start(NODE, map_file=path, robot="a", lossless=True, device="cpu")
    features = harness.advertise("features", PointCloud2)
    drive(features, street, range(3))
    finished(harness, 3)
    assert "saved 3 keyframes" in harness.call(Trigger, "save_map", Trigger.Request()).message
    drive(features, street, range(3, 6), start=3)
    finished(harness, 6)
    assert first.interrupt() == 0
    saved.load(path)
    assert len(saved.map) == 6

    harness.start(NODE, map_file=path, robot="a", device="cpu")
    closures = harness.listen("loop_closures", Odometry)
    stamps = iter(range(100, 1000))
    wait_until(lambda: drive(features, street, [4], next(stamps)) or time.sleep(0.1) or closures)
    assert closure_from_msg(closures[0])[1] == name_of(4, "a")._replace(number=0)


def test_a_calibration_file_outranks_the_rays_that_came_with_the_features(harness, tmp_path):
    matrix = "{rows: 3, cols: 3, data: [100, 0, 300, 0, 200, 250, 0, 0, 1]}"
    lens = "distortion_model: plumb_bob\ndistortion_coefficients: {data: [0, 0, 0, 0, 0]}"
    text = f"image_width: 640\nimage_height: 480\ncamera_matrix: {matrix}\n{lens}\n"
    (tmp_path / "camera.yaml").write_text(text)
    harness.start(NODE, calibration=tmp_path / "camera.yaml", lossless=True, device="cpu")
    keyframes = harness.listen("keyframes")
    drive(harness.advertise("features", PointCloud2), Street(), [0], camera=CAMERA)
    points = keyframe_from_msg(wait_until(lambda: keyframes)[0], name_of(0)).points
    np.testing.assert_allclose(points[:, 3:5], (points[:, :2] - (300, 250)) / (100, 200), atol=1e-5)


def test_a_map_that_does_not_load_is_never_overwritten(harness, tmp_path):
    (path := tmp_path / "site.map").write_bytes(content := b"TRTFMAP\n" + bytes(100))
    command = harness.run("node", NODE, map_file=path, device="cpu")
    assert not harness.transition("configure", NODE)
    assert "is damaged" in command.log
    assert not harness.call(Trigger, "save_map", Trigger.Request()).success
    assert command.interrupt() == 0
    assert path.read_bytes() == content


def test_the_global_model_takes_each_frames_image(harness, tmp_path, network_device):
    model, path = write_global_model(tmp_path / "model.onnx"), tmp_path / "site.map"
    options = {"global_model": model, "device": network_device, "optimization_level": 0}
    harness.start(NODE, map_file=path, lossless=True, **options)
    features, images = harness.advertise("features", PointCloud2), harness.advertise()
    drive(features, Street(), [0])
    send(images, np.full((480, 640), 100, np.uint8))
    finished(harness, 1)
    assert harness.transition("deactivate", NODE)
    assert harness.transition("cleanup", NODE)
    (closer := LoopCloser("cpu")).load(path)
    vector = closer.map.trails[0].places[0].keyframe.overall.vector
    np.testing.assert_allclose(vector, np.full(72, 72**-0.5), atol=1e-3)


def write_kitti(room, numbers, folder):
    for side in "image_0", "image_1":
        (folder / side).mkdir(parents=True)
    for row, number in enumerate(numbers):
        shot = room.shot(number)
        cv2.imwrite(str(folder / f"image_0/{row:06d}.png"), shot.left.image)
        cv2.imwrite(str(folder / f"image_1/{row:06d}.png"), shot.right.image)
    (folder / "times.txt").write_text("".join(f"{even_stamp_ns(n) / 1e9}\n" for n in numbers))
    cameras = enumerate((room.camera, room.right_camera))
    lines = (f"P{n}: {' '.join(map(str, each.projection.ravel()))}\n" for n, each in cameras)
    (folder / "calib.txt").write_text("".join(lines))
    return folder


@pytest.mark.slow
def test_two_robots_close_the_rendered_loop_between_them_by_compact_keyframes(
    harness, tmp_path, device
):
    room, here = RenderedSequence(), harness.node.get_namespace()
    parts = {"a": range(0, 14), "b": range(104, 120)}
    topics = ["features", "tracks", *(f"{name}={here}/{name}/keyframes" for name in parts)]
    closures = {name: harness.listen(f"{name}/loop_closures", Odometry) for name in parts}
    radio, markers = (
        harness.listen("a/keyframes"),
        harness.listen("b/loop_closures/markers", MarkerArray),
    )
    for name, numbers in parts.items():  # so b comes into range late
        inside = "--ros-args", "-r", f"__ns:={here}/{name}"
        options = {"topics": topics, "robot": name, "lossless": True, "device": device}
        nodes = harness.run("node", "orb", "tracker", NODE, *inside, autostart=True, **options)
        wait_until(lambda nodes=nodes: nodes.log.count("listening on") == 3, 200)
        folder = write_kitti(room, numbers, tmp_path / name)
        assert harness.run("play", folder, "--rate", 0, *inside).finish() == 0
    wait_until(lambda: len(closures["a"]) >= 4 and len(closures["b"]) >= 12 and markers)

    stamps = {
        shot.left.stamp_ns: n
        for name in parts
        for n, shot in zip(parts[name], open_recording(tmp_path / name), strict=True)
    }
    for query, match, pose in map(closure_from_msg, closures["a"] + closures["b"]):
        error = pose_error(pose, *(room.pose(stamps[each.stamp_ns]) for each in (query, match)))
        assert (query.robot, match.robot, pose.kind) == ("b", "a", "metric")
        assert np.linalg.norm(error[:3]) < 0.05
        assert np.degrees(np.linalg.norm(error[3:])) < 1
    assert max(len(serialize_message(each)) for each in radio) < 20_000
    dot = markers[0].markers[0]
    assert (dot.header.frame_id, dot.type) == ("odom", Marker.SPHERE)
