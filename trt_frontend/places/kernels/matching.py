"""The inner loops of comparing two frames. Pixels are complex numbers here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import compiled
from trt_frontend.places.kernels import bits, nibbles
from trt_frontend.places.kernels.bits import ROW_BITS, ones, rows_below

Array = NDArray[Any]

LANES = 16
ROW = (1 << ROW_BITS) - 1
FAR, _FURTHEST = 1 << 30, 1 << 62
MOST_ZOOM = 2.5
MOST_HYPOTHESES = 12
# How far a neighbour may be from where a similarity puts it: pixels, and part of its distance.
SLACK_PX, SLACK = 1.5, 0.12
SUPPORT = 5
_GRID = 67  # more cells than a frame is wide
_nearest_by_lane = nibbles.nearest_by_lane if nibbles.IS_FASTER else bits.nearest_by_lane


@compiled
def shortlists(first: Array, second: Array) -> Array:
    """For each code of `first`, the nearest among every 16th of `second`, from each offset.

    The result has a row for each offset. It holds distances, with rows in their low bits.
    """
    lanes = min(LANES, len(second))
    nearest = _nearest_by_lane(first, second, lanes)
    return nearest[: lanes * len(first)].reshape(lanes, len(first))


@compiled
def mutual_nearest(
    listed: Array, first: Array, second: Array, pixels: Array, same_px: float
) -> tuple[Array, Array]:
    """Return each row's match or -1, and its distance over that of the nearest other corner.

    `first` and `second` are int8 descriptors, or have no columns if the codes say all.
    """
    lanes, count = listed.shape
    matches, ratios = np.empty(count, np.int64), np.empty(count, np.float32)
    # A row of `second` is claimed by the nearest row that lists it: its distance, above its number.
    claims, best = np.full(len(pixels), _FURTHEST), np.full(count, _FURTHEST)
    table = listed >> np.int32(ROW_BITS)
    for i in range(count if first.shape[1] else 0):
        for lane in range(lanes):
            squares, j = np.int32(0), listed[lane, i] & ROW
            for k in range(first.shape[1]):
                step = np.int32(np.int16(first[i, k] - second[j, k]))
                squares = np.int32(squares + np.int32(step * step))
            table[lane, i] = squares
    for lane in range(lanes):
        rows, distances = listed[lane], table[lane]
        for i in range(count):
            best[i] = min(best[i], np.int64(distances[i]) << ROW_BITS | lane)
        for i in range(count):
            j = np.uint16(rows[i])
            claims[j] = min(claims[j], np.int64(distances[i]) << ROW_BITS | i)
    for i in range(count):
        matches[i] = match = listed[best[i] & ROW, i] & ROW
        if claims[match] & ROW != i:
            matches[i] = -1
            continue
        other = FAR
        for lane in range(lanes):
            gap = pixels[np.uint16(listed[lane, i])] - pixels[match]
            is_other = gap.real**2 + gap.imag**2 > same_px**2
            other = min(other, table[lane, i] if is_other else FAR)
        ratio = ((best[i] >> ROW_BITS) + 1) / (other + 1)
        ratios[i] = np.sqrt(ratio) if first.shape[1] else ratio
    return matches, ratios


@compiled
def move_together(first: Array, second: Array, radius: float, same_px: float) -> Array:
    """Which matches share a shift, a turn and a zoom with several of their neighbours.

    True matches do so at any rotation and scale. Chance ones do not.
    """
    count = len(first)
    agrees, is_far = np.empty(count, np.bool_), np.ones(count + 64, np.uint8)
    dx, dy = np.empty(count, np.float32), np.empty(count, np.float32)
    du, dv = np.empty(count, np.float32), np.empty(count, np.float32)
    least, part = np.float32(SLACK_PX**2), np.float32(SLACK**2)
    x, y, u, v = first.real.copy(), first.imag.copy(), second.real.copy(), second.imag.copy()
    inner, outer, zoom = np.float32(same_px**2), np.float32(radius**2), np.float32(MOST_ZOOM**2)
    for i in range(count):
        for j in range(count):
            a, b = (x[j] - x[i]) ** 2 + (y[j] - y[i]) ** 2, (u[j] - u[i]) ** 2 + (v[j] - v[i]) ** 2
            is_far[j] = (max(a, b) >= min(outer, zoom * min(a, b))) | (min(a, b) <= inner)
        near = 0
        for start in range(0, count, 64):
            rows = rows_below(is_far, start, 1)
            while rows:
                j = start + ones((rows & -rows) - 1)
                dx[near], dy[near], du[near], dv[near] = (
                    x[j] - x[i],
                    y[j] - y[i],
                    u[j] - u[i],
                    v[j] - v[i],
                )
                near, rows = near + 1, rows & rows - 1
        agrees[i] = False
        for guess in range(0, near if near >= SUPPORT else 0, 1 + near // MOST_HYPOTHESES):
            length = dx[guess] ** 2 + dy[guess] ** 2
            cosine = (du[guess] * dx[guess] + dv[guess] * dy[guess]) / length
            sine, support = (dv[guess] * dx[guess] - du[guess] * dy[guess]) / length, 0
            for j in range(near):
                across = du[j] - cosine * dx[j] + sine * dy[j]
                down = dv[j] - sine * dx[j] - cosine * dy[j]
                support += across**2 + down**2 < least + part * (du[j] ** 2 + dv[j] ** 2)
                if support == SUPPORT:
                    break
            if support >= SUPPORT:
                agrees[i] = True
                break
    return agrees


@compiled
def epipolar_errors(matrix: Array, first: Array, second: Array) -> Array:
    """Sampson's, for N x 2 points and their fundamental matrix."""
    errors = np.empty(len(first))
    (a, b, c), (d, e, f), (g, h, k) = matrix[0], matrix[1], matrix[2]
    for i in range(len(first)):
        x, y, u, v = first[i, 0], first[i, 1], second[i, 0], second[i, 1]
        across, down = a * x + b * y + c, d * x + e * y + f
        slopes = across**2 + down**2 + (a * u + d * v + g) ** 2 + (b * u + e * v + h) ** 2
        errors[i] = abs(u * across + v * down + g * x + h * y + k) / np.sqrt(slopes)
    return errors


@compiled
def sum_by_corner(pixels: Array, weights: Array, cell_px: float) -> tuple[int, float]:
    """Return how many cells hold a pixel, and the sum of each one's greatest weight."""
    most = np.empty(_GRID * _GRID, np.float32)
    most[:] = -1
    count, total = 0, 0.0
    for i in range(len(pixels)):
        x, y = int(np.floor(pixels[i].real / cell_px)), int(np.floor(pixels[i].imag / cell_px))
        cell = x % _GRID * _GRID + y % _GRID
        count += most[cell] < 0
        total += max(weights[i] - max(most[cell], 0), 0)
        most[cell] = max(most[cell], weights[i])
    return count, total


@compiled
def count_near(pixels: Array, others: Array, radius: float) -> Array:
    counts = np.empty(len(pixels), np.int32)
    x, y, limit = others.real.copy(), others.imag.copy(), np.float32(radius**2)
    for i in range(len(pixels)):
        count, u, v = 0, pixels[i].real, pixels[i].imag
        for j in range(len(x)):
            count += (x[j] - u) ** 2 + (y[j] - v) ** 2 <= limit
        counts[i] = count
    return counts
