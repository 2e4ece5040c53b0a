"""A bag's cameras, depth, IMU and wheel odometry, as a recording."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from trt_frontend.errors import CalibrationError, RecordingError, TopicChoiceError
from trt_frontend.geometry.camera import Camera, camera_from_info
from trt_frontend.geometry.poses import Pose
from trt_frontend.geometry.rig import Imu, Rig
from trt_frontend.imaging.depth import DepthUnits
from trt_frontend.odometry.samples import ImuSample, WheelSample
from trt_frontend.recordings.bags import depth as depths
from trt_frontend.recordings.bags.mounts import StaticTransforms, placed
from trt_frontend.recordings.bags.reader import IMAGE_TYPES, BagReader
from trt_frontend.recordings.bags.sensors import Sensors
from trt_frontend.recordings.bags.topics import (
    MAX_CAMERAS,
    GivenTopics,
    camera_topics,
    choose_topics,
    depth_topics,
    info_topic,
    is_rectified,
)
from trt_frontend.recordings.bags.views import CameraViews
from trt_frontend.recordings.pairing import DEPTH_TOLERANCE_NS, DepthPairer, pair_by_stamp, unskewed
from trt_frontend.recordings.recording import DepthView, Recording, Shot, View, unused_cameras

_INFO_TYPE = "sensor_msgs/msg/CameraInfo"

_log = logging.getLogger(__name__)


class Bag(Recording):
    def __init__(
        self,
        path: Path,
        parts: list[Path],
        given: GivenTopics,
        *,
        partial: bool = False,
        tolerance_ns: int | None = None,
        depth_unit_m: float | None = None,
    ) -> None:
        self.name, self.reader, self._partial = str(path), BagReader(parts), partial
        self._tolerance_ns = tolerance_ns
        self._warned: set[str] = set()
        self._unused_depth: list[str] = []
        counts = self.reader.counts()
        images = {name: count for (name, kind), count in counts.items() if kind in IMAGE_TYPES}
        infos = [name for name, kind in counts if kind == _INFO_TYPE]
        self._info_topics = {
            name: info for name in images if (info := info_topic(name, images, infos))
        }
        frames = {self._frame_id(each) for each in images}
        self.transforms = StaticTransforms(self.reader, counts, frames, self._warn_once)
        try:
            unnamed = depths.unnamed_depth_topics(self.reader, images)
            self.topics = self._choose_cameras(images, unnamed, given)
            # Read ahead, since a recorder often gets the first image before the first camera_info.
            calibrated = (each for each in self.topics if each in self._info_topics)
            self._first_cameras = {name: self._first_camera(name) for name in calibrated}
            candidates = depth_topics(images, given.depth, unnamed)
            self._depth = self._choose_depth(candidates, bool(given.depth), depth_unit_m)
            self._sensors = Sensors(self.reader, counts, given, self._warn_once)
        except RecordingError as error:
            error.args = (f"{path}: {error}",)
            raise
        self.depth_topic = self._depth.topic if self._depth else None
        self.stereo = len(self.topics) > 1
        self.depth_units = self._depth.units if self._depth else None
        self.has_depth = self.depth_topic is not None
        self.is_rectified = is_rectified(self.topics[0])
        self._firsts = images[self.topics[0]]
        self._length = max(images[each] for each in self.topics[: None if partial else 1])
        self.imu_name, self.wheels_name = self._sensors.imu_topic, self._sensors.wheel_topic
        if self.imu_name and (sample := self.reader.first(self.imu_name)):
            self.imu_frame_id = sample.header.frame_id
        sample = self.reader.first(self.wheels_name) if self.wheels_name else None
        base = sample.child_frame_id if sample else self.transforms.base_of(self.frame_ids[0])
        if base is not None:
            self.base_frame_id = base
            self.base_from_camera = self.transforms.find(base, self.frame_ids[0])
        used = *self.topics, self.depth_topic, self.imu_name, self.wheels_name
        for topic in filter(self.reader.is_unstamped, filter(None, used)):
            _log.warning(
                "%s, %s: its stamps are all zero, or all alike; using the times at which the bag "
                "received the messages, which are less exact",
                *(self.name, topic),
            )

    @cached_property
    def frame_ids(self) -> list[str]:
        return [self._frame_id(topic) for topic in self.topics]

    @cached_property
    def rig(self) -> Rig:
        """Its body is the first camera."""
        cameras = [self._first_cameras.get(topic) for topic in self.topics]
        if not all(self._first_cameras.values()):  # a driver may get its calibration a bit late
            for number, camera in enumerate(self._first_of_each(lambda view: view.camera)):
                cameras[number] = cameras[number] or camera

        def by_tf(frame_id: str) -> Pose | None:
            return self.transforms.find(self.frame_ids[0], frame_id)

        pose = by_tf(self.imu_frame_id) if self.imu_name else None
        imu = None if pose is None else Imu(pose)
        cameras, poses = placed(cameras, lambda number: by_tf(self.frame_ids[number]))
        return Rig(cameras, poses, imu=imu, has_depth=self.has_depth)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Shot]:
        return self._with_samples(self.pictures())

    def pictures(self) -> Iterator[Shot]:
        pairer, count, tolerance_ns = DepthPairer(), len(self.topics), self._tolerance_ns
        views = self._views(pairer.add)
        shots = pair_by_stamp(views, count, partial=self._partial, tolerance_ns=tolerance_ns)
        if count == 2 and tolerance_ns is None:
            is_unstamped = any(map(self.reader.is_unstamped, self.topics))
            shots = unskewed(shots, partial(self._warn_once, "stamps"), always=is_unstamped)
        lacking: Counter[str | None] = Counter()
        for shot in pairer.pair(shots) if self.has_depth else shots:
            if shot.views[0]:
                parts = zip(
                    [*self.topics, self.depth_topic], [*shot.views, shot.depth], strict=True
                )
                lacking.update(topic for topic, part in parts if part is None)
            yield shot
        for number, topic in enumerate(self.topics):
            if lacking[topic]:
                view = "right view" if number == 1 else f"view of cam{number}"
                self._warn_unpaired(topic, lacking[topic], "--stereo-tolerance-ms", view)
        if self.depth_topic and (count := lacking[self.depth_topic]):
            self._warn_unpaired(
                self.depth_topic, count, f"{DEPTH_TOLERANCE_NS / 1e6:g} ms", "depth"
            )

    def imu_samples(self) -> Iterator[ImuSample]:
        return self._sensors.imu_samples()

    def wheel_samples(self) -> Iterator[WheelSample]:
        return self._sensors.wheel_samples()

    def unused(self, rig: Rig) -> Iterator[str]:
        yield from self._sensors.unused
        yield from () if self.has_depth or self.stereo else self._unused_depth
        if self.imu_name and not rig.imu:
            yield (
                f"{self._no_chain(self.imu_frame_id)}; going on without the IMU on "
                f"{self.imu_name}, unless a calibration places it (--calibration, with Kalibr's "
                "T_cam_imu)"
            )
        if self.wheels_name and self.base_from_camera is None:
            yield (
                f"{self._no_chain(self.base_frame_id)}; going on without the wheel odometry on "
                f"{self.wheels_name}: record /tf_static too"
            )
        yield from unused_cameras(rig, self.topics)

    def _no_chain(self, frame_id: str) -> str:
        return f"/tf_static does not link {frame_id!r} to the camera's {self.frame_ids[0]!r}"

    def _frame_id(self, topic: str) -> str:
        message = self.reader.first(topic)
        return str(message.header.frame_id) if message else ""

    def _choose_cameras(
        self, images: Mapping[str, int], depth: list[str], given: GivenTopics
    ) -> list[str]:
        if not given.left and len(depth) < len(images):
            images = {topic: count for topic, count in images.items() if topic not in depth}
        try:
            return choose_topics(images, given.left, given.right, given.further)
        except TopicChoiceError:
            # Whatever their names, calibrated cameras that TF holds together are a rig.
            topics = camera_topics(images)
            if not 1 < len(topics) <= MAX_CAMERAS:
                raise
            if not all(each in self._info_topics for each in topics):
                raise
            if not self.transforms.holds_apart([self._frame_id(each) for each in topics]):
                raise
        _log.info("%s: the cameras are %s, in that order", self.name, ", ".join(topics))
        return topics

    def _views(self, on_depth: Callable[[DepthView], None]) -> Iterator[tuple[int, View]]:
        cameras, depth_count = dict(self._first_cameras), 0
        sources = {topic: CameraViews(self.name) for topic in self.topics}
        infos = {topic: self._info_topics[topic] for topic in cameras}
        topics = [*self.topics, *infos.values(), *filter(None, [self.depth_topic])]
        for record in self.reader.records(topics):
            if record.topic in sources:
                for view in sources[record.topic].add(record, cameras.get(record.topic)):
                    yield self.topics.index(record.topic), view
            elif self._depth and record.topic == self.depth_topic:
                if record.message is not None:
                    on_depth(self._depth.view(record.message, str(depth_count)))
                depth_count += 1
            for topic, info in infos.items():
                if record.topic == info and record.message is not None:
                    cameras[topic] = self._camera(topic, record.message)
        for number, source in enumerate(sources.values()):
            yield from ((number, view) for view in source.finish())

    def _choose_depth(
        self, topics: list[str], is_given: bool, unit_m: float | None
    ) -> depths.DepthSource | None:
        """Unasked, depth from another viewpoint is taken only for a camera with no partner."""
        first, topics = self.topics[0], [each for each in topics if each not in self.topics]
        if is_given and not topics:
            raise RecordingError("--depth-topic must differ from the camera's topics")
        streams = []
        for topic in topics:
            try:
                camera = depths.camera_stream(self.reader, first, self._first_cameras.get(first))
                streams.append(depths.depth_stream(self.reader, topic, self._first_camera(topic)))
            except RecordingError as error:
                if is_given:
                    raise
                self._unused_depth.append(f"{error}; going on without its depth")
        for depth in sorted(streams, key=lambda each: not depths.is_registered(each, camera)):
            is_registered = depths.is_registered(depth, camera)
            if not (is_registered or is_given or len(self.topics) == 1):
                break
            pose = None if is_registered else self.transforms.find(camera.frame_id, depth.frame_id)
            fit = depths.fit_of(depth, camera, pose)
            if fit or (is_given and depths.has_shape_of(depth, camera)):
                unit_m = unit_m or depths.stated_unit_m(self.reader, depth.topic)
                units = DepthUnits(unit_m, partial(self._warn_once, f"{depth.topic}'s unit"))
                frame_id = camera.frame_id if fit and not is_registered else depth.frame_id
                return depths.DepthSource(
                    depth.topic, frame_id, units, fit or depths.scaled(camera)
                )
            if is_given:
                raise RecordingError(depths.why_unfit(depth, camera))
            self._unused_depth.append(depths.why_unfit(depth, camera))
        return None

    def _first_camera(self, topic: str) -> Camera | None:
        info = self.reader.first(self._info_topics[topic]) if topic in self._info_topics else None
        return None if info is None else self._camera(topic, info)

    def _camera(self, topic: str, info: Any) -> Camera | None:
        try:
            camera = camera_from_info(info, partial(self._warn_once, self._info_topics[topic]))
        except CalibrationError as error:
            # The images are still good, and the user may have a calibration file for them.
            self._warn_once(self._info_topics[topic], f"{error}; going on without calibration")
            return None
        # image_proc's output shares the raw image's camera_info.
        return camera.rectified() if camera and is_rectified(topic) else camera

    def _warn_unpaired(self, topic: str, count: int, tolerance: str, partner: str) -> None:
        self._warn_once(
            topic,
            f"no image within {tolerance} of {count} of the {self._firsts} "
            f"left images; those have no {partner}",
        )

    def _warn_once(self, topic: str, text: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            _log.warning("%s, %s: %s", self.name, topic, text)
