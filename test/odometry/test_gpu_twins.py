"""Each of the odometry's jobs on the GPU, beside its twin on the CPU, in runs of several rigs."""

from collections import defaultdict
from functools import partial

import numpy as np
import pytest

from trt_frontend import Frontend, Rig
from trt_frontend.geometry.algebra import step_between
from trt_frontend.odometry.adjusting.task import CpuAdjuster
from trt_frontend.odometry.cuda.adjuster import CudaAdjuster
from trt_frontend.odometry.cuda.locator import CudaLocator
from trt_frontend.odometry.locating.fit import refine
from trt_frontend.odometry.measuring import Measurements, measured
from trt_frontend.odometry.search import aiming
from trt_frontend.odometry.window.bundle import Bundle
from trt_frontend.recordings.simulation import Simulation, paths, rigs
from trt_frontend.tracking import stereo
from trt_frontend.tracking.flow.cuda_stereo import CudaStereo
from trt_frontend.tracking.following import moved

pytestmark = pytest.mark.gpu

SMALL = rigs.pinhole(240, 160)
RING = [rigs.mount(0.1 * np.cos(at), 0.1 * np.sin(at), 0.15, at) for at in np.arange(8) * np.pi / 4]
RIGS = {
    "stereo": (rigs.stereo(SMALL), 30),
    "stereo and IMU": (rigs.stereo(SMALL, rigs.IMU), 30),
    "depth": (rigs.rgbd(SMALL), 30),
    "one camera and IMU": (rigs.mono_imu(), 50),
    "four fisheyes and IMU": (rigs.four_fisheyes(rigs.fisheye(200)), 24),
    "eight cameras and IMU": (Rig([SMALL] * 8, RING, imu=rigs.IMU), 20),
}


