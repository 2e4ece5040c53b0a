"""The checks of a recording, in order, on its first frames."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from trt_frontend.doctor.findings import Finding
from trt_frontend.doctor.recording import bag, calibration, timing
from trt_frontend.doctor.recording.survey import Survey
from trt_frontend.errors import FrontendError
from trt_frontend.recordings import Recording
from trt_frontend.recordings.bags.bag import Bag

DEFAULT_FRAMES = 300


def check_recording(open_recording: Callable[[], Recording], frames: int) -> Iterator[Finding]:
    """What the readers would warn of in a run comes last."""
    with _collected_warnings() as warnings:
        try:
            yield from _examine(open_recording(), frames)
        except FrontendError as error:
            yield Finding("FAIL", "recording", str(error))
    yield from (Finding("note", "warning", text) for text in dict.fromkeys(warnings))


def _examine(recording: Recording, frames: int) -> Iterator[Finding]:
    survey = Survey.of(recording, frames)
    text = f"{recording.name}: examining {len(survey.stamps)} of {len(recording)} frames"
    yield Finding("ok" if survey.stamps else "FAIL", "recording", text)
    source = recording
    while hasattr(source, "source"):
        source = source.source
    if isinstance(source, Bag):
        yield from bag.topics(source)
    if not survey.stamps:
        return
    yield from timing.cameras(survey)
    yield from timing.motion(recording, survey)
    yield from calibration.cameras(recording.rig, survey)
    yield from calibration.pairs(recording.rig, survey)
    yield from calibration.depth(recording, survey)
    if isinstance(source, Bag):
        yield from bag.transforms(source, recording.rig)
    yield from (Finding("gap", "unused", text) for text in recording.unused(recording.rig))
    yield calibration.scale(recording)


@contextmanager
def _collected_warnings() -> Iterator[list[str]]:
    texts: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            texts.append(record.getMessage())

    logger, handler = logging.getLogger("trt_frontend.recordings"), Collector(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield texts
    finally:
        logger.removeHandler(handler)
