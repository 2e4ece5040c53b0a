"""A network that turns a whole image into one vector, as NetVLAD does."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.frames import as_frame
from trt_frontend.backend.devices import Processor
from trt_frontend.backend.models import InputSpec, Model, Tensors, describe_shapes, read_model
from trt_frontend.backend.models.hub import fetch
from trt_frontend.backend.models.weights import read_weights
from trt_frontend.backend.network import Network
from trt_frontend.backend.trt.builder import EngineParameters
from trt_frontend.backend.trt.engine import Engine
from trt_frontend.backend.trt.runner import Runner
from trt_frontend.errors import ModelError, ParameterError
from trt_frontend.imaging.sample import sample_picture
from trt_frontend.odometry.keyframe import GlobalDescriptor
from trt_frontend.places.parameters import GlobalParameters
from trt_frontend.storage import user_path

_DINOV2 = re.compile(r"dinov2|facebook/dinov2-(small|base|large)")
_MEAN_AND_SCALE = {
    "unit": ((0, 0, 0), (255, 255, 255)),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "bytes": ((0, 0, 0), (1, 1, 1)),
}


class GlobalModel(Processor[GlobalParameters, Callable[[Tensors], Tensors]]):
    """Runs an ONNX file or an engine on TensorRT, or on ONNX Runtime where there is no GPU.

    `dinov2`, or a size of it such as `facebook/dinov2-base`, is downloaded once from the Hugging
    Face hub. Further keyword arguments are the fields of `GlobalParameters`.
    """

    def __init__(
        self,
        global_model: str | os.PathLike[str],
        device: str = GlobalParameters.device,
        **options: object,
    ) -> None:
        parameters = GlobalParameters.create(
            dict(options, global_model=global_model, device=device)
        )
        network = GlobalNetwork.open(parameters)
        runtime = network.load(parameters.device)
        model, self._input = network.model, network.inputs
        run = Runner(runtime).run if isinstance(runtime, Engine) else runtime.run
        super().__init__(parameters, run, runtime.device, runtime.description)
        self._name = model.name
        identity = f"{model.digest} {parameters.global_input} {self._input.shape}"
        self.kind = f"global_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
        self.describe(sample_picture(self._input.size, 3))

    def describe(self, image: Any) -> GlobalDescriptor:
        """Take a grey or BGR image: a NumPy array, or a `Frame` of one."""
        with self._lock:
            outputs = self._open_pipeline()(self._input.tensors(as_frame(image).pixels))
        batch = self._input.shape[:1]  # if the export fixes one, it holds copies of the image
        firsts = (each[:1] if each.shape[:1] == batch else each for each in outputs.values())
        vectors = [each for each in firsts if 1 < each.size == max(each.shape, default=0)]
        if len(vectors) != 1:
            shapes = describe_shapes({name: each.shape for name, each in outputs.items()})
            raise ModelError(f"{self._name} must give exactly one vector; it gives {shapes}")
        vector = vectors[0].ravel().astype(np.float64)
        if not np.isfinite(vector).all():
            raise ModelError(f"{self._name} gives NaN or infinity: try precision fp32")
        unit = vector / max(float(np.linalg.norm(vector)), 1e-12)
        return GlobalDescriptor(self.kind, unit.astype(np.float16))


class _Input:
    """The model's image tensor. The whole image is squeezed into it, as such models are trained."""

    def __init__(self, model: str, specs: list[InputSpec], parameters: GlobalParameters) -> None:
        dims = specs[0].shape if len(specs) == 1 else ()
        if len(dims) != 4 or not {dims[1], dims[3]} & {1, 3}:
            found = describe_shapes({spec.name: spec.shape for spec in specs})
            raise ModelError(
                f"{model} must take one image, BxCxHxW or BxHxWxC with 1 or 3 channels; "
                f"it takes {found}"
            )
        self.name, self._dtype = specs[0].name, specs[0].dtype
        self._channels_last = dims[1] not in (1, 3)
        width, height = parameters.global_size
        usual = (1, height, width, 3) if self._channels_last else (1, 3, height, width)
        usual_dims = specs[0].limits[1] if specs[0].limits else usual
        self.shape = tuple(a if a > 0 else b for a, b in zip(dims, usual_dims, strict=True))
        order = (3, 1, 2) if self._channels_last else (1, 2, 3)
        self._channels, height, width = (self.shape[axis] for axis in order)
        self.size = width, height
        self.profile = {self.name: (self.shape, self.shape, self.shape)}
        values = "bytes" if self._dtype.kind != "f" else parameters.global_input
        self._mean, self._scale = np.array(_MEAN_AND_SCALE[values], np.float32)[:, : self._channels]

    def tensors(self, image: NDArray[Any]) -> Tensors:
        small = cv2.resize(image, self.size, interpolation=cv2.INTER_AREA)
        rgb = cv2.cvtColor(small, cv2.COLOR_GRAY2RGB if small.ndim == 2 else cv2.COLOR_BGR2RGB)
        pixels = rgb if self._channels == 3 else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
        values = (pixels - self._mean) / self._scale
        values = values if self._channels_last else values.transpose(2, 0, 1)
        return {self.name: np.ascontiguousarray(np.broadcast_to(values, self.shape), self._dtype)}


class GlobalNetwork(Network[GlobalParameters, _Input]):
    title = "The global model"
    engine_options = *EngineParameters.settings(), "global_model", "global_input", "global_size"

    @staticmethod
    def read(parameters: GlobalParameters) -> Model:
        if parameters.precision == "int8":
            raise ParameterError(
                "the global model cannot be calibrated: use precision fp16 or fp32"
            )
        name, path = parameters.global_model, user_path(parameters.global_model)
        if _DINOV2.fullmatch(name) and not path.is_file():
            repository = "facebook/dinov2-small" if name == "dinov2" else name
            return _dinov2(fetch(repository, "model.safetensors", parameters.offline), parameters)
        if path.suffix.lower() == ".safetensors":
            return _dinov2(path, parameters)
        if path.suffix.lower() in (".pt", ".pth", ".ckpt"):
            raise ModelError(f"{path} is a training checkpoint: export it to ONNX first")
        return read_model(path)

    def recognise_inputs(self, specs: list[InputSpec]) -> _Input:
        return _Input(self.model.name, specs, self.parameters)

    def sample(self) -> Tensors:
        return self.inputs.tensors(sample_picture(self.inputs.size, 3))


def _dinov2(path: Path, parameters: GlobalParameters) -> Model:
    from trt_frontend.places.retrieval.dinov2 import build_onnx  # which imports onnx

    if parameters.global_input != "unit":
        raise ParameterError("DINOv2 standardises its own input: leave global_input at `unit`")
    return Model("DINOv2", build_onnx(read_weights(path), parameters.global_size))
