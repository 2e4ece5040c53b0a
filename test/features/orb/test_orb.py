import cv2
import numpy as np
import pytest
from support.models.dot_model import dots
from support.quality import assert_identical, covered_cells, noise, oxford_matches

from trt_frontend import OrbExtractor
from trt_frontend.features.orb.parameters import OrbParameters
from trt_frontend.features.orb.pyramid import plan_levels


def positions(features):
    return sorted(map(tuple, features.keypoints.tolist()))


def test_quotas_and_sizes_are_orb_slams():
    levels = plan_levels(752, 480, OrbParameters())
    assert [level.quota for level in levels] == [217, 181, 151, 126, 105, 87, 73, 60]
    assert [level.keypoint_size for level in levels] == [31, 37, 44, 53, 64, 77, 92, 111]
    assert (levels[-1].width, levels[-1].height) == (210, 134)


def test_corners_are_found_up_to_the_border_limit_and_no_further(device):
    inside = [(19, 19), (19, 80), (130, 19), (130, 80)]
    outside = [(18, 50), (131, 50), (70, 18), (70, 81)]
    found = OrbExtractor(device=device, levels=1).extract(dots((150, 100), inside + outside))
    assert positions(found) == inside


@pytest.mark.parametrize(("direction", "angle"), [((9, 0), 0), ((0, 9), 90), ((-7, -7), 225)])
def test_the_angle_points_at_the_bright_side(device, direction, angle):
    image = dots((100, 100), [(50, 50), np.add((50, 50), direction)], [255, 100])
    found = OrbExtractor(1, device, levels=1).extract(image)
    assert positions(found) == [(50, 50)]
    assert found.angles[0] == pytest.approx(angle, abs=0.05)


def test_the_low_threshold_serves_only_tiles_without_a_strong_corner(device):
    image = dots((150, 100), [(25, 25), (40, 40), (100, 70)], [255, 12, 12])
    orb = OrbExtractor(device=device, levels=1)
    assert positions(orb.extract(image)) == [(25, 25), (100, 70)]
    orb.update(min_fast_threshold=15)
    assert positions(orb.extract(image)) == [(25, 25)]
    orb.update(fast_threshold=10)
    assert positions(orb.extract(image)) == [(25, 25), (40, 40), (100, 70)]


@pytest.mark.parametrize("shape", [(480, 752), (1, 1), (38, 500), (39, 39)])
def test_a_blank_image_gives_no_rows_with_the_shapes_kept(device, room, shape):
    orb = OrbExtractor(device=device)
    orb.extract(room)
    found = orb.extract(np.zeros(shape, np.uint8))
    assert (found.keypoints.shape, found.descriptors.shape) == ((0, 2), (0, 32))
    assert (found.keypoints.dtype, found.descriptors.dtype) == (np.float32, np.uint8)
    assert found.angles.shape == found.sizes.shape == found.octaves.shape == (0,)


def test_in_noise_the_budget_holds_and_the_strongest_are_kept(device):
    image = noise(640, 480) // 2
    planted = [(x, y) for x in range(60, 600, 100) for y in range(60, 440, 100)]
    for x, y in planted:
        image[y - 3 : y + 4, x - 3 : x + 4] = 0
        image[y, x] = 255
    found = OrbExtractor(device=device, levels=4).extract(image)
    assert len(found) == 1000
    assert set(planted) <= set(positions(found))


def test_a_mask_moves_the_budget_to_its_non_zero_pixels(device):
    mask = np.zeros((480, 752), bool)
    mask[:, 400:] = True
    found = OrbExtractor(device=device).extract(noise(752, 480), mask)
    assert len(found) > 950
    assert found.keypoints[:, 0].min() >= 400


@pytest.mark.parametrize("left", [0, 500, 640])
def test_masked_corners_are_replaced_from_other_levels_and_by_weak_ones(device, room, left):
    image = cv2.GaussianBlur(room, (0, 0), 2)
    image[:, 640:] = cv2.resize(noise(56, 240), (112, 480)) // 6
    mask = np.zeros(image.shape, bool)
    mask[:, left:] = True
    orb = OrbExtractor(device=device)
    found = orb.extract(image, mask)
    assert len(found) == len(orb.extract(image)) == 1000
    assert found.keypoints[:, 0].min() >= left
    assert (
        len(
            {(*point, octave) for point, octave in zip(found.keypoints, found.octaves, strict=True)}
        )
        == 1000
    )


def test_a_mask_adds_no_more_corners_than_it_took(device):
    strong, weak = [(30, 30), (121, 93)], [(40, 40), (44, 30), (30, 44)]
    image = (
        dots((200, 200), strong) + dots((200, 200), weak[:1], 15) + dots((200, 200), weak[1:], 12)
    )
    orb, mask = OrbExtractor(device=device, levels=1), dots((200, 200), strong[1:]) == 0
    assert sorted(positions(orb.extract(image))) == strong
    assert sorted(positions(orb.extract(image, mask))) == [strong[0], weak[0]]


def test_a_mask_can_leave_one_corner(device):
    image = dots((200, 200), [(50, 50), (121, 93)])
    found = OrbExtractor(device=device).extract(image, dots((200, 200), [(121, 93)], 1))
    assert positions(found) == [(121, 93)]


def test_4096_keypoints_cover_a_whole_odd_sized_image(device):
    image = cv2.resize(noise(240, 151), (960, 604))
    found = OrbExtractor(4096, device).extract(image)
    assert len(found) == 4096
    assert covered_cells(found.keypoints, image.shape) == 160


def test_descriptors_survive_a_quarter_turn(device, room):
    orb = OrbExtractor(device=device, levels=1)
    upright, turned = orb.extract(room), orb.extract(np.rot90(room))
    rows = {(751 - y, x): row for row, (x, y) in enumerate(turned.keypoints.tolist())}
    pairs = [(row, rows[x, y]) for row, (x, y) in enumerate(upright.keypoints) if (x, y) in rows]
    a, b = np.array(pairs).T
    assert len(a) > 400
    assert np.unpackbits(upright.descriptors[a] ^ turned.descriptors[b]).mean() < 0.001


def test_every_run_gives_the_same_bytes(device):
    orb, image = OrbExtractor(device=device), noise(320, 240)
    first = orb.extract(image)
    for _ in range(100 if device == "cuda" else 5):  # only threads can race
        assert_identical(orb.extract(image), first)


def test_coverage_on_euroc(device, euroc):
    assert covered_cells(OrbExtractor(device=device).extract(euroc).keypoints, euroc.shape) >= 135


def test_matches_on_oxford(device, data):
    assert oxford_matches(OrbExtractor(device=device), data / "oxford-affine") >= 191
