"""The GPU against the CPU. `make sanitize` runs these under compute-sanitizer."""

import cv2
import numpy as np
import pytest
from support.quality import assert_identical, noise

from trt_frontend import OrbExtractor
from trt_frontend.features.orb.pyramid import BORDER, plan_levels

pytestmark = pytest.mark.gpu


def compare(images, mask=None, **options):
    gpu, cpu = OrbExtractor(device="cuda", **options), OrbExtractor(device="cpu", **options)
    for image in images:
        found = gpu.extract(image, mask)
        assert_identical(found, cpu.extract(image, mask))
    return found


def test_sizes_from_one_pixel_up_and_back_through_the_graph_cache():
    sizes = [(1, 1), (38, 38), (39, 39), (40, 71), (70, 70), (641, 47), (45, 500), (39, 39)]
    assert len(compare([noise(*size) for size in [*sizes, (333, 251)]])) > 900


def test_corners_at_the_border_limit_of_every_level():
    image = cv2.resize(noise(150, 110), (301, 223))
    found = compare([image], max_keypoints=50000, fast_threshold=1)
    for octave, level in enumerate(plan_levels(301, 223, OrbExtractor(device="cpu").parameters)):
        points = np.rint(found.keypoints[found.octaves == octave] / level.scale)
        assert points.min(0).tolist() == [BORDER, BORDER]
        assert (points.max(0) + BORDER + 1).tolist() == [level.width, level.height]


def test_levels_with_no_corner():
    faint = np.zeros((300, 400), np.uint8)
    faint[150, 200] = 12
    assert set(compare([np.zeros_like(faint), faint]).octaves) <= {0, 1}


def test_a_dense_lattice_of_corners_with_tied_scores():
    lattice = np.zeros((240, 320), np.uint8)
    lattice[::4, ::2] = 255
    lattice[::4, ::4] = 254
    assert len(compare([lattice], levels=1)) == 1000


@pytest.mark.parametrize(
    "options",
    [
        {"max_keypoints": 1},
        {"max_keypoints": 7},
        {"max_keypoints": 8000},
        {"levels": 16, "scale_factor": 1.1},
        {"levels": 3, "scale_factor": 2},
        {"levels": 5, "scale_factor": 1.63},
        {"levels": 1},
        {"fast_threshold": 5, "min_fast_threshold": 60},
    ],
    ids=str,
)
def test_options(room, options):
    assert len(compare([noise(400, 300), room], **options))


@pytest.mark.parametrize("clip_limit", [0.5, 3, 40])
def test_clahe(room, clip_limit):
    images = [noise(5, 3), noise(64, 50), room[:477, :741] // 4, room]
    assert len(compare(images, clahe=True, clahe_clip_limit=clip_limit))


def test_colour_and_masks():
    images = [noise(321, 243, (3,)), noise(321, 243, (4,)), noise(642, 243)[::-1, ::2]]
    assert len(compare(images, cv2.resize(noise(20, 15), (321, 243)) > 128))


@pytest.mark.parametrize("options", [{}, {"max_keypoints": 5000}, {"max_keypoints": 7}], ids=str)
@pytest.mark.parametrize("left", [0, 400, 650, 720, 752])
def test_replacements_for_masked_corners(room, left, options):
    mask = np.zeros_like(room)
    mask[:, left:] = 1
    compare([room, room // 3, cv2.GaussianBlur(room, (0, 0), 2), noise(752, 480)], mask, **options)


def test_large_images(room):
    assert len(compare([noise(1920, 1080), cv2.resize(room, (3840, 2160))], max_keypoints=8000))


def test_real_images(data):
    patterns = "oxford-affine/*/img*", "euroc-v101-still/**/*.png", "coco-val32/**/*.jpg"
    paths = [path for pattern in patterns for path in sorted(data.glob(pattern))]
    assert len(compare(cv2.imread(str(path), cv2.IMREAD_ANYCOLOR) for path in paths))
