"""A window's adjustment on the GPU, as one launch: the job around adjusting.cu."""

import struct
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.jobs import Plan, Stage
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.backend.cuda.memory import DeviceBuffer, StagedBuffer
from trt_frontend.compiled import brief
from trt_frontend.geometry.algebra import Array
from trt_frontend.odometry.adjusting.packing import Indices
from trt_frontend.odometry.adjusting.task import Outcome, Task
from trt_frontend.odometry.adjusting.uncertainty import submatrix
from trt_frontend.odometry.cuda.definitions import MOST_STEPS, defines
from trt_frontend.odometry.window.bundle import CALIBRATION, INVERSE_RANGE, ROW, Bundle
from trt_frontend.odometry.window.landmarks import OnDevice
from trt_frontend.odometry.window.views import SLOTS
from trt_frontend.tracking.flow.cuda import CudaFlow

_TASK = struct.Struct(f"4qd19Q6q{8 * MOST_STEPS}sd14Q")
_FINAL, _LEAVING = -1, -2
_KEPT, _KEPT_WITHOUT_DEPTH = 1, 2  # a measurement's fate, if it is not done with
_ELIMINATED = 13  # doubles
_LINE, _MOMENTS = 10 + CALIBRATION, (7 + CALIBRATION) ** 2  # columns, and their products
_MOST_OTHERS = 13  # unknowns besides the poses and the calibration: see motions.py
_FIRST_BYTES = 1 << 22

SOURCE = Path(__file__).with_name("adjusting.cu")
DEFINES = defines(
    TASK_BYTES=_TASK.size,
    ELIMINATED=_ELIMINATED,
    FINAL=_FINAL,
    LEAVING=_LEAVING,
    KEPT=_KEPT,
    KEPT_WITHOUT_DEPTH=_KEPT_WITHOUT_DEPTH,
)


class _Unknowns(NamedTuple):
    """The task's that are in use, and its lists of them by their numbers among those."""

    used: Indices
    moving: Indices
    uncertain: Indices
    prior: Array
    pull: Array


