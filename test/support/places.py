"""Scenes with known answers for loop closure."""

import numpy as np

from trt_frontend import Features
from trt_frontend.doctor.networks import write_network
from trt_frontend.errors import ModelError
from trt_frontend.features.lightglue.network import LightGlueNetwork
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import invert, log_rotation, make_pose
from trt_frontend.odometry.keyframe import FrameName, Keyframe
from trt_frontend.results import Tracks

CAMERA = Camera(640, 480, [[400, 0, 319.5], [0, 400, 239.5], [0, 0, 1]])


def standing_at(x):
    return make_pose(np.eye(3), (x, 0, 0))


class Street:
    """Points with random descriptors along the x axis, for a camera that looks along z.

    Each step of 1 m makes a keyframe, and ten of them leave a view behind.
    """

    def __init__(self, seed=0, kind="orb", length_m=60, depths_m=(3, 6), per_m=30):
        self.kind, self._random = kind, np.random.default_rng(seed)
        count = per_m * (length_m + 10)
        low, high = (-5, -1.7, depths_m[0]), (length_m + 5, 1.7, depths_m[1])
        self.points = self._random.uniform(low, high, (count, 3))
        self._looks = self._random.normal(size=(count, 256 if kind == "orb" else 64))
        self._scores = self._random.random(count).astype(np.float32)

    def tracks(self, pose):
        pose = standing_at(pose) if np.isscalar(pose) else pose
        points = (self.points - pose[:3, 3]) @ pose[:3, :3]
        pixels = (points @ CAMERA.matrix.T)[:, :2] / points[:, 2:]
        rows = np.flatnonzero(((pixels > 2) & (pixels < (637, 477))).all(1) & (points[:, 2] > 0))
        pixels = (pixels[rows] + self._random.normal(0, 0.4, (len(rows), 2))).astype(np.float32)
        looks = self._looks[rows] + self._random.normal(0, 0.3, self._looks[rows].shape)
        unit = (looks / np.linalg.norm(looks, axis=1, keepdims=True)).astype(np.float32)
        descriptors = np.packbits(looks > 0, axis=1) if self.kind == "orb" else unit
        extras = {}
        if self.kind == "orb":
            zeros = np.zeros(len(rows), np.float32)
            extras = {"angles": zeros, "sizes": zeros + 31, "octaves": zeros.astype(np.int32)}
        features = Features(pixels, self._scores[rows], descriptors, self.kind, **extras)
        rays = CAMERA.rays(pixels)
        depths = 1 / (1 / points[rows, 2:] + self._random.normal(0, 0.4 / 40, (len(rows), 1)))
        ages, unknown = np.ones(len(rows), np.int32), rays * np.nan
        return Tracks(
            features, rows, ages, np.float32(rays * depths), rays, unknown[:, :2], unknown
        )

    def features(self, pose):
        return self.tracks(pose).features

    def frames(self, places, robot="robot", start=0):
        """Uncalibrated frames at these x."""
        return frames_of([self.features(x) for x in places], robot, start)


def joined(first, second):
    names = "keypoints", "scores", "descriptors"
    columns = (np.concatenate([getattr(each, name) for each in (first, second)]) for name in names)
    return Features(*columns, first.descriptor_kind)


def name_of(number, robot="robot"):
    return FrameName(robot, "camera", 10**9 + number * 50_000_000, number)


def frames_of(features, robot="robot", start=0):
    return [Keyframe.of(each, name_of(n, robot)) for n, each in enumerate(features, start)]


def closures_of(closer, frames, **options):
    return [closure for frame in frames for closure in closer.add(frame, **options).closures]


def pairs_of(closures):
    return [(closure.query.number, closure.match.number) for closure in closures]


def pose_error(pose, query_in_world, match_in_world):
    """Return the truth less the estimate, in the covariance's coordinates."""
    truth = invert(match_in_world) @ query_in_world
    if pose.kind == "direction":
        truth[:3, 3] /= max(np.linalg.norm(truth[:3, 3]), 1e-9)
    turn = log_rotation(truth[:3, :3] @ pose.matrix[:3, :3].T)
    return np.append(truth[:3, 3] - pose.matrix[:3, 3], turn)


def squared_sigmas(pose, error):
    return float(error @ np.linalg.solve(pose.covariance, error))


def matchers_asked_for(monkeypatch):
    """Return a list that gets each matcher's precision and `offline`. None of them is opened."""
    asked = []

    def read(parameters):
        asked.append((parameters.precision, parameters.offline))
        raise ModelError("no matcher here")

    monkeypatch.setattr(LightGlueNetwork, "read", read)
    return asked


def write_global_model(path, shape=(1, 3, 32, 48), flatten=True):
    """Its vector is the image in 8x8 blocks."""
    blocks = {"kernel_shape": [8, 8], "strides": [8, 8]}
    order = [0, 3, 1, 2] if shape[3] == 3 else [0, 1, 2, 3]
    steps = [
        ("Transpose", ["image"], "planes", {"perm": order}),
        ("AveragePool", ["planes"], "blocks", blocks),
        ("Flatten" if flatten else "Identity", ["blocks"], "vector", {}),
    ]
    shapes = {"image": shape, "vector": [None] * (4 - 2 * flatten)}
    return write_network(path, steps, {}, shapes, {})
