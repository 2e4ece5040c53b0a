"""The measurements of a window's keyframes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.geometry.algebra import Array
from trt_frontend.odometry.measuring import Measurements
from trt_frontend.odometry.window.bundle import ROW

SLOTS = 12


class Views(NamedTuple):
    """Each slot has an equal part of these. Label -1 marks a row that is dropped, or not in use."""

    labels: NDArray[np.int64]
    slots: NDArray[np.int64]
    cameras: NDArray[np.int64]
    rows: Array

    @classmethod
    def with_room(cls, count: int) -> "Views":
        slots = np.arange(SLOTS).repeat(count)
        rows = np.zeros((len(slots), ROW))
        return cls(np.full_like(slots, -1), slots, np.zeros_like(slots), rows)

    def with_keyframe(self, slot: int, measurements: Measurements) -> "Views":
        """Fill a slot that is free. That is in place, unless there is no room."""
        views, count = self, len(measurements.labels)
        if count * SLOTS > len(self.labels):
            views = Views.with_room(count + count // 8)
            for each in range(SLOTS):
                views._write(each, self.of(each))
        views._write(slot, measurements)
        return views

    def drop(self, slot: int) -> None:
        self.of(slot).labels.fill(-1)

    def of(self, slot: int) -> Measurements:
        own = slice(slot * len(self.labels) // SLOTS, (slot + 1) * len(self.labels) // SLOTS)
        return Measurements(self.labels[own], self.cameras[own], self.rows[own])

    def _write(self, slot: int, measurements: Measurements) -> None:
        for room, values in zip(self.of(slot), measurements, strict=True):
            room[: len(values)] = values
