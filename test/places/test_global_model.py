import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import safetensors.numpy
from support.local_hub import local_hub
from support.places import Street, closures_of, write_global_model

from trt_frontend.errors import DescriptorError, ModelError
from trt_frontend.odometry.keyframe import GlobalDescriptor
from trt_frontend.places.closer import LoopCloser
from trt_frontend.places.global_model import GlobalModel

ORANGE = np.full((100, 150, 3), (20, 120, 240), np.uint8)


@pytest.mark.parametrize(
    ("shape", "values", "rgb"),
    [
        ((1, 3, 32, 48), "unit", (240, 120, 20)),
        ((2, 3, 32, 48), "unit", (240, 120, 20)),
        (("batch", "height", "width", 3), "imagenet", (1.992, 0.0651, -1.456)),
    ],
)
def test_the_model_gets_rgb_and_gives_a_unit_vector(shape, values, rgb, tmp_path, network_device):
    path = write_global_model(tmp_path / "model.onnx", shape)
    options = {"global_input": values, "global_size": (48, 32), "optimization_level": 0}
    with GlobalModel(path, network_device, **options) as model:
        expected = np.repeat(rgb, 24) / np.linalg.norm(np.repeat(rgb, 24))
        first, grey = model.describe(ORANGE), model.describe(ORANGE[..., 0])
        np.testing.assert_allclose(first.vector, expected, atol=2e-3)
        assert np.abs(grey.vector - expected).max() > 0.05
        assert (model.device, first.kind) == (network_device, model.kind)


def test_other_models_are_refused_with_their_shapes(tmp_path):
    with pytest.raises(ModelError, match="exactly one vector; it gives vector 1x3x4x6"):
        GlobalModel(write_global_model(tmp_path / "dense.onnx", flatten=False), "cpu")
    with pytest.raises(ModelError, match=r"must take one image.*1x5x32x48"):
        GlobalModel(write_global_model(tmp_path / "five.onnx", (1, 5, 32, 48)), "cpu")


def tiny_dinov2(width=128):
    """One layer with two heads, and positions for 2x2 patches."""
    layer = "encoder.layer.0"
    linear = {f"{layer}.attention.attention.{n}": (width, width) for n in ("query", "key", "value")}
    linear |= {f"{layer}.attention.output.dense": (width, width), "layernorm": (width,)}
    linear |= {f"{layer}.mlp.fc1": (4 * width, width), f"{layer}.mlp.fc2": (width, 4 * width)}
    linear |= {f"{layer}.norm{n}": (width,) for n in (1, 2)}
    linear["embeddings.patch_embeddings.projection"] = width, 3, 14, 14
    shapes = {f"{name}.weight": shape for name, shape in linear.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in linear.items()}
    shapes |= {f"{layer}.layer_scale{n}.lambda1": (width,) for n in (1, 2)}
    shapes["embeddings.cls_token"] = 1, 1, width
    shapes["embeddings.position_embeddings"] = 1, 5, width
    random = np.random.default_rng(0)
    return {name: np.float32(random.normal(0, 0.3, shape)) for name, shape in shapes.items()}


def dinov2_in_numpy(weights, rgb):
    def get(end):
        (found,) = (each for name, each in weights.items() if name.endswith(end))
        return found

    def linear(name, x):
        return x @ get(f"{name}.weight").reshape(-1, x.shape[1]).T + get(f"{name}.bias")

    def norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * get(f"{name}.weight") + get(f"{name}.bias")

    image = (rgb / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    patches = image.reshape(2, 14, 2, 14, 3).transpose(0, 2, 4, 1, 3).reshape(4, -1)
    x = np.vstack([get("cls_token")[0], linear("projection", patches)]) + get("embeddings")[0]
    parts = (np.hsplit(linear(name, norm("norm1", x)), 2) for name in ("query", "key", "value"))
    heads = [(np.exp(q @ k.T / 8), v) for q, k, v in zip(*parts, strict=True)]
    mixed = np.hstack([shares @ v / shares.sum(1, keepdims=True) for shares, v in heads])
    x += get("scale1.lambda1") * linear("dense", mixed)
    hidden = linear("fc1", norm("norm2", x))
    hidden *= (1 + np.vectorize(math.erf)(hidden / 2**0.5)) / 2
    x = norm("layernorm", x + get("scale2.lambda1") * linear("fc2", hidden))
    return np.hstack([each / np.linalg.norm(each) for each in (x[0], x[1:].mean(0))]) / 2**0.5


def test_dinov2_comes_by_name_from_the_hub(tmp_path):
    weights = tiny_dinov2()
    image = np.random.default_rng(0).integers(0, 256, (28, 28, 3), np.uint8)
    with local_hub(tmp_path) as hub:
        hub.files["facebook/dinov2-small", "model.safetensors"] = safetensors.numpy.save(weights)
        with pytest.raises(ModelError, match="offline"):
            GlobalModel("dinov2", "cpu", offline=True)
        vector = GlobalModel("dinov2", "cpu", global_size=(30, 30)).describe(image).vector
        assert len(GlobalModel("facebook/dinov2-small", "cpu").describe(image).vector) == 256
    expected = dinov2_in_numpy(weights, cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
    np.testing.assert_allclose(vector, expected, atol=5e-4)

    del weights["encoder.layer.0.mlp.fc1.weight"]
    safetensors.numpy.save_file(weights, tmp_path / "other.safetensors")
    with pytest.raises(ModelError, match=r"differs from DINOv2: it lacks .*fc1"):
        GlobalModel(tmp_path / "other.safetensors", "cpu")


@pytest.mark.tensorrt
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 5e-4), ("fp16", 5e-3)])
def test_dinov2_runs_on_tensorrt(tmp_path, precision, tolerance):
    safetensors.numpy.save_file(weights := tiny_dinov2(), path := tmp_path / "tiny.safetensors")
    model = GlobalModel(path, "cuda", global_size=(28, 28), precision=precision)
    assert "verified against" in model.backend
    for image in np.random.default_rng(0).integers(0, 256, (2, 28, 28, 3), np.uint8):
        expected = dinov2_in_numpy(weights, cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
        np.testing.assert_allclose(model.describe(image).vector, expected, atol=tolerance)


def test_vectors_propose_candidates_and_must_be_of_one_kind():
    def with_vector(frame, hot, kind="global_a"):
        return replace(frame, overall=GlobalDescriptor(kind, np.eye(30, dtype=np.float16)[hot]))

    street, closer = Street(), LoopCloser("cpu", candidates=1)
    frames = [with_vector(each, n) for n, each in enumerate(street.frames(range(30), "other"))]
    closures_of(closer, frames, query=False)
    (query,) = street.frames([4])
    assert [each.match.number for each in closer.rank(query)] == [4, 3, 5]
    assert [each.match.number for each in closer.rank(with_vector(query, 20))] == [4, 3, 5, 20]
    with pytest.raises(DescriptorError, match="global_b"):
        closer.add(with_vector(query, 4, "global_b"))
