"""EuRoC MAV and TUM-VI sequences, and other data sets in the ASL layout."""

import heapq
import logging
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, takewhile
from pathlib import Path

import numpy as np

from trt_frontend.errors import CalibrationError, RecordingError
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.rig import Rig
from trt_frontend.recordings.calibration.reading import read_cameras, read_rig
from trt_frontend.recordings.files import FileRecording, ImuTable, ShotFiles, stamped_files
from trt_frontend.recordings.pairing import TOLERANCE_NS
from trt_frontend.recordings.recording import Recording
from trt_frontend.recordings.text import Line, read_lines
from trt_frontend.synchronizer import widened_ns

Entry = tuple[int, str]

_log = logging.getLogger(__name__)


def is_euroc(path: Path) -> bool:
    return (_sensors(path) / "cam0" / "data").is_dir()


def _sensors(path: Path) -> Path:
    return path / "mav0" if (path / "mav0").is_dir() else path


def open_euroc(
    path: Path, *, partial: bool = False, tolerance_ns: int | None = None
) -> Recording | None:
    if not is_euroc(path):
        return None
    folder = _sensors(path)
    cameras = [_index(folder / "cam0")]
    while ((camera := folder / f"cam{len(cameras)}") / "data").is_dir():
        if not any((camera / "data").iterdir()) and any((folder / "cam0" / "data").iterdir()):
            _log.warning("%s has no images; going on with the cameras before it", camera)
            break
        try:
            cameras.append(_index(camera))
        except RecordingError as error:
            if len(cameras) == 1:
                raise
            _log.warning("%s; going on with the cameras before %s", error, camera.name)
            break
    trusts_stamps = tolerance_ns is not None
    if tolerance_ns is None:
        gaps = (b[0] - a[0] for a, b in pairwise(cameras[0]) if len(cameras) == 2 and b[0] > a[0])
        tolerance_ns = widened_ns(TOLERANCE_NS, gaps)
    shots = _shots(cameras, partial, tolerance_ns)
    for number in range(1, len(cameras)):
        if any(shot.names[0] and shot.names[number] for shot in shots):
            continue
        fault = (
            f"cam0 and cam{number} in {folder} have no stamp in common, within "
            f"{tolerance_ns / 1e6:.3g} ms; raise --stereo-tolerance-ms, or give the images of one "
            "moment one stamp in data.csv"
        )
        if number == 1:
            raise RecordingError(f"{fault}, or move cam1 away to play cam0 alone")
        _log.warning(fault)
    rig, imu = _rig(folder, len(cameras)), _imu(folder / "imu0")
    return FileRecording(folder, shots, rig, imu, trusts_stamps=trusts_stamps)


def _shots(cameras: list[list[Entry]], partial: bool, tolerance_ns: int) -> list[ShotFiles]:
    """The first camera's, in its order. With `partial`, what the others have left comes between."""
    firsts, *others = cameras
    others = [sorted(dict(each).items()) for each in others]
    rows = [
        [first, *(_nearest(each, first[0], tolerance_ns) for each in others)] for first in firsts
    ]
    shots = []
    for row in rows:
        stamps, names = zip(*(each or (0, None) for each in row), strict=True)
        shots.append(ShotFiles(stamps[0], names, own_stamps_ns=stamps))
    if not (partial and others):
        return shots
    left = [sorted({*each} - {row[n] for row in rows}) for n, each in enumerate(others, 1)]
    between = [
        ShotFiles(each.stamp_ns, (None, *each.names), own_stamps_ns=(0, *each.own_stamps_ns))
        for each in _shots(left, partial, tolerance_ns)
    ]
    return list(heapq.merge(shots, between, key=lambda shot: shot.stamp_ns))


def _nearest(entries: list[Entry], stamp_ns: int, tolerance_ns: int) -> Entry | None:
    after = bisect_left(entries, (stamp_ns, ""))
    around = entries[max(after - 1, 0) : after + 1]
    nearest = min(around, key=lambda entry: abs(entry[0] - stamp_ns), default=None)
    return nearest if nearest and abs(nearest[0] - stamp_ns) <= tolerance_ns else None


