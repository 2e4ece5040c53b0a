"""Why nothing arrives: each cause shows in diagnostics, with the topic's name."""

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from support.harness import send
from support.processes import wait_until
from support.quality import noise


@pytest.fixture(scope="module")
def harness(shared_harness):
    shared_harness.start("orb", "tracker", base_frame="")
    return shared_harness


def assert_reported(harness, name, *parts):
    status = harness.status(
        name, lambda status: all(part in status["message"] for part in parts), 15
    )
    assert status["level"] == DiagnosticStatus.WARN


def test_endpoints_that_fit_are_not_reported_and_a_silent_camera_is(harness, request):
    received, camera = harness.listen(), harness.advertise(qos=qos_profile_sensor_data)
    request.addfinalizer(lambda: harness.node.destroy_publisher(camera))
    harness.node.create_subscription(
        PointCloud2, "features", lambda _: None, qos_profile_sensor_data
    )
    sent = send(camera, image := noise(200, 150))
    wait_until(lambda: received or not send(camera, image))  # any one may be lost
    assert received[0].header == sent.header
    assert_reported(harness, "orb", f"no images on {camera.topic_name}: its publisher is silent")
    assert "wrong type" not in harness.commands[0].log
    assert "incompatible QoS:" not in harness.commands[0].log


def test_subscribers_that_ask_for_too_much(harness):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    punctual = QoSProfile(depth=1, deadline=Duration(seconds=1))
    subscriptions = [
        harness.node.create_subscription(PointCloud2, topic, lambda _: None, qos)
        for topic, qos in (("features", latched), ("tracks", punctual))
    ]
    features, tracks = (each.topic_name for each in subscriptions)
    assert_reported(
        harness, "orb", "incompatible QoS", f"/harness subscribes to {features}", "transient"
    )
    assert_reported(harness, "tracker", "incompatible QoS", tracks, "deadline")
    for each in subscriptions:
        harness.node.destroy_subscription(each)


def test_a_publisher_that_offers_too_little(harness):
    tf2_msgs = pytest.importorskip("tf2_msgs.msg")
    volatile = harness.advertise("/tf_static", tf2_msgs.TFMessage, subscribers=0)
    assert_reported(harness, "tracker", "incompatible QoS", "/harness publishes /tf_static")
    harness.node.destroy_publisher(volatile)


def test_topics_of_the_wrong_type_show_in_every_node_that_reads_them(harness):
    camera = harness.advertise("image", CompressedImage, subscribers=0)
    harness.listen("odom", Image)
    text = f"publishes {camera.topic_name} as sensor_msgs/msg/CompressedImage, not "
    for name in "orb", "tracker":
        assert_reported(harness, name, text + "sensor_msgs/msg/Image")
    wait_until(lambda: "/odom as sensor_msgs/msg/Image" in harness.commands[0].log, 15)
