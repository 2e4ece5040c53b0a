"""The map file. docs/loop_closure.md describes its layout.

Reading trusts nothing: the checksum comes first, and each size is held against the file's own.
"""

import contextlib
import hashlib
import json
import math
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import MapError
from trt_frontend.geometry.poses import Pose, is_rigid
from trt_frontend.odometry.keyframe import COLUMNS, FrameName, GlobalDescriptor, Keyframe
from trt_frontend.places.matching.codes import CODE_BYTES, SCHEME
from trt_frontend.places.parameters import MAX_KEYPOINTS
from trt_frontend.places.place_map import MEGABYTE, Place, PlaceMap, Signature, Trail
from trt_frontend.places.retrieval.local_index import CELLS, LocalIndex
from trt_frontend.storage import open_atomically

MAGIC = b"TRTFMAP\n"
FORMAT_VERSION = 2
"""A map with no poses is still written as version 1."""

_START = struct.Struct("<8sII")  # magic, version, length of the JSON header
_KEYFRAME = struct.Struct("<qqIII?")  # stamp, frame number, step, rows, cells, has a global vector
_DIGEST_BYTES = 32
_LONGEST = {"uint8": 512, "int8": 4096, "float16": 1 << 20}


def write_map(path: Path, places: PlaceMap) -> bytes:
    """Return the checksum that ends the file."""
    digest = hashlib.sha256()
    with open_atomically(path) as file:
        for chunk in _chunks(places):
            digest.update(chunk)
            file.write(chunk)
        file.write(digest.digest())
    return digest.digest()


