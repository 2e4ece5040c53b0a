"""The check of stereo matches, as commands and nodes apply it while they run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from trt_frontend.errors import CalibrationError
from trt_frontend.geometry.rig import Rig
from trt_frontend.geometry.stereo import StereoPair
from trt_frontend.recordings.calibration.checks.matches import Agreement, agreement
from trt_frontend.tracking.observation import Observation

_LEAST_OVERLAP = 0.3
_SAME_WAY = 0.9  # the cosine between two optical axes
_FAULTS_IN_A_ROW = 2
# In frames. A look takes some milliseconds, so each wait is longer than the last.
_FIRST_WAIT, _LONGEST_WAIT, _GROWTH = 30, 2000, 3


@dataclass
class _State:
    due: int = 0
    wait: int = _FIRST_WAIT
    faults: int = 0
    verdict: str = ""


class StereoWatch:
    """Looks at each stereo pair in its first frames, and then now and then; one pair a frame.

    Later looks matter, since cameras that are out of step agree for as long as they stand still.
    """

    def __init__(self) -> None:
        self._frame = 0
        self._states: dict[tuple[int, int], _State] = {}

    def problems(self, rig: Rig, views: Sequence[Observation | None]) -> list[str]:
        """Call with each frame. A problem comes back, in the same words, while it lasts."""
        self._frame += 1
        seen = {number: view for number, view in enumerate(views[: len(rig)]) if view}
        for numbers in combinations(seen, 2):
            state = self._states.setdefault(numbers, _State())
            if state.due <= self._frame:
                state.due = self._frame + state.wait
                if pair := _comparable(rig, *numbers):
                    name = "{} and {}".format(*(rig.names[each] for each in numbers))
                    found = agreement(pair, seen[numbers[0]], seen[numbers[1]], rig.uncertainty)
                    self._note(state, name, found)
                    break
        return [state.verdict for state in self._states.values() if state.verdict]

    def _note(self, state: _State, name: str, found: Agreement | None) -> None:
        state.wait = min(state.wait * _GROWTH, _LONGEST_WAIT)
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
