from pathlib import Path

import numpy as np
import pytest

from trt_frontend.errors import ParameterError
from trt_frontend.features.superpoint.parameters import SuperPointParameters


@pytest.mark.parametrize(
    ("name", "given", "stored"),
    [
        ("score_threshold", 1, 1.0),
        ("max_keypoints", 500.0, 500),
        ("max_keypoints", np.int64(500), 500),
        ("model", Path("a.onnx"), "a.onnx"),
        ("image_size", [640, 480], (640, 480)),
        ("plugin_libraries", [""], ()),
    ],
)
def test_values_take_the_parameters_own_type(name, given, stored):
    value = getattr(SuperPointParameters.create({name: given}), name)
    assert (value, type(value)) == (stored, type(stored))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("max_keypoints", 0, "an integer from 1 to 50000, not 0"),
        ("max_keypoints", 2.5, "an integer"),
        ("max_keypoints", True, "an integer"),
        ("score_threshold", float("nan"), "a number from 0 to 1"),
        ("score_threshold", "0.1", "a number"),
        ("device", "gpu", "one of auto, cuda, cpu"),
        ("subpixel", 1, "true or false"),
        ("image_size", [640], r"\[width, height\]"),
        ("plugin_libraries", "a.so", "a list of strings"),
        ("max_keypionts", 5, "did you mean 'max_keypoints'"),
    ],
)
def test_a_bad_value_is_refused_with_what_is_accepted(name, value, message):
    with pytest.raises(ParameterError, match=message):
        SuperPointParameters.create({name: value})
