"""Key points and descriptors for visual SLAM, on CUDA and TensorRT or on the CPU."""

from trt_frontend.backend.frames import Frame
from trt_frontend.errors import FrontendError
from trt_frontend.features.orb.extractor import OrbExtractor
from trt_frontend.features.superpoint.extractor import SuperPointExtractor
from trt_frontend.results import Features

__all__ = ["Features", "Frame", "FrontendError", "OrbExtractor", "SuperPointExtractor"]
