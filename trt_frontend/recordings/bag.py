"""A bag's camera, or stereo pair, as a recording."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from trt_frontend.errors import CalibrationError, RecordingError
from trt_frontend.imaging.camera import Camera, camera_from_info
from trt_frontend.imaging.encodings import decode_compressed, decode_raw
from trt_frontend.recordings.bag_reader import BagReader, Record, bag_parts
from trt_frontend.recordings.bag_topics import choose_topics, info_topic, is_rectified
from trt_frontend.recordings.pairing import TOLERANCE_NS, pair_by_stamp
from trt_frontend.recordings.recording import Recording, Shot, View

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_INFO_TYPE = "sensor_msgs/msg/CameraInfo"

_log = logging.getLogger(__name__)


class Bag(Recording):
    def __init__(
        self, path: Path, reader: BagReader, topic: str | None, right_topic: str | None
    ) -> None:
        counts = reader.counts()
        images = {name: count for (name, kind), count in counts.items() if kind in _IMAGE_TYPES}
        infos = [name for name, kind in counts if kind == _INFO_TYPE]
        try:
            self.topics = choose_topics(images, topic, right_topic)
        except RecordingError as error:
            raise RecordingError(f"{path}: {error}") from None
        self.name = str(path)
        self.stereo = len(self.topics) == 2
        self._reader = reader
        self._length = images[self.topics[0]]
        self._info_topics = {
            name: info for name in self.topics if (info := info_topic(name, images, infos))
        }
        self._warned: set[str] = set()
        # Read ahead, since a recorder often gets the first image before the first camera_info.
        self._first_cameras = {name: self._first_camera(name) for name in self._info_topics}

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Shot]:
        if not self.stereo:
            yield from (Shot(view) for _, view in self._views())
            return
        unpaired = 0
        for shot in pair_by_stamp(self._views()):
            unpaired += shot.right is None
            yield shot
        if unpaired:
            self._warn_once(
                self.topics[1],
                f"no image within {TOLERANCE_NS / 1e6:g} ms of {unpaired} of the {len(self)} "
                "left images; those have no right view",
            )

    def _views(self) -> Iterator[tuple[bool, View]]:
        cameras = dict(self._first_cameras)
        seen: Counter[str] = Counter()
        for record in self._reader.records([*self.topics, *self._info_topics.values()]):
            if record.topic in self.topics:
                view = self._view(record, str(seen[record.topic]), cameras.get(record.topic))
                seen[record.topic] += 1
                yield record.topic != self.topics[0], view
            for topic, info in self._info_topics.items():
                if record.topic == info and record.message is not None:
                    cameras[topic] = self._camera(topic, record.message)

    def _view(self, record: Record, name: str, camera: Camera | None) -> View:
        message = record.message
        if message is None:
            return View(record.received_ns, "", name, camera, partial(self._damaged, record, name))
        stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        if hasattr(message, "format"):
            compressed = message.format, message.data.tobytes()
            decode = partial(decode_compressed, compressed[1], message.format)
            return View(stamp_ns, message.header.frame_id, name, camera, decode, compressed)
        layout = message.width, message.height, message.step, message.encoding
        decode = partial(decode_raw, message.data, *layout, bool(message.is_bigendian))
        return View(stamp_ns, message.header.frame_id, name, camera, decode)

    def _damaged(self, record: Record, name: str) -> NoReturn:
        raise RecordingError(f"{self.name}: message {name} on {record.topic} is damaged")

    def _first_camera(self, topic: str) -> Camera | None:
        with closing(self._reader.records([self._info_topics[topic]])) as records:
            info = next((each.message for each in records if each.message is not None), None)
        return None if info is None else self._camera(topic, info)

    def _camera(self, topic: str, info: Any) -> Camera | None:
        try:
            camera = camera_from_info(info)
        except CalibrationError as error:
            # The images are still good, and the user may have a calibration file for them.
            self._warn_once(self._info_topics[topic], f"{error}; going on without calibration")
            return None
        if camera is None or not is_rectified(topic):
            return camera
        # image_proc's output shares the raw image's camera_info, of which only P applies to it.
        projection = camera.projection
        return Camera(camera.width, camera.height, projection[:, :3], projection=projection)

    def _warn_once(self, topic: str, text: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            _log.warning("%s, %s: %s", self.name, topic, text)


def open_bag(path: Path, topic: str | None, right_topic: str | None) -> Recording | None:
    parts = bag_parts(path)
    return Bag(path, BagReader(parts), topic, right_topic) if parts else None
