"""Run the front end on a recording and draw it; then play it to the real nodes over DDS."""

import argparse
import contextlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import cv2

from trt_frontend.cli import demo_report, extraction, masking, options
from trt_frontend.cli.outputs import add_view, check_outputs, given_viewer
from trt_frontend.detection.detector import Detector
from trt_frontend.detection.parameters import DetectorParameters
from trt_frontend.errors import EngineError, MapError, ModelError, OutputError, RosError
from trt_frontend.features.extractor import Extractor
from trt_frontend.features.extractors import EXTRACTORS
from trt_frontend.frontend import Frontend
from trt_frontend.imaging.portable import Pixels
from trt_frontend.mapping.mapper import Mapper
from trt_frontend.recordings import Recording
from trt_frontend.ros.environment import require_ros, stay_on_this_machine
from trt_frontend.storage import write_atomically

_CPU_NETWORK_FRAMES = 10
_PICTURE = Path("demo.png")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_recording(parser, optional=True)
    extraction.add_extractor(
        parser,
        ("model", "device", "offline"),
        "Run only this one. Default: ORB, and XFeat or whichever takes --model.",
    )
    masking.add_mask_files(parser)
    parser.add_argument(
        "--detector-model", metavar="FILE", help="Run this detector too, and mask with it."
    )
    parser.add_argument("-o", "--output", type=Path, default=_PICTURE, help=f"Default: {_PICTURE}.")
    add_view(parser)


def run(arguments: argparse.Namespace) -> int:
    # Run from inside a recording's folder, the demo may leave its usual picture there.
    if not (arguments.output == _PICTURE and arguments.input and Path(arguments.input).is_dir()):
        check_outputs(arguments)
    recording = options.given_recording(arguments)
    if not cv2.haveImageWriter(str(arguments.output)):
        raise OutputError(f"{arguments.output} is no picture's name: end it in .png or .jpg")
    device = getattr(arguments, "device", "auto")
    nodes: dict[str, dict[str, Any]]
    nodes = {"tracker": {"device": device, "base_frame": ""}, "loop_closure": {"device": device}}
    masks, detector = masking.given_masks(arguments, recording), None
    if arguments.detector_model:
        shared = options.given_parameters(arguments, DetectorParameters)  # device and offline
        nodes["detector"] = shared | {"model": arguments.detector_model}
        detector = Detector(**nodes["detector"])
    else:
        print("detector: skipped, no model (give one with DETECTOR=FILE or --detector-model)")
    panels: list[Pixels] = []
    complete, truth = True, demo_report.truth_of(recording)
    with given_viewer(arguments) as viewer, _ros_if_any() as has_ros:
        for name, given, extractor in _extractors(arguments):
            limit = arguments.max_frames or _frame_limit(name, extractor, recording)
            kind = "stereo" if recording.stereo else "RGB-D" if recording.has_depth else "mono"
            print(f"{name}: playing {recording.name} ({kind})", flush=True)
            print(f"{name}: backend {extractor.backend}", flush=True)
            frontend = Frontend(
                None, extractor, device, mask=masks, detector_model=detector, loop_closure=True
            )
            with extractor:  # the viewer gets one path, which is enough
                results = extraction.results(frontend, recording, limit, None if panels else viewer)
                summary = demo_report.Summary(results, _mapper(frontend))
            print(*(f"{name}: {line}" for line in demo_report.report(summary, truth)), sep="\n")
            panels.append(demo_report.panel(name, summary, truth))
            if has_ros:
                from trt_frontend.ros.tools.demo import run_through

                print(f"{name}: playing the same frames to the nodes", flush=True)
                shots = islice(recording, limit)
                own = given | ({"mask_file": arguments.mask} if arguments.mask else {})
                outcome = run_through(name, own, shots, recording.stereo, others=nodes)
                for line in demo_report.report_nodes(outcome, summary):
                    print(f"{name}: {line}", flush=True)
                complete &= len(outcome.keypoint_counts) == outcome.frames_in
    picture = cv2.imencode(arguments.output.suffix, demo_report.picture(panels, bool(detector)))
    write_atomically(arguments.output, picture[1].tobytes())
    print(f"Saved {arguments.output}")
    return 0 if complete else 1


def _mapper(frontend: Frontend) -> Mapper | None:
    assert frontend.loop_closer
    try:
        return Mapper(frontend.loop_closer)
    except MapError as error:
        print(f"pose graph: skipped, {error}")
        return None


@contextlib.contextmanager
def _ros_if_any() -> Iterator[bool]:
    try:
        require_ros()
    except RosError as error:
        print(f"nodes: skipped, {error}")
        yield False
        return
    stay_on_this_machine()
    from trt_frontend.ros.nodes.runner import ros_started

    with ros_started():
        yield True


def _extractors(
    arguments: argparse.Namespace,
) -> Iterator[tuple[str, dict[str, Any], Extractor[Any]]]:
    """Yield each that can run, with its options. A `--model` must suit at least one."""
    model, refusals, is_model_used = getattr(arguments, "model", ""), [], False
    for name in [arguments.extractor] if arguments.extractor else EXTRACTORS:
        row = EXTRACTORS[name]
        given = options.given_parameters(arguments, row.parameters)
        if not arguments.extractor and row.non_commercial and not model:
            continue
        try:
            extractor = row.create(**given)
        except ModelError as error:
            if arguments.extractor or isinstance(error, EngineError):
                raise
            if model:
                refusals.append(f"No {row.title}: {error}")
            else:
                print(
                    f"{name}: skipped, so the demo has only ORB. It has no weights (give some "
                    f"with MODEL=FILE or --model): {error}"
                )
            continue
        is_model_used |= "model" in given
        yield name, given, extractor
    if refusals and not is_model_used:
        raise ModelError("\n".join(refusals))


def _frame_limit(name: str, extractor: Extractor[Any], recording: Recording) -> int | None:
    row = EXTRACTORS[name]
    is_slow = extractor.device == "cpu" and row.network and not row.network.suits_cpu
    if not is_slow or len(recording) <= _CPU_NETWORK_FRAMES:
        return None
    print(f"{name}: slow on the CPU, so only {_CPU_NETWORK_FRAMES} frames; --max-frames gives more")
    return _CPU_NETWORK_FRAMES
