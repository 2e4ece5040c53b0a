"""Print the quality figures of docs/performance.md, with the measures that the tests use.

PYTHONPATH=test python benchmarks/quality.py FOLDER    (the folder holds data/ and models/)
"""

import argparse
import time
import timeit
from pathlib import Path

import cv2
import numpy as np
from support import quality

from trt_frontend import (
    Detector,
    LightGlueMatcher,
    Matcher,
    OrbExtractor,
    SuperPointExtractor,
    XFeatExtractor,
)
from trt_frontend.features.comparison import shared_cosines
from trt_frontend.recordings import open_recording


def report_choice(data, models):
    """The extractors side by side, on the CPU."""
    xfeat = XFeatExtractor(models / "xfeat.pt", device="cpu")
    superpoint = SuperPointExtractor(models / "superpoint.onnx", device="cpu")
    image = cv2.imread(str(min((data / "euroc-v101-still/mav0/cam0/data").iterdir())), 0)
    for extractor in OrbExtractor(device="cpu"), xfeat, superpoint:
        count, share = quality.match_quality(
            quality.oxford_pairs(extractor, data / "oxford-affine")
        )
        recalls = " / ".join(f"{each:.2f}" for each in place_recalls(extractor, data))
        print(
            f"{extractor.descriptor_kind}: {cpu_ms(extractor.extract, image):.0f} ms, Oxford "
            f"{count:.1f} ({share:.3f}), Gardens Point {recalls}, turned {turned(extractor, image)}"
        )
    pairs = list(quality.oxford_pairs(xfeat, data / "oxford-affine"))
    for layers in 3, 6:
        matcher = LightGlueMatcher(models / "xfeat-lighterglue.pt", "cpu", layers=layers)
        count, share = quality.match_quality(pairs, matcher)
        time_ms = cpu_ms(matcher.match, *pairs[0][:2])
        print(f"LighterGlue, {layers} layers: {time_ms:.0f} ms, Oxford {count:.1f} ({share:.3f})")
    print(f"Matcher: {cpu_ms(Matcher('cpu').match, *pairs[0][:2]):.1f} ms")


def cpu_ms(work, *arguments):
    """The median processor time, of all threads."""
    times = timeit.repeat(lambda: work(*arguments), timer=time.process_time, repeat=9, number=1)
    return np.median(times) * 1000


def turned(extractor, image):
    """The right matches with the same image, turned by 15, 45 and 90 degrees."""
    first, size, counts = extractor.extract(image), image.shape[::-1], []
    for degrees in 15, 45, 90:
        turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, 1)
        pair = first, extractor.extract(cv2.warpAffine(image, turn, size)), np.r_[turn, [[0, 0, 1]]]
        counts.append(round(quality.match_quality([pair])[0]))
    return counts


def place_recalls(extractor, data):
    """By day and by night: how often the place with most epipolar inliers is right, within one."""
    known, *walks = (
        [
            extractor.extract(shot.left.image)
            for shot in open_recording(data / "gardens-point" / walk)
        ]
        for walk in ("day_right", "day_left", "night_right")
    )
    matcher = Matcher("cpu")

    def inliers(first, second):
        found = matcher.match(first, second)
        points = first.keypoints[found.first], second.keypoints[found.second]
        if len(found) < 8:
            return 0
        return np.count_nonzero(cv2.findFundamentalMat(*points, cv2.USAC_FAST, 2, 0.99, 1000)[1])

    for walk in walks:
        best = [np.argmax([inliers(query, each) for each in known]) for query in walk]
        yield np.mean(np.abs(best - np.arange(len(walk))) <= 1)


def report_extractors(data, model):
    euroc = cv2.imread(str(min((data / "euroc-v101-still/mav0/cam0/data").iterdir())), 0)
    on_cpu, best = SuperPointExtractor(model, device="cpu"), SuperPointExtractor(model)
    for extractor in OrbExtractor(), on_cpu, best, SuperPointExtractor(model, subpixel=True):
        matches = quality.oxford_matches(extractor, data / "oxford-affine")
        cells = quality.covered_cells(extractor.extract(euroc).keypoints, euroc.shape)
        name = (
            extractor.descriptor_kind,
            extractor.device,
            getattr(extractor.parameters, "subpixel", ""),
        )
        print(*name, f"Oxford matches {matches:.1f}, EuRoC cells {cells}")
    images = [cv2.imread(str(path), 0) for path in sorted(data.glob("oxford-affine/*/img*"))]
    pairs = [(best.extract(image), on_cpu.extract(image)) for image in images]
    cosines = np.concatenate([shared_cosines(*pair, within_px=1) for pair in pairs])
    kept = len(cosines) / sum(len(expected) for _, expected in pairs)
    print(f"SuperPoint keeps {kept:.1%} of the CPU's keypoints")
    print(f"Their cosine: mean {cosines.mean():.5f}, lowest {cosines.min():.5f}")
    unmoved = np.concatenate([shared_cosines(*pair, within_px=0) for pair in pairs])
    print(f"Below 0.99: {np.sum(cosines < 0.99)} of {len(cosines)}")
    print(f"Lowest among the {len(unmoved)} on the very same pixel: {unmoved.min():.5f}")


def report_masking(data, models):
    extractors = {
        "ORB": OrbExtractor(),
        "XFeat": XFeatExtractor(models / "xfeat.pt"),
        "SuperPoint": SuperPointExtractor(models / "superpoint.onnx"),
        "SuperPoint, 500 keypoints": SuperPointExtractor(models / "superpoint.onnx", 500),
    }
    for model in "yolov8n", "yolox_nano":
        detector = Detector(models / f"{model}.onnx", device="cpu")
        for name, extractor in extractors.items():
            removed, total = quality.masking_effect(detector, extractor, data)
            print(f"{name} with {model}: {removed:.1%} removed from people, total {total:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    report_choice(folder / "data", folder / "models")
    report_extractors(folder / "data", folder / "models/superpoint.onnx")
    report_masking(folder / "data", folder / "models")


if __name__ == "__main__":
    main()
