"""The public loop closer."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from trt_frontend.backend.devices import choose_gpu
from trt_frontend.backend.trt.builder import EngineParameters
from trt_frontend.odometry.keyframe import COLUMNS, FrameName, Keyframe, nearest_depths
from trt_frontend.places.candidates import STRETCH, Candidate, Search
from trt_frontend.places.consistency import Consistency
from trt_frontend.places.map_file import read_map
from trt_frontend.places.map_writer import MapWriter
from trt_frontend.places.matching.learned import open_matcher, require_matchable
from trt_frontend.places.matching.overlap import Comparer, Overlap, View, find_overlap
from trt_frontend.places.odometry_check import OdometryCheck
from trt_frontend.places.parameters import LoopParameters
from trt_frontend.places.place_map import Place, PlaceMap, Trail
from trt_frontend.places.relative_pose import UNKNOWN, RelativePose, relative_pose
from trt_frontend.places.selection import Selector
from trt_frontend.storage import user_path

# Where between two visits the camera is asked whether it still saw the place. Not simple
# fractions, since after two or three laps those are the place itself.
_ON_THE_WAY = 0.38, 0.62
_MOST_CAMERAS = 256
_CACHED_VIEWS = 48
_RANKS_REMEMBERED = 3
_LOOK_UP_EVERY = 4
# A run's first keyframes are stored before its fixtures are known.
_FIRST_KEYFRAMES = 6


@dataclass(frozen=True, eq=False)
class Closure:
    """The frame `query` revisits the keyframe `match`. `pose` is that of `query` in `match`."""

    query: FrameName
    match: FrameName
    inliers: int
    share: float
    pose: RelativePose


class Update(NamedTuple):
    """`closures` may be of earlier frames. `keyframe` is set if this frame became one."""

    closures: list[Closure]
    keyframe: Keyframe | None


@dataclass
class _Camera:
    """One camera's present run. `repeats` counts queries since the index was last asked."""

    trail: Trail
    selector: Selector
    consistency: Consistency
    odometry: OdometryCheck = field(default_factory=OdometryCheck)
    stamp_ns: int = 0
    is_storing: bool = True
    repeats: int = -1
    best: Candidate | None = None


