"""Measure the pose graph and localisation: the figures in docs/performance.md.

python benchmarks/slam.py [drift real localise robots scale] [--cache FOLDER]
"""

import argparse
import contextlib
import functools
import json
import os
import pickle
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from trt_frontend import FrameName, Frontend, Keyframe, LoopCloser
from trt_frontend.cli.main import main as command
from trt_frontend.evaluation.pose_files import pose_line
from trt_frontend.geometry.optical import LINK_FROM_OPTICAL
from trt_frontend.geometry.poses import exp_rotation, invert, make_pose
from trt_frontend.mapping.edges import spread
from trt_frontend.mapping.mapper import Mapper
from trt_frontend.mapping.pose_graph import PoseGraph
from trt_frontend.places.closer import Update
from trt_frontend.places.place_map import Trail
from trt_frontend.places.relative_pose import RelativePose
from trt_frontend.recordings import open_recording
from trt_frontend.recordings.simulation import Simulation, paths, rigs

DATA = Path(os.environ.get("TRT_FRONTEND_SHARED", Path(__file__).parents[2] / "shared")) / "data"
REAL = {
    "KITTI 03": ("kitti-odometry/sequences/03", "kitti-odometry/sequences/03"),
    "KITTI raw 0005": ("kitti-raw-0005", "kitti-raw-0005/groundtruth.txt"),
    "EuRoC MH01": ("euroc-mh01", "euroc-mh01/groundtruth.txt"),
    "TUM fr1/rpy": ("tum-fr1-rpy", "tum-fr1-rpy/groundtruth.txt"),
}
ROUTES = {"drive": (paths.drive, 1, 50), "flight": (paths.flight, 2, 40)}
cache: Path


class Recorder(LoopCloser):
    """Hands each frame back, so that one run of the front end serves many experiments."""

    def add(self, frame, **_):
        return Update([], frame)


def recording_of(name):
    if name in REAL:
        return open_recording(DATA / REAL[name][0])
    path, seed, seconds = ROUTES.get(name) or (paths.drive, int(name[-1]), 15)
    return Simulation(rigs.stereo(), path(seed, 1.0), seconds=seconds, rate_hz=10, pixel_noise=2)


@functools.cache
def front_end(name, parity=None):
    """Its results for all frames, or for the even or odd ones."""
    file = cache / f"{name.replace('/', '_')}_{parity}.pickle"
    if not file.exists():
        recording, results, skipped = recording_of(name), [], None
        with Frontend(recording.rig, device="cpu", loop_closure=Recorder("cpu")) as frontend:
            for number, shot in enumerate(recording):
                shot, skipped = shot.after(skipped), None
                if parity not in (None, number % 2):
                    skipped = shot
                    continue
                result = frontend.process(shot)
                results.append(replace(result, observations=[], tracks=None, camera_tracks=()))
        file.write_bytes(pickle.dumps(results))
    return pickle.loads(file.read_bytes())


def closed(results, closer):
    for result in results:
        frame, odometry = result.keyframe, result.odometry
        frame = replace(frame, pose=odometry.pose) if odometry else frame
        closures, keyframe = closer.add(frame)
        yield replace(result, closures=closures, keyframe=keyframe)


def slam(results, closer, **options):
    mapper = Mapper(closer, **options)
    for result in results:
        mapper.add(result)
    return mapper.finish(), mapper.graph


def ate(poses, truth):
    """RMS of the positions, after rigid alignment."""
    ours, theirs = (np.array([pose[:3, 3] for pose in each]) for each in (poses, truth))
    ours, theirs = ours - ours.mean(0), theirs - theirs.mean(0)
    u, _, vt = np.linalg.svd(theirs.T @ ours)
    turn = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    return float(np.sqrt(((ours @ turn.T - theirs) ** 2).sum(1).mean()))


def odometry_of(results):
    return [each.odometry.pose for each in results if each.odometry]


def drifted(results, degrees, scale):
    """Each step turns by `degrees` a metre about a tilted axis, and is too long by `scale`."""
    before = pose = np.eye(4)
    for result in results:
        step, before = invert(before) @ result.odometry.pose, result.odometry.pose
        angle = np.radians(degrees) * np.linalg.norm(step[:3, 3])
        turn = exp_rotation(angle * np.array([0.2, 0.96, 0.2]))
        pose = pose @ make_pose(step[:3, :3] @ turn, step[:3, 3] * (1 + scale))
        yield replace(result, odometry=replace(result.odometry, pose=pose.copy()))


