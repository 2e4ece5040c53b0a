"""A frame's tracks, which the GPU writes to pinned memory, and the host reads only if asked to."""

import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.memory import StagedBuffer
from trt_frontend.geometry.algebra import Array
from trt_frontend.odometry.frame import Pairs
from trt_frontend.odometry.measuring import Seen
from trt_frontend.odometry.resident.memory import Sizes
from trt_frontend.odometry.search.outcome import CameraTracks, public_tracks
from trt_frontend.tracking.flow.method import MAX_CAMERAS
from trt_frontend.tracking.labels import rows_among
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.picture import Kind
from trt_frontend.tracking.table import TRACK, TrackTable

_BUFFERS = 3  # a caller mostly holds the last result while it asks for the next


class Snapshot:
    """Call it for the frame's tracks, from any thread and at any later time.

    `counts` are those of each camera's own tracks, and then of its borrowed ones. `kinds` has None
    for a camera with no view. The GPU has written all once `wait` returns.
    """

    def __init__(
        self,
        source: tuple[NDArray[np.uint8], Sizes],
        counts: list[int],
        kinds: list[Kind | None],
        pairs: Pairs,
        options: TrackerParameters,
        wait: Callable[[], None] | None,
    ) -> None:
        self._source: tuple[NDArray[np.uint8], Sizes] | None = source
        self.counts, self._kinds, self._pairs, self._options = counts, kinds, pairs, options
        self._wait, self._lock = wait, threading.RLock()
        self._tracks: CameraTracks | None = None

    def __call__(self) -> CameraTracks:
        with self._lock:
            self.detach()
            self._tracks = self._tracks or self._public()
            return self._tracks

    def detach(self) -> None:
        """Copy it out of the pinned memory."""
        with self._lock:
            if not self._source:
                return
            if self._wait:
                self._wait()
            (memory, sizes), count, first = self._source, sum(self.counts), 0
            self._parts = []
            for each in TRACK.itemsize, 8, sizes.descriptor_bytes:
                self._parts.append(memory[first : first + count * each].copy())
                first += sizes.slot_room * each
            self._source = self._wait = None

    def _public(self) -> CameraTracks:
        records, ranges = self._parts[0].view(TRACK), self._parts[1].view(np.float64)
        tables: list[list[TrackTable | None]] = [[None] * len(self._kinds) for _ in range(2)]
        rows: list[list[int]] = [[] for _ in self._kinds]
        first = 0
        for n, count in enumerate(self.counts):
            group, index = divmod(n, MAX_CAMERAS)
            if index < len(self._kinds) and (kind := self._kinds[index]):
                descriptors = self._parts[2].view(kind.dtype).reshape(-1, kind.length)
                own = slice(first, first + count)
                tables[group][index] = TrackTable(records[own], descriptors[own], kind, {})
                rows[index] += range(first, first + count) if index else ()
            first += count

        def inverse_ranges(index: int, table: TrackTable) -> Array:
            if not index:
                return ranges[: len(table)].copy()
            own: NDArray[Any] = np.array(rows[index], np.intp)
            return np.asarray(ranges[own[rows_among(table.labels, records["labels"][own])]])

        return public_tracks(Seen(*tables), self._pairs, self._options, inverse_ranges)


class Snapshots:
    """Create it with the context current."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes, nbytes = sizes, sizes.slot_room * (TRACK.itemsize + 8 + sizes.descriptor_bytes)
        self._buffers = deque(StagedBuffer(nbytes) for _ in range(_BUFFERS))
        self._users: dict[StagedBuffer, weakref.ref[Snapshot]] = {}

    def begin(self) -> int:
        """Return where the next frame's is to be written."""
        self._buffers.rotate()
        if (user := self._users.pop(self._buffers[0], None)) and (snapshot := user()):
            snapshot.detach()
        return self._buffers[0].host_address

    def take(self, *fields: Any) -> Snapshot:
        """Return the present frame's, given all but its source."""
        snapshot = Snapshot((self._buffers[0].host, self._sizes), *fields)
        self._users[self._buffers[0]] = weakref.ref(snapshot)
        return snapshot
