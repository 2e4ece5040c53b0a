"""The compiled loops against plain NumPy, at sizes that fill no whole block."""

import numpy as np
import pytest

from trt_frontend.places import kernels
from trt_frontend.places.retrieval.cells import nearest_cells
from trt_frontend.places.retrieval.inverted_lists import InvertedLists
from trt_frontend.places.retrieval.signatures import Signatures
from trt_frontend.places.retrieval.sketches import leads, sketch_of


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
        signatures.reserve(1 + slot)
        signatures.put(slot, frame, nearest_cells(frame, signatures.centres))
    changed = frames[13] ^ codes(400, 5) & codes(400, 6)  # in a quarter of the bits
    cells = nearest_cells(changed, signatures.centres, 3)
    assert [signatures.likeliest(changed, cells, count)[0] for count in (1, 20)] == [13, 13]


def test_an_outlines_filled_cells_count_by_their_squared_leads():
    ours, clear, *others = codes(7 * 32, 7).view(np.uint8).reshape(7, 4, 256)
    outlines = np.array([*others, ours, ~ours, 0 * ours])
    outlines[0, :, ::3] = 0
    counted, differing = (
        np.unpackbits(each, axis=-2).sum(-2, np.int64)
        for each in (clear, (outlines ^ ours) & clear)
    )
    is_filled = outlines.any(axis=1)
    lead = (counted - 2 * differing) * is_filled
    expected = (lead * abs(lead)).sum(axis=1) / np.sqrt(is_filled.sum(axis=1) + 1)
    found = kernels.signatures.outline_likeness(outlines, ours, clear)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_sketchs_nearest_keypoint_is_sought_in_the_querys_cells():
    random, held = np.random.default_rng(0), codes(1024, 8)
    asked = held[-41:] ^ codes(41, 9) & codes(41, 10)
    cells, asked_cells = random.integers(30, size=(1024, 1)), random.integers(31, size=(41, 3))
    layout, query = kernels.sketches, sketch_of(asked, asked_cells, np.zeros((41, 2)))
    seated = layout.seated(query, asked_cells.astype(np.int32), 31)
    sketch = sketch_of(held, cells, np.zeros((1024, 2)))
    (found,) = layout.nearest(sketch, np.array([0, 1024]), *seated)
    packed = np.minimum(distances(asked[:, :2], held[:, :2]), 63) << 10 | np.arange(1024)
    is_near = (asked_cells[..., None] == cells[:, 0]).any(axis=1)
    np.testing.assert_array_equal(found, np.where(is_near, packed, 0xFFFF).min(axis=1))


@pytest.mark.parametrize("revisit", ["faint", "turned"])
def test_a_sketch_stands_out_by_a_shared_shift_or_by_clear_matches(revisit):
    random, ours = np.random.default_rng(0), codes(300, 11)
    cells, pixels = random.integers(256, size=(300, 1), dtype=np.int32), random.random((21, 300, 2))
    look_alikes = [ours ^ codes(300, 20 + n) & codes(300, 50 + n) for n in range(20)]
    if revisit == "faint":
        pixels[13] = pixels[20] + (0.2, 0.05)
    else:
        look_alikes[13][:30], pixels[13] = ours[:30], 1 - pixels[20]
    frames = zip([*look_alikes, ours], 500 * pixels, strict=True)
    *sketches, query = (sketch_of(each, cells, at) for each, at in frames)
    found = leads(query, cells, sketches)
    assert found[13] > 2 * np.delete(found, 13).max()