def falsified(results, kind, seed):
    """A tenth of the closures: aimed at other keyframes, alone or ten in a row; or shifted."""
    random, names, count, run = np.random.default_rng(seed), [], seed * 17, {}

    def spoilt(closure):
        if kind == "in runs":
            if count % 100 >= 10:
                return closure
            row = run.setdefault(count // 100, random.integers(len(names) // 2 + 1))
            return replace(closure, match=names[row + count % 100 // 2])
        if random.random() > 0.1:
            return closure
        if kind == "other place":
            return replace(closure, match=names[random.integers(len(names))])
        error = make_pose(exp_rotation(random.normal(0, 0.05, 3)), random.normal(0, 0.15, 3))
        return replace(closure, pose=replace(closure.pose, matrix=closure.pose.matrix @ error))

    for result in results:
        names += [result.keyframe.name] if result.keyframe else []
        closures = []
        for closure in result.closures:
            closures.append(spoilt(closure))
            count += 1
        yield replace(result, closures=closures)


def drift():
    for name in ROUTES:
        recording = recording_of(name)
        truth = [recording.pose(each.odometry.stamp_ns) for each in front_end(name)]
        for degrees, scale in (0, 0), (0.2, 0.01), (1.0, 0.03):
            closer = LoopCloser("cpu")
            results = list(closed(drifted(front_end(name), degrees, scale), closer))
            poses, graph = slam(results, LoopCloser("cpu"))
            print(
                f"{name}, {degrees} deg/m and {scale:.0%}: odometry "
                f"{ate(odometry_of(results), truth):.4f} m, slam {(clean := ate(poses, truth)):.4f}"
                f" m, with {graph.accepted} of {graph.offered} closures"
            )
            for kind in "other place", "shifted", "in runs":
                runs = (slam(falsified(results, kind, n), LoopCloser("cpu"))[0] for n in range(5))
                worst = max(ate(each, truth) for each in runs)
                print(f"    10 % false, {kind}: {worst / clean:.2f} x, the worst of 5 draws")


def real():
    for name, (_, truth) in REAL.items():
        closer = LoopCloser("cpu")
        results = list(closed(front_end(name), closer))
        poses, graph = slam(results, closer)
        stamps = [each.odometry.stamp_ns for each in results if each.odometry]
        before, after = (true_error(stamps, n, DATA / truth) for n in (odometry_of(results), poses))
        print(
            f"{name}: odometry {before:.5f} m, slam {after:.5f} m, with {graph.accepted} of "
            f"{graph.offered} closures"
        )


def true_error(stamps, poses, truth):
    ours, report = cache / "poses.tum", cache / "report.json"
    ours.write_text("".join(pose_line("tum", *each) for each in zip(stamps, poses, strict=True)))
    with contextlib.redirect_stdout(None):
        command(["evaluate", str(ours), "--truth", str(truth), "--json", str(report)])
    return json.loads(report.read_text())["ate_rmse_m"]


def localised(map_file, results):
    """Yield each frame's pose as the robot would have it then."""
    closer = LoopCloser("cpu")
    closer.load(map_file)
    mapper = Mapper(closer, localize=True)
    return map(mapper.add, closed(results, closer))


def localise():
    for name in REAL:
        closer, even, odd = LoopCloser("cpu"), front_end(name, 0), front_end(name, 1)
        poses = slam(closed(even, closer), closer)[0]
        closer.save(map_file := cache / "even.map")
        # The map's own path, at the odd frames: the even one before, and the step from there.
        whole = front_end(name)
        path = [
            pose @ invert(whole[2 * n].odometry.pose) @ whole[2 * n + 1].odometry.pose
            for n, pose in enumerate(poses)
        ]
        waits, errors = [], []
        for start in range(0, len(odd) - 4, 3):
            found = list(localised(map_file, odd[start : start + 12]))
            waits.append(next((n for n, p in enumerate(found, 1) if p is not None), np.inf))
            pairs = zip(found, path[start:], strict=False)
            errors += [np.linalg.norm((a - b)[:3, 3]) for a, b in pairs if a is not None]
        others = (front_end(each, 1) for each in REAL if each != name)
        false = sum(p is not None for each in others for p in localised(map_file, each))
        print(
            f"{name}: {sum(n <= 5 for n in waits)} of {len(waits)} starts within 5 frames (median "
            f"{np.median(waits):.0f}, most {max(waits)}); error {np.median(errors):.3f} m, at most "
            f"{max(errors):.3f}; {false} poses for the other sequences' frames"
        )


def robots():
    """The second robot's own closer gets the first one's compact keyframes, as over the radio."""
    mount = LINK_FROM_OPTICAL
    for pair in ("robot 3", "robot 4"), ("robot 5", "robot 6"), ("robot 7", "robot 8"):
        graph, truths = (
            PoseGraph(leader=pair[0]),
            dict(zip(pair, map(recording_of, pair), strict=True)),
        )
        closers, merged = {name: LoopCloser("cpu") for name in pair}, None
        for number, frames in enumerate(zip(*map(front_end, pair), strict=True)):
            for name, other, result in zip(pair, pair[::-1], frames, strict=True):
                odometry, frame = result.odometry, result.keyframe
                graph.add_odometry(name, odometry.stamp_ns, mount @ odometry.pose @ invert(mount))
                closures, kept = closers[name].add(
                    replace(frame, name=frame.name._replace(robot=name))
                )
                if kept:
                    graph.add_keyframe(kept.name, mount)
                    closures += closers[other].add(kept.compact(), selected=True).closures
                for each in closures:
                    graph.add_closure(each.query, each.match, each.pose, (mount, mount))
            graph.optimise()
            merged = merged or (graph.locate(pair[1]) and number)
        errors = []
        for stamp_ns in (each.odometry.stamp_ns for each in front_end(pair[0])):
            first, second = (graph.pose_at(name, stamp_ns) @ mount for name in pair)
            true = invert(truths[pair[0]].pose(stamp_ns)) @ truths[pair[1]].pose(stamp_ns)
            errors.append(np.linalg.norm((invert(first) @ second - true)[:3, 3]))
        print(
            f"{' and '.join(pair)}: merged at frame {merged}; one's place as seen from the other "
            f"is {np.median(errors):.3f} m off, at most {max(errors):.3f}"
        )


def scale(count=10_000, lap=2500):
    """Laps of a circle. After the first, the robot recognises 20 keyframes in every 100."""
    random, graph, odometry, times = np.random.default_rng(0), PoseGraph(), np.eye(4), []
    step = make_pose(exp_rotation([0, 0, 2 * np.pi / lap]), (0.5, 0, 0))

    def noise(metres, radians):
        return make_pose(exp_rotation(random.normal(0, radians, 3)), random.normal(0, metres, 3))

    for number in range(count + 500):
        name = FrameName(stamp_ns=number * 10**8)
        graph.add_odometry(
            name.robot, name.stamp_ns, odometry := odometry @ step @ noise(5e-3, 5e-4)
        )
        graph.add_keyframe(name)
        if number >= lap and number % 100 < 20:
            match = FrameName(
                stamp_ns=(number - lap * random.integers(1, number // lap + 1)) * 10**8
            )
            started = time.process_time()
            graph.add_closure(name, match, RelativePose(noise(0.01, 0.002), spread(0.01, 0.002)))
            if number >= count or number % 500 == 19:  # now and then will do, on the way
                graph.optimise()
            times += [time.process_time() - started] if number >= count else []
    median, tail = 1000 * np.percentile(times, [50, 100])
    print(f"{len(graph.graph)} nodes: a closure takes {median:.0f} ms, at most {tail:.0f}")
    print(f"    {graph.accepted} of {graph.offered} closures used")

    closer, trail = LoopCloser("cpu", max_memory_mb=4096), Trail("robot", "camera")
    frames = [each.keyframe for each in front_end("KITTI raw 0005")]
    for number in range(count):
        frame, name = frames[number % len(frames)], FrameName(stamp_ns=number, number=number)
        descriptors = frame.descriptors ^ random.integers(0, 256, 32, np.uint8)
        closer.map.add(trail, Keyframe(name, frame.kind, frame.points, descriptors))
        trail.poses[number] = np.eye(4)
    closer.save(file := cache / "large.map")
    del closer, trail
    started = time.perf_counter()
    LoopCloser("cpu", max_memory_mb=4096).load(file)
    took_s, size = time.perf_counter() - started, file.stat().st_size / 1e6
    print(f"{count} keyframes, {size:.0f} MB: the map loads in {took_s:.1f} s")
    file.unlink()


def main():
    global cache
    parts = {each.__name__: each for each in (drift, real, localise, robots, scale)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(parts)}. Default: all.")
    parser.add_argument("--cache", type=Path, help="Keep the front end's results in this folder.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cache = arguments.cache or Path(folder)
        cache.mkdir(parents=True, exist_ok=True)
        for name in arguments.parts or parts:
            parts[name]()


if __name__ == "__main__":
    main()
