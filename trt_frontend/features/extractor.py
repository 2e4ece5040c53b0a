"""What every extractor shares: its parameters, its input checks and its lifetime."""

import threading
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.devices import DEVICES
from trt_frontend.backend.frames import Frame
from trt_frontend.errors import FrontendError, ImageError, ParameterError
from trt_frontend.imaging.grey import clahe, to_grey
from trt_frontend.imaging.portable import Pixels
from trt_frontend.parameters import Parameters, setting
from trt_frontend.results import Features

Rows = dict[str, NDArray[Any]]
"""The arrays of `Features`, by name."""


@dataclass(frozen=True, kw_only=True)
class ExtractorParameters(Parameters):
    max_keypoints: int = setting(1000, "Most key points in one image.", (1, 50000))
    device: str = setting(
        "auto", "Where to run. `cuda` fails rather than fall back to the CPU.", choices=DEVICES
    )
    clahe: bool = setting(False, "Equalise contrast first, in 8x8 tiles (CLAHE).")
    clahe_clip_limit: float = setting(3.0, "CLAHE's contrast limit.", (0.1, 256), live=True)


P = TypeVar("P", bound=ExtractorParameters)
P_contra = TypeVar("P_contra", bound=ExtractorParameters, contravariant=True)
E = TypeVar("E", bound="Extractor[Any]")


class Pipeline(Protocol[P_contra]):
    """An extractor's implementation on one device."""

    def run(self, image: Frame, mask: Frame | None, parameters: P_contra) -> Rows: ...


class Extractor(Generic[P]):
    """Finds key points. Calls from several threads are safe, and run one at a time.

    `device` is "cuda" or "cpu", and `backend` describes it for people.
    """

    def __init__(
        self, parameters: P, pipeline: Pipeline[P], descriptor_kind: str, device: str, backend: str
    ) -> None:
        self.parameters = parameters
        self.descriptor_kind = descriptor_kind
        self.device = device
        self.backend = backend
        self._pipeline: Pipeline[P] | None = pipeline
        self._lock = threading.Lock()

    def extract(self, image: Any, mask: Any = None) -> Features:
        """Find the key points of a grey or BGR image, on the non-zero pixels of `mask`.

        Each may be a NumPy array, a GPU array (CuPy, PyCUDA, PyTorch) or a `Frame`.
        """
        frame = image if isinstance(image, Frame) else Frame(image)
        keep = None if mask is None else _mask_for(frame, mask)
        with self._lock:
            if self._pipeline is None:
                raise FrontendError("this extractor is closed: create a new one")
            rows = self._pipeline.run(frame, keep, self.parameters)
        return Features(descriptor_kind=self.descriptor_kind, **rows)

    def update(self, **changes: object) -> None:
        """Change live parameters, such as thresholds, from the next frame on."""
        updated = self.parameters.create(self.parameters.as_dict() | changes)
        for name, declared in updated.settings().items():
            if not declared.live and getattr(updated, name) != getattr(self.parameters, name):
                raise ParameterError(f"{name} cannot change on a running extractor")
        self.parameters = updated

    def close(self) -> None:
        """Free the GPU memory now, rather than when the extractor is dropped."""
        with self._lock:
            self._pipeline = None

    def __enter__(self: E) -> E:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def prepare_on_cpu(image: Frame, parameters: ExtractorParameters) -> Pixels:
    grey = to_grey(image.pixels)
    return clahe(grey, parameters.clahe_clip_limit) if parameters.clahe else grey


def _mask_for(image: Frame, mask: Any) -> Frame:
    if isinstance(mask, np.ndarray) and mask.dtype.kind in "iuf" and mask.dtype != np.uint8:
        mask = mask != 0
    frame = mask if isinstance(mask, Frame) else Frame(mask, "mask")
    if (frame.width, frame.height, frame.channels) != (image.width, image.height, 1):
        raise ImageError(
            f"the mask must be {image.width}x{image.height} like the image, with one channel; "
            f"it is {frame.width}x{frame.height} with {frame.channels}"
        )
    return frame
