"""Parameters of loop closure."""

from dataclasses import dataclass

from trt_frontend.backend.devices import DeviceParameters
from trt_frontend.backend.trt.builder import EngineParameters
from trt_frontend.parameters import setting

MAX_KEYPOINTS = 5000
MATCHER_OPTIONS = "precision", "offline"
"""The fields of `GlobalParameters` that hold for the matcher too."""


@dataclass(frozen=True, kw_only=True)
class LoopParameters(DeviceParameters):
    min_share: float = setting(
        0.2, "Share of two frames' keypoints that must agree, to count as a revisit.", (0, 1)
    )
    min_bridging_share: float = setting(
        0.08, "The same, for a frame between two others that reach `min_share`.", (0, 1)
    )
    min_inliers: int = setting(
        30, "Fewest keypoints that a revisit may rest on; half for such a frame.", (10, 5000)
    )
    confirmations: int = setting(
        2, "Further frames that must revisit the same stretch before any is reported.", (0, 100)
    )
    min_sequence: int = setting(
        6,
        "Keyframes that fainter matches must pass in order, to count as a revisit. They never do "
        "with 0, or with either share above its default.",
        (0, 1000),
    )
    candidates: int = setting(5, "Keyframes that the index proposes for each query.", (1, 1000))
    matcher_model: str = setting(
        "",
        "LightGlue's checkpoint or ONNX file, for candidates in doubt. `lighterglue` downloads "
        "XFeat's.",
    )
    check_odometry: bool = setting(True, "Drop closures that the odometry's uncertainty rules out.")
    recent_keyframes: int = setting(
        10,
        "A camera's latest keyframes, which its robot's frames are not compared with.",
        (1, 100000),
    )
    keyframe_motion: float = setting(
        0.1,
        "A frame becomes a keyframe when the view has moved by this part of its width. 0: all do.",
        (0, 1),
    )
    keyframes_only: bool = setting(
        False, "Query only keyframes, and the frames that may confirm them. Saves time."
    )
    keyframe_keypoints: int = setting(
        1000, "Most keypoints that are kept of one frame.", (20, MAX_KEYPOINTS)
    )
    max_memory_mb: float = setting(
        1024.0, "The map is thinned out to stay within this.", (0.1, 1e6)
    )

    @property
    def follows_sequences(self) -> bool:
        """Whoever raises a share wants no closure below it."""
        usual = LoopParameters.min_share, LoopParameters.min_bridging_share
        is_usual = self.min_share <= usual[0] and self.min_bridging_share <= usual[1]
        return is_usual and self.min_sequence > 0


@dataclass(frozen=True, kw_only=True)
class GlobalParameters(EngineParameters, DeviceParameters):
    optimization_level: int = setting(
        0, "How hard TensorRT searches for fast kernels. Above 0, builds take many minutes.", (0, 5)
    )
    global_model: str = setting(
        "",
        "`dinov2`, or an ONNX file or engine that turns an image into one vector, to propose more "
        "candidates.",
    )
    global_input: str = setting(
        "unit",
        "Its RGB values: from 0 to 1, standardised as for ImageNet, or from 0 to 255.",
        choices=("unit", "imagenet", "bytes"),
    )
    global_size: tuple[int, int] = setting(
        (320, 240), "Its input size, if the model leaves that open.", (16, 4096)
    )
