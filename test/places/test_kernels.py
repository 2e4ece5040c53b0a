"""The compiled loops against plain NumPy, at sizes that fill no whole block."""

import numpy as np
import pytest

from trt_frontend.places import kernels
from trt_frontend.places.retrieval.cells import nearest_cells
from trt_frontend.places.retrieval.inverted_lists import InvertedLists
from trt_frontend.places.retrieval.signatures import Signatures


def codes(count, seed):
    return np.random.default_rng(seed).integers(0, 256, (count, 32), np.uint8).view(np.int64)


def distances(first, second):
    return np.unpackbits((first[:, None] ^ second).view(np.uint8), axis=2).sum(2, np.int64)


@pytest.mark.parametrize(("ours", "theirs"), [(1, 1), (8, 16), (21, 5), (67, 103), (130, 5000)])
def test_shortlists_hold_the_nearest_from_each_offset(ours, theirs):
    first, second = codes(ours, 0), codes(theirs, 1)
    packed = distances(first, second) << 16 | np.arange(theirs)
    expected = [packed[:, lane::16].min(axis=1) for lane in range(min(theirs, 16))]
    np.testing.assert_array_equal(kernels.matching.shortlists(first, second), expected)
    assert np.array_equal(nearest_cells(first, second.view(np.uint8))[:, 0], packed.argmin(axis=1))


def test_a_code_with_every_bit_changed_is_far():
    first = codes(3, 0)
    assert (kernels.matching.shortlists(first, ~first).diagonal() >> 16 >= 255).all()


@pytest.mark.parametrize("neighbours", [3, 40, 1000])
def test_the_nearest_entries_vote_once_for_a_keyframe(neighbours):
    random, lists = np.random.default_rng(0), InvertedLists(5)
    held, cells = codes(9 * 43, 2), random.integers(4, size=9 * 43).astype(np.uint16)
    for key in range(9):
        lists.add(key, held[key::9].copy(), cells[key::9].copy())
    queries, probed = codes(3, 3), np.array([[0, 2, 3], [-1, 1, 4], [4, -1, -1]], np.int32)
    expected = np.zeros(9)
    for row, wanted in zip(distances(queries, held)[:2], probed, strict=False):
        is_read = np.isin(cells, wanted)
        limit = np.sort(row[is_read])[: neighbours + 1][-1]
        expected += ((limit - row) * is_read).clip(0).reshape(-1, 9).max(axis=0) ** 1.5
    np.testing.assert_allclose(lists.votes(queries, probed, neighbours, 9), expected)


def test_a_signature_knows_a_keyframe_whose_every_code_has_changed():
    frames = codes(20 * 400, 4).reshape(20, 400, 4)
    signatures = Signatures(frames.reshape(-1, 4))
    for slot, frame in enumerate(frames):
        signatures.put(slot, frame, 1 + slot)
    quarter_of_the_bits = codes(400, 5) & codes(400, 6)
    assert signatures.likeness(frames[13] ^ quarter_of_the_bits, np.arange(20)).argmax() == 13
