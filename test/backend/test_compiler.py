import os
import subprocess
import sys

import pytest

from trt_frontend.backend.cuda import compiler, jobs
from trt_frontend.detection import cuda as detector
from trt_frontend.errors import DeviceError
from trt_frontend.features import rays
from trt_frontend.features.lightglue import cuda as lightglue
from trt_frontend.features.matching import cuda as matching
from trt_frontend.features.orb import cuda as orb
from trt_frontend.features.superpoint import cuda as superpoint
from trt_frontend.features.superpoint import stem_cuda
from trt_frontend.features.xfeat import backbone
from trt_frontend.features.xfeat import cuda as xfeat
from trt_frontend.imaging import grey_cuda
from trt_frontend.odometry.resident import definitions as odometry
from trt_frontend.places.matching import cuda as comparing
from trt_frontend.tracking.flow import cuda as flow

pytest.importorskip("cuda.bindings")

VARIANTS = [
    *((detector.SOURCE, detector.defines(name)) for name in ("float32", "float16", "uint8")),
    (grey_cuda.SOURCE, grey_cuda.DEFINES),
    (flow.SOURCE, flow.DEFINES),
    (comparing.SOURCE, comparing.DEFINES),
    (jobs.SOURCE, {}),
    (odometry.SOURCE, odometry.DEFINES),
    (lightglue.SOURCE, lightglue.defines(64, 96)),
    (matching.SOURCE, {}),
    (orb.SOURCE, orb.DEFINES),
    (rays.SOURCE, rays.DEFINES),
    (stem_cuda.SOURCE, {}),
    (stem_cuda.LATER_SOURCE, {}),
    (superpoint.SOURCE, superpoint.defines("float32", "float32", "float32", "float32", 256)),
    (superpoint.SOURCE, superpoint.defines("float16", "float16", "float16", "float16", 64)),
    (superpoint.SOURCE, superpoint.defines("float32", "float16", "float32", "int8", 1024)),
    (backbone.SOURCE, {"TRUNK": "float16"}),
    (xfeat.SOURCE, xfeat.defines("uint8", "float16", "float32", "float32", "int8")),
]
# These use no instructions of any one architecture, so the oldest and Orin's stand for all.
PORTABLE = {lightglue.SOURCE, backbone.SOURCE, xfeat.SOURCE, odometry.SOURCE}
ELF = b"\x7fELF"


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("TRT_FRONTEND_CACHE", str(tmp_path / "cache"))
    path = tmp_path / "fill.cu"
    path.write_text('extern "C" __global__ void fill(int* out) { *out = 1; }')
    return path


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_every_kernel_compiles(architecture):
    assert {path for path, _ in VARIANTS} == set(compiler.PACKAGE.rglob("*.cu"))
    for path, defines in VARIANTS:
        if path not in PORTABLE or architecture <= 87:
            assert compiler.compile_source(path, architecture, defines).startswith(ELF)


@pytest.mark.slow
def test_every_kernel_compiles_for_orin_with_the_nvrtc_of_jetpack_6_0():
    if not (folder := os.environ.get("OLDEST_NVRTC_FOLDER")):
        pytest.skip("set OLDEST_NVRTC_FOLDER, as .ci/run does")
    script = f"""
import ctypes, runpy
ctypes.CDLL({folder!r} + "/nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
tests = runpy.run_path({__file__!r})
print(tests["compiler"].nvrtc_version())
tests["test_every_kernel_compiles"](87)
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([folder, *sys.path])}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "(12, 2)\n"), result.stderr


def test_a_gpu_newer_than_the_compiler_gets_ptx(source):
    assert b".entry fill" in compiler.compile_source(source, 990)


def test_the_cache_is_reused_repaired_and_keyed_by_the_source(source):
    binary = compiler.compile_source(source, 87)
    (cached,) = (source.parent / "cache/kernels").iterdir()
    inode = cached.stat().st_ino
    assert compiler.compile_source(source, 87) == binary
    assert cached.stat().st_ino == inode

    cached.write_bytes(cached.read_bytes()[:-100])
    assert compiler.compile_source(source, 87) == binary
    source.write_text(source.read_text().replace("= 1", "= 2"))
    assert compiler.compile_source(source, 87) != binary


def test_an_unwritable_cache_only_warns(source, caplog):
    (source.parent / "cache").write_text("a file, not a folder")
    assert compiler.compile_source(source, 87).startswith(ELF)
    assert "TRT_FRONTEND_CACHE" in caplog.text


def test_a_compile_error_carries_the_compilers_words(source):
    source.write_text("__global__ void broken() { missing(); }")
    with pytest.raises(DeviceError, match=r'(?s)fill.cu does not compile.*"missing" is undefined'):
        compiler.compile_source(source, 87)
