"""Numbers that a camera or a rig is unlikely to have. Each doubt names its usual cause."""

from collections.abc import Iterator, Sequence

import numpy as np

from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.poses import Pose, invert
from trt_frontend.geometry.rig import Rig

# Shares of the image's size.
_FARTHEST_CENTRE, _NEAR_CENTRE = 0.15, 0.04
_SHORTEST_FOCAL, _LONGEST_FOCAL = 1 / 16, 50
_MOST_STRETCH = 1.15
_MOST_WITHOUT_RAYS = 0.25
_SHORTEST_BASELINE_M, _LONGEST_BASELINE_M, _FARTHEST_MOUNT_M = 0.004, 2.5, 15.0
# Cars have about half a metre, and only a few lorries and masts have more than this.
_WIDE_BASELINE_M = 1.0
_SAME_WAY = 0.9  # the cosine between two optical axes
_UNITS = "lengths must be in metres, not millimetres, centimetres or a chessboard's squares"


def rig_doubts(rig: Rig, names: Sequence[str] = (), *, only_grave: bool = False) -> Iterator[str]:
    """`names` are what to call the cameras. `only_grave` leaves out what a few real rigs have."""
    first_from_body = invert(rig.body_from_cameras[0])
    for number, (name, camera) in enumerate(zip(names or rig.names, rig.cameras, strict=False)):
        if not camera:
            continue
        doubts = list(camera_doubts(camera))
        if number:
            pose = first_from_body @ rig.body_from_cameras[number]
            doubts += _place_doubts(pose, number, only_grave)
        yield from (f"{name}: {doubt}" for doubt in doubts)
    if rig.imu:
        distance_m = np.linalg.norm((first_from_body @ rig.imu.body_from_imu)[:3, 3])
        if distance_m > _FARTHEST_MOUNT_M:
            yield f"the IMU is {distance_m:.4g} m from the first camera; {_UNITS}"


def camera_doubts(camera: Camera) -> Iterator[str]:
    size = np.array([camera.width, camera.height])
    focals, centre = camera.pinhole_matrix.diagonal()[:2], camera.matrix[:2, 2]
    image, lengths = "{}x{}".format(*size), "{:.4g} and {:.4g} px".format(*focals)
    if focals.min() < _SHORTEST_FOCAL * size.max():
        yield (
            f"the focal lengths, {lengths}, are too short for a {image} image; give them in "
            "pixels, not in millimetres or as shares of the image"
        )
    elif focals.max() > _LONGEST_FOCAL * size.max():
        yield f"the focal lengths, {lengths}, are too long for a {image} image; give them in pixels"
    elif focals.max() > _MOST_STRETCH * focals.min():
        yield (
            f"the focal lengths, {lengths}, differ more than square pixels allow; check them, "
            "unless the images are stretched"
        )
    elif not camera.is_fisheye and (share := _share_without_rays(camera)) > _MOST_WITHOUT_RAYS:
        yield (
            f"the distortion folds back, so that {share:.0%} of the image has no rays; check the "
            "coefficients' order, and whether they are a fisheye's (equidistant)"
        )
    off, swapped = (np.abs(each / size - 0.5).max() for each in (centre, centre[::-1]))
    point = "the principal point, ({:.4g}, {:.4g}),".format(*centre)
    if swapped < _NEAR_CENTRE < off / 2:
        yield f"{point} suits a {image} image only if cx and cy, or width and height, are swapped"
    elif off > _FARTHEST_CENTRE:
        yield (
            f"{point} is {'outside' if off > 0.5 else 'far from the centre of'} the {image} image; "
            "unless the images are cropped, the calibration was made at another size or resolution"
        )


def sign_doubts(right: Camera) -> Iterator[str]:
    """For a right camera that its P places."""
    if (tx := right.projection[0, 3]) > 0:
        yield (
            f"the right camera's P[0, 3] (Tx) is {tx:.4g}, which puts it on the left; it must be "
            "-fx times the baseline, so correct its sign, unless the cameras are swapped"
        )


def _share_without_rays(camera: Camera) -> float:
    if camera.is_ideal:
        return 0.0
    steps = (np.indices((12, 12)).reshape(2, -1).T + 0.5) / 12
    return float(np.isnan(camera.bearings(steps * (camera.width, camera.height))[:, 0]).mean())


def _place_doubts(first_from_camera: Pose, number: int, only_grave: bool) -> Iterator[str]:
    distance_m = np.linalg.norm(first_from_camera[:3, 3])
    is_pair = number == 1 and first_from_camera[2, 2] > _SAME_WAY
    if distance_m > (_LONGEST_BASELINE_M if is_pair else _FARTHEST_MOUNT_M):
        yield f"the baseline is {distance_m:.4g} m, which suggests another unit; {_UNITS}"
    elif is_pair and distance_m > _WIDE_BASELINE_M and not only_grave:
        yield (
            f"the baseline is {distance_m:.4g} m; unless the cameras are that far apart, it is in "
            f"another unit, and every pose will be too: {_UNITS}"
        )
    elif is_pair and 1e-7 < distance_m < _SHORTEST_BASELINE_M:
        yield (
            f"the baseline is only {distance_m * 1000:.2g} mm, which suggests another unit; Tx "
            "(P[0, 3]), bf and focal_x_baseline hold fx times the baseline in metres"
        )
