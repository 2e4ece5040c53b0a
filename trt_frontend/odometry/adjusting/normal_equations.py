"""A packed bundle's normal equations, with the landmarks eliminated by the Schur complement.

Each lane is summed on its own, and the lanes are added at the end. A landmark's Hessian is L L'.
Its `couplings` with the other unknowns and its gradient are kept times the inverse of L.
"""

import math

import numpy as np

from trt_frontend.compiled import compiled, inner
from trt_frontend.geometry.algebra import Array
from trt_frontend.geometry.blocks import add, clear, put, put_three, three, value_at, zero
from trt_frontend.geometry.vectors import Vector, column, cross, dot, into, plus, scaled
from trt_frontend.lanes import DOUBLES, Lanes, aligned, clamped, positive, root, total
from trt_frontend.odometry.adjusting.packing import (
    ERRORS,
    GROUP,
    INFORMATION,
    MOMENT,
    PARAMETERS,
    POINT,
    PULL,
    WHITENER,
    Packed,
)
from trt_frontend.odometry.window.bundle import (
    BEHIND_PX,
    CALIBRATION,
    INVERSE_RANGE,
    UNKNOWN_INFORMATION,
    WEIGHTS,
)

# A line: a residual's slopes by the landmark (3) and the body (6), itself, and by the lens (4).
_BODY, _RESIDUAL, _LENS, _LINE = 3, 9, 10, 14
# In `work`: two lines, and their products with their first three entries, as `_LINE` triples.
_MIXED, _WORK = 2 * _LINE, 5 * _LINE
_TINY = 1e-300  # keeps the lanes that hold nothing finite

Geometry = tuple[Vector, Vector, Vector, Vector, Lanes]
"""In a body's frame: a point times its rho, that's slopes by its three parameters, and rho."""


