"""Features, and the second camera's tracks, are found only in the frames that need them."""

import os
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
from support.trajectories import SMALL_ROOM, small_room

from trt_frontend import DeferredObservation, Frontend, FrontendError, OrbExtractor, Rig, Tracker
from trt_frontend.backend.cuda import driver
from trt_frontend.errors import CalibrationError
from trt_frontend.odometry.window.window import Window

STEP_NS = 50_000_000


class CountingOrb(OrbExtractor):
    calls = 0

    def extract(self, image, mask=None):
        self.calls += 1
        return super().extract(image, mask)


def images(index):
    return [view.image.pixels * (index is not None) for view in small_room(index or 0)]


def play(frontend, indices):
    """Through two buffers that are written over, as a driver's are."""
    buffers, results = np.array(images(0)), []
    for number, index in enumerate(indices):
        buffers[:] = images(index)
        results.append(frontend.process(number * STEP_NS, list(buffers)))
    return results


@pytest.mark.parametrize("indices", [range(12), [0, 1, 2, None, None, 5, 6, 16, 17]])
def test_poses_and_tracks_are_the_same_as_with_every_frame(device, indices):
    few, every = (
        play(Frontend(SMALL_ROOM.rig, device=device, every_frame=each), indices)
        for each in (False, True)
    )
    for ours, theirs in zip(few, every, strict=True):
        assert ours.state == theirs.state
        assert np.array_equal(ours.tracks.ids, theirs.tracks.ids)
        assert np.array_equal(ours.tracks.features.descriptors, theirs.tracks.features.descriptors)
        if ours.odometry:
            assert np.array_equal(ours.odometry.pose, theirs.odometry.pose)
            assert np.array_equal(ours.odometry.covariance, theirs.odometry.covariance)
        if ours.features[0] is not None:
            assert np.array_equal(ours.features[0].keypoints, theirs.features[0].keypoints)
    assert few[-1].odometry


def test_few_images_are_extracted_and_all_tracks_have_depth(device):
    extractor = CountingOrb(device=device)
    results = play(Frontend(SMALL_ROOM.rig, extractor, device), range(12))
    assert 1 <= extractor.calls <= 6
    assert sum(each.features[0] is not None for each in results[1:]) <= extractor.calls
    for index, result in enumerate(results):
        x, y = np.rint(result.tracks.features.keypoints).astype(int).T
        errors = result.tracks.points[:, 2] / SMALL_ROOM.depth(index)[y, x] - 1
        assert np.isfinite(errors).mean() > 0.7
        assert np.nanmedian(np.abs(errors)) < 0.02


def test_a_wider_spacing_needs_fewer_keyframes_for_much_the_same_path():
    calls, ends = [], []
    for spacing in 1, 2:
        extractor, tracker = CountingOrb(device="cpu"), {"keyframe_spacing": spacing}
        results = play(Frontend(SMALL_ROOM.rig, extractor, "cpu", tracker=tracker), range(20))
        calls.append(extractor.calls)
        ends.append(results[-1].odometry.pose)
    assert calls[1] < 0.75 * calls[0]
    assert ends[1] == pytest.approx(ends[0], abs=0.01)


@pytest.mark.parametrize("planar", [False, True])
def test_each_pose_is_announced_once_and_before_its_frame_is_extracted(device, planar):
    def note(estimate):
        announced.append((estimate, extractor.calls))

    extractor, announced, early = CountingOrb(device=device), [], 0
    options = {"tracker": {"planar": planar}, "on_pose": note}
    frontend = Frontend(SMALL_ROOM.rig, extractor, device, **options)
    for number, index in enumerate([*range(12), None, 12, 13]):
        estimate = frontend.process(number * STEP_NS, images(index)).odometry
        assert [each for each, _ in announced] == ([estimate] if estimate else [])
        early += sum(calls < extractor.calls for _, calls in announced)
        announced.clear()
    assert early >= 1


def test_an_error_of_the_listener_is_raised_and_harms_no_later_pose():
    def fail(estimate):
        raise OSError("the controller is gone")

    expected = play(Frontend(SMALL_ROOM.rig, device="cpu"), range(12))[-1].odometry
    frontend = Frontend(SMALL_ROOM.rig, device="cpu", on_pose=fail)
    for number in range(11):
        with pytest.raises(OSError, match="the controller is gone"):
            frontend.process(number * STEP_NS, images(number))
    frontend.on_pose = None
    assert np.array_equal(frontend.process(11 * STEP_NS, images(11)).odometry.pose, expected.pose)


