"""Time this package beside its peers on a recording's frames, and check what it answers."""

import argparse
import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from trt_frontend.backend.devices import DeviceParameters, choose_gpu
from trt_frontend.bench import detector, loops, odometry, offline, orb, superpoint
from trt_frontend.bench.learned import lightglue, xfeat
from trt_frontend.bench.report import CHECKED_FRAMES, HEADING, Entry, describe_machine, to_json
from trt_frontend.bench.workload import Workload
from trt_frontend.cli import options
from trt_frontend.cli.commands import extract as extract_command
from trt_frontend.cli.commands import loops as loops_command
from trt_frontend.cli.commands import odometry as odometry_command
from trt_frontend.cli.outputs import check_outputs
from trt_frontend.detection.network import DetectorNetwork
from trt_frontend.detection.parameters import DetectorParameters
from trt_frontend.errors import DeviceError, FrontendError, ModelError, RecordingError, RosError
from trt_frontend.features.extractors import EXTRACTORS
from trt_frontend.features.superpoint.network import SuperPointNetwork
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.ros.environment import require_ros
from trt_frontend.storage import write_atomically

_FRAMES = 30
_WITHOUT_NETWORKS = "orb", "odometry", "rigs", "pose_nodes", "offline", "loops"
_OFFLINE = {"odometry": odometry_command, "extract": extract_command, "loops": loops_command}
_ENGINE_OPTIONS = "precision", "optimization_level", "offline"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_recording(parser, optional=True)
    options.add_parameters(parser, DeviceParameters, ["device"])
    parser.add_argument("--model", help="SuperPoint's weights. Without them it is left out.")
    parser.add_argument("--xfeat-model", help="XFeat's weights. Default: the publisher's.")
    parser.add_argument("--matcher-model", help="LightGlue's weights. Default: XFeat's own.")
    parser.add_argument("--detector", metavar="MODEL", help="A detector to time as well.")
    options.add_parameters(parser, SuperPointParameters, _ENGINE_OPTIONS, with_defaults=False)
    options.add_parameters(parser, SuperPointParameters, ["max_image_size"])
    parser.add_argument("--only", nargs="+", choices=_sections(), help="Run only these sections.")
    parser.add_argument(
        "--seconds", type=_duration, default=2.0, help="How long to time each line. Default: 2."
    )
    parser.add_argument("-o", "--output", "--json", type=Path, help="Also write JSON to this file.")


def run(arguments: argparse.Namespace) -> int:
    """Fails if any result is wrong."""
    check_outputs(arguments)
    networks = _networks(arguments)
    recording = options.given_recording(arguments)
    shots = islice(recording.pictures(), arguments.max_frames or _FRAMES)
    if not (images := [shot.left.image for shot in shots]):
        raise RecordingError(f"{arguments.input} has no frames to time")
    device = getattr(arguments, "device", DeviceParameters.device)
    gpu = choose_gpu(device, "The benchmark")
    has_network = any(each["model"] for each in networks)
    engines = gpu and has_network and choose_gpu(device, "Each network", tensorrt=True)
    workload = Workload(images, "cuda" if gpu else "cpu", arguments.seconds, *networks, bool(gpu))
    files = {"xfeat": arguments.xfeat_model, "lightglue": arguments.matcher_model}
    models = {name: path for name, path in files.items() if path}
    workload = dataclasses.replace(
        workload, recording=recording, max_frames=arguments.max_frames, models=models
    )
    logging.getLogger("trt_frontend.backend.network").setLevel(logging.WARNING)

    setting = describe_machine(engines or gpu)
    setting |= {"input": arguments.input or "rendered", "frames": len(images)}
    setting |= {"superpoint": networks[0], "detector": networks[1], "seconds": arguments.seconds}
    shown = (f"{name} {value}" for name, value in setting.items() if isinstance(value, str | int))
    print(", ".join(shown))
    print(HEADING)
    sections: dict[str, list[Entry]] = {}
    for name in dict.fromkeys(arguments.only or _sections()):
        on_cpu = has_network and not engines and name not in _WITHOUT_NETWORKS
        placed = dataclasses.replace(workload, device="cpu") if on_cpu else workload
        entries = sections[name] = []
        print()
        for entry in _sections(arguments)[name](placed):
            print(entry.line(), flush=True)
            entries.append(entry)
        if arguments.output:  # after each section, so that a later failure loses little
            write_atomically(arguments.output, to_json(setting, sections))
    if wrong := [entry.name for entries in sections.values() for entry in entries if entry.wrong]:
        raise FrontendError(f"wrong results from: {'; '.join(wrong)}. Please report this output.")
    return 0


def _sections(
    arguments: argparse.Namespace | None = None,
) -> dict[str, Callable[[Workload], Iterator[Entry]]]:
    plain = {name: functools.partial(_any_extractor, name) for name in EXTRACTORS}
    with_peers = {"orb": orb.measure, "superpoint": superpoint.measure, "xfeat": xfeat.measure}
    others = {"lightglue": lightglue.measure, "detector": detector.measure}
    poses = {"odometry": odometry.measure, "rigs": odometry.measure_rigs}
    with_ros = {name: functools.partial(_with_ros, name) for name in ("nodes", "pose_nodes")}
    commands = functools.partial(offline.measure, functools.partial(_run_command, arguments))
    sections: dict[str, Callable[[Workload], Iterator[Entry]]]
    sections = {**plain, **with_peers, **others, **poses}
    return {**sections, "offline": commands, "loops": loops.measure, **with_ros}


def _run_command(
    arguments: argparse.Namespace | None, name: str, device: str, output: Path, frames: int
) -> None:
    """Run an offline command on our recording, with its own defaults."""
    reading, parser = argparse.ArgumentParser(), argparse.ArgumentParser()
    options.add_recording(reading, optional=True)
    _OFFLINE[name].add_arguments(parser)
    own = parser.parse_args(["-o", str(output), "--device", device])
    vars(own).update({key: getattr(arguments, key) for key in vars(reading.parse_args([]))})
    own.max_frames = frames
    _OFFLINE[name].run(own)


def _any_extractor(name: str, workload: Workload) -> Iterator[Entry]:
    """One that has no section of its own is timed with its defaults, beside no peer."""
    row, frames = EXTRACTORS[name], workload.grey()
    try:
        extractor = row.create(**workload.options(name), device=workload.device_of(name))
    except (DeviceError, ModelError) as error:
        yield Entry(row.title, missing=str(error))
        return
    with extractor:
        entry = workload.time(row.title, extractor.extract, frames)
        yield entry.with_keypoints(extractor.extract_batch(frames[:CHECKED_FRAMES]))


def _with_ros(section: str, workload: Workload) -> Iterator[Entry]:
    try:
        require_ros()
    except RosError as error:
        return iter([Entry("Nodes", missing=str(error))])
    from trt_frontend.bench import nodes, pose_nodes  # which import ROS

    return nodes.measure(workload) if section == "nodes" else pose_nodes.measure(workload)


def _networks(arguments: argparse.Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return SuperPoint's options and the detector's, which are checked before any timing."""
    given = options.given_parameters(arguments, SuperPointParameters)
    given.pop("device", None)
    shared = {name: given[name] for name in _ENGINE_OPTIONS if name in given}
    both = given | {"model": arguments.model or ""}, shared | {"model": arguments.detector or ""}
    parameters = SuperPointParameters.create(both[0]), DetectorParameters.create(both[1])
    if arguments.model:
        SuperPointNetwork.read(parameters[0])
    if arguments.detector:
        DetectorNetwork.read(parameters[1])
    return both


def _duration(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a time above 0, not {text!r}")
    return float(text)
