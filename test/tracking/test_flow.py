import cv2
import numpy as np
import pytest
from support.quality import noise

from trt_frontend import Frame, OrbExtractor
from trt_frontend.tracking.flow.cpu import CpuFlow
from trt_frontend.tracking.flow.cuda import CudaFlow


@pytest.fixture
def flow(device):
    return CudaFlow() if device == "cuda" else CpuFlow()


@pytest.fixture(scope="module")
def corners(room):
    points = OrbExtractor(600, "cpu", levels=1).extract(room).keypoints
    return points[((points > 60) & (points < (690, 420))).all(axis=1)]


def follow(flow, first, second, points, likely=None, rough=None):
    guesses = (points if each is None else np.float32(each) for each in (likely, rough))
    return flow.follow(flow.pyramid(Frame(first)), flow.pyramid(Frame(second)), points, *guesses)


def shifted(image, x, y):
    return cv2.warpAffine(image, np.float32([[1, 0, x], [0, 1, y]]), image.shape[::-1])


@pytest.mark.parametrize(("gain", "bias"), [(1, 0), (0.7, 40)])
def test_a_shift_is_found_to_a_fraction_of_a_pixel_at_any_exposure(flow, room, corners, gain, bias):
    moved = cv2.convertScaleAbs(shifted(room, 11.25, -6.5), alpha=gain, beta=bias)
    errors = np.linalg.norm(follow(flow, room, moved, corners) - corners - (11.25, -6.5), axis=1)
    assert np.mean(errors < 0.25) > 0.9
    assert np.nanmedian(errors) < 0.1


def test_either_guess_can_be_the_right_one(flow, room, corners):
    moved, right, wrong = shifted(room, 50, 0), corners + np.float32([48, 1]), corners - 300
    for guesses in (right, wrong), (wrong, right):
        errors = np.abs(follow(flow, room, moved, corners, *guesses) - corners - (50, 0))
        assert np.mean(errors.max(axis=1) < 0.1) > 0.9


def test_what_is_not_there_is_lost(flow, room, corners):
    assert np.isnan(follow(flow, room, np.full_like(room, 90), corners)).all()
    assert np.isnan(follow(flow, room, noise(752, 480), corners)).mean() > 0.95


@pytest.mark.parametrize("size", [(1, 1), (3, 2), (13, 40), (97, 65)])
def test_points_and_guesses_anywhere_are_safe(flow, size):
    edges = [
        np.nan,
        -1e30,
        -8,
        -6.9,
        -0.5,
        0,
        2,
        7,
        *(side + n for side in size for n in (-9, -1, 5.9)),
    ]
    points = np.float32([(x, y) for x in edges for y in edges])
    image = cv2.blur(noise(*size), (3, 3))
    found = follow(flow, image, image, points, points[::-1].copy(), points)
    kept = found[np.isfinite(found[:, 0])]
    assert ((kept >= 2) & (kept <= np.array(size) - 3)).all()
    assert bool(len(kept)) == (min(size) > 4)
    assert follow(flow, image, image, points[:0]).shape == (0, 2)


@pytest.mark.gpu
def test_the_devices_agree(room):
    turn = cv2.getRotationMatrix2D((300, 200), 2, 1.03)
    colour, moved = cv2.cvtColor(room, cv2.COLOR_GRAY2BGR), cv2.warpAffine(room, turn, (701, 467))
    points = OrbExtractor(2000, "cpu").extract(room).keypoints
    ours, twins = (follow(each(), colour, moved, points) for each in (CudaFlow, CpuFlow))
    assert np.isfinite(twins).mean() > 0.7
    assert np.isclose(ours, twins, atol=0.03, equal_nan=True).mean() > 0.99
    np.testing.assert_array_equal(ours, follow(CudaFlow(), colour, moved, points))
