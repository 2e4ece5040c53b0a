"""Time the extractors from a pageable host image to host arrays that the caller owns.

python benchmarks/extractors.py [INPUT] [--model superpoint.onnx] [--device cpu]
"""

import argparse
from itertools import islice

import cv2
import numpy as np
from timing import measure

from trt_frontend import OrbExtractor, SuperPointExtractor
from trt_frontend.recordings import open_recording

SIZE = 752, 480


def report(name, extract, frames):
    count = np.mean([len(extract(frame)) for frame in frames])
    median, p99 = measure(extract, frames)
    print(f"{name:<28} {median:9.3f} {p99:9.3f} {count:11.0f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?")
    parser.add_argument("--model", help="SuperPoint weights; without them only ORB is timed")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--int8", action="store_true", help="Add the calibrated INT8 engine")
    arguments = parser.parse_args()
    shots = islice(open_recording(arguments.input), 30)
    frames = [cv2.resize(shot.left.image, SIZE) for shot in shots]

    extractors = {"ORB": OrbExtractor(device=arguments.device)}
    if arguments.device != "cpu":
        extractors["ORB on the CPU"] = OrbExtractor(device="cpu")
    variants = {"": {}, ", int8 descriptors": {"descriptor_type": "int8"}}
    if arguments.int8:
        variants[", INT8 engine"] = {"precision": "int8"}
    for suffix, options in variants.items() if arguments.model else ():
        extractors["SuperPoint" + suffix] = SuperPointExtractor(
            arguments.model, device=arguments.device, **options
        )
    print(*sorted({extractor.backend for extractor in extractors.values()}), sep="\n")
    print(f"{'':<28} median ms    p99 ms  key points")
    peer = cv2.ORB.create(1000)
    report("cv2.ORB", lambda frame: peer.detectAndCompute(frame, None)[0], frames)
    for name, extractor in extractors.items():
        report(name, extractor.extract, frames)


if __name__ == "__main__":
    main()
