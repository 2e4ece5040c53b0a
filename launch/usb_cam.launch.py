"""A V4L2 camera through usb_cam, and an extractor node on its images."""

from launch.action import Action
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node

from trt_frontend.ros.environment import transport_environment
from trt_frontend.ros.launching import Given, argument, describe, extractor, files, texts


def actions(given: Given) -> list[Action]:
    driver = Node(
        package="usb_cam",
        executable="usb_cam_node_exe",
        name="usb_cam",
        namespace=given["namespace"],
        parameters=[
            *files(given, "camera_params_file"),
            texts(given, "video_device", "camera_info_url"),
        ],
        additional_env=transport_environment(),
        output="screen",
    )
    return [driver, extractor({**given, "image": "image_raw"}, required=True)]


def generate_launch_description() -> LaunchDescription:
    return describe(
        actions,
        argument("video_device", "", "Default: /dev/video0."),
        argument("camera_info_url", "", "The calibration, as file:///path/camera.yaml."),
        argument("camera_params_file", "", "usb_cam's parameters: size, rate, pixel format."),
    )