class CudaAdjuster:
    """The twin of `CpuAdjuster`. Create and use it with the context current.

    Measurements stay on the device. While the bundle's `rows` are the same array, only those of the
    newest slot are sent.
    """

    def __init__(self, flow: CudaFlow) -> None:
        self._flow, self._job = flow, flow.job
        self._kernels = Kernels(SOURCE, flow.job.stream, **DEFINES)
        self._plans: dict[tuple[int, int], Plan] = {}
        self._rows, self._sent_rows = StagedBuffer(_FIRST_BYTES), np.empty(0)
        # A window's last sensitivities are in use until its next ones are there.
        self._memories: dict[DeviceBuffer, weakref.ref[OnDevice] | None] = {
            DeviceBuffer(_FIRST_BYTES): None for _ in range(3)
        }

    def __call__(self, bundle: Bundle, labels: NDArray[np.int64], task: Task) -> Outcome:
        job, count, errors = self._job, len(bundle.frames), bundle.corrections.size
        visual, cameras = 6 * SLOTS + errors, len(bundle.corrections)
        places, first, end = _places(bundle.owners, bundle.slots, bundle.cameras, count, cameras, task.newest)
        self._send_rows(bundle.rows, first, end)
        unknowns = _Unknowns(*_unknowns(*task.others, task.free, task.relative, task.corrected.free, visual))
        memory = self._free_memory(24 * errors * count)
        header, addresses = job.lay_out(self._fill, bundle, task, places, unknowns, memory)
        key = cameras, len(task.scales_px)
        self._flow.run(self._plans.get(key) or self._plans.setdefault(key, self._plan(*key)), header)

        poses, corrections, parameters, taken, swept, leaving, information, fates, stays = addresses
        for array, address in zip(
            (bundle.poses, bundle.corrections, bundle.parameters),
            (poses, corrections, parameters),
            strict=True,
        ):
            array[:] = job.read(address, np.float64, array.shape)
        step, size = np.zeros(len(task.others[1])), len(unknowns.uncertain)
        step[unknowns.used] = job.read(taken, np.float64, len(unknowns.used))
        _meet_fates(job.read(fates, np.uint8, len(labels)), labels, bundle.rows)
        kept, blocks = _kept(job.read(stays, np.bool_, count), job.read(information, np.float64, (count, 6)))
        uncertainty = _assessed(job.read(swept, np.float64, (size, size)), task.relative, task.wanted)
        terms = job.read(leaving, np.float64, (visual, visual + 1)).copy()
        on_device = OnDevice(memory, count, kept)
        self._memories[memory] = weakref.ref(on_device)
        own = blocks, np.empty((0, 3, errors)), (terms[:, :-1], terms[:, -1]), on_device
        return Outcome(step, *uncertainty, kept, *own)

    def _fill(
        self, bundle: Bundle, task: Task, places: NDArray[Any], own: _Unknowns, memory: DeviceBuffer
    ) -> tuple[bytes, tuple[int, ...]]:
        put, result, scratch = self._job.put, self._job.result, self._job.scratch
        count, measurements, cameras = len(bundle.frames), len(places), len(bundle.corrections)
        size, columns = len(own.used), 6 * SLOTS + bundle.corrections.size + 1
        given = put(bundle.mounts), put(bundle.frames), put(own.prior), put(own.pull)
        lists = [put(each) for each in (places, own.moving, own.uncertain, *task.corrected[1:])]
        changed = result(bundle.poses), result(bundle.corrections), result(bundle.parameters)
        taken = result(8 * size)
        doubles = len(own.uncertain) ** 2, columns * (columns - 1), 6 * count
        found = *(result(8 * each) for each in doubles), result(measurements), result(count)
        work = [
            scratch(8 * each)
            for each in (
                count,
                2 * measurements,
                3 * _LINE * measurements,
                3 * columns * count,
                _ELIMINATED * count,
                columns**2,
                SLOTS * cameras * _MOMENTS,
                size * (size + 1),
                12 * SLOTS * cameras,
            )
        ]
        header = _TASK.pack(
            *(count, measurements, cameras, size, task.noise_px, *given, self._rows.address),
            *(*changed, taken, self._job.zeros(4 * SLOTS * cameras * count), *work),
            *(len(task.scales_px), len(task.free), len(task.corrected.free), len(task.relative)),
            *(task.oldest, task.newest, task.scales_px.tobytes(), task.limit_px, *lists, *found),
            *(self._job.zeros(1), scratch(8 * size), scratch(8 * (size + 1) ** 2), memory.address),
        )
        return header, (*changed, taken, *found)

    def _plan(self, cameras: int, steps: int) -> Plan:
        def stage(name: str, blocks: int, *numbers: int) -> Stage:
            return Stage(self._kernels, name, (blocks,), (256,), numbers)

        def each_landmark(name: str, *numbers: int) -> Stage:
            return Stage(self._kernels, name, (128,), (32, SLOTS), numbers)

        def system(number: int) -> list[Stage]:
            tiles = SLOTS + 1 + (number < 0) * CALIBRATION * cameras // 6
            blocks = tiles * (tiles + 1) // 2 + SLOTS * cameras * (6 if number < 0 else 3)
            rows = 6 * SLOTS + CALIBRATION * cameras + _MOST_OTHERS
            return [stage("sum_products", blocks, number), stage("assemble_system", rows, number)]

        stages = [stage("fill_cells", 32)]
        for number in *range(steps), _FINAL:
            stages += [each_landmark("linearise_landmarks", number), *system(number)]
            stages += [stage("correct_and_assess", 2) if number < 0 else stage("descend", 1, number)]
        return Plan((), [*stages, each_landmark("conclude"), *system(_LEAVING)])

    def _send_rows(self, rows: Array, first: int, end: int) -> None:
        if rows is not self._sent_rows:
            self._sent_rows, first, end = rows, 0, len(rows)
            if rows.nbytes > self._rows.nbytes:
                self._rows = StagedBuffer(2 * rows.nbytes)
        self._rows.host[: rows.nbytes].view(np.float64).reshape(-1, ROW)[first:end] = rows[first:end]
        self._rows.upload(self._job.stream, 8 * ROW * first, 8 * ROW * end)

    def _free_memory(self, nbytes: int) -> DeviceBuffer:
        for memory, user in list(self._memories.items()):
            if not (user and user()):
                if memory.nbytes >= nbytes:
                    return memory
                del self._memories[memory]
        return DeviceBuffer(max(2 * nbytes, _FIRST_BYTES))


