"""Options that several commands share."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from trt_frontend.parameters import Parameters
from trt_frontend.places.global_model import GlobalModel
from trt_frontend.places.parameters import MATCHER_OPTIONS, GlobalParameters, LoopParameters
from trt_frontend.recordings import Recording, open_recording
from trt_frontend.recordings.calibrated import Calibrated
from trt_frontend.recordings.calibration.imu import NOISE_KEYS
from trt_frontend.ros.nodes.parameters import TrackerNodeParameters

Stage = TypeVar("Stage")


def add_parameters(
    parser: Any, parameters: type[Parameters], names: Iterable[str], *, with_defaults: bool = True
) -> None:
    """Offer each named parameter as an option; `given_parameters` collects them."""
    for name in names:
        declared = parameters.settings()[name]
        default = declared.default
        form: dict[str, Any] = {"type": type(default), "choices": declared.choices or None}
        if isinstance(default, bool):
            form = {"action": "store_true"}
        elif declared.is_size:
            form = {"type": int, "nargs": 2, "metavar": ("WIDTH", "HEIGHT")}
        elif isinstance(default, tuple):
            form = {"nargs": "+", "metavar": "NAME"}
        parser.add_argument(
            "--" + name.replace("_", "-"),
            default=argparse.SUPPRESS,
            help=declared.description
            + (f" Default: {default}." if default and with_defaults else ""),
            **form,
        )


def given_parameters(arguments: argparse.Namespace, parameters: type[Parameters]) -> dict[str, Any]:
    """Those of the parameter file, and over them those of the options."""
    given = {name: each for name, each in vars(arguments).items() if name in parameters.settings()}
    return filed_parameters(arguments, parameters) | given


def filed_parameters(arguments: argparse.Namespace, parameters: type[Parameters]) -> dict[str, Any]:
    return dict(getattr(arguments, "filed", {}).get(parameters, {}))


def given_loop_closure(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return `LoopCloser`'s arguments."""
    engine = given_parameters(arguments, GlobalParameters)
    shared = {name: engine[name] for name in MATCHER_OPTIONS if name in engine}
    return given_parameters(arguments, LoopParameters) | shared


def add_global_model(parser: argparse.ArgumentParser) -> None:
    names = [name for name in GlobalParameters.settings() if name.startswith("global_")]
    add_parameters(parser, GlobalParameters, names)


def given_global_model(arguments: argparse.Namespace) -> GlobalModel | None:
    given = given_parameters(arguments, GlobalParameters)
    return stage(arguments, GlobalModel, **given) if given.get("global_model") else None


def stage(arguments: argparse.Namespace, create: Callable[..., Stage], **values: Any) -> Stage:
    """Make an extractor or a network, unless a `batch` worker has kept it in `arguments.stages`."""
    kept: dict[Any, Stage] = getattr(arguments, "stages", {})
    if (key := (create, repr(sorted(values.items())))) not in kept:
        kept[key] = create(**values)
    return kept[key]


def add_recording(
    parser: argparse.ArgumentParser,
    *,
    optional: bool = False,
    optional_help: str = " Default: a built-in rendered sequence.",
    topic_help: str = "The image topic to read from a bag.",
) -> None:
    nargs = "?" if optional else None
    if parser.get_default("takes_many"):  # in `batch`
        nargs, optional, optional_help = "+", True, " Or a glob, or a folder to search for those."
    parser.add_argument(
        "input",
        metavar="INPUT",
        nargs=nargs,
        help="A bag, a KITTI, EuRoC or TUM folder, an image folder, an image or a video."
        + (optional_help if optional else ""),
    )
    parser.add_argument("--topic", help=topic_help)
    parser.add_argument("--right-topic", help="The right camera's image topic in a bag.")
    parser.add_argument(
        "--further-topic",
        action="append",
        default=[],
        metavar="TOPIC",
        help="The image topic of a third camera. Give it again for each further one.",
    )
    parser.add_argument("--imu-topic", help="The IMU's topic in a bag that has several.")
    parser.add_argument(
        "--wheel-topic", help="The wheel odometry in a bag, if it is not named like `wheel_odom`."
    )
    parser.add_argument("--depth-topic", help="The topic in a bag with the first camera's depth.")
    parser.add_argument(
        "--depth-unit-m",
        type=float,
        metavar="METRES",
        help="One step of a depth sample, if that is not a millimetre in integers or a metre in "
        "floats.",
    )
    parser.add_argument(
        "--stereo-tolerance-ms",
        type=float,
        metavar="MS",
        help="How far the stamps of one frame's views may differ, for cameras that are not "
        "triggered together.",
    )
    parser.add_argument(
        "--calibration",
        metavar="FILE",
        help="A calibration of the cameras and the IMU's place, in place of the recording's own: "
        "from ROS, OpenCV, Kalibr, another SLAM system or the camera's maker.",
    )
    parser.add_argument(
        "--right-calibration", metavar="FILE", help="The same, for the right camera."
    )
    parser.add_argument(
        "--imu-calibration",
        metavar="FILE",
        help="The IMU's own Kalibr or EuRoC file, with its noise, to go with --calibration.",
    )
    parser.add_argument("--max-frames", type=positive, metavar="N", help="Stop after N frames.")


def given_recording(arguments: argparse.Namespace, *, partial: bool = False) -> Recording:
    recording = open_recording(
        arguments.input,
        arguments.topic,
        arguments.right_topic,
        arguments.depth_topic,
        further_topics=arguments.further_topic,
        imu_topic=arguments.imu_topic,
        wheel_topic=arguments.wheel_topic,
        partial=partial,
        stereo_tolerance_ms=arguments.stereo_tolerance_ms,
        depth_unit_m=arguments.depth_unit_m,
    )
    files = arguments.calibration, arguments.right_calibration, arguments.imu_calibration
    if any(files):
        recording = Calibrated(recording, *files)
    filed = filed_parameters(arguments, TrackerNodeParameters)
    imu = {name: filed[name] for name in (*NOISE_KEYS, "imu_time_shift_s") if filed.get(name)}
    if imu and recording.rig.imu:
        stated = {name.removeprefix("imu_"): value for name, value in imu.items()}
        recording.rig.imu = replace(recording.rig.imu, **stated)
    return recording


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)
