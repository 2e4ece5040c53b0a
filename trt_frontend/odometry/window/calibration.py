"""Which errors of the calibration the window corrects, and what is then left of all of them.

A stereo partner's centre that is 0.3 px off makes a road 1 % too long, and the window can see that.
It corrects the roll, focal length and centre of each camera that mostly overlaps an earlier one.
The rest stays as stated: left free, it would absorb what a lens model misses, and bend the path.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, part
from trt_frontend.geometry.algebra import RIDGE, Array, factorise, inverse_of, substitute
from trt_frontend.geometry.rig import Rig
from trt_frontend.odometry.adjusting.uncertainty import submatrix
from trt_frontend.odometry.frame import layout_of
from trt_frontend.odometry.window.bundle import CALIBRATION

_CORRECTED = np.array([5, 6, 7, 8])
# Measurements share errors, so they say this many times less than their count suggests.
_CAUTION = 2.0
# A late view is placed by a velocity that is this far off, in m/s and rad/s.
_VELOCITY_SIGMA = 0.2


class Corrected(NamedTuple):
    free: NDArray[np.intp]
    sigmas: Array
    moved: Array


class Calibration:
    """`sigmas` are the stated ones, and `free` indexes those of the errors that are corrected."""

    def __init__(self, rig: Rig, delays_s: Array) -> None:
        stated = rig.uncertainty
        mount = [stated.translation_m] * 3 + [stated.rotation_rad] * 3
        lens = [stated.focal, stated.centre_px, stated.centre_px, stated.depth]
        late = np.outer(delays_s, [_VELOCITY_SIGMA] * len(mount) + [0] * len(lens))
        self.sigmas = np.hypot([*mount, *lens], late).ravel()
        self.sigmas[:6] = 0  # the first camera is the body
        partners = sorted(layout_of(rig).partners)
        free = (CALIBRATION * np.array(partners, np.intp)[:, None] + _CORRECTED).ravel()
        self.free = free[self.sigmas[free] > 0]

    def corrected(self, moved: Array | None) -> Corrected:
        """For corrections that have `moved` so far from where they began. With None, hold all."""
        free = self.free[:0] if moved is None else self.free
        return Corrected(free, self.sigmas[free], np.empty(0) if moved is None else moved[free])

    def errors(self, information: Array) -> Array:
        """Return the errors that remain, with a column for each independent cause of them.

        `information` is what the measurements say of the calibration, with all else eliminated.
        """
        return _errors(information, self.sigmas, self.free)


@part
def correcting_step(
    hessian: Array, gradient: Array, others: NDArray[np.intp], first: int, corrected: Corrected
) -> Array:
    """One step of the `others` with the corrections, which is enough: they enter linearly.

    The calibration's unknowns start at `first`.
    """
    (own, sigmas, moved), free = corrected, np.empty(len(others) + len(corrected.free), np.intp)
    for a in range(len(free)):
        free[a] = others[a] if a < len(others) else first + own[a - len(others)]
    matrix, descent, step = submatrix(hessian, free), np.empty(len(free)), np.zeros(len(gradient))
    for a, i in enumerate(free):
        descent[a] = -gradient[i]
        matrix[a, a] += RIDGE * (abs(matrix[a, a]) + RIDGE)
        k = a - len(free) + len(sigmas)
        if k >= 0:
            matrix[a, a] += 1 / sigmas[k] ** 2
            descent[a] -= moved[k] / sigmas[k] ** 2
    if factorise(matrix):
        substitute(matrix, descent)
        for a, i in enumerate(free):
            step[i] = descent[a]
    return step


@brief
def _errors(information: Array, sigmas: Array, free: NDArray[np.intp]) -> Array:
    """In units of the `sigmas`, the prior is the identity."""
    errors, posterior = np.zeros(information.shape), submatrix(information, free)
    for i in range(len(sigmas)):
        errors[i, i] = sigmas[i]
    cautious = posterior.copy()
    for a, i in enumerate(free):
        for b, j in enumerate(free):
            posterior[a, b] = information[i, j] * sigmas[i] * sigmas[j] + (a == b)
            cautious[a, b] = information[i, j] * sigmas[i] * sigmas[j] / _CAUTION + (a == b)
    follows, spread = inverse_of(posterior), inverse_of(cautious)
    if not factorise(spread):
        return errors
    for a, i in enumerate(free):
        for j in range(len(sigmas)):  # a correction takes up some of the errors that are held
            errors[i, j] = 0.0
            for b, k in enumerate(free):
                errors[i, j] -= (
                    sigmas[i] * follows[a, b] * information[k, j] * sigmas[k] * sigmas[j]
                )
        for b, j in enumerate(free):
            errors[i, j] = sigmas[i] * spread[a, b] * (b <= a)
    return errors