def test_frames_go_on_beside_an_adjustment_and_its_pace_changes_no_pose(monkeypatch):
    def poses():
        frontend = Frontend(SMALL_ROOM.rig, device="cpu")
        for number, index in enumerate([0] * 16 + list(range(1, 12))):
            events.append("frame")
            yield frontend.process(number * STEP_NS, images(index)).odometry.pose

    def slowly(window, *arguments):
        time.sleep(0.2)
        adjust(window, *arguments)
        events.append("adjusted")

    events, adjust = [], Window.adjust
    quick = list(poses())
    monkeypatch.setattr(Window, "adjust", slowly)
    monkeypatch.setattr(
        Window, "copy", lambda w, copy=Window.copy: events.append("begun") or copy(w)
    )
    assert np.array_equal(list(poses()), quick)
    begun = events.index("begun")
    assert events[begun : events.index("adjusted", begun)].count("frame") > 1


@pytest.mark.slow
def test_no_frame_waits_for_the_compiler_after_the_warm_up(device):
    script = f"""
import runpy, numba.core.dispatcher
own = runpy.run_path({__file__!r})
frontend = own["Frontend"](own["SMALL_ROOM"].rig, device={device!r})
frontend.tracker.warm_up()
own["images"](0)  # which the CPU's ORB describes, on any device
numba.core.dispatcher.Dispatcher._compile_for_args = lambda function, *_: print(function)
print(sum(bool(each.odometry) for each in own["play"](frontend, [*range(0, 44, 2), None, 3, 4])))
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert int(subprocess.check_output([sys.executable, "-c", script], env=environment)) > 20


@pytest.mark.gpu
def test_an_ordinary_frame_is_one_launch_and_one_wait_and_no_frame_allocates(monkeypatch):
    frontend, calls, costs = Frontend(SMALL_ROOM.rig, device="cuda"), Counter(), []
    play(frontend, range(20))
    frontend.tracker.reset()
    function, was_keyframe = driver._function, False
    monkeypatch.setattr(driver, "_function", lambda name: calls.update([name]) or function(name))
    for number in range(20):
        is_keyframe = frontend.process(number * STEP_NS, images(number)).features[0] is not None
        launches, waits = (calls.pop(name, 0) for name in ("cuGraphLaunch", "cuStreamSynchronize"))
        if number > 1 and not is_keyframe:  # the first motion is found on the host
            costs.append((launches, waits, was_keyframe))
        was_keyframe = is_keyframe
    assert len(costs) > 5
    # The frame after a keyframe may also wait for that one's adjustment.
    assert set(costs) - {(1, 1, True), (1, 2, True)} == {(1, 1, False)}
    assert not [name for name in calls if "Alloc" in name or "Instantiate" in name]


def test_late_views_at_the_start_of_a_map_need_no_image_of_the_frame_before():
    def poses(views_of):
        tracker, found = Tracker(device="cpu"), []
        for n in range(3):
            stamps_ns = [n * STEP_NS, n * STEP_NS + 2_000_000]
            views = views_of(small_room(n))
            found.append(tracker.process(stamps_ns[0], views, stamps_ns=stamps_ns).odometry.pose)
        return found

    assert np.array_equal(poses(list), poses(lambda views: [deferred(each) for each in views]))


def deferred(view, camera=...):
    camera = view.camera if camera is ... else camera
    return DeferredObservation(lambda: view.features, small_room(0)[0].features, camera, view.image)


def test_the_rig_calibrates_a_deferred_view_without_extracting():
    tracker = Tracker(device="cpu")
    for n in range(2):
        views = [deferred(each, None) for each in small_room(n)]
        assert tracker.process(n * STEP_NS, views, rig=SMALL_ROOM.rig).odometry
    assert not views[1].is_extracted


def test_a_deferred_view_is_checked_like_any_other():
    view = small_room(0)[0]
    with pytest.raises(CalibrationError, match="but this one is 100x240"):
        DeferredObservation(list, view.features, view.camera, view.image.pixels[:, :100])
    with pytest.raises(FrontendError, match="keypoints lie outside"):
        _ = DeferredObservation(lambda: view.features, None, None, images(0)[0][:50]).features
    with pytest.raises(FrontendError, match="not extracted while the image was there"):
        _ = deferred(view).without_image().features
    assert repr(deferred(view)) == "DeferredObservation(...)"


def test_one_camera_without_depth_gets_features_in_every_frame():
    frontend = Frontend(Rig([SMALL_ROOM.camera]), device="cpu")
    results = [frontend.process(n * STEP_NS, images(n)[:1]) for n in range(3)]
    assert all(len(each.features[0]) and len(each.tracks) for each in results)


def test_a_keyframe_gives_old_tracks_the_descriptors_under_them():
    results = play(Frontend(SMALL_ROOM.rig, device="cpu"), range(12))
    result = next(each for each in reversed(results) if (each.tracks.ages == 1).any())
    old, features = result.tracks.take(np.flatnonzero(result.tracks.ages > 1)), result.features[0]
    gaps = np.linalg.norm(old.features.keypoints[:, None] - features.keypoints, axis=2)
    near = gaps.min(axis=1) < 2.9
    assert near.mean() > 0.5
    expected = features.descriptors[gaps.argmin(axis=1)]
    assert (old.features.descriptors == expected)[near].all(axis=1).mean() > 0.95
