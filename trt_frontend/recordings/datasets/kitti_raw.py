"""KITTI's raw drives, synced and rectified, with the OXTS unit as the IMU."""

import logging
import math
import re
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import CalibrationError, RecordingError
from trt_frontend.geometry.poses import Pose, is_rigid, make_pose
from trt_frontend.geometry.rig import Imu, Rig
from trt_frontend.recordings.calibration.kitti import position_of, sequence_cameras
from trt_frontend.recordings.datasets.kitti import even_stamps_ns, paired_files
from trt_frontend.recordings.files import (
    IMAGE_SUFFIXES,
    FileRecording,
    ImuTable,
    ShotFiles,
    list_files,
)
from trt_frontend.recordings.recording import Recording
from trt_frontend.recordings.text import MAX_CALIBRATION_BYTES, Line, read_lines

_OXTS_COLUMNS, _OXTS_PERIOD_S = 30, 0.01
# wx, wy, wz and ax, ay, az are in the unit's own frame. The f, l and u columns are levelled.
_MEASUREMENTS = [17, 18, 19, 11, 12, 13]
# The scatter of single samples on a moving car, in rad/s and m/s². A synced drive keeps one in
# ten and averages none, so this vibration, and not the sensor, sets the noise.
_RATE_SCATTER, _FORCE_SCATTER = 0.01, 0.3
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T]+(\d\d:\d\d:\d\d)(\.\d+)?")

_log = logging.getLogger(__name__)


def open_kitti_raw(path: Path, *, partial: bool = False) -> Recording | None:
    folder = _drive_folder(path)
    if folder is None:
        return None
    images = [list_files(folder / f"image_0{n}" / "data", IMAGE_SUFFIXES) for n in range(4)]
    first = 0 if images[0] else 2
    lefts, rights = images[first : first + 2]
    if not lefts:
        raise RecordingError(f"{folder} has no images in image_00 or image_02; unpack them there")
    frames = paired_files(folder, lefts, rights, partial=partial)
    # One trigger fires all the cameras, so any one's stamps serve all.
    sensors = (folder / f"image_0{n % 4}" for n in range(first, first + 4))
    files = [file for file, _ in frames]
    if timed := next((each for each in sensors if (each / "timestamps.txt").exists()), None):
        stamps, imu = _stamps_ns(timed, files), _oxts(folder / "oxts")
    else:
        _log.warning("%s has no timestamps.txt of a camera; playing at 10 Hz, with no IMU", folder)
        stamps, imu = even_stamps_ns(files), None
    shots = [ShotFiles(at, names) for at, (_, names) in zip(stamps, frames, strict=True)]
    homes = (each / "calib_cam_to_cam.txt" for each in (folder, folder.resolve().parent))
    if not (calibration := next(filter(Path.exists, homes), None)):
        return FileRecording(folder, shots, None, imu)
    rig = Rig(sequence_cameras(calibration, first, bool(rights), lefts))
    _require_rectified(calibration, first, rig)
    return FileRecording(folder, shots, _on_imu(rig, calibration, first, imu) if imu else rig, imu)


def _drive_folder(path: Path) -> Path | None:
    if is_drive(path):
        return path
    found = sorted(filter(is_drive, path.glob("*_drive_*")))
    if len(found) > 1:
        raise RecordingError(
            f"{path} holds {len(found)} KITTI drives; give one of them, such as {found[0]}"
        )
    return found[0] if found else None


def is_drive(path: Path) -> bool:
    return any((path / f"image_0{n}" / "data").is_dir() for n in (0, 2))


def _stamps_ns(sensor: Path, files: list[Path]) -> list[int]:
    """By the number in the name, so that a missing file does not shift the later stamps."""
    lines = list(read_lines(path := sensor / "timestamps.txt"))
    for file in files:
        if not (file.stem.isdecimal() and int(file.stem) < len(lines)):
            raise RecordingError(
                f"{path} has {len(lines)} times, and none for {file.name}; "
                "restore both from the data set"
            )
    return [_stamp_ns(lines[int(file.stem)]) for file in files]


