"""The constants that the kernels share with their twins."""

from pathlib import Path

from trt_frontend.backend.cuda.kernels import defines_of
from trt_frontend.geometry import algebra
from trt_frontend.odometry import measuring
from trt_frontend.odometry.locating import fit
from trt_frontend.odometry.resident import adjuster, keyframes, memory, plans, steps
from trt_frontend.odometry.search import association, sharing
from trt_frontend.odometry.window import bundle, landmarks, noise, views
from trt_frontend.tracking import describing, observation, renewal, spacing, stereo, table
from trt_frontend.tracking.flow import cuda

SOURCE = Path(__file__).with_name("kernels") / "odometry.cu"

_MODULES = (
    *(algebra, describing, observation, renewal, spacing, stereo, table),
    *(association, bundle, fit, landmarks, measuring, noise, sharing, views),
    *(adjuster, keyframes, memory, plans, steps),
)
_NUMBERS = {name: value for module in _MODULES for name, value in vars(module).items()} | {
    "UNKNOWN_ANGLE": float(bundle.UNKNOWN_INFORMATION[0, 0]),
    "UNKNOWN_RANGE": float(bundle.UNKNOWN_INFORMATION[2, 2]),
    "NO_PRIOR": float(fit.NO_PRIOR[0, 0]),
    "FIRST_SCALE_PX": float(fit.FROM_AFAR_PX[0]),
    "SECOND_SCALE_PX": float(fit.FROM_AFAR_PX[1]),
    "AFAR_STEPS": len(fit.FROM_AFAR_PX),
    "NEAR_STEPS": len(fit.FROM_NEAR_PX),
}
DEFINES = cuda.DEFINES | defines_of(_NUMBERS)
