"""The comparison of two frames on the GPU, beside its twin."""

import numpy as np
import pytest
from support.places import Street

from trt_frontend import Keyframe, OrbExtractor
from trt_frontend.odometry.keyframe import FrameName
from trt_frontend.places.matching.cuda import CudaComparer
from trt_frontend.places.matching.overlap import View, find_overlap
from trt_frontend.recordings.rendered import RenderedSequence

pytestmark = pytest.mark.gpu


def assert_twins_agree(comparer, first, second, least):
    ours, theirs = (find_overlap(View(first, each), View(second)) for each in (comparer, None))
    shared, rows, others = np.intersect1d(ours.first, theirs.first, return_indices=True)
    assert len(shared) >= max(least, 0.99 * len(ours.first), 0.99 * len(theirs.first))
    np.testing.assert_array_equal(ours.second[rows], theirs.second[others])
    np.testing.assert_allclose(ours.weights[rows], theirs.weights[others], atol=1e-5)


@pytest.mark.parametrize("kind", ["orb", "superpoint_f32_0123abcd"])
def test_frames_of_any_size_and_kind(kind):
    comparer, (first, near, far) = CudaComparer(), Street(kind=kind).frames([2, 3, 40])
    assert_twins_agree(comparer, first, near, 50)
    assert_twins_agree(comparer, first, far, 0)
    for counts in (10, 200), (200, 11), (33, 17):
        assert_twins_agree(comparer, first.take(slice(counts[0])), first.take(slice(counts[1])), 0)


@pytest.mark.parametrize("keypoints", [1000, 4000])
def test_real_keypoints(keypoints):
    room, orb = RenderedSequence(), OrbExtractor(keypoints, "cpu")
    frames = [Keyframe.of(orb.extract(room.shot(n).left.image), FrameName()) for n in (0, 4)]
    assert_twins_agree(CudaComparer(), *frames, 100)
