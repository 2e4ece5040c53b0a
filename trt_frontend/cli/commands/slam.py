"""Write the poses over a recording after loop closure and the pose graph, perhaps in a map."""

import argparse
import contextlib
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from trt_frontend.cli import options, summary
from trt_frontend.cli.commands import odometry
from trt_frontend.cli.outputs import check_outputs, given_viewer
from trt_frontend.cli.pose_output import PoseWriter
from trt_frontend.errors import MapError, ParameterError
from trt_frontend.frontend import Result
from trt_frontend.mapping.mapper import Mapper
from trt_frontend.mapping.parameters import GraphParameters
from trt_frontend.mapping.stored import landmarks
from trt_frontend.places.closer import LoopCloser
from trt_frontend.places.map_writer import MapWriter
from trt_frontend.places.parameters import LoopParameters
from trt_frontend.recordings import Recording, Shot
from trt_frontend.storage import open_atomically
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.viewing import Viewer

_log = logging.getLogger(__name__)


class _Frame(NamedTuple):
    """What the output needs of a shot, without its images."""

    name: str
    stamp_ns: int
    has_odometry: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    odometry.add_arguments(parser)
    parser.add_argument(
        "--load-map", type=Path, metavar="FILE", help="Go on in this map, and in its frame."
    )
    parser.add_argument("--save-map", type=Path, metavar="FILE", help="Save the map at the end.")
    for parameters in GraphParameters, LoopParameters:
        names = [name for name in parameters.settings() if name not in TrackerParameters.settings()]
        options.add_parameters(parser, parameters, names)
    options.add_global_model(parser)


def run(arguments: argparse.Namespace) -> int:
    if "localize" in arguments and (arguments.save_map or not arguments.load_map):
        raise ParameterError("--localize needs --load-map, and changes nothing for --save-map")
    check_outputs(arguments)
    recording = options.given_recording(arguments, partial=True)
    with contextlib.ExitStack() as stack:
        keeper = stack.enter_context(MapWriter(arguments.save_map)) if arguments.save_map else None
        closer = LoopCloser(**options.given_loop_closure(arguments))
        if arguments.load_map:
            closer.load(arguments.load_map)
        mapper = _mapper(arguments, closer, recording)
        try:
            _write_poses(arguments, recording, closer, mapper)
        finally:  # a pose file that cannot be written must not cost the map
            if keeper and mapper.is_finished:
                keeper.save_or_rescue(closer.map)
                print(f"Wrote {arguments.save_map}: {len(closer.map)} keyframes")
    if closer.map.evicted:
        _log.warning("%d keyframes were dropped to stay within --max-memory-mb", closer.map.evicted)
    return 0


def _mapper(arguments: argparse.Namespace, closer: LoopCloser, recording: Recording) -> Mapper:
    given: dict[str, Any] = options.given_parameters(arguments, GraphParameters)
    if recording.base_from_camera is None:  # the tracker says so
        given.pop("planar", None)
    mapper = Mapper(closer, base_from_camera=recording.base_from_camera, **given)
    if len(closer.map) and not mapper.graph.has_map:
        _log.warning("%s holds no poses, so this run sets the frame", arguments.load_map)
    return mapper


def _write_poses(
    arguments: argparse.Namespace, recording: Recording, closer: LoopCloser, mapper: Mapper
) -> None:
    frames: list[_Frame] = []

    def mapped(
        results: Iterable[tuple[Shot, Result | None]], viewer: Viewer | None
    ) -> Iterator[tuple[Shot, Result | None]]:
        for shot, result in results:
            estimate = result.odometry if result else None
            frames.append(_Frame(shot.first.name, (estimate or shot).stamp_ns, bool(estimate)))
            if result:
                mapper.add(result)
            if viewer and result and result.closures:
                viewer.graph(*mapper.lines())
            yield shot, result

    stages = {"loop_closure": closer, "global_model": options.given_global_model(arguments)}
    with given_viewer(arguments) as viewer, open_atomically(arguments.output) as output:
        with odometry.tracked(arguments, recording, viewer, **stages) as results:
            counts = odometry.count(mapped(results, viewer), recording)
        poses = mapper.finish()
        if viewer:
            viewer.graph(*mapper.lines())
            viewer.landmarks(landmarks(closer.map, frame=closer.map.origin))
        if unplaced := sum(pose is None for pose in poses):
            counts.update({"poses": -unplaced, "not localised": unplaced})
        if not counts["poses"]:
            raise MapError(
                f"not localised: no place in {recording.name} was recognised in "
                f"{arguments.load_map}, so nothing was written"
            )
        writer = PoseWriter(output, arguments.format, arguments.frame, recording)
        if closer.map.origin is None:  # a map from the nodes, which no camera's first pose defines
            writer.keep_fixed_frame()
        placed = iter(poses)
        for name, stamp_ns, has_odometry in frames:
            writer.add_pose(name, stamp_ns, next(placed) if has_odometry else None)
    writer.warn_of_gaps()
    graph = mapper.graph
    summary.note(arguments, closures=graph.accepted, offered_closures=graph.offered)
    closures = f"{graph.accepted} of {graph.offered} closures used"
    print(f"{odometry.summary(arguments, counts)}; {closures}")
