"""Print the figures of the loop-closure section of docs/performance.md.

python benchmarks/loops.py speed IMAGES... --places MAPPED REVISITS... [--sizes 1000 10000]
python benchmarks/loops.py quality DATA [--extractor E] [--matcher-model M] [--global-model M]
python benchmarks/loops.py frames RECORDING...
python benchmarks/loops.py poses | simulated

Run each with PYTHONPATH=test.
"""

import argparse
import itertools
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from support.places import pose_error, squared_sigmas

from trt_frontend import Frontend
from trt_frontend.cli import extraction
from trt_frontend.odometry.keyframe import FrameName, Keyframe
from trt_frontend.places.closer import LoopCloser
from trt_frontend.places.global_model import GlobalModel
from trt_frontend.places.matching.overlap import View
from trt_frontend.places.parameters import LoopParameters
from trt_frontend.recordings import open_recording
from trt_frontend.recordings.rendered import RenderedSequence
from trt_frontend.recordings.simulation import Simulation, paths, rigs

SIZE, SMALL = (640, 480), (160, 120)
UNRELATED = {
    "kitti": "kitti-odometry/sequences/03",
    "raw": "kitti-raw-0005",
    "pets": "pets09-walking/vtest_100.avi",
    "coco": "coco-val32/images/val2017",
    "euroc": "euroc-v101-still",
    "aruco": "bags/ros1/aruco_images.bag",
    "t265": "bags/ros1/t265_trimmed_locoffice.bag",
}


def keyframes(images, extractor, robot, model=None):
    for number, image in enumerate(images):
        name = FrameName(robot, "camera", number, number)
        descriptor = model and model.describe(image)
        yield Keyframe.of(extractor.extract(image), name, global_descriptor=descriptor)


def images_of(path):
    return (shot.left.image for shot in open_recording(path))


def warped_views(photos):
    """Endless different views: crops, turned, mirrored and seen at an angle."""
    random = np.random.default_rng(0)
    corners = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]]) * SIZE
    while True:
        photo = photos[random.integers(len(photos))]
        size = np.array(photo.shape[1::-1])
        scale, angle = min(size / SIZE) * random.uniform(0.4, 1.1), random.uniform(-0.6, 0.6)
        turn = scale * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        crop = corners - corners.mean(axis=0) + random.normal(0, 25, (4, 2))
        crop = crop * (random.choice([-1, 1]), 1) @ turn + random.uniform(0.3, 0.7, 2) * size
        warp = cv2.getPerspectiveTransform(np.float32(crop), np.float32(corners))
        yield cv2.warpPerspective(photo, warp, SIZE, borderMode=cv2.BORDER_REFLECT)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def timed(work, inputs):
    """Return the median and the 99th percentile of the time that passes, and the mean CPU time."""
    times, start = [], time.process_time()
    for each in inputs:
        before = time.perf_counter()
        work(each)
        times.append(time.perf_counter() - before)
    median, tail = np.percentile(times, [50, 99]) * 1000
    cpu = (time.process_time() - start) * 1000 / len(inputs)
    return f"{median:.1f} ms (p99 {tail:.1f}, CPU {cpu:.1f})"


def speed(arguments):
    """Hide real places among views of other images, and look them up at each size."""
    extractor = extraction.given_extractor(arguments)
    photos = [each for path in arguments.images for each in itertools.islice(images_of(path), 50)]
    known, *revisits = arguments.places
    queries = {
        Path(path).name: list(keyframes(images_of(path), extractor, "query")) for path in revisits
    }
    closer = LoopCloser(extractor.device, max_memory_mb=1e6, candidates=arguments.candidates)
    for frame in keyframes(images_of(known), extractor, "known"):
        closer.add(frame, query=False, selected=True)
    others = keyframes(warped_views(photos), extractor, "others")
    closer.add(next(others), query=False, selected=True)
    start = len(closer.map), resident_bytes()
    for size in sorted(arguments.sizes):
        while len(closer.map) < size:
            closer.add(next(others), query=False, selected=True)
        frames = [frame for each in queries.values() for frame in each]
        print(f"{len(closer.map)} keyframes of {extractor.descriptor_kind}")
        retrieve = partial(closer.map.rankings, wanted=arguments.candidates)
        print("  retrieval:", timed(retrieve, [View(frame) for frame in frames]))
        print("  with the geometric check:", timed(closer.rank, frames))
        for name, each in queries.items():
            print(f"  {name}: {recalls(closer, each)}")
        grown = (resident_bytes() - start[1]) / max(len(closer.map) - start[0], 1)
        counted = closer.map.nbytes / len(closer.map)
        print(f"  a keyframe: {counted / 1000:.0f} kB counted, {grown / 1000:.0f} kB resident")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "map"
        print("save:", timed(closer.save, [path]), f"{path.stat().st_size / 1e6:.0f} MB")
        print("load:", timed(closer.load, [path]))


def recall(closer, queries):
    """Place n of one traverse is place n of the other, or one either side."""
    best = [each for frame in queries for each in closer.rank(frame)[:1]]
    right = [
        c for c in best if c.match.robot == "known" and abs(c.match.number - c.query.number) < 2
    ]
    return len(right) / len(queries)


def recalls(closer, queries):
    alone = [replace(each, name=each.name._replace(camera=str(each.name))) for each in queries]
    return f"recall@1 {recall(closer, queries):.2f}, and {recall(closer, alone):.2f} frame by frame"


def closures(frames, against=(), **options):
    closer = LoopCloser(**options)
    for frame in against:
        closer.add(frame, query=False)
    return [each for frame in frames for each in closer.add(frame, store=not against).closures]


