"""The keyframes of every robot, within a bound on memory."""

import bisect
import functools
import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import DescriptorError
from trt_frontend.geometry.poses import Pose
from trt_frontend.odometry.keyframe import FrameName, Keyframe
from trt_frontend.places.matching.overlap import View
from trt_frontend.places.retrieval.global_index import GlobalIndex
from trt_frontend.places.retrieval.local_index import LocalIndex

MEGABYTE = 1 << 20

# Python's objects around one keyframe's arrays.
_OVERHEAD_BYTES = 1500
# Removing from the index reads all of it, so a little more than needed goes at once.
_THINNED_TO = 0.98
# Enough for the most candidates, and to get past a camera's own latest keyframes.
_GLOBAL_RANKS = 1100


class Signature(NamedTuple):
    """What descriptors must share to be compared."""

    kind: str
    dtype: str
    length: int

    def __str__(self) -> str:
        return f"{self.kind} ({self.length} x {self.dtype})"


class Ranking(NamedTuple):
    """Keyframes, likeliest first."""

    keys: NDArray[np.int64]
    votes: NDArray[np.float64]


@dataclass(eq=False)
class Trail:
    """One camera's keyframes, from one run.

    `poses` has the cameras' places in the map, by stamp. Those of an earlier run are final.
    """

    robot: str
    camera: str
    places: list["Place"] = field(default_factory=list, repr=False)
    poses: dict[int, Pose] = field(default_factory=dict, repr=False)
    is_earlier: bool = False

    def at(self, stamp_ns: int) -> list["Place"]:
        """Return the latest keyframe up to then, if there is one."""
        row = bisect.bisect_right(self.places, stamp_ns, key=lambda each: each.name.stamp_ns)
        return self.places[max(row - 1, 0) : row]


@dataclass(frozen=True, eq=False)
class Place:
    """A keyframe in the map. `step` counts along its trail, and keeps the gaps of thinning."""

    keyframe: Keyframe
    trail: Trail
    step: int
    key: int

    @property
    def name(self) -> FrameName:
        return self.keyframe.name._replace(robot=self.trail.robot)

    @property
    def position(self) -> int:
        """Its row in the trail, or where it was."""
        return bisect.bisect_left(self.trail.places, self.step, key=lambda place: place.step)

    def neighbours(self, *offsets: int) -> list["Place"]:
        """Those that are so many rows along the trail, if it is that long."""
        places, position = self.trail.places, self.position
        return [places[position + n] for n in offsets if 0 <= position + n < len(places)]

    def is_within(self, rows: int, other: "Place") -> bool:
        if self.trail is not other.trail:
            return False
        return abs(self.step - other.step) <= rows or abs(self.position - other.position) <= rows

    @property
    def nbytes(self) -> int:
        indexed = LocalIndex.bytes_for(len(self.keyframe))
        if descriptor := self.keyframe.global_descriptor:
            indexed += descriptor.vector.nbytes
        return self.keyframe.nbytes + indexed + _OVERHEAD_BYTES


