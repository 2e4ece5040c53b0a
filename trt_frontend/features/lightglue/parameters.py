"""LightGlue's parameters."""

from dataclasses import dataclass

from trt_frontend.backend.devices import DeviceParameters
from trt_frontend.backend.trt.builder import EngineParameters
from trt_frontend.parameters import setting

MAX_KEYPOINTS = 8192
"""In one image. Time and memory grow with the square of the count."""


@dataclass(frozen=True, kw_only=True)
class LightGlueParameters(EngineParameters, DeviceParameters):
    model: str = setting(
        "", "LighterGlue checkpoint, ONNX file or engine. Empty: the publisher's, downloaded once."
    )
    layers: int = setting(0, "How many of a checkpoint's layers to run; 0 is all.", (0, 64))
    min_score: float = setting(0.1, "A match's confidence is above this.", (0, 1), live=True)
    max_keypoints: int = setting(
        2048,
        "The engine is built for so many in an image, and its memory grows with their square. "
        "An image with more has a larger one built.",
        (1, MAX_KEYPOINTS),
    )
    workspace_mb: int = setting(4096, "Scratch memory that one layer may use.", (16, 65536))
    optimization_level: int = setting(
        0, "How hard TensorRT searches for fast kernels; 0 builds soonest.", (0, 5)
    )
