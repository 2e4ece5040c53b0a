from dataclasses import replace

import cv2
import numpy as np
import pytest

from trt_frontend import OrbExtractor
from trt_frontend.errors import DescriptorError, ParameterError
from trt_frontend.features.matching import Matcher, Regions

TYPES = ["uint8", "int8", "float16", "float32"]


@pytest.fixture
def matcher(device):
    return Matcher(device)


def related_sets(dtype, sizes, length=None, seed=0):
    """The second set holds noisy copies of the first, some of them twice."""
    rng = np.random.default_rng(seed)
    length = length or (32 if dtype == "uint8" else 256)
    first = rng.normal(size=(sizes[0], length * (8 if dtype == "uint8" else 1)))
    second = first[rng.integers(sizes[0], size=sizes[1])]
    second = second + rng.normal(size=second.shape) * rng.uniform(0, 2, (sizes[1], 1))
    if dtype == "uint8":
        return [np.packbits(each > 0, axis=1) for each in (first, second)]
    unit = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in (first, second)]
    return [(np.rint(each * 127) if dtype == "int8" else each).astype(dtype) for each in unit]


def by_opencv(first, second, ratio=1.0, mutual=True, max_distance=np.inf, allowed=None):
    search = cv2.BFMatcher(cv2.NORM_HAMMING if first.dtype == np.uint8 else cv2.NORM_L2)
    scale = 127 if first.dtype == np.int8 else 1
    if first.dtype != np.uint8:
        first, second = first.astype(np.float32), second.astype(np.float32)
    mask = np.ones((len(first), len(second)), np.uint8) if allowed is None else np.uint8(allowed)
    back = {each.queryIdx: each.trainIdx for each in search.match(second, first, mask.T.copy())}
    return {
        (best.queryIdx, best.trainIdx): best.distance / scale
        for best, *others in filter(None, search.knnMatch(first, second, 2, mask))
        if best.distance / scale <= max_distance
        and (ratio == 1 or not others or best.distance < np.float32(ratio * others[0].distance))
        and (not mutual or back[best.trainIdx] == best.queryIdx)
    }


def assert_same(matches, expected):
    assert list(zip(matches.first, matches.second, strict=True)) == list(expected)
    assert np.allclose(matches.distances, list(expected.values()), atol=1e-3)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("sizes", "length"), [((1, 1), None), ((65, 130), 7), ((300, 1), None), ((1100, 2100), None)]
)
def test_matches_are_opencvs(matcher, dtype, sizes, length):
    first, second = related_sets(dtype, sizes, length)
    near = 70 if dtype == "uint8" else 0.8
    for tests in {}, {"ratio": 0.75, "mutual": False, "max_distance": near}:
        assert_same(matcher.match(first, second, **tests), by_opencv(first, second, **tests))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_every_test_stays_within_windows_and_bands(matcher, dtype):
    first, second = related_sets(dtype, (200, 300))
    rng = np.random.default_rng(1)
    centres, positions = rng.uniform(0, 500, (200, 2)), rng.uniform(0, 500, (300, 2))
    centres[0] = positions[0] = np.nan
    widths = rng.uniform(10, 150, 200)
    gaps = np.abs(centres[:, None] - positions)
    normals = rng.normal(size=(200, 2))
    lines = np.column_stack([normals, -(normals * centres).sum(1)])
    offsets = np.abs(normals @ positions.T + lines[:, 2:]) / np.hypot(*normals.T)[:, None]
    for regions, allowed in (
        (
            Regions.windows(centres, positions, widths, 40),
            (gaps[..., 0] <= widths[:, None]) & (gaps[..., 1] <= 40),
        ),
        (Regions.bands(lines, positions, 15), offsets <= 15),
    ):
        expected = by_opencv(first, second, ratio=0.95, allowed=allowed)
        assert len(expected) > 20
        assert_same(matcher.match(first, second, ratio=0.95, regions=regions), expected)


def test_ties_go_to_the_first_row_and_fail_the_ratio_test(matcher):
    same = np.zeros((200, 32), np.uint8)
    assert_same(matcher.match(same, same), {(0, 0): 0})
    assert not matcher.match(same, same, ratio=0.9)


def test_nan_matches_nothing(matcher):
    values = np.eye(3)
    values[1] = np.nan
    assert_same(matcher.match(values, values, mutual=False), {(0, 0): 0, (2, 2): 0})


def test_held_strided_and_empty_sets(matcher):
    first, second = related_sets("float32", (100, 150))
    expected = by_opencv(first[::2], second)
    held = matcher.hold(np.asfortranarray(second))
    kept = matcher.match(first[::2], held)
    assert not matcher.match(first[:0], held)
    assert not matcher.match(first, matcher.hold(second[:0]))
    for _ in range(6):
        matcher.match(second, first)
    assert_same(kept, expected)


def test_an_extractors_own_arrays(matcher, device, room):
    with OrbExtractor(5000, device) as extractor:
        first, second = extractor.extract(room), extractor.extract(room[3:, 5:])
        assert_same(matcher.match(first, second), by_opencv(first.descriptors, second.descriptors))


def test_what_cannot_be_compared_is_refused(room):
    matcher, features = Matcher("cpu"), OrbExtractor(50, "cpu").extract(room)
    with pytest.raises(DescriptorError, match="kinds orb and other"):
        matcher.match(features, replace(features, descriptor_kind="other"))
    with pytest.raises(DescriptorError, match="orb and 16 x uint8"):
        matcher.match(features, features.descriptors[:, :16])
    with pytest.raises(DescriptorError, match="int64"):
        matcher.match([[1, 2]], [[1, 2]])
    with pytest.raises(ParameterError, match="ratio"):
        matcher.match(features, features, ratio=0)
    with pytest.raises(ParameterError, match="1 regions and 50 positions"):
        matcher.match(features, features, regions=Regions.windows([[0, 0]], features.keypoints, 5))
    with pytest.raises(ParameterError, match="half_height must be one number or 3, not 2"):
        Regions.windows([[0, 0]] * 3, features.keypoints, 5, [1, 2])
    with pytest.raises(ParameterError, match="half_width must be one number or 1, not 2"):
        Regions.bands([[0, 1, 0]], features.keypoints, [1, 2])
