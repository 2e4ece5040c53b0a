"""Why nothing arrives: each cause shows in diagnostics, with the topic's name."""

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from support.processes import wait_until
from support.quality import noise
from support.rig import answer


@pytest.fixture(scope="module")
def rig(shared_rig):
    shared_rig.start("orb", "tracker", base_frame="")
    return shared_rig


def assert_reported(rig, name, *parts):
    status = rig.status(name, lambda status: all(part in status["message"] for part in parts), 15)
    assert status["level"] == DiagnosticStatus.WARN


def test_endpoints_that_fit_are_not_reported_and_a_silent_camera_is(rig):
    received, camera = rig.listen(), rig.advertise(qos=qos_profile_sensor_data)
    rig.node.create_subscription(PointCloud2, "features", lambda _: None, qos_profile_sensor_data)
    answer(camera, received, noise(200, 150))
    assert_reported(rig, "orb", f"no images on {camera.topic_name}: its publisher is silent")
    assert "wrong type" not in rig.commands[0].log
    assert "incompatible QoS:" not in rig.commands[0].log
    rig.node.destroy_publisher(camera)


def test_subscribers_that_ask_for_too_much(rig):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    punctual = QoSProfile(depth=1, deadline=Duration(seconds=1))
    subscriptions = [
        rig.node.create_subscription(PointCloud2, topic, lambda _: None, qos)
        for topic, qos in (("features", latched), ("tracks", punctual))
    ]
    features, tracks = (each.topic_name for each in subscriptions)
    assert_reported(rig, "orb", "incompatible QoS", f"/rig subscribes to {features}", "transient")
    assert_reported(rig, "tracker", "incompatible QoS", tracks, "deadline")
    for each in subscriptions:
        rig.node.destroy_subscription(each)


def test_a_publisher_that_offers_too_little(rig):
    tf2_msgs = pytest.importorskip("tf2_msgs.msg")
    volatile = rig.advertise("/tf_static", tf2_msgs.TFMessage, subscribers=0)
    assert_reported(rig, "tracker", "incompatible QoS", "/rig publishes /tf_static")
    rig.node.destroy_publisher(volatile)


def test_topics_of_the_wrong_type_show_in_every_node_that_reads_them(rig):
    camera = rig.advertise("image", CompressedImage, subscribers=0)
    rig.listen("odom", Image)
    text = f"publishes {camera.topic_name} as sensor_msgs/msg/CompressedImage, not "
    for name in "orb", "tracker":
        assert_reported(rig, name, text + "sensor_msgs/msg/Image")
    wait_until(lambda: "/odom as sensor_msgs/msg/Image" in rig.commands[0].log, 15)
