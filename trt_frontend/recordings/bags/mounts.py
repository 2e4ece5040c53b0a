"""Where a bag's sensors are: from its cameras' projections, and from TF."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np

from trt_frontend.errors import RosError
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.optical import frame_from_optical, may_be_link
from trt_frontend.geometry.poses import Pose, from_quaternion, invert, to_quaternion
from trt_frontend.geometry.rig import Rig
from trt_frontend.geometry.transform_tree import TransformTree
from trt_frontend.recordings.bags import realsense
from trt_frontend.recordings.bags.reader import TF_TYPES, BagReader
from trt_frontend.recordings.recording import is_placed

_BASE_FRAMES = "base_link", "base_footprint"
_STILL = 1e-6

# A parent, a child, and the child's quaternion and position.
Link = tuple[str, str, Sequence[float], Sequence[float]]


class StaticTransforms:
    """`topics` are the bag's, each with its type. They are read at the first question.

    A frame in `cameras` stands for its optical frame, even if it is a link.
    """

    def __init__(
        self,
        reader: BagReader,
        topics: Collection[tuple[str, str]],
        cameras: Collection[str],
        warn: Callable[[str, str], None],
    ) -> None:
        self._reader, self._topics, self._cameras, self._warn = reader, topics, cameras, warn

    def find(self, target_frame: str, source_frame: str) -> Pose | None:
        """Return `target_from_source`, or None if no chain links them."""
        if (pose := self._lookup(target_frame, source_frame)) is None:
            return None
        return invert(self._turn(target_frame)) @ pose @ self._turn(source_frame)

    def base_of(self, frame: str) -> str | None:
        """By /tf_static alone, since a long bag's /tf takes a while to read."""
        return _base_above(self._static, frame)

    def holds_apart(self, frames: Sequence[str]) -> bool:
        """Whether all are linked, and no two have the same pose."""
        poses = (self.find(*pair) for pair in combinations(frames, 2))
        return all(pose is not None and is_placed(pose) for pose in poses)

    def _lookup(self, target_frame: str, source_frame: str) -> Pose | None:
        if not (target_frame and source_frame):
            return None
        with suppress(RosError):
            return self._static.lookup(target_frame, source_frame, 0)
        with suppress(RosError):
            return self._whole.lookup(target_frame, source_frame, 0)
        return None

    def _turn(self, frame: str) -> Pose:
        if frame not in self._cameras or not may_be_link(frame):
            return np.eye(4)
        if not (base := _base_above(self._static, frame) or _base_above(self._whole, frame)):
            return np.eye(4)
        pose = self._lookup(base, frame)
        assert pose is not None
        return frame_from_optical(frame, pose, partial(self._warn, frame))

    @cached_property
    def _static(self) -> TransformTree:
        return _tree_of(self._static_links)

    @cached_property
    def _whole(self) -> TransformTree:
        """With the links on /tf that never move, as ROS 1's static_transform_publisher sends."""
        links: dict[str, Link | None] = {}
        for link in self._links("tf"):
            if (known := links.setdefault(link[1], link)) and not _is_same(known, link):
                links[link[1]] = None
        return _tree_of([*filter(None, links.values()), *self._static_links])

    @cached_property
    def _static_links(self) -> list[Link]:
        links = list({link[1]: link for link in self._links("tf_static")}.values())
        for topic, kind in self._topics:
            frame = kind == realsense.TRANSFORM_TYPE and realsense.frame_of(topic)
            if frame and (transform := self._reader.first(topic)):
                with np.errstate(all="ignore"):
                    pose = invert(from_quaternion(*_numbers(transform)))
                if np.isfinite(pose).all():
                    numbers = to_quaternion(pose).tolist(), pose[:3, 3].tolist()
                    links.append((realsense.origin_of(topic), frame, *numbers))
        return links

    def _links(self, name: str) -> Iterator[Link]:
        topics = [
            topic for topic, kind in self._topics if kind in TF_TYPES and topic.endswith(name)
        ]
        for record in self._reader.records(topics) if topics else ():
            for each in record.message.transforms if record.message else ():
                yield each.header.frame_id, each.child_frame_id, *_numbers(each.transform)


def _base_above(tree: TransformTree, frame: str) -> str | None:
    return next((each for each in tree.ancestors(frame) if each.endswith(_BASE_FRAMES)), None)


def _numbers(transform: Any) -> tuple[Sequence[float], Sequence[float]]:
    turn, shift = transform.rotation, transform.translation
    return (turn.x, turn.y, turn.z, turn.w), (shift.x, shift.y, shift.z)


def _is_same(first: Link, second: Link) -> bool:
    numbers = zip((*first[2], *first[3]), (*second[2], *second[3]), strict=True)
    return first[0] == second[0] and all(abs(a - b) <= _STILL for a, b in numbers)


def _tree_of(links: list[Link]) -> TransformTree:
    tree = TransformTree()
    for parent, child, *pose in links:
        tree.add(parent, child, 0, *pose, is_static=True)
    return tree


def placed(
    cameras: Sequence[Camera | None], by_tf: Callable[[int], Pose | None]
) -> tuple[list[Camera | None], list[Pose]]:
    """The cameras, and their poses in the first. One after the second with no place becomes None.

    As in the tracker node, P goes before TF for the second camera, and TF first for the others.
    """
    kept, poses = list(cameras), list(Rig(cameras).body_from_cameras)
    # The P of a second stereo pair starts from that pair's own left camera.
    share_an_origin = all(pose[:3, 3].any() for pose in poses[2:])
    for number in range(1, len(cameras)):
        if number == 1 and poses[1][:3, 3].any():
            continue
        if (pose := by_tf(number)) is not None and is_placed(pose):
            poses[number] = pose
        elif number > 1 and not share_an_origin:
            kept[number], poses[number] = None, np.eye(4)
    return kept, poses
