"""Imports point one way, and heavy ones stay in their place and are lazy."""

import ast
import subprocess
import sys
from collections import Counter

import pytest

from trt_frontend.backend.cuda.compiler import PACKAGE

LAYERS = [
    "errors", "storage", "plain_yaml", "parameters", "later", "results", "synchronizer", "compiled",
    "lanes", "geometry", "backend", "imaging", "features", "detection", "tracking", "odometry",
    "places", "recordings", "evaluation", "frontend", "mapping", "viewing", "ros", "bench",
    "doctor", "batch", "cli", "__init__", "__main__",
]  # fmt: skip
# `Rig.load` is the one exception. It imports the file readers when it is called.
UPWARD_IMPORT = "geometry/rig.py", "recordings.calibration.reading.read_rig"
GPU_LIBRARIES = {"cuda", "onnxruntime", "tensorrt", "tensorrt_rtx"}
ROS_LIBRARIES = {"rclpy", "rcl_interfaces", "builtin_interfaces", "launch", "launch_ros"}
SOURCES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def imports_of(source):
    for node in ast.walk(ast.parse((PACKAGE / source).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_what_it_may(layer):
    layers = {source: source.parts[0].removesuffix(".py") for source in SOURCES}
    assert set(layers.values()) == set(LAYERS)
    for source in (source for source in SOURCES if layers[source] == layer):
        for top, *rest in imports_of(source):
            if top == "trt_frontend":
                is_downward = LAYERS.index(rest[0]) <= LAYERS.index(layer)
                assert is_downward or (str(source), ".".join(rest)) == UPWARD_IMPORT, source
            assert top not in GPU_LIBRARIES or layer == "backend", source
            assert not (top in ROS_LIBRARIES or top.endswith("_msgs")) or layer == "ros", source
            assert top != "torch", source


def test_no_folder_has_more_than_15_source_files():
    sources = (path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".cu", ".cuh"))
    counts = Counter(str(path.parent.relative_to(PACKAGE)) for path in sources)
    assert not {folder: count for folder, count in counts.items() if count > 15}


def test_importing_the_package_and_its_commands_loads_nothing_heavy():
    script = "import sys, trt_frontend.ros, trt_frontend.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = GPU_LIBRARIES | ROS_LIBRARIES
    heavy |= {"faiss", "h5py", "rerun", "onnx", "rosbags", "huggingface_hub", "safetensors"}
    heavy |= {"matplotlib", "pycolmap", "ray", "gtsam", "numba"}
    assert not heavy & set(loaded) - {"cuda"}  # cuda-bindings registers that name at start-up
    assert "cuda.bindings" not in loaded


def test_without_numba_orb_runs_and_the_other_stages_say_what_they_need():
    script = """
import sys
sys.modules["numba"] = sys.modules["llvmlite"] = None
import numpy as np, pytest
from trt_frontend import FrontendError, LoopCloser, OrbExtractor, Tracker
image = np.random.default_rng(0).integers(0, 256, (99, 99), np.uint8)
assert len(OrbExtractor(device="cpu").extract(image)) > 100
for stage in Tracker, LoopCloser:
    with pytest.raises(FrontendError, match="pip install numba"):
        stage(device="cpu").warm_up()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_annotations_that_numpy_1_21_cannot_evaluate_are_postponed():
    pytest.importorskip("rclpy")
    script = PACKAGE.parent / "test/support/imports.py"
    assert b"trt_frontend.results" in subprocess.check_output(
        [sys.executable, script, "--numpy-1.21"]
    )
