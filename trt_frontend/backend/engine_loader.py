"""From a model to an engine that may be trusted: cache, build, load, verify."""

import logging
from collections.abc import Callable

from trt_frontend.backend import tensorrt_versions as versions
from trt_frontend.backend.builder import build_plan
from trt_frontend.backend.engine import Engine
from trt_frontend.backend.engine_cache import CacheEntry
from trt_frontend.backend.engine_parameters import EngineParameters
from trt_frontend.backend.model import Model
from trt_frontend.backend.tensorrt_library import load_plugins
from trt_frontend.backend.tensors import Profile, Tensors
from trt_frontend.backend.verification import UNVERIFIED, verify
from trt_frontend.errors import EngineError

_log = logging.getLogger(__name__)


def load_ready_engine(plan: Model, parameters: EngineParameters) -> Engine:
    """Load the user's own engine file. Call with the context current."""
    load_plugins(parameters.plugin_libraries)
    return _with_verdict(Engine(plan), f"{UNVERIFIED}: it has no ONNX model to compare with")


def load_engine(
    model: Model, profile: Profile, parameters: EngineParameters, sample: Callable[[], Tensors]
) -> Engine:
    """Load an ONNX model's engine, building it if need be. Call with the context current.

    `sample` makes realistic inputs, on which a new engine is compared with ONNX Runtime.
    """
    load_plugins(parameters.plugin_libraries)
    entry = CacheEntry(model, profile, parameters)
    with entry.locked():
        plan = entry.read() or _build(entry, entry.why_missing(), model, profile, parameters)
        try:
            engine = Engine(plan)
        except EngineError as error:
            if not plan.metadata:  # just built, so building again would not help
                raise
            plan = _build(entry, f"the cached one fails ({error})", model, profile, parameters)
            engine = Engine(plan)
        verdict = plan.metadata.get("verification")
        if verdict is None:
            verdict = verify(engine, model, sample(), parameters.precision)
            entry.write(plan.content, verdict)
    return _with_verdict(engine, verdict)


def cached_plan(model: Model, profile: Profile, parameters: EngineParameters) -> Model:
    """Fill the cache without loading the engine. It is verified when it is first loaded."""
    entry = CacheEntry(model, profile, parameters)
    with entry.locked():
        return entry.read() or _build(entry, entry.why_missing(), model, profile, parameters)


def _build(
    entry: CacheEntry, reason: str, model: Model, profile: Profile, parameters: EngineParameters
) -> Model:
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
    plan = build_plan(model, profile, parameters)
    entry.write(plan, verification=None)
    return Model(model.name, plan, is_engine=True)


def _with_verdict(engine: Engine, verdict: str) -> Engine:
    engine.verification = verdict
    level = logging.WARNING if verdict.startswith(UNVERIFIED) else logging.INFO
    _log.log(level, "the engine for %s is %s", engine.plan.name, verdict)
    return engine
