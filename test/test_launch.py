"""The launch files under the real `ros2 launch`. Other packages' programs are stand-ins."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
import uuid
from importlib.util import find_spec
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml

# Not imported: launch replaces the logger class, which hides later loggers from other tests.
if not (find_spec("launch_ros") and find_spec("ros2launch")):
    pytest.skip("needs launch_ros and `ros2 launch`, which have no wheels", allow_module_level=True)

import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped
from lifecycle_msgs.srv import ChangeState
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image, PointCloud, PointCloud2
from support import bags
from support.consumers import read_as_vins
from support.launcher import COMMAND, PROFILE, ROOT, Launcher
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray

from trt_frontend.geometry.poses import from_quaternion, invert
from trt_frontend.recordings.simulation import Simulation, paths, rigs
from trt_frontend.ros.environment import transport_environment
from trt_frontend.ros.messages.sensors import image_to_msg, make_header

PARENT = """
from launch import LaunchDescription
from launch.actions import GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import PushRosNamespace

def include(**arguments):
    source = PythonLaunchDescriptionSource({source!r})
    return IncludeLaunchDescription(source, launch_arguments=arguments.items())

def show(context):
    print("parent sees", sorted(context.launch_configurations), flush=True)

def generate_launch_description():
    return LaunchDescription([
        PushRosNamespace("robot"),
        GroupAction([include(namespace="front", device="cpu", lossless="true")]),
        include(),
        OpaqueFunction(function=show),
    ])
