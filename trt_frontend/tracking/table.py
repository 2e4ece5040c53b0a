"""One camera's tracks in one image, with all that is needed to find them again."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.compiled import brief, inner
from trt_frontend.results import Features
from trt_frontend.tracking.flow.method import Points, Pyramid
from trt_frontend.tracking.lens import Lens, set_fan
from trt_frontend.tracking.picture import Kind, Picture

NO_ID = -1

# One record for each track, so that choosing or joining tracks is one call of NumPy.
TRACK = np.dtype(
    [
        ("ids", "i8"),
        # Names the point in the world. It stays when the point is found again, or by another
        # camera, while the track then gets a new id.
        ("labels", "i8"),
        ("images", "i8"),  # the key of this image's pyramid, or 0
        # A track is aligned to its patch in an earlier image, so that errors do not add up.
        ("anchors", "i8"),
        # The bearings of its pixel, of the next to the right, and of the next below.
        ("fans", "f8", (3, 3)),
        ("anchor_points", "f4", (2,)),
        ("anchor_ages", "i4"),
        ("warps", "f4", (2, 2)),  # take offsets from this image to the anchor's
        ("likeness", "f4"),  # the correlation with the anchor; -1 if only the last patch was found
        ("spreads", "f4", (3,)),  # as in `SEARCH`
        ("steps", "f4", (2,)),  # the last move in pixels
        ("ages", "i4"),
        ("is_described", "i4"),  # whether a keypoint here has the track's descriptor
        ("keypoints", "f4", (2,)),
        ("scores", "f4"),
        ("angles", "f4"),
        ("sizes", "f4"),
        ("octaves", "i4"),
        ("views", "i4"),  # free for whoever keeps tracks of several images
    ],
    align=True,
)


class TrackTable:
    """A `TRACK` for each track, oldest first. Only whoever makes a table may write to it.

    It holds the `pyramids` that its tracks name, by their keys.
    """

    def __init__(
        self,
        records: NDArray[Any],
        descriptors: NDArray[Any],
        kind: Kind,
        pyramids: Mapping[int, Pyramid | None],
    ) -> None:
        self.records, self.descriptors = records, descriptors
        self.kind, self.pyramids = kind, pyramids
        self._labels: NDArray[np.int64] | None = None

    @classmethod
    def new(
        cls, picture: Picture, rows: NDArray[np.intp], labels: NDArray[np.int64], steps: Points
    ) -> "TrackTable":
        """Start tracks on some of a picture's keypoints."""
        if not len(rows):
            return cls.empty(picture)
        features, key = picture.view.features, picture.start_pyramid()
        records = _started(picture.keypoints, rows, labels, steps, picture.lens, key)
        descriptors = features.descriptors.take(rows, axis=0)
        return cls(records, descriptors, picture.kind, {key: picture.pyramid})

    @classmethod
    def empty(cls, picture: Picture) -> "TrackTable":
        return no_tracks(picture.kind)

    @classmethod
    def join(cls, tables: Sequence["TrackTable"]) -> "TrackTable":
        joined, *others = [each for each in tables if len(each.records)] or [tables[-1]]
        for other in others:
            descriptors = np.concatenate([joined.descriptors, other.descriptors])
            pyramids = {**joined.pyramids, **other.pyramids}
            joined = cls(_joined(joined.records, other.records), descriptors, joined.kind, pyramids)
        return joined

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.records[column]

    @property
    def ids(self) -> NDArray[np.int64]:
        return self.records["ids"]

    @property
    def labels(self) -> NDArray[np.int64]:
        if self._labels is None:
            self._labels = self.records["labels"].copy()
        return self._labels

    @property
    def pixels(self) -> Points:
        return self.records["keypoints"]

    @property
    def bearings(self) -> NDArray[np.float64]:
        return self.records["fans"][:, 0]

    def features(self) -> Features:
        """The arrays are new, but for the descriptors."""
        columns: dict[str, Any]
        columns = {name: self.records[name].copy() for name in ("keypoints", *self.kind.columns)}
        return Features(
            descriptors=self.descriptors, descriptor_kind=self.kind.descriptors, **columns
        )

    def take(self, rows: NDArray[Any]) -> "TrackTable":
        """Return a new table. `rows` are indices or a mask."""
        rows = rows.nonzero()[0] if rows.dtype == np.bool_ else rows
        taken = self.records.take(rows), self.descriptors.take(rows, axis=0)
        return TrackTable(*taken, self.kind, self.pyramids)

    def copy(self) -> "TrackTable":
        records = _joined(self.records, self.records[:0])
        return TrackTable(records, self.descriptors.copy(), self.kind, self.pyramids)

    def copy_to(self, records: NDArray[Any]) -> None:
        records[: len(self)].view(np.uint8)[:] = self.records.view(np.uint8)

    def with_own_pyramids(self) -> "TrackTable":
        """Let go of those that none of the tracks names."""
        self.pyramids = {key: self.pyramids[key] for key in _keys(self.records).tolist()}
        return self

    def write(self, **columns: Any) -> "TrackTable":
        for name, values in columns.items():
            self.records[name] = values
        return self


@lru_cache(maxsize=16)
def no_tracks(kind: Kind) -> TrackTable:
    return TrackTable(np.zeros(0, TRACK), np.zeros((0, kind.length), kind.dtype), kind, {})


@brief
def _joined(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """NumPy would copy them field by field."""
    records = np.empty(len(first) + len(second), TRACK)
    for n in range(len(records)):
        records[n] = first[n] if n < len(first) else second[n - len(first)]
    return records


@brief
def _keys(records: NDArray[Any]) -> NDArray[np.int64]:
    keys, count = np.empty(2 * len(records) + 1, np.int64), 0
    for track in records:
        for key in track.anchors, track.images:
            known = 0
            for k in range(count):
                known += keys[k] == key
            keys[count] = key
            count += not known
    return keys[:count]


@inner
def take_columns(track: Any, keypoints: NDArray[np.float32], row: int) -> None:
    """Describe a track as one of `Picture.keypoints`."""
    track.scores, track.angles, track.sizes = (
        keypoints[2, row],
        keypoints[3, row],
        keypoints[4, row],
    )
    track.octaves, track.is_described = int(keypoints[5, row]), 1


@inner
def anchor_here(track: Any) -> None:
    track.anchors, track.anchor_ages = track.images, 0
    for i in range(2):
        track.anchor_points[i], track.warps[i, i], track.warps[i, 1 - i] = track.keypoints[i], 1, 0


@brief
def _started(
    keypoints: NDArray[np.float32],
    rows: NDArray[np.intp],
    labels: NDArray[np.int64],
    steps: Points,
    lens: Lens,
    key: int,
) -> NDArray[Any]:
    records = np.zeros(len(rows), TRACK)
    for n, row in enumerate(rows):
        track = records[n]
        track.ids, track.labels, track.images, track.ages = NO_ID, labels[n], key, 1
        for i in range(2):
            track.keypoints[i], track.steps[i], track.likeness = keypoints[i, row], steps[n, i], 1
        take_columns(track, keypoints, row)
        set_fan(lens, keypoints[0, row], keypoints[1, row], track.fans)
        anchor_here(track)
    return records
