"""Compare an engine with ONNX Runtime. Engines can build without complaint and answer wrongly."""

import numpy as np

from trt_frontend.backend.cpu_network import CpuNetwork
from trt_frontend.backend.engine import Engine
from trt_frontend.backend.model import Model
from trt_frontend.backend.tensors import Tensors
from trt_frontend.errors import EngineError, ModelError

TOLERANCES = {"fp32": 1e-3, "fp16": 3e-2}
"""The largest accepted |engine - reference| / |reference| (L2) of any output."""
UNVERIFIED = "unverified"


def verify(engine: Engine, model: Model, sample: Tensors, precision: str) -> str:
    """Return the verdict for people, or raise EngineError if the engine is wrong."""
    try:
        expected = CpuNetwork(model).run(sample)
    except ModelError as error:
        return f"{UNVERIFIED}: {error}"
    # A graph that is itself FP16 is no more exact than that, whatever was asked for.
    if any(array.dtype == np.float16 for array in sample.values()):
        precision = "fp16"
    return compare(engine.run(sample), expected, precision, model.name)


def compare(found: Tensors, expected: Tensors, precision: str, name: str) -> str:
    worst, tolerance = 0.0, TOLERANCES[precision]
    for output, reference in expected.items():
        error = np.inf
        if output in found and found[output].shape == reference.shape:
            exact = reference.astype(np.float64)
            error = float(np.linalg.norm(found[output] - exact) / (np.linalg.norm(exact) + 1e-12))
        if not error <= tolerance:
            remedy = "precision fp32" if precision == "fp16" else "another TensorRT version"
            raise EngineError(
                f"the {precision} engine for {name} answers wrongly: its output {output!r} is "
                f"{error:.2g} from ONNX Runtime's, and {tolerance:g} is allowed. Try {remedy}."
            )
        worst = max(worst, error)
    return f"verified against ONNX Runtime (error {worst:.1e}, limit {tolerance:g})"
