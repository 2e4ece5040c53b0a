"""What every job of a frame is told, and what the last one has reported."""

import struct

import numpy as np

from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.poses import Pose
from trt_frontend.imaging.depth.interpolation import inverse_depths_at
from trt_frontend.odometry.frame import RigFrame
from trt_frontend.odometry.locating.fit import Fit
from trt_frontend.odometry.resident.memory import RING, Memory
from trt_frontend.odometry.resident.plans import Plans
from trt_frontend.odometry.window.bundle import CALIBRATION
from trt_frontend.odometry.window.noise import Noise
from trt_frontend.tracking.flow.cuda import CudaFlow
from trt_frontend.tracking.flow.method import MAX_CAMERAS
from trt_frontend.tracking.parameters import TrackerParameters

_STEP = struct.Struct(f"q6i128s128s4d{MAX_CAMERAS + 1}Q{128 * MAX_CAMERAS}s{128 * MAX_CAMERAS}s")
STEP_BYTES = _STEP.size

_ON_DEVICE = np.empty(0, np.bool_)


class Steps:
    """Keeps the `Step` of kernels/map.cuh, whose fields these are. Call `begin` for each frame."""

    frame: RigFrame
    options: TrackerParameters

    def __init__(self, kernels: Kernels, flow: CudaFlow, memory: Memory) -> None:
        self.flow, self.memory, self.report = flow, memory, memory.report
        self.plans, cameras = Plans(kernels, flow, memory), memory.sizes.cameras
        self.number = 1  # which marks the landmarks that were rejected before an upload
        self.table = self.side = self.described = self.ring = 0
        self._sensitivity = self.report["sensitivity"][: 6 * CALIBRATION * cameras].reshape(6, -1)
        self._padding = (0,) * (MAX_CAMERAS - cameras)

    def begin(
        self,
        frame: RigFrame,
        noise: Noise,
        options: TrackerParameters,
        snapshot: int,
        gives_ranges: bool,
    ) -> None:
        self.frame, self.options, self._snapshot = frame, options, snapshot
        self._flags = frame.depth is not None, gives_ranges
        self._limits = *noise, options.min_depth_m, options.min_distance_px

    def header(self, pose: Pose, last_pose: bytes = b"", last_mounts: bytes = b"") -> bytes:
        """Start the pyramids that the job needs before this."""
        targets = [each.pyramid.key if each and each.pyramid else 0 for each in self.frame.pictures]
        return _STEP.pack(
            *(self.number, self.table, self.side, self.described, self.ring, *self._flags),
            *(pose.tobytes(), last_pose, *self._limits, *targets, *self._padding, self._snapshot),
            *(self.frame.mounts.tobytes(), last_mounts),
        )

    def end(self, is_keyframe: bool) -> None:
        """Make the frame's tracks those that the next one continues."""
        self.table, self.ring = 1 - self.table, (self.ring + 1) % RING
        self.described ^= is_keyframe

    def counts(self, is_next: bool = True) -> list[int]:
        """Of each camera's own tracks: in this frame, or in the last."""
        counts: list[int] = self.report["own"].tolist()[self.table ^ is_next]
        return counts

    def fit(self) -> Fit:
        """Its `agrees` stay on the device."""
        tracked, inliers, tried, noise_px, support = self.report["figures"].tolist()
        matrices: tuple[Array, Array] = self.report["pose"].copy(), self.report["covariance"].copy()
        counts = int(tracked), int(inliers), int(tried)
        return Fit(*matrices, self._sensitivity.copy(), _ON_DEVICE, *counts, noise_px, support)

    def sample_depth(self, count: int) -> None:
        """At the first camera's tracks. Sending the whole image would take longer."""
        assert self.frame.depth is not None
        pixels = self.memory.pixels[:count]
        self.memory.inverse_depths[:count] = inverse_depths_at(self.frame.depth, pixels)
