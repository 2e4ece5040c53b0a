"""What is compiled for the SIMD functions does what their Python bodies say."""

import numba
import numpy as np
import pytest

from trt_frontend.lanes import (
    aligned,
    clamped,
    load,
    pixel_squares,
    positive,
    quarters,
    root,
    store,
    total,
    whole,
)


def arithmetic(values, out):
    a, b = load(values, 1), load(values, 20)
    a += 2 * b - a * b
    store(out, 3, whole(clamped(a * 10.5 - 1, 7)))
    return (total(positive(b) / root(b * b + 1)), *quarters(b))


def squares(image, places, out):
    for n, each in enumerate(pixel_squares(image, load(places, 0), load(places, 16))):
        store(out, 16 * n, each)
    store(out, 64, load(image, 5))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic(dtype):
    values = np.random.default_rng(0).normal(size=40).astype(dtype)
    values[2:5] = np.nan, np.inf, -np.inf
    ours, expected = np.full((2, 24), -1, dtype)
    with np.errstate(invalid="ignore"):
        assert numba.njit(arithmetic)(values, ours) == pytest.approx(
            arithmetic(values, expected), abs=1e-5
        )
    assert np.array_equal(ours, expected)
    assert aligned(values[1:]).ctypes.data % load(values, 0).nbytes == 0


def test_pixels():
    random = np.random.default_rng(0)
    image = random.integers(0, 256, (9, 7), np.uint8)
    places = np.float32([random.integers(0, side - 1, 16) for side in image.shape])
    ours, expected = np.zeros((2, 80), np.float32)
    numba.njit(squares)(image, places, ours)
    squares(image, places, expected)
    assert np.array_equal(ours, expected)


def test_an_array_with_gaps_is_refused():
    with pytest.raises(numba.TypingError):
        numba.njit(arithmetic)(np.zeros(80)[::2], np.zeros(24))
