"""The text files of data sets and calibrations, however an editor saved them."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from trt_frontend.errors import FrontendError, RecordingError

# A ROS stamp holds its seconds in an int32.
_STAMP_LIMIT_NS = 2**31 * 10**9


def read_text(path: Path, error_type: type[FrontendError] = RecordingError) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise error_type(f"cannot read {path}: {error.strerror}") from error
    if "\0" in text:
        raise error_type(f"{path} is binary or UTF-16; save it as UTF-8 text")
    return text


class Line(NamedTuple):
    path: Path
    number: int
    text: str

    def error(self, expected: str) -> RecordingError:
        return RecordingError(
            f"{self.path}, line {self.number}: expected {expected}, found {self.text[:80]!r}; "
            "correct the line, or start it with # to skip it"
        )

    def stamp_ns(self, value: str, unit_ns: int) -> int:
        try:
            # A float would lose the last digits of a time since 1970.
            stamp_ns = Decimal(value) * unit_ns
            if 0 <= stamp_ns < _STAMP_LIMIT_NS:
                return round(stamp_ns)
        except ArithmeticError:
            pass
        raise self.error(f"a time in {'nanoseconds' if unit_ns == 1 else 'seconds'}")


def read_lines(path: Path) -> Iterator[Line]:
    """The lines that are neither blank nor a comment, without their trailing comments."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if text := re.sub(r"(^|\s)#.*", "", line).strip():
            yield Line(path, number, text)
