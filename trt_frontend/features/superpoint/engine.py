"""SuperPoint's TensorRT engine."""

from trt_frontend.backend.builder import NO_GPU, target_gpu
from trt_frontend.backend.driver import gpu
from trt_frontend.backend.engine import Engine
from trt_frontend.backend.engine_loader import build_without_gpu, load_engine, load_ready_engine
from trt_frontend.backend.model import Model
from trt_frontend.backend.tensors import onnx_inputs
from trt_frontend.backend.verification import Check
from trt_frontend.features.superpoint.layout import InputLayout, recognise_input
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.imaging.sample import sample_picture


def open_engine(model: Model, parameters: SuperPointParameters) -> tuple[Engine, InputLayout]:
    """Load the engine, building it if need be. Call with the context current."""
    if model.is_engine:
        engine = load_ready_engine(model, parameters)
        return engine, recognise_input(model.name, engine.inputs, parameters)
    layout = recognise_input(model.name, onnx_inputs(model), parameters)
    check = Check(
        lambda: {layout.name: layout.tensor(layout.picture(sample_picture(layout.usual)))}
    )
    return load_engine(model, layout.profile, parameters, check), layout


def build_ahead(model: Model, parameters: SuperPointParameters) -> tuple[Model, str]:
    """Put the engine in the cache. Return its plan, and how it was verified."""
    if target_gpu() == NO_GPU and not model.is_engine:
        layout = recognise_input(model.name, onnx_inputs(model), parameters)
        return build_without_gpu(model, layout.profile, parameters)
    with gpu():
        engine, _ = open_engine(model, parameters)
    return engine.plan, engine.verification
