"""An extractor and the tracker in one process, on a running mono, stereo or depth camera."""

from launch.launch_description import LaunchDescription

from trt_frontend.ros.launching import describe, extractor, topic_arguments


def generate_launch_description() -> LaunchDescription:
    return describe(lambda given: [extractor(given)], *topic_arguments(), tracker=True)
