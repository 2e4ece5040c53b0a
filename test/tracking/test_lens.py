"""The tracker's tables of a lens agree with the lens."""

import numpy as np
import pytest
from support import lenses

from trt_frontend import Camera, Features, Observation
from trt_frontend.geometry.algebra import moved
from trt_frontend.tracking.flow.cpu import CpuFlow
from trt_frontend.tracking.picture import Picture
from trt_frontend.tracking.table import TrackTable
from trt_frontend.tracking.transfer import transfer


def tracks_at(camera, pixels):
    count = len(pixels)
    features = Features(np.float32(pixels), np.ones(count), np.zeros((count, 8), np.uint8), "test")
    picture, steps = Picture(Observation(features, camera), CpuFlow()), np.zeros((count, 2), "f4")
    return TrackTable.new(picture, np.arange(count), np.arange(count), steps), picture.lens


@pytest.mark.parametrize("name", lenses.LENSES)
def test_bearings_places_and_warps_are_the_lenses_own(name):
    model, coefficients, _, widest_deg = lenses.LENSES[name]
    camera = Camera(*lenses.SIZE, lenses.matrix(name), coefficients, model)
    pixels = lenses.pixels(name, lenses.directions(widest_deg - 10))
    tracks, lens = tracks_at(camera, pixels[((pixels > 0) & (pixels < lenses.SIZE)).all(axis=1)])
    assert np.abs(lenses.pixels(name, tracks.bearings) - tracks.pixels).max() < 0.03
    assert np.abs(np.linalg.norm(tracks.bearings, axis=1) - 1).max() < 1e-9

    motion = moved(np.eye(4), np.array([0.05, -0.02, 0.1, 0.02, -0.03, 0.1]))
    searches = transfer(tracks.records, np.full(len(tracks), 0.3), motion, lens)
    around = camera.bearings(tracks.pixels[:, None] + [(0, 0), (0.5, 0), (0, 0.5)])
    there = camera.project(around @ motion[:3, :3].T + 0.3 * motion[:3, 3]).reshape(-1, 3, 2)
    is_inside = ((there[:, 0] > 0) & (there[:, 0] < lenses.SIZE)).all(axis=1)
    searches, there = searches[is_inside], there[is_inside]
    assert np.abs(searches["likely"] - there[:, 0]).max() < 0.2
    back = searches["warp"] @ (there[:, 1:] - there[:, :1]).transpose(0, 2, 1)
    assert np.abs(back / 0.5 - np.eye(2)).max() < 0.03


def test_a_pixel_past_the_fold_of_a_lens_has_no_bearing_rather_than_a_wrong_one():
    camera = Camera(800, 600, lenses.matrix("radtan"), (-0.35, 0, 0, 0, 0))
    tracks, _ = tracks_at(camera, np.random.default_rng(0).uniform(0, (799, 599), (5000, 2)))
    found, exact = tracks.bearings, camera.bearings(tracks.pixels)
    has_bearing = np.isfinite(found[:, 0])
    assert 0.7 < has_bearing.sum() / np.isfinite(exact[:, 0]).sum() < 1
    assert np.abs(camera.project(found) - tracks.pixels)[has_bearing].max() < 0.05
