"""Moves the tracks, landmarks and measurements from the host to the GPU, and back."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.jobs import Job, Plan
from trt_frontend.odometry.measuring import Measurements
from trt_frontend.odometry.resident.memory import RING, STATE, Sizes
from trt_frontend.odometry.resident.steps import Steps
from trt_frontend.odometry.search.association import Associator
from trt_frontend.odometry.window.bundle import ROW
from trt_frontend.odometry.window.landmarks import Landmarks
from trt_frontend.odometry.window.views import SLOTS, Views
from trt_frontend.odometry.window.window import Window
from trt_frontend.tracking.flow.method import Pyramid
from trt_frontend.tracking.labels import index_of, rows_in
from trt_frontend.tracking.picture import Kind
from trt_frontend.tracking.table import TRACK, TrackTable

Pyramids = dict[int, Pyramid | None]
Parts = Mapping[tuple[str, int], NDArray[Any]]
"""Arrays, by the name of one in `Memory`, and the byte in it at which they begin."""

_COPIES = struct.Struct("Qq")


def fits(sizes: Sizes, window: Window, associator: Associator) -> bool:
    """What a higher `max_tracks` has left behind may not."""
    failures = [len(places) for each in associator.failures for places in each.values()]
    return (
        has_room(sizes, len(window.landmarks))
        and all(each.measured <= sizes.slot_room for each in window.keyframes)
        and max([0, *failures, *map(len, associator.last.values())]) <= sizes.room
    )


def has_room(sizes: Sizes, landmarks: int) -> bool:
    """For another keyframe's."""
    return landmarks + sizes.cameras * sizes.room <= sizes.landmark_room


