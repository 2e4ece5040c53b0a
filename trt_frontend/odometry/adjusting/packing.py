"""Lays a bundle out in blocks: a SIMD value's worth of landmarks that were seen at like times.

A block has a group of measurements for each keyframe and camera that sees any of its landmarks. The
lanes of the others hold zeros, and count for nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import compiled, inner, part
from trt_frontend.geometry.algebra import Array, moved
from trt_frontend.geometry.blocks import (
    clear,
    lane_start,
    put_three,
    set_number,
    set_three,
    three,
)
from trt_frontend.geometry.vectors import out_of, vector
from trt_frontend.lanes import DOUBLES, aligned
from trt_frontend.odometry.window.bundle import CALIBRATION, INVERSE_RANGE, ROW, Bundle

Indices = NDArray[np.intp]

# A point: its frame's four columns and its parameters. Then what `linearise` leaves: the lower
# triangles of its information and of the inverse of that's Cholesky factor, and its whitened pull.
PARAMETERS, INFORMATION, WHITENER, PULL, POINT = 12, 15, 21, 27, 30
# A group: a `ROW` in the body's frame, and the squared errors in the image and in depth.
ERRORS, GROUP = ROW, ROW + 2
MOMENT = 11
"""The side of one view's sums of products: a body's step, the residual, and the lens's errors."""


class Packed(NamedTuple):
    """Block b has the `groups` from `starts[b, 0]` to `starts[b + 1, 0]`, ordered by their `views`.

    A view is a slot times the number of cameras, plus a camera. `mounts` has each one's, corrected.
    The block's unknowns are the `columns` from `starts[b, 1]` on, with the calibration's from
    `starts[b, 2]` on, and each of those has three `couplings`. `lanes` has each landmark's lane,
    and `places` each measurement's group and lane, or -1. `sums` is room for `linearise`.
    """

    points: Array
    groups: Array
    couplings: Array
    sums: Array
    mounts: Array
    starts: Indices
    views: Indices
    columns: Indices
    lanes: Indices
    places: Indices
    has_depth: NDArray[np.bool_]


