"""Lays out the `Map` of kernels/map.cuh: all that the odometry keeps on the GPU."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.driver import Stream
from trt_frontend.backend.cuda.memory import DeviceBuffer, StagedBuffer
from trt_frontend.geometry.rig import Rig
from trt_frontend.odometry.frame import layout_of
from trt_frontend.odometry.search.association import BLOCKED_FRAMES
from trt_frontend.odometry.window.bundle import CALIBRATION, ROW
from trt_frontend.odometry.window.views import SLOTS
from trt_frontend.tracking.flow.cuda import BATCHES
from trt_frontend.tracking.flow.method import MAX_CAMERAS, SCAN, SEARCH
from trt_frontend.tracking.table import TRACK

RING = BLOCKED_FRAMES + 1  # the failures of so many frames, with room for the present one's
STATE = np.dtype(
    [
        ("sensitivity", "f8", 6 * CALIBRATION * MAX_CAMERAS),
        ("pose", "f8", (4, 4)),
        ("covariance", "f8", (6, 6)),
        ("figures", "f8", 5),
        ("median_inverse_range", "f8"),
        ("corrections", "f8", (MAX_CAMERAS, CALIBRATION)),
        *((name, "i4") for name in ("expected", "left", "landmarks", "adjusted")),
        *((name, "i4") for name in ("lent", "free_keypoints", "started", "unused")),
        ("own", "i4", (2, MAX_CAMERAS)),
        ("borrowed", "i4", MAX_CAMERAS),
        ("named", "i4", MAX_CAMERAS),
        ("failures", "i4", (RING, MAX_CAMERAS)),
    ]
)
STATE_BYTES = STATE.itemsize
SIGHT_BYTES, PRIOR_BYTES, POINT_BYTES, ELIMINATED_BYTES = 184, 168, 192, 104
OTHER_UNKNOWNS = 13  # besides the poses and the calibration: the newest motion, and the shared

_ALIGNMENT = 256
_LINE = 10 + CALIBRATION  # columns


class Sizes(NamedTuple):
    """`room` is for one camera's own tracks, and `slot_room` for one keyframe's measurements."""

    cameras: int
    room: int
    landmark_room: int
    slot_room: int
    descriptor_bytes: int

    @classmethod
    def of(cls, rig: Rig, max_tracks: int, descriptor_bytes: int) -> "Sizes":
        """A camera that mostly overlaps another seldom starts landmarks."""
        count, layout = len(rig), layout_of(rig)
        landmarks = SLOTS * (count - len(layout.partners)) + count
        measurements = count + len(layout.pairs) + ((0, 1) in layout.pairs)
        return cls(
            count, max_tracks, landmarks * max_tracks, measurements * max_tracks, descriptor_bytes
        )

    @property
    def cell_room(self) -> int:
        return 64 + (2 << (self.room + self.landmark_room).bit_length())

    @property
    def index_size(self) -> int:
        return 2 << self.landmark_room.bit_length()

    def landmark_bytes(self) -> dict[str, int]:
        """Of one landmark in each array of a set."""
        return {
            "labels": 8,
            "frames": 96,
            "parameters": 24,
            "information": 72,
            "sensitivities": 24 * CALIBRATION * self.cameras,
            "sigmas": 8,
            "has_depth": 1,
            "rejected": 8,
            "sightings": TRACK.itemsize,
            "descriptors": self.descriptor_bytes,
        }

    def arrays(self) -> dict[str, int]:
        """The bytes of each, in the order of `Map`."""
        cameras, landmarks, views = self.cameras, self.landmark_room, SLOTS * self.cameras
        tracks, measurements = cameras * self.room, SLOTS * self.slot_room
        fitted, sought = tracks + self.room, cameras * landmarks
        columns = 6 * SLOTS + CALIBRATION * cameras + 1
        sets = {
            f"{name}{n}": each * landmarks
            for n in (0, 1)
            for name, each in self.landmark_bytes().items()
        }
        return {
            "state": STATE_BYTES,
            **sets,
            "index_entries": 8 * self.index_size,
            **dict.fromkeys(["view_labels", "view_cameras"], 8 * measurements),
            "view_rows": 8 * ROW * measurements,
            "tables": 2 * tracks * TRACK.itemsize,
            "borrowed_tables": cameras * tracks * TRACK.itemsize,
            "descriptors": 2 * tracks * self.descriptor_bytes,
            "is_keyframes": 2 * tracks,
            "failures": 8 * RING * tracks,
            **dict.fromkeys(["tracked", "is_lent", "sighted"], 8 * landmarks),
            "sighted_by": 4 * landmarks,
            "batches": 3 * BATCHES.size,
            "searches": sought * SEARCH.itemsize,
            "scans": 2 * tracks * SCAN.itemsize,
            "moved": tracks * TRACK.itemsize,
            "lent": self.room * TRACK.itemsize,
            "candidates": sought * TRACK.itemsize,
            **dict.fromkeys(["lenders", "orders"], 4 * tracks),
            "verdicts": 4 * sought,
            "stereo": 16 * tracks,
            "thinning": 8 * cameras * self.cell_room,
            "sources": 8 * tracks,
            "fit_cells": 4 * sought,
            "links": 16 * fitted,
            "fit_errors": 4 * fitted,
            "agrees": fitted,
            "sights": SIGHT_BYTES * fitted,
            "priors": PRIOR_BYTES * fitted,
            "points": POINT_BYTES * fitted,
            "cells": 4 * views * landmarks,
            "slots": 4 * landmarks,
            "stays": landmarks,
            "errors": 16 * measurements,
            "lines": 24 * _LINE * measurements,
            "couplings": 24 * columns * landmarks,
            "eliminated": ELIMINATED_BYTES * landmarks,
            "products": 8 * columns**2,
            "moments": 8 * views * _LINE**2,
            **dict.fromkeys(["system", "step", "swept"], 8 * (columns + OTHER_UNKNOWNS) ** 2),
            "corrected": 96 * views,
        }


MAP_BYTES = 8 * (len(Sizes._fields) + 2 + MAX_CAMERAS + 3 + len(Sizes(*[1] * 5).arrays()))


class Memory:
    """`report` has the fields of the `STATE` that the last job left, as views of pinned memory.

    `argument` is the `Map`. Create it with the context current.
    """

    def __init__(self, sizes: Sizes, lenses: Sequence[NDArray[np.float32]], stream: Stream) -> None:
        self.sizes, arrays = sizes, sizes.arrays()
        *offsets, nbytes = accumulate((n + -n % _ALIGNMENT for n in arrays.values()), initial=0)
        self._buffer = DeviceBuffer(nbytes)
        self._buffer.clear(stream)
        self.addresses = {
            name: self._buffer.address + at for name, at in zip(arrays, offsets, strict=True)
        }
        self._lenses = [DeviceBuffer.holding(each, stream) for each in lenses]
        self._pinned = pinned = StagedBuffer(STATE_BYTES + 12 * sizes.room)
        state: Any = pinned.host[:STATE_BYTES].view(STATE)
        self.report: dict[str, NDArray[Any]] = {
            name: state[name][0, ...] for name in STATE.names or ()
        }
        floats = pinned.host[STATE_BYTES:].view(np.float32)
        self.pixels, self.inverse_depths = (
            floats[: 2 * sizes.room].reshape(-1, 2),
            floats[2 * sizes.room :],
        )
        self.argument = np.array(
            [
                *sizes,
                sizes.cell_room,
                sizes.index_size,
                *(each.address for each in self._lenses),
                *[0] * (MAX_CAMERAS - len(lenses)),
                *(
                    pinned.host_address + at
                    for at in (0, STATE_BYTES, STATE_BYTES + 8 * sizes.room)
                ),
                *self.addresses.values(),
            ],
            np.uint64,
        )
