"""The check of stereo matches, as commands and nodes apply it while they run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from trt_frontend.errors import CalibrationError
from trt_frontend.geometry.rig import Rig
from trt_frontend.geometry.stereo import StereoPair
from trt_frontend.odometry.tracker import TrackedFrame
from trt_frontend.recordings.calibration.checks.matches import (
    Agreement,
    agreement,
    are_on_their_lines,
)
from trt_frontend.tracking.observation import Observation

_LEAST_OVERLAP = 0.3
_SAME_WAY = 0.9  # the cosine between two optical axes
_FAULTS_IN_A_ROW = 2
# In frames. A look takes some milliseconds, so each wait is longer than the last.
_FIRST_WAIT, _LONGEST_WAIT, _GROWTH = 30, 2000, 3
_PATIENCE = 20


@dataclass
class _State:
    due: int = 0
    wait: int = _FIRST_WAIT
    faults: int = 0
    verdict: str = ""

    def put_off(self, frame: int) -> None:
        self.due, self.wait = frame + self.wait, min(self.wait * _GROWTH, _LONGEST_WAIT)


class StereoWatch:
    """Looks at each stereo pair in its first frames, and then now and then; one pair a frame.

    Later looks matter, since cameras that are out of step agree for as long as they stand still.
    They are mostly spared where the tracker's own stereo matches show that all is well.
    """

    def __init__(self) -> None:
        self._frame = 0
        self._states: dict[tuple[int, int], _State] = {}
        self._due, self._cameras = 0, 0
        self._verdicts: list[str] = []

    def problems(
        self, rig: Rig, views: Sequence[Observation | None], tracked: TrackedFrame | None = None
    ) -> list[str]:
        """Call with each frame. A problem comes back, in the same words, while it lasts."""
        self._frame += 1
        if self._frame >= self._due or len(views) > self._cameras:
            self._look(rig, views, tracked)
            self._cameras, states = len(views), self._states.values()
            self._due = min((each.due for each in states), default=self._frame + _LONGEST_WAIT)
            self._verdicts = [each.verdict for each in states if each.verdict]
        return self._verdicts

    def _look(
        self, rig: Rig, views: Sequence[Observation | None], tracked: TrackedFrame | None
    ) -> None:
        pairs = list(combinations(range(min(len(views), len(rig))), 2))
        states = [self._states.setdefault(each, _State()) for each in pairs]
        for numbers, state in zip(pairs, states, strict=True):
            first, second = views[numbers[0]], views[numbers[1]]
            if state.due > self._frame or not (first and second):
                continue
            if not (pair := _comparable(rig, *numbers)):
                state.due = self._frame + state.wait
                continue
            if (
                numbers == (0, 1)
                and tracked
                and tracked.odometry
                and state.due
                and not state.faults
            ):
                if not first.is_extracted and self._frame < state.due + _PATIENCE:
                    continue  # for a keyframe, which has stereo matches
                if are_on_their_lines(pair, tracked.tracks):
                    state.put_off(self._frame)
                    continue
            state.put_off(self._frame)
            name = "{} and {}".format(*(rig.names[each] for each in numbers))
            self._note(state, name, agreement(pair, first, second, rig.uncertainty))
            return

    def _note(self, state: _State, name: str, found: Agreement | None) -> None:
        if not found:
            return
        state.faults = state.faults + 1 if found.fault else 0
        if not found.fault:
            state.verdict = ""
        elif state.faults < _FAULTS_IN_A_ROW:
            state.due = self._frame + 1
        elif state.faults == _FAULTS_IN_A_ROW:
            state.verdict = f"{name}: {found.fault}"


def comparable_pairs(rig: Rig) -> Iterator[tuple[int, int, StereoPair]]:
    for first, second in combinations(range(len(rig)), 2):
        if pair := _comparable(rig, first, second):
            yield first, second, pair


def _comparable(rig: Rig, first: int, second: int) -> StereoPair | None:
    """Cameras that look different ways see a point too differently to match it blindly."""
    with suppress(CalibrationError):
        pair = rig.stereo_pair(first, second)
        if pair.first_from_second[2, 2] > _SAME_WAY and pair.overlap > _LEAST_OVERLAP:
            return pair
    return None
