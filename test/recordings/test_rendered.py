import cv2
import numpy as np
import pytest

from trt_frontend.errors import ParameterError
from trt_frontend.recordings import open_recording
from trt_frontend.recordings.rendered import RenderedSequence
from trt_frontend.recordings.room import Room

SEQUENCE = RenderedSequence()


def flow_errors_px(index, other_view, left_to_other):
    """How far optical flow finds corners from where depth and pose say that they are."""
    left = SEQUENCE.shot(index).left
    corners = cv2.goodFeaturesToTrack(left.image, 400, 0.01, 10)[:, 0]
    columns, rows = corners.astype(int).T
    points = left.camera.rays(corners) * SEQUENCE.depth(index)[rows, columns, None]
    projected = (
        np.c_[points, np.ones(len(points))] @ (other_view.camera.projection @ left_to_other).T
    )
    expected = projected[:, :2] / projected[:, 2:]
    found, _, _ = cv2.calcOpticalFlowPyrLK(
        left.image, other_view.image, corners, None, winSize=(11, 11), maxLevel=4
    )
    assert len(corners) == 400
    return np.linalg.norm(found - expected, axis=1)


@pytest.mark.parametrize("index", [0, 37, 85])
def test_poses_and_depth_predict_the_next_image(index):
    motion = np.linalg.inv(SEQUENCE.pose(index + 1)) @ SEQUENCE.pose(index)
    assert np.median(flow_errors_px(index, SEQUENCE.shot(index + 1).left, motion)) < 0.25


@pytest.mark.parametrize("index", [0, 37, 85])
def test_depth_and_the_right_projection_predict_the_disparity(index):
    right = SEQUENCE.shot(index).right
    assert -right.camera.projection[0, 3] / right.camera.projection[0, 0] == pytest.approx(0.12)
    assert np.median(flow_errors_px(index, right, np.eye(4))) < 0.1


def test_the_path_is_gentle_and_ends_over_its_start():
    poses = [SEQUENCE.pose(index) for index in range(120)]

    def gap(first, second):
        motion = np.linalg.inv(poses[first]) @ poses[second]
        turn = np.linalg.norm(cv2.Rodrigues(motion[:3, :3])[0])
        return np.array([np.linalg.norm(motion[:3, 3]), np.degrees(turn)])

    assert poses[0] == pytest.approx(np.eye(4))
    assert all((gap(index, index + 1) < (0.1, 3.5)).all() for index in range(119))
    assert all((gap(index, index + 109) < (0.12, 1)).all() for index in range(11))
    assert (gap(0, 55) > (2.5, 170)).all()


def test_the_revisit_matches_the_start_and_other_places_do_not():
    def inliers(index):
        orb = cv2.ORB_create(1000)
        (a, a_bits), (b, b_bits) = (
            orb.detectAndCompute(SEQUENCE.shot(each).left.image, None) for each in (0, index)
        )
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(a_bits, b_bits)
        pairs = np.array([[a[m.queryIdx].pt, b[m.trainIdx].pt] for m in matches])
        return cv2.findHomography(pairs[:, 0].copy(), pairs[:, 1].copy(), cv2.RANSAC, 3)[1].sum()

    assert inliers(109) > 150
    assert max(inliers(36), inliers(72)) < 25


@pytest.mark.parametrize("size", [(160, 120), (33, 90), (1, 1)])
def test_every_pixel_sees_a_surface_at_any_size(size):
    sequence = RenderedSequence(24, *size)
    for index, shot in enumerate(sequence):
        assert shot.left.image.shape == size[::-1]
        assert 0.5 < sequence.depth(index).min() <= sequence.depth(index).max() < 10


def test_a_new_room_looks_the_same():
    pictures = [Room().image(SEQUENCE.camera, np.eye(4)) for _ in range(2)]
    assert np.array_equal(*pictures)


def test_no_input_gives_120_pairs_at_20_hz():
    recording = open_recording(None)
    stamps = [(shot.left.stamp_ns, shot.right.stamp_ns) for shot in recording]
    assert (recording.stereo, len(recording)) == (True, 120)
    assert stamps == [(10**9 + index * 50_000_000,) * 2 for index in range(120)]


def test_no_frames_is_refused():
    with pytest.raises(ParameterError, match="at least 1"):
        RenderedSequence(frames=0)
