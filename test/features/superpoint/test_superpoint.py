"""Everything around the network, on a model whose answers are known."""

import cv2
import numpy as np
import onnx
import pytest
from support.models.dot_model import QUICK, dots, write_dot_model
from support.quality import agreement, assert_identical, noise

from trt_frontend import SuperPointExtractor
from trt_frontend.errors import ModelError
from trt_frontend.features.superpoint.descriptors import Pca
from trt_frontend.features.superpoint.network import SuperPointNetwork
from trt_frontend.features.superpoint.parameters import SuperPointParameters

POINTS = [[20, 30], [101, 77], [155, 115], [4, 4]]
VALUES = [255, 245, 235, 225]


@pytest.fixture
def make(dot_model, network_device):
    def make(model=dot_model, **options):
        return SuperPointExtractor(model, **{"device": network_device} | QUICK | options)

    return make


@pytest.mark.parametrize(
    "layout",
    [
        {"scores": "logits"},
        {"scores": "softmax", "channels_last": True},
        {"scores": "probabilities"},
        {"scores": "heat"},
        {"scores": "logits", "half": True},
    ],
    ids=lambda layout: "-".join(map(str, layout.values())),
)
def test_every_layout_gives_the_same_keypoints(make, tmp_path, layout):
    image = dots((160, 120), POINTS, VALUES)
    found = make(write_dot_model(tmp_path / "m.onnx", size=(160, 120), **layout)).extract(image)
    assert found.keypoints.tolist() == POINTS
    assert found.scores[0] == pytest.approx(np.exp(16) / (np.exp(16) + np.exp(14) + 63), abs=2e-3)
    np.testing.assert_allclose(found.descriptors, make().extract(image).descriptors, atol=5e-3)


@pytest.mark.parametrize(("scores", "side"), [("logits", 520), ("logits", 512), ("heat", 512)])
def test_an_output_with_as_many_channels_as_rows_and_columns_keeps_its_order(
    tmp_path, scores, side
):
    first, last = (
        SuperPointExtractor(
            write_dot_model(tmp_path / "m.onnx", scores, channels_last=order, dimensions=64),
            device="cpu",
        ).extract(dots((side, side), POINTS, VALUES))
        for order in (False, True)
    )
    assert first.keypoints.tolist() == last.keypoints.tolist() == POINTS
    np.testing.assert_allclose(last.descriptors, first.descriptors, atol=1e-5)


@pytest.mark.parametrize(("batch", "scores", "last"), [(2, "logits", False), (3, "heat", True)])
def test_a_fixed_batch_gives_one_image_the_same_features(make, tmp_path, batch, scores, last):
    proto = onnx.load(write_dot_model(tmp_path / "m.onnx", scores, channels_last=last))
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    onnx.save(proto, tmp_path / "m.onnx")
    image = dots((160, 120), POINTS, VALUES)
    found = make(tmp_path / "m.onnx").extract(image)
    assert found.keypoints.tolist() == POINTS
    np.testing.assert_allclose(found.descriptors, make().extract(image).descriptors, atol=5e-3)


@pytest.mark.parametrize("scores", ["probabilities", "heat"])
def test_logits_without_their_last_channel_are_refused(tmp_path, scores):
    proto = onnx.load(write_dot_model(tmp_path / "m.onnx", scores))
    next(node for node in proto.graph.node if node.op_type == "Softmax").op_type = "LogSoftmax"
    onnx.save(proto, tmp_path / "m.onnx")
    with pytest.raises(ModelError, match="logits that lack their 65th channel"):
        SuperPointExtractor(tmp_path / "m.onnx", device="cpu")


def test_an_engine_for_a_dla_has_one_size(dot_model):
    parameters = SuperPointParameters(model=str(dot_model), dla_core=0, image_size=(320, 240))
    assert SuperPointNetwork.open(parameters).inputs.profile == {"x": ((1, 1, 240, 320),) * 3}


def test_another_layout_is_refused_with_the_shapes_found_and_accepted(dot_model, tmp_path):
    proto = onnx.load(dot_model)
    proto.graph.node[1].attribute[0].ints[:] = [4, 4]
    onnx.save(proto, tmp_path / "odd.onnx")
    with pytest.raises(ModelError, match=r"t1 1x65x29x39.*65x15x20 logits.*120x160 heat map"):
        SuperPointExtractor(tmp_path / "odd.onnx", device="cpu")


def test_outputs_that_cannot_be_told_apart_are_refused(tmp_path):
    model = write_dot_model(tmp_path / "m.onnx", scores="probabilities", dimensions=64)
    with pytest.raises(ModelError, match="told apart"):
        SuperPointExtractor(model, device="cpu")


def test_a_pca_file_in_an_unknown_home_is_a_missing_file(dot_model):
    with pytest.raises(ModelError, match=r"~no-user/pca.npz: No such file"):
        SuperPointExtractor(dot_model, device="cpu", pca="~no-user/pca.npz")


def test_an_engine_is_refused_on_the_cpu(tmp_path):
    (tmp_path / "m.engine").write_bytes(b"ftrt")
    with pytest.raises(ModelError, match="cannot run on the CPU"):
        SuperPointExtractor(tmp_path / "m.engine", device="cpu")


def test_any_size_gives_positions_in_its_own_pixels(make):
    extractor = make(border=0)
    for width, height in (1, 1), (9, 17), (161, 123), (960, 604), (720, 1280), (9, 17):
        point = [max(width - 2, 0), max(height - 2, 0)]
        assert extractor.extract(dots((width, height), [point])).keypoints.tolist() == [point]


