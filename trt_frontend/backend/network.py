"""The one way from a model file to something that runs: ONNX Runtime, or a TensorRT engine."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import free_bytes, gpu
from trt_frontend.backend.cuda.faults import NEARLY_FULL_BYTES
from trt_frontend.backend.devices import choose_gpu
from trt_frontend.backend.models import InputSpec, Model, Profile, Tensors, onnx_inputs
from trt_frontend.backend.onnx.calibrated import at_precision
from trt_frontend.backend.onnx.cpu_network import CpuNetwork
from trt_frontend.backend.trt.builder import NO_GPU, EngineParameters, target_gpu
from trt_frontend.backend.trt.engine import Engine
from trt_frontend.backend.trt.engine_cache import CacheEntry, cached_plan
from trt_frontend.backend.trt.tensorrt_library import load_plugins
from trt_frontend.backend.trt.verification import Check, Verdict, unverified, verify
from trt_frontend.errors import EngineError, ParameterError

Runtime = CpuNetwork | Engine
"""Both have `run`, from host arrays to host arrays, a `device` and a `description`."""

_log = logging.getLogger(__name__)


class HasProfile(Protocol):
    @property
    def profile(self) -> Profile: ...


class Rewrite(NamedTuple):
    """A faster graph for TensorRT to build in the model's place, with inputs of its own."""

    model: Model
    profile: Profile
    check: Check


P = TypeVar("P", bound=EngineParameters)
Inputs = TypeVar("Inputs", bound=HasProfile)
Self = TypeVar("Self", bound="Network[Any, Any]")


class Network(ABC, Generic[P, Inputs]):
    """A subclass describes one kind of network. `Kind.open(parameters).load(device)` runs it.

    `title` names it in messages. `engine_options` are the parameters that shape its engine or its
    calibration, which `build-engine` offers. One that `suits_cpu` is quick enough there for a
    robot with no GPU.
    """

    title: ClassVar[str]
    suits_cpu: ClassVar[bool] = False
    engine_options: ClassVar[tuple[str, ...]] = "model", *EngineParameters.settings()

    def __init__(self, model: Model, parameters: P) -> None:
        self.model, self.parameters = model, parameters
        self.is_rewritten = False

    @staticmethod
    @abstractmethod
    def read(parameters: P) -> Model:
        """Fetch, read or convert the model that the parameters name."""

    @abstractmethod
    def recognise_inputs(self, specs: list[InputSpec]) -> Inputs:
        """Say how the inputs are fed, and at which sizes. Raise ModelError if they do not fit."""

    @abstractmethod
    def sample(self) -> Tensors:
        """Make realistic inputs, on which a new engine is compared with ONNX Runtime."""

    def check(self) -> Check | str:
        """Say how to verify a new engine, or in a string why that cannot be done."""
        return Check(self.sample)

    def rewrite(self) -> Rewrite | None:
        """Offer a faster graph for this GPU. `is_rewritten` later says whether it was used."""
        return None

    def calibration_batches(self, images: Sequence[NDArray[Any]]) -> Iterator[Tensors]:
        """Turn images into the inputs on which INT8 scales are chosen."""
        raise self.no_int8()

    @classmethod
    def no_int8(cls) -> ParameterError:
        return ParameterError(f"{cls.title} cannot be calibrated: use precision fp16 or fp32")

    def describe(self, runtime: Runtime) -> str:
        """Describe the outputs, for `doctor`. Raise ModelError if they are another network's."""
        return f"outputs: {', '.join(runtime.run(self.sample()))}"

    @classmethod
    def open(cls: type[Self], parameters: EngineParameters) -> Self:
        """Read the model, or its calibrated graph if the precision is int8."""
        return cls(at_precision(cls.read(parameters), parameters.precision), parameters)

    @cached_property
    def input_specs(self) -> list[InputSpec]:
        """An engine file's are known only after `load`."""
        return onnx_inputs(self.model)

    @cached_property
    def inputs(self) -> Inputs:
        return self.recognise_inputs(self.input_specs)

    def load(self, device: str) -> Runtime:
        if choose_gpu(device, self.title, tensorrt=True):
            return self.load_engine()
        return CpuNetwork(self.model)

    def load_engine(self, *, may_rewrite: bool = True) -> Engine:
        """Load the user's engine file, or else the cached engine, which is built if need be."""
        with gpu():
            load_plugins(self.parameters.plugin_libraries)
            if self.model.is_engine:
                engine = Engine(self.model, self.parameters.dla_core)
                self.input_specs = engine.inputs
                return _with_verdict(engine, unverified("it has no ONNX model to compare with"))
            if may_rewrite and (rewrite := self.rewrite()):
                try:
                    engine = self._verified_engine(*rewrite)
                except EngineError as error:
                    _log.warning(
                        "trying one engine for the whole network, which is slower: %s", error
                    )
                else:
                    self.is_rewritten = True
                    return engine
            return self._verified_engine(self.model, self.inputs.profile, self.check())

    def build_ahead(self, *, may_rewrite: bool = True) -> tuple[Model, str]:
        """Put the engine in the cache. Return its plan, and how it was verified."""
        if target_gpu() == NO_GPU and not self.model.is_engine:
            plan = cached_plan(self.model, self.inputs.profile, self.parameters)
            return plan, unverified("there is no GPU here").text
        engine = self.load_engine(may_rewrite=may_rewrite)
        if not (engine.is_verified or self.is_rewritten):
            self.describe(engine)  # which at least refuses another network's outputs
        return engine.plan, engine.verdict

    def _verified_engine(self, model: Model, profile: Profile, check: Check | str) -> Engine:
        """A new engine must pass `check`; a string instead says why it cannot be checked."""
        entry = CacheEntry(model, profile, self.parameters)
        precision, dla_core = entry.parameters.precision, entry.parameters.dla_core
        with entry.locked():
            plan = entry.read_or_build()
            try:
                engine = Engine(plan, dla_core)
            except EngineError as error:
                # Just built, or no room for it: building again would not help.
                if not plan.metadata or free_bytes() < NEARLY_FULL_BYTES + len(plan.content):
                    raise
                plan = entry.build(f"the cached one fails ({error})")
                engine = Engine(plan, dla_core)
            if "is_verified" in plan.metadata:
                verdict = Verdict(plan.metadata["is_verified"], plan.metadata["verification"])
            else:
                verdict = verify(engine, model, check, precision)
                entry.write(plan.content, verdict)
        engine.precision = precision
        return _with_verdict(engine, verdict)


def _with_verdict(engine: Engine, verdict: Verdict) -> Engine:
    engine.is_verified, engine.verdict = verdict
    level = logging.INFO if verdict.is_verified else logging.WARNING
    _log.log(level, "the engine for %s is %s", engine.plan.name, verdict.text)
    return engine
