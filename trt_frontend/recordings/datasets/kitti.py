"""KITTI odometry sequences."""

import re
from collections.abc import Sequence
from pathlib import Path

from trt_frontend.errors import RecordingError
from trt_frontend.geometry.rig import Rig
from trt_frontend.recordings.calibration.kitti import first_camera, sequence_cameras
from trt_frontend.recordings.files import IMAGE_SUFFIXES, FileRecording, ShotFiles, list_files
from trt_frontend.recordings.recording import Recording, even_stamp_ns
from trt_frontend.recordings.text import read_lines

_RATE_HZ = 10.0


def open_kitti(path: Path, *, partial: bool = False) -> Recording | None:
    folder = _sequence_folder(path)
    if folder is None:
        return None
    first = first_camera(folder)
    lefts, rights = (list_files(folder / f"image_{n}", IMAGE_SUFFIXES) for n in (first, first + 1))
    if not lefts:
        raise RecordingError(f"{folder} has no images in image_0 or image_2; unpack them there")
    frames = paired_files(folder, lefts, rights, partial=partial)
    stamps = _stamps_ns(folder / "times.txt", [file for file, _ in frames])
    shots = [
        ShotFiles(stamp_ns, names) for stamp_ns, (_, names) in zip(stamps, frames, strict=True)
    ]
    if not (folder / "calib.txt").exists():
        return FileRecording(folder, shots)
    cameras = sequence_cameras(folder / "calib.txt", first, bool(rights), lefts)
    return FileRecording(folder, shots, Rig(cameras))


def frame_number(view_name: str) -> int | None:
    """That of a KITTI sequence's image, which is its row in the files of times and poses."""
    match = re.fullmatch(r"image_\d+/(?:data/)?(\d+)\.\w+", view_name)
    return int(match[1]) if match else None


def paired_files(
    folder: Path, lefts: list[Path], rights: list[Path], *, partial: bool
) -> list[tuple[Path, list[str | None]]]:
    """For each frame, one of its files and the names of both. They pair by their numbers."""

    def name(file: Path | None) -> str | None:
        return file.relative_to(folder).as_posix() if file else None

    partners = {file.stem: file for file in rights}
    frames = [(file, [name(file), name(partners.get(file.stem))]) for file in lefts]
    if partial and all(file.stem.isdecimal() for file in (*lefts, *rights)):
        alone = partners.keys() - {file.stem for file in lefts}
        frames += [(partners[stem], [None, name(partners[stem])]) for stem in sorted(alone)]
        frames.sort(key=lambda frame: int(frame[0].stem))
    return frames


def _sequence_folder(path: Path) -> Path | None:
    roots = path, path / "sequences", path / "dataset" / "sequences"
    if is_sequence(path):
        return path
    found = sorted(child for root in roots for child in root.glob("[0-9][0-9]"))
    found = [child for child in found if is_sequence(child)]
    if len(found) > 1:
        raise RecordingError(
            f"{path} holds KITTI sequences {', '.join(child.name for child in found)}; "
            f"give one of them, such as {found[0]}"
        )
    return found[0] if found else None


def is_sequence(path: Path) -> bool:
    return (path / "image_0").is_dir() or (path / "image_2").is_dir()


def even_stamps_ns(images: list[Path]) -> list[int]:
    rows = _rows(images)
    return [even_stamp_ns(row - rows[0], _RATE_HZ) for row in rows]


def _rows(images: list[Path]) -> Sequence[int]:
    """By the number in the name, so that a missing image does not shift the later stamps."""
    numbered = all(image.stem.isdecimal() for image in images)
    return [int(image.stem) for image in images] if numbered else range(len(images))


def _stamps_ns(path: Path, images: list[Path]) -> list[int]:
    if not path.exists():
        return even_stamps_ns(images)
    rows = _rows(images)
    stamps = [line.stamp_ns(line.text, 10**9) for line in read_lines(path)]
    if len(stamps) == len(images):
        return stamps
    if len(stamps) <= rows[-1]:
        raise RecordingError(
            f"{path} has {len(stamps)} times, and so none for {images[-1].name}; "
            "restore the file, or delete it to play at 10 Hz"
        )
    return [stamps[row] for row in rows]