"""


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    for name in PROFILE, "FASTDDS_DEFAULT_PROFILES_FILE":
        monkeypatch.delenv(name, raising=False)
    context = rclpy.Context()
    rclpy.init(args=[], context=context)
    node = rclpy.create_node("watcher", namespace=f"/t{uuid.uuid4().hex[:8]}", context=context)
    launcher = Launcher(tmp_path, node)
    yield launcher
    try:
        launcher.stop()
    finally:
        node.destroy_node()
        context.shutdown()
    assert "Traceback" not in launcher.log
    assert "failed to terminate" not in launcher.log


@pytest.fixture
def recording(tmp_path, room):
    folder = tmp_path / "three frames"
    folder.mkdir()
    for index in range(3):
        cv2.imwrite(str(folder / f"{index}.png"), room[:200, :300])
    return SimpleNamespace(folder=folder, play=f"exec {COMMAND} play '{folder}'")


def profile():
    return transport_environment().get(PROFILE, "")


@pytest.mark.parametrize("key", ["/**", "/**/orb", "{namespace}/orb"])
def test_arguments_outrank_the_file_which_outranks_the_defaults(launcher, tmp_path, key):
    file = tmp_path / "mine.yaml"
    values = "{autostart: false, device: cuda, lossless: true}"
    file.write_text(f"{key.format(namespace=launcher.namespace)}:\n  ros__parameters: {values}\n")
    launcher.start("extractor.launch.py", params_file=file, device="cpu")
    launcher.wait_for_text("waiting to be configured")
    assert launcher.parameters("orb", "autostart", "device", "lossless") == [False, "cpu", True]


def test_a_missing_parameter_file_stops_the_launch(launcher):
    launcher.start("extractor.launch.py", params_file="absent.yaml")
    assert launcher.process.wait(60) == 1
    assert "params_file:=absent.yaml does not exist" in launcher.log


def test_it_is_included_twice_and_leaves_nothing_in_the_parent(launcher, tmp_path):
    parent = tmp_path / "parent.launch.py"
    parent.write_text(PARENT.format(source=str(ROOT / "launch/extractor.launch.py")))
    launcher.start(parent, namespace="")
    launcher.wait_for_text("listening on /robot/front/image")
    launcher.wait_for_text("listening on /robot/image")
    assert launcher.parameters("/robot/front/orb", "device", "lossless") == ["cpu", True]
    assert launcher.parameters("/robot/orb", "device", "lossless") == ["auto", False]
    assert "parent sees ['ros_namespace']" in launcher.log


def test_stereo_takes_each_camera_info_from_beside_its_image(launcher):
    launcher.start("stereo.launch.py", right_image="second/image_rect", device="cpu")
    topics = "left/image_raw", "left/camera_info", "second/image_rect", "second/camera_info"
    count = launcher.node.count_subscribers
    launcher.wait_for(lambda: all(count(f"{launcher.namespace}/{topic}") for topic in topics))
    assert launcher.parameters("orb", "cameras") == ["stereo"]


def test_a_node_that_loses_its_gpu_is_respawned_and_answers_again(launcher, room, device):
    faulty = (
        f"PYTHONPATH={ROOT}:{ROOT}/test exec {shlex.quote(sys.executable)} -m support.faulty_gpu"
    )
    script = f"""{faulty} "$@" --ros-args -p 'device:="{device}"'"""
    launcher.provide("lib/trt_frontend/trt-frontend", script)
    received, camera = (
        launcher.listen("features"),
        launcher.node.create_publisher(Image, "image", 1),
    )
    image = image_to_msg(room[:200, :300], make_header(1, "camera"))
    launcher.node.create_timer(0.1, lambda: camera.publish(image))
    launcher.start("extractor.launch.py")
    launcher.wait_for(lambda: received)
    os.kill(int(re.search(r"started with pid \[(\d+)", launcher.log)[1]), signal.SIGUSR1)
    launcher.wait_for_text("exit code 1")
    launcher.wait_for(lambda: launcher.log.count("listening on") == 2)
    before = len(received)
    launcher.wait_for(lambda: len(received) > before)
    assert "fatal CUDA error" in launcher.log
    assert received[-1].data == received[0].data


def test_every_played_frame_comes_out(launcher, recording):
    received = launcher.listen("features")
    launcher.start("play.launch.py", input=recording.folder, rate="0", device="cpu")
    launcher.wait_for_text("Played 3 frames")
    launcher.wait_for(lambda: len(received) == 3)
    assert launcher.process.wait(60) == 0


def test_a_player_that_fails_ends_the_launch_with_an_error(launcher, tmp_path):
    (tmp_path / "cut.bag").write_text("no bag")
    launcher.start("play.launch.py", input=tmp_path / "cut.bag", delay="0", device="cpu")
    assert launcher.process.wait(90) == 1
    assert "the player failed with status 1" in launcher.log


@pytest.mark.parametrize(
    ("argument", "node"), [("detector_model", "detector"), ("map_file", "loop_closure")]
)
def test_a_node_that_cannot_configure_ends_the_launch(launcher, recording, argument, node):
    (launcher.folder / "junk").write_text("neither a model nor a map")
    launcher.start("pipeline.launch.py", input=recording.folder, device="cpu", **{argument: "junk"})
    assert launcher.process.wait(90) == 1
    assert "cannot configure" in launcher.log
    assert f"{launcher.namespace}/{node} cannot start" in launcher.log


def test_a_map_that_is_not_saved_fails_the_launch(launcher, recording, tmp_path, monkeypatch):
    monkeypatch.setenv("TRT_FRONTEND_CACHE", str(tmp_path / "cache"))
    options = {"input": recording.folder, "map_file": tmp_path / "disk/site.map", "device": "cpu"}
    launcher.start("pipeline.launch.py", **options)
    launcher.wait_for(lambda: launcher.log.count("listening on") == 4)
    (tmp_path / "disk").rename(tmp_path / "pulled")
    (tmp_path / "disk").touch()
    assert launcher.process.wait(90) == 1
    assert "loop_closure failed with status 1" in launcher.log


def test_each_part_of_a_preset_reaches_its_node(launcher, tmp_path, data):
    sections = {
        "launch": {"extractor": "superpoint", "autostart": False, "odom_frame": "preset"},
        "/**": {"min_share": 0.3, "queue_size": 7},
        "/**/superpoint": {"queue_size": 8},
        "tracker": {"max_tracks": 77, "path_length": 5},
        "/**/loop_closure": {"robot": "r2"},
    }
    for name, content in ("preset", sections), ("file", {"/**": {"path_length": 6}}):
        nodes = {key: {"ros__parameters": values} for key, values in content.items()}
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(nodes))
    lens = data / "euroc-v101-still/mav0/cam0/sensor.yaml"
    options = {"preset": "preset.yaml", "params_file": "file.yaml", "calibration": lens}
    launcher.start("pipeline.launch.py", odom_frame="given", calibration_size="752x480", **options)
    names = "max_tracks", "path_length", "queue_size", "odom_frame"
    assert launcher.parameters("tracker", *names) == [77, 6, 7, "given"]
    assert launcher.parameters("superpoint", "queue_size") == [8]
    names = "min_share", "queue_size", "robot", "calibration"
    assert launcher.parameters("loop_closure", *names) == [0.3, 7, "r2", str(lens)]
    for node in "tracker", "loop_closure":
        assert list(*launcher.parameters(node, "calibration_size")) == [752, 480]
    assert "unknown parameter" not in launcher.log


def test_a_presets_misspelt_argument_stops_the_launch(launcher, tmp_path):
    (tmp_path / "mine.yaml").write_text("launch:\n  ros__parameters: {right_imag: /right}")
    launcher.start("pipeline.launch.py", preset="mine.yaml")
    assert launcher.process.wait(60) == 1
    assert "'right_imag': did you mean 'right_image'?" in launcher.log


def test_an_argument_for_a_node_that_does_not_run_is_named(launcher):
    launcher.start("extractor.launch.py", planar="true", autostart="false")
    launcher.wait_for_text("waiting to be configured")
    assert "`planar` has no effect without tracker:=true" in launcher.log


def test_every_played_frame_is_tracked_on_request(launcher, recording):
    received = launcher.listen("tracks")
    launcher.start("play.launch.py", input=recording.folder, rate="0", device="cpu", tracker="true")
    launcher.wait_for(lambda: len(received) == 3)


@pytest.mark.parametrize("key", ["/**", "/**/tracker", "{namespace}/tracker"])
def test_the_tracker_keeps_its_name_and_the_same_order_of_precedence(launcher, tmp_path, key):
    file = tmp_path / "mine.yaml"
    values = "{max_tracks: 99, odom_frame: filed, vins: mono}"
    file.write_text(f"{key.format(namespace=launcher.namespace)}:\n  ros__parameters: {values}\n")
    launcher.start("vins.launch.py", params_file=file, vins="fusion", odom_frame="1", device="cpu")
    names = "max_tracks", "max_rate_hz", "odom_frame", "vins", "device"
    assert launcher.parameters("tracker", *names) == [99, 10, "1", "fusion", "cpu"]
    assert launcher.parameters("orb", "device") == ["cpu"]
    launcher.wait_for(lambda: launcher.node.count_publishers("/vins_restart"))


def test_the_tracker_reads_the_depth_topic(launcher):
    launcher.start("tracker.launch.py", image="color/image_raw", depth="aligned", device="cpu")
    launcher.node.create_publisher(Image, "aligned", 1)
    topics = "color/image_raw", "color/camera_info", "aligned"
    count = launcher.node.count_subscribers
    launcher.wait_for_text(f"listening on {launcher.namespace}/features")  # within the process
    launcher.wait_for(lambda: all(count(f"{launcher.namespace}/{topic}") for topic in topics))


def test_vins_gets_its_cloud_on_its_own_topic(launcher, data, euroc):
    received = launcher.listen("/feature_tracker/feature", PointCloud)
    lens = data / "euroc-v101-still/mav0/cam0/sensor.yaml"
    launcher.start("vins.launch.py", calibration=lens, device="cpu")
    camera = launcher.node.create_publisher(Image, "image", 1)

    def show():
        camera.publish(image_to_msg(euroc, make_header(time.time_ns(), "camera")))

    launcher.node.create_timer(0.2, show)
    launcher.wait_for(lambda: received)
    assert 50 < len(read_as_vins(received[0], "mono")) <= 150


def test_rtabmap_is_told_to_use_our_features_and_odometry(launcher):
    script = f'for word; do test -f "$word" && cp "$word" given.yaml; done; echo "got ${PROFILE}."'
    launcher.provide("lib/rtabmap_slam/rtabmap", script)
    launcher.start("rtabmap.launch.py", base_frame="body", database_path="1", device="cpu")
    launcher.wait_for_text(f"got {profile()}.")
    (given,) = yaml.safe_load((launcher.folder / "given.yaml").read_text()).values()
    given = given["ros__parameters"]
    assert (given["subscribe_rgbd"], given["Mem/UseOdomFeatures"]) == (True, "true")
    assert given["Vis/FeatureType"] == given["Kp/DetectorStrategy"] == "2"
    assert (given["frame_id"], given["database_path"]) == ("body", "1")
    assert launcher.parameters("tracker", "base_frame", "publish_tf") == ["body", True]
    topics = f"{launcher.namespace}/odom", f"{launcher.namespace}/rgbd_image"
    launcher.wait_for(lambda: all(map(launcher.node.count_publishers, topics)))


def test_the_camera_gets_our_transport_and_its_images_reach_the_node(launcher, recording):
    script = f'echo "profile=${PROFILE}."; {recording.play} --loop "$@" -r image:=image_raw'
    launcher.provide("lib/usb_cam/usb_cam_node_exe", script)
    received = launcher.listen("features")
    launcher.start("usb_cam.launch.py", device="cpu")
    launcher.wait_for(lambda: received)
    assert f"profile={profile()}." in launcher.log


def test_the_bag_starts_only_when_the_node_is_active(launcher, recording):
    image = f"{launcher.namespace}/camera/image_raw"
    script = f'echo "ros2 $* profile=${PROFILE}."; {recording.play} --ros-args -r image:={image}'
    launcher.provide("bin/ros2", script)
    received = launcher.listen("features")
    launcher.start(
        "bag.launch.py", bag=recording.folder, image=image, autostart="false", device="cpu"
    )
    launcher.wait_for_text("waiting to be configured")
    for label in "configure", "activate":
        assert launcher.parameters("orb", "lossless", "use_sim_time") == [True, True]
        with pytest.raises(subprocess.TimeoutExpired):
            launcher.process.wait(1.5)
        assert "ros2 bag play" not in launcher.log
        request = ChangeState.Request()
        request.transition.label = label
        assert launcher.call(ChangeState, "orb/change_state", request).success
    launcher.wait_for(lambda: len(received) == 3)
    assert f"ros2 bag play {recording.folder} --clock --rate 1.0 --delay 4.0" in launcher.log
    assert f"profile={profile()}." in launcher.log
    assert launcher.process.wait(60) == 0


def test_the_bag_launch_ends_when_the_node_refuses_its_parameters(launcher, tmp_path):
    file = tmp_path / "bad.yaml"
    file.write_text("/**:\n  ros__parameters: {levels: 0}\n")
    launcher.start("bag.launch.py", bag=tmp_path, image="/image", params_file=file)
    assert launcher.process.wait(60) == 1
    assert "levels must be an integer from 1 to 16" in launcher.log


def test_a_node_that_dies_is_started_again_and_activates(launcher):
    launcher.start("extractor.launch.py", device="cpu")
    launcher.wait_for_text("listening on")
    os.kill(int(re.search(r"process started with pid \[(\d+)\]", launcher.log)[1]), signal.SIGTERM)
    launcher.wait_for(lambda: launcher.log.count("listening on") == 2)


def test_the_pipeline_plays_a_data_set_through_every_node(launcher, data, models):
    topics = {"odom": Odometry, "keyframes": PointCloud2, "detections": Detection2DArray}
    topics["map_pose"] = PoseWithCovarianceStamped
    received = {topic: launcher.listen(topic, kind) for topic, kind in topics.items()}
    launcher.provide("lib/rviz2/rviz2", 'test -f "$2" && echo "rviz shows $4"')
    options = {"input": data / "euroc-v101-still", "detector_model": models / "yolox_nano.onnx"}
    launcher.start("pipeline.launch.py", preset="euroc", device="cpu", rviz="true", **options)
    launcher.wait_for_text("Played 2 frames")
    launcher.wait_for(lambda: len(received["odom"]) == 2 and all(received.values()))
    names = "min_depth_m", "base_frame", "publish_tf", "lossless"
    assert launcher.parameters("tracker", *names) == [0.3, "", True, True]
    assert launcher.parameters("loop_closure", "device", "lossless") == ["cpu", True]
    assert "rviz shows map" in launcher.log
    assert "unknown parameter" not in launcher.log


def test_a_bag_gives_the_base_in_the_map(launcher, tmp_path, device):
    drive = Simulation(rigs.ground_robot(imu=None), paths.drive(), 3, 15)
    names, bases = ("left", "right"), {}
    mounts = (
        drive.base_from_camera
        @ invert(drive.rig.body_from_cameras[0])
        @ drive.rig.body_from_cameras
    )
    links = [("base_link", *each) for each in zip(names, mounts, strict=True)]
    entries = [("/tf_static", bags.transforms(*links))]
    for shot in drive:
        bases[shot.stamp_ns] = drive.pose(shot.stamp_ns) @ invert(mounts[0])
        for name, view in zip(names, shot.views, strict=True):
            entries.append((f"/{name}/camera_info", bags.camera_info(view.camera)))
            entries.append((f"/{name}/image_raw", bags.picture(shot.stamp_ns, name, view.image)))
    received, bag = launcher.listen("/tf", TFMessage), bags.record(tmp_path / "drive", *entries)
    launcher.start("pipeline.launch.py", input=bag, device=device, publish_tf="true")
    launcher.wait_for_text(f"Played {len(bases)} frames")
    first, *_, last = bases

    def newest(*frames):
        sent = [each for message in received for each in message.transforms]
        own = [each for each in sent if (each.header.frame_id, each.child_frame_id) == frames]
        if own and (stamp := own[-1].header.stamp).sec * 10**9 + stamp.nanosec >= last - 10**8:
            turn, way = own[-1].transform.rotation, own[-1].transform.translation
            return from_quaternion((turn.x, turn.y, turn.z, turn.w), (way.x, way.y, way.z))
        return None

    chain = ("map", "odom"), ("odom", "base_link")
    launcher.wait_for(lambda: all(newest(*link) is not None for link in chain))
    found, true = newest(*chain[0]) @ newest(*chain[1]), invert(bases[first]) @ bases[last]
    assert np.linalg.norm(true[:3, 3]) > 0.5
    assert found == pytest.approx(true, abs=0.05)
    assert launcher.log.count("with CUDA") == (2 if device == "cuda" else 0)


def test_a_robot_preset_starts_its_driver_and_asks_for_the_gpu(launcher):
    launcher.provide("lib/realsense2_camera/realsense2_camera_node", 'echo "driver got $*"')
    launcher.start("pipeline.launch.py", preset="realsense_stereo", autostart="false")
    launcher.wait_for_text("driver got")
    assert "depth_module.emitter_enabled:=0" in launcher.log
    assert f"__ns:={launcher.namespace}/camera" in launcher.log
    assert launcher.parameters("orb", "device", "cameras") == ["cuda", "stereo"]
    assert launcher.parameters("loop_closure", "device") == ["cuda"]


def test_the_webcam_preset_reaches_loop_closure(launcher, recording):
    launcher.provide(
        "lib/usb_cam/usb_cam_node_exe", f'{recording.play} --loop "$@" -r image:=image_raw'
    )
    received = launcher.listen("keyframes")
    launcher.start("pipeline.launch.py", preset="webcam", device="cpu")
    launcher.wait_for(lambda: received)


def test_lists_of_cameras_and_masks_reach_the_node(launcher, models, tmp_path):
    cv2.imwrite(mask := str(tmp_path / "mask.png"), np.full((48, 64), 255, np.uint8))
    options = {"extractor": "xfeat", "model": models / "xfeat.pt", "mask_file": f"none,{mask}"}
    launcher.start("extractor.launch.py", cameras="front,back", **options)
    here = launcher.namespace
    launcher.wait_for_text(f"listening on {here}/front/image; {here}/back/image")
    expected = [["front", "back"], ["none", mask]]
    assert launcher.parameters("xfeat", "cameras", "mask_file") == expected


def test_a_rig_with_an_imu_and_wheels_reaches_the_whole_pipeline(launcher):
    topics = {"imu": "imu/data", "wheel_odom": "drive/odom", "depth": "aligned"}
    launcher.start("pipeline.launch.py", cameras="front,back", device="cpu", **topics)
    here, count = launcher.namespace, launcher.node.count_subscribers
    read = *topics.values(), "front/tracks", "back/image"
    launcher.wait_for(lambda: all(count(f"{here}/{topic}") for topic in read))
    assert launcher.parameters("tracker", "cameras", "use_imu") == [["front", "back"], True]
    assert "unknown parameter" not in launcher.log


def test_localization_starts_nav2s_manager_for_nodes_that_wait_for_it(launcher, tmp_path):
    show = (
        'while [ $# -gt 0 ]; do [ "$1" = --params-file ] && cat "$2"; shift; done; exec sleep 600'
    )
    launcher.provide("lib/nav2_lifecycle_manager/lifecycle_manager", show)
    launcher.provide("lib/nav2_map_server/map_server", show)
    for name in "site.map", "floor.yaml":
        (tmp_path / name).touch()
    maps = {"map_file": tmp_path / "site.map", "map": tmp_path / "floor.yaml"}
    launcher.start("localization.launch.py", device="cpu", **maps)
    launcher.wait_for(lambda: launcher.log.count("waiting to be configured") == 4)
    for name in "loop_closure", "pose_graph":
        assert launcher.parameters(name, "localize", "map_file") == [True, str(maps["map_file"])]
    managed = re.findall(r"(?m)lifecycle_manager-\d\] +- (\w+)$", launcher.log)
    assert managed == ["orb", "tracker", "loop_closure", "pose_graph", "map_server"]
    assert f"yaml_filename: {maps['map']}" in launcher.log
