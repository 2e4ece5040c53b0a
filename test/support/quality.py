"""Measures of feature quality."""

import cv2
import numpy as np

from trt_frontend import mask_out
from trt_frontend.detection.comparison import best_overlaps, box_overlaps
from trt_frontend.features.comparison import shared_cosines
from trt_frontend.recordings import open_recording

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
    """The share of expected keypoints that were found, and their descriptors' lowest cosine."""
    cosines = shared_cosines(found, expected, within_px)
    return len(cosines) / len(expected), cosines.min()


def covered_cells(keypoints, shape, columns=16, rows=10):
    cells = (keypoints * (columns / shape[1], rows / shape[0])).astype(int)
    return len(np.unique(cells, axis=0))


def oxford_matches(extractor, folder):
    """Mean count of mutual nearest neighbours within 3 px of the truth, over all pairs."""
    return match_quality(oxford_pairs(extractor, folder))[0]


def oxford_pairs(extractor, folder):
    """Yield the features of each scene's first image and another, and the homography."""
    for scene in sorted(path for path in folder.iterdir() if path.is_dir()):
        first, *others = (
            extractor.extract(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
            for path in sorted(scene.glob("img*"))
        )
        for number, other in enumerate(others, start=2):
            yield first, other, np.loadtxt(scene / f"H1to{number}p")


def match_quality(pairs, matcher=None):
    """The mean count and share of matches within 3 px. The default matcher is OpenCV's."""
    results = []
    for first, other, homography in pairs:
        if matcher:
            matches = matcher.match(first, other)
            a, b = matches.first, matches.second
        else:  # on bits, L2 ranks as the Hamming distance does
            nearest = cv2.BFMatcher(cv2.NORM_L2, crossCheck=True)
            matches = nearest.match(first.float_descriptors(), other.float_descriptors())
            a, b = np.array([(match.queryIdx, match.trainIdx) for match in matches]).T
        moved = cv2.perspectiveTransform(first.keypoints[None], homography)[0, a]
        count = np.sum(np.linalg.norm(moved - other.keypoints[b], axis=1) <= 3)
        results.append((count, count / max(len(a), 1)))
    return tuple(np.mean(results, axis=0).tolist())


def noise(width, height, channels=(), seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, *channels), np.uint8)


def coco_photos(data):
    """Yield each photo with the boxes of its people."""
    for path in sorted((data / "coco-val32/images/val2017").iterdir()):
        image = cv2.imread(str(path))
        labels = np.loadtxt(data / f"coco-val32/labels/val2017/{path.stem}.txt", ndmin=2)
        people = labels[labels[:, 0] == 0, 1:] * (image.shape[1::-1] * 2)
        yield (
            image,
            np.hstack([people[:, :2] - people[:, 2:] / 2, people[:, :2] + people[:, 2:] / 2]),
        )


def people_found(detector, data):
    """Count the people that a box of their own covers at IoU 0.5."""
    count = 0
    for image, people in coco_photos(data):
        found = detector.detect(image)
        overlaps = box_overlaps(found.boxes[[name == "person" for name in found.names]], people)
        for row in overlaps:
            if row.max(initial=0) >= 0.5:
                overlaps[:, row.argmax()] = 0
                count += 1
    return count


def boxes_kept(found, expected, threshold):
    """For each expected box well above the threshold, whether it was found at IoU 0.9."""
    return best_overlaps(found, expected)[expected.scores > threshold + 0.05] >= 0.9


def masking_effect(detector, extractor, data, every=1):
    """On the PETS clip: the share of keypoints on people removed, and of all keypoints kept."""
    truth = np.loadtxt(data / "pets09-walking/gt.txt", delimiter=",")
    counts = np.zeros((2, 2))
    for index, shot in enumerate(open_recording(data / "pets09-walking/vtest_100.avi")):
        if index % every:
            continue
        image, boxes = shot.left.image, truth[truth[:, 0] == index + 1, 2:6]
        for row, mask in zip(counts, (None, mask_out(detector.detect(image))), strict=True):
            offsets = extractor.extract(image, mask).keypoints[:, None] - boxes[:, :2]
            row += ((offsets >= 0) & (offsets <= boxes[:, 2:])).all(2).any(1).sum(), len(offsets)
    on_people, in_all = counts[1] / counts[0]
    return 1 - on_people, in_all


def pairs_of(matches):
    return set(zip(matches.first.tolist(), matches.second.tolist(), strict=True))