@brief
def _places(
    owners: Indices, slots: Indices, own_cameras: Indices, count: int, cameras: int, newest: int
) -> tuple[NDArray[np.int32], int, int]:
    """Return each measurement's cell, and the range of those in the `newest` slot."""
    places, first, end = np.empty(len(owners), np.int32), len(owners), 0
    for m, owner in enumerate(owners):
        places[m] = (slots[m] * cameras + own_cameras[m]) * count + owner if owner >= 0 else -1
        if slots[m] == newest and owner >= 0:
            first, end = min(first, m), m + 1
    return places, min(first, end), end


@brief
def _unknowns(
    prior: Array, pull: Array, free: Indices, relative: Indices, corrected: Indices, visual: int
) -> tuple[Indices, Indices, Indices, Array, Array]:
    used, numbers, size = np.arange(len(pull)), np.arange(len(pull)), visual
    for i in free:
        if i >= visual:
            used[size], numbers[i], size = i, size, size + 1
    moving = np.empty(len(free) + len(corrected), np.intp)
    for a in range(len(moving)):
        moving[a] = numbers[free[a]] if a < len(free) else 6 * SLOTS + corrected[a - len(free)]
    uncertain = np.empty(len(relative) + visual - 6 * SLOTS, np.intp)
    for a in range(len(uncertain)):
        uncertain[a] = numbers[relative[a]] if a < len(relative) else 6 * SLOTS + a - len(relative)
    own_pull = np.empty(size)
    for a in range(size):
        own_pull[a] = pull[used[a]]
    return used[:size], moving, uncertain, submatrix(prior, used[:size]), own_pull


@brief
def _meet_fates(fates: NDArray[np.uint8], labels: NDArray[np.int64], rows: Array) -> None:
    for m, fate in enumerate(fates):
        labels[m] = labels[m] if fate else -1
        if fate == _KEPT_WITHOUT_DEPTH:
            rows[m, INVERSE_RANGE] = np.nan


@brief
def _kept(stays: NDArray[np.bool_], triangles: Array) -> tuple[Indices, Array]:
    kept, information, count = np.empty(len(stays), np.intp), np.empty((len(stays), 3, 3)), 0
    for n in range(len(stays)):
        kept[count] = n
        for i in range(3):
            for j in range(i + 1):
                information[count, i, j] = information[count, j, i] = triangles[n, i * (i + 1) // 2 + j]
        count += stays[n]
    return kept[:count], information[:count]


@brief
def _assessed(swept: Array, relative: Indices, wanted: Indices) -> tuple[Array, Array]:
    """Return the covariance and the calibration's information, as `uncertainty` does."""
    places, covariance = np.full(len(wanted), -1), np.zeros((len(wanted), len(wanted)))
    for a in range(len(wanted)):
        for b in range(len(relative)):
            places[a] = b if relative[b] == wanted[a] else places[a]
    for a, i in enumerate(places):
        for b, j in enumerate(places):
            covariance[a, b] = -swept[max(i, j), min(i, j)] if min(i, j) >= 0 else 0.0
    return covariance, submatrix(swept, np.arange(len(relative), len(swept)))
