"""A second of made-up frames, which takes the odometry through all of its compiled code."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import make_pose
from trt_frontend.geometry.rig import Imu, Rig
from trt_frontend.odometry.samples import ImuSample
from trt_frontend.results import Features
from trt_frontend.tracking.observation import Observation

_CAMERA = Camera(128, 96, [100, 0, 64, 0, 100, 48, 0, 0, 1])
RIG = Rig([_CAMERA] * 2, [np.eye(4), make_pose(np.eye(3), (0.1, 0, 0))], imu=Imu(np.eye(4)))
_DISPARITY_PX = 6


def frames() -> Iterator[tuple[int, list[Observation | None], Any, list[ImuSample]]]:
    """A stereo pair and an IMU, at rest before a wall, a corner of which goes dark.

    In the end there is a depth image, and then only half of the wall is left, and no image.
    """
    random = np.random.default_rng(0)
    wall = cv2.blur(random.integers(0, 256, (96, 128), np.uint8), (3, 3))
    points = (np.indices((8, 6)).reshape(2, -1).T * 12 + 18).astype(np.float32)
    descriptors = random.integers(0, 256, (len(points), 32), np.uint8)
    features = Features(points, np.ones(len(points), np.float32), descriptors, "rehearsal")
    for stamp_ns in range(0, 1_700_000_000, 100_000_000):
        views: list[Observation | None] = [
            Observation(features, _CAMERA, np.roll(wall, -shift, axis=1))
            for shift in (0, _DISPARITY_PX)
        ]
        wall[:28, :28] = 0
        depth = np.full(wall.shape, 1667, np.uint16) if stamp_ns == 1_400_000_000 else None
        if stamp_ns == 1_400_000_000:
            wall[:, :64] = 0
        if stamp_ns == 1_600_000_000:
            views = [Observation(features, _CAMERA)] * 2
        noise = random.normal(0, 0.002, (10, 6)).tolist()
        yield (
            stamp_ns,
            views,
            depth,
            [
                ImuSample(stamp_ns + (n - 9) * 10_000_000, (a, b, c), (x, y - 9.81, z))
                for n, (a, b, c, x, y, z) in enumerate(noise)
            ],
        )
