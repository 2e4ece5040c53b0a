"""A recording's first shots, decoded, to be played back to back or at a camera's rate."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from trt_frontend.bench.report import Entry
from trt_frontend.errors import CalibrationError
from trt_frontend.frontend import Frontend
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Rig
from trt_frontend.imaging.grey import to_grey
from trt_frontend.recordings import Recording, Shot
from trt_frontend.recordings.prefetch import AnyView

Item = TypeVar("Item")

RIG_HZ = 30
MOST_SHOTS = 200
_MOST_BYTES = 512 << 20


@dataclass(frozen=True)
class Clip:
    """Grey images in pageable memory. The rig has no IMU unless `read` was asked for it."""

    rig: Rig
    shots: Sequence[Shot]

    @staticmethod
    def read(recording: Recording, limit: int | None = None, *, imu: bool = False) -> "Clip":
        rig, shots, size = copy.copy(recording.rig), [], 0
        rig.imu = rig.imu if imu else None
        for shot in islice(recording if imu else recording.pictures(), limit or MOST_SHOTS):
            views = [view and _held(view, to_grey(view.image)) for view in shot.views[: len(rig)]]
            depth = shot.depth and _held(shot.depth, shot.depth.image)
            shots.append(Shot(views=views, depth=depth, imu=shot.imu if imu else ()))
            size += sum(each.image.nbytes for each in (*views, depth) if each)
            if size > _MOST_BYTES:
                break
        return Clip(rig, shots)

    @property
    def kind(self) -> str:
        if len(self.rig) > 2:
            return f"{len(self.rig)} cameras" + " and an IMU" * bool(self.rig.imu)
        return "RGB-D frame" if self.rig.has_depth else "Pair"

    @property
    def why_no_poses(self) -> str | None:
        if len(self.shots) < 2:
            return "it needs two frames or more"
        if not all(self.rig.cameras[:2]) or not (self.rig.has_depth or len(self.rig) > 1):
            return "it needs a calibrated stereo or RGB-D recording"
        try:
            if not self.rig.has_depth:
                self.rig.stereo_pair()
        except CalibrationError as error:
            return str(error)
        return None


class Odometer:
    """Our odometry as a step to be timed, which notes when its last pose was known."""

    def __init__(self, frontend: Frontend) -> None:
        self._process, self.known_at, frontend.on_pose = frontend.process, 0.0, self._note

    def __call__(self, shot: Shot) -> Pose | None:
        return found.pose if (found := self._process(shot).odometry) else None

    def _note(self, _: object) -> None:
        self.known_at = time.perf_counter()


@dataclass
class Timing:
    """Passes through a clip. The first shot of each only starts the odometry, and is not timed."""

    times_s: list[float] = field(default_factory=list)
    """NaN for a frame that a node did not answer."""
    until_pose_s: list[float] = field(default_factory=list)
    """The part of each time that passed before the pose was known."""
    processor_s: float = 0.0
    poses: list[Pose | None] = field(default_factory=list)
    """Of the last pass."""

    @property
    def processor_ms(self) -> float:
        """For one frame, on every thread."""
        return 1000 * self.processor_s / len(self.times_s)

    def play(self, clip: Clip, step: Callable[[Shot], Pose | None], paced: bool = False) -> None:
        self.poses = [step(clip.shots[0])]
        began = time.process_time()
        for shot in at_pace(clip.shots[1:], paced):
            start = time.perf_counter()
            self.poses.append(step(shot))
            end = time.perf_counter()
            known = step.known_at if isinstance(step, Odometer) else start
            self.times_s.append(end - start)
            self.until_pose_s.append((known if known > start else end) - start)
        self.processor_s += time.process_time() - began

    def entry(self, name: str) -> Entry:
        """Unlike the median, the mean counts the keyframes."""
        times_s = [each for each in self.times_s if not np.isnan(each)]
        if not times_s:
            return Entry(name, missing="no frame but the first was answered")
        return Entry.of(name, times_s).with_figures(
            mean_ms=1000 * float(np.mean(times_s)),
            mean_until_pose_ms=1000 * float(np.mean(self.until_pose_s or times_s)),
            processor_ms=self.processor_ms,
            share_with_pose=float(np.mean([each is not None for each in self.poses])),
        )


def at_pace(frames: Iterable[Item], paced: bool) -> Iterator[Item]:
    """If `paced`, sleep until each is due from a camera. A late one delays those after it."""
    due = time.perf_counter()
    for frame in frames:
        if paced:
            due = max(due + 1 / RIG_HZ, now := time.perf_counter())
            time.sleep(due - now)
        yield frame


def _held(view: AnyView, image: Any) -> AnyView:
    held = replace(view, decode=lambda: image)
    vars(held)["image"] = image  # as if it had been asked for
    return held
