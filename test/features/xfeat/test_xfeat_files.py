from functools import partial

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.models import xfeat_exports as forms
from support.quality import agreement

from trt_frontend import Matcher, XFeatExtractor
from trt_frontend.backend.models import Model
from trt_frontend.backend.models.weights import read_weights
from trt_frontend.backend.onnx.cpu_network import CpuNetwork
from trt_frontend.backend.onnx.graph import Graph
from trt_frontend.backend.onnx.rewrites import rewrite_for_tensorrt
from trt_frontend.backend.onnx.rewrites.older_parser import with_typed_outputs
from trt_frontend.backend.trt.verification import tensor_errors
from trt_frontend.cli.main import main
from trt_frontend.doctor.models import inspect_model
from trt_frontend.errors import ModelError
from trt_frontend.features.xfeat.network import XFeatNetwork
from trt_frontend.features.xfeat.parameters import XFeatParameters

on_cpu = partial(XFeatExtractor, device="cpu")


@pytest.fixture(scope="module")
def image(euroc):
    return euroc[200:392, 300:556] // 8  # dark, where a wrong standardisation shows


@pytest.fixture(scope="module")
def expected(models, image):
    return on_cpu(models / "xfeat.pt", 300).extract(image)


@pytest.fixture
def export(models, tmp_path):
    return lambda *changes: forms.write_export(models / "xfeat.onnx", tmp_path / "x.onnx", *changes)


@pytest.fixture
def checkpoint(models, tmp_path):
    def write(changes, prefix=""):
        tensors = read_weights(models / "xfeat.pt").tensors
        tensors |= {key: change(tensors.get(key)) for key, change in changes.items()}
        kept = {prefix + key: np.array(each) for key, each in tensors.items() if each is not None}
        save_file(kept, path := tmp_path / "x.safetensors")
        return path

    return write


@pytest.mark.parametrize(
    "changes",
    [
        (),
        (forms.channels_last,),
        (forms.grey_bytes,),
        (forms.divides_by_255,),
        (forms.unstandardised,),
        (forms.decodes,),
        (forms.fixed(256, 192, batch=2),),
        (forms.hides_its_heads, forms.channels_last),
    ],
)
def test_an_export_gives_the_checkpoints_features(export, image, expected, changes):
    found = on_cpu(export(*changes), 300).extract(image)
    share, cosine = agreement(found, expected, within_px=0)
    assert share > 0.99
    assert cosine > 0.9999
    if forms.hides_its_heads not in changes:
        assert found.descriptor_kind == expected.descriptor_kind


@pytest.mark.parametrize("size", [(320, 320), (224, 224)])
def test_an_image_is_fitted_to_an_export_of_another_size(export, image, expected, size):
    found = on_cpu(export(forms.fixed(*size)), 300).extract(image)
    assert (found.keypoints < (256, 192)).all()
    matches = Matcher("cpu").match(found, expected)
    errors = found.keypoints[matches.first] - expected.keypoints[matches.second]
    assert len(matches) > 100
    assert np.abs(np.median(errors, axis=0)).max() < 0.3


@pytest.mark.parametrize(
    ("changes", "is_known"),
    [
        ((forms.grey_bytes,), True),
        ((forms.leaky,), False),
        ((forms.fixed(248, 192),), False),
    ],
)
def test_the_gpus_own_layers_take_only_the_publishers_architecture(export, changes, is_known):
    network = XFeatNetwork.open(XFeatParameters(model=export(*changes)))
    assert bool(network.rewrite()) == is_known


def test_what_tensorrt_8_would_misread_is_restated(models, image):
    network = XFeatNetwork.open(XFeatParameters(model=models / "xfeat.onnx"))
    restated = Model("restated", with_typed_outputs(rewrite_for_tensorrt(network.model.content)))
    graph = Graph.load(restated.content)
    nodes = graph.nodes
    assert [each.type.tensor_type.elem_type for each in graph.proto.graph.output] == [1] * 3
    assert not any(node.attribute for node in nodes if node.op_type == "Shape")
    assert "InstanceNormalization" not in {node.op_type for node in nodes}
    tensors = network.inputs.tensors(image, standardise=False)
    found, wanted = (CpuNetwork(each).run(tensors) for each in (restated, network.model))
    assert max(tensor_errors(found, wanted).values()) < 1e-3


def test_only_equal_weights_share_a_descriptor_kind(checkpoint, expected):
    assert on_cpu(checkpoint({}, "module.net.")).descriptor_kind == expected.descriptor_kind
    for change in (
        {"block2.0.layer.0.weight": lambda kernel: kernel + np.float32(1e-3)},
        {"block3.0.layer.1.running_var": lambda variance: variance * 2},
    ):
        assert on_cpu(checkpoint(change)).descriptor_kind != expected.descriptor_kind


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("skip1.1.bias", lambda _: None, "lacks skip1.1.bias"),
        ("skip1.1.bias", lambda bias: bias[:5], r"is \(5,\) of float32"),
        ("skip1.1.bias", lambda bias: bias * np.nan, "NaN"),
        ("block2.0.layer.1.weight", lambda _: np.ones(24), "adds block2.0.layer.1.weight"),
        ("block2.2.layer.0.weight", lambda _: np.ones(24), "block2 has more layers"),
    ],
)
def test_a_checkpoint_that_differs_is_refused(checkpoint, key, change, cause):
    with pytest.raises(ModelError, match=cause):
        on_cpu(checkpoint({key: change}))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("xfeat-lighterglue.pt", "the matcher's checkpoint"),
        ("lighterglue_L3.onnx", "XFeat takes one image"),
        ("sp_mbv1_b1.onnx", "XFeat's three heads are not in it"),
        ("absent.pt", "No such file"),
    ],
)
def test_another_model_is_refused(models, name, cause):
    with pytest.raises(ModelError, match=f"{name}.*{cause}"):
        on_cpu(models / name)


def test_a_semi_dense_export_is_refused(export):
    with pytest.raises(ModelError, match="lacks XFeat's keypoint head"):
        on_cpu(export(forms.semi_dense))


def test_doctor_and_build_engine_know_the_matcher(models, capsys):
    for name in "xfeat-lighterglue.pt", "lighterglue_L3.onnx":
        (finding,) = inspect_model(str(models / name))
        assert (finding.status, finding.kind) == ("ok", "lightglue")
    words = ["build-engine", "--kind", "lightglue"]
    assert main([*words, "--model", str(models / name)]) == 0
    assert "is ready" in capsys.readouterr().out


def test_doctor_recognises_it(models, export):
    for path in models / "xfeat.pt", export(forms.decodes):
        assert [each.kind for each in inspect_model(str(path))] == ["xfeat"]


def test_build_engine_writes_its_graph(models, tmp_path, expected):
    words = ["build-engine", "--model", str(models / "xfeat.onnx"), "-o"]
    assert main([*words, str(tmp_path / "x.onnx")]) == 0
    assert on_cpu(tmp_path / "x.onnx").descriptor_kind == expected.descriptor_kind
