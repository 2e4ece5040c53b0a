"""An extractor node in lossless mode, and `trt-frontend play`, which waits for it."""

from launch.action import Action
from launch.actions import TimerAction
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node

from trt_frontend.ros.launching import Given, argument, describe, extractor, files, once_active


def actions(given: Given) -> list[Action]:
    options = ["--rate", given["rate"], *(["--topic", given["topic"]] if given["topic"] else [])]
    player = Node(
        package="trt_frontend",
        executable="trt-frontend",
        arguments=["play", *files(given, "input"), *options],
        exec_name="player",
        namespace=given["namespace"],
        output="screen",
    )
    # The player waits for the node, but knows nothing of the node's own subscribers.
    delayed = TimerAction(period=float(given["delay"]), actions=[player])
    return [extractor(given, required=True, lossless=True), once_active(given, delayed)]


def generate_launch_description() -> LaunchDescription:
    return describe(
        actions,
        argument("input", None, "A bag, a data-set folder, an image folder or a video."),
        argument("rate", "1.0", "Times the recorded pace; 0 is as fast as the node allows."),
        argument("delay", "4.0", "Seconds for subscribers to discover the node."),
        argument("topic", "", "The image topic to read from a bag that has several."),
    )
