import cv2
import h5py
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support import bags
from support.quality import assert_identical, noise
from support.trajectories import SMALL_ROOM, write_kitti

from trt_frontend import OrbExtractor
from trt_frontend.cli.main import main
from trt_frontend.recordings import open_recording
from trt_frontend.ros import features_from_msg, rays_from_msg

ORB = OrbExtractor(device="cpu")
MCAP = rosbag2.StoragePlugin.MCAP


def extract(*words):
    return main(["extract", *map(str, words), "--device", "cpu"])


def picture(second):
    return bags.message(
        "Image", second, 96, 128, "mono8", 0, 128, noise(128, 96, seed=second).ravel()
    )


def groups(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
    return [name.removesuffix("/keypoints") for name in names if name.endswith("/keypoints")]


def contents(path):
    with rosbag2.Reader(path) as reader:
        return [(each.topic, time, bytes(data)) for each, time, data in reader.messages()]


def clouds(path, topic):
    found = (data for name, _, data in contents(path) if name == topic)
    return [bags.STORE.deserialize_cdr(data, "sensor_msgs/msg/PointCloud2") for data in found]


@pytest.fixture
def kitti(tmp_path):
    return write_kitti(tmp_path / "00", 2)


def test_hloc_gets_each_view_under_its_relative_name(kitti, tmp_path):
    (kitti / "image_1/000001.png").write_bytes(b"damaged")
    assert extract(kitti, "-o", tmp_path / "f.h5") == 0
    names = ["image_0/000000.png", "image_0/000001.png", "image_1/000000.png"]
    assert groups(tmp_path / "f.h5") == names
    expected = ORB.extract(SMALL_ROOM.shot(0).right.image)
    with h5py.File(tmp_path / "f.h5") as file:
        group = file[names[2]]
        assert np.array_equal(group["keypoints"], expected.keypoints)
        assert np.array_equal(group["descriptors"], expected.descriptors.T)
        assert np.array_equal(group["scores"], expected.scores)
        assert tuple(group["image_size"]) == (376, 240)
        assert group["keypoints"].attrs["uncertainty"] > 0


def test_dot_products_of_float_descriptors_follow_the_hamming_distance(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), noise(128, 96))
    assert extract(tmp_path / "a.png", "-o", tmp_path / "f.h5", "--float-descriptors") == 0
    bits = ORB.extract(noise(128, 96)).float_descriptors()
    with h5py.File(tmp_path / "f.h5") as file:
        vectors = file["a.png/descriptors"][:].astype(float)
    assert np.allclose(vectors[:, 0] @ vectors, 1 - (bits != bits[0]).sum(axis=1) / 128)


def test_int8_descriptors_are_unit_vectors_and_a_blank_image_keeps_the_shapes(dot_model, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), noise(64, 64))
    cv2.imwrite(str(tmp_path / "b.png"), np.zeros((64, 64), np.uint8))
    options = "--extractor", "superpoint", "--model", dot_model, "--descriptor-type", "int8"
    assert extract(tmp_path, "-o", tmp_path / "f.h5", *options) == 0
    with h5py.File(tmp_path / "f.h5") as file:
        assert np.allclose(np.linalg.norm(file["a.png/descriptors"], axis=0), 1, atol=0.02)
        assert (file["b.png/keypoints"].shape, file["b.png/descriptors"].shape) == ((0, 2), (32, 0))


