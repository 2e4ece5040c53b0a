import copy
import pickle
from dataclasses import asdict, dataclass, replace

import pytest

from trt_frontend.later import later, later_fields


@later_fields("tracks")
@dataclass(frozen=True)
class Result:
    state: str
    tracks: list


def test_a_field_is_worked_out_once_and_only_if_read():
    calls = []
    result = Result("tracking", later(lambda count: calls.append(count) or [0] * count, 2))
    passed_on = Result(**vars(result))
    assert (result.state, calls) == ("tracking", [])
    assert result.tracks == [0, 0]
    assert passed_on.tracks is result.tracks
    assert calls == [2]


@pytest.mark.parametrize(
    "way", [copy.deepcopy, replace, lambda each: pickle.loads(pickle.dumps(each))]
)
def test_it_is_copied_and_compared_as_its_value(way):
    result = Result("tracking", later(lambda: [1]))
    assert way(result) == Result("tracking", [1])
    assert asdict(result) == {"state": "tracking", "tracks": [1]}