class Handover:
    def __init__(self, steps: Steps) -> None:
        self._steps, self._sizes = steps, steps.memory.sizes
        self._job = Job(steps.flow.queue, sum(self._sizes.arrays().values()) // 12)

    def upload(self, window: Window, associator: Associator, kind: Kind) -> Pyramids:
        """Start it, as if a keyframe were about to `end`. Return the pyramids that are named."""
        steps, state = self._steps, np.zeros((), STATE)
        steps.table, steps.side, steps.described, steps.ring = 1, 0, 1, RING - 1
        state["landmarks"], state["median_inverse_range"] = (
            len(window.landmarks),
            window.median_inverse_range,
        )
        state["corrections"][: len(window.corrections)] = window.corrections
        sightings = window.sightings.get(kind.comparable)
        parts = {
            **self._tracks_of(associator, window, state),
            **_landmarks_of(window, sightings, kind),
            **self._views_of(window),
            ("state", 0): state,
        }
        self._copy(steps.plans.upload, parts, is_upload=True)
        tables = filter(None, [sightings, *associator.last.values()])
        return {key: each for table in tables for key, each in table.pyramids.items()}

    def download(
        self, window: Window, associator: Associator, kind: Kind, pyramids: Pyramids
    ) -> None:
        """What the frame of the present `number` has done is left out."""
        steps, sizes, report = self._steps, self._sizes, self._steps.report
        count, own = int(report["landmarks"]), steps.counts(is_next=False)
        rings = [(steps.ring + n) % RING for n in range(1, RING)]
        wanted = {
            (f"{name}{steps.side}", 0): count * each
            for name, each in sizes.landmark_bytes().items()
        }
        wanted |= {
            (name, 0): sizes.arrays()[name]
            for name in ("tables", "descriptors", "is_keyframes", "failures")
        }
        for keyframe in window.keyframes:
            for name, each in ("view_labels", 8), ("view_cameras", 8), ("view_rows", 8 * ROW):
                wanted[name, keyframe.slot * sizes.slot_room * each] = keyframe.measured * each
        arrays = self._copy(steps.plans.download, wanted, is_upload=False)

        def part(name: str, dtype: Any, *shape: int, at: int = 0) -> NDArray[Any]:
            return np.asarray(arrays[name, at].view(dtype).reshape(-1, *shape))

        def column(name: str, dtype: Any, *shape: int) -> NDArray[Any]:
            return part(f"{name}{steps.side}", dtype, *shape)

        labels, errors = column("labels", np.int64).copy(), window.corrections.size
        shapes = {
            "frames": (3, 4),
            "parameters": (3,),
            "information": (3, 3),
            "sensitivities": (3, errors),
        }
        frames, parameters, information, sensitivities = (
            column(name, np.float64, *shape).copy() for name, shape in shapes.items()
        )
        window.landmarks = Landmarks(
            labels, frames, parameters, information, sensitivities, window.corrections
        )
        rejected = column("rejected", np.int64)
        window.rejected = [labels[(rejected != 0) & (rejected != steps.number)]]
        sightings = TrackTable(
            column("sightings", TRACK),
            column("descriptors", kind.dtype, kind.length),
            kind,
            pyramids,
        )
        sightings = sightings.take(sightings["views"] >= 0).with_own_pyramids()
        window.sightings = {kind.comparable: sightings} if sightings else {}
        window.views = Views.with_room(max(each.measured for each in window.keyframes))
        for keyframe in window.keyframes:
            at = 8 * keyframe.slot * sizes.slot_room
            views = part("view_labels", np.int64, at=at), part("view_cameras", np.int64, at=at)
            rows = part("view_rows", np.float64, ROW, at=ROW * at)
            window.views.with_keyframe(keyframe.slot, Measurements(*views, rows))

        tables = part("tables", TRACK, sizes.cameras, sizes.room)[steps.table]
        associator.last = {}
        keyed = [sightings.labels[sightings["views"] // sizes.cameras == window.newest.slot]]
        for index in np.flatnonzero(own).tolist():
            records = tables[index].take(np.arange(own[index]))
            descriptors = part("descriptors", kind.dtype, kind.length).take(records["views"], 0)
            associator.last[index] = TrackTable(
                records, descriptors, kind, pyramids
            ).with_own_pyramids()
            keyed.append(records["labels"][part("is_keyframes", np.bool_)[records["views"]]])
        window.newest.index = index_of(np.concatenate(keyed))
        places, counts = (
            part("failures", np.float32, sizes.cameras, sizes.room, 2),
            report["failures"].tolist(),
        )
        associator.failures.extend(
            {n: places[ring, n, :each].copy() for n, each in enumerate(counts[ring]) if each}
            for ring in rings
        )

    def _tracks_of(self, associator: Associator, window: Window, state: NDArray[Any]) -> Parts:
        cameras, room, *_, descriptor_bytes = self._sizes
        tables, is_keyframes = np.zeros((cameras, room), TRACK), np.zeros((cameras, room), np.bool_)
        descriptors = np.zeros((cameras, room, descriptor_bytes), np.uint8)
        for index, table in associator.last.items():
            state["own"][0, index] = count = len(table)
            table.copy_to(tables[index])
            descriptors[index, :count] = np.ascontiguousarray(table.descriptors).view(np.uint8)
            is_keyframes[index, :count] = rows_in(window.newest.index, table.labels) >= 0
        tables["views"] = np.arange(cameras * room).reshape(cameras, room)
        failures = np.zeros((RING, cameras, room, 2), np.float32)
        for ring, places in enumerate(associator.failures, RING - len(associator.failures)):
            for index, each in places.items():
                failures[ring, index, : len(each)], state["failures"][ring, index] = each, len(each)
        arrays = {
            "tables": tables,
            "descriptors": descriptors,
            "is_keyframes": is_keyframes,
            "failures": failures,
        }
        return {(name, 0): each for name, each in arrays.items()}

    def _views_of(self, window: Window) -> Parts:
        room = self._sizes.slot_room
        labels = np.full((SLOTS, room), -1)
        parts: dict[tuple[str, int], NDArray[Any]] = {("view_labels", 0): labels}
        for keyframe in window.keyframes:
            own, at = window.views.of(keyframe.slot), 8 * keyframe.slot * room
            labels[keyframe.slot, : keyframe.measured] = own.labels[: keyframe.measured]
            parts["view_cameras", at] = own.cameras[: keyframe.measured]
            parts["view_rows", ROW * at] = own.rows[: keyframe.measured]
        return parts

    def _copy(self, plan: Plan, parts: Mapping[tuple[str, int], Any], is_upload: bool) -> Parts:
        """`parts` are arrays to upload, or numbers of bytes to download."""
        job, addresses = self._job, self._steps.memory.addresses
        items = np.empty((len(parts), 3), np.int64)
        items[:, 1 - is_upload] = [addresses[name] + at for name, at in parts]
        items[:, 2] = [each.nbytes if is_upload else each for each in parts.values()]
        stage = job.put if is_upload else job.result
        listed, *items[:, int(is_upload)] = job.lay_out(
            lambda: [job.put(items), *map(stage, parts.values())]
        )
        job.read(listed, np.int64, items.shape)[:] = items
        job.start(plan, _COPIES.pack(listed, len(items)))
        self._steps.flow.wait()
        found = () if is_upload else zip(parts, items.tolist(), strict=True)
        return {key: job.read(address, np.uint8, nbytes) for key, (address, _, nbytes) in found}


def _landmarks_of(window: Window, sightings: TrackTable | None, kind: Kind) -> Parts:
    own = window.landmarks
    records, descriptors = np.zeros(len(own), TRACK), np.zeros((len(own), kind.length), kind.dtype)
    records["views"], rejected = -1, np.zeros(len(own) + 1, np.int64)
    if sightings:
        rows = own.rows_of(sightings.labels)
        records.put(rows, sightings.records)
        descriptors[rows] = sightings.descriptors
    for labels in window.rejected:
        rejected[own.rows_of(labels)] = 1
    names = "labels", "frames", "parameters", "information", "sensitivities", "sigmas", "has_depth"
    arrays = {name: getattr(own, name) for name in names}
    arrays |= {"rejected": rejected[:-1], "sightings": records, "descriptors": descriptors}
    return {(f"{name}0", 0): each for name, each in arrays.items()}
