"""The odometry that stays on the GPU, beside its twin on the host, which has the same flow."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from trt_frontend import Frontend, OrbExtractor, Rig, Tracker
from trt_frontend.geometry.algebra import step_between
from trt_frontend.odometry.estimator import Odometry
from trt_frontend.odometry.resident.odometry import ResidentOdometry
from trt_frontend.odometry.window.views import SLOTS
from trt_frontend.recordings.simulation import Simulation, paths, rigs

pytestmark = pytest.mark.gpu

SMALL = rigs.pinhole(240, 160)
RING = [rigs.mount(0.1 * np.cos(at), 0.1 * np.sin(at), 0.15, at) for at in np.arange(8) * np.pi / 4]
CASES = {
    "stereo": (rigs.stereo(SMALL), 40, {}),
    "stereo and IMU": (rigs.stereo(SMALL, rigs.IMU), 40, {}),
    "late and missing views": (
        rigs.stereo(SMALL),
        40,
        {"missing": {1: [(1, 1.5)]}, "delays_s": {1: 0.002}},
    ),
    "depth": (rigs.rgbd(SMALL), 40, {}),
    "one camera and IMU": (rigs.mono_imu(), 70, {}),
    "four fisheyes and IMU": (rigs.four_fisheyes(rigs.fisheye(200)), 36, {}),
    "eight cameras and IMU": (Rig([SMALL] * 8, RING, imu=rigs.IMU), 30, {}),
}


class HostOdometry(Odometry):
    """As on the GPU, the next frame takes each adjustment up before its flow."""

    def _start_adjustment(self, finder, earlier=None):
        self._adjust_now(rounds=1)


class FloatOrb(OrbExtractor):
    """Descriptors of an odd length, and none of the optional columns."""

    def extract(self, image, mask=None):
        found = super().extract(image, mask)
        values = np.float16(found.float_descriptors()[:, :101] - 0.5) / np.float16(5)
        return replace(
            found, descriptors=values, descriptor_kind="toy", angles=None, sizes=None, octaves=None
        )

    def extract_batch(self, images, masks=None):
        return [self.extract(each) for each in images]


def shots_of(name):
    rig, frames, effects = CASES[name]
    return rig, list(Simulation(rig, paths.flight(), frames / 12, 12, pixel_noise=2, **effects))


def frontend_of(rig, on_host=False, **options):
    tracker = Tracker(200, "cuda", keyframe_spacing=0.3)
    if on_host:
        tracker._pipeline._odometry = HostOdometry(tracker._pipeline._associator)
    return Frontend(rig, device="cuda", tracker=tracker, **options)


def assert_alike(ours, theirs, sigmas=0.05):
    """Rounding may decide a track's fate, and from there the runs drift apart a little."""
    gaps, shared = [], []
    for one, other in zip(ours, theirs, strict=True):
        assert (one.state, bool(one.inertial)) == (other.state, bool(other.inertial))
        if one.odometry:
            gap = step_between(one.odometry.pose.copy(), other.odometry.pose.copy())
            gaps.append(np.sqrt(gap @ np.linalg.solve(other.odometry.covariance, gap)))
            variances = [each.odometry.covariance.diagonal() for each in (one, other)]
            assert variances[0] == pytest.approx(variances[1], rel=0.5)
        for a, b in zip(one.camera_tracks, other.camera_tracks, strict=True):
            assert (a is None) == (b is None)
            shared += [share_alike(a, b)] if a else []
        assert one.track_count == len(one.tracks)
    assert np.median(gaps) < sigmas
    assert max(gaps) < 1
    assert np.mean(shared) > 0.9


def share_alike(ours, theirs):
    """Of the tracks that have a twin at the same place, with the same columns."""
    gaps = np.linalg.norm(ours.features.keypoints[:, None] - theirs.features.keypoints, axis=2)
    twins, is_alike = theirs.take(gaps.argmin(axis=1)), np.ones(len(ours), bool)
    for owners in (ours, twins), (ours.features, twins.features):
        for name, column in vars(owners[0]).items():
            if isinstance(column, np.ndarray) and name != "ids":
                is_close = np.isclose(column, getattr(owners[1], name), 0.01, 0.02, equal_nan=True)
                is_alike &= is_close.reshape(len(ours), -1).all(axis=1)
    assert (np.diff(ours.ids) > 0).all()
    return is_alike.sum() / max(len(ours), len(theirs))


