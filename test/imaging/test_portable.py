import cv2
import numpy as np
import pytest
from support.quality import noise

from trt_frontend.features.orb.cpu import angle_degrees, cosine_and_sine
from trt_frontend.features.orb.plain import blur
from trt_frontend.imaging.grey import bgr_to_grey, clahe
from trt_frontend.imaging.portable import Portable
from trt_frontend.imaging.resize import resize


@pytest.mark.parametrize("size", [(39, 41), (64, 48), (321, 243), (752, 480)])
def test_opencv_where_it_is_chosen_equals_the_definition_beyond_the_probe(size):
    grey, (width, height) = noise(*size), size
    cases = [(bgr_to_grey, noise(*size, (4,))), (blur, grey), (clahe, grey // 3, 3.0)]
    cases += [(resize, grey, (round(width / by), round(height / by))) for by in (1.05, 1.2, 2)]
    for operation, *arguments in cases:
        np.testing.assert_array_equal(operation(*arguments), operation.definition(*arguments))


def test_a_fast_version_that_rounds_differently_is_not_used():
    halve = Portable(lambda image: image // 2, lambda image: image - image // 2, ((8, 8), ()))
    assert halve(np.array([[3]], np.uint8)) == 1


def test_angles_are_opencvs_and_their_sines_are_accurate():
    x, y = np.random.default_rng(0).integers(-99999, 99999, (2, 500)).astype(np.float32)
    x[:3], y[:3] = (0, 5, 0), (0, 0, -5)
    angles = angle_degrees(x, y)
    expected = [cv2.fastAtan2(float(up), float(across)) for across, up in zip(x, y, strict=True)]
    np.testing.assert_allclose(angles, expected, atol=1e-4)
    radians = (angles * np.float32(np.pi / 180)).astype(np.float64)
    np.testing.assert_allclose(
        cosine_and_sine(angles), (np.cos(radians), np.sin(radians)), atol=4e-8
    )
