"""XFeat's parameters."""

from dataclasses import dataclass

from trt_frontend.backend.trt.builder import EngineParameters
from trt_frontend.features.descriptors import FLOAT_DESCRIPTOR_TYPES
from trt_frontend.features.extractor import ExtractorParameters
from trt_frontend.parameters import setting

STRIDE = 32
"""Of the network's coarsest map. Its input's sides are multiples of this."""


@dataclass(frozen=True, kw_only=True)
class XFeatParameters(EngineParameters, ExtractorParameters):
    model: str = setting(
        "", "Checkpoint, ONNX file or engine. Empty: the publisher's, downloaded once."
    )
    score_threshold: float = setting(
        0.05, "A keypoint's probability is above this.", (0, 1), live=True
    )
    nms_radius: int = setting(2, "Keypoints are the peaks within this many px.", (0, 32), live=True)
    descriptor_type: str = setting(
        "float32", "How descriptors are stored.", choices=FLOAT_DESCRIPTOR_TYPES
    )
    min_image_side: int = setting(
        0, "Enlarge an image whose longer side is below this, for more keypoints.", (0, 8192)
    )
    max_image_size: tuple[int, int] = setting(
        (1920, 1280), "Larger images are shrunk to fit. GPU memory grows with it.", (STRIDE, 8192)
    )
    optimization_level: int = setting(
        0, "How hard TensorRT searches for fast kernels; 0 builds soonest.", (0, 5)
    )
