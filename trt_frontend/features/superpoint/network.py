"""How SuperPoint's network is read, fed, verified and calibrated."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from trt_frontend.backend.cuda.driver import HOPPER, gpu
from trt_frontend.backend.cuda.frames import Frame
from trt_frontend.backend.models import InputSpec, Model, Tensors
from trt_frontend.backend.network import Network, Rewrite, Runtime
from trt_frontend.backend.onnx.cpu_network import CpuNetwork, UnloadableError, cached_run
from trt_frontend.backend.trt.verification import Check
from trt_frontend.errors import ModelError
from trt_frontend.features.extractor import prepare_on_cpu
from trt_frontend.features.superpoint import layout
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.features.superpoint.weights.source import load_model
from trt_frontend.imaging.portable import Pixels
from trt_frontend.imaging.sample import sample_picture

if TYPE_CHECKING:
    from trt_frontend.features.superpoint.stem import Stem

_LOWEST_PROBABILITY = -0.5  # quantised ones undershoot
_LATER_LAYERS = 6  # the rest of the encoder
_HEADS = {layout.LOGITS: "logits", layout.PROBABILITIES: "probabilities", 1: "a heat map"}


class SuperPointNetwork(Network[SuperPointParameters, layout.InputLayout]):
    title = "SuperPoint"
    engine_options = *Network.engine_options, "image_size", "max_image_size", "fixed_size", "clahe"

    @staticmethod
    def read(parameters: SuperPointParameters) -> Model:
        return load_model(parameters.model, parameters.offline)

    def recognise_inputs(self, specs: list[InputSpec]) -> layout.InputLayout:
        return layout.recognise_input(self.model.name, specs, self.parameters)

    def sample(self) -> Tensors:
        return self.inputs.tensors(sample_picture(self.inputs.usual))

    @cached_property
    def stem(self) -> "Stem | None":
        from trt_frontend.features.superpoint.stem import split_stem  # which imports onnx

        has_warpgroups = gpu().architecture == HOPPER and self.parameters.precision == "fp16"
        return split_stem(self.model, self.inputs.name, _LATER_LAYERS if has_warpgroups else 0)

    def rewrite(self) -> Rewrite | None:
        """Leave the first layers to our kernels, so that the engine holds only the rest."""
        may_split = self.parameters.precision != "fp32" and self.parameters.dla_core < 0
        if not (may_split and self.inputs.batch == 1 and self.stem):
            return None
        stem, sizes = self.stem, (self.inputs.smallest, self.inputs.usual, self.inputs.largest)
        smallest, usual, largest = map(stem.pooled_shape, sizes)
        check = Check(lambda: CpuNetwork(stem.graph).run(self.sample()))
        return Rewrite(stem.trunk, {stem.pooled: (smallest, usual, largest)}, check)

    def calibration_batches(self, images: Sequence[Pixels]) -> Iterator[Tensors]:
        for image in images:
            yield self.inputs.tensors(prepare_on_cpu(Frame(image), self.parameters))

    def require_probabilities(self) -> None:
        """Without their "no point" channel, logits cannot be made into scores any more."""
        if self.model.is_engine:
            return
        try:
            outputs = cached_run(self.model, self.inputs.tensors(sample_picture(layout.PROBE_SIZE)))
        except UnloadableError:  # a model for TensorRT alone
            return
        scores, _ = self._maps_of(outputs)
        if scores.channels != layout.LOGITS and outputs[scores.name].min() < _LOWEST_PROBABILITY:
            raise ModelError(
                f"the scores {scores.name!r} of {self.model.name} are logits that lack their 65th "
                "channel: export all 65, or apply the softmax before dropping it"
            )

    def build_ahead(self, *, may_rewrite: bool = True) -> tuple[Model, str]:
        self.require_probabilities()
        return super().build_ahead(may_rewrite=may_rewrite)

    def _maps_of(self, probed: Tensors) -> tuple[layout.FeatureMap, layout.FeatureMap]:
        shapes = {name: self.inputs.of_one_image(np.shape(each)) for name, each in probed.items()}
        _, size = self.inputs.fit(*layout.PROBE_SIZE)
        return layout.recognise_outputs(self.model.name, shapes, size)

    def describe(self, runtime: Runtime) -> str:
        outputs = runtime.run(self.inputs.tensors(sample_picture(layout.PROBE_SIZE)))
        scores, descriptors = self._maps_of(outputs)
        self.require_probabilities()
        metadata = self.model.metadata
        return (
            f"scores: {scores.name}, as {_HEADS[scores.channels]}\n"
            f"descriptors: {descriptors.name}, of {descriptors.channels} dimensions, sampled as "
            f"`{metadata['descriptor_sampling']}`\nweights: {metadata['weights_id']}"
        )
