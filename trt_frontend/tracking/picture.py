"""One camera's view while it is tracked, with a pyramid that is built only if it is needed."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.tracking.flow.method import Flow, Pyramid
from trt_frontend.tracking.lens import lens_of
from trt_frontend.tracking.observation import Observation, octave_scales

COLUMNS = "scores", "angles", "sizes", "octaves"


class Kind(NamedTuple):
    """Which descriptors features or tracks have, and which of the `COLUMNS`."""

    descriptors: str
    dtype: "np.dtype[Any]"
    length: int
    columns: tuple[str, ...]

    @property
    def comparable(self) -> tuple[Any, ...]:
        """It is the same for descriptors that can be matched."""
        return self[:3]


@lru_cache(maxsize=16)
def _kind(name: str, dtype: "np.dtype[Any]", length: int, *are_missing: bool) -> Kind:
    pairs = zip(COLUMNS, are_missing, strict=True)
    return Kind(name, dtype, length, tuple(column for column, lacks in pairs if not lacks))


class Picture:
    def __init__(self, view: Observation, flow: Flow) -> None:
        self.view, self.has_image = view, view.image is not None
        self.lens, self._flow = lens_of(view.camera), flow
        self.pyramid: Pyramid | None = None
        like = view.like
        lacks = like.scores is None, like.angles is None, like.sizes is None, like.octaves is None
        descriptors = like.descriptors
        self.kind = _kind(like.descriptor_kind, descriptors.dtype, descriptors.shape[1], *lacks)
        self.source = view.size, view.camera, self.kind.comparable
        """Tracks go on from one picture to the next only while this stays the same."""

    def start_pyramid(self) -> int:
        """Return its key, or 0 for a view with no image. The image is read until `Flow.wait`."""
        if not self.pyramid and self.view.image:
            self.pyramid = self._flow.pyramid(self.view.image)
        return self.pyramid.key if self.pyramid else 0

    @cached_property
    def keypoints(self) -> NDArray[np.float32]:
        """The features for compiled code. Its rows are x, y, `COLUMNS` and the levels' scales."""
        features = self.view.features
        rows = np.zeros((3 + len(COLUMNS), len(features)), np.float32)
        rows[:2], rows[-1] = features.keypoints.T, octave_scales(features)
        for row, name in enumerate(COLUMNS, 2):
            if (values := getattr(features, name)) is not None:
                rows[row] = values
        return rows

    def release(self) -> None:
        """Let go of the caller's image. Features and a pyramid can no longer be made from it."""
        self.view = self.view.without_image()

    def prepare_for_later(self) -> None:
        _ = self.start_pyramid(), self.view.features
