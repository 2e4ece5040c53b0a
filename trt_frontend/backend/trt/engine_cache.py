"""Built engines on disk. An entry is used only if it is whole and its key matches in full."""

import contextlib
import dataclasses
import fcntl
import hashlib
import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trt_frontend.backend.models import Model, Profile, join_header, split_header
from trt_frontend.backend.onnx.calibrated import is_quantized
from trt_frontend.backend.trt import tensorrt_versions as versions
from trt_frontend.backend.trt.builder import EngineParameters, build_plan, pause, target_gpu
from trt_frontend.backend.trt.verification import Verdict
from trt_frontend.errors import EngineError
from trt_frontend.storage import cache_folder, read_cached, write_cached

_RECIPE = 1
"""Raise this when the same key would build a different engine."""

_log = logging.getLogger(__name__)


class CacheEntry:
    def __init__(self, model: Model, profile: Profile, parameters: EngineParameters) -> None:
        if is_quantized(model):  # a graph with Q/DQ nodes has chosen INT8, whatever was asked for
            parameters = dataclasses.replace(parameters, precision="int8")
        self._model, self._profile, self.parameters = model, profile, parameters
        key = {
            "recipe": _RECIPE,
            "model content": model.digest,
            "TensorRT version": versions.describe(),
            "GPU": target_gpu(),
            "precision": parameters.precision,
            "workspace_mb": parameters.workspace_mb,
            "optimization_level": parameters.optimization_level,
            "dla_core": parameters.dla_core,
            "plugin_libraries": [_fingerprint(name) for name in parameters.plugin_libraries],
            "input sizes": profile,
        }
        if model.packed:
            key["packed tensors"] = model.packed
        text = json.dumps(key, sort_keys=True)
        self._key: dict[str, Any] = json.loads(text)
        # A model's name is not in the key: it only helps to say what changed.
        self._prefix = re.sub(r"[^\w.]", "_", model.name)[:80]
        self._digest = hashlib.sha256(text.encode()).hexdigest()[:24]
        self._folder = cache_folder("engines")

    @property
    def path(self) -> Path:
        """Another process may store the engine at any time, under its own name for the model."""
        existing = _files(self._folder, f"*-{self._digest}.bin")
        return existing[0] if existing else self._folder / f"{self._prefix}-{self._digest}.bin"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and processes from building the same engine meanwhile."""
        with contextlib.ExitStack() as stack:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(self.path.with_name(f"{self._digest}.lock").open("a"))
                if not _try_lock(file.fileno()):
                    _log.info("waiting for another node that is preparing %s", self._model.name)
                    while not _try_lock(file.fileno()):
                        pause()
            except OSError as error:
                # Writes are atomic, so the worst that can follow is a second build.
                _log.debug("cannot lock %s: %s", self.path, error)
            yield

    def read(self) -> Model | None:
        header, plan = split_header(read_cached(self.path) or b"")
        if header.get("key") != self._key:
            return None
        return dataclasses.replace(self._model, content=plan, is_engine=True, metadata=header)

    def read_or_build(self) -> Model:
        return self.read() or self.build(self.why_missing())

    def build(self, reason: str) -> Model:
        """The plan is stored with no verdict, and is verified when it is first loaded."""
        model, parameters = self._model, self.parameters
        if parameters.offline:
            raise EngineError(
                f"`offline` forbids building an engine for {model.name}, and {reason}. Run "
                "`trt-frontend build-engine` with the same model and options first."
            )
        _log.warning(
            "building the %s engine for %s with %s, which can take minutes: %s",
            parameters.precision,
            model.name,
            versions.describe(),
            reason,
        )
        plan = build_plan(model, self._profile, parameters)
        self.write(plan, verdict=None)
        return dataclasses.replace(model, content=plan, is_engine=True, metadata={})

    def write(self, plan: bytes, verdict: Verdict | None) -> None:
        header: dict[str, Any] = {"key": self._key}
        if verdict:
            header |= {"is_verified": verdict.is_verified, "verification": verdict.text}
        write_cached(self.path, join_header(header, plan))

    def why_missing(self) -> str:
        """Explain, after `read` gave None, by comparing with the nearest entry for this model."""
        own = _files(self.path.parent, self.path.name)
        paths = own or _files(self.path.parent, f"{self._prefix}-*.bin")
        keys = [split_header(read_cached(path) or b"")[0].get("key") for path in paths]
        changes = [
            [name for name, value in self._key.items() if key.get(name) != value]
            for key in keys
            if key
        ]
        if changes:
            fewest = min(changes, key=len)
            return f"the cached engine differs in {', '.join(fewest)}"
        return "the cached engine is damaged" if own else "no engine is cached for it"


def cached_plan(model: Model, profile: Profile, parameters: EngineParameters) -> Model:
    """Fill the cache without loading the engine."""
    entry = CacheEntry(model, profile, parameters)
    with entry.locked():
        return entry.read_or_build()


def _files(folder: Path, pattern: str) -> list[Path]:
    try:
        return sorted(folder.glob(pattern))
    except OSError:  # another user's folder
        return []


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _fingerprint(library: str) -> str:
    """Identify a library by its content, or by its name if the loader is left to find it."""
    path = Path(library)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else library
