"""Key points, descriptors and objects for visual SLAM, on CUDA and TensorRT or on the CPU."""

from trt_frontend.backend.frames import Frame
from trt_frontend.detection.detector import Detector
from trt_frontend.detection.masking import mask_out
from trt_frontend.errors import FrontendError
from trt_frontend.features.orb.extractor import OrbExtractor
from trt_frontend.features.superpoint.extractor import SuperPointExtractor
from trt_frontend.results import Detections, Features

__all__ = [
    "Detections",
    "Detector",
    "Features",
    "Frame",
    "FrontendError",
    "OrbExtractor",
    "SuperPointExtractor",
    "mask_out",
]
