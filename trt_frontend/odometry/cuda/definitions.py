"""The constants that the odometry's kernels share with their twins."""

from trt_frontend.geometry import algebra
from trt_frontend.odometry import measuring
from trt_frontend.odometry.locating import fit
from trt_frontend.odometry.window import bundle, noise, views

MOST_STEPS = len(fit.FROM_AFAR_PX)


def defines(**own: int) -> dict[str, str]:
    numbers = {
        name: value
        for module in (algebra, bundle, fit, measuring, noise, views)
        for name, value in vars(module).items()
        if name.isupper() and name[0] != "_" and isinstance(value, int | float)
    }
    numbers |= {
        "UNKNOWN_ANGLE": float(bundle.UNKNOWN_INFORMATION[0, 0]),
        "UNKNOWN_RANGE": float(bundle.UNKNOWN_INFORMATION[2, 2]),
        "NO_PRIOR": float(fit.NO_PRIOR[0, 0]),
        "MOST_STEPS": MOST_STEPS,
    }
    return {name: repr(value) for name, value in (numbers | own).items()}