class LoopCloser:
    """Finds revisits among the frames of any number of cameras. Use it from one thread at a time.

    Further keyword arguments are the fields of `LoopParameters`. `ruled_out` counts the closures
    that the odometry has contradicted. `precision` and `offline` are the matcher's.
    """

    def __init__(
        self,
        device: str = LoopParameters.device,
        *,
        precision: str = EngineParameters.precision,
        offline: bool = EngineParameters.offline,
        **options: object,
    ) -> None:
        self.parameters = LoopParameters.create(dict(options, device=device))
        self.map = PlaceMap(self.parameters.max_memory_mb)
        backend = choose_gpu(self.parameters.device, "Loop closure")
        self.backend, self._comparer = backend or "CPU", _cuda_comparer() if backend else None
        model, device = self.parameters.matcher_model, self.parameters.device
        self.matcher = open_matcher(model, device, precision, offline) if model else None
        self.ruled_out = 0
        self.is_frozen = False
        """Whether no frame is stored, as when localising."""
        self._cameras: dict[tuple[str, str], _Camera] = {}
        self._ranked: deque[tuple[FrameName, Place]] = deque(maxlen=_RANKS_REMEMBERED)
        self._view_of = lru_cache(_CACHED_VIEWS)(partial(_view_of, self._comparer))

    def add(
        self, frame: Keyframe, *, query: bool = True, store: bool = True, selected: bool = False
    ) -> Update:
        """Take a camera's next frame: look it up in the map, and keep it if its view is new.

        A `selected` frame is another closer's keyframe, and is kept as it is. A stamp that goes
        back starts a new run.
        """
        store = store and not self.is_frozen
        self.map.require_comparable(frame)
        if self.matcher:
            require_matchable(self.matcher, frame)
        camera = self._camera(frame.name)
        view, is_new = self._select(camera, self._prepared(frame), store, selected)
        kept = view.frame if view and is_new and store else None
        if is_new and self.parameters.check_odometry:
            camera.odometry.note(frame)
        closures = []
        is_due = not (store and self.parameters.keyframes_only) or camera.consistency.is_waiting
        if query and (kept or is_due):
            search = self._follow(view, camera, is_new) if view else None
            for found in camera.consistency.update(search):
                if pose := self._pose_of(found, camera):
                    closures.append(_closure(found, found.overlap.rigid, pose))
        if kept:
            self.map.add(camera.trail, kept)
        return Update(closures, kept)

    def rank(self, frame: Keyframe) -> list[Closure]:
        """Return the candidates, best first, before any threshold. They have no pose.

        Its robot's latest keyframes are left out. If this camera's last few frames were ranked too,
        the keyframes that follow their best matches are candidates. The map is unchanged.
        """
        name = frame.name
        expected: list[Place] = []
        for age, (earlier, best) in enumerate(self._ranked, 1):
            is_before = earlier[:2] == name[:2] and earlier.stamp_ns < name.stamp_ns
            if is_before and not any(best.is_within(STRETCH, each) for each in expected):
                expected += best.neighbours(age)
        ranked = self._search(self._prepared(frame), self._cameras.get(name[:2]), expected).ranked()
        self._ranked.extendleft((name, each.place) for each in ranked[:1])
        # The others cannot gain by the epipolar check, which takes longest.
        return [
            _closure(each, each.overlap if row else each.overlap.rigid, UNKNOWN)
            for row, each in enumerate(ranked)
        ]

    @staticmethod
    def warm_up() -> None:
        """Compile or load the inner loops now, so that the first frames do not wait for that."""
        random, closer = np.random.default_rng(0), LoopCloser("cpu")
        points = random.uniform(1, 100, (100, len(COLUMNS))).astype(np.float32)
        descriptors = random.integers(0, 256, (100, 32), np.uint8)
        for robot in "aab":
            closer.add(Keyframe(FrameName(robot), "orb", points, descriptors))
        nearest_depths(points, points[:3, :3].copy())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Raise OutputError if a node or a command is writing that file."""
        MapWriter(path).save(self.map)

    def load(self, path: str | os.PathLike[str]) -> None:
        """Replace the map. If the file is refused, nothing changes."""
        self.map = read_map(user_path(path), self.parameters.max_memory_mb)
        self._cameras.clear()
        self._view_of.cache_clear()
        self._ranked.clear()

    def _camera(self, name: FrameName) -> _Camera:
        camera = self._cameras.pop((name.robot, name.camera), None)
        if len(self._cameras) == _MOST_CAMERAS:  # the longest silent will start a new trail
            del self._cameras[next(iter(self._cameras))]
        if camera is None or name.stamp_ns < camera.stamp_ns:
            trail = self.map.start_trail(name)
            is_return = partial(_is_return, self._view_of, self._cameras, trail)
            selector = Selector(self.parameters.keyframe_motion)
            camera = _Camera(trail, selector, Consistency(self.parameters, is_return))
        self._cameras[name.robot, name.camera] = camera
        camera.stamp_ns = name.stamp_ns
        return camera

    def _prepared(self, frame: Keyframe) -> View:
        return View(frame.take(slice(self.parameters.keyframe_keypoints)), self._comparer)

    def _select(
        self, camera: _Camera, view: View, store: bool, selected: bool
    ) -> tuple[View | None, bool]:
        """Return the view without fixtures, unless too little is left, and whether it is new."""
        if view.frame.corners < self.parameters.min_inliers:
            return None, False
        if selected:
            return view, True
        if store and not camera.is_storing:
            camera.selector.restart()
        camera.is_storing, is_new = store, camera.selector.is_new(view)
        if is_new and store and camera.trail.places:
            self._clean_first_keyframes(camera)
        scene = camera.selector.scene_of(view)
        return scene if len(scene.frame) >= self.parameters.min_inliers else None, is_new

    def _clean_first_keyframes(self, camera: _Camera) -> None:
        places = camera.trail.places[:]
        if places[-1].step >= _FIRST_KEYFRAMES:
            return
        views = [self._view_of(place) for place in places]
        scenes = [camera.selector.scene_of(each, is_earlier=len(views) > 1) for each in views]
        if scenes != views:
            self.map.remove(places)
            for place, scene in zip(places, scenes, strict=True):
                is_enough = len(scene.frame) >= self.parameters.min_inliers
                self.map.add(camera.trail, scene.frame if is_enough else place.keyframe, place.step)

    def _follow(self, view: View, camera: _Camera, is_new: bool) -> Search:
        """While the view hardly changes, nor would the index's candidates."""
        camera.repeats = 0 if is_new else (camera.repeats + 1) % _LOOK_UP_EVERY
        expected = camera.consistency.expected()
        if camera.repeats and camera.best:
            expected += camera.best.place.neighbours(0)
        elif camera.best and camera.best.is_above_chance:
            expected += camera.best.place.neighbours(1)
        search = self._search(view, camera, expected, asks_index=not camera.repeats)
        camera.best = next((each for each in search.ranked() if each.overlap.inliers), None)
        return search

    def _search(
        self, view: View, camera: _Camera | None, expected: list[Place], asks_index: bool = True
    ) -> Search:
        """A robot's cameras may all see what one of them sees, or saw a moment ago."""
        recent = self.parameters.recent_keyframes
        own = camera.trail.places if camera else []
        since_ns = own[-recent].keyframe.name.stamp_ns if len(own) >= recent else None
        trails = _trails_of(view.frame.name.robot, self._cameras) if camera else []

        def is_allowed(place: Place) -> bool:
            if place.trail not in trails:
                return True
            is_recent = since_ns is not None and place.keyframe.name.stamp_ns >= since_ns
            if is_recent and place.trail.places is not own:
                return False
            return place.step <= place.trail.places[-1].step - recent

        search = Search(view, self.map, is_allowed, self._view_of, self.matcher)
        search.run(self.parameters.candidates * asks_index, expected)
        return search

    def _pose_of(self, found: Candidate, camera: _Camera) -> RelativePose | None:
        """None if the depths, the calibration or the odometry contradict the matches."""
        query, match = found.query.frame, found.place.keyframe
        pose = relative_pose(query, match, found.overlap.rigid)
        is_own = found.place.trail is camera.trail
        if pose and is_own and not camera.odometry.allows(query, match.name.stamp_ns, pose):
            self.ruled_out += 1
            return None
        return pose


