"""The tracker's parameters."""

from dataclasses import dataclass

from trt_frontend.backend.devices import DeviceParameters
from trt_frontend.parameters import setting

MAX_TRACKS = 10000


@dataclass(frozen=True, kw_only=True)
class TrackerParameters(DeviceParameters):
    max_tracks: int = setting(400, "Most tracks in one image.", (1, MAX_TRACKS), live=True)
    min_distance_px: float = setting(
        0.0,
        "How far a new track keeps from the others. 0: so that `max_tracks` fill the image.",
        (0, 1000),
        live=True,
    )
    search_radius_px: float = setting(
        48.0, "How far from its expected place a track's keypoint is sought.", (1, 5000), live=True
    )
    max_error_px: float = setting(
        1.5,
        "A track ends when it strays this far from the scene's motion, and a stereo match is "
        "refused this far from its epipolar line.",
        (0.1, 100),
        live=True,
    )
    min_depth_m: float = setting(0.1, "Nearer points get no depth.", (0.001, 1000), live=True)
    max_depth_m: float = setting(200.0, "Further points get no depth.", (0.01, 1e6), live=True)
    min_inliers: int = setting(
        15, "Fewest tracks with depth that a pose may rest on.", (6, MAX_TRACKS), live=True
    )
    keyframe_spacing: float = setting(
        1.0,
        "Scales how far the view may change between keyframes. More is quicker, and less exact.",
        (0.25, 2),
        live=True,
    )
    planar: bool = setting(
        False, "The base keeps its first height, roll and pitch, as on a flat floor."
    )
