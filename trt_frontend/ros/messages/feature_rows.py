"""The rows of `features` and `tracks` clouds. Needs no ROS, so it reads `rosbags` messages too."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import MessageError
from trt_frontend.features.descriptors import ORB_KIND, descriptor_type
from trt_frontend.results import Features, Tracks

POINT_FIELD_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
NO_ANGLE = -1.0
"""As in `cv::KeyPoint`."""
CELL_SIZE = 8.0
"""The `size` of a keypoint that has none of its own: SuperPoint's stride."""

_FLOAT_FIELDS = "x", "y", "z", "u", "v", "score", "angle", "size"
_PLACEHOLDERS = {"angle": NO_ANGLE, "size": CELL_SIZE, "octave": 0}
_ORB_BYTES = 32


@functools.lru_cache(maxsize=16)
def _row_type(kind: str, dtype: np.dtype[Any], length: int, tracked: bool) -> np.dtype[Any]:
    # PointField has no float16.
    stored = np.uint16 if dtype == np.float16 else dtype
    fields: list[Any] = [(name, np.float32) for name in _FLOAT_FIELDS]
    fields += [("octave", np.int32), (kind, stored, (length,))]
    return np.dtype(fields + [("id", np.uint32), ("age", np.uint32)] * tracked, align=True)


def field_layouts(dtype: np.dtype[Any]) -> list[dict[str, Any]]:
    """Return the values of a `PointField` for each field of a row."""
    codes = {np.dtype(name): code for code, name in POINT_FIELD_TYPES.items()}
    return [
        {"name": name, "offset": at, "datatype": codes[kind.base], "count": math.prod(kind.shape)}
        for name, (kind, at, *_) in (dtype.fields or {}).items()
    ]


def row_type_of(features: Features, tracked: bool = False) -> np.dtype[Any]:
    descriptors = features.descriptors
    return _row_type(features.descriptor_kind, descriptors.dtype, descriptors.shape[1], tracked)


def rows_of(features: Features, xyz: NDArray[Any] | None, tracked: bool = False) -> NDArray[Any]:
    """Return a record for each keypoint. `tracked` adds `id` and `age`, for the caller to fill."""
    rows: NDArray[Any] = np.zeros(len(features), row_type_of(features, tracked))
    fill_rows(rows, features, xyz)
    return rows


def fill_rows(rows: NDArray[Any], features: Features, xyz: NDArray[Any] | None) -> None:
    rows["x"], rows["y"], rows["z"] = (np.nan,) * 3 if xyz is None else xyz.T
    rows["u"], rows["v"] = features.keypoints.T
    rows["score"] = features.scores
    rows["angle"] = NO_ANGLE if features.angles is None else features.angles
    rows["size"] = CELL_SIZE if features.sizes is None else features.sizes
    rows["octave"] = 0 if features.octaves is None else features.octaves
    column = rows[features.descriptor_kind]
    column[:] = features.descriptors.view(column.dtype)


def descriptor_field(msg: Any) -> str:
    kinds = [field.name for field in msg.fields if descriptor_type(field.name)]
    if len(kinds) != 1:
        raise MessageError(
            "a features cloud has one descriptor field, `orb` or `<extractor>_<type>_<hash>`; "
            f"this one has the fields {', '.join(field.name for field in msg.fields)}"
        )
    return str(kinds[0])


def features_from_msg(msg: Any) -> Features:
    """Read a `features` PointCloud2 back into what the extractor returned."""
    kind = descriptor_field(msg)
    descriptors = read_column(msg, kind)
    dtype = descriptor_type(kind)
    stored, is_orb = "uint16" if dtype == "float16" else dtype, kind == ORB_KIND
    if descriptors.dtype != stored or (is_orb and descriptors.shape[1] != _ORB_BYTES):
        raise MessageError(
            f"the field {kind} cannot hold {descriptors.shape[1]} x {descriptors.dtype}: "
            f"its name promises {f'{_ORB_BYTES} x ' * is_orb}{stored}"
        )
    if dtype == "float16":
        descriptors = descriptors.view(np.float16)
    extras: dict[str, Any] = {}
    # Binary descriptors come with all three, even in a cloud that has no rows to show it.
    if dtype == "uint8" or not _has_only_placeholders(msg):
        extras = {
            "angles": _scalars(msg, "angle"),
            "sizes": _scalars(msg, "size"),
            "octaves": _scalars(msg, "octave", np.int32),
        }
    return Features(_floats(msg, "u", "v"), _scalars(msg, "score"), descriptors, kind, **extras)


def _has_only_placeholders(msg: Any) -> bool:
    """Whether the extractor gave no angles, sizes or octaves."""
    names = [field.name for field in msg.fields if field.name in _PLACEHOLDERS]
    if len(names) < len(_PLACEHOLDERS):
        return True
    return all((read_column(msg, name) == _PLACEHOLDERS[name]).all() for name in names)


def rays_from_msg(msg: Any) -> NDArray[np.float32]:
    """Return the (N, 3) undistorted rays at z = 1, which are NaN with no calibration."""
    return _floats(msg, "x", "y", "z")


def is_tracks(msg: Any) -> bool:
    return any(field.name == "id" for field in msg.fields)


def tracks_from_msg(msg: Any) -> Tracks:
    """Read a `tracks` PointCloud2. It has rays only where it has depth, and no right camera."""
    points = _floats(msg, "x", "y", "z")
    with np.errstate(all="ignore"):
        rays = points / points[:, 2:]
    ids, ages = _scalars(msg, "id", np.int64), _scalars(msg, "age", np.int32)
    right = (np.full((len(ids), size), np.nan, np.float32) for size in (2, 3))
    return Tracks(features_from_msg(msg), ids, ages, points, rays, *right)


def _floats(msg: Any, *names: str) -> NDArray[np.float32]:
    return np.column_stack([_scalars(msg, name) for name in names])


def _scalars(msg: Any, name: str, dtype: type = np.float32) -> NDArray[Any]:
    column = read_column(msg, name)
    if column.shape[1] != 1:
        raise MessageError(f"the field {name!r} must hold one number, not {column.shape[1]}")
    with np.errstate(all="ignore"):
        return column[:, 0].astype(dtype, copy=False)


def read_column(msg: Any, name: str) -> NDArray[Any]:
    """Copy one field out, as N x count in native byte order."""
    field = next((each for each in msg.fields if each.name == name), None)
    if field is None or field.datatype not in POINT_FIELD_TYPES:
        raise MessageError(f"the features cloud has no numeric field {name!r}")
    native = np.dtype(POINT_FIELD_TYPES[field.datatype])
    count = max(field.count, 1)
    if (
        field.offset + count * native.itemsize > msg.point_step
        or msg.width * msg.point_step > msg.row_step
        or msg.height * msg.row_step > len(msg.data)
    ):
        raise MessageError(
            f"the features cloud's {len(msg.data)} bytes do not hold {msg.width}x{msg.height} rows "
            f"of {msg.point_step} bytes with the field {name!r}"
        )
    if not msg.width * msg.height:
        return np.empty((0, count), native)
    stored = native.newbyteorder(">" if msg.is_bigendian else "<")
    strides = msg.row_step, msg.point_step, native.itemsize
    view: Any = np.ndarray((msg.height, msg.width, count), stored, msg.data, field.offset, strides)
    return np.array(view, native, order="C").reshape(-1, count)