def test_frames_of_bags_and_videos_get_unique_names(tmp_path):
    pairs = [(f"/cam{side}/image", picture(1)) for _ in range(2) for side in (0, 1)]
    assert extract(bags.record(tmp_path / "bag", *pairs), "-o", tmp_path / "f.h5") == 0
    assert groups(tmp_path / "f.h5") == [f"cam{s}/image/00000{n}.png" for s in "01" for n in "01"]
    video = cv2.VideoWriter(str(tmp_path / "v.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 10, (64, 64))
    for _ in range(2):
        video.write(noise(64, 64, [3]))
    video.release()
    assert extract(tmp_path / "v.avi", "-o", tmp_path / "f.h5") == 0
    assert groups(tmp_path / "f.h5") == ["000000.png", "000001.png"]


@pytest.mark.parametrize("name", ["out.mcap", "out.db3", "out"])
def test_a_bag_is_copied_whole_with_features_after_their_images(tmp_path, name):
    note = bags.STORE.types["std_msgs/msg/String"]("kept")
    entries = ("/note", note), ("/right/image", picture(1)), ("/left/image", picture(1))
    entries += ("/left/image", b"damaged"), ("/left/image", picture(3)), ("/note", note)
    packed = rosbag2.CompressionMode.MESSAGE, rosbag2.CompressionFormat.ZSTD
    source = bags.record(tmp_path / "bag", *entries, compression=packed)
    assert extract(source, "-o", tmp_path / name) == 0
    copied = contents(tmp_path / name)
    assert [each for each in copied if "features" not in each[0]] == contents(source)
    added = sorted(each[:2] for each in copied if "features" in each[0])
    assert added == [("/features", 3), ("/features", 5), ("/right/features", 3)]
    last = clouds(tmp_path / name, "/features")[-1]
    assert last.header == picture(3).header
    assert_identical(features_from_msg(last), ORB.extract(noise(128, 96, seed=3)))
    assert extract(tmp_path / name, "-o", tmp_path / "again.mcap") == 1
    assert {path.name for path in tmp_path.iterdir()} == {"bag", name}
    assert extract(tmp_path / name, "-o", tmp_path / "again.mcap", "--features-topic", "b/f") == 0
    assert len(clouds(tmp_path / "again.mcap", "/b/right/f")) == 1


def test_a_ros_1_bag_is_converted_with_its_own_types_and_latching(tmp_path):
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg("Header header\nint32 ticks", "robot/msg/Wheel"))
    header = store.types["std_msgs/msg/Header"](9, picture(1).header.stamp, "optical")
    image = store.types["sensor_msgs/msg/Image"](header, 96, 128, "mono8", 0, 128, picture(1).data)
    with rosbag1.Writer(tmp_path / "old.bag") as writer:
        for topic, message in ("/wheel", store.types["robot/msg/Wheel"](header, 5)), ("/i", image):
            kind = message.__msgtype__
            connection = writer.add_connection(topic, kind, typestore=store, latching=1)
            writer.write(connection, 1, store.serialize_ros1(message, kind))
    assert extract(tmp_path / "old.bag", "-o", tmp_path / "new.mcap") == 0
    copied = {topic: data for topic, _, data in contents(tmp_path / "new.mcap")}
    assert copied["/i"] == bytes(bags.STORE.serialize_cdr(picture(1), image.__msgtype__))
    with rosbag2.Reader(tmp_path / "new.mcap") as reader:
        wheel = next(each for each in reader.connections if each.topic == "/wheel")
    assert wheel.ext.offered_qos_profiles[0].durability.name == "TRANSIENT_LOCAL"
    described = get_typestore(Stores.EMPTY)
    described.register(get_types_from_msg(wheel.msgdef.data, wheel.msgtype))
    assert described.deserialize_cdr(copied["/wheel"], wheel.msgtype).ticks == 5


def test_a_bag_with_no_hashes_and_an_undefined_type_stays_readable(tmp_path):
    with rosbag2.Writer(tmp_path / "bag", version=8, storage_plugin=MCAP) as writer:
        images = writer.add_connection("/image", "sensor_msgs/msg/Image", typestore=bags.STORE)
        other = writer.add_connection("/wheel", "robot/msg/Wheel", msgdef="", rihs01="unknown")
        writer.write(images, 1, bags.STORE.serialize_cdr(picture(1), images.msgtype))
        writer.write(other, 2, b"opaque")
    assert extract(tmp_path / "bag", "-o", tmp_path / "out") == 0
    with AnyReader([tmp_path / "out"]) as reader:  # which checks each hash
        assert bytes(list(reader.messages())[-1][2]) == b"opaque"


def test_other_inputs_become_a_bag_that_ros_reads(kitti, tmp_path):
    assert extract(kitti, "-o", tmp_path / "k.mcap") == 0
    shots = list(open_recording(tmp_path / "k.mcap", "/image", "/right/image"))
    right = SMALL_ROOM.shot(1).right
    assert np.array_equal(shots[1].right.image, right.image)
    assert np.allclose(shots[1].right.camera.projection, right.camera.projection)
    serialization = pytest.importorskip("rclpy.serialization")
    from sensor_msgs.msg import PointCloud2

    data = [data for topic, _, data in contents(tmp_path / "k.mcap") if topic == "/right/features"]
    cloud, expected = (
        serialization.deserialize_message(data[1], PointCloud2),
        ORB.extract(right.image),
    )
    assert_identical(features_from_msg(cloud), expected)
    assert np.allclose(rays_from_msg(cloud), right.camera.rays(expected.keypoints), atol=1e-5)
