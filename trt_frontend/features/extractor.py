"""What every extractor shares: its parameters and its input checks."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.frames import Frame, as_frame, as_frames
from trt_frontend.backend.devices import DeviceParameters, Processor
from trt_frontend.errors import ImageError
from trt_frontend.imaging.grey import clahe, to_grey
from trt_frontend.imaging.portable import Pixels
from trt_frontend.parameters import setting
from trt_frontend.results import Features

Rows = dict[str, NDArray[Any]]
"""The arrays of `Features`, by name."""
View = tuple[Frame, Frame | None]
"""An image and its mask."""


@dataclass(frozen=True, kw_only=True)
class ExtractorParameters(DeviceParameters):
    max_keypoints: int = setting(1000, "Most keypoints in one image.", (1, 50000))
    clahe: bool = setting(False, "Equalise contrast first, in 8x8 tiles (CLAHE).")
    clahe_clip_limit: float = setting(3.0, "CLAHE's contrast limit.", (0.1, 256), live=True)
    keep_awake: bool = setting(
        False, "With a GPU, spin an idle core between frames, which shortens their latency."
    )


P = TypeVar("P", bound=ExtractorParameters)
P_contra = TypeVar("P_contra", bound=ExtractorParameters, contravariant=True)


class Pipeline(Protocol[P_contra]):
    """An extractor's implementation on one device."""

    def run(self, image: Frame, mask: Frame | None, parameters: P_contra) -> Rows: ...

    def run_again(self, image: NDArray[Any], parameters: P_contra) -> Rows | None:
        """A shortcut for an unchecked array with no mask. None unless it is like the last image."""
        return None

    def run_batch(self, views: Sequence[View], parameters: P_contra) -> Generator[Rows, None, None]:
        return (self.run(image, mask, parameters) for image, mask in views)


class Extractor(Processor[P, Pipeline[P]]):
    def __init__(
        self, parameters: P, pipeline: Pipeline[P], descriptor_kind: str, device: str, backend: str
    ) -> None:
        super().__init__(parameters, pipeline, device, backend)
        self.descriptor_kind = descriptor_kind

    def extract(self, image: Any, mask: Any = None) -> Features:
        """Find the keypoints of a grey or BGR image, on the non-zero pixels of `mask`.

        Each may be a NumPy array, a GPU array (CuPy, PyCUDA, PyTorch) or a `Frame`.
        """
        if mask is None and type(image) is np.ndarray:
            with self._lock:
                rows = self._pipeline and self._pipeline.run_again(image, self.parameters)
            if rows:
                size: Any = image.shape[::-1]
                return Features(descriptor_kind=self.descriptor_kind, image_size=size, **rows)
        frame = as_frame(image)
        keep = _mask_for(frame, mask)
        with self._lock:
            rows = self._open_pipeline().run(frame, keep, self.parameters)
        return self._features(frame, rows)

    def extract_batch(
        self, images: Iterable[Any], masks: Iterable[Any] | None = None
    ) -> list[Features]:
        """Do the same for several cameras' images, of any sizes. Any of the masks may be None."""
        frames = as_frames(images)
        keep = [None] * len(frames) if masks is None else list(masks)
        if len(keep) != len(frames):
            raise ImageError(
                f"there are {len(frames)} images but {len(keep)} masks: give one for each image, "
                "with None where there is none"
            )
        views = [(frame, _mask_for(frame, mask)) for frame, mask in zip(frames, keep, strict=True)]
        with (
            self._lock,
            closing(self._open_pipeline().run_batch(views, self.parameters)) as results,
        ):
            return [self._features(frames[n], rows) for n, rows in enumerate(results)]

    def _features(self, image: Frame, rows: Rows) -> Features:
        size = image.width, image.height
        return Features(descriptor_kind=self.descriptor_kind, image_size=size, **rows)


def prepare_on_cpu(image: Frame, parameters: ExtractorParameters) -> Pixels:
    grey = to_grey(image.pixels)
    return clahe(grey, parameters.clahe_clip_limit) if parameters.clahe else grey


def _mask_for(image: Frame, mask: Any) -> Frame | None:
    if mask is None:
        return None
    if isinstance(mask, np.ndarray) and mask.dtype.kind in "iuf" and mask.dtype != np.uint8:
        mask = mask != 0
    frame = mask if isinstance(mask, Frame) else Frame(mask, "mask")
    if (frame.width, frame.height, frame.channels) != (image.width, image.height, 1):
        raise ImageError(
            f"the mask must be {image.width}x{image.height} like the image, with one channel; "
            f"it is {frame.width}x{frame.height} with {frame.channels}"
        )
    return frame
