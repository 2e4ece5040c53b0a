import os

import pytest

from trt_frontend.places.retrieval.threads import in_parts


@pytest.mark.parametrize(
    ("count", "cores", "parts"), [(0, 8, 1), (19, 8, 1), (31, 8, 3), (1001, 2, 2), (1001, 64, 4)]
)
def test_each_item_is_taken_once_in_order(count, cores, parts, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    found = in_parts(count, lambda part: range(count)[part], least=10)
    assert len(found) == parts
    assert [item for part in found for item in part] == list(range(count))
