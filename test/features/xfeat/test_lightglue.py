from dataclasses import replace

import numpy as np
import pytest
from support.models import lightglue_exports as forms
from support.quality import pairs_of

from trt_frontend import LightGlueMatcher, OrbExtractor, Regions, XFeatExtractor
from trt_frontend.backend.trt.engine_cache import cached_plan
from trt_frontend.errors import DescriptorError, ModelError, ParameterError
from trt_frontend.features.lightglue.network import LightGlueNetwork
from trt_frontend.features.lightglue.parameters import LightGlueParameters

CHECKPOINT, EXPORT = "xfeat-lighterglue.pt", "lighterglue_L3.onnx"


@pytest.fixture(scope="module")
def matcher(models):
    return LightGlueMatcher(models / CHECKPOINT, "cpu", layers=3)


@pytest.fixture(scope="module")
def pair(models, euroc):
    """The second is 21 px to the right, and 13 px lower."""
    xfeat = XFeatExtractor(models / "xfeat.pt", 200, "cpu")
    return xfeat.extract(euroc[200:424, 300:588]), xfeat.extract(euroc[213:437, 321:609])


def test_its_matches_are_as_the_matchers(matcher, pair):
    first, second = pair
    matches = matcher.match(matcher.hold(first), second, ratio=0.8, mutual=True)
    shifts = first.keypoints[matches.first] - second.keypoints[matches.second]
    assert (np.abs(shifts - (21, 13)).max(axis=1) <= 3).sum() > 0.7 * len(matches) > 40
    assert (np.diff(matches.first) > 0).all()
    assert len(set(matches.second)) == len(matches)
    differences = first.descriptors[matches.first] - second.descriptors[matches.second]
    assert matches.distances == pytest.approx(np.linalg.norm(differences, axis=1), abs=1e-5)

    limit = np.sort(matches.distances)[9]
    assert len(matcher.match(*pair, max_distance=limit)) == 10
    windows = Regions.windows(first.keypoints - (21, 13), second.keypoints, 0.5)
    assert len(matcher.match(*pair, regions=windows)) == (shifts == (21, 13)).all(axis=1).sum()


def test_it_takes_features_as_keyframes_and_messages_hold_them(matcher, pair):
    stored = [
        replace(
            each,
            descriptors=np.rint(each.descriptors * 127).astype(np.int8),
            descriptor_kind=each.descriptor_kind.replace("f32", "i8"),
            image_size=None,
        )
        for each in pair
    ]
    expected = pairs_of(matcher.match(*pair))
    assert len(pairs_of(matcher.match(*stored)) & expected) > 0.9 * len(expected)


def test_positions_are_relative_to_the_image(matcher, pair):
    first, second = pair
    doubled = replace(second, keypoints=second.keypoints * 2, image_size=(576, 448))
    assert pairs_of(matcher.match(first, doubled)) == pairs_of(matcher.match(*pair))


def test_few_keypoints_and_nan_are_harmless(matcher, pair):
    first, second = pair
    assert len(matcher.match(first.take(np.arange(0)), second)) == 0
    assert len(matcher.match(first, second.take(np.arange(1)))) <= 1
    damaged = first.take(np.arange(200))
    damaged.keypoints[198], damaged.descriptors[199] = np.nan, np.inf
    expected = matcher.match(first.take(np.arange(198)), second)
    assert pairs_of(matcher.match(damaged, second)) == pairs_of(expected)


def test_min_score_is_live(models, matcher, pair):
    strict = LightGlueMatcher(models / EXPORT, "cpu")
    strict.update(min_score=0.8)
    assert set() < pairs_of(strict.match(*pair)) < pairs_of(matcher.match(*pair))


def changed(model, change, tmp_path):
    return LightGlueMatcher(forms.write_export(tmp_path / "glue.onnx", change, **model), "cpu")


@pytest.mark.parametrize("change", [forms.reordered, forms.takes_sizes])
def test_an_export_gives_the_checkpoints_matches(models, matcher, pair, tmp_path, change):
    first, second = pair[0], pair[1].take(np.arange(150))
    found = changed({"model": models / EXPORT}, change, tmp_path).match(first, second)
    assert pairs_of(found) == pairs_of(matcher.match(first, second))


