"""Runs of the tracker, and their errors against the truth."""

import functools
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np

from trt_frontend import Camera, Observation, OrbExtractor
from trt_frontend.recordings.rendered import RenderedSequence

SMALL_ROOM = RenderedSequence(width=376, height=240)
_CORNER_SPACING_PX = 30


@functools.cache
def small_room(index):
    """The left and right observations of one frame, read-only."""
    shot, extractor = SMALL_ROOM.shot(index), OrbExtractor(500, "cpu")
    return tuple(
        Observation(extractor.extract(view.image), view.camera, view.image)
        for view in (shot.left, shot.right)
    )


def write_kitti(folder, frames):
    """Store the small room's first frames as a KITTI sequence."""
    for number, side in enumerate(("left", "right")):
        (folder / f"image_{number}").mkdir(parents=True)
        for index in range(frames):
            image = getattr(SMALL_ROOM.shot(index), side).image
            cv2.imwrite(str(folder / f"image_{number}/{index:06}.png"), image)
    cameras = enumerate((SMALL_ROOM.camera, SMALL_ROOM.right_camera))
    lines = [f"P{n}: {' '.join(map(str, each.projection.flat))}\n" for n, each in cameras]
    (folder / "calib.txt").write_text("".join(lines))
    return folder


def without_images(observations):
    return [replace(each, image=None) for each in observations]


def black(like):
    image = np.zeros_like(like.image.pixels)
    return Observation(OrbExtractor(device="cpu").extract(image), like.camera, image)


def kitti_poses(path):
    rows = np.loadtxt(path).reshape(-1, 3, 4)
    return np.concatenate([rows, np.tile([[[0, 0, 0, 1]]], (len(rows), 1, 1))], axis=1)


def position_errors(poses, truth):
    """With no alignment: both start at the identity."""
    return np.linalg.norm(np.array(poses)[:, :3, 3] - np.array(truth)[:, :3, 3], axis=1)


def path_length(poses):
    return np.linalg.norm(np.diff(np.array(poses)[:, :3, 3], axis=0), axis=1).sum()


def track_lengths(ids_by_frame):
    return list(Counter(each for ids in ids_by_frame for each in ids.tolist()).values())


def plain_lucas_kanade(images, count):
    """Yield each frame's ids: OpenCV's defaults, a 1 px forward-backward check, and a top-up."""
    points, ids, next_id, previous = np.empty((0, 2), np.float32), np.empty(0, int), 0, None
    for image in images:
        if len(points):
            ahead, found, _ = cv2.calcOpticalFlowPyrLK(previous, image, points, None)
            back, returned, _ = cv2.calcOpticalFlowPyrLK(image, previous, ahead, None)
            keep = (found & returned).ravel() & (np.linalg.norm(back - points, axis=1) < 1)
            keep = (keep != 0) & ((ahead >= 0) & (ahead < image.shape[::-1])).all(axis=1)
            points, ids = ahead[keep], ids[keep]
        if len(points) < count:
            free = np.full(image.shape, 255, np.uint8)
            for point in points.astype(int).tolist():
                cv2.circle(free, point, _CORNER_SPACING_PX, 0, -1)
            wanted = count - len(points)
            new = cv2.goodFeaturesToTrack(image, wanted, 0.01, _CORNER_SPACING_PX, mask=free)
            points = np.vstack([points, new.reshape(-1, 2)])
            ids, next_id = np.append(ids, next_id + np.arange(len(new))), next_id + len(new)
        previous = image
        yield ids


def rectified_pair(width, height):
    """For images that come with no calibration: disparities do not depend on it."""
    matrix = np.array([[1000, 0, width / 2], [0, 1000, height / 2], [0, 0, 1]])
    shifted = (np.column_stack([matrix, (shift, 0, 0)]) for shift in (0, -160))
    return [Camera(width, height, matrix, projection=each) for each in shifted]


def disparity_errors(tracks, truth):
    """Against a map of left disparities, in which 0 is unknown."""
    x, y = np.rint(tracks.features.keypoints).astype(int).T
    errors = np.abs(tracks.features.keypoints[:, 0] - tracks.right_keypoints[:, 0] - truth[y, x])
    return errors[np.isfinite(errors) & (truth[y, x] > 0)]


def reprojection_errors(tracks, right_camera, left_from_right):
    """In the raw right image, by OpenCV's projection. In the left one they are zero by design."""
    known = np.isfinite(tracks.points[:, 2])
    pose = np.linalg.inv(left_from_right)
    rotation, lens = cv2.Rodrigues(pose[:3, :3])[0], (right_camera.matrix, right_camera.distortion)
    pixels, _ = cv2.projectPoints(tracks.points[known].astype(float), rotation, pose[:3, 3], *lens)
    return np.linalg.norm(pixels[:, 0] - tracks.right_keypoints[known], axis=1)
