"""The messages of ROS 1 and ROS 2 bags, through rosbags."""

from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from trt_frontend.errors import RecordingError
from trt_frontend.recordings.files import list_files

_ROS2_SUFFIXES = (".db3", ".mcap")


class Record(NamedTuple):
    topic: str
    received_ns: int
    # None if its bytes are damaged.
    message: Any


class BagReader:
    """Each call opens the bag anew, so that several iterations can run at once."""

    def __init__(self, parts: list[Path]) -> None:
        self._parts = parts
        self._ros1 = parts[0].suffix.lower() == ".bag"

    def counts(self) -> Counter[tuple[str, str]]:
        """The number of messages for each topic and type."""
        counts: Counter[tuple[str, str]] = Counter()
        for part in self._parts:
            with self._open(part) as reader:
                for connection in reader.connections:
                    counts[connection.topic, connection.msgtype] += connection.msgcount
        return +counts

    def records(self, topics: Collection[str]) -> Generator[Record, None, None]:
        for part in self._parts:
            with self._open(part) as reader:
                wanted = [each for each in reader.connections if each.topic in topics]
                # To rosbags, no connections means all of them.
                for connection, received_ns, data in reader.messages(wanted) if wanted else ():
                    message = self._deserialize(data, connection.msgtype)
                    yield Record(connection.topic, received_ns, message)

    def _deserialize(self, data: bytes, message_type: str) -> Any:
        store = _typestore(self._ros1)
        deserialize = store.deserialize_ros1 if self._ros1 else store.deserialize_cdr
        try:
            return deserialize(data, message_type)
        except Exception:  # Which one depends on the damage, and on the version of rosbags.
            return None

    @contextmanager
    def _open(self, part: Path) -> Iterator[Any]:
        try:
            from rosbags import rosbag1, rosbag2
        except ImportError as error:
            raise RecordingError(f"reading {part} needs rosbags: pip install rosbags") from error
        try:
            with rosbag1.Reader(part) if self._ros1 else rosbag2.Reader(part) as reader:
                yield reader
        except Exception as error:  # rosbags lets those of SQLite and the decompressors through.
            repair = "`rosbag reindex`" if self._ros1 else "`ros2 bag reindex` or `mcap recover`"
            raise RecordingError(
                f"cannot read the bag {part}: {str(error).rstrip('.') or type(error).__name__}; "
                f"if its recording was cut short, repair it with {repair}"
            ) from error


def bag_parts(path: Path) -> list[Path]:
    """What to read, in order, for the bag at `path`; nothing if that is not a bag."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in (".bag", *_ROS2_SUFFIXES) else []
    storage = list_files(path, (*_ROS2_SUFFIXES, ".zstd"))
    if storage and (path / "metadata.yaml").is_file():
        return [path]
    # A recorder that is killed writes no metadata.yaml.
    parts = list_files(path, _ROS2_SUFFIXES) or list_files(path, (".bag",))
    if len({part.stem.rstrip("0123456789") for part in parts}) > 1 or (
        len(parts) > 1 and not parts[0].stem.endswith("_0")
    ):
        names = ", ".join(part.name for part in parts)
        raise RecordingError(f"{path} holds several bags; give one of them: {names}")
    return parts


@cache
def _typestore(ros1: bool) -> Any:
    from rosbags.typesys import Stores, get_typestore

    # The camera messages are the same in every distribution. The bag's own definitions are left
    # alone: rosbags turns them into code, and one that it dislikes would cost the whole bag.
    return get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
