"""Finds the recordings that files, globs and folders stand for."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from trt_frontend.errors import RecordingError
from trt_frontend.recordings.bags.files import bag_parts
from trt_frontend.recordings.files import IMAGE_SUFFIXES
from trt_frontend.recordings.inputs import is_data_set
from trt_frontend.recordings.video import VIDEO_SUFFIXES
from trt_frontend.storage import user_path


def find_recordings(words: Iterable[str], output: Path) -> list[Path]:
    """Absolute paths, each once. A file that is named counts, whatever it holds."""
    found: dict[Path, Path] = {}
    for word in words:
        path = user_path(word)
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207
        named = [path] if os.path.lexists(path) else sorted(map(Path, matches))
        recordings = [
            recording
            for each in (Path(os.path.abspath(each)) for each in named)  # noqa: PTH100
            for recording in (_search(each, {_real(output)}) if os.path.isdir(each) else [each])  # noqa: PTH112
        ]
        if not recordings:
            problem = "holds no recording" if named else "matches nothing"
            raise RecordingError(f"{word} {problem}; check the path")
        for recording in recordings:
            found.setdefault(_real(recording), recording)
    # A glob such as `**` also matches what is inside a recording.
    return [
        path for path in found.values() if not any(_holds(found, each) for each in path.parents)
    ]


def _holds(found: dict[Path, Path], folder: Path) -> bool:
    return _real(folder) in found and _is_one(folder)


def _search(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if _real(folder) in seen:  # links may go round
        return
    seen.add(_real(folder))
    try:
        children = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
        if _is_one(folder):
            yield folder
            return
        inside: list[Path] = []
        for child in children:
            if child.is_dir():
                inside += _search(child, seen)
            elif child.suffix.lower() in VIDEO_SUFFIXES or bag_parts(child):
                inside.append(child)
    except OSError:
        yield folder  # which then fails alone, with its reason
        return
    # Pictures beside recordings are previews.
    has_images = any(child.suffix.lower() in IMAGE_SUFFIXES for child in children)
    yield from inside or [folder] * has_images


def _is_one(folder: Path) -> bool:
    """Whether it is a data set's or a ROS 2 bag's. A killed recorder writes no metadata.yaml."""
    if is_data_set(folder):
        return True
    parts = [each.name for each in folder.iterdir() if each.is_file() and bag_parts(each)]
    is_bag = (folder / "metadata.yaml").exists() or any(
        part.startswith((f"{folder.name}_0.db3", f"{folder.name}_0.mcap")) for part in parts
    )
    return bool(parts) and is_bag


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
