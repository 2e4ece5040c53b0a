"""What is made of many pairs' matches, before COLMAP gets them."""

import numpy as np
import pytest

from trt_frontend.geometry.poses import exp_rotation
from trt_frontend.recordings.sfm.distortion import is_distorted
from trt_frontend.recordings.sfm.three_views import confirmed
from trt_frontend.recordings.sfm.tracks import consistent
from trt_frontend.results import Matches

FOCAL_PX = 700


def matches(*rows):
    first, second, distances = np.reshape(rows, (-1, 3)).T
    return Matches(first.astype(np.intp), second.astype(np.intp), distances.astype(np.float32))


def test_the_worst_match_that_gives_a_track_one_image_twice_is_dropped():
    kept = consistent(
        {
            "ab": matches((0, 0, 0.1), (1, 1, 0.1), (2, 2, 0.9)),
            "bc": matches((0, 5, 0.2), (1, 6, 0.2), (2, 7, 0.2)),
            "ad": matches(),
            "ac": matches((0, 5, 0.3), (1, 8, 0.3), (2, 9, 0.3)),
        }
    )
    expected = {"ab": [1, 1, 0], "bc": [1, 1, 1], "ad": [], "ac": [1, 0, 1]}
    assert {pair: each.tolist() for pair, each in kept.items()} == expected


def seen(depths_m, step):
    """Three views of 200 points, and their matches. The middle one's pair is stored backwards."""
    random = np.random.default_rng(0)
    points = random.uniform((-6, -3, depths_m[0]), (6, 3, depths_m[1]), (200, 3))
    views = {name: points - np.multiply(step, n) for n, name in enumerate("abc")}
    noise = {name: random.normal(0, 0.3 / FOCAL_PX, (200, 2)) for name in views}
    views = {name: each[:, :2] / each[:, 2:] + noise[name] for name, each in views.items()}
    rows = np.arange(200, dtype=np.uint32)[:, None].repeat(2, axis=1)
    return views, {("a", "b"): rows, ("c", "b"): rows, ("a", "c"): rows[:-1]}


def kept_rows(views, pairs):
    found = confirmed(pairs, lambda name: (views[name], 1.5 / FOCAL_PX))
    return [each[:, 0].tolist() for each in found.values()]


def test_a_match_that_has_slid_along_its_epipolar_line_is_dropped():
    views, pairs = seen((8, 30), (0, 0, 1))
    slid = np.argsort(-np.hypot(*views["b"][:-1].T))[20:100:8]
    views["b"][slid] *= 1 + 5 / FOCAL_PX / np.hypot(*views["b"][slid].T)[:, None]
    views["a"][0] = np.nan  # as beyond a fisheye's 90 degrees
    right = np.setdiff1d(np.arange(200), slid).tolist()
    assert kept_rows(views, pairs) == [right, right, right[:-1]]


@pytest.mark.parametrize("k1", [0, -0.25])
def test_only_a_lens_that_bends_the_epipolar_lines_counts_as_distorted(k1):
    points = np.random.default_rng(0).uniform((-6, -4, 7), (6, 4, 12), (200, 3))
    both = np.array([points, points @ exp_rotation([0.2, 0, 0.3]) + (1, 0, 0)])
    rays = both[..., :2] / both[..., 2:]
    rays = rays[:, (np.abs(rays) < (0.9, 0.6)).all(axis=(0, 2))]
    pixels = 400 * rays * (1 + k1 * (rays**2).sum(axis=2, keepdims=True)) + (376, 240)
    assert is_distorted([pixels], (752, 480)) == bool(k1)
    assert is_distorted([pixels[:, :20]], (752, 480))


@pytest.mark.parametrize(("depths_m", "step"), [((9, 9), (0.5, 0, 0)), ((8, 30), (0, 0, 0))])
def test_a_flat_scene_or_a_camera_at_rest_keeps_its_matches(depths_m, step):
    assert min(map(len, kept_rows(*seen(depths_m, step)))) >= 190
