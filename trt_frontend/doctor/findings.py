"""What checks find."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["ok", "note", "gap", "FAIL"]
"""A gap is something missing, which the rest works without. FAIL is something that is broken."""


@dataclass(frozen=True)
class Finding:
    status: Status
    subject: str
    text: str
    fix: str = ""


@dataclass(frozen=True)
class Check:
    """`subject` and `fix` are for the finding that is made if `run` raises, crashes or hangs."""

    subject: str
    run: Callable[..., Iterable[Finding]]
    arguments: tuple[Any, ...] = ()
    fix: str = ""


def judged(passed: bool, subject: str, text: str, fix: str = "") -> Finding:
    return Finding("ok", subject, text) if passed else Finding("FAIL", subject, text, fix)