def _stamp_ns(line: Line) -> int:
    """The files name no time zone. UTC gives the same stamps on every machine."""
    with suppress(ValueError):
        if found := _TIME.fullmatch(line.text):
            moment = datetime.fromisoformat(f"{found[1]} {found[2]}").replace(tzinfo=timezone.utc)
            return line.stamp_ns(f"{int(moment.timestamp())}{found[3] or ''}", 10**9)
    raise line.error("a time like 2011-09-26 13:04:32.351950336")


def _oxts(folder: Path) -> ImuTable | None:
    if not (files := list_files(folder / "data", (".txt",))):
        return None
    try:
        stamps, rows = _stamps_ns(folder, files), [_packet(file) for file in files]
    except RecordingError as error:
        _log.warning("%s; going on without the IMU", error)
        return None
    return ImuTable(str(folder), np.array(stamps), np.array(rows))


def _packet(path: Path) -> list[float]:
    lines = list(read_lines(path, MAX_CALIBRATION_BYTES))
    expected = f"one line of {_OXTS_COLUMNS} numbers"
    if len(lines) != 1 or len(cells := lines[0].text.split()) != _OXTS_COLUMNS:
        raise RecordingError(f"{path} is not {expected}; restore or delete it")
    return lines[0].numbers([cells[column] for column in _MEASUREMENTS], expected)


def _require_rectified(calibration: Path, first: int, rig: Rig) -> None:
    size = _entry(calibration, f"S_rect_0{first}", 2).tolist()
    if (camera := rig.cameras[0]) and size != [camera.width, camera.height]:
        raise CalibrationError(
            f"{calibration} is for rectified images of {size[0]:g}x{size[1]:g}, but these are "
            f"{camera.width}x{camera.height}; use the drive's synced and rectified download, "
            "with the calibration of its own day"
        )


def _on_imu(rig: Rig, calibration: Path, first: int, samples: ImuTable) -> Rig:
    """The same cameras, with the IMU as their body."""
    try:
        turn = make_pose(_entry(calibration, "R_rect_00", 9).reshape(3, 3), (0, 0, 0))
        grey_from_imu = (
            _rigid(turn, calibration)
            @ _transform(calibration.with_name("calib_velo_to_cam.txt"))
            @ _transform(calibration.with_name("calib_imu_to_velo.txt"))
        )
    except (CalibrationError, RecordingError) as error:
        _log.warning("%s", error)
        return rig
    body = np.linalg.inv(grey_from_imu) @ make_pose(np.eye(3), position_of(calibration, first))
    period_s = float(np.ptp(samples.stamps_ns)) / 1e9 / max(len(samples.stamps_ns) - 1, 1)
    root_s = math.sqrt(max(period_s, _OXTS_PERIOD_S))
    imu = Imu(
        np.eye(4),
        gyroscope_noise_density=_RATE_SCATTER * root_s,
        accelerometer_noise_density=_FORCE_SCATTER * root_s,
    )
    return Rig(rig.cameras, [body @ each for each in rig.body_from_cameras], imu=imu)


def _transform(path: Path) -> Pose:
    return _rigid(make_pose(_entry(path, "R", 9).reshape(3, 3), _entry(path, "T", 3)), path)


def _rigid(pose: Pose, path: Path) -> Pose:
    if not is_rigid(pose):
        raise CalibrationError(f"{path} holds no rigid transform; restore it from the data set")
    return pose


def _entry(path: Path, key: str, count: int) -> NDArray[np.float64]:
    for line in read_lines(path, MAX_CALIBRATION_BYTES):
        name, _, values = line.text.partition(":")
        if name.strip() == key:
            if len(cells := values.split()) != count:
                raise line.error(f"{count} numbers")
            return np.array(line.numbers(cells, f"{count} numbers"))
    raise CalibrationError(f"{path} has no line '{key}:'; restore it from the data set")
