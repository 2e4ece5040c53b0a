"""What fit.cuh takes and gives, as part of a job."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.jobs import Job
from trt_frontend.geometry.algebra import Array
from trt_frontend.odometry.cuda.definitions import MOST_STEPS
from trt_frontend.odometry.cuda.landmarks import LANDMARKS
from trt_frontend.odometry.locating.fit import Fit, Start
from trt_frontend.odometry.window.bundle import CALIBRATION
from trt_frontend.odometry.window.noise import Noise

FIT = struct.Struct(f"{LANDMARKS.size}s3q128s288s48s{8 * MOST_STEPS}s2d9Q")
SIZES = {"SIGHT": 23, "PRIOR": 21, "POINT": 24}  # in doubles

_COVARIANCE, _FIGURES, _SENSITIVITY = 16, 52, 57  # where they begin in `Fitted`
_WORK_BYTES = 16, 4, *(8 * each for each in SIZES.values())  # for each measurement


class LaidOutFit(NamedTuple):
    header: bytes
    result: int
    agrees: int
    cameras: int

    def read(self, job: Job, agrees: NDArray[np.bool_]) -> Fit:
        count = _SENSITIVITY + 6 * CALIBRATION * self.cameras
        values = job.read(self.result, np.float64, count).copy()
        tracked, inliers, tried, noise_px, support = values[_FIGURES:_SENSITIVITY].tolist()
        return Fit(
            values[:_COVARIANCE].reshape(4, 4),
            values[_COVARIANCE:_FIGURES].reshape(6, 6),
            values[_SENSITIVITY:].reshape(6, -1),
            agrees,
            int(tracked),
            int(inliers),
            int(tried),
            noise_px,
            support,
        )


def lay_out_fit(
    job: Job,
    landmarks: tuple[bytes, int],
    mounts: tuple[int, int],
    count: int,
    start: Start,
    noise: Noise,
) -> LaidOutFit:
    """For `count` measurements. `landmarks` are their header and number, and `mounts` their
    address and number."""
    (known, rows), (address, cameras) = landmarks, mounts
    result, agrees = job.result(8 * (_SENSITIVITY + 6 * CALIBRATION * cameras)), job.result(count)
    work = [job.scratch(count * each) for each in _WORK_BYTES]
    scales_px: Array = np.maximum(start.least_scales_px, noise.scale_px)
    header = FIT.pack(
        known,
        count,
        cameras,
        len(scales_px),
        start.pose.tobytes(),
        start.prior.tobytes(),
        start.pull.tobytes(),
        scales_px.tobytes(),
        *noise,
        address,
        result,
        agrees,
        job.zeros(4 * rows * cameras),
        *work,
    )
    return LaidOutFit(header, result, agrees, cameras)