def _cuda_comparer() -> Comparer:
    from trt_frontend.places.matching.cuda import CudaComparer  # which loads Numba

    return CudaComparer()


def _view_of(comparer: Comparer | None, place: Place) -> View:
    return View(place.keyframe, comparer)


def _trails_of(robot: str, cameras: dict[tuple[str, str], _Camera]) -> list[Trail]:
    return [camera.trail for name, camera in cameras.items() if name[0] == robot]


def _is_return(
    view_of: Callable[[Place], View],
    cameras: dict[tuple[str, str], _Camera],
    own: Trail,
    candidate: Candidate,
) -> bool:
    """A place that has been in view all along, as down a straight road, is not revisited.

    It may have passed from one of the robot's cameras to the next.
    """
    place, trails = candidate.place, _trails_of(own.robot, cameras)
    if place.trail not in trails:
        return True
    since = place.trail.places[place.position :] or [place]
    others = [each for each in trails if each is not place.trail and place.trail is not own]
    for part in _ON_THE_WAY:
        then = since[int(part * len(since))]
        seen = [then, *(other for each in others for other in each.at(then.name.stamp_ns))]
        shares = (find_overlap(view_of(each), view_of(place)).share for each in seen)
        if all(share < candidate.overlap.share / 2 for share in shares):
            return True
    return False


def _closure(found: Candidate, overlap: Overlap, pose: RelativePose) -> Closure:
    return Closure(found.query.frame.name, found.place.name, overlap.inliers, overlap.share, pose)
