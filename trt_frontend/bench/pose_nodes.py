"""From a camera to `odom` over DDS, beside an echo and the library on the same frames."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trt_frontend.bench.clip import RIG_HZ, Clip, Timing, at_pace
from trt_frontend.bench.odometry import PACES, in_turns, odometry_on
from trt_frontend.bench.report import Entry
from trt_frontend.bench.workload import Workload
from trt_frontend.geometry.poses import Pose, invert
from trt_frontend.geometry.rig import Rig
from trt_frontend.recordings import Shot
from trt_frontend.ros.environment import stay_on_this_machine
from trt_frontend.ros.messages.poses import pose_from_msg
from trt_frontend.ros.messages.sensors import image_to_msg, make_header
from trt_frontend.ros.nodes.parameters import STEREO_PREFIXES
from trt_frontend.ros.nodes.runner import ros_started
from trt_frontend.ros.tools import bench_nodes

_NO_POSE_AFTER_S = 2.0
_DISCOVERY_S = 0.5


def measure(workload: Workload) -> Iterator[Entry]:
    """The first two cameras, or the first with its depth. A frame waits for the last one's pose."""
    clip = _as_on_topics(workload.clip)
    if why := clip.why_no_poses:
        yield Entry("Images to odom", missing=why)
        return
    with odometry_on(workload.device) as start:
        case = {"library": (clip, start)}
        library = {pace: in_turns(case, workload.seconds, pace)["library"] for pace in PACES}
    if library[True].poses[0] is None:
        yield Entry("Images to odom", missing="the recording's first frame gives no pose")
        return
    frames, options = list(map(_messages, clip.shots)), {"device": workload.device}
    images = [topic for topic in frames[0] if not topic.endswith("camera_info")]
    stay_on_this_machine()
    with ros_started():
        with bench_nodes.probe_echo(0, images) as probe:
            echo = _timings(probe, clip, frames, workload.seconds)
        for paced, suffix in PACES.items():
            yield Entry.of(f"An echo of the frame{suffix}", echo[paced].times_s).with_figures(
                processor_ms=echo[paced].processor_ms
            )
            yield library[paced].entry(f"The library{suffix}")
        for more, words in ((), ""), (("loop_closure",), ", with loop closure"):
            nodes = {"orb": options, "tracker": options | {"base_frame": ""}}
            nodes |= dict.fromkeys(more, options)
            with bench_nodes.probe_nodes(nodes) as probe:
                for name in nodes:
                    probe.start(name)
                ours = _timings(probe, clip, frames, workload.seconds)
            for paced, suffix in PACES.items():
                name = f"{clip.kind} to odom{words}{suffix}"
                yield _compared(name, ours[paced], echo[paced], library[paced], paced)


def _as_on_topics(clip: Clip) -> Clip:
    """Whole frames, with one stamp each, from the rig that their `camera_info` describes."""
    count = 1 if clip.rig.has_depth else min(len(clip.rig), 2)
    rig = Rig(clip.rig.cameras[:count], has_depth=clip.rig.has_depth)
    shots = []
    for shot in clip.shots:
        views = [view for view in shot.views[:count] if view]
        if len(views) == count and (shot.depth or not rig.has_depth):
            stamp_ns = 10**9 + shot.stamp_ns - clip.shots[0].stamp_ns
            own = zip(views, rig.cameras, strict=True)
            views = [replace(view, stamp_ns=stamp_ns, camera=c, skew_ns=0) for view, c in own]
            shots.append(Shot(views=views, depth=shot.depth if rig.has_depth else None))
    return Clip(rig, shots)


def _messages(shot: Shot) -> bench_nodes.Messages:
    messages: bench_nodes.Messages = {}
    for prefix, view in zip(STEREO_PREFIXES, shot.views, strict=False):
        assert view
        assert view.camera
        messages |= bench_nodes.camera_messages(view.image, view.camera, prefix)
    if shot.depth:
        header = make_header(0, messages["image"].header.frame_id)
        messages["depth"] = image_to_msg(shot.depth.image, header)
    return messages


def _timings(
    probe: bench_nodes.Probe, clip: Clip, frames: Sequence[bench_nodes.Messages], seconds: float
) -> dict[bool, Timing]:
    probe.listen(*bench_nodes.ODOM)
    probe.connect(frames[0])
    time.sleep(_DISCOVERY_S)  # of the topics that the first answer did not need
    timings = {}
    for paced in PACES:
        timing = timings[paced] = Timing()
        end = time.perf_counter() + seconds
        while not timing.times_s or time.perf_counter() < end:
            _play(probe, clip, frames, timing, paced)
    return timings


def _play(
    probe: bench_nodes.Probe,
    clip: Clip,
    frames: Sequence[bench_nodes.Messages],
    timing: Timing,
    paced: bool,
) -> None:
    """The stamps go back, so a tracker starts afresh. A frame with no pose has no answer."""
    timing.poses = [_pose(probe.exchange(frames[0], clip.shots[0].stamp_ns)[1])]
    began = probe.processor_s()
    for shot, frame in at_pace(zip(clip.shots[1:], frames[1:], strict=True), paced):
        answer = probe.attempt(frame, _NO_POSE_AFTER_S, shot.stamp_ns)
        timing.times_s.append(answer[0] if answer else np.nan)
        timing.poses.append(_pose(answer[1]) if answer else None)
    timing.processor_s += probe.processor_s() - began


def _pose(odometry: Any) -> Pose:
    return pose_from_msg(odometry.pose.pose)


def _compared(name: str, ours: Timing, echo: Timing, library: Timing, paced: bool) -> Entry:
    entry, floor = ours.entry(name), echo.entry("")
    # Frame by frame, since a keyframe takes much longer than the rest.
    passes = -1, len(ours.poses) - 1
    own_s, library_s = np.reshape(ours.times_s, passes), np.reshape(library.until_pose_s, passes)
    above_ms = 1000 * float(np.nanmedian(own_s - np.median(library_s, axis=0)))
    processor_ms = ours.processor_ms - echo.processor_ms
    entry = entry.with_figures(
        ms_over_echo=entry.ms - floor.ms,
        p99_ms_over_echo=(entry.p99_ms or np.nan) - (floor.p99_ms or np.nan),
        ms_over_echo_and_library=above_ms - floor.ms,
        processor_ms_over_echo_and_library=processor_ms - library.processor_ms,
    )
    if paced:
        entry = entry.with_figures(cores_over_echo=processor_ms * RIG_HZ / 1000)
    found, expected = ([p for p in t.poses if p is not None] for t in (ours, library))
    is_same = len(found) == len(expected) and np.allclose(
        invert(found[0]) @ found, expected, atol=1e-3
    )
    return entry.judged("the library's poses", is_same)