@compiled
def linearise(
    packed: Packed,
    poses: Array,
    corrections: Array,
    scale_px: float,
    noise_px: float,
    hessian: Array,
    gradient: Array,
) -> None:
    """Overwrite these two, which leave out the calibration if they have no room for it.

    Errors are weighed by Cauchy's function of that scale. A landmark's prior only damps it: one
    with a fixed mean would pull at a single camera's scale.
    """
    size, cameras, starts = len(gradient), len(corrections), packed.starts
    with_calibration, moments = size > 6 * len(poses), size * (size + 4) // 2
    work = aligned(np.empty((_WORK + 1) * DOUBLES))
    clear(packed.sums, 0, moments + len(packed.mounts) * MOMENT**2)
    for block in range(len(starts) - 1):
        first, at = starts[block, 1], block * POINT
        end = starts[block + 1, 1] if with_calibration else starts[block, 2]
        clear(packed.couplings, 3 * first, 3 * end)
        clear(packed.points, at + INFORMATION, at + POINT)
        slot, body, geometry = -1, first - 6, _in_body(packed.points, at, poses[0])
        for group in range(starts[block, 0], starts[block + 1, 0]):
            view = packed.views[group]
            if view >= (slot + 1) * cameras:
                slot, body = packed.columns[body + 6] // 6, body + 6
                geometry = _in_body(packed.points, at, poses[slot])
            mount, camera = packed.mounts[view], view - slot * cameras
            clear(work, _MIXED, _WORK)
            for is_depth in range(1 + packed.has_depth[group]):
                where = packed.groups, group * GROUP, geometry, mount, corrections[camera], work
                squared, is_ahead = _in_depth(*where) if is_depth else _in_image(*where)
                weight = is_ahead / (squared * (noise_px / scale_px) ** 2 + noise_px**2)
                _add_lines(work, weight, packed.sums, moments + view * MOMENT**2, with_calibration)
            _add_mixed(work, packed, at, body)
            if with_calibration:
                own = starts[block, 2]
                while packed.columns[own] < 6 * len(poses) + camera * CALIBRATION:
                    own += CALIBRATION
                _add_mixed_calibration(work, mount, packed.couplings, own)
        _eliminate(packed, at, first, end, size)
    _unpack(packed.sums, hessian, gradient)
    by_camera = np.empty((MOMENT, 7 + CALIBRATION))
    for view in range(len(packed.mounts)):
        own = 6 * len(poses) + view % cameras * CALIBRATION if with_calibration else -1
        places = moments + view * MOMENT**2, packed.mounts[view], 6 * (view // cameras), own
        _add_moments(packed.sums, *places, by_camera, hessian, gradient)


@inner
def _in_body(points: Array, at: int, pose: Array) -> Geometry:
    a, b, rho = three(points, at + PARAMETERS)
    across, down = into(pose, three(points, at)), into(pose, three(points, at + 3))
    way = into(pose, plus(three(points, at + 9), -1.0, column(pose, 3)))
    point = plus(plus(plus(into(pose, three(points, at + 6)), a, across), b, down), rho, way)
    return point, across, down, way, rho


@inner
def _in_camera(
    groups: Array, at: int, geometry: Geometry, mount: Array
) -> tuple[Vector, Lanes, Lanes]:
    """Return q, the inverse of its length, and 1 where it is on the side that was seen."""
    q = plus(geometry[0], geometry[4] * -1.0, column(mount, 3))
    return q, 1.0 / root(dot(q, q) + _TINY), positive(dot(q, three(groups, at + 6)))


@inner
def _in_image(
    groups: Array, at: int, geometry: Geometry, mount: Array, corrections: Array, work: Array
) -> tuple[Lanes, Lanes]:
    """Write two lines. Return their squared error, and whether they count."""
    (q, inverse, is_ahead), squared = _in_camera(groups, at, geometry, mount), zero()
    for r in range(2):
        w, line = three(groups, at + 3 * r), r * _LINE
        focal, x = value_at(groups, at + 9 + r), value_at(groups, at + WEIGHTS + r)
        lens, value = (focal, x, value_at(groups, at + WEIGHTS + r + 1)), dot(w, q) * inverse
        residual = value + dot(lens, (corrections[6], corrections[7], corrections[8]))
        _put_line(work, line, scaled(inverse, plus(w, value * inverse * -1.0, q)), geometry, mount)
        put(work, line + _RESIDUAL, residual)
        put_three(work, line + _LENS, lens)
        put(work, line + _LENS + 3, zero())
        squared += residual * residual
    put(groups, at + ERRORS, squared * is_ahead + (1.0 - is_ahead) * BEHIND_PX**2)
    return squared, is_ahead


@inner
def _in_depth(
    groups: Array, at: int, geometry: Geometry, mount: Array, corrections: Array, work: Array
) -> tuple[Lanes, Lanes]:
    """The same for one line, and one of zeros."""
    q, inverse, is_ahead = _in_camera(groups, at, geometry, mount)
    weight, rho = value_at(groups, at + INVERSE_RANGE + 1), geometry[4]
    direct, measured = weight * inverse, weight * value_at(groups, at + INVERSE_RANGE)
    residual = direct * rho + measured * (corrections[9] - 1)
    _put_line(work, 0, scaled(direct * rho * inverse * inverse * -1.0, q), geometry, mount)
    add(work, 2, direct)
    clear(work, _LENS, _MIXED)
    put(work, _RESIDUAL, residual)
    put(work, _LENS + 3, measured)
    put(groups, at + ERRORS + 1, residual * residual * is_ahead)
    return residual * residual, is_ahead


@inner
def _put_line(work: Array, line: int, g: Vector, geometry: Geometry, mount: Array) -> None:
    """`g` is the derivative by q."""
    point, across, down, way, rho = geometry
    by_rho = dot(g, way) - dot(g, column(mount, 3))
    put_three(work, line, (dot(g, across), dot(g, down), by_rho))
    put_three(work, line + _BODY, scaled(rho * -1.0, g))
    put_three(work, line + _BODY + 3, cross(g, point))


@inner
def _add_lines(work: Array, weight: Lanes, sums: Array, at: int, with_lens: bool) -> None:
    """Two at once, which halves the traffic to the sums. Those get their lower triangle."""
    first, second = scaled(weight, three(work, 0)), scaled(weight, three(work, _LINE))
    for i in range(_LINE if with_lens else _LENS):
        u, v = value_at(work, i), value_at(work, _LINE + i)
        for k in range(3):
            add(work, _MIXED + 3 * i + k, first[k] * u + second[k] * v)
    for i in range(_LENS - _BODY):
        _add_row(work, weight, sums, at, i)
    if with_lens:
        for i in range(_LENS - _BODY, MOMENT):
            _add_row(work, weight, sums, at, i)


@inner
def _add_row(work: Array, weight: Lanes, sums: Array, at: int, i: int) -> None:
    u, v = weight * value_at(work, _BODY + i), weight * value_at(work, _LINE + _BODY + i)
    for j in range(i + 1):
        product = u * value_at(work, _BODY + j) + v * value_at(work, _LINE + _BODY + j)
        add(sums, at + i * MOMENT + j, product)


@inner
def _add_mixed(work: Array, packed: Packed, at: int, body: int) -> None:
    for i in range(3):
        add(packed.points, at + PULL + i, value_at(work, _MIXED + 3 * _RESIDUAL + i))
        for j in range(i + 1):
            own = at + INFORMATION + i * (i + 1) // 2 + j
            add(packed.points, own, value_at(work, _MIXED + 3 * i + j))
    for i in range(18):
        add(packed.couplings, 3 * body + i, value_at(work, _MIXED + 3 * _BODY + i))


@inner
def _add_mixed_calibration(work: Array, mount: Array, couplings: Array, first: int) -> None:
    for k in range(3):
        at = _MIXED + 3 * _BODY + k
        step = value_at(work, at), value_at(work, at + 3), value_at(work, at + 6)
        turn = value_at(work, at + 9), value_at(work, at + 12), value_at(work, at + 15)
        step, turn = _by_camera(mount, step, turn)
        for j in range(3):
            add(couplings, 3 * (first + j) + k, step[j])
            add(couplings, 3 * (first + 3 + j) + k, turn[j])
    for i in range(12):
        add(couplings, 3 * (first + 6) + i, value_at(work, _MIXED + 3 * _LENS + i))


@inner
def _by_camera(mount: Array, step: Vector, turn: Vector) -> tuple[Vector, Vector]:
    """Turn derivatives by the body's step into those by the camera's."""
    return into(mount, step), into(mount, plus(turn, 1.0, cross(step, column(mount, 3))))


@inner
def _eliminate(packed: Packed, at: int, first: int, end: int, size: int) -> None:
    """`sums` has the Hessian's lower triangle, two rows at a time, and then the gradient."""
    points, couplings, sums = packed.points, packed.couplings, packed.sums
    for i in range(3):
        add(points, at + INFORMATION + i * (i + 3) // 2, zero() + UNKNOWN_INFORMATION[i, i])
    xx, xy, yy = three(points, at + INFORMATION)
    xz, yz, zz = three(points, at + INFORMATION + 3)
    a = 1.0 / root(xx)
    ba, ca = xy * a, xz * a
    b = _inverse_root(yy - ba * ba, UNKNOWN_INFORMATION[1, 1])
    cb = (yz - ca * ba) * b
    c = _inverse_root(zz - ca * ca - cb * cb, UNKNOWN_INFORMATION[2, 2])
    below = a * ba * b * -1.0
    put_three(points, at + WHITENER, (a, below, b))
    put_three(points, at + WHITENER + 3, ((ca * a + cb * below) * c * -1.0, cb * b * c * -1.0, c))
    pull = _whitened(points, at, three(points, at + PULL))
    put_three(points, at + PULL, pull)
    for i in range(first, end):
        coupling = _whitened(points, at, three(couplings, 3 * i))
        put_three(couplings, 3 * i, coupling)
        add(sums, size * (size + 2) // 2 + packed.columns[np.uintp(i)], dot(coupling, pull))
    for i in range(first, end, 2):
        upper, lower = three(couplings, 3 * i), three(couplings, 3 * i + 3)
        rows = _rows_at(packed.columns[np.uintp(i)])
        for j in range(first, i + 2):
            coupling, to = three(couplings, 3 * j), rows + 2 * packed.columns[np.uintp(j)]
            add(sums, to, dot(upper, coupling))
            add(sums, to + 1, dot(lower, coupling))


@inner
def _inverse_root(pivot: Lanes, least: float) -> Lanes:
    """Rounding takes a pivot below the prior's if a landmark is all but inside a camera."""
    inverse: Lanes = 1.0 / root(clamped(pivot - least, math.inf) + least)
    return inverse


@inner
def _rows_at(even: int) -> int:
    return even * (even + 2) >> 1


@inner
def _whitened(points: Array, at: int, x: Vector) -> Vector:
    (a, b, c), last = three(points, at + WHITENER), three(points, at + WHITENER + 3)
    return a * x[0], b * x[0] + c * x[1], dot(last, x)


@inner
def _unpack(sums: Array, hessian: Array, gradient: Array) -> None:
    size = len(gradient)
    for i in range(size):
        gradient[i], at = -total(value_at(sums, _rows_at(size) + i)), _rows_at(i & ~1) + i % 2
        for j in range(i + 1):
            hessian[i, j] = hessian[j, i] = -total(value_at(sums, at + 2 * j))


@inner
def _add_moments(
    sums: Array,
    at: int,
    mount: Array,
    body: int,
    camera: int,
    rows: Array,
    hessian: Array,
    gradient: Array,
) -> None:
    """Add one view's. `body` and `camera` are its first unknowns, and the latter may be -1."""
    for i in range(7 if camera < 0 else MOMENT):
        for j in range(i + 1):
            rows[i, j] = rows[j, i] = total(value_at(sums, at + i * MOMENT + j))
    for i in range(6):
        gradient[body + i] += rows[6, i]
        for j in range(6):
            hessian[body + i, body + j] += rows[i, j]
    if camera < 0:
        return
    for i in range(MOMENT):  # the last six columns are by the camera's step
        row = rows[i]
        step, turn = _by_camera(mount, (row[0], row[1], row[2]), (row[3], row[4], row[5]))
        for j in range(3):
            row[MOMENT + j], row[MOMENT + 3 + j] = step[j], turn[j]
    for j in range(CALIBRATION):
        own, to = rows[:, MOMENT + j if j < 6 else j + 1], camera + j
        step, turn = _by_camera(mount, (own[0], own[1], own[2]), (own[3], own[4], own[5]))
        gradient[to] += own[6]
        for i in range(6):
            hessian[body + i, to] += own[i]
            hessian[to, body + i] += own[i]
        for i in range(3):
            hessian[camera + i, to] += step[i]
            hessian[camera + 3 + i, to] += turn[i]
        for i in range(6, CALIBRATION):
            hessian[camera + i, to] += own[i + 1]
