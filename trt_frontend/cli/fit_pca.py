"""Fit a PCA that shortens SuperPoint's descriptors, on a recording of your own."""

import argparse
import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from trt_frontend.cli import options
from trt_frontend.cli.networks import SUPERPOINT
from trt_frontend.errors import ImageError, RecordingError
from trt_frontend.features.superpoint.extractor import SuperPointExtractor
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.features.superpoint.pca import Pca

_EXTRACTION_OPTIONS = "device", "max_keypoints", "score_threshold", "descriptor_sampling"
_REPORT_EVERY = 100

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_recording(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, help="The file to write.")
    parser.add_argument(
        "--dimensions", type=options.positive, default=64, help="Values to keep. Default: 64."
    )
    options.add_parameters(parser, SuperPointParameters, _EXTRACTION_OPTIONS + SUPERPOINT.options)


def run(arguments: argparse.Namespace) -> int:
    recording = options.given_recording(arguments)
    extractor = SuperPointExtractor(**options.given_parameters(arguments, SuperPointParameters))

    def descriptors() -> Iterator[NDArray[Any]]:
        for number, shot in enumerate(islice(recording, arguments.max_frames), start=1):
            try:
                yield extractor.extract(shot.left.image).descriptors
            except (ImageError, RecordingError) as error:
                _log.warning("skipped: %s", error)
            if number % _REPORT_EVERY == 0:
                _log.info("%d of %d frames", number, len(recording))

    pca = Pca.fit(descriptors(), arguments.dimensions, extractor.weights_id)
    pca.save(arguments.output)
    print(
        f"Wrote {arguments.output}: {arguments.dimensions} dimensions keep "
        f"{pca.variance_kept:.0%} of the variance. Pass it as the `pca` parameter."
    )
    return 0
