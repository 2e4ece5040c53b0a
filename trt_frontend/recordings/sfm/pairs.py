"""Which images to match: those in a list, neighbours in time, or those that look alike."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import OutputError, RecordingError
from trt_frontend.places.matching.codes import codes_of
from trt_frontend.places.retrieval.local_index import LocalIndex
from trt_frontend.recordings.sfm.feature_file import FeatureFile, Image
from trt_frontend.storage import user_path

Pair = tuple[Image, Image]

_MAX_LINE = 8192
_RETRIEVAL_KEYPOINTS = 1000


def listed_pairs(path: str | Path, features: FeatureFile) -> Iterator[Pair]:
    """hloc's and COLMAP's list: two names to a line. Here they may hold spaces."""
    known = {image.name: image for image in features.images}
    try:
        with user_path(path).open(encoding="utf-8-sig", errors="backslashreplace") as file:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), start=1):
                text = line.strip()
                gaps = re.finditer(r"\s+", text)
                splits = [(text[: gap.start()], text[gap.end() :]) for gap in gaps]
                found = [(known[a], known[b]) for a, b in splits if a in known and b in known]
                if len(found) != 1 and text and not text.startswith("#"):
                    raise RecordingError(
                        f"{path}, line {number}: {text!r:.200} is not the names of two images in "
                        f"{features.name}, such as {features.images[0].name}"
                    )
                yield from found
    except OSError as error:
        raise RecordingError(f"cannot read {path}: {error.strerror}") from error


def sequential_pairs(images: Sequence[Image], overlap: int) -> Iterator[Pair]:
    """Each image with the next `overlap` of its camera, and with the first camera's at its time."""
    sequences: dict[int | str, list[Image]] = defaultdict(list)
    for image in images:
        sequences[image.folder if image.camera is None else image.camera].append(image)
    for sequence in sequences.values():
        for index, image in enumerate(sequence):
            yield from ((image, later) for later in sequence[index + 1 : index + 1 + overlap])
    first, *others = sequences.values()
    if overlap and all(image.stamp_ns is not None for image in images):
        stamps = np.array([image.stamp_ns for image in first], np.int64)
        for image in (image for sequence in others for image in sequence):
            yield first[np.abs(stamps - np.int64(image.stamp_ns or 0)).argmin()], image


def retrieved_pairs(features: FeatureFile, count: int, known: Iterable[Pair]) -> Iterator[Pair]:
    """Each image with the `count` that loop closure's index ranks first, beyond `known` pairs."""
    taken = set(map(frozenset, known))
    index, images = LocalIndex(), features.images
    best = {key: _best_codes(features, image) for key, image in enumerate(images)}
    best = {key: found for key, found in best.items() if len(found[0])}
    for key, (codes, pixels) in best.items():
        index.add(key, codes.view(np.uint8), pixels)
    for key, (codes, pixels) in best.items():
        ranked = (other for other in index.search(codes, pixels)[0] if other != key)
        pairs = ((images[key], images[other]) for other in ranked)
        yield from islice((pair for pair in pairs if frozenset(pair) not in taken), count)


def distinct(pairs: Iterable[Pair]) -> list[Pair]:
    """Leave out an image with itself, and a pair that came before in either order."""
    first: dict[frozenset[Image], Pair] = {}
    for pair in pairs:
        first.setdefault(frozenset(pair), pair)
    return [pair for images, pair in first.items() if len(images) == 2]


def pairs_text(pairs: Sequence[Pair]) -> bytes:
    for name in (image.name for pair in pairs for image in pair):
        if re.search(r"[\r\n]", name):
            raise OutputError(f"a list of pairs cannot hold the name {name!r}: rename the image")
    return "".join(f"{first.name} {second.name}\n" for first, second in pairs).encode()


def _best_codes(features: FeatureFile, image: Image) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """With their pixels."""
    found = features.features(image)
    best = found.take(np.argsort(-found.scores, kind="stable")[:_RETRIEVAL_KEYPOINTS])
    return codes_of(best.descriptors), best.keypoints
