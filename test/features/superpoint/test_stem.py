"""The first layers, which leave the graph for kernels of ours."""

import numpy as np
import onnx
import pytest
from support.models.superpoint_weights import random_weights, run_onnx
from support.quality import noise

from trt_frontend.backend.cuda.driver import HOPPER, Stream, gpu
from trt_frontend.backend.cuda.memory import DeviceBuffer
from trt_frontend.backend.models import Model, read_model
from trt_frontend.backend.onnx.cpu_network import CpuNetwork
from trt_frontend.backend.onnx.quantization import quantize
from trt_frontend.backend.trt.engine import pack, unpack
from trt_frontend.backend.trt.engine_cache import cached_plan
from trt_frontend.features.superpoint.layout import STEM_WHITE
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.features.superpoint.stem import split_stem
from trt_frontend.features.superpoint.stem_cuda import CudaStem
from trt_frontend.features.superpoint.weights.layers import INPUT, LAYERS, LayerWeights, build_onnx


def network(batch_norm=False):
    weights, random, layers = random_weights(), np.random.default_rng(1), {}
    for layer in LAYERS:
        gain, shift, mean, root = random.normal(size=(4, layer.shape[0])).astype(np.float32)
        layers[layer.name] = LayerWeights(
            (weights[f"{layer.name}.weight"], weights[f"{layer.name}.bias"]),
            (gain, shift, mean, root**2 + 0.5) if batch_norm else (),
        )
    return Model("random", build_onnx(layers, {}))


@pytest.mark.parametrize(("batch_norm", "later"), [(False, 0), (True, 3), (False, 9)])
def test_the_two_parts_make_up_the_network(batch_norm, later):
    model, image = network(batch_norm), noise(40, 24) / 255
    stem = split_stem(model, INPUT, later)
    assert len(stem.later) == min(later, 6)  # the heads stay
    (pooled,) = run_onnx(stem.graph.content, image)
    assert pooled.shape == stem.pooled_shape((40, 24))
    found = CpuNetwork(stem.trunk).run({stem.pooled: pooled}).values()
    for ours, whole in zip(found, run_onnx(model.content, image), strict=True):
        np.testing.assert_allclose(ours, whole, rtol=1e-4, atol=1e-3)


def test_a_calibrated_network_keeps_its_unrounded_stem():
    model = network()
    sample = {INPUT: noise(40, 24)[None, None].astype(np.float32) / 255}
    rounded = split_stem(quantize(model, lambda: [sample]), INPUT)
    assert rounded.weights.tobytes() == split_stem(model, INPUT).weights.tobytes()
    assert b"QuantizeLinear" in rounded.trunk.content


@pytest.mark.parametrize("change", ["padding", "activation", "pool", "shortcut"])
def test_a_network_that_begins_otherwise_is_left_whole(change):
    proto = onnx.load_model_from_string(network().content)
    first, relu, _, _, pool = proto.graph.node[:5]
    if change == "padding":
        next(each for each in first.attribute if each.name == "pads").ints[:] = [0, 0, 2, 2]
    elif change == "activation":
        relu.op_type = "LeakyRelu"
    elif change == "pool":
        pool.op_type = "AveragePool"
    else:
        proto.graph.output.append(onnx.helper.make_tensor_value_info(relu.output[0], 1, None))
    assert split_stem(Model("changed", proto.SerializeToString()), INPUT) is None


def test_other_backbones_are_left_whole(dot_model):
    assert split_stem(read_model(dot_model), "x") is None


def test_packed_tensors_have_channels_last_in_eights():
    array = np.arange(65 * 6, dtype=np.float32).reshape(1, 65, 2, 3)
    assert pack(array).shape == (1, 2, 3, 72)
    np.testing.assert_array_equal(unpack(pack(array).ravel(), array.shape), array)


@pytest.mark.usefixtures("can_build")
def test_the_trunk_builds():
    stem = split_stem(network(), INPUT)
    profile = {stem.pooled: (stem.pooled_shape((64, 48)),) * 3}
    plan = cached_plan(stem.trunk, profile, SuperPointParameters(optimization_level=0))
    assert 2e6 < len(plan.content) < 5e6  # 1.3 million weights, in float16


@pytest.mark.gpu
@pytest.mark.parametrize(("batch_norm", "later"), [(False, 0), (True, 0), (False, 6), (True, 4)])
@pytest.mark.parametrize("size", [(16, 16), (24, 40), (37, 21), (200, 136), (1100, 600)], ids=str)
def test_the_kernels_compute_the_stem(batch_norm, later, size):
    later = later if gpu().architecture == HOPPER else 0
    stem, image = split_stem(network(batch_norm), INPUT, later), noise(*size)
    (expected,) = run_onnx(stem.graph.content, image / 255)
    fed = (image / STEM_WHITE).astype(np.float16)
    with gpu():
        stream = Stream()
        poison = np.full(expected.size, np.nan, np.float16)
        grey, pooled = (DeviceBuffer.holding(each, stream) for each in (fed, poison))
        kernels = CudaStem(stem, stream)
        scratch = kernels.scratch(size)
        kernels.enqueue(grey, size, scratch, pooled)
        found = unpack(pooled.read(np.float16, stream), expected.shape)
    assert np.abs(found - expected).max() < (4e-3 if later else 2e-3) * np.abs(expected).max()
