"""Measures of feature quality."""

import cv2
import numpy as np

FIELDS = ("keypoints", "scores", "descriptors", "angles", "sizes", "octaves")


def assert_identical(found, expected):
    assert found.descriptor_kind == expected.descriptor_kind
    for name in FIELDS:
        a, b = getattr(found, name), getattr(expected, name)
        assert (a is None) == (b is None), name
        if a is not None:
            assert a.dtype == b.dtype, name
            np.testing.assert_array_equal(a, b, err_msg=name)
            assert a.tobytes() == b.tobytes(), name


def agreement(found, expected, within_px):
    """The share of expected key points that were found, and their descriptors' lowest cosine."""
    distances = np.linalg.norm(expected.keypoints[:, None] - found.keypoints[None], axis=2)
    close = distances.min(axis=1) <= within_px
    a = expected.float_descriptors()[close]
    b = found.float_descriptors()[distances.argmin(axis=1)[close]]
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    return close.mean(), cosines.min()


def covered_cells(keypoints, shape, columns=16, rows=10):
    cells = (keypoints * (columns / shape[1], rows / shape[0])).astype(int)
    return len(np.unique(cells, axis=0))


def oxford_matches(extractor, folder):
    """Mean count of mutual nearest neighbours within 3 px of the truth, over all pairs."""
    counts = []
    for scene in sorted(path for path in folder.iterdir() if path.is_dir()):
        first, *others = (
            extractor.extract(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
            for path in sorted(scene.glob("img*"))
        )
        # On bits, L2 ranks as the Hamming distance does.
        matcher = cv2.BFMatcher(cv2.NORM_L2, crossCheck=True)
        for number, other in enumerate(others, start=2):
            matches = matcher.match(first.float_descriptors(), other.float_descriptors())
            a, b = np.array([(match.queryIdx, match.trainIdx) for match in matches]).T
            homography = np.loadtxt(scene / f"H1to{number}p")
            moved = cv2.perspectiveTransform(first.keypoints[a][None], homography)[0]
            counts.append(np.sum(np.linalg.norm(moved - other.keypoints[b], axis=1) <= 3))
    return float(np.mean(counts))


def noise(width, height, channels=(), seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, *channels), np.uint8)
