"""An extractor and the tracker, in the place of VINS's feature tracker. Start its estimator too."""

from launch.action import Action
from launch.launch_description import LaunchDescription

from trt_frontend.ros.launching import Given, argument, describe, extractor, topic_arguments

RESTART_TOPICS = {"mono": "/feature_tracker/restart", "fusion": "/vins_restart"}


def actions(given: Given) -> list[Action]:
    outputs = [
        ("vins/features", given["feature_topic"]),
        ("vins/restart", given["restart_topic"] or RESTART_TOPICS[given["vins"]]),
    ]
    return [extractor(given, outputs=outputs, max_tracks=150, max_rate_hz=10.0)]


def generate_launch_description() -> LaunchDescription:
    return describe(
        actions,
        argument("vins", "mono", "VINS-Mono or VINS-Fusion.", *RESTART_TOPICS),
        argument("feature_topic", "/feature_tracker/feature", "Where the estimator reads."),
        argument("restart_topic", "", "Empty: the estimator's own."),
        *topic_arguments(),
        tracker=True,
    )
