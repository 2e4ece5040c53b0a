"""One extractor node on both images of a stereo camera that is already running."""

from launch.launch_description import LaunchDescription

from trt_frontend.ros.launching import describe, extractor, topic_arguments


def generate_launch_description() -> LaunchDescription:
    topics = topic_arguments(image="left/image_raw", right_image="right/image_raw")
    return describe(lambda given: [extractor(given)], *topics)
