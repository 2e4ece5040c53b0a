"""The `--view` option."""

import argparse
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from trt_frontend.viewing.viewer import Viewer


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


def view_file(arguments: argparse.Namespace) -> Path | None:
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
    path = view_file(arguments)
    with Viewer(path) as viewer:
        yield viewer
    if path:
        print(f"Wrote {path}: open it with `rerun {path}`")


def _recording_file(text: str) -> Path:
    if not text.endswith(".rrd"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .rrd; put --view after INPUT")
    return Path(text)