@compiled
def pack(bundle: Bundle, room: Array) -> tuple[Packed, Array]:
    """Also return `room`, or a larger one. Fresh memory would take longer than the work."""
    slots, cameras = bundle.mounts.shape[:2]
    lanes, count = _lanes_of(bundle)
    blocks, places = (count + DOUBLES - 1) // DOUBLES, np.empty(len(bundle.owners), np.intp)
    firsts = _count_groups(bundle, lanes, blocks, places)
    starts, views, columns = _list_groups(firsts, slots, cameras)

    unknowns = 6 * slots + CALIBRATION * cameras
    sums = unknowns * (unknowns + 4) // 2 + slots * cameras * MOMENT**2
    a, b, c, d = blocks * POINT, len(views) * GROUP, 3 * len(columns), sums
    if len(room) < (a + b + c + d + 1) * DOUBLES:
        room = np.empty(2 * (a + b + c + d + 1) * DOUBLES)
    points = aligned(room)
    groups, couplings = points[a * DOUBLES :], points[(a + b) * DOUBLES :]
    mounts, has_depth = np.empty((slots * cameras, 3, 4)), np.zeros(len(views), np.bool_)
    for view in range(len(mounts)):
        camera = view % cameras
        mount = moved(bundle.mounts[view // cameras, camera], bundle.corrections[camera])
        for i in range(12):
            mounts[view, i // 4, i % 4] = mount[i // 4, i % 4]
    arrays = points, groups, couplings, points[(a + b + c) * DOUBLES :], mounts
    packed = Packed(*arrays, starts, views, columns, lanes, places, has_depth)
    _fill_points(bundle, count, packed)
    _fill_groups(bundle, firsts, packed)
    return packed, room


@part
def _lanes_of(bundle: Bundle) -> tuple[Indices, int]:
    """Sort by the first camera, the slot in which a run of views begins, and their number."""
    slots, cameras = bundle.mounts.shape[:2]
    seen_in, keys = np.zeros(len(bundle.frames), np.intp), np.zeros(len(bundle.frames), np.intp)
    for m, n in enumerate(bundle.owners):
        if n >= 0:
            seen_in[n] |= 1 << bundle.slots[m]
            keys[n] = max(keys[n], cameras - bundle.cameras[m])
    ends = np.zeros((cameras + 1) * slots * slots + 1, np.intp)
    for n in range(len(keys)):
        bits = int(seen_in[n])
        begins, first, length = bits & ~(bits << 1 | bits >> (slots - 1)), 0, 0
        for slot in range(slots):
            first, length = slot if begins >> slot & 1 else first, length + (bits >> slot & 1)
        length = slots - length if first % 2 else length - 1  # so that neighbouring runs join up
        keys[n] = (keys[n] * slots + first) * slots + length if bits else -1
        ends[keys[n] + 1] += bits != 0
    for at in range(1, len(ends)):
        ends[at] += ends[at - 1]
    for n, key in enumerate(keys):
        if key >= 0:
            keys[n], ends[key] = ends[key], ends[key] + 1
    return keys, ends[-1]


@part
def _count_groups(bundle: Bundle, lanes: Indices, blocks: int, places: Indices) -> Indices:
    """Return how many each block has for each view. `places` gets which of those a measurement has.

    There are several only if a camera saw one landmark twice.
    """
    slots, cameras = bundle.mounts.shape[:2]
    counts = np.zeros((blocks, slots * cameras), np.intp)
    seen = np.zeros((blocks * DOUBLES, slots * cameras), np.int16)
    for m, n in enumerate(bundle.owners):
        places[m] = -1
        if n >= 0:
            lane, view = np.uintp(lanes[n]), np.uintp(bundle.slots[m] * cameras + bundle.cameras[m])
            block, places[m] = lane // np.uintp(DOUBLES), seen[lane, view]
            seen[lane, view] += 1
            counts[block, view] = max(counts[block, view], places[m] + 1)
    return counts


@part
def _list_groups(counts: Indices, slots: int, cameras: int) -> tuple[Indices, Indices, Indices]:
    """Return `starts`, `views` and `columns`. Each count becomes the number of its first group."""
    blocks, groups, at = len(counts), 0, 0
    for block in range(blocks):
        for count in counts[block]:
            groups += count
    starts, views = np.zeros((blocks + 1, 3), np.intp), np.empty(groups, np.intp)
    columns, groups = np.empty(blocks * (6 * slots + CALIBRATION * cameras), np.intp), 0
    for block in range(blocks):
        used = 0  # a bit for each slot, and then for each camera
        for view in range(slots * cameras):
            count, counts[block, view] = counts[block, view], groups
            for _ in range(count):
                views[groups], groups = view, groups + 1
                used |= 1 << view // cameras | 1 << slots + view % cameras
        column = 0
        for bit in range(slots + cameras):
            size = 6 if bit < slots else CALIBRATION
            starts[block, 2] = at if bit <= slots else starts[block, 2]
            for j in range(size if used >> bit & 1 else 0):
                columns[at], at = column + j, at + 1
            column += size
        starts[block + 1, 0], starts[block + 1, 1] = groups, at
    return starts, views, columns[:at]


@inner
def _fill_points(bundle: Bundle, count: int, packed: Packed) -> None:
    if count % DOUBLES:
        clear(packed.points, count // DOUBLES * POINT, (count // DOUBLES + 1) * POINT)
    for n, lane in enumerate(packed.lanes):
        if lane >= 0:
            at, frame = lane_start(lane, POINT), bundle.frames[n]
            for j in range(4):
                set_three(packed.points, at, 3 * j, (frame[0, j], frame[1, j], frame[2, j]))
            set_three(packed.points, at, PARAMETERS, vector(bundle.parameters[n], 0))


@inner
def _fill_groups(bundle: Bundle, firsts: Indices, packed: Packed) -> None:
    groups, places, cameras = packed.groups, packed.places, bundle.mounts.shape[1]
    clear(groups, 0, len(packed.views) * GROUP)
    for m, n in enumerate(bundle.owners):
        if n >= 0:
            lane, row = packed.lanes[n], bundle.rows[m]
            view = bundle.slots[m] * cameras + bundle.cameras[m]
            group = firsts[np.uintp(lane // DOUBLES), np.uintp(view)] + places[m]
            places[m] = group * DOUBLES + lane % DOUBLES
            at = lane_start(places[m], GROUP)
            for i in range(INVERSE_RANGE):
                set_number(groups, at, i, row[i])
            if math.isfinite(row[INVERSE_RANGE]):
                packed.has_depth[group] = True
                for i in range(INVERSE_RANGE, ROW):
                    set_number(groups, at, i, row[i])
    for group, view in enumerate(packed.views):
        for at in range(group * GROUP, group * GROUP + 9, 3):
            put_three(groups, at, out_of(packed.mounts[view], three(groups, at)))
