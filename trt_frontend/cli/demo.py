"""Play a recording to the real nodes over DDS, and report what comes out."""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from trt_frontend.backend.devices import require_gpu
from trt_frontend.cli import options
from trt_frontend.errors import DeviceError, ModelError, OutputError
from trt_frontend.features.drawing import draw_features
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.features.superpoint.source import load_model
from trt_frontend.imaging.portable import Pixels
from trt_frontend.recordings import Recording
from trt_frontend.ros.environment import require_ros, stay_on_this_machine
from trt_frontend.storage import write_atomically

if TYPE_CHECKING:
    from trt_frontend.ros.demo import Outcome

_CPU_SUPERPOINT_FRAMES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_recording(parser, optional=True)
    parser.add_argument(
        "--extractor", choices=("orb", "superpoint"), help="Run only this one. Default: both."
    )
    options.add_parameters(parser, SuperPointParameters, ("model", "device", "offline"))
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("demo.png"), help="Default: demo.png."
    )


def run(arguments: argparse.Namespace) -> int:
    recording = options.given_recording(arguments)
    if not cv2.haveImageWriter(str(arguments.output)):
        raise OutputError(f"{arguments.output} is no picture's name: end it in .png or .jpg")
    require_ros()
    stay_on_this_machine()
    from trt_frontend.ros.demo import run_through
    from trt_frontend.ros.runner import ros_started

    panels, complete = [], True
    with ros_started():
        for name, parameters, limit in _runs(arguments, recording):
            kind = "stereo" if recording.stereo else "mono"
            print(f"{name}: playing {recording.name} ({kind})", flush=True)
            outcome = run_through(name, parameters, islice(recording, limit), recording.stereo)
            _report(name, outcome)
            complete &= len(outcome.keypoint_counts) == outcome.frames_in
            panels += _panel(name, outcome)
    if panels:
        width = max(panel.shape[1] for panel in panels)
        rows = [np.pad(panel, ((0, 0), (0, width - panel.shape[1]), (0, 0))) for panel in panels]
        picture = cv2.imencode(arguments.output.suffix, np.vstack(rows))[1]
        write_atomically(arguments.output, picture.tobytes())
        print(f"Saved {arguments.output}")
    return 0 if complete else 1


def _runs(
    arguments: argparse.Namespace, recording: Recording
) -> Iterator[tuple[str, dict[str, Any], int | None]]:
    """Yield each node that can run, with its parameters and its number of frames."""
    given = options.given_parameters(arguments, SuperPointParameters)
    parameters, limit = SuperPointParameters.create(given), arguments.max_frames
    if arguments.extractor != "superpoint":
        yield "orb", {"device": parameters.device}, limit
    if arguments.extractor == "orb":
        return
    try:
        load_model(parameters.model, parameters.offline)
    except ModelError as error:
        if parameters.model or arguments.extractor:
            raise
        print(f"superpoint: skipped, no weights (give some with MODEL=FILE or --model): {error}")
        return
    if not limit and len(recording) > _CPU_SUPERPOINT_FRAMES and not _on_gpu(parameters.device):
        limit = _CPU_SUPERPOINT_FRAMES
        print(f"superpoint: slow on the CPU, so only {limit} frames; --max-frames gives more")
    yield "superpoint", given, limit


def _on_gpu(device: str) -> bool:
    try:
        return device != "cpu" and bool(require_gpu(tensorrt=True))
    except DeviceError:
        return False


def _report(name: str, outcome: "Outcome") -> None:
    print(f"{name}: {outcome.frames_in} frames in, {len(outcome.keypoint_counts)} out")
    print(f"{name}: backend {outcome.backend}")
    if outcome.latencies_ms:
        median, tail = np.percentile(outcome.latencies_ms, [50, 99])
        print(f"{name}: {np.mean(outcome.keypoint_counts):.0f} key points an image")
        print(f"{name}: latency {median:.1f} ms (p99 {tail:.1f}), images sent to features received")


def _panel(name: str, outcome: "Outcome") -> list[Pixels]:
    """Draw the last frame's views side by side, if it came out."""
    drawn = [draw_features(image, features) for image, features in outcome.last_views()]
    if not drawn:
        return []
    panel = np.hstack([view for view in drawn if len(view) == len(drawn[0])])
    for colour, thickness in ((0, 0, 0), 5), ((255, 255, 255), 2):
        cv2.putText(
            panel, name, (12, 32), cv2.FONT_HERSHEY_SIMPLEX, 1, colour, thickness, cv2.LINE_AA
        )
    return [panel]
