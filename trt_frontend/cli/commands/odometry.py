"""Write the poses over a recording, from all its calibrated cameras, its depth and its IMU."""

import argparse
import contextlib
import copy
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from trt_frontend.cli import extraction, masking, options
from trt_frontend.cli.outputs import add_output, add_view, check_outputs, given_viewer
from trt_frontend.cli.pose_output import PoseWriter, add_pose_options
from trt_frontend.cli.streaming import streamed
from trt_frontend.cli.summary import note
from trt_frontend.errors import CalibrationError, ImageError, RecordingError
from trt_frontend.frontend import Frontend, Result
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.rig import Rig
from trt_frontend.places.parameters import MATCHER_OPTIONS
from trt_frontend.recordings import Recording, Shot
from trt_frontend.storage import open_atomically
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.viewing import Viewer

Results = Iterable[tuple[Shot, Result | None]]

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_recording(parser, optional=True)
    add_output(parser)
    add_pose_options(parser)
    parser.add_argument("--no-imu", action="store_true", help="Leave the recording's IMU out.")
    extraction.add_extractor(parser)
    masking.add_masking(parser)
    names = [name for name in TrackerParameters.settings() if name != "device"]
    options.add_parameters(parser, TrackerParameters, names)
    add_view(parser)


def run(arguments: argparse.Namespace) -> int:
    check_outputs(arguments)
    recording = options.given_recording(arguments, partial=True)
    with (
        given_viewer(arguments) as viewer,
        open_atomically(arguments.output) as output,
        tracked(arguments, recording, viewer) as results,
    ):
        writer = PoseWriter(output, arguments.format, arguments.frame, recording)
        counts = count(_written(results, writer), recording)
    writer.warn_of_gaps()
    print(summary(arguments, counts))
    return 0


@contextlib.contextmanager
def tracked(
    arguments: argparse.Namespace, recording: Recording, viewer: Viewer | None, **stages: Any
) -> Iterator[Results]:
    """Run the front end as the options say, with any further `stages` of `Frontend`."""
    rig = copy.copy(recording.rig)
    if arguments.no_imu or not recording.imu_name:
        rig.imu = None
    _require_scale(recording, rig)
    tracker = options.given_parameters(arguments, TrackerParameters)
    shared = MATCHER_OPTIONS if stages.get("global_model") else ()
    extractor, mount = extraction.given_extractor(arguments, shared), recording.base_from_camera
    stages |= masking.given_masking(arguments, recording)
    frontend = Frontend(
        rig, extractor, tracker=tracker, base_from_camera=mount, every_frame=bool(viewer), **stages
    )
    with frontend, streamed(recording, arguments.max_frames, cameras=len(rig)) as shots:
        if arguments.no_imu:
            shots = (replace(shot, imu=()) for shot in shots)
        if len(rig) > 2:
            shots = map(_without_damaged_views, shots)
        shots = _following_calibration(frontend, rig, shots)
        yield extraction.processed(frontend, shots, viewer)


def summary(arguments: argparse.Namespace, counts: Counter[str]) -> str:
    """Note the counts, and put them in words."""
    losses = counts.pop("losses", 0)
    note(arguments, frames=counts.total(), losses=losses, **counts)
    missing = "".join(f", {n} {state}" for state, n in counts.items() if state != "poses")
    return f"Wrote {arguments.output}: {counts['poses']} poses{missing}"


def count(results: Results, recording: Recording) -> Counter[str]:
    """Count the frames with poses, the others by what became of them, and losses of tracking."""
    counts: Counter[str] = Counter()
    previous = "tracking"
    for shot, result in results:
        if not result:
            counts["unreadable"] += 1
            continue
        if result.state == "lost" and previous != "lost":
            _log.warning("tracking is lost at frame %s", shot.first.name)
            counts["losses"] += 1
        if result.odometry and result.odometry.follows_gap:
            _log.warning("going on at frame %s, from the last known pose", shot.first.name)
        counts["poses" if result.odometry else result.state] += 1
        previous = result.state
    if not counts["poses"]:
        raise RecordingError(
            f"no frame of {recording.name} has enough points with depth for a pose: check the "
            "calibration, and that the left and right cameras are not swapped"
        )
    return counts


def _written(results: Results, writer: PoseWriter) -> Results:
    for shot, result in results:
        writer.add(shot, result.odometry if result else None)
        yield shot, result


def _without_damaged_views(shot: Shot) -> Shot:
    """A rig of many cameras goes on with the others. With none left, the shot stays unreadable."""
    views, errors = list(shot.views), []
    for number, view in enumerate(views):
        try:
            views[number] = view if view and view.image.size else None
        except (ImageError, RecordingError) as error:
            views[number] = None
            errors.append(error)
    if not (errors and any(views)):
        return shot
    _log.warning("going on without %s", "; ".join(map(str, errors)))
    return replace(shot, views=tuple(views))


def _following_calibration(frontend: Frontend, rig: Rig, shots: Iterable[Shot]) -> Iterator[Shot]:
    """Give `frontend` a new rig where a bag's camera_info changes."""
    known: dict[int, Camera] = {}
    for shot in shots:
        now = {n: view.camera for n, view in enumerate(shot.views) if view and view.camera}
        if changed := {n: camera for n, camera in now.items() if known.get(n, camera) != camera}:
            frontend.rig = rig = _with_cameras(rig, changed)
        known |= now
        yield shot


def _with_cameras(rig: Rig, changed: dict[int, Camera]) -> Rig:
    """A camera that its R and P had placed is placed by its new ones."""
    cameras = [changed.get(n, old) for n, old in enumerate(rig.cameras)]
    body = rig.body_from_cameras[0]
    stated = (Rig(each).body_from_cameras for each in (rig.cameras, cameras))
    poses = [
        body @ new if np.allclose(pose, body @ old) else pose
        for pose, old, new in zip(rig.body_from_cameras, *stated, strict=True)
    ]
    names = "names", "imu", "has_depth", "depth_units_per_m", "uncertainty"
    kept = {name: getattr(rig, name) for name in names}
    return Rig(cameras, poses, **kept)


def _require_scale(recording: Recording, rig: Rig) -> None:
    needs_pair = not (recording.has_depth or rig.imu)
    if needs_pair and not recording.stereo:
        raise RecordingError(
            f"{recording.name} has one camera, and no depth or calibrated IMU in use, which gives "
            "no metric odometry: use a stereo, RGB-D or visual-inertial recording (for a bag, see "
            "--right-topic and --depth-topic)"
        )
    if not all(rig.cameras[: 2 if needs_pair else 1]):
        raise CalibrationError(
            f"the calibration of {recording.name} is missing, or all zeros: give one with "
            "--calibration"
        )
    if needs_pair:
        rig.stereo_pair()  # raises if there is no baseline
