"""Waiting for things, and watching our own child processes."""

import contextlib
import time
from pathlib import Path


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def _status(pid):
    """The process's state letter and its parent."""
    state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    return state, int(parent)


def builders_of(pid):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_child = _status(folder.name)[1] == pid
            if is_child and b"build_process" in (folder / "cmdline").read_bytes():
                found.append(int(folder.name))
    return found


def is_running(pid):
    try:
        return _status(pid)[0] != "Z"
    except OSError:
        return False