@pytest.mark.parametrize("name", CASES)
def test_it_gives_what_the_host_gives(name):
    rig, shots = shots_of(name)
    frontend, twin, ours, keyframes = frontend_of(rig), frontend_of(rig, on_host=True), [], 0
    odometry = frontend.tracker._pipeline._odometry
    for shot in shots:
        stay = odometry._stay
        ours.append(frontend.process(shot))
        keyframes += bool(stay and stay is odometry._stay and not odometry._served)
    assert keyframes >= SLOTS
    assert bool(ours[-1].inertial) == bool(rig.imu)
    assert_alike(ours, [twin.process(shot) for shot in shots])


@pytest.mark.parametrize(
    "options", [{"every_frame": True}, {"extractor": FloatOrb}], ids=["stereo", "floats"]
)
def test_so_it_does_with_stereo_in_every_frame_and_other_descriptors(options):
    rig, shots = shots_of("stereo")
    options = {
        name: each if each is True else each(device="cuda") for name, each in options.items()
    }
    ours, theirs = (
        list(map(frontend_of(rig, each, **options).process, shots[:15])) for each in (False, True)
    )
    assert_alike(ours, theirs)


@pytest.mark.parametrize("name", ["stereo and IMU", "depth"])
def test_nothing_is_lost_on_the_way_to_the_host_and_back(name, monkeypatch):
    def is_plain(odometry, stay, *arguments):
        """Every third frame is tried on the device, and then found wanting."""
        if stay.frames == 2:
            with monkeypatch.context() as patch:
                patch.setattr(type(arguments[0]), "is_plain", lambda *_: False)
                return track(odometry, stay, *arguments)
        return track(odometry, stay, *arguments)

    (rig, shots), track = shots_of(name), ResidentOdometry._track_on_device
    staying = list(map(frontend_of(rig).process, shots))
    monkeypatch.setattr(ResidentOdometry, "_track_on_device", is_plain)
    assert_alike(list(map(frontend_of(rig).process, shots)), staying)


def test_tracks_can_be_read_at_any_later_time_on_any_thread():
    rig, shots = shots_of("stereo")
    at_once = [result.tracks for result in map(frontend_of(rig).process, shots[:12])]
    frontend = frontend_of(rig)
    results = [frontend.process(shot) for shot in shots[:12]]
    frontend.tracker.close()
    results[-3:-1] = pickle.loads(pickle.dumps(results[-3])), copy.deepcopy(results[-2])
    with ThreadPoolExecutor() as pool:
        for ours, theirs in zip(pool.map(lambda each: each.tracks, results), at_once, strict=True):
            np.testing.assert_array_equal(ours.points, theirs.points)
            np.testing.assert_array_equal(ours.features.descriptors, theirs.features.descriptors)
    assert results[-1].tracks is results[-1].camera_tracks[0]


def test_live_changes_and_an_extractors_error_cost_no_pose(monkeypatch):
    def fail(*_):
        raise OSError("the engine is gone")

    rig, shots = shots_of("stereo")
    frontend, failures = frontend_of(rig), 0
    for number, shot in enumerate(shots):
        frontend.tracker.update(max_tracks=200 if number < 8 else 300 if number < 20 else 120)
        with monkeypatch.context() as patch:
            if number > 12 and not failures:
                patch.setattr(frontend.extractor, "extract", fail)
            try:
                result = frontend.process(shot)
            except OSError:
                failures += 1
        assert result.odometry
        assert number < 20 or len(result.tracks) <= 120
    expected = list(map(frontend_of(rig).process, shots))[-1].odometry.pose
    assert failures == 1
    assert result.odometry.pose == pytest.approx(expected, abs=0.03)
