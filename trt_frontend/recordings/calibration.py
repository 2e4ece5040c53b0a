"""Calibration files: ROS's camera YAML and EuRoC's sensor.yaml."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
from numpy.typing import NDArray

from trt_frontend.errors import CalibrationError
from trt_frontend.imaging.camera import Camera
from trt_frontend.recordings.text import read_text


def read_calibration(path: str | Path) -> Camera:
    """Read one camera from a file of either kind."""
    with _document(Path(path).expanduser()) as document:
        if "camera_matrix" in document:
            return _ros_camera(document)
        if "intrinsics" in document:
            return _euroc_camera(document)
        raise CalibrationError(
            "no camera found; give a ROS camera YAML (with camera_matrix) "
            "or a EuRoC sensor.yaml (with intrinsics)"
        )


def read_stereo_calibration(left_path: Path, right_path: Path) -> tuple[Camera, Camera]:
    """Read two EuRoC sensor.yaml files, and put their extrinsics in R and P as ROS does."""
    left, right = read_calibration(left_path), read_calibration(right_path)
    left_to_right = np.linalg.inv(_camera_to_body(right_path)) @ _camera_to_body(left_path)
    rotation, translation = left_to_right[:3, :3].copy(), left_to_right[:3, 3:].copy()
    if np.linalg.norm(translation) < 1e-6:
        raise CalibrationError(
            f"{left_path} and {right_path} put both cameras in one place; correct their T_BS"
        )
    # R does not depend on the lens, and no P holds all of a fisheye's view: leave that lens out.
    left_lens, right_lens = (
        np.zeros(5) if camera.model == "equidistant" else camera.distortion
        for camera in (left, right)
    )
    size = left.width, left.height
    left_r, right_r, left_p, right_p, *_ = cv2.stereoRectify(
        left.matrix, left_lens, right.matrix, right_lens, size, rotation, translation, alpha=0
    )
    return (
        replace(left, rectification=np.asarray(left_r), projection=np.asarray(left_p)),
        replace(right, rectification=np.asarray(right_r), projection=np.asarray(right_p)),
    )


@contextmanager
def _document(path: Path) -> Iterator[dict[str, Any]]:
    """The file's top-level mapping. Errors raised while it is in use gain the file's name."""
    # Neither OpenCV's `%YAML:1.0` nor indenting with tabs is YAML, but both are common.
    text = re.sub(r"(?m)^\s*?%YAML.*", "", read_text(path, CalibrationError)).expandtabs(2)
    try:
        # BaseLoader leaves scalars as text and ignores tags, such as !!opencv-matrix.
        documents = list(yaml.load_all(text, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1}: {getattr(error, 'problem', '')}" if mark else error
        raise CalibrationError(
            f"{path} is not valid YAML ({cause}); give a ROS camera YAML or a EuRoC sensor.yaml"
        ) from error
    mappings = [document for document in documents if isinstance(document, dict)]
    try:
        if len(mappings) > 1:
            raise CalibrationError(f"holds {len(mappings)} YAML documents; keep one to a file")
        yield mappings[0] if mappings else {}
    except CalibrationError as error:
        raise CalibrationError(f"{path}: {error}") from error


def _ros_camera(document: dict[str, Any]) -> Camera:
    rectification, projection = (
        _numbers(document, key) if key in document else None
        for key in ("rectification_matrix", "projection_matrix")
    )
    return Camera(
        _numbers(document, "image_width", 1)[0],
        _numbers(document, "image_height", 1)[0],
        _numbers(document, "camera_matrix", 9),
        _numbers(document, "distortion_coefficients"),
        str(document.get("distortion_model", "plumb_bob")),
        rectification,
        projection,
    )


def _euroc_camera(document: dict[str, Any]) -> Camera:
    if (projection := document.get("camera_model", "pinhole")) != "pinhole":
        raise CalibrationError(f"camera_model is {projection!r}; calibrate it as pinhole")
    width, height = _numbers(document, "resolution", 2)
    fx, fy, cx, cy = _numbers(document, "intrinsics", 4)
    return Camera(
        width,
        height,
        [fx, 0, cx, 0, fy, cy, 0, 0, 1],
        _numbers(document, "distortion_coefficients"),
        str(_entry(document, "distortion_model")),
    )


def _camera_to_body(path: Path) -> NDArray[Any]:
    with _document(path) as document:
        pose = _numbers(document, "T_BS", 16).reshape(4, 4)
        if not np.allclose([*pose[3], np.linalg.det(pose)], [0, 0, 0, 1, 1], atol=0.01):
            raise CalibrationError("T_BS must be a rigid 4x4 transform, written row by row")
        return pose


def _entry(document: dict[str, Any], key: str) -> Any:
    if key not in document:
        raise CalibrationError(f"{key} is missing; add it")
    return document[key]


def _numbers(document: dict[str, Any], key: str, count: int | None = None) -> NDArray[Any]:
    entry = _entry(document, key)
    try:
        numbers = np.array(entry["data"] if isinstance(entry, dict) else entry, np.float64)
    except (KeyError, TypeError, ValueError) as error:
        raise CalibrationError(f"{key} must hold numbers, not {entry!r:.200}") from error
    if count is not None and numbers.size != count:
        raise CalibrationError(f"{key} must hold {count} numbers, not {numbers.size}")
    if not np.isfinite(numbers).all():
        raise CalibrationError(f"{key} holds NaN or infinity; calibrate the camera again")
    return numbers.ravel()
