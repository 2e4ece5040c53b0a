"""TUM RGB-D sequences."""

import logging
import re
from bisect import bisect
from functools import partial
from pathlib import Path

import numpy as np

from trt_frontend.errors import RecordingError
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.rig import Rig
from trt_frontend.imaging.depth import DepthImage, DepthUnits, decode_compressed_depth
from trt_frontend.imaging.depth.units import to_metres
from trt_frontend.recordings.files import FileRecording, ShotFiles, read_image_bytes, stamped_files
from trt_frontend.recordings.pairing import DEPTH_TOLERANCE_NS
from trt_frontend.recordings.recording import MONO_FRAME_ID, DepthView, Recording
from trt_frontend.recordings.text import read_lines

# Sequences carry no calibration. These are the published fx, fy, cx, cy and distortion of the
# three Kinects; the third one's images are already undistorted.
_KINECTS = {
    "1": ((517.3, 516.5, 318.6, 255.3), (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "2": ((520.9, 521.0, 325.1, 249.7), (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "3": ((535.4, 539.2, 320.1, 247.6), (0.0, 0.0, 0.0, 0.0, 0.0)),
}
_DEPTH_UNIT_M = 1 / 5000

_log = logging.getLogger(__name__)


def is_tum(path: Path) -> bool:
    return (path / "rgb.txt").is_file() or _entries(path, "rgb") is not None


def open_tum(path: Path, depth_unit_m: float | None = None) -> Recording | None:
    if (images := _entries(path, "rgb")) is None:
        return None
    camera = _camera(f"{path.name} {path.resolve().name}")
    # Other recordings are put into this layout too, often with their millimetres.
    units = DepthUnits(depth_unit_m, partial(_log.warning, "%s: %s", path), _DEPTH_UNIT_M)
    if camera:
        units.state_whole(_DEPTH_UNIT_M)
    depths = _depths(path, units)
    if not images:
        raise RecordingError(f"{path / 'rgb.txt'} lists no images; restore it from the data set")
    shots = [ShotFiles(stamp, [name], _nearest(depths, stamp)) for stamp, name in images]
    recording = FileRecording(path, shots, Rig([camera]))
    recording.depth_units = units
    return recording


def _entries(folder: Path, kind: str) -> list[tuple[int, str]] | None:
    """From the list, or else from the images' names, if those are times with a fraction."""
    if (index := folder / f"{kind}.txt").is_file():
        return _index(index)
    named = stamped_files(folder / kind, 10**9)
    is_timed = named and all("." in Path(name).stem for _, name in named)
    return [(stamp_ns, f"{kind}/{name}") for stamp_ns, name in named] if is_timed else None


def _index(path: Path) -> list[tuple[int, str]]:
    entries = []
    for line in read_lines(path):
        cells = line.text.split()
        if len(cells) != 2:
            raise line.error("a time in seconds and a file name")
        entries.append((line.stamp_ns(cells[0], 10**9), cells[1]))
    return entries


def _depths(folder: Path, units: DepthUnits) -> list[DepthView]:
    """In order of time. People who need only the colour images delete these, but not the list."""
    if (entries := _entries(folder, "depth")) is None:
        return []
    if not any((folder / name).exists() for _, name in entries):
        _log.warning("%s lists no image that exists; going on without depth", folder / "depth.txt")
        return []
    return [
        DepthView(stamp_ns, MONO_FRAME_ID, name, partial(_read_depth, folder / name, units))
        for stamp_ns, name in sorted(entries)
    ]


def _nearest(depths: list[DepthView], stamp_ns: int) -> DepthView | None:
    def gap_ns(depth: DepthView) -> int:
        return abs(depth.stamp_ns - stamp_ns)

    after = bisect(depths, stamp_ns, key=lambda depth: depth.stamp_ns)
    nearest = min(depths[max(after - 1, 0) : after + 1], key=gap_ns, default=None)
    return nearest if nearest and gap_ns(nearest) <= DEPTH_TOLERANCE_NS else None


def _read_depth(path: Path, units: DepthUnits) -> DepthImage:
    depth = units(decode_compressed_depth(read_image_bytes(path)))
    # As metres, or a rig's own unit for 16 bits would be applied to them again.
    return to_metres(depth, 0.001) if depth.dtype == np.uint16 else depth


def _camera(folder_name: str) -> Camera | None:
    match = re.search(r"(?:freiburg|\bfr)([123])(?!\d)", folder_name.lower())
    if match is None:
        return None
    (fx, fy, cx, cy), distortion = _KINECTS[match[1]]
    return Camera(640, 480, [fx, 0, cx, 0, fy, cy, 0, 0, 1], distortion)
