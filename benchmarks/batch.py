"""Print the batch figures of docs/performance.md.

PYTHONPATH=test python benchmarks/batch.py scale               20 small recordings against 200
PYTHONPATH=test python benchmarks/batch.py speed RECORDING     against decoding, and a shell loop
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from support.trajectories import write_kitti

from trt_frontend.recordings import open_recording

COMMAND = sys.executable, "-m", "trt_frontend"
IN_A_LOOP = 2


def copies(recording, folder, count):
    """Links to its parts, since batch takes links to one folder for one recording."""
    for number in range(count):
        (folder / f"{number:03}").mkdir(parents=True)
        for part in recording.resolve().iterdir():
            (folder / f"{number:03}" / part.name).symlink_to(part)
    return sorted(folder.iterdir())


def timed_batch(inputs, output, options):
    """Seconds in all, and each process's peak MiB and processor seconds, by its kind."""
    import psutil  # Ray's own copy

    started, seen = time.monotonic(), {}
    with psutil.Popen([*COMMAND, "batch", "odometry", inputs, "-o", output, *options]) as batch:
        while batch.poll() is None:
            try:
                for each in batch, *batch.children(recursive=True):
                    kind = "worker" if "ray::work" in each.name() else "ray"
                    old = seen.get(each.pid, ("command" if each is batch else kind, 0, 0))
                    peak = max(old[1], each.memory_info().rss / 2**20)
                    kind = kind if kind == "worker" else old[0]
                    seen[each.pid] = kind, peak, sum(each.cpu_times()[:2])
            except psutil.NoSuchProcess:
                pass
            time.sleep(0.25)
    assert batch.returncode == 0
    return time.monotonic() - started, list(seen.values())


def scale(folder, options):
    recording = write_kitti(folder / "one", 3)
    for count in 20, 200:
        copies(recording, folder / f"in{count}", count)
        _, used = timed_batch(folder / f"in{count}", folder / f"out{count}", options)
        peaks = {
            kind: round(sum(peak for its, peak, _ in used if its == kind))
            for kind in ("command", "worker", "ray")
        }
        seconds = sum(each[2] for each in used) / count
        print(f"{count} recordings: {seconds:.2f} processor s each; peak MiB {peaks}", flush=True)


def decode(path):
    return sum(all(view.image.size for view in shot.views) for shot in open_recording(path))


def speed(folder, options, recording, count):
    paths = copies(recording, folder / "in", count)
    started = time.monotonic()
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        frames = sum(pool.map(decode, paths))
    seconds = {"decoding alone": time.monotonic() - started}
    seconds["batch"], _ = timed_batch(folder / "in", folder / "out", options)
    summary = json.loads((folder / "out/summary.json").read_text())
    assert sum(each["frames"] for each in summary["recordings"]) == frames
    rates = {name: frames / each for name, each in seconds.items()}
    # Each worker's first recording pays for its start, and so is among the slower half.
    times = sorted(each["seconds"] for each in summary["recordings"])[: count // 2]
    workers = min(len(os.sched_getaffinity(0)), count // 2)
    rates["batch, once its workers are warm"] = workers * frames / count * len(times) / sum(times)
    started = time.monotonic()
    for path in paths[:IN_A_LOOP]:
        subprocess.run([*COMMAND, "odometry", path, "-o", folder / "p.tum", *options], check=True)
    rates["shell loop"] = frames / count * len(paths[:IN_A_LOOP]) / (time.monotonic() - started)
    for name, rate in rates.items():
        print(f"{name}: {rate:.0f} frames a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["scale", "speed"])
    parser.add_argument("recording", type=Path, nargs="?", help="A data set's folder.")
    parser.add_argument("--count", type=int, default=32)
    arguments, options = parser.parse_known_args()
    import ray  # noqa: F401  (which puts its psutil on the path)

    with tempfile.TemporaryDirectory() as name:
        if arguments.figure == "scale":
            scale(Path(name), options)
        else:
            speed(Path(name), options, arguments.recording, arguments.count)


if __name__ == "__main__":
    main()
