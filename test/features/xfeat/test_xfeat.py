from functools import partial

import cv2
import numpy as np
import pytest
from support.quality import assert_identical, match_quality, noise, oxford_pairs

from trt_frontend import Frontend, LightGlueMatcher, Matcher, XFeatExtractor
from trt_frontend.backend.trt.engine_cache import cached_plan
from trt_frontend.errors import ParameterError
from trt_frontend.features.xfeat.cuda import resize_taps
from trt_frontend.features.xfeat.layout import interpolation
from trt_frontend.features.xfeat.network import XFeatNetwork
from trt_frontend.features.xfeat.parameters import XFeatParameters
from trt_frontend.recordings.rendered import RenderedSequence

on_cpu = partial(XFeatExtractor, device="cpu")


@pytest.fixture(scope="module")
def xfeat(models):
    return on_cpu(models / "xfeat.pt")


@pytest.fixture(scope="module")
def image(euroc):
    return euroc[200:456, 300:620]


@pytest.mark.slow
def test_it_matches_on_oxford_as_the_publishers_code_does(xfeat, models, data):
    pairs = list(oxford_pairs(xfeat, data / "oxford-affine"))
    lighterglue = LightGlueMatcher(models / "xfeat-lighterglue.pt", "cpu")
    for matcher, reference in (None, (181, 0.37)), (lighterglue, (199, 0.62)):
        assert (np.divide(match_quality(pairs, matcher), reference) >= 0.97).all()


def test_keypoints_come_strongest_first_with_unit_descriptors(xfeat, image):
    found = xfeat.extract(image)
    assert found.descriptors.shape == (1000, 64)
    assert found.image_size == (320, 256)
    assert found.keypoints.dtype == found.scores.dtype == found.descriptors.dtype == np.float32
    assert (np.diff(found.scores) <= 0).all()
    assert np.linalg.norm(found.descriptors, axis=1) == pytest.approx(1, abs=1e-5)
    assert_identical(xfeat.extract(np.dstack([image] * 3)), found)


def test_a_shrunk_image_keeps_its_own_pixels(models, xfeat, image):
    large = cv2.resize(image, None, fx=3, fy=3, interpolation=cv2.INTER_NEAREST)
    found = on_cpu(models / "xfeat.pt", max_image_size=(320, 320)).extract(large)
    expected = xfeat.extract(image).keypoints * 3 + 1
    assert (found.keypoints == expected).all(axis=1).mean() > 0.99


def test_a_small_image_is_enlarged_on_request(models, xfeat, image):
    small = image[:96, :160]
    found = on_cpu(models / "xfeat.pt", 10000, min_image_side=320).extract(small)
    plain = xfeat.extract(small)
    assert len(found) > 2 * len(plain)
    assert np.ptp(found.keypoints, axis=0) == pytest.approx((159, 95), abs=2)
    assert set(np.unique(found.keypoints % 1)) == {0.25, 0.75}


@pytest.mark.parametrize("size", [(1, 1), (5, 300), (33, 31), (161, 119)])
def test_any_size_is_taken_and_a_flat_image_has_no_keypoints(xfeat, size):
    points = xfeat.extract(noise(*size)).keypoints
    assert ((points >= 0) & (points < size)).all()
    assert xfeat.extract(np.full(size[::-1], 77, np.uint8)).descriptors.shape == (0, 64)


def test_masked_keypoints_are_replaced_from_the_rest_of_the_image(models, image):
    mask = np.ones_like(image)
    mask[:, :160] = 0
    xfeat = on_cpu(models / "xfeat.pt", 300)
    assert xfeat.extract(image).keypoints[:, 0].min() < 100
    found = xfeat.extract(image, mask)
    assert len(found) == 300
    assert found.keypoints[:, 0].min() >= 160
    assert len(xfeat.extract(image, mask * 0)) == 0


def test_live_parameters_thin_the_keypoints(models, image):
    xfeat, counts = on_cpu(models / "xfeat.pt", 10000), []
    for change in {}, {"nms_radius": 6}, {"score_threshold": 0.5}:
        xfeat.update(**change)
        counts.append(len(xfeat.extract(image)))
    assert counts[0] > counts[1] > counts[2] > 0


@pytest.mark.parametrize(("dtype", "code"), [("float16", "f16"), ("int8", "i8")])
def test_descriptors_can_be_stored_smaller(models, xfeat, image, dtype, code):
    found = on_cpu(models / "xfeat.pt", descriptor_type=dtype).extract(image)
    assert found.descriptors.dtype == dtype
    assert found.descriptor_kind == xfeat.descriptor_kind.replace("f32", code)
    assert np.abs(found.float_descriptors() - xfeat.extract(image).descriptors).max() < 0.005


def test_the_matcher_of_either_device_takes_its_features(xfeat, image, device):
    first, second = xfeat.extract(image[:224, :288]), xfeat.extract(image[13:237, 21:309])
    matches = Matcher(device).match(first, second)
    shifts = first.keypoints[matches.first] - second.keypoints[matches.second]
    assert np.median(shifts, axis=0).tolist() == [21, 13]


def test_a_tracker_on_either_device_follows_it(xfeat, device):
    room = RenderedSequence()
    with Frontend(room.rig, xfeat, device) as frontend:
        poses = [frontend.process(room.shot(index)).odometry.pose for index in range(3)]
    assert np.linalg.norm((poses[2] - room.pose(2))[:3, 3]) < 0.01


def test_int8_is_refused():
    with pytest.raises(ParameterError, match="XFeat cannot be calibrated"):
        XFeatExtractor(precision="int8")


@pytest.mark.parametrize(
    ("size", "wanted"),
    [((75, 50), (64, 32)), ((700, 333), (96, 64)), ((20, 3), (96, 32)), ((1, 2), (32, 32))],
)
def test_the_gpus_resize_tables_give_what_opencv_gives(size, wanted):
    values, method = noise(*size).astype(np.float32), interpolation(size, wanted)
    expected = cv2.resize(values, wanted, interpolation=method)
    for length, result in zip(size, wanted, strict=True):
        first, weights = resize_taps(length, result, method)
        values = (values[:, first[:, None] + np.arange(weights.shape[1])] * weights).sum(axis=2).T
    assert values == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
@pytest.mark.usefixtures("can_build")
def test_tensorrt_builds_the_graph(models):
    parameters = XFeatParameters(model=models / "xfeat.pt")
    trunk, profile, _ = XFeatNetwork.open(parameters).rewrite()
    assert len(cached_plan(trunk, profile, parameters).content) > 1e6
