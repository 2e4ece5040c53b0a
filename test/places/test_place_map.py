import numpy as np
import pytest
from support.places import Street, closures_of, pairs_of

from trt_frontend.places.closer import LoopCloser
from trt_frontend.places.matching.overlap import View
from trt_frontend.places.place_map import MEGABYTE, PlaceMap
from trt_frontend.places.retrieval import local_index as index


def test_memory_stays_bounded_and_the_start_is_still_found():
    street, closer = Street(length_m=100), LoopCloser("cpu", max_memory_mb=1)
    for frame in street.frames(range(100)):
        closer.add(frame, query=False)
        assert closer.map.nbytes <= MEGABYTE
    kept = [place.name.number for place in closer.map.trails[0].places]
    assert len(kept) + closer.map.evicted == 100
    assert len(kept) < 50
    assert kept[0] == 0
    assert max(np.diff(kept)) <= 6
    assert len(closer.map.index) == sum(len(p.keyframe) for p in closer.map.trails[0].places)
    found = pairs_of(closures_of(closer, street.frames(range(4), start=100)))
    assert len(found) == 4
    assert all(match in kept and abs(query - 100 - match) <= 3 for query, match in found)


def test_every_robot_keeps_its_part_of_a_full_map():
    closer = LoopCloser("cpu", max_memory_mb=1)
    for pair in zip(*(Street(n).frames(range(50), f"robot{n}") for n in range(2)), strict=True):
        closures_of(closer, pair, selected=True, query=False)
    first, second = (len(trail.places) for trail in closer.map.trails)
    assert closer.map.evicted > 40
    assert abs(first - second) <= 4


def test_a_bound_below_one_keyframe_keeps_nothing():
    places = PlaceMap(max_memory_mb=0.001)
    frames = Street().frames(range(3))
    trail = places.start_trail(frames[0].name)
    for frame in frames:
        places.add(trail, frame)
    (ranking,) = places.rankings(View(frames[0]))
    assert (len(places), places.nbytes, len(ranking.keys)) == (0, 0, 0)


@pytest.mark.parametrize("kind", ["orb", "superpoint_f32_0123abcd"])
@pytest.mark.parametrize("is_large", [False, True])
def test_keyframes_are_found_after_new_pivots_a_reload_and_on_a_small_budget(
    kind, is_large, monkeypatch, tmp_path
):
    monkeypatch.setattr(index, "_REDRAW_AT_ENTRIES", 5000)
    monkeypatch.setattr(index, "_LARGE_AT_ENTRIES", 8000 if is_large else np.inf)
    monkeypatch.setattr(index, "_ENTRIES_READ", 2000)
    street, closer = Street(kind=kind), LoopCloser("cpu")
    closures_of(closer, street.frames(range(50), "other"), query=False, selected=True)
    assert (closer.map.index.draws, len(closer.map.index) == 0) == (1, is_large)
    queries = street.frames([0, 17, 49])
    before = [closer.rank(each)[0].match.number for each in queries]
    closer.save(tmp_path / "map")
    closer.load(tmp_path / "map")
    assert before == [closer.rank(each)[0].match.number for each in queries] == [0, 17, 49]
    closer.map.remove(closer.map.trails[0].places[10:25])  # whose slots another street then takes
    other = Street(1, kind)
    closures_of(closer, other.frames(range(15), "third"), query=False, selected=True)
    found = [closer.rank(each)[0].match for each in (queries[2], *other.frames([7]))]
    assert [(each.robot, each.number) for each in found] == [("other", 49), ("third", 7)]


def test_a_large_index_takes_frames_with_few_keypoints_and_may_be_emptied(monkeypatch):
    monkeypatch.setattr(index, "_LARGE_AT_ENTRIES", 2000)
    frames, held = Street().frames(range(0, 60, 5)), index.LocalIndex()
    frames += [frames[0].take(slice(count)) for count in (0, 1)]
    for key, frame in enumerate(frames):
        held.add(key, frame.descriptors, frame.pixels)

    def found(frame):
        return held.search(View(frame).codes, frame.pixels)[0]

    assert found(frames[7])[0] == 7
    assert len(found(frames[-2])) == len(found(frames[-1])) == 14
    held.remove(range(14))
    assert not len(found(frames[7]))
