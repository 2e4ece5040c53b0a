"""LightGlue on TensorRT, against its twin on the CPU."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from support.models import lightglue_exports as forms
from support.quality import match_quality, oxford_pairs, pairs_of

from trt_frontend import Frontend, LightGlueMatcher, Regions, XFeatExtractor
from trt_frontend.cli.main import main
from trt_frontend.doctor.models import run_model
from trt_frontend.features.lightglue.network import LightGlueNetwork
from trt_frontend.features.lightglue.parameters import LightGlueParameters
from trt_frontend.recordings.rendered import RenderedSequence

pytestmark = pytest.mark.tensorrt

CHECKPOINT, EXPORT = "xfeat-lighterglue.pt", "lighterglue_L3.onnx"


@pytest.fixture(scope="module")
def create(models):
    return partial(LightGlueMatcher, model=models / CHECKPOINT, device="cuda")


@pytest.fixture(scope="module")
def exact(create):
    return create(layers=2, precision="fp32")


@pytest.fixture(scope="module")
def twin(create):
    return create(layers=2, device="cpu")


@pytest.fixture(scope="module")
def features(models, euroc):
    """The second is 21 px to the right, and 13 px lower."""
    xfeat = XFeatExtractor(models / "xfeat.pt", 8192, "cpu", nms_radius=1, score_threshold=0.01)
    return xfeat.extract_batch([euroc[:448, :704], euroc[13:461, 21:725]])


def strongest(features, *counts):
    return [each.take(np.arange(count)) for each, count in zip(features, counts, strict=True)]


def assert_close(found, expected, share=0.995):
    ours, theirs = pairs_of(found), pairs_of(expected)
    assert len(ours & theirs) >= share * len(ours | theirs)
    assert (np.diff(found.first) > 0).all()
    assert len(set(found.second)) == len(found)
    assert (found.first.dtype, found.second.dtype) == (np.intp, np.intp)
    if ours == theirs:
        assert found.distances == pytest.approx(expected.distances, abs=1e-5)


@pytest.mark.parametrize(
    "counts",
    [(0, 5), (1, 1), (3, 700), (256, 255), (257, 64), (1000, 1000), (2048, 900)],
)
def test_any_counts_give_the_twins_matches(exact, twin, features, counts):
    pair = strongest(features, *counts)
    assert_close(found := exact.match(*pair), twin.match(*pair))
    assert len(found) >= min(counts) // 5


def test_more_keypoints_than_the_engine_is_for_get_a_larger_one(create, twin, features, caplog):
    matcher = create(layers=2, precision="fp32")
    for pair in strongest(features, 8192, 8192), strongest(features, 300, 2049):
        assert_close(matcher.match(*pair), twin.match(*pair))
    assert caplog.text.count("changes to an engine for 8192") == 1


def test_fp16_matches_on_oxford_as_the_publishers_code_does(create, models, data):
    xfeat = XFeatExtractor(models / "xfeat.pt", device="cuda")
    quality = match_quality(oxford_pairs(xfeat, data / "oxford-affine"), create())
    assert (np.divide(quality, (199, 0.62)) >= 0.97).all()


@pytest.mark.parametrize("options", [{}, {"layers": 2, "precision": "fp32"}])
def test_the_checkpoint_runs_as_one_padded_graph(models, options):
    network = LightGlueNetwork.open(LightGlueParameters(model=models / CHECKPOINT, **options))
    assert network.load_engine().is_verified
    assert network.is_rewritten


def test_arguments_and_min_score_act_as_on_the_cpu(create, features):
    both = [create(layers=2, precision="fp32", device=device) for device in ("cuda", "cpu")]
    first, second = strongest(features, 400, 300)
    windows = Regions.windows(first.keypoints - (21, 13), second.keypoints, 0.5)
    for score, arguments in (0.1, {"max_distance": 0.5}), (0.1, {"regions": windows}), (0.8, {}):
        for each in both:
            each.update(min_score=score)
        found, expected = (each.match(first, second, **arguments) for each in both)
        assert_close(found, expected)
        assert len(found)


@pytest.mark.parametrize(("dtype", "scale"), [("int8", 127), ("float16", 1), ("float64", 3)])
def test_it_takes_features_as_keyframes_and_messages_hold_them(exact, twin, features, dtype, scale):
    pair = [
        replace(each, descriptors=(each.descriptors * scale).astype(dtype, "F"), image_size=None)
        for each in strongest(features, 300, 400)
    ]
    assert_close(exact.match(*pair), twin.match(*pair))


def test_nan_and_earlier_pairs_are_harmless(exact, twin, features, live_gpu_bytes):
    first, second = strongest(features, 200, 200)
    first.keypoints[3], first.descriptors[7, 50], second.descriptors[0] = np.nan, np.inf, np.nan
    assert_close(found := exact.match(first, second), twin.match(first, second))
    held = live_gpu_bytes()
    assert len(exact.match(replace(first, keypoints=first.keypoints * np.nan), second)) == 0
    exact.match(*strongest(features, 250, 256))
    assert pairs_of(exact.match(first, second)) == pairs_of(found)
    assert live_gpu_bytes() == held


@pytest.mark.parametrize(
    "change", [forms.reordered, forms.takes_sizes, forms.fixed(256), forms.scales_by_extent]
)
def test_an_export_gives_its_twins_matches(create, models, features, tmp_path, change):
    path = forms.write_export(tmp_path / "glue.onnx", change, model=models / EXPORT)
    matcher, twin = create(model=path), create(model=path, device="cpu")
    for pair in (strongest(features, *counts) for counts in ((300, 200), (1200, 1100), (150, 240))):
        assert_close(matcher.match(*pair), twin.match(*pair), 0.9)


def test_build_engine_serves_an_offline_start_and_writes_a_file(
    create, models, twin, features, tmp_path
):
    words = ["build-engine", "--kind", "lightglue", "--model", str(models / CHECKPOINT)]
    words += "--layers", "2", "--precision", "fp32"
    path = str(tmp_path / "glue.engine")
    assert main(words) == main([*words, "-o", path]) == 0
    pair = strongest(features, 300, 200)
    for matcher in create(layers=2, precision="fp32", offline=True), create(model=path):
        assert_close(matcher.match(*pair), twin.match(*pair))


def test_doctor_runs_it(models):
    (finding,) = run_model("LightGlue", str(models / CHECKPOINT), "lightglue", "cuda")
    assert finding.status == "ok"


def test_the_frontend_closes_the_loop_with_xfeat_and_the_matcher(models):
    room, files = RenderedSequence(), {"model": models / "xfeat.pt"}
    files["matcher_model"] = models / CHECKPOINT
    with Frontend(room.rig, "xfeat", "cuda", loop_closure=True, **files) as frontend:
        assert frontend.extractor.device == frontend.loop_closer.matcher.device == "cuda"
        results = [frontend.process(shot) for shot in room]
    assert np.linalg.norm((results[-1].odometry.pose - room.pose(len(room) - 1))[:3, 3]) < 0.1
    closures = [each for result in results for each in result.closures]
    assert closures
    for each in closures:
        query, match = (room.pose(name.number) for name in (each.query, each.match))
        assert np.linalg.norm((query - match)[:3, 3]) < 1.5
