"""SuperPoint's parameters."""

from dataclasses import dataclass

from trt_frontend.backend.trt.builder import EngineParameters
from trt_frontend.features.descriptors import FLOAT_DESCRIPTOR_TYPES
from trt_frontend.features.extractor import ExtractorParameters
from trt_frontend.parameters import setting

SMALLEST_SIDE = 16
DESCRIPTOR_SAMPLINGS = ("lightglue", "centered")


@dataclass(frozen=True, kw_only=True)
class SuperPointParameters(EngineParameters, ExtractorParameters):
    model: str = setting(
        "", "ONNX file, engine, checkpoint, .wts file or hub id. Empty: Magic Leap's, from the hub."
    )
    score_threshold: float = setting(0.005, "Keypoints score above this.", (0, 1), live=True)
    min_score_threshold: float = setting(
        0.0005, "Keypoints that replace masked ones score above this.", (0, 1), live=True
    )
    nms_radius: int = setting(4, "Keypoints are more than this many px apart.", (0, 32), live=True)
    border: int = setting(4, "Margin without keypoints, in px.", (0, 1024), live=True)
    subpixel: bool = setting(False, "Refine positions to a fraction of a pixel.", live=True)
    descriptor_type: str = setting(
        "float32", "How descriptors are stored.", choices=FLOAT_DESCRIPTOR_TYPES
    )
    descriptor_sampling: str = setting(
        "auto",
        "Where descriptors are interpolated. `auto` follows the checkpoint.",
        choices=("auto", *DESCRIPTOR_SAMPLINGS),
    )
    pca: str = setting("", "File from `trt-frontend fit-pca`, to shorten descriptors with.")
    image_size: tuple[int, int] = setting(
        (752, 480), "The size that the engine is tuned for.", (SMALLEST_SIDE, 8192)
    )
    max_image_size: tuple[int, int] = setting(
        (1920, 1280),
        "Larger images are shrunk to fit. GPU memory grows with it.",
        (SMALLEST_SIDE, 8192),
    )
    fixed_size: bool = setting(False, "Build for `image_size` alone; other sizes are fitted to it.")

    def lowest_threshold(self, has_mask: bool) -> float:
        return min(self.score_threshold, self.min_score_threshold if has_mask else 1)
