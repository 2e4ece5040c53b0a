"""SuperPoint's TensorRT engine."""

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.builder import NO_GPU, target_gpu
from trt_frontend.backend.driver import gpu
from trt_frontend.backend.engine import Engine
from trt_frontend.backend.engine_loader import cached_plan, load_engine, load_ready_engine
from trt_frontend.backend.model import Model
from trt_frontend.backend.tensors import onnx_inputs
from trt_frontend.features.superpoint.layout import InputLayout, Size, recognise_input
from trt_frontend.features.superpoint.parameters import SuperPointParameters


def open_engine(model: Model, parameters: SuperPointParameters) -> tuple[Engine, InputLayout]:
    """Load the engine, building it if need be. Call with the context current."""
    if model.is_engine:
        engine = load_ready_engine(model, parameters)
        return engine, recognise_input(model.name, engine.inputs, parameters)
    layout = recognise_input(model.name, onnx_inputs(model), parameters)
    engine = load_engine(
        model,
        layout.profile,
        parameters,
        lambda: {layout.name: layout.tensor(_sample_picture(layout.usual))},
    )
    return engine, layout


def build_ahead(model: Model, parameters: SuperPointParameters) -> tuple[Model, str]:
    """Put the engine in the cache. Return its plan, and how it was verified."""
    if target_gpu() == NO_GPU and not model.is_engine:
        layout = recognise_input(model.name, onnx_inputs(model), parameters)
        return cached_plan(model, layout.profile, parameters), "unverified: there is no GPU here"
    with gpu():
        engine, _ = open_engine(model, parameters)
    return engine.plan, engine.verification


def _sample_picture(size: Size) -> NDArray[np.float32]:
    """Draw overlapping boxes, whose corners excite the network as a real scene does."""
    random = np.random.default_rng(0)
    picture = np.full(size[::-1], 0.5, np.float32)
    for x, y, width, height in (random.random((300, 4)) * (*size, 60, 60)).astype(int):
        picture[y : y + height, x : x + width] = random.random()
    return np.asarray(cv2.GaussianBlur(picture, (0, 0), 0.8))