def quality(arguments):
    data, extractor = arguments.folder, extraction.given_extractor(arguments)
    model = arguments.global_model and GlobalModel(arguments.global_model)
    truth = cv2.imread(str(data / "rtabmap-loop/samples_GT.bmp"), cv2.IMREAD_GRAYSCALE) > 0

    def read(path, robot, size=None):
        images = images_of(data / path)
        if size:
            images = (cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in images)
        return list(keyframes(images, extractor, robot, model))

    def report(label, is_right, *frames):
        found = closures(*frames, matcher_model=arguments.matcher_model)
        right = sum(is_right(each.query.number, each.match.number) for each in found)
        print(f"  {label}: {right} right, {len(found) - right} false", flush=True)

    for size in None, SMALL:
        print(extractor.descriptor_kind, "at", size or "full size")
        office = read("rtabmap-loop/samples", "office", size)
        report("rtabmap-loop", lambda *pair: truth[pair], office)
        report("with 200 keypoints", lambda *pair: truth[pair], [n.compact() for n in office])
        names = "day_left", "night_right", "day_right"
        walks = {name: read(f"gardens-point/{name}", name, size) for name in names}
        for query, known in itertools.permutations(names, 2):
            report(f"{query} in {known}", lambda a, b: abs(a - b) < 2, walks[query], walks[known])
    sets = {name: read(path, name) for name, path in UNRELATED.items()}
    for name, frames in sets.items():
        others = [frame for other in sets if other != name for frame in sets[other]]
        report(f"{name} alone", lambda *_: False, frames)
        report(f"{name} in the others", lambda *_: False, frames, others)


def per_frame(arguments):
    """Time what loop closure adds to extraction and tracking."""
    LoopCloser.warm_up()
    for path in arguments.recordings:
        recording, closer = open_recording(path), LoopCloser()
        frontend = Frontend(recording.rig, extraction.given_extractor(arguments), every_frame=True)
        results = [(shot.stamp_ns, frontend.process(shot)) for shot in recording]

        def add(each, closer=closer):
            name, result = FrameName(stamp_ns=each[0]), each[1]
            closer.add(Keyframe.of(result.observations[0], name, tracks=result.tracks))

        print(f"{path}:", timed(add, results))


def simulated(arguments):
    """Judge every closure of a few noisy runs by its true pose."""
    for path in paths.flight(11), paths.drive(12, speed=1), paths.fast_turns(13):
        world = Simulation(rigs.stereo(), path, seconds=20, rate_hz=10, pixel_noise=4, people=2)
        extractor = extraction.given_extractor(arguments)
        frontend, errors = Frontend(world.rig, extractor, loop_closure=True), []
        for each in (each for shot in world for each in frontend.process(shot).closures):
            truth = (world.pose(name.stamp_ns) for name in (each.query, each.match))
            errors.append(np.linalg.norm(pose_error(each.pose, *truth).reshape(2, 3), axis=1))
        worst = np.max(errors, axis=0, initial=0) * (1, 180 / np.pi) if errors else ()
        print(f"{len(errors)} closures, {frontend.loop_closer.ruled_out} ruled out;", end=" ")
        print("worst metres and degrees:", np.round(worst, 2), flush=True)


def poses(arguments):
    """Compare the rendered loop's closures with its true poses."""
    room, stereo, mono = RenderedSequence(), [], []
    frontend = Frontend(room.rig, extraction.given_extractor(arguments), every_frame=True)
    for number, shot in enumerate(room):
        result, name = frontend.process(shot), FrameName("robot", "left", number, number)
        stereo.append(Keyframe.of(result.observations[0], name, tracks=result.tracks))
        mono.append(Keyframe.of(result.observations[0], name))
    for whole, keypoints in itertools.product((stereo, mono), (1000, 200)):
        rows = []
        for each in (found := closures([frame.compact(keypoints) for frame in whole])):
            error = pose_error(
                each.pose, room.pose(each.query.number), room.pose(each.match.number)
            )
            position, turn = np.linalg.norm(error.reshape(2, 3), axis=1)
            position = 100 * position if whole is stereo else np.degrees(position)
            rows.append((position, np.degrees(turn), squared_sigmas(each.pose, error)))
        print(f"{len(found)} {found[0].pose.kind} closures, {keypoints} keypoints")
        print("  cm or degrees of direction, degrees, squared sigmas:", end=" ")
        print("median", np.median(rows, axis=0).round(2), "worst", np.max(rows, axis=0).round(2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("speed")
    command.add_argument("images", nargs="+", help="Recordings to make the other keyframes from.")
    command.add_argument(
        "--places", nargs="+", required=True, help="A traverse to map, then those to look up."
    )
    command.add_argument("--sizes", type=int, nargs="+", default=[1000, 10000])
    command.add_argument("--candidates", type=int, default=LoopParameters.candidates)
    extraction.add_extractor(command)
    command.set_defaults(run=speed)
    command = commands.add_parser("quality")
    command.add_argument("folder", type=Path)
    command.add_argument("--global-model")
    command.add_argument("--matcher-model", default="")
    extraction.add_extractor(command)
    command.set_defaults(run=quality)
    command = commands.add_parser("frames")
    command.add_argument("recordings", nargs="+")
    extraction.add_extractor(command)
    command.set_defaults(run=per_frame)
    command = commands.add_parser("simulated")
    extraction.add_extractor(command)
    command.set_defaults(run=simulated)
    command = commands.add_parser("poses")
    extraction.add_extractor(command)
    command.set_defaults(run=poses)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
