"""The `--output` and `--view` options, and the checks on what a command will write."""

import argparse
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from trt_frontend.errors import OutputError
from trt_frontend.recordings.files import IMAGE_SUFFIXES
from trt_frontend.storage import user_path
from trt_frontend.viewing import Viewer

_RECORDINGS = "input", "against", "truth"
_OUTPUTS = "output", "save_map", "json", "plot", "colmap", "save_pairs"
_FILES = (
    "calibration", "right_calibration", "model", "detector", "detector_model", "global_model",
    "pca", "labels", "load_map", "poses", "imu_calibration", "pairs", "matcher_model",
    "xfeat_model", "params_file",
)  # fmt: skip
# In a recording's folder, a new one of these would become part of it.
_CONTENT_SUFFIXES = *IMAGE_SUFFIXES, ".bag", ".db3", ".mcap", ".zstd", ".yaml"
_INDEXES = "data.csv", "times.txt", "timestamps.txt", "rgb.txt", "depth.txt", "groundtruth.txt"


def add_output(parser: argparse.ArgumentParser, description: str = "The file to write.") -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, help=description)


def add_view(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--view",
        nargs="?",
        const=True,
        type=_recording_file,
        metavar="FILE.rrd",
        help="Show the results in Rerun, or save them for it. With no screen and no FILE, they "
        "are saved beside the output.",
    )


def _view_file(arguments: argparse.Namespace) -> Path | None:
    """Where `--view` will write, if anywhere."""
    if arguments.view is not True:
        return Path(arguments.view) if arguments.view else None
    if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        return None
    output = Path(arguments.output)
    return output.parent / f"{output.stem}.rrd"  # `with_suffix` raises for a folder such as `.`


@contextlib.contextmanager
def given_viewer(arguments: argparse.Namespace) -> Iterator[Viewer | None]:
    """None without `--view`. Enter it before any work, since it fails if Rerun is missing."""
    if not arguments.view:
        yield None
        return
    path = _view_file(arguments)
    with Viewer(path) as viewer:
        yield viewer
    if path:
        print(f"Wrote {path}: open it with `rerun {path}`")


def _recording_file(text: str) -> Path:
    if not text.endswith(".rrd"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .rrd; put --view after INPUT")
    return Path(text)


def check_outputs(arguments: argparse.Namespace) -> None:
    """Refuse, before any work, outputs that cannot be written or that would destroy an input."""
    given = {name: value for name, value in vars(arguments).items() if value}
    outputs = {name: path for name, path in given.items() if name in _OUTPUTS}
    if "view" in given and (file := _view_file(arguments)):
        outputs["view"] = file
    taken = {name: _real(given[name]) for name in (*_RECORDINGS, *_FILES) if name in given}
    taken |= {f"mask {file}": _real(file) for file in given.get("mask", ())}
    for name, path in outputs.items():
        for other, place in taken.items():
            updates_map = (name, other) == ("save_map", "load_map")
            if not updates_map and _spoils(_real(path), place, other in _RECORDINGS):
                is_positional = other in ("input", "poses")
                role = other.upper() if is_positional else "--" + other.split()[0].replace("_", "-")
                raise OutputError(f"writing {path} would overwrite or alter {role}: name another")
        _require_writable(path)
        taken[name] = _real(path)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(user_path(path)))


def _spoils(output: Path, place: Path, is_recording: bool) -> bool:
    if is_recording and place in output.parents:
        is_index = output.name in _INDEXES or output.match("calib*.txt")
        return is_index or output.suffix.lower() in _CONTENT_SUFFIXES
    return output == place


def _require_writable(path: Path) -> None:
    try:
        if path.exists() and not path.is_file():
            what = "a folder that exists already" if path.is_dir() else "not a plain file"
            raise OutputError(f"cannot write {path}: it is {what}; name another")
        folder = next(each for each in path.absolute().parents if each.exists())
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise OutputError(f"cannot write {path}: {folder} is not a writable folder; name another")
