"""The system, the Python libraries and the cache."""

import importlib.metadata
import importlib.util
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator

from trt_frontend.backend.cuda.compiler import PACKAGE
from trt_frontend.doctor.findings import Check, Finding
from trt_frontend.doctor.remedies import Setup
from trt_frontend.storage import cache_folder

_LIBRARIES = {
    "numpy": ("numpy", "everything"),
    "cv2": ("opencv-python-headless", "everything"),
    "PIL": ("Pillow", "image files and compressed images"),
    "yaml": ("PyYAML", "calibration files"),
    "numba": ("numba", "tracking and loop closure"),
    "onnx": ("onnx", "networks"),
    "onnxruntime": ("onnxruntime", "networks on the CPU, and verifying engines"),
    "safetensors": ("safetensors", "checkpoints"),
    "huggingface_hub": ("huggingface_hub", "downloading models"),
    "rosbags": ("rosbags", "bags"),
    "faiss": ("faiss-cpu", "loop closure with a global model"),
    "h5py": ("h5py", "`extract` to HDF5"),
    "matplotlib": ("matplotlib", "`evaluate --plot`"),
    "tqdm": ("tqdm", "progress bars"),
    "rerun": ("rerun-sdk", "`--view`"),
}
_ROOM_FOR_ENGINES = 500 << 20
_MOVE_CACHE = "export TRT_FRONTEND_CACHE=/a/writable/folder"


def software_checks(setup: Setup) -> Iterator[Check]:
    yield Check("system", _system, (setup,))
    for module, (name, _) in _LIBRARIES.items():
        reinstall = setup.pip("--force-reinstall", "--no-deps", name)
        yield Check(module, _library, (setup, module), reinstall)
    yield Check("cache", _cache, fix=_MOVE_CACHE)


def _system(setup: Setup) -> Iterator[Finding]:
    kind = f"Jetson Linux R{setup.jetson}" if setup.jetson else platform.system()
    cores = len(os.sched_getaffinity(0))
    yield Finding("ok", "system", f"{kind} on {platform.machine()}, {cores} cores")
    yield Finding("ok", "Python", f"{platform.python_version()}, {setup.python}")
    yield Finding("ok", "trt_frontend", str(PACKAGE))


def _library(setup: Setup, module: str) -> Iterator[Finding]:
    """One that is there but does not load raises."""
    name, use = _LIBRARIES[module]
    if importlib.util.find_spec(module):
        version = getattr(importlib.import_module(module), "__version__", None)
        yield Finding("ok", module, str(version or importlib.metadata.version(name)))
    elif module == "rerun":
        yield Finding("note", module, f"not installed; only {use} needs it", setup.extra("view"))
    else:
        yield Finding("gap", module, f"not installed; needed for {use}", setup.pip(name))


def _cache() -> Iterator[Finding]:
    root = cache_folder("engines").parent
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=root, buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        text = f"cannot write in {root} ({error.strerror}), so every start builds its engines again"
        yield Finding("gap", "cache", text, _MOVE_CACHE)
        return
    engines, kernels = (list(cache_folder(part).glob("*.bin")) for part in ("engines", "kernels"))
    size_mb = sum(path.stat().st_size for path in engines + kernels) / 1e6
    free = shutil.disk_usage(root).free
    text = (
        f"{root}: {len(engines)} engines and {len(kernels)} kernel files in {size_mb:.0f} MB, "
        f"{free / 1e9:.1f} GB free"
    )
    if free < _ROOM_FOR_ENGINES:
        yield Finding("gap", "cache", f"{text}, which is little for engines", _MOVE_CACHE)
    else:
        yield Finding("ok", "cache", text)