class Twins:
    """Notes how far each result is from its twin's, by name. The run goes on with the GPU's."""

    def __init__(self, monkeypatch):
        self.gaps = defaultdict(list)
        for owner, name, compare in (
            (CudaAdjuster, "__call__", self.adjust),
            (CudaLocator, "refine", self.refine),
            (CudaLocator, "follow", self.follow),
            (CudaStereo, "__call__", self.search),
        ):
            own = partial(compare, getattr(owner, name))
            monkeypatch.setattr(owner, name, lambda *arguments, own=own: own(*arguments))

    def note(self, name, ours, theirs, scale=None):
        scale = np.abs(theirs).max(initial=1e-30) if scale is None else scale + 1e-30
        self.gaps[name].append((np.abs(ours - theirs) / scale).max(initial=0))

    def note_matrix(self, name, ours, theirs):
        roots = np.sqrt(np.abs(np.diagonal(theirs, axis1=-2, axis2=-1)))
        self.note(name, ours, theirs, roots[..., None] * roots[..., None, :] + 1e-9 * roots.max(initial=0) ** 2)

    def adjust(self, run, adjuster, bundle, labels, task):
        twin, twins_labels = Bundle(*(each.copy() for each in bundle)), labels.copy()
        theirs, ours = CpuAdjuster()(twin, twins_labels, task), run(adjuster, bundle, labels, task)
        np.testing.assert_array_equal(labels, twins_labels)
        np.testing.assert_array_equal(ours.kept, theirs.kept)
        np.testing.assert_array_equal(bundle.rows[labels >= 0], twin.rows[labels >= 0])
        for name in "poses", "corrections":
            self.note(name, getattr(bundle, name), getattr(twin, name), 1)
        self.note("parameters", bundle.parameters[ours.kept], twin.parameters[ours.kept], 1)
        self.note("step", ours.step, theirs.step, 1)
        for name in "covariance", "information":
            self.note_matrix(name, getattr(ours, name), getattr(theirs, name))
        if len(task.relative):
            self.note("calibration", ours.calibration, theirs.calibration)
        if task.oldest >= 0:
            self.note_matrix("leaving", ours.leaving[0], theirs.leaving[0])
            self.note("leaving pull", ours.leaving[1], theirs.leaving[1])
        held, (_, _, errors) = ours.on_device, theirs.sensitivities.shape
        rows = held.memory.read(np.float64, adjuster._job.stream)[: 3 * errors * held.stride]
        found = rows.reshape(errors, 3, held.stride).T[held.places]
        self.note("sensitivities", found, theirs.sensitivities)
        return ours._replace(sensitivities=found.copy())

    def refine(self, run, locator, *arguments):
        ours = run(locator, *arguments)
        self.note_fit(ours, refine(*arguments))
        return ours

    def note_fit(self, ours, theirs):
        if theirs.tried < 15:
            return
        gap = step_between(ours.pose, theirs.pose)
        self.gaps["fit's pose"].append(np.sqrt(gap @ np.linalg.solve(theirs.covariance, gap)))
        self.note_matrix("fit's covariance", ours.covariance, theirs.covariance)
        self.note("fit's sensitivity", ours.sensitivity, theirs.sensitivity)
        self.note("fit's figures", np.array(ours[4:]), np.array(theirs[4:]), np.array(theirs[4:]))
        self.gaps["fit's agreement"].append(np.mean(ours.agrees != theirs.agrees))

    def follow(self, run, locator, sought, then, now, landmarks, noise, is_fitted):
        tables, fit = run(locator, sought, then, now, landmarks, noise, is_fitted)
        parts = []
        for (index, (last, picture)), ours in zip(sought.items(), tables, strict=True):
            times = (then[0], then[1][index]), (now[0].pose, now[1][index])
            searches = aiming.onwards(last.records, landmarks.known, *times, picture.lens)
            locator._flow.track([(searches, picture.start_pyramid())])
            theirs = moved(last, picture, searches)[0]
            _, rows, others = np.intersect1d(ours.ids, theirs.ids, return_indices=True)
            self.gaps["tracks lost"].append(1 - len(rows) / max(len(ours), len(theirs), 1))
            np.testing.assert_array_equal(ours.descriptors[rows], theirs.descriptors[others])
            for name in set(ours.records.dtype.names) - {"views"}:
                is_same = np.isclose(ours[name][rows], theirs[name][others], 0, 0.02, True)
                self.gaps["tracks apart"].append(1 - is_same.mean() if len(rows) else 0)
            self.gaps["tracks sent"].append(last.origin is None)
            parts.append(measured(ours, index, picture))
        if fit:
            self.note_fit(fit, refine(landmarks, Measurements.join(parts), now[1], now[0], noise))
        return tables, fit

    def search(self, run, search, pair, tracks, pictures, inverse_ranges, *others):
        ours = run(search, pair, tracks, pictures, inverse_ranges, *others).copy()
        theirs = stereo.by_search(search._flow, pair, tracks, pictures, inverse_ranges, *others)
        is_same = np.isclose(ours["found"], theirs["found"], 0, 0.02, equal_nan=True)
        self.gaps["stereo apart"].append(1 - is_same.mean())
        return ours


@pytest.mark.parametrize("name", RIGS)
def test_every_job_gives_what_its_twin_gives(monkeypatch, name):
    (rig, frames), twins = RIGS[name], Twins(monkeypatch)
    frontend = Frontend(rig, device="cuda", tracker={"keyframe_spacing": 0.4})
    simulation = Simulation(rig, paths.flight(), frames / 8, 8, pixel_noise=2)
    results = [frontend.process(shot) for shot in simulation]
    assert results[-1].odometry
    assert bool(results[-1].inertial) == bool(rig.imu)

    gaps = dict(twins.gaps)
    print({key: f"{np.mean(each):.1e} {max(each):.1e}" for key, each in gaps.items()})
    assert {"leaving", "fit's pose"} <= set(gaps)
    assert ("stereo apart" in gaps) == (len(rig) > 1)
    assert 0 < np.mean(gaps.pop("tracks sent")) < 1 or rig.imu
    for key, values in gaps.items():
        # A track or a fit may fall on the other side of a threshold, by rounding.
        is_rounded = key.startswith(("fit's", "tracks", "stereo"))
        assert (np.mean(values) < 0.005) if is_rounded else (max(values) < 1e-4), key
