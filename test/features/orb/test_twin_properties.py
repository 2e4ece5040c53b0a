"""The GPU and the compiled loops against NumPy, on random images, parameters, masks and strides."""

import cv2
import numpy as np
import pytest
from support.arrays import restrided
from support.quality import assert_identical

from trt_frontend import OrbExtractor
from trt_frontend.features.orb import cpu, plain, quick


def random_options(random):
    return {
        "max_keypoints": int(np.exp(random.uniform(0, 9))),
        "levels": random.integers(1, 13),
        "scale_factor": random.uniform(1.05, 2),
        "fast_threshold": random.integers(1, 80),
        "min_fast_threshold": random.integers(1, 40),
        "clahe": random.random() < 0.3,
        "clahe_clip_limit": random.uniform(0.1, 20),
    }


def random_content(random, width, height, channels):
    """From noise to wide blocks, sharp or smooth, with few grey levels (ties) or all."""
    grain, greys = random.choice([1, 2, 5, 16]), random.choice([2, 5, 256])
    coarse = random.integers(0, greys, (height // grain + 1, width // grain + 1, *channels))
    coarse = (coarse * (random.choice([30, 255]) / (greys - 1))).astype(np.uint8)
    smoothness = (cv2.INTER_NEAREST, cv2.INTER_LINEAR)[random.integers(2)]
    return cv2.resize(coarse, (width, height), interpolation=smoothness)


@pytest.mark.parametrize("seed", range(12))
def test_any_view_on_any_device_gives_numpys_bytes_for_a_plain_copy(device, seed, monkeypatch):
    random = np.random.default_rng(seed)
    options = random_options(random)
    assert cpu.quickest_loops() is quick
    tested = OrbExtractor(device=device, **options)
    monkeypatch.setattr(cpu, "quickest_loops", lambda: plain)
    oracle = OrbExtractor(device="cpu", **options)
    counts = []
    while len(counts) < 8 or not any(counts):
        assert len(counts) < 50
        width, height = map(int, random.integers(1, 330, 2))
        image = random_content(random, width, height, [(), (), (3,), (4,)][random.integers(4)])
        mask = random_content(random, width, height, ()) if random.random() < 0.5 else None
        views = [None if each is None else restrided(each, random) for each in (image, mask)]
        expected = oracle.extract(image, mask)
        assert_identical(tested.extract(*views), expected)
        counts.append(len(expected))
