"""The cache folder, and writes that never leave half a file."""

import contextlib
import hashlib
import logging
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from trt_frontend.errors import OutputError

_DIGEST_BYTES = 32

_log = logging.getLogger(__name__)


def cache_folder(name: str) -> Path:
    """Return one part of the cache, which may not exist yet."""
    if root := os.environ.get("TRT_FRONTEND_CACHE"):
        return user_path(root) / name
    # Unlike `Path.home`, this does not raise for a container's user who has no home.
    default = os.path.expanduser("~/.cache")  # noqa: PTH111
    root = os.environ.get("XDG_CACHE_HOME") or ("/nonexistent" if default[0] == "~" else default)
    return Path(root) / "trt_frontend" / name


@contextlib.contextmanager
def scratch_folder(nbytes: int) -> Iterator[Path]:
    """A temporary folder with room for `nbytes`: in memory, if the disk is full or read-only."""
    for parent in None, "/dev/shm":
        with contextlib.ExitStack() as stack:
            try:
                name = stack.enter_context(
                    tempfile.TemporaryDirectory(None, "trt_frontend-", parent)
                )
            except OSError:
                continue
            if shutil.disk_usage(name).free >= nbytes:
                yield Path(name)
                return
    raise OutputError(
        f"no temporary folder has {nbytes / 1e6:.1f} MB free: make room, or set TMPDIR"
    )


def write_atomically(path: Path, content: bytes) -> None:
    with open_atomically(path) as file:
        file.write(content)


@contextlib.contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Replace `path` so that readers, and a crash, see either the old file or the new one."""
    partial = path.parent / f".{path.name}.{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_cached(path: Path, content: bytes) -> None:
    """Store `content` behind its checksum. A cache that cannot be written only costs time."""
    try:
        write_atomically(path, hashlib.sha256(content).digest() + content)
    except OutputError as error:
        _log.warning("%s; set TRT_FRONTEND_CACHE to a writable folder to start faster", error)


def read_cached(path: Path) -> bytes | None:
    """Return what `write_cached` stored, or None if the file is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == digest else None


def user_path(name: str | os.PathLike[str]) -> Path:
    """Expand `~`. Unlike `Path.expanduser`, this leaves an unknown `~name` to fail as a path."""
    return Path(os.path.expanduser(name))  # noqa: PTH111
