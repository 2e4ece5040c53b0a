"""Write the left camera's poses over a stereo or RGB-D recording, in TUM's format."""

import argparse
import logging
from collections import Counter
from itertools import islice
from pathlib import Path

from trt_frontend.cli import extraction, options
from trt_frontend.errors import CalibrationError, RecordingError
from trt_frontend.recordings import Recording
from trt_frontend.storage import open_atomically
from trt_frontend.tracking.odometry import Estimate
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.poses import to_quaternion
from trt_frontend.tracking.tracker import Tracker

_REPORT_EVERY = 100
# A bag's camera_info may start a little after its images.
_FRAMES_TO_FIND_CALIBRATION = 100

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_recording(parser, optional=True)
    parser.add_argument("-o", "--output", type=Path, required=True, help="The file to write.")
    extraction.add_extractor(parser)
    names = [name for name in TrackerParameters.settings() if name != "device"]
    options.add_parameters(parser, TrackerParameters, names)


def run(arguments: argparse.Namespace) -> int:
    recording = options.given_recording(arguments)
    _require_depth(recording)
    tracker = Tracker(**options.given_parameters(arguments, TrackerParameters))
    counts: Counter[str] = Counter()
    with open_atomically(arguments.output) as output:
        extractor = extraction.given_extractor(arguments)
        shots = islice(recording, arguments.max_frames)
        previous = "tracking"
        for shot, result in extraction.track_shots(shots, extractor, tracker):
            state = result.state if result else "unreadable"
            if state == "lost" and previous != "lost":
                _log.warning("tracking is lost at frame %s", shot.left.name)
            if result and result.odometry:
                output.write(tum_line(result.odometry).encode())
                if result.odometry.follows_gap:
                    _log.warning("going on at frame %s, from the last known pose", shot.left.name)
            counts[previous := state] += 1
            if counts.total() % _REPORT_EVERY == 0:
                _log.info("%d of %d frames", counts.total(), len(recording))
        if not counts["tracking"]:
            raise RecordingError(
                f"no frame of {recording.name} has enough points with depth for a pose: check the "
                "calibration, and that the left and right cameras are not swapped"
            )
    missing = "".join(f", {n} {state}" for state, n in counts.items() if state != "tracking")
    print(f"Wrote {arguments.output}: {counts['tracking']} poses{missing}")
    return 0


def tum_line(estimate: Estimate) -> str:
    seconds, nanoseconds = divmod(estimate.stamp_ns, 10**9)
    values = *estimate.pose[:3, 3], *to_quaternion(estimate.pose)
    return f"{seconds}.{nanoseconds:09d} {' '.join(f'{value:.9f}' for value in values)}\n"


def _require_depth(recording: Recording) -> None:
    if not (recording.stereo or recording.has_depth):
        raise RecordingError(
            f"{recording.name} has one camera and no depth, which gives no metric odometry: use a "
            "stereo or RGB-D recording (for a bag, see --right-topic and --depth-topic)"
        )
    if not any(
        shot.left.camera and (shot.depth or (shot.right and shot.right.camera))
        for shot in islice(recording, _FRAMES_TO_FIND_CALIBRATION)
    ):
        raise CalibrationError(
            f"the calibration of {recording.name} is missing, or all zeros: give one with "
            "--calibration"
        )
