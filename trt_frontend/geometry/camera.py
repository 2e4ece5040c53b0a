"""A calibrated camera, as `sensor_msgs/CameraInfo` describes it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from trt_frontend.errors import CalibrationError, ParameterError
from trt_frontend.geometry.lenses.lens import Lens
from trt_frontend.geometry.lenses.models import (
    PINHOLES,
    axial_gain,
    checked_coefficients,
    make_lens,
    model_named,
)
from trt_frontend.geometry.lenses.pinhole import RadialTangential
from trt_frontend.geometry.lenses.ray_table import RayTable


@dataclass(frozen=True, init=False, eq=False)
class Camera:
    """K, D, R and P for images of one size. (0, 0) is the centre of the first pixel.

    The arrays are read-only float64, and `distortion` is padded to its model's length.
    `lenses.models.COEFFICIENTS` names each model's coefficients.
    """

    width: int
    height: int
    matrix: NDArray[np.float64]
    distortion: NDArray[np.float64]
    model: str
    rectification: NDArray[np.float64]
    projection: NDArray[np.float64]

    def __init__(
        self,
        width: int,
        height: int,
        matrix: ArrayLike,
        distortion: ArrayLike = (),
        model: str = "plumb_bob",
        rectification: ArrayLike | None = None,
        projection: ArrayLike | None = None,
    ) -> None:
        if not all(size >= 1 and float(size).is_integer() for size in (width, height)):
            raise CalibrationError(f"the image size must be whole pixels, not {width}x{height}")
        matrix = _pinhole("camera matrix K", matrix, columns=3)
        model, distortion = checked_coefficients(model, _numbers("distortion", distortion).tolist())
        vars(self).update(
            width=int(width),
            height=int(height),
            matrix=matrix,
            distortion=_numbers("distortion", distortion),
            model=model,
            rectification=_rotation(np.eye(3) if rectification is None else rectification),
        )
        if projection is None:
            projection = np.column_stack([self.pinhole_matrix, np.zeros(3)])
        vars(self).update(projection=_pinhole("projection matrix P", projection, columns=4))

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Camera) and self._identity == other._identity)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the calibration alone, without what `rays` has cached."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def _identity(self) -> tuple[Hashable, ...]:
        arrays = self.matrix, self.distortion, self.rectification, self.projection
        return self.width, self.height, self.model, *(tuple(array.flat) for array in arrays)

    @cached_property
    def is_ideal(self) -> bool:
        """Whether it is a pinhole with no distortion."""
        return not self.is_fisheye and not self.distortion.any()

    @property
    def is_fisheye(self) -> bool:
        """Whether its model can see 90° off the axis and beyond."""
        return self.model not in PINHOLES

    @cached_property
    def pinhole_matrix(self) -> NDArray[np.float64]:
        """K of the pinhole that matches this camera on its axis, so in pixels per radian there.

        It is `matrix`, except in fov and the models with a xi, whose focal lengths hold a factor.
        """
        gain = axial_gain(self.model, self.distortion)
        return _numbers("camera matrix K", self.matrix * (gain, gain, 1), (3, 3))

    @cached_property
    def _inverse(self) -> NDArray[np.float64]:
        inverse = np.eye(3)
        inverse[:2, :2] = np.linalg.inv(self.matrix[:2, :2])
        return inverse

    def rectified(self) -> "Camera":
        """Describe the images that `image_proc` makes from these: only P applies to them."""
        return Camera(self.width, self.height, self.projection[:, :3], projection=self.projection)

    def rays(self, keypoints: ArrayLike) -> NDArray[np.float32]:
        """Turn (N, 2) pixels into (N, 3) undistorted rays at z = 1, in the raw camera's frame.

        A row is NaN where no ray in front of the camera lands on that pixel.
        """
        pixels = _rows("keypoints", keypoints, 2)
        if not len(pixels):
            return np.empty((0, 3), np.float32)
        if self.is_ideal:
            centred = pixels - self.matrix[:2, 2]  # first, so that the axis comes out as exactly 0
            return np.asarray(cv2.transform(centred[None], self._inverse)[0], np.float32)
        rays = np.empty((len(pixels), 3), np.float32)
        with np.errstate(all="ignore"):
            x, y = self._lens.rays(pixels)
            rays[:, 0], rays[:, 1], rays[:, 2] = x, y, 1
            return _blanked(rays, x + y)

    def bearings(self, pixels: ArrayLike) -> NDArray[np.float64]:
        """Turn (N, 2) pixels into (N, 3) unit vectors in the raw camera's frame.

        A fisheye's may point backwards. A row is NaN where no ray lands on that pixel.
        """
        given = _rows("pixels", pixels, 2)
        bearings = np.empty((len(given), 3))
        with np.errstate(all="ignore"):
            bearings[:, 0], bearings[:, 1], bearings[:, 2] = x, y, _ = self._lens.bearings(given)
            return _blanked(bearings, x + y)

    def project(self, points: ArrayLike) -> NDArray[np.float64]:
        """Turn (N, 3) points or directions into (N, 2) pixels, which may lie outside the image.

        A row is NaN where the model is not one-to-one: behind a pinhole, or past a lens's fold.
        """
        given = _rows("points", points, 3)
        pixels = np.empty((len(given), 2))
        with np.errstate(all="ignore"):
            pixels[:, 0], pixels[:, 1] = u, v = self._lens.project(*given.T)
            return _blanked(pixels, u + v)

    @property
    def ray_table(self) -> RayTable | None:
        """What `rays` looks up, in the models that have no formula for it."""
        return self._lens.table if isinstance(self._lens, RadialTangential) else None

    @cached_property
    def _lens(self) -> Lens:
        return _lens_of(self)


@lru_cache(maxsize=16)
def _lens_of(camera: Camera) -> Lens:
    """Equal cameras share one, since its table takes a while to make."""
    return make_lens(camera.model, (camera.width, camera.height), camera.matrix, camera.distortion)


def _rows(name: str, values: ArrayLike, columns: int) -> NDArray[np.float64]:
    array = np.asarray(values, np.float64)
    if array.size and array.shape[-1:] != (columns,):
        raise ParameterError(f"{name} must be N x {columns}, not {array.shape}")
    return array.reshape(-1, columns)


def _blanked(rows: NDArray[Any], sums: NDArray[Any]) -> NDArray[Any]:
    """Make a row all NaN where its sum is not finite."""
    if np.count_nonzero(is_finite := np.isfinite(sums)) < len(rows):
        rows[~is_finite] = np.nan
    return rows


def is_placeholder(matrix: NDArray[Any]) -> bool:
    """Whether K is that of a driver with no calibration: zeros, or focal lengths of 1."""
    values = matrix.ravel()
    return not values[:6].any() or values[:5:4].tolist() == [1, 1]


def camera_from_info(info: Any, warn: Callable[[str], object] | None = None) -> Camera | None:
    """Read a ROS 1 or ROS 2 `CameraInfo`; None if it is that of an uncalibrated camera.

    The result describes the images as published: after the region of interest and binning. `warn`
    is told if the message is not taken at its word.
    """
    k, d, r, p = (
        np.asarray(getattr(info, name if hasattr(info, name) else name.upper()), np.float64)
        for name in "kdrp"
    )
    # P is all that rectified images need, and all that kitti2bag gives for an odometry sequence.
    if not (k.any() or d.any()) and p.size == 12 and info.width:
        k = p.reshape(3, 4)[:, :3].ravel()
    if is_placeholder(k):
        return None
    model = info.distortion_model
    # Older RealSense drivers give a T265's four fisheye coefficients under this name.
    is_t265 = (info.width, info.height) == (848, 800) and 270 < k.flat[0] < 300
    if is_t265 and model == "plumb_bob" and d[:4].all() and not d[4:].any():
        model = "equidistant"
        if warn:
            warn(
                "its model is plumb_bob, but its numbers are a T265's, so it is taken for an "
                "equidistant fisheye; if that is wrong, give a calibration file"
            )
    # Four coefficients may be a fisheye's, and so need their model's name.
    if not model and d.size > 4:
        model = "plumb_bob"
    # Only an equidistant lens is a fisheye with no coefficients.
    if not d.any() and model_named(model) not in (*PINHOLES, "equidistant"):
        model = "plumb_bob"
    # Drivers with one camera often leave R and P at zero.
    full = Camera(
        info.width, info.height, k, d, model, r if r.any() else None, p if p.any() else None
    )
    roi, bin_x, bin_y = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    if (roi.x_offset, roi.y_offset, roi.width, roi.height, bin_x, bin_y) == (0, 0, 0, 0, 1, 1):
        return full
    # As in image_geometry, binning divides coordinates with no half-pixel shift.
    crop = np.array([[1, 0, -roi.x_offset], [0, 1, -roi.y_offset], [0, 0, 1]])
    to_published = np.diag([1 / bin_x, 1 / bin_y, 1]) @ crop
    return Camera(
        (roi.width or full.width) // bin_x,
        (roi.height or full.height) // bin_y,
        to_published @ full.matrix,
        full.distortion,
        full.model,
        full.rectification,
        to_published @ full.projection,
    )


def _numbers(
    name: str, values: ArrayLike, shape: tuple[int, int] | None = None
) -> NDArray[np.float64]:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise CalibrationError(f"the {name} must hold only numbers: {error}") from error
    if shape and array.shape not in (shape, (shape[0] * shape[1],)):
        raise CalibrationError(f"the {name} must be {shape[0]}x{shape[1]}, not {array.shape}")
    if not np.isfinite(array).all():
        raise CalibrationError(f"the {name} holds NaN or infinity; calibrate the camera again")
    array.flags.writeable = False
    return array.reshape(shape or -1)


def _pinhole(name: str, values: ArrayLike, columns: int) -> NDArray[np.float64]:
    matrix = _numbers(name, values, (3, columns))
    if min(matrix[0, 0], matrix[1, 1]) <= 0 or np.abs(matrix[2, :3] - (0, 0, 1)).max() > 1e-6:
        raise CalibrationError(
            f"the {name} must have positive focal lengths and a last row that starts 0, 0, 1; "
            f"found {matrix.tolist()}"
            + (". It looks transposed: write it row by row" if matrix[2, :2].all() else "")
        )
    return matrix


def _rotation(values: ArrayLike) -> NDArray[np.float64]:
    matrix = _numbers("rectification matrix R", values, (3, 3))
    # Loose, since files round to a few digits.
    is_rotation = np.abs(matrix).max() < 2 and np.abs(matrix @ matrix.T - np.eye(3)).max() <= 0.01
    if not is_rotation or np.linalg.det(matrix) < 0:
        raise CalibrationError(
            f"the rectification matrix R must be a rotation (the identity for a single camera); "
            f"found {matrix.tolist()}"
        )
    return matrix