def test_a_larger_image_than_the_limit_is_shrunk_and_mapped_back(make):
    image = np.zeros((1500, 5760), np.uint8)
    image[300:303, 4500:4503] = 255
    np.testing.assert_allclose(make().extract(image).keypoints, [[4501, 301]], atol=1e-3)


def test_a_black_image_gives_no_rows_with_the_shapes_kept(make):
    extractor = make()
    extractor.extract(dots((160, 120), POINTS))
    found = extractor.extract(np.zeros((120, 160), np.uint8))
    assert (found.keypoints.shape, found.descriptors.shape) == ((0, 2), (0, 32))


def test_the_budget_goes_to_the_strongest_on_the_mask(make):
    image, mask = dots((160, 120), POINTS, VALUES), dots((160, 120), POINTS[1:])
    assert make(max_keypoints=2).extract(image, mask).keypoints.tolist() == POINTS[1:3]


def test_masked_points_are_replaced_by_as_many_below_the_threshold(make):
    image, mask = dots((160, 120), POINTS, VALUES), dots((160, 120), POINTS[1:])
    extractor = make()
    scores = extractor.extract(image).scores
    extractor.update(score_threshold=float(scores[1:3].mean()))
    assert extractor.extract(image).keypoints.tolist() == POINTS[:2]
    assert_identical(extractor.extract(image, np.ones_like(image)), extractor.extract(image))
    assert extractor.extract(image, mask).keypoints.tolist() == POINTS[1:3]
    extractor.update(min_score_threshold=1)
    assert extractor.extract(image, mask).keypoints.tolist() == POINTS[1:2]


def test_threshold_radius_and_border_change_live(make):
    points = [[15, 20], [18, 20], [3, 50]]
    extractor, image = make(), dots((160, 120), points, [255, 225, 250])
    assert extractor.extract(image).keypoints.tolist() == [[15, 20]]
    extractor.update(nms_radius=2, border=3)
    assert extractor.extract(image).keypoints.tolist() == [[15, 20], [3, 50], [18, 20]]
    extractor.update(score_threshold=0.7)
    assert extractor.extract(image).keypoints.tolist() == [[15, 20], [3, 50]]


def test_a_point_hidden_only_by_a_suppressed_one_is_kept(make):
    image = dots((160, 120), [[12, 20], [16, 20], [20, 23]], [255, 235, 215])
    assert make().extract(image).keypoints.tolist() == [[12, 20], [20, 23]]


def test_equal_scores_still_keep_their_distance(make):
    found = make(max_keypoints=300).extract(np.full((240, 320), 255, np.uint8))
    distances = np.abs(found.keypoints[:, None] - found.keypoints[None]).max(axis=2)
    assert len(found) == 300
    assert np.sort(distances, axis=1)[:, 1].min() > 4


def test_subpixel_moves_towards_the_stronger_neighbour(make):
    image = dots((160, 120), [[20, 20], [21, 20], [20, 19]], [255, 254, 240])
    ((x, y),) = make(subpixel=True).extract(image).keypoints
    assert 20.4 < x <= 20.5
    assert 19.8 < y < 19.95


@pytest.mark.parametrize(
    ("name", "short", "error"), [("float16", "f16", 5e-4), ("int8", "i8", 4e-3)]
)
def test_descriptor_types(make, name, short, error):
    image = noise(160, 120)
    exact, small = make().extract(image), make(descriptor_type=name).extract(image)
    np.testing.assert_allclose(np.linalg.norm(exact.descriptors, axis=1), 1, atol=1e-5)
    assert small.descriptors.dtype == name
    assert small.descriptor_kind == exact.descriptor_kind.replace("f32", short)
    np.testing.assert_allclose(small.float_descriptors(), exact.descriptors, atol=error)


def test_pca_shortens_descriptors_and_renames_their_kind(make, tmp_path):
    plain, image = make(), noise(320, 240)
    full = plain.extract(image)
    pca = Pca.fit([full.descriptors], 10, plain.weights_id)
    pca.save(tmp_path / "pca.npz")
    short = make(pca=tmp_path / "pca.npz").extract(image)
    expected = (full.descriptors - pca.mean) @ pca.basis
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(short.descriptors, expected, atol=1e-4)
    assert short.descriptor_kind != full.descriptor_kind
    with pytest.raises(ModelError, match="fitted to other weights"):
        make(write_dot_model(tmp_path / "other.onnx", seed=1), pca=tmp_path / "pca.npz")


@pytest.mark.tensorrt
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"subpixel": True, "descriptor_sampling": "centered", "clahe": True},
        {"max_keypoints": 4096, "nms_radius": 0, "border": 0, "score_threshold": 0},
        {"nms_radius": 32},
    ],
    ids=str,
)
def test_the_gpu_agrees_with_the_cpu_and_with_itself(dot_model, options):
    gpu, cpu = (
        SuperPointExtractor(dot_model, device=d, **QUICK, **options) for d in ("cuda", "cpu")
    )
    large = cv2.resize(noise(700, 60), (2101, 180))
    for image in noise(333, 251), noise(200, 150, (3,)) | 128, large:
        found, expected = gpu.extract(image), cpu.extract(image)
        share, cosine = agreement(found, expected, within_px=0.02)
        assert len(found) == pytest.approx(len(expected), rel=0.01)
        assert share >= 0.99
        assert cosine >= 0.9999
        assert_identical(gpu.extract(image), found)
