"""Time a detector from a 1280x720 frame to host boxes, beside its bare engine.

python benchmarks/detector.py INPUT --model yolov8n.onnx [any other option of `trt-frontend detect`]
"""

import argparse
from itertools import islice
from types import SimpleNamespace

import cv2
from timing import measure

from trt_frontend import Detector
from trt_frontend.backend.driver import gpu
from trt_frontend.backend.memory import StagedBuffer
from trt_frontend.backend.streams import replay_of
from trt_frontend.cli import options
from trt_frontend.detection.parameters import DetectorParameters


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_recording(parser)
    options.add_parameters(parser, DetectorParameters, DetectorParameters.settings())
    arguments = parser.parse_args()
    shots = islice(options.given_recording(arguments), 30)
    colour = [cv2.resize(shot.left.image, (1280, 720)) for shot in shots]
    detector = Detector(
        **options.given_parameters(arguments, DetectorParameters) | {"device": "cuda"}
    )
    plan = detector._pipeline.plan

    with gpu():
        pinned, on_gpu = [], []
        for image in colour:
            buffer = StagedBuffer(image.nbytes)
            buffer.host[:] = image.ravel()
            buffer.upload(plan.stream)
            pinned.append(buffer.host.reshape(image.shape))
            interface = {"shape": image.shape, "typestr": "|u1", "data": (buffer.address, False)}
            on_gpu.append(SimpleNamespace(__cuda_array_interface__=interface, buffer=buffer))
        detector.detect(colour[0])
        engine = replay_of(plan.stream, plan.network.enqueue)
        bare, _ = measure(lambda _: (engine(), plan.stream.synchronize()), [None])

    print(f"{detector.backend}\n{'':<20} median ms    p99 ms  over the engine")
    print(f"{'bare engine':<20} {bare:9.3f}")
    grey = [
        cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image for image in colour
    ]
    cases = {"pageable": colour, "pageable, grey": grey, "pinned": pinned, "on the GPU": on_gpu}
    for name, frames in cases.items():
        median, p99 = measure(detector.detect, frames)
        print(f"{name:<20} {median:9.3f} {p99:9.3f} {median - bare:+16.3f}")


if __name__ == "__main__":
    main()
