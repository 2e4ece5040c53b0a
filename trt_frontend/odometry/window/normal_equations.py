"""A bundle's normal equations, with the landmarks eliminated by the Schur complement.

They are summed in blocks of one SIMD value each: a block for each pose, and then two for each
camera, with its step and with the rest of its calibration.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import compiled, inner
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.vectors import Vector, column, cross, dot, into, plus, scaled, vector
from trt_frontend.lanes import DOUBLES, Lanes, aligned, load, store
from trt_frontend.odometry.window.bundle import (
    BEHIND_PX,
    CALIBRATION,
    INVERSE_RANGE,
    WEIGHTS,
    Bundle,
)

SETTLED = 0.04  # of chi squared, for each unknown. The next step would be far less.
DAMPING = 1e-7
_BLOCK = 6 * DOUBLES  # of the Hessian
TRIPLE = 3 * DOUBLES
_UNITS = np.eye(6, DOUBLES)

Line = tuple[float, Vector, Vector, tuple[float, float, float, float], float]
"""A residual, and its derivatives: by q, by the camera's turn, by its lens, and directly by rho."""
_NO_LINE = 0.0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0), 0.0


class System(NamedTuple):
    """The normal equations, and for each landmark what gives its step from theirs.

    Landmark l's step is `steps[l]`, plus a 3 x 8 matrix in `couplings` times the step of its
    block's unknowns, for each of the `blocks` from `starts[l]` to `starts[l + 1]`. Block b has the
    unknowns from `bounds[b]` to `bounds[b + 1]`. `errors` are each measurement's, in pixels: in the
    image, and in depth.
    """

    hessian: Array
    gradient: Array
    information: Array
    steps: Array
    errors: Array
    bounds: NDArray[np.intp]
    starts: NDArray[np.intp]
    blocks: NDArray[np.intp]
    couplings: Array


class _Sums(NamedTuple):
    """`hessian` has its upper blocks only. The others are for the landmark at hand.

    `mixed` is its Hessian with each block, and `is_used` says where that is not zero. `own` is its
    Hessian with itself, and its gradient as a fourth row. `lines` are two residuals' derivatives.
    """

    hessian: Array
    gradient: Array
    mixed: Array
    is_used: NDArray[np.bool_]
    own: Array
    lines: Array


@compiled
def linearise(bundle: Bundle, scale_px: float, noise_px: float, with_calibration: bool) -> System:
    """Errors are weighed by Cauchy's function of that scale."""
    slots, rig, count = len(bundle.poses), bundle.mounts.shape[1], len(bundle.frames)
    blocks = slots + (2 * rig if with_calibration else 0)
    bounds = np.zeros(blocks + 1, np.intp)
    for b in range(blocks):
        bounds[b + 1] = bounds[b] + (CALIBRATION - 6 if b > slots and (b - slots) % 2 else 6)
    most = len(bundle.rows) + count * (blocks - slots)
    system = System(
        np.empty((bounds[-1], bounds[-1])),
        np.empty(bounds[-1]),
        np.empty((count, 3, 3)),
        np.empty((count, 3)),
        np.empty((len(bundle.rows), 2)),
        bounds,
        np.zeros(count + 1, np.intp),
        np.empty(most, np.intp),
        aligned(np.empty(most * TRIPLE + DOUBLES)),
    )
    sums = _Sums(
        aligned(np.zeros(blocks * blocks * _BLOCK + DOUBLES)),
        aligned(np.zeros((blocks + 1) * DOUBLES)),
        aligned(np.zeros(blocks * TRIPLE + DOUBLES)),
        np.zeros(blocks, np.bool_),
        np.empty((4, 3)),
        aligned(np.empty(2 * TRIPLE + DOUBLES)),
    )
    views, inverse = np.zeros((slots, rig, 9, DOUBLES)), np.empty((3, 3))
    _place_views(bundle, views)
    for n in range(count):
        _add_prior(bundle, n, sums)
        _add_views(bundle, n, views, scale_px, noise_px, sums, system.errors)
        _eliminate(n, sums, inverse, system)
    _unpack(sums, system)
    return system


