"""The window, on measurements that are made from known poses and points."""

from dataclasses import replace

import numpy as np
import pytest
from support.measurements import NOISE_PX, in_frame, rows_of

from trt_frontend import Rig
from trt_frontend.geometry.algebra import moved, step_between
from trt_frontend.geometry.poses import invert
from trt_frontend.geometry.stereo import is_inside
from trt_frontend.odometry.frame import RigFrame, layout_of
from trt_frontend.odometry.measuring import Measurements
from trt_frontend.odometry.window.bundle import (
    ROW,
)
from trt_frontend.odometry.window.noise import Noise
from trt_frontend.odometry.window.views import SLOTS, Views
from trt_frontend.odometry.window.window import Window
from trt_frontend.recordings.simulation import rigs


def test_views_keep_the_other_keyframes_when_one_needs_more_room():
    def made(count):
        labels = 100 * count + np.arange(count)
        return Measurements(labels, labels % 3, np.outer(labels, np.ones(ROW)))

    views, counts = Views.with_room(0), {3: 5, 0: 2, SLOTS - 1: 40, 4: 7}
    for slot, count in counts.items():
        views = views.with_keyframe(slot, made(count))
    views.drop(0)
    for slot, count in (counts | {0: 0}).items():
        own = (views.slots == slot) & (views.labels >= 0)
        for column, expected in zip(Measurements._fields, made(count), strict=True):
            assert np.array_equal(getattr(views, column)[own], expected)


def walk(true_rig, stated_rig, keyframes, wrong_share=0.0):
    """Yield the window and the true pose after each keyframe. Points come into view, and leave."""
    random, mounts = np.random.default_rng(0), layout_of(true_rig).mounts
    points = random.uniform((-4, -1.5, 2), (4 + 0.25 * keyframes, 1.5, 6), (25 * keyframes, 3))
    window, last = None, np.eye(4)
    for number in range(keyframes):
        sway = np.sin(number * np.array([0.3, 0.4, 0.5, 0.35, 0.45])) * [0.2, 0.3, 0.05, 0.15, 0.1]
        pose, parts = moved(np.eye(4), np.append(0.25 * number, sway)), []
        for index, camera in enumerate(true_rig.cameras):
            pixels = camera.project(in_frame(pose @ mounts[index], points))
            (labels,) = is_inside(camera, pixels).nonzero()
            pixels = pixels[labels] + random.normal(0, NOISE_PX, (len(labels), 2))
            is_wrong = random.random(len(labels)) < wrong_share
            pixels[is_wrong] += random.normal(0, 8, (is_wrong.sum(), 2))
            rows = rows_of(stated_rig.cameras[index], pixels)
            parts.append(Measurements(labels, np.full(len(labels), index), rows))
        frame = RigFrame(number * 10**8, stated_rig, [None] * 2, None, np.zeros(2), mounts)
        guess = pose
        if window:
            guess = moved(window.pose @ invert(last) @ pose, random.normal(0, 0.002, 6))
        window, last = window or Window(frame), pose
        window.add(frame, guess, Measurements.join(parts), [None] * 2)
        window.adjust(Noise(1.5, NOISE_PX), rounds=1 if number else 2)
        yield window, pose


@pytest.mark.parametrize("wrong_share", [0, 0.05])
def test_a_window_stays_near_the_truth_as_keyframes_leave(wrong_share):
    rig, errors, labels = rigs.stereo(), [], []
    for window, pose in walk(rig, rig, 4 * SLOTS, wrong_share):
        errors.append(step_between(window.pose, pose))
        labels.append(window.landmarks.labels)
        assert len(window.keyframes) == min(len(errors), SLOTS - 1)
    metres, radians = np.linalg.norm(np.reshape(errors, (-1, 2, 3)), axis=2).max(axis=0)
    assert metres < 0.005 * 0.25 * len(errors)
    assert radians < np.radians(0.3)
    assert not np.intersect1d(labels[0], labels[-1]).size


@pytest.mark.parametrize("shift_px", [(0.6, 0), (-0.6, 0.4)])
def test_a_window_corrects_the_centre_of_a_partner_camera(shift_px):
    """Uncorrected, 0.6 px of these disparities would change the scale by 8 %."""
    true = rigs.stereo()
    matrix = true.cameras[1].matrix.copy()
    matrix[:2, 2] -= shift_px
    stated = Rig([true.cameras[0], replace(true.cameras[1], matrix=matrix)], true.body_from_cameras)
    steps = [(window, window.pose, pose) for window, pose in walk(true, stated, 2 * SLOTS)]
    window, *ends = steps[-1]
    assert window.landmarks.corrections[1, 7:9] == pytest.approx(shift_px, abs=0.1)
    assert not window.landmarks.corrections[0].any()
    found, way = (
        np.linalg.norm((end - start)[:3, 3])
        for start, end in zip(steps[SLOTS][1:], ends, strict=True)
    )
    assert found == pytest.approx(way, rel=0.01)


def test_turning_the_world_turns_velocities_and_gravity_in_the_prior():
    rig, random = rigs.stereo(rigs.pinhole(320, 240)), np.random.default_rng(0)
    *_, (window, _) = walk(rig, rig, 2)
    window.use_imu(np.eye(4), window.newest, np.eye(13))
    size, visual = len(window._pull), window._visual
    root, pull = random.normal(size=(size, size)), random.normal(size=size)
    values = random.normal(size=size - visual)
    window._prior, window._pull, window._values[:] = root @ root.T, pull, values
    motion, turn = moved(np.eye(4), np.array([1, 2, 3, 0.3, -0.5, 0.9])), np.eye(size)
    for at in visual + np.append(0, 4 + 9 * np.arange(SLOTS)):
        turn[at : at + 3, at : at + 3] = motion[:3, :3]
    window.transform(motion)
    assert window._prior == pytest.approx(turn @ root @ root.T @ turn.T)
    assert window._pull == pytest.approx(turn @ pull)
    assert window._values == pytest.approx(turn[visual:, visual:] @ values)
