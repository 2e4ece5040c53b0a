"""Find the frames that revisit a place, in one recording or against another, and write a CSV."""

import argparse
import codecs
import contextlib
import csv
import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from trt_frontend.cli import extraction, masking, options, summary
from trt_frontend.cli.outputs import add_output, add_view, check_outputs, given_viewer
from trt_frontend.cli.write_behind import written_behind
from trt_frontend.errors import ParameterError, RecordingError, TopicChoiceError
from trt_frontend.frontend import Frontend
from trt_frontend.geometry.poses import to_quaternion
from trt_frontend.odometry.keyframe import Keyframe
from trt_frontend.places.closer import Closure, LoopCloser, Update
from trt_frontend.places.map_writer import MapWriter
from trt_frontend.places.parameters import MATCHER_OPTIONS, LoopParameters
from trt_frontend.places.place_map import PlaceMap
from trt_frontend.recordings import Recording, open_recording
from trt_frontend.storage import open_atomically
from trt_frontend.tracking.parameters import TrackerParameters

HEADER = (
    "query", "match", "inliers", "share", "query_robot", "match_robot", "query_stamp_ns",
    "match_stamp_ns", "pose", "x", "y", "z", "qx", "qy", "qz", "qw", "covariance",
)  # fmt: skip

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_recording(parser, optional=True)
    add_output(parser)
    parser.add_argument(
        "--against", metavar="OTHER", help="Map this recording, and only look INPUT's frames up."
    )
    parser.add_argument("--against-topic", help="The image topic to read from that bag.")
    parser.add_argument("--load-map", type=Path, metavar="FILE", help="Start from this map.")
    parser.add_argument("--save-map", type=Path, metavar="FILE", help="Save the map at the end.")
    parser.add_argument("--robot", default="robot", help="INPUT's name, in the output and the map.")
    parser.add_argument(
        "--best-match",
        action="store_true",
        help="Write each frame's best match, before any threshold: for recall@1, not for SLAM.",
    )
    extraction.add_extractor(parser)
    masking.add_masking(parser)
    names = [name for name in LoopParameters.settings() if name != "device"]
    options.add_parameters(parser, LoopParameters, names)
    options.add_global_model(parser)
    add_view(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.against_topic and not arguments.against:
        raise ParameterError("--against-topic needs --against")
    check_outputs(arguments)
    with (
        MapWriter(arguments.save_map) if arguments.save_map else contextlib.nullcontext() as writer
    ):
        places = _find_loops(arguments)
        if writer:
            writer.save_or_rescue(places)
            print(f"Wrote {arguments.save_map}: {len(places)} keyframes")
    return 0


def _find_loops(arguments: argparse.Namespace) -> PlaceMap:
    recording = options.given_recording(arguments)
    other = _open_other(arguments) if arguments.against else None
    given = options.given_loop_closure(arguments)
    if arguments.best_match:
        given.setdefault("keyframe_motion", 0)
    counts = {"frames": 0, "closures": 0}
    with given_viewer(arguments) as viewer, open_atomically(arguments.output) as output:
        closer = _Closer(**given)
        if arguments.load_map:
            closer.load(arguments.load_map)
        table = csv.writer(codecs.getwriter("utf-8")(output), lineterminator="\n")
        table.writerow(HEADER)
        model = options.given_global_model(arguments)
        extractor = extraction.given_extractor(arguments, MATCHER_OPTIONS if model else ())
        stages: dict[str, Any]
        device = extractor.parameters.device
        stages = {"device": device, "loop_closure": closer, "global_model": model}
        stages |= masking.given_masking(arguments, recording)

        def frontend_for(source: Recording, robot: str) -> Frontend:
            tracker: bool | dict[str, Any]
            tracker = source.stereo or source.has_depth  # its tracks give the keyframes depth
            tracker = tracker and (options.filed_parameters(arguments, TrackerParameters) or True)
            return Frontend(None, extractor, tracker=tracker, robot=robot, **stages)

        def write(closures: list[Closure]) -> None:
            table.writerows(map(_row, closures))
            counts["closures"] += len(closures)

        # A viewer shows each closure with its frame, and a matcher may hold this thread's GPU.
        with contextlib.nullcontext() if viewer or closer.matcher else closer.behind(write):
            if other is not None:
                closer.query, name = False, "other" if arguments.robot != "other" else "reference"
                for _ in extraction.results(frontend_for(other, name), other, None):
                    pass
            closer.query, closer.store = not arguments.best_match, other is None
            closer.best_match = arguments.best_match
            frontend = frontend_for(recording, arguments.robot)
            for _, result in extraction.results(frontend, recording, arguments.max_frames, viewer):
                if result.closures:
                    write(result.closures)
                counts["frames"] += 1
    frames, rows = counts["frames"], counts["closures"]
    summary.note(arguments, frames=frames, closures=rows, keyframes=len(closer.map))
    what = "best matches" if arguments.best_match else "closures"
    print(f"Wrote {arguments.output}: {rows} {what} in {frames} frames")
    if closer.ruled_out:
        _log.warning("the odometry ruled out %d closures: see --check-odometry", closer.ruled_out)
    if closer.map.evicted:
        _log.warning("%d keyframes were dropped to stay within --max-memory-mb", closer.map.evicted)
    return closer.map


def _open_other(arguments: argparse.Namespace) -> Recording:
    try:
        return open_recording(arguments.against, arguments.against_topic)
    except TopicChoiceError as error:
        raise RecordingError(
            f"{arguments.against}: choose a camera with --against-topic; it has {error.listing}"
        ) from error


class _Closer(LoopCloser):
    """Treats each frame as the options ask for the recording at hand."""

    query, store, best_match = True, True, False
    _hand_over: Callable[[Callable[[], Update]], None] | None = None

    def add(self, frame: Keyframe, **_: bool) -> Update:
        job = partial(self._add, frame, self.best_match, query=self.query, store=self.store)
        if not self._hand_over:
            return job()
        self._hand_over(job)
        return Update([], None)

    @contextlib.contextmanager
    def behind(self, write: Callable[[list[Closure]], None]) -> Iterator[None]:
        """Meanwhile frames are looked up on another thread, and their closures go to `write`."""
        with written_behind(contextlib.nullcontext()) as (_, later):
            self._hand_over = lambda job: later(lambda: write(job().closures))
            yield

    def _add(self, frame: Keyframe, best_match: bool, **options: bool) -> Update:
        best = self.rank(frame)[:1] if best_match else []
        closures, keyframe = super().add(frame, **options)
        return Update(best + closures, keyframe)


def _row(closure: Closure) -> tuple[Any, ...]:
    query, match, pose = closure.query, closure.match, closure.pose
    values = [""] * 8
    if pose.kind != "none":
        values = [f"{each:.6f}" for each in (*pose.matrix[:3, 3], *to_quaternion(pose.matrix))]
        # In full: a direction's variances span twelve orders of magnitude.
        values.append(" ".join(map(repr, pose.covariance.ravel().tolist())))
    found = query.number, match.number, closure.inliers, f"{closure.share:.3f}"
    return *found, query.robot, match.robot, query.stamp_ns, match.stamp_ns, pose.kind, *values
