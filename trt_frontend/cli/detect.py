"""Detect objects in a recording, and write one line of JSON for each frame."""

import argparse
import json
import logging
from itertools import islice
from pathlib import Path
from typing import Any

from trt_frontend.cli import options
from trt_frontend.detection.detector import Detector
from trt_frontend.detection.parameters import DetectorParameters
from trt_frontend.errors import ImageError, RecordingError
from trt_frontend.results import Detections
from trt_frontend.storage import open_atomically

_REPORT_EVERY = 100

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_recording(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, help="The file to write.")
    options.add_parameters(parser, DetectorParameters, DetectorParameters.settings())


def run(arguments: argparse.Namespace) -> int:
    recording = options.given_recording(arguments)
    given: dict[str, Any] = {"model": "", **options.given_parameters(arguments, DetectorParameters)}
    frames = objects = unreadable = 0
    with open_atomically(arguments.output) as output:
        detector = Detector(**given)
        for shot in islice(recording, arguments.max_frames):
            line = {"frame": frames, "name": shot.left.name, "stamp_ns": shot.left.stamp_ns}
            try:
                found = detector.detect(shot.left.image)
            except (ImageError, RecordingError) as error:
                _log.warning("skipped: %s", error)
                line["error"] = str(error)
                unreadable += 1
            else:
                line |= _columns(found)
                objects += len(found)
            output.write(json.dumps(line).encode() + b"\n")
            if (frames := frames + 1) % _REPORT_EVERY == 0:
                _log.info("%d of %d frames", frames, len(recording))
    skipped = f", {unreadable} of them unreadable" if unreadable else ""
    print(f"Wrote {arguments.output}: {objects} objects in {frames} frames{skipped}")
    return 0


def _columns(found: Detections) -> dict[str, Any]:
    columns = {
        "image_size": found.image_size,
        "boxes": found.boxes.astype(float).round(2).tolist(),
        "scores": found.scores.astype(float).round(4).tolist(),
        "class_ids": found.class_ids.tolist(),
        "names": found.names,
    }
    if found.oriented is not None:
        columns["oriented"] = found.oriented.astype(float).round(4).tolist()
    return columns
