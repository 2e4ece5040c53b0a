"""COLMAP's database, with cameras, keypoints, matches and verified two-view geometries."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.errors import CalibrationError, OutputError
from trt_frontend.geometry.camera import Camera
from trt_frontend.recordings.sfm.distortion import MOST_PAIRS, is_distorted
from trt_frontend.recordings.sfm.feature_file import FeatureFile, Image
from trt_frontend.recordings.sfm.pairs import Pair
from trt_frontend.recordings.sfm.three_views import confirmed
from trt_frontend.results import Matches
from trt_frontend.storage import open_atomically

# COLMAP's first pixel is centred on (0.5, 0.5), and ours on (0, 0).
HALF_PIXEL = 0.5

# COLMAP's own guess, in lengths of the image's longer side.
_FOCAL_LENGTH_GUESS = 1.2
# Its 4 px lets through many near misses. Whole pixels at both ends of a match are 0.3 px off.
_MAX_ERROR_PX, _UP_TO_SIDE_PX = 0.7, 1600
# An error in a third view has two directions, and the other two views' errors in it.
_THIRD_VIEW = 1.5
_CACHED_IMAGES = 256
# With their numbers of coefficients, which are in our order. The first that holds them all serves.
_PINHOLES = ("PINHOLE", 0), ("OPENCV", 4), ("FULL_OPENCV", 8)
# COLMAP refines focal lengths, and on a straight path two separate ones run far apart.
_ONE_FOCAL_LENGTH = ("SIMPLE_PINHOLE", 0), ("RADIAL", 2)
_MODELS: dict[str, tuple[tuple[str, int], ...]] = {
    "plumb_bob": _PINHOLES,
    "rational_polynomial": _PINHOLES,
    "equidistant": (("OPENCV_FISHEYE", 4),),
    "fov": (("FOV", 1),),
    "division": (("DIVISION", 1),),
    "extended_unified": (("EUCM", 2),),
}

_log = logging.getLogger(__name__)


class ColmapWriter:
    """`cameras` are the calibrated images'. The others share one camera for each size."""

    def __init__(
        self,
        database: Any,
        features: FeatureFile,
        cameras: Mapping[Image, Camera],
        max_error_px: float | None,
    ) -> None:
        self._colmap, self._database, self._features = _pycolmap(), database, features
        self._options = self._colmap.TwoViewGeometryOptions()
        self._options.ransac.random_seed, self._max_error_px = 0, max_error_px
        self._images: dict[Image, tuple[int, Any]] = {}
        rigs: dict[Camera | tuple[int, int], tuple[int, Any]] = {}
        for image in features.images:
            if (key := cameras.get(image, image.size)) not in rigs:
                rigs[key] = self._add_rig(key)
            self._add_image(image, *rigs[key])

    def write(
        self, matches: Mapping[Pair, Matches], progress: Callable[[list[Pair]], Iterable[Pair]]
    ) -> list[int]:
        """Verify all pairs together. Return how many of each one's matches are left."""
        from trt_frontend.recordings.sfm.tracks import consistent  # Numba takes a while to load

        candidates, geometries = consistent(matches), {}
        for pair in progress(list(matches)):
            rows = np.column_stack([matches[pair].first, matches[pair].second]).astype(np.uint32)
            self._database.write_matches(*self._ids(pair), rows)
            geometries[pair] = self._geometry(pair, rows[candidates[pair]])
        inliers = {pair: each.inlier_matches for pair, each in geometries.items()}
        inliers = confirmed(inliers, lru_cache(_CACHED_IMAGES)(self._points))
        for pair, geometry in geometries.items():
            geometry.inlier_matches = inliers[pair]
            self._database.write_two_view_geometry(*self._ids(pair), geometry)
        return list(map(len, inliers.values()))

    def drop_needless_distortion(self, matches: Mapping[Pair, Matches]) -> None:
        """Make a pinhole of each uncalibrated camera whose matches show none."""
        pairs: dict[int, list[Pair]] = defaultdict(list)
        for pair in matches:
            first, second = (self._images[each][1] for each in pair)
            if first is second and not first.has_prior_focal_length:
                pairs[first.camera_id].append(pair)
        for own in pairs.values():
            pixels = [
                np.array(
                    [
                        self._keypoints(a)[matches[a, b].first],
                        self._keypoints(b)[matches[a, b].second],
                    ]
                )
                for a, b in own[:: -(-len(own) // MOST_PAIRS)]
            ]
            if not is_distorted(pixels, own[0][0].size):
                camera = self._images[own[0][0]][1]
                camera.model, camera.params = "SIMPLE_PINHOLE", camera.params[:3].copy()
                self._database.update_camera(camera)
                _log.warning(
                    "the matches of the %dx%d images show no lens distortion, so COLMAP gets a "
                    "pinhole camera; --radial leaves it a coefficient to refine",
                    *own[0][0].size,
                )

    def _ids(self, pair: Pair) -> list[int]:
        return [self._images[each][0] for each in pair]

    def _geometry(self, pair: Pair, rows: NDArray[np.uint32]) -> Any:
        first, second = ((self._images[each][1], self._keypoints(each)) for each in pair)
        self._options.ransac.max_error = max(map(self._error_px, pair))
        return self._colmap.estimate_two_view_geometry(*first, *second, rows, self._options)

    def _error_px(self, image: Image) -> float:
        return (
            self._max_error_px or _MAX_ERROR_PX * max(*image.size, _UP_TO_SIDE_PX) / _UP_TO_SIDE_PX
        )

    def _points(self, image: Image) -> tuple[NDArray[np.float64], float]:
        camera, pixels = self._images[image][1], self._keypoints(image).astype(np.float64)
        limit = _THIRD_VIEW * self._error_px(image) / camera.mean_focal_length()
        return camera.cam_from_img(pixels), limit

    def _add_rig(self, known: Camera | tuple[int, int]) -> tuple[int, Any]:
        """COLMAP puts each camera in a rig, and each image in a frame."""
        if isinstance(known, Camera):
            camera = colmap_camera(known)
        else:
            guess = _FOCAL_LENGTH_GUESS * max(known)
            camera = self._colmap.Camera.create_from_model_name(0, "SIMPLE_RADIAL", guess, *known)
        camera.camera_id = self._database.write_camera(camera)
        rig = self._colmap.Rig()
        rig.add_ref_sensor(camera.sensor_id)
        return self._database.write_rig(rig), camera

    def _add_image(self, image: Image, rig_id: int, camera: Any) -> None:
        row = self._colmap.Image(name=image.name, camera_id=camera.camera_id)
        row.image_id = self._database.write_image(row)
        frame = self._colmap.Frame(rig_id=rig_id)
        frame.add_data_id(row.data_id)
        self._database.write_frame(frame)
        self._database.write_keypoints(row.image_id, self._keypoints(image))
        self._images[image] = row.image_id, camera

    def _keypoints(self, image: Image) -> NDArray[np.float32]:
        return self._features.features(image).keypoints + np.float32(HALF_PIXEL)


def colmap_camera(camera: Camera) -> Any:
    """The `pycolmap.Camera` that projects as `camera` does, in COLMAP's pixels."""
    (fx, skew, cx), (_, fy, cy) = camera.matrix[:2]
    coefficients = np.pad(camera.distortion, (0, 8))
    models = _MODELS.get(camera.model, ())
    if fx == fy and not camera.is_fisheye:
        models = *_ONE_FOCAL_LENGTH, *models
    for model, count in () if skew else models:
        if not coefficients[count:].any():
            focal = [fx] if (model, count) in _ONE_FOCAL_LENGTH else [fx, fy]
            return _pycolmap().Camera(
                model=model,
                width=camera.width,
                height=camera.height,
                params=[*focal, cx + HALF_PIXEL, cy + HALF_PIXEL, *coefficients[:count]],
                has_prior_focal_length=True,
            )
    lacking = "skew" if skew else "prism or tilt" if camera.model in _MODELS else "such model"
    raise CalibrationError(
        f"COLMAP cannot take this {camera.model} camera, as it has no {lacking}: calibrate with "
        "another model, or leave out --calibration"
    )


@contextlib.contextmanager
def open_colmap(
    path: Path, features: FeatureFile, cameras: Mapping[Image, Camera], max_error_px: float | None
) -> Iterator[ColmapWriter]:
    colmap = _pycolmap()
    # SQLite would replay an old database's log into the new one.
    if Path(f"{path}-wal").exists():
        raise OutputError(f"{path} is open in another program, or was left so: name another")
    with open_atomically(path) as partial:
        try:
            with colmap.Database.open(partial.name) as database:
                yield ColmapWriter(database, features, cameras, max_error_px)
        except RuntimeError as error:  # SQLite's, such as a full disk
            raise OutputError(f"cannot write {path}: {error}") from error


def _pycolmap() -> Any:
    try:
        import pycolmap
    except ImportError as error:
        raise OutputError(
            f"COLMAP's database needs pycolmap ({error}): pip install 'trt_frontend[colmap]'"
        ) from error
    return pycolmap
