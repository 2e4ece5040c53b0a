"""An extractor, the tracker, and RTAB-Map's mapping node on their features and odometry."""

from launch.action import Action
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from trt_frontend.ros.environment import transport_environment
from trt_frontend.ros.launching import (
    Given,
    argument,
    describe,
    extractor,
    files,
    texts,
    topic_arguments,
)

INPUTS = {
    "subscribe_rgbd": True,
    "subscribe_rgb": False,
    "subscribe_depth": False,
    "approx_sync": False,  # `odom` and `rgbd_image` have the same stamps
    "qos": 1,  # reliable: one lost fragment would lose a whole frame
}
# The library's own parameters are all strings.
FEATURES = {
    "Mem/UseOdomFeatures": "true",
    # It takes our features only if these two agree. Its own detector then never runs, and 2 (ORB)
    # is one that every build has.
    "Vis/FeatureType": "2",
    "Kp/DetectorStrategy": "2",
    "RGBD/LoopClosureReextractFeatures": "false",
    "Rtabmap/ImagesAlreadyRectified": "true",
}


def actions(given: Given) -> list[Action]:
    given = {**given, "base_frame": given["base_frame"] or "base_link"}
    ours = INPUTS | texts(FEATURES, *FEATURES) | texts(given, "database_path")
    ours["frame_id"] = ParameterValue(given["base_frame"], value_type=str)
    if given["use_sim_time"]:
        ours["use_sim_time"] = given["use_sim_time"].lower() == "true"
    mapper = Node(
        package="rtabmap_slam",
        executable="rtabmap",
        name="rtabmap",
        namespace=given["namespace"],
        parameters=[*files(given, "rtabmap_params_file"), ours],
        additional_env=transport_environment(),
        output="screen",
    )
    # The mapper first: if it is not installed, nothing else starts.
    return [mapper, extractor(given, publish_tf=True)]


def generate_launch_description() -> LaunchDescription:
    return describe(
        actions,
        argument("database_path", "", "RTAB-Map's map. Default: ~/.ros/rtabmap.db."),
        argument("rtabmap_params_file", "", "Further parameters for RTAB-Map."),
        *topic_arguments(),
        tracker=True,
    )