def _rig(folder: Path, count: int) -> Rig:
    files = [folder / f"cam{n}" / "sensor.yaml" for n in range(count)]
    camchain = folder.resolve().parent / "dso" / "camchain.yaml"
    if files := list(takewhile(Path.exists, files)):
        rig = _euroc_rig(files, folder / "imu0" / "sensor.yaml")
    else:
        rig = _tum_vi_rig(camchain) if camchain.exists() else Rig([None])
    poses = *rig.body_from_cameras, *[rig.body_from_cameras[0]] * count
    cameras = *rig.cameras, *[None] * count
    return Rig(cameras[:count], poses[:count], imu=rig.imu, uncertainty=rig.uncertainty)


def _euroc_rig(files: list[Path], imu: Path) -> Rig:
    """A fault in the first two cameras' files is an error. One in the others costs only those."""
    rig = Rig(read_stereo_calibration(*files[:2]) if files[1:] else read_cameras(files[0])[:1])
    try:
        if len(whole := read_rig(*files, *[imu] * imu.exists())) == len(files):
            return whole
    except CalibrationError as error:
        _log.warning("%s; going on with the calibration of cam0 and cam1 alone", error)
    return rig


def _tum_vi_rig(camchain: Path) -> Rig:
    """Its body is the IMU, as EuRoC's is, and as in its ground truth."""
    rig, noise = read_rig(camchain), camchain.with_name("imu_config.yaml")
    try:
        rig = read_rig(camchain, noise) if noise.exists() else rig
    except CalibrationError as error:
        _log.warning("%s; going on with the default noise", error)
    if not rig.imu:
        return rig
    poses = [np.linalg.inv(rig.imu.body_from_imu) @ each for each in rig.body_from_cameras]
    imu = replace(rig.imu, body_from_imu=np.eye(4))
    return Rig(rig.cameras, poses, imu=imu, uncertainty=rig.uncertainty)


def read_stereo_calibration(left_path: Path, right_path: Path) -> tuple[Camera, Camera]:
    """As `read_cameras`, for two files that must give the pair's baseline."""
    left, right = read_cameras(left_path, right_path)
    if right is None or not right.projection[:2, 3].any():
        raise CalibrationError(
            f"{left_path} and {right_path} give no baseline; add T_BS to each EuRoC sensor.yaml, "
            "or calibrate the cameras as a pair"
        )
    return left, right


def _index(camera_folder: Path) -> list[Entry]:
    path = camera_folder / "data.csv"
    entries: list[Entry] = []
    if not path.exists() and (named := stamped_files(camera_folder / "data", 1)):
        return [(at, f"{camera_folder.name}/data/{name}") for at, name in named]
    for line, cells in _rows(path):
        # Digits only: a spreadsheet rounds these stamps to 1.40372E+18, which makes them all equal.
        if len(cells) < 2 or not cells[0].isdecimal() or cells[1].isdecimal():
            raise line.error("a time in whole nanoseconds, a comma and a file name")
        entries.append((line.stamp_ns(cells[0], 1), f"{camera_folder.name}/data/{cells[1]}"))
    if not entries:
        raise RecordingError(f"{path} lists no images; restore it from the data set")
    return entries


def _imu(folder: Path) -> ImuTable | None:
    if not (path := folder / "data.csv").exists():
        return None
    expected = "a time in whole nanoseconds, three angular rates and three accelerations"
    stamps, values = [], []
    try:
        for line, cells in _rows(path):
            if len(cells) != 7 or not cells[0].isdecimal():
                raise line.error(expected)
            stamps.append(line.stamp_ns(cells[0], 1))
            values.append(line.numbers(cells[1:], expected))
        if not stamps:
            raise RecordingError(f"{path} lists no samples")
    except RecordingError as error:
        _log.warning("%s; going on without the IMU", error)
        return None
    return ImuTable(str(path), np.array(stamps), np.array(values))


def _rows(path: Path) -> Iterator[tuple[Line, list[str]]]:
    """The cells of each line after the heading."""
    is_heading = True
    for line in read_lines(path):
        cells = [cell.strip("\"' ") for cell in re.split(r"[,;\t]", line.text)]
        cells = [cell for cell in cells if cell]
        if cells and not (is_heading := is_heading and "time" in cells[0].lower()):
            yield line, cells