def test_an_index_for_each_keypoint_is_read_unless_it_is_the_other_images(
    models, matcher, pair, tmp_path
):
    model = {"model": models / CHECKPOINT, "layers": 3}
    found = changed(model, forms.index_for_each_keypoint, tmp_path).match(*pair)
    assert pairs_of(found) >= pairs_of(matcher.match(*pair))  # this graph has no mutual test
    assert len(set(found.second)) == len(found)
    with pytest.raises(ModelError, match="does not answer as LightGlue does"):
        changed(model, lambda graph: forms.index_for_each_keypoint(graph, axis=1), tmp_path)


@pytest.mark.parametrize("count", [150, 256])
def test_a_fixed_count_takes_the_strongest_or_is_padded(models, matcher, pair, tmp_path, count):
    found = pairs_of(changed({"model": models / EXPORT}, forms.fixed(count), tmp_path).match(*pair))
    expected = pairs_of(matcher.match(*(each.take(np.arange(min(count, 200))) for each in pair)))
    assert len(found & expected) > 0.85 * len(found | expected)


@pytest.mark.parametrize(
    ("change", "can_be_padded"), [(forms.takes_sizes, True), (forms.scales_by_extent, False)]
)
def test_only_a_graph_that_ignores_padding_is_padded(models, tmp_path, change, can_be_padded):
    path = forms.write_export(tmp_path / "glue.onnx", change, model=models / EXPORT)
    assert bool(LightGlueNetwork.open(LightGlueParameters(model=path)).rewrite()) == can_be_padded


def test_features_that_it_cannot_match_are_refused(matcher, pair, room):
    first, second = pair
    for other, error, cause in (
        (OrbExtractor(device="cpu").extract(room), DescriptorError, "these are orb"),
        (replace(second, descriptor_kind="superpoint_f32_0"), DescriptorError, "xfeat extractor"),
        (replace(second, descriptor_kind="xfeat_f32_0"), DescriptorError, "cannot be compared"),
        (second.descriptors, DescriptorError, "needs Features"),
        (second.take(np.zeros(8193, int)), ParameterError, "up to 8192"),
        (replace(second, image_size=(0, 480)), ParameterError, "image_size"),
    ):
        with pytest.raises(error, match=cause):
            matcher.match(first, other)


@pytest.mark.parametrize(
    ("name", "options", "error", "cause"),
    [
        ("xfeat.pt", {}, ModelError, "no LighterGlue checkpoint"),
        ("xfeat.onnx", {}, ModelError, "LightGlue takes keypoints"),
        (CHECKPOINT, {"layers": 7}, ParameterError, "has only 6"),
        (EXPORT, {"layers": 2}, ParameterError, "for a checkpoint"),
        (CHECKPOINT, {"precision": "int8"}, ParameterError, "cannot be calibrated"),
    ],
)
def test_what_cannot_run_is_refused(models, name, options, error, cause):
    with pytest.raises(error, match=cause):
        LightGlueMatcher(models / name, **options)


def test_the_default_model_is_the_publishers_checkpoint(models, tmp_path, monkeypatch):
    monkeypatch.setenv("TRT_FRONTEND_WEIGHTS_URL", models.absolute().as_uri())
    monkeypatch.setenv("TRT_FRONTEND_CACHE", str(tmp_path))
    assert LightGlueMatcher(device="cpu").extractor == "xfeat"
    assert (tmp_path / "weights" / CHECKPOINT).exists()


@pytest.mark.slow
@pytest.mark.usefixtures("can_build")
def test_tensorrt_builds_the_graph(models):
    """The other layers have the same operators."""
    parameters = LightGlueParameters(model=models / CHECKPOINT, layers=1)
    padded, profile, _ = LightGlueNetwork.open(parameters).rewrite()
    assert len(cached_plan(padded, profile, parameters).content) > 4e5