@inner
def _place_views(bundle: Bundle, views: Array) -> None:
    """Six rows take derivatives by the camera's step to those by the body's. Then its pose."""
    for slot in range(views.shape[0]):
        for camera in range(views.shape[1]):
            view, mount = views[slot, camera], bundle.mounts[slot, camera]
            for i in range(3):
                a, b = (i + 1) % 3, (i + 2) % 3
                for j in range(3):
                    view[j, i] = view[3 + j, 3 + i] = mount[i, j]
                    view[j, 3 + i] = mount[a, 3] * mount[b, j] - mount[b, 3] * mount[a, j]
                for j in range(4):
                    for k in range(4):
                        view[6 + i, j] += bundle.poses[slot, i, k] * mount[k, j]


@inner
def _add_prior(bundle: Bundle, n: int, sums: _Sums) -> None:
    own, slots = sums.own, len(bundle.poses)
    for i in range(3):
        own[3, i] = 0.0
        for j in range(3):
            own[i, j] = bundle.information[n, i, j]
            own[3, i] += own[i, j] * (bundle.parameters[n, j] - bundle.means[n, j])
    if len(sums.is_used) > slots:
        follows = bundle.sensitivities[n]
        for half in range(2 * (follows.shape[1] // CALIBRATION)):
            sums.is_used[slots + half], first = True, CALIBRATION * (half // 2) + 6 * (half % 2)
            for lane in range(CALIBRATION - 6 if half % 2 else 6):
                moves, at = column(follows, first + lane), (slots + half) * TRIPLE + lane
                for i in range(3):
                    sums.mixed[np.uintp(at + i * DOUBLES)] = -dot(vector(own[i], 0), moves)


@inner
def _add_views(
    bundle: Bundle,
    n: int,
    views: Array,
    scale_px: float,
    noise_px: float,
    sums: _Sums,
    errors: Array,
) -> None:
    frame = bundle.frames[n]
    a, b, rho = vector(bundle.parameters[n], 0)
    across, down, origin = column(frame, 0), column(frame, 1), column(frame, 3)
    ray, softness = plus(plus(column(frame, 2), a, across), b, down), 1 / scale_px**2
    for m in range(bundle.starts[n], bundle.starts[n + 1]):
        slot, camera, row = np.uintp(bundle.slots[m]), np.uintp(bundle.cameras[m]), bundle.rows[m]
        view, corrections = views[slot, camera], bundle.corrections[camera]
        pose = view[6:]
        # How q changes with a, b and rho.
        slopes = (
            into(pose, across),
            into(pose, down),
            into(pose, plus(origin, -1.0, column(pose, 3))),
        )
        q = plus(into(pose, ray), rho, slopes[2])
        errors[m, 0], errors[m, 1] = BEHIND_PX, 0.0
        if not dot(q, vector(row, 6)) > 0:
            continue
        inverse, where = 1 / math.sqrt(dot(q, q)), (view, np.intp(slot), np.intp(camera))
        first = _in_image(row, 0, q, inverse, rho, corrections)
        second = _in_image(row, 1, q, inverse, rho, corrections)
        squared = first[0] ** 2 + second[0] ** 2
        errors[m, 0] = math.sqrt(squared)
        for has_depth in range(2 if math.isfinite(row[INVERSE_RANGE]) else 1):
            if has_depth:
                first, second = _in_depth(row, q, inverse, rho, corrections), _NO_LINE
                errors[m, 1], squared = abs(first[0]), first[0] ** 2
            weight = 1 / (noise_px**2 * (1 + squared * softness))
            _add_pair(sums, len(bundle.poses), where, slopes, rho, first, second, weight)


@inner
def _add_pair(
    sums: _Sums,
    slots: int,
    where: tuple[Array, Any, Any],
    slopes: tuple[Vector, Vector, Vector],
    rho: float,
    first: Line,
    second: Line,
    weight: float,
) -> None:
    """Two residuals at once, which halves the traffic to the sums."""
    (view, slot, camera), lines, own = where, sums.lines, sums.own
    u, v = _by_own(first, slopes), _by_own(second, slopes)
    pull = weight * first[0], weight * second[0]
    weighed = scaled(weight, u), scaled(weight, v)
    for i in range(3):
        own[3, i] += pull[0] * u[i] + pull[1] * v[i]
        for j in range(i + 1):
            own[i, j] += weighed[0][i] * u[j] + weighed[1][i] * v[j]
    store(lines, 0, _by_step(view, first[1], first[2], rho))
    store(lines, DOUBLES, _by_step(view, second[1], second[2], rho))
    _add_line(sums, 0, slot, weighed, pull)
    _add_square(sums, 0, 0, slot, slot, weight)
    if len(sums.is_used) > slots:
        store(lines, 2 * DOUBLES, _by_step(_UNITS, first[1], first[2], rho))
        store(lines, 3 * DOUBLES, _by_step(_UNITS, second[1], second[2], rho))
        store(lines, 4 * DOUBLES, _by_lens(first[3]))
        store(lines, 5 * DOUBLES, _by_lens(second[3]))
        step, lens = slots + 2 * camera, slots + 2 * camera + 1
        _add_line(sums, 1, step, weighed, pull)
        _add_line(sums, 2, lens, weighed, pull)
        _add_square(sums, 0, 1, slot, step, weight)
        _add_square(sums, 0, 2, slot, lens, weight)
        _add_square(sums, 1, 1, step, step, weight)
        _add_square(sums, 1, 2, step, lens, weight)
        _add_square(sums, 2, 2, lens, lens, weight)


@inner
def _in_image(row: Array, axis: int, q: Vector, inverse: float, rho: float, known: Array) -> Line:
    w = scaled(inverse, vector(row, 3 * axis))
    lens = row[9 + axis], row[WEIGHTS + axis], row[WEIGHTS + axis + 1], 0.0
    return _corrected(dot(w, q), plus(w, -dot(w, q) * inverse**2, q), lens, 0.0, q, rho, known)


@inner
def _in_depth(row: Array, q: Vector, inverse: float, rho: float, known: Array) -> Line:
    direct, measured = row[INVERSE_RANGE + 1] * inverse, row[INVERSE_RANGE + 1] * row[INVERSE_RANGE]
    g = scaled(-direct * rho * inverse**2, q)
    return _corrected(direct * rho - measured, g, (0.0, 0.0, 0.0, measured), direct, q, rho, known)


@inner
def _corrected(
    residual: float,
    g: Vector,
    lens: tuple[float, float, float, float],
    direct: float,
    q: Vector,
    rho: float,
    corrections: Array,
) -> Line:
    turn = cross(g, q)
    residual += dot(turn, vector(corrections, 3)) - rho * dot(g, vector(corrections, 0))
    residual += dot(lens[:3], vector(corrections, 6)) + lens[3] * corrections[9]
    return residual, g, turn, lens, direct


@inner
def _by_step(rows: Array, g: Vector, turn: Vector, rho: float) -> Lanes:
    line: Lanes = _combined(rows, TRIPLE, turn) - rho * _combined(rows, 0, g)
    return line


@inner
def _by_own(line: Line, slopes: tuple[Vector, Vector, Vector]) -> Vector:
    return dot(line[1], slopes[0]), dot(line[1], slopes[1]), dot(line[1], slopes[2]) + line[4]


@inner
def _by_lens(lens: tuple[float, float, float, float]) -> Lanes:
    line: Lanes = _combined(_UNITS, 0, lens[:3]) + lens[3] * load(_UNITS, TRIPLE)
    return line


@inner
def _add_line(
    sums: _Sums, line: int, block: int, by_own: tuple[Vector, Vector], pull: tuple[float, float]
) -> None:
    u, v = load(sums.lines, 2 * line * DOUBLES), load(sums.lines, (2 * line + 1) * DOUBLES)
    sums.is_used[np.uintp(block)], at = True, block * TRIPLE
    _add(sums.gradient, block * DOUBLES, pull[0] * u + pull[1] * v)
    _add(sums.mixed, at, by_own[0][0] * u + by_own[1][0] * v)
    _add(sums.mixed, at + DOUBLES, by_own[0][1] * u + by_own[1][1] * v)
    _add(sums.mixed, at + 2 * DOUBLES, by_own[0][2] * u + by_own[1][2] * v)


@inner
def _add_square(sums: _Sums, first: int, second: int, row: int, other: int, weight: float) -> None:
    lines, at = sums.lines, (row * len(sums.is_used) + other) * _BLOCK
    u, v = (
        weight * load(lines, 2 * second * DOUBLES),
        weight * load(lines, (2 * second + 1) * DOUBLES),
    )
    for i in range(4 if first == 2 else 6):
        own = np.uintp(2 * first * DOUBLES + i)
        _add(sums.hessian, at + i * DOUBLES, lines[own] * u + lines[own + np.uintp(DOUBLES)] * v)


@inner
def _eliminate(n: int, sums: _Sums, inverse: Array, system: System) -> None:
    own, mixed, couplings, blocks = sums.own, sums.mixed, system.couplings, len(sums.is_used)
    for i in range(3):
        for j in range(3):
            system.information[n, i, j] = own[max(i, j), min(i, j)]
    _invert(system.information[n], inverse)
    for i in range(3):
        system.steps[n, i] = -dot(vector(inverse[i], 0), vector(own[3], 0))
    first = end = system.starts[n]
    for block in range(blocks):
        if not sums.is_used[block]:
            continue
        sums.is_used[block], system.blocks[end], at = False, block, block * TRIPLE
        for i in range(3):
            coupling = _combined(mixed, at, vector(inverse[i], 0)) * -1.0
            store(couplings, end * TRIPLE + i * DOUBLES, coupling)
        _add(sums.gradient, block * DOUBLES, _combined(mixed, at, vector(system.steps[n], 0)))
        end += 1
        to = (end - 1) * TRIPLE
        x, y, z = (
            load(couplings, to),
            load(couplings, to + DOUBLES),
            load(couplings, to + 2 * DOUBLES),
        )
        for entry in range(first, end):
            other = system.blocks[np.uintp(entry)]
            to, left = (other * blocks + block) * _BLOCK, mixed[other * TRIPLE :]
            for i in range(6):
                product = left[i] * x + left[i + DOUBLES] * y + left[i + 2 * DOUBLES] * z
                _add(sums.hessian, to + i * DOUBLES, product)
    system.starts[n + 1], zero = end, load(_UNITS, 0) * 0.0
    for entry in range(first, end):
        for i in range(3):
            store(mixed, system.blocks[entry] * TRIPLE + i * DOUBLES, zero)


@inner
def _unpack(sums: _Sums, system: System) -> None:
    bounds, blocks = system.bounds, len(sums.is_used)
    for a in range(blocks):
        for i in range(bounds[a], bounds[a + 1]):
            system.gradient[i] = sums.gradient[a * DOUBLES + i - bounds[a]]
            for b in range(a, blocks):
                at = (a * blocks + b) * _BLOCK + (i - bounds[a]) * DOUBLES - bounds[b]
                for j in range(max(i, bounds[b]), bounds[b + 1]):
                    system.hessian[i, j] = system.hessian[j, i] = sums.hessian[at + j]


@inner
def _invert(m: Array, out: Array) -> None:
    """Of a symmetric 3 x 3 matrix."""
    for i in range(3):
        for j in range(3):
            a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
            out[i, j] = m[a, c] * m[b, d] - m[a, d] * m[b, c]
    scale = 1 / (m[0, 0] * out[0, 0] + m[0, 1] * out[0, 1] + m[0, 2] * out[0, 2])
    for i in range(3):
        for j in range(3):
            out[i, j] *= scale


@inner
def _add(array: Array, at: int, values: Lanes) -> None:
    store(array, at, load(array, at) + values)


@inner
def _combined(array: Array, at: int, by: Vector) -> Lanes:
    """The weighted sum of three rows."""
    sums: Lanes = by[0] * load(array, at) + by[1] * load(array, at + DOUBLES)
    sums += by[2] * load(array, at + 2 * DOUBLES)
    return sums
