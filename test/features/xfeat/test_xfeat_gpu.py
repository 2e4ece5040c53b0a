"""XFeat on TensorRT, against its twin on the CPU."""

from functools import partial

import cv2
import numpy as np
import pytest
from support.models import xfeat_exports as forms
from support.quality import assert_identical, match_quality, noise, oxford_pairs

from trt_frontend import XFeatExtractor
from trt_frontend.bench.gpu_memory import PinnedImage
from trt_frontend.cli.main import main
from trt_frontend.doctor.models import inspect_model, run_model
from trt_frontend.features.comparison import shared_cosines

pytestmark = pytest.mark.tensorrt


@pytest.fixture(scope="module")
def create(models):
    return partial(XFeatExtractor, model=models / "xfeat.pt", device="cuda")


@pytest.fixture(scope="module")
def exact(create):
    return create(precision="fp32")


@pytest.fixture(scope="module")
def twin(create):
    return create(device="cpu")


def assert_close(found, expected, share=0.995, cosine=0.9999):
    assert (found.descriptor_kind, found.image_size) == (
        expected.descriptor_kind,
        expected.image_size,
    )
    assert (np.diff(found.scores) <= 0).all()
    assert len(found) == pytest.approx(len(expected), rel=1 - share, abs=1)
    if len(expected):
        cosines = shared_cosines(found, expected, within_px=0)
        assert len(cosines) >= share * len(expected) - 1
        assert cosines.min(initial=1) > cosine


def test_fp32_gives_the_twins_features(exact, twin, euroc):
    found, expected = exact.extract(euroc), twin.extract(euroc)
    assert_close(found, expected)
    assert found.scores == pytest.approx(expected.scores, abs=1e-3)
    assert np.linalg.norm(found.descriptors, axis=1) == pytest.approx(1, abs=1e-5)
    assert "verified against" in exact.backend


def test_fp16_matches_on_oxford_as_the_publishers_code_does(create, twin, euroc, data):
    half = create()
    assert_close(half.extract(euroc), twin.extract(euroc), 0.98, 0.999)
    quality = match_quality(oxford_pairs(half, data / "oxford-affine"))
    assert (np.divide(quality, (181, 0.37)) >= 0.97).all()


@pytest.mark.parametrize(
    "size", [(1, 1), (5, 300), (33, 31), (161, 119), (1241, 376), (2500, 1400)]
)
def test_any_size_is_taken_and_a_flat_image_has_no_keypoints(exact, twin, euroc, size):
    image = cv2.resize(euroc, size)
    assert_close(exact.extract(image), twin.extract(image), 0.99)
    assert exact.extract(np.full(size[::-1], 77, np.uint8)).descriptors.shape == (0, 64)


@pytest.mark.parametrize(
    "options",
    [
        {"min_image_side": 500},
        {"clahe": True},
        {"max_keypoints": 1},
        {"max_keypoints": 5000, "descriptor_type": "float16"},
        {"descriptor_type": "int8"},
    ],
)
def test_parameters_act_as_on_the_cpu(create, euroc, options):
    image = euroc[200:420, 300:620] // 8
    found, expected = (
        create(device=device, precision="fp32", **options).extract(image)
        for device in ("cuda", "cpu")
    )
    assert found.descriptors.dtype == expected.descriptors.dtype
    assert_close(found, expected, cosine=0.999)


def test_live_parameters_act_as_on_the_cpu(create, euroc):
    both = [create(max_keypoints=3000, device=each, precision="fp32") for each in ("cuda", "cpu")]
    for radius, threshold in (2, 0.5), (9, 0.05), (32, 0.02), (0, 0.0), (1, 1.0):
        for each in both:
            each.update(nms_radius=radius, score_threshold=threshold)
        assert_close(*(each.extract(euroc) for each in both))


def test_masked_keypoints_are_replaced_from_the_rest_of_the_image(exact, twin, euroc):
    mask = (noise(752, 480) > 30).astype(np.uint8)
    mask[:, :300] = 0
    found = exact.extract(euroc, mask)
    assert len(found) == 1000
    assert found.keypoints[:, 0].min() >= 300
    assert_close(found, twin.extract(euroc, mask))
    assert_identical(exact.extract(euroc, PinnedImage(mask)), found)
    assert len(exact.extract(euroc, mask * 0)) == 0


def test_every_way_in_gives_the_same_bytes_and_allocates_nothing(create, euroc, live_gpu_bytes):
    half, small = create(), euroc[:200, :333]
    expected, resident = half.extract_batch([euroc, small]), PinnedImage(euroc)
    images = [euroc, small, resident, resident.pinned, np.dstack([euroc] * 3), small]
    held = []
    for _ in range(3):
        for found, image in zip(half.extract_batch(images), images, strict=True):
            assert_identical(found, expected[image is small])
        held.append(live_gpu_bytes())
    assert held[1] == held[2]


@pytest.mark.parametrize(
    "changes",
    [
        (),
        (forms.channels_last,),
        (forms.grey_bytes,),
        (forms.unstandardised, forms.decodes),
        (forms.fixed(320, 320, batch=2),),
        # These keep their own graph.
        (forms.fixed(296, 200),),
        (forms.leaky, forms.grey_bytes),
        (forms.leaky, forms.hides_its_heads, forms.channels_last),
    ],
)
def test_an_export_gives_its_twins_features(create, models, euroc, tmp_path, changes):
    path = forms.write_export(models / "xfeat.onnx", tmp_path / "x.onnx", *changes)
    image = euroc[200:392, 300:556] // 8
    found, expected = (create(model=path, device=each).extract(image) for each in ("cuda", "cpu"))
    assert_close(found, expected, 0.95, 0.998)


def test_build_engine_serves_an_offline_start_and_writes_a_file(
    create, models, twin, euroc, tmp_path
):
    words = ["build-engine", "--model", str(models / "xfeat.pt")]
    path = str(tmp_path / "x.engine")
    assert main(words) == main([*words, "-o", path]) == 0
    for xfeat in create(offline=True), create(model=path):
        assert_close(xfeat.extract(euroc), twin.extract(euroc), 0.95, 0.999)
    assert [each.kind for each in inspect_model(path)] == ["xfeat"]


def test_doctor_compares_it_with_the_cpu(models):
    (finding,) = run_model("XFeat", str(models / "xfeat.pt"), "xfeat", "cuda")
    assert finding.status == "ok"
