"""Turns tracks into the solver's measurements."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief
from trt_frontend.geometry.algebra import Array
from trt_frontend.imaging.depth.interpolation import inverse_depths_at
from trt_frontend.odometry.frame import RigFrame
from trt_frontend.odometry.window.bundle import INVERSE_RANGE, ROW, set_row
from trt_frontend.tracking.labels import Labels, index_of, row_in
from trt_frontend.tracking.lens import Lens, from_centre
from trt_frontend.tracking.observation import ORB_PATCH_PX, octave_scales
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.table import TrackTable

# A depth camera counts as a stereo pair with this focal length times baseline, in px m: a Kinect's.
DEPTH_CAMERA_PX_M = 40.0
# Up to about this spread, other errors than the image's noise limit a track.
BEST_PX = 0.04
# A keypoint is placed to the nearest pixel of its level: about twice as badly as by flow.
_KEYPOINT_NOISE = 2.0
_NO_LABELS = np.empty(0, np.int64)
_NO_DEPTHS: NDArray[np.float32] = np.empty(0, np.float32)


class Seen(NamedTuple):
    """For each camera: the tracks that it follows, and those of other cameras that it sees too."""

    own: list[TrackTable | None]
    borrowed: list[TrackTable | None]

    def tables(self) -> list[tuple[int, TrackTable]]:
        """With their cameras, in the order of their measurements."""
        return [(n, table) for group in self for n, table in enumerate(group) if table]

    def labels(self) -> NDArray[np.int64]:
        parts = [each.labels for each in self.own if each]
        return parts[0] if len(parts) == 1 else np.concatenate([_NO_LABELS, *parts])

    def joined(self, more: "Seen") -> "Seen":
        """Add the `own` tracks of the same frame's `more`."""
        pairs = zip(self.own, more.own, strict=True)
        own = [TrackTable.join([a, b]) if a and b else b or a for a, b in pairs]
        return Seen(own, self.borrowed)

    def keep(self, agrees: NDArray[np.bool_]) -> "Seen":
        """Leave out the rows that disagree, and the other views of a track so ended."""
        return self.split(agrees)[0]

    def split(self, agrees: NDArray[np.bool_]) -> tuple["Seen", list[NDArray[np.int64]]]:
        """Also return the labels of the tracks that end."""
        own, borrowed, start = list(self.own), list(self.borrowed), 0
        ended: list[Labels] = []
        for group in own, borrowed:
            gone = np.concatenate(ended) if ended and any(borrowed) else _NO_LABELS
            for n, table in enumerate(group):
                if table:
                    rows, labels = _agreeing(table.labels, agrees, start, gone)
                    group[n], start = table.take(rows) if len(labels) else table, start + len(table)
                    if group is own and len(labels):
                        ended.append(labels)
        return Seen(own, borrowed), ended


class Measurements(NamedTuple):
    labels: NDArray[np.int64]
    cameras: NDArray[np.int64]
    rows: NDArray[np.float64]

    @classmethod
    def join(cls, parts: Sequence["Measurements"]) -> "Measurements":
        if len(parts) == 1:
            return parts[0]
        parts = parts or [cls(_NO_LABELS, _NO_LABELS, np.empty((0, ROW)))]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: NDArray[Any]) -> "Measurements":
        rows = rows.nonzero()[0] if rows.dtype == np.bool_ else rows
        return Measurements(self.labels[rows], self.cameras[rows], self.rows.take(rows, axis=0))

    @property
    def bearings(self) -> NDArray[np.float64]:
        return self.rows[:, 6:9]


def measure(
    frame: RigFrame, seen: Seen, options: TrackerParameters, are_keypoints: bool = False
) -> Measurements:
    """`are_keypoints` says that flow has not placed the tracks, even if there are images."""
    parts = []
    for index, tracks in seen.tables():
        picture = frame.pictures[index]
        assert picture
        depths, by_flow = _NO_DEPTHS, picture.has_image and not are_keypoints
        if index == 0 and frame.depth is not None:
            depths = inverse_depths_at(frame.depth, tracks.pixels)
        own = tracks.records, index, picture.lens, by_flow, depths, float(options.min_depth_m)
        parts.append(Measurements(*_measured(*own)))
    return Measurements.join(parts)


@brief
def _measured(
    records: NDArray[Any],
    camera: int,
    lens: Lens,
    by_flow: bool,
    inverse_depths: NDArray[np.float32],
    min_depth_m: float,
) -> tuple[NDArray[np.int64], NDArray[np.int64], Array]:
    """Each is whitened by the inverse root of its covariance."""
    labels, cameras = np.empty(len(records), np.int64), np.empty(len(records), np.int64)
    rows = np.empty((len(records), ROW))
    for n in range(len(records)):
        track, spread = records[n], records[n].spreads
        noise = 1.0 if by_flow else _KEYPOINT_NOISE * max(1.0, track.sizes / ORB_PATCH_PX)
        xx, yy = spread[0] / BEST_PX**2 + 1, spread[2] / BEST_PX**2 + 1
        xy = spread[1] / BEST_PX**2
        root = math.sqrt(xx * yy - xy * xy)
        scale = 1 / (root * math.sqrt(xx + yy + 2 * root) * noise)
        whitener = (yy + root) * scale, -xy * scale, (xx + root) * scale
        set_row(
            rows[n], track.fans, from_centre(lens, track.keypoints[0], track.keypoints[1]), whitener
        )
        if len(inverse_depths) and inverse_depths[n] * min_depth_m <= 1:
            rows[n, INVERSE_RANGE] = inverse_depths[n] * track.fans[0, 2]
            rows[n, INVERSE_RANGE + 1] = DEPTH_CAMERA_PX_M / noise
        # A pixel with no bearing stays a track, and counts for nothing.
        labels[n], cameras[n] = -1 if math.isnan(rows[n, 0]) else track.labels, camera
    return labels, cameras, rows


@brief
def _agreeing(
    labels: Labels, agrees: NDArray[np.bool_], start: int, gone: Labels
) -> tuple[NDArray[np.intp], Labels]:
    """Return the rows that are kept, and the labels of the others."""
    rows, others, count = np.empty(len(labels), np.intp), np.empty(len(labels), np.int64), 0
    index = index_of(gone)
    for row, label in enumerate(labels):
        rows[count], others[row - count] = row, label
        count += agrees[start + row] and row_in(index, label) < 0
    return rows[:count], others[: len(labels) - count]


def pixel_noise(tracks: TrackTable, by_flow: bool) -> NDArray[np.float64]:
    if by_flow:
        return np.ones(len(tracks))
    return _KEYPOINT_NOISE * octave_scales(tracks.features()).astype(np.float64)
