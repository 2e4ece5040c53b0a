"""What one camera gives the tracker at one time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.frames import MAX_SIDE, Frame, as_frame
from trt_frontend.errors import CalibrationError, FrontendError, ImageError, ParameterError
from trt_frontend.geometry.camera import Camera
from trt_frontend.results import Features

ORB_PATCH_PX = 31

_NO_IMAGE = {"image": None, "_extract": None}


@dataclass(frozen=True, init=False, eq=False)
class Observation:
    """`image` is whatever `extract` takes. It makes tracks longer, and sub-pixel.

    Pass the extractor and the tracker the same `Frame`, and it is uploaded once. Pass `rays` if
    they are known already, as from a message.
    """

    features: Features
    camera: Camera | None
    image: Any

    def __init__(
        self,
        features: Features,
        camera: Camera | None = None,
        image: Any = None,
        *,
        rays: NDArray[np.float32] | None = None,
    ) -> None:
        image = None if image is None else as_frame(image)
        if features.keypoints.dtype != np.float32:
            features = replace(features, keypoints=features.keypoints.astype(np.float32))
        vars(self).update(features=features, camera=camera, image=image)
        points = features.keypoints
        if rays is not None:
            if rays.shape != (len(points), 3):
                raise ParameterError(f"rays must be {len(points)} x 3, not {rays.shape}")
            vars(self)["rays"] = rays
        vars(self)["_size"] = _size_of(camera, image)
        width, height = self.size or (MAX_SIDE, MAX_SIDE)
        if len(points) and not (
            points.min() >= -0.5 and points[:, 0].max() <= width and points[:, 1].max() <= height
        ):
            raise ImageError(
                f"keypoints lie outside the {width}x{height} image: "
                "features, image and calibration must come from the same camera"
            )

    @cached_property
    def rays(self) -> NDArray[np.float32] | None:
        """The keypoints' rays at z = 1, computed once and shared; None with no camera."""
        return self.camera.rays(self.features.keypoints) if self.camera else None

    @property
    def like(self) -> Features:
        """Features of the same kind as these, which can be had without extracting."""
        return self.features

    @property
    def is_extracted(self) -> bool:
        return "features" in vars(self)

    def without_image(self) -> "Observation":
        """Return a copy that can be kept without holding on to the image's GPU memory."""
        light = object.__new__(type(self))
        object.__setattr__(light, "__dict__", self.__dict__ | _NO_IMAGE)
        return light

    def with_camera(self, camera: Camera | None) -> "Observation":
        return Observation(self.features, camera, self.image)

    @property
    def size(self) -> tuple[int, int] | None:
        size: tuple[int, int] | None = vars(self)["_size"]
        return size


class DeferredObservation(Observation):
    """Calls `extract` when its features are first needed, which in a tracker is mostly never.

    `like` are any earlier features of the same extractor. The image must not change meanwhile.
    """

    _extract: Callable[[], Features] | None
    _like: Features

    def __init__(
        self, extract: Callable[[], Features], like: Features, camera: Camera | None, image: Any
    ) -> None:
        image = as_frame(image)
        size = _size_of(camera, image)
        vars(self).update(_extract=extract, _like=like, _size=size, camera=camera, image=image)

    @cached_property
    def features(self) -> Features:
        if not self._extract:
            raise FrontendError("these features were not extracted while the image was there")
        return Observation(self._extract(), self.camera, self.image).features

    @property
    def like(self) -> Features:
        return self._like

    def with_camera(self, camera: Camera | None) -> Observation:
        return DeferredObservation(lambda: self.features, self._like, camera, self.image)

    def __repr__(self) -> str:
        return super().__repr__() if self.is_extracted else "DeferredObservation(...)"


def _size_of(camera: Camera | None, image: Frame | None) -> tuple[int, int] | None:
    if camera and image and (camera.width, camera.height) != (image.width, image.height):
        raise CalibrationError(
            f"the calibration is for {camera.width}x{camera.height} images, "
            f"but this one is {image.width}x{image.height}"
        )
    known = image or camera
    return (known.width, known.height) if known else None


def octave_scales(features: Features) -> NDArray[np.float32]:
    """Return the scale of each keypoint's pyramid level: 1 at full resolution."""
    if features.sizes is None:
        return np.ones(len(features), np.float32)
    return np.asarray(np.fmax(features.sizes * np.float32(1 / ORB_PATCH_PX), 1))