class PlaceMap:
    """The first keyframe fixes the kind of descriptors that the map takes."""

    def __init__(self, max_memory_mb: float = np.inf, index: LocalIndex | None = None) -> None:
        self.max_bytes = max_memory_mb * MEGABYTE
        self._places_bytes = 0
        self.evicted = 0
        self.trails: list[Trail] = []
        self.local_signature: Signature | None = None
        self.global_signature: Signature | None = None
        self.origin: Pose | None = None
        """Where in the map the frame of the commands' pose files lies, if not at its origin."""
        self._places: dict[int, Place] = {}
        self._keys = itertools.count()
        self.index = LocalIndex() if index is None else index  # an empty one is false
        self._global_index: GlobalIndex | None = None

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, key: int) -> Place:
        return self._places[key]

    @property
    def nbytes(self) -> int:
        return self._places_bytes + len(self) * self.index.bytes_per_keyframe

    def require_comparable(self, frame: Keyframe) -> None:
        held = self.local_signature, self.global_signature
        for ours, theirs in zip(held, _signatures(frame), strict=True):
            if ours and theirs and ours != theirs:
                raise DescriptorError(
                    f"{frame.name.robot} gives descriptors of the kind {theirs}, and the map holds "
                    f"{ours}: every robot must use the same extractor, weights and PCA file, and "
                    "the same global model if any"
                )

    def start_trail(self, first: FrameName) -> Trail:
        """Earlier runs whose stamps this one may repeat are renamed `robot~1`, `robot~2`, ..."""
        self.trails = [trail for trail in self.trails if trail.places]
        for trail in self.trails:
            same = (trail.robot, trail.camera) == (first.robot, first.camera)
            if same and trail.places[-1].name.stamp_ns >= first.stamp_ns:
                taken = {each.robot for each in self.trails if each.camera == first.camera}
                names = (f"{first.robot}~{run}" for run in itertools.count(1))
                trail.robot = next(name for name in names if name not in taken)
                trail.is_earlier = True
        return Trail(first.robot, first.camera)

    def add(
        self,
        trail: Trail,
        keyframe: Keyframe,
        step: int | None = None,
        cells: NDArray[np.uint16] | None = None,
    ) -> Place:
        """Append to a trail. `step` and `cells` are for a keyframe that has been in a map."""
        self.require_comparable(keyframe)
        self.local_signature, signature = _signatures(keyframe)
        self.global_signature = signature or self.global_signature
        if step is None:
            step = trail.places[-1].step + 1 if trail.places else 0
        key = next(self._keys)
        place = Place(keyframe, trail, step, key)
        self.index.add(key, keyframe.descriptors, keyframe.pixels, cells)
        if descriptor := keyframe.global_descriptor:
            self._global_index = self._global_index or GlobalIndex(len(descriptor.vector))
            self._global_index.add(key, descriptor.vector)
        if not trail.places and trail not in self.trails:
            self.trails.append(trail)
        trail.places.append(place)
        self._places[key] = place
        self._places_bytes += place.nbytes
        while self.nbytes > self.max_bytes:
            surplus = self._least_needed(self.nbytes - _THINNED_TO * self.max_bytes)
            self.evicted += len(surplus)
            self.remove(surplus)
        return place

    def remove(self, places: list[Place]) -> None:
        keys = [place.key for place in places]
        self.index.remove(keys)
        if self._global_index:
            self._global_index.remove(keys)
        for place in places:
            del self._places[place.key], place.trail.places[place.position]
            self._places_bytes -= place.nbytes

    def rankings(self, view: View, wanted: int = 1) -> list[Ranking]:
        """One by the keypoints, and one by the global descriptor if there is any."""
        self.require_comparable(view.frame)
        if not len(view.frame) or not len(self):
            return [Ranking(np.empty(0, np.int64), np.empty(0))]
        found = [self.index.search(view.codes, view.frame.pixels, wanted)]
        if (descriptor := view.frame.global_descriptor) and self._global_index:
            keys = self._global_index.search(descriptor.vector, _GLOBAL_RANKS)
            found.append((keys, np.ones(len(keys))))
        return [Ranking(*each) for each in found]

    def _least_needed(self, nbytes: float) -> list[Place]:
        """Choose those that leave the smallest gap for their age.

        Dropping the oldest would lose the start, which is what a long loop comes back to.
        """
        places = [place for trail in self.trails for place in trail.places]
        gaps = []
        for trail in self.trails:
            steps = np.array([place.step for place in trail.places], np.float64)
            # A trail's ends go late, but they go: there may be any number of trails.
            gap = np.full(len(steps), np.ptp(steps) + 2 if len(steps) else 0)
            gap[1:-1] = steps[2:] - steps[:-2]
            gaps.append(gap)
        keys = np.array([place.key for place in places])
        costs = np.concatenate(gaps) / np.sqrt(keys.max() + 1 - keys)
        chosen: set[int] = set()
        for row in np.argsort(costs).tolist():
            if not chosen & {row - 1, row + 1}:
                chosen.add(row)
                if (nbytes := nbytes - places[row].nbytes) <= 0:
                    break
        return [places[row] for row in chosen]


@functools.cache
def _name_of(dtype: Any) -> str:
    return str(dtype.name)  # which NumPy works out anew each time


def _signatures(frame: Keyframe) -> tuple[Signature, Signature | None]:
    local = Signature(frame.kind, _name_of(frame.descriptors.dtype), frame.descriptors.shape[1])
    if descriptor := frame.global_descriptor:
        return local, Signature(descriptor.kind, "float16", len(descriptor.vector))
    return local, None
