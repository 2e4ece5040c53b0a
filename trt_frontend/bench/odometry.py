"""From decoded images to a pose, in the library: beside OpenCV, and as the rig grows."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from trt_frontend.bench.clip import RIG_HZ, Clip, Odometer, Timing
from trt_frontend.bench.opencv_peer import OpenCvOdometry
from trt_frontend.bench.report import Entry
from trt_frontend.bench.workload import KEYPOINTS, SIZE, Workload
from trt_frontend.features.orb.extractor import OrbExtractor
from trt_frontend.frontend import Frontend
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Rig
from trt_frontend.odometry.tracker import Tracker
from trt_frontend.recordings import Shot
from trt_frontend.recordings.simulation import Simulation, paths, rigs
from trt_frontend.tracking.parameters import TrackerParameters

Step = Callable[[Shot], Pose | None]
Case = tuple[Clip, Callable[[Rig], Step]]
"""A clip, and what starts an odometry afresh for it."""

PACES = {False: "", True: f", at {RIG_HZ} Hz"}
_SIMULATED_SHOTS = 60
_GROWTH = 10
_FISHEYE_AS_DEG = 120
"""A fisheye with this pinhole's focal length spans 200°."""


def measure(workload: Workload) -> Iterator[Entry]:
    """The recording's own cameras, with no IMU."""
    clip = workload.clip
    if why := clip.why_no_poses:
        yield Entry("Images to pose", missing=why)
        return
    ours, peer = f"{clip.kind} to pose on the CPU", "OpenCV's corners, flow and PnP"
    with contextlib.ExitStack() as stack:
        cases: dict[str, Case] = {peer: (clip, OpenCvOdometry)} if clip.kind == "Pair" else {}
        cases[ours] = clip, stack.enter_context(odometry_on("cpu"))
        if workload.on_gpu:
            cases[f"{clip.kind} to pose"] = clip, stack.enter_context(odometry_on("cuda"))
        yield from _beside(workload, cases, peer, "opencv")


def measure_rigs(workload: Workload) -> Iterator[Entry]:
    """Simulated rigs on one flight, beside one pair."""

    def flown(rig: Rig) -> Clip:
        seconds = max(workload.max_frames or _SIMULATED_SHOTS, 2) / RIG_HZ
        return Clip.read(Simulation(rig, paths.flight(), seconds, RIG_HZ), imu=bool(rig.imu))

    camera, name = rigs.pinhole(*SIZE), "One pair, {}x{}".format(*SIZE)
    pair, tracks = flown(rigs.stereo(camera)), _GROWTH * TrackerParameters.max_tracks
    fisheye = Camera(*SIZE, rigs.pinhole(*SIZE, _FISHEYE_AS_DEG).matrix, (), "equidistant")
    large = rigs.pinhole(*(round(side * _GROWTH**0.5) for side in SIZE))
    with (
        odometry_on(workload.device) as start,
        odometry_on(workload.device, 2 * tracks, max_tracks=tracks) as start_dense,
    ):
        cases: dict[str, Case] = {
            name: (pair, start),
            "One RGB-D camera": (flown(rigs.rgbd(camera)), start),
            "Four fisheyes and an IMU": (flown(rigs.four_fisheyes(fisheye)), start),
            "One pair, ten times the pixels": (flown(rigs.stereo(large)), start),
            "One pair, ten times the tracks": (pair, start_dense),
        }
        yield from _beside(workload, cases, name, "one_pair")


@contextlib.contextmanager
def odometry_on(
    device: str, keypoints: int = KEYPOINTS, **options: Any
) -> Iterator[Callable[[Rig], Step]]:
    """Yield what starts our odometry afresh. Its stages are made once, and stay warm."""
    with (
        OrbExtractor(keypoints, device) as orb,
        Tracker(device=device, **options) as tracker,
    ):
        tracker.warm_up()

        def start(rig: Rig) -> Step:
            tracker.reset()
            return Odometer(Frontend(rig, orb, tracker=tracker))

        yield start


def _beside(workload: Workload, cases: dict[str, Case], floor: str, word: str) -> Iterator[Entry]:
    """Time each case back to back and paced, as a multiple of the case `floor` if that is there."""
    first_poses: dict[str, list[Pose]] = {}
    for paced, suffix in PACES.items():
        timings = in_turns(cases, workload.seconds, paced)
        entries = {name: timing.entry(name + suffix) for name, timing in timings.items()}
        for name, entry in entries.items():
            if name != floor and floor in entries:
                own, other = entry.figures, entries[floor].figures
                ratios = {
                    f"times_{word}": own["mean_ms"] / other["mean_ms"],
                    f"processor_times_{word}": own["processor_ms"] / other["processor_ms"],
                }
                entry = entry.with_figures(**ratios)
            poses = [each for each in timings[name].poses if each is not None]
            places = np.reshape(poses, (-1, 4, 4))[:, :3, 3]
            path_m = float(np.linalg.norm(np.diff(places, axis=0), axis=1).sum())
            entry = entry.with_figures(path_m=path_m)
            if paced and cases[name][1] is not OpenCvOdometry:
                first = first_poses[name]
                is_same = len(first) == len(poses) and np.allclose(first, poses, atol=1e-3)
                entry = entry.judged("the same poses as back to back", is_same)
            first_poses[name] = poses
            yield entry


def in_turns(cases: dict[str, Case], seconds: float, paced: bool) -> dict[str, Timing]:
    """Play whole clips for `seconds` each, in turns, so that a busy spell slows all alike."""
    for clip, start in cases.values():
        Timing().play(replace(clip, shots=clip.shots[:3]), start(clip.rig))
    timings = {name: Timing() for name in cases}
    end = time.perf_counter() + seconds * len(cases)
    while True:
        for name, (clip, start) in cases.items():
            timings[name].play(clip, start(clip.rig), paced)
        if time.perf_counter() > end:
            return timings