def stored_digest(path: Path) -> bytes | None:
    """Return that checksum, unchecked, or None if there is no such file to read."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - _DIGEST_BYTES, 0))
                return file.read()
    return None


def _chunks(places: PlaceMap) -> Iterator[bytes]:
    index = places.index
    trails = [[trail.robot, trail.camera, len(trail.places)] for trail in places.trails]
    facts = {
        "local": places.local_signature,
        "global": places.global_signature,
        "index": SCHEME,
        "trails": trails,
    }
    header = json.dumps(facts | {"draws": index.draws}).encode()
    has_poses = any(n.name.stamp_ns in trail.poses for trail in places.trails for n in trail.places)
    yield _START.pack(MAGIC, FORMAT_VERSION if has_poses else 1, len(header)) + header
    if index.draws:
        yield index.pivots.tobytes()
    for place in (place for trail in places.trails for place in trail.places):
        frame, name, cells = place.keyframe, place.keyframe.name, index.cells[place.key]
        sizes = len(frame), len(cells), frame.global_descriptor is not None
        yield _KEYFRAME.pack(name.stamp_ns, name.number, place.step, *sizes)
        yield frame.points.astype("<f4").tobytes()
        yield frame.descriptors.tobytes()
        yield cells.astype("<u2").tobytes()
        if frame.global_descriptor:
            yield frame.global_descriptor.vector.astype("<f2").tobytes()
    if has_poses:
        poses = [n.poses.get(each.name.stamp_ns) for n in places.trails for each in n.places]
        for pose in places.origin, *poses:
            yield (np.full((3, 4), np.nan) if pose is None else pose[:3]).astype("<f8").tobytes()


def stores_poses(path: Path) -> bool:
    """Whether the file says that it is a map with poses. The rest is neither read nor checked."""
    with contextlib.suppress(OSError, struct.error), path.open("rb") as file:
        return _START.unpack(file.read(_START.size))[:2] == (MAGIC, FORMAT_VERSION)
    return False


def read_map(path: Path, max_memory_mb: float = np.inf) -> PlaceMap:
    try:
        with path.open("rb") as file:
            return _read(_Reader(file, path), max_memory_mb)
    except OSError as error:
        raise MapError(f"cannot read the map {path}: {error.strerror}") from error
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise MapError(
            f"the map {path} is damaged ({error}), and none of it was loaded: "
            "restore it from a copy, or move it away to start a new one"
        ) from error


class _Reader:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.path, self._file = path, file
        self.left = os.fstat(file.fileno()).st_size - _DIGEST_BYTES
        start = file.read(_START.size)
        if len(start) < _START.size or not start.startswith(MAGIC):
            raise MapError(f"{path} is not a map: give a file that the loop closer saved")
        _, version, self.header_bytes = _START.unpack(start)
        digest = hashlib.sha256(start)
        for offset in range(_START.size, self.left, MEGABYTE):
            digest.update(file.read(min(MEGABYTE, self.left - offset)))
        if digest.digest() != file.read():
            raise ValueError("its checksum is wrong")
        if version not in (1, FORMAT_VERSION):
            raise MapError(f"{path} is a map of version {version}: upgrade this package to read it")
        self.has_poses = version > 1
        self.left -= file.seek(_START.size)

    def take(self, count: int) -> bytes:
        if count > self.left:
            raise ValueError("it ends too soon")
        self.left -= count
        return self._file.read(count)

    def array(self, dtype: str, *shape: int) -> NDArray[Any]:
        stored = np.dtype(dtype).newbyteorder("<")
        content = self.take(math.prod(shape) * stored.itemsize)
        return np.frombuffer(content, stored).reshape(shape).astype(dtype)


def _read(reader: _Reader, max_memory_mb: float) -> PlaceMap:
    header = json.loads(reader.take(reader.header_bytes))
    local = _signature(header["local"], "uint8", "int8")
    global_ = _signature(header["global"], "float16")
    if header["index"] != SCHEME or type(draws := header["draws"]) is not int or draws < 0:
        raise ValueError("its index is of no known kind")
    pivots = reader.array("uint8", CELLS, CODE_BYTES) if draws else None
    # Loading must not thin the map out: saving it again would make that loss permanent.
    places = PlaceMap(index=LocalIndex(pivots, draws))
    keyframes, nbytes = [], 0
    for robot, camera, count in header["trails"]:
        if not (isinstance(robot, str) and isinstance(camera, str)):
            raise ValueError("a trail has no name")
        trail, step = Trail(robot, camera, is_earlier=True), -1
        for _ in range(count):
            frame, step, cells = _read_keyframe(reader, trail, step, local, global_)
            keyframes.append((trail, frame, step, cells))
            if (nbytes := nbytes + Place(frame, trail, step, 0).nbytes) > max_memory_mb * MEGABYTE:
                raise MapError(
                    f"the map {reader.path} needs more memory than max_memory_mb allows "
                    f"({max_memory_mb:g}): raise that"
                )
    with places.index.loading(len(keyframes)):
        for each in keyframes:
            places.add(*each)
    if reader.has_poses:
        places.origin, *poses = _read_poses(reader, 1 + len(places))
        for place, pose in zip((p for n in places.trails for p in n.places), poses, strict=True):
            if pose is not None:
                place.trail.poses[place.keyframe.name.stamp_ns] = pose
    if reader.left:
        raise ValueError("it holds more than its header says")
    places.max_bytes = max_memory_mb * MEGABYTE
    return places


def _read_poses(reader: _Reader, count: int) -> list[Pose | None]:
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3] = reader.array("float64", count, 3, 4)
    is_known = ~np.isnan(poses[:, :3]).all(axis=(1, 2))
    if not is_rigid(poses[is_known]):
        raise ValueError("a pose is no rotation and translation")
    return [None if np.isnan(pose[0, 0]) else pose for pose in poses]


def _signature(values: Any, *dtypes: str) -> Signature | None:
    if values is None:
        return None
    kind, dtype, length = values
    is_typed = isinstance(kind, str) and dtype in dtypes and type(length) is int
    if not (is_typed and 0 < length <= _LONGEST[dtype]):
        raise ValueError("its descriptors are of no known type")
    return Signature(kind, dtype, length)


def _read_keyframe(
    reader: _Reader,
    trail: Trail,
    last_step: int,
    local: Signature | None,
    global_: Signature | None,
) -> tuple[Keyframe, int, NDArray[np.uint16]]:
    stamp_ns, number, step, rows, indexed, has_vector = _KEYFRAME.unpack(
        reader.take(_KEYFRAME.size)
    )
    in_order = step > last_step
    if not (local and in_order and 0 < rows <= MAX_KEYPOINTS) or (has_vector and not global_):
        raise ValueError("a keyframe does not fit its header")
    points = reader.array("float32", rows, len(COLUMNS))
    descriptors = reader.array(local.dtype, rows, local.length)
    cells = reader.array("uint16", indexed)
    vector = None
    if has_vector and global_:
        vector = GlobalDescriptor(global_.kind, reader.array("float16", global_.length))
    name = FrameName(trail.robot, trail.camera, stamp_ns, number)
    frame = Keyframe(name, local.kind, points, descriptors, vector).cleaned()
    if len(frame) < rows or (vector and not np.isfinite(vector.vector).all()):
        raise ValueError("a keyframe holds impossible numbers")
    return frame, step, cells
