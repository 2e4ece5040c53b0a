"""How XFeat's network is fetched, read and fed."""

import dataclasses
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trt_frontend.backend.models import InputSpec, Model, Tensors, read_model
from trt_frontend.backend.models.download import PublishedFile, fetch_weights
from trt_frontend.backend.models.weights import is_weights_file, read_weights
from trt_frontend.backend.network import Network, Rewrite, Runtime
from trt_frontend.backend.onnx.cpu_network import CpuNetwork, cached_run
from trt_frontend.backend.trt.engine import Engine
from trt_frontend.backend.trt.verification import Check, tensor_errors
from trt_frontend.errors import ModelError
from trt_frontend.features.xfeat import layout
from trt_frontend.features.xfeat.parameters import STRIDE, XFeatParameters
from trt_frontend.imaging.sample import sample_picture
from trt_frontend.storage import user_path

if TYPE_CHECKING:
    from trt_frontend.features.xfeat.graphs import Layers

PUBLISHER_URL = (
    "https://github.com/verlab/accelerated_features/raw/"
    "e92685f57f8318b18725c5c8c0bd28c7fe188d9a/weights"
)
WEIGHTS = PublishedFile(
    PUBLISHER_URL,
    "xfeat.pt",
    6247949,
    "0f5187fd7bedd26c7fe6acc9685444493a165a35ecc087b33c2db3627f3ea10b",
)
_PROBE_SIZE = 160, 128
_SAME_LOGITS = 0.05
_SAME_MAPS = 5e-3  # which an export in float16 meets


class XFeatNetwork(Network[XFeatParameters, layout.InputLayout]):
    title = "XFeat"
    suits_cpu = True
    engine_options = *Network.engine_options, "max_image_size"

    @staticmethod
    def read(parameters: XFeatParameters) -> Model:
        """The model's metadata then has its `weights_id`."""
        from trt_frontend.features.xfeat import checkpoint, exports  # which import onnx

        if parameters.precision == "int8":
            raise XFeatNetwork.no_int8()
        path = user_path(parameters.model)
        if not parameters.model:
            weights = fetch_weights(WEIGHTS, parameters.offline)
            model = Model(WEIGHTS.name, checkpoint.build_onnx(weights))
        elif is_weights_file(path):
            model = Model(path.name, checkpoint.build_onnx(read_weights(path)))
        elif (model := read_model(path)).is_engine:
            metadata = {"weights_id": model.digest[:8]} | model.metadata
            return dataclasses.replace(model, metadata=metadata)
        else:
            model = exports.ending_at_heads(model) or model
        return dataclasses.replace(model, metadata={"weights_id": exports.identity(model)})

    @staticmethod
    def recognises(path: Path) -> bool:
        """Tell whether a file holds XFeat, without running it."""
        from trt_frontend.features.xfeat import checkpoint, exports

        try:
            if is_weights_file(path):
                return any(key.endswith(checkpoint.FIRST_KEY) for key in read_weights(path).tensors)
            model = read_model(path)
            return not model.is_engine and bool(exports.ending_at_heads(model))
        except ModelError:
            return False

    def recognise_inputs(self, specs: list[InputSpec]) -> layout.InputLayout:
        return layout.recognise_input(self.model.name, specs, self.parameters)

    def sample(self) -> Tensors:
        return self.inputs.tensors(sample_picture(_PROBE_SIZE), self.inputs.dtype != np.uint8)

    @cached_property
    def layers(self) -> "Layers | None":
        """The weights, if the model answers as the publisher's architecture does with them."""
        from trt_frontend.features.xfeat import exports, graphs

        if self.model.is_engine or not (layers := exports.read_layers(self.model)):
            return None
        if any(side % STRIDE for side in self.inputs.fixed):
            return None
        plain = Model(self.model.name, graphs.whole_graph(layers))
        if plain.content == self.model.content:
            return layers
        image = sample_picture(self.inputs.fit(*_PROBE_SIZE)[1])
        fed = self.inputs.tensors(image, not self.standardises_itself())
        found = self._maps(cached_run(self.model, fed))
        expected = self._maps(cached_run(plain, self._plain_inputs.tensors(image)))
        if found.logits.shape != expected.logits.shape:
            return None
        errors = tensor_errors(found._asdict(), expected._asdict())
        return layers if all(error < _SAME_MAPS for error in errors.values()) else None

    def load_engine(self, *, may_rewrite: bool = True) -> Engine:
        if not self.model.is_engine:
            self.standardises_itself()  # which refuses another network, before a long build
        return super().load_engine(may_rewrite=may_rewrite)

    def rewrite(self) -> Rewrite | None:
        """Leave the thin first layers and the heads to layers.cu. The engine holds the rest."""
        from trt_frontend.features.xfeat import graphs

        if not (layers := self.layers):
            return None
        name, is_half = self.model.name, self.parameters.precision == "fp16"
        packed = (graphs.TRUNK_INPUT, graphs.TRUNK_OUTPUT) if is_half else ()
        trunk = Model(name, graphs.trunk_graph(layers), packed=packed)
        smallest, usual, largest = map(graphs.trunk_shape, self.inputs.sizes)

        def sample() -> Tensors:
            image = self._plain_inputs.tensors(sample_picture(_PROBE_SIZE))
            return CpuNetwork(Model(name, graphs.stem_graph(layers))).run(image)

        return Rewrite(trunk, {graphs.TRUNK_INPUT: (smallest, usual, largest)}, Check(sample))

    def standardises_itself(self, runtime: Runtime | None = None) -> bool:
        """Most exports do, and some leave it to the caller. Only the former ignore contrast."""
        run = runtime.run if runtime else partial(cached_run, self.model)
        dim = (sample_picture(_PROBE_SIZE) // 2).astype(np.uint8)
        first, second = (self._maps(run(self.inputs.tensors(n, False))) for n in (dim, dim + dim))
        with np.errstate(invalid="ignore"):
            ignores_contrast = np.abs(first.logits - second.logits).mean() < _SAME_LOGITS
        if self.inputs.dtype == np.uint8 and not ignores_contrast:
            raise ModelError(f"{self.model.name} takes uint8, but does not standardise the image")
        return bool(ignores_contrast)

    def describe(self, runtime: Runtime) -> str:
        where = "in the graph" if self.standardises_itself(runtime) else "before the graph"
        return f"images are standardised {where}\nweights: {self.model.metadata.get('weights_id')}"

    @property
    def _plain_inputs(self) -> layout.InputLayout:
        """Those of the checkpoint's graph, at this model's sizes."""
        changes: dict[str, Any] = {"name": layout.IMAGE, "dtype": np.dtype(np.float32)}
        return dataclasses.replace(self.inputs, batch=1, channels=1, channels_last=False, **changes)

    def _maps(self, outputs: Tensors) -> layout.Maps:
        return layout.recognise_outputs(self.model.name, outputs)
