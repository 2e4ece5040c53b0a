"""A recording's calibration, against itself and against the pictures."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from trt_frontend.doctor.findings import Finding
from trt_frontend.doctor.recording.survey import Survey
from trt_frontend.errors import CalibrationError
from trt_frontend.features.orb.extractor import OrbExtractor
from trt_frontend.geometry.camera import Camera
from trt_frontend.geometry.rig import Rig
from trt_frontend.geometry.stereo import StereoPair
from trt_frontend.imaging.depth.units import is_known, usual_unit_m
from trt_frontend.recordings import Recording, View
from trt_frontend.recordings.calibration.checks.matches import Agreement, agreement
from trt_frontend.recordings.calibration.checks.numbers import rig_doubts
from trt_frontend.recordings.calibration.checks.watch import comparable_pairs
from trt_frontend.tracking.observation import Observation

_LEAST_KNOWN_DEPTH = 0.1
_LEAST_DISPARITY_PX = 0.5


def cameras(rig: Rig, survey: Survey) -> Iterator[Finding]:
    for number, (name, camera) in enumerate(zip(rig.names, rig.cameras, strict=True)):
        views = list(filter(None, (row[number] for row in survey.samples)))
        if name in survey.errors:
            yield Finding("note" if views else "FAIL", f"{name} images", survey.errors[name])
        sizes = list(dict.fromkeys(view.size for view in views))
        listing = " and ".join(f"{width}x{height}" for width, height in sizes)
        if views:
            is_blank = not any(np.ptp(view.image) for view in views)
            kind = "blank" if is_blank else "colour" if views[0].image.ndim > 2 else "grey"
            yield Finding("FAIL" if is_blank else "ok", f"{name} images", f"{listing}, {kind}")
        if not camera:
            yield Finding("gap", f"{name} lens", "not calibrated", "give a file with --calibration")
        elif set(sizes) - {(camera.width, camera.height)}:
            text = f"calibrated for {camera.width}x{camera.height}, but the images are {listing}"
            yield Finding("FAIL", f"{name} lens", text, "give a calibration made at that size")
        else:
            yield Finding("ok", f"{name} lens", _describe(camera))
    grave = set(rig_doubts(rig, only_grave=True))
    for doubt in rig_doubts(rig):
        yield Finding("FAIL" if doubt in grave else "note", "calibration", doubt)


def pairs(rig: Rig, survey: Survey) -> Iterator[Finding]:
    if len(rig) == 2 and all(rig.cameras):
        try:
            rig.stereo_pair()
        except CalibrationError as error:
            yield Finding("FAIL", "baseline", str(error))
    with OrbExtractor(device="cpu") as extractor:

        def observe(view: View) -> Observation:
            return Observation(extractor.extract(view.image), None, view.image)

        for first, second, pair in comparable_pairs(rig):
            name = f"{rig.names[second]} from {rig.names[first]}"
            place = "x {:+.4f}, y {:+.4f}, z {:+.4f}".format(*pair.first_from_second[:3, 3])
            yield Finding("ok", "baseline", f"{pair.baseline_m:.4f} m, {name}: {place}")
            views = ((row[first], row[second]) for row in survey.samples)
            both = ((observe(a), observe(b)) for a, b in views if a and b)
            found = (agreement(pair, *each, rig.uncertainty) for each in both)
            yield _epipolar(name, pair, list(filter(None, found)))


def depth(recording: Recording, survey: Survey) -> Iterator[Finding]:
    if "depth" in survey.errors:
        yield Finding("note" if survey.depths else "FAIL", "depth", survey.errors["depth"])
    if not survey.depths:
        return
    known = np.concatenate([each[is_known(each)] * usual_unit_m(each) for each in survey.depths])
    share = len(known) / sum(each.size for each in survey.depths)
    text = f"{share:.0%} of the pixels are known"
    text += f", at a median of {np.median(known):.2f} m" if len(known) else ""
    yield Finding("ok" if share >= _LEAST_KNOWN_DEPTH else "FAIL", "depth", text)
    if recording.depth_units and (unit := recording.depth_units.assumption):
        text = f"nothing states it, so it is taken as {unit}, and the poses' scale rests on that"
        remedy = "if the scene is not at that median distance, give --depth-unit-m"
        yield Finding("note", "depth unit", text, remedy)


def scale(recording: Recording) -> Finding:
    """What odometry can take its scale from."""
    rig = recording.rig
    has = {
        "stereo": any(_overlap(rig, *each) for each in combinations(range(len(rig)), 2)),
        "depth": recording.has_depth,
        "the IMU": bool(recording.imu_name and rig.imu),
    }
    if rig.cameras[0] and (sources := [name for name, is_there in has.items() if is_there]):
        return Finding("ok", "odometry", f"takes its scale from {' and '.join(sources)}")
    text = "needs a calibrated camera, with a second one, depth or a placed IMU"
    return Finding("gap", "odometry", text)


def _overlap(rig: Rig, first: int, second: int) -> float:
    try:
        return rig.stereo_pair(first, second).overlap
    except CalibrationError:
        return 0.0


def _describe(camera: Camera) -> str:
    (fx, _, cx), (_, fy, cy), _ = camera.matrix
    left, right = camera.bearings([(0, cy), (camera.width - 1, cy)])
    across = np.degrees(np.arccos(np.clip([left[2], right[2]], -1, 1)).sum())
    model = "no distortion" if camera.is_ideal else camera.model
    text = f"{model}, fx {fx:.1f}, fy {fy:.1f}, centre ({cx:.1f}, {cy:.1f})"
    return text + f", {across:.0f}° across" * bool(np.isfinite(across))


def _epipolar(name: str, pair: StereoPair, found: list[Agreement]) -> Finding:
    if not found:
        text = f"{name}: too few points match to judge; do both show the same, textured scene?"
        return Finding("note", "epipolar", text)
    # One bad frame may be a blur. Cameras that are out of step are right while they stand still.
    if len(faults := [each.fault for each in found if each.fault]) >= min(2, len(found)):
        return Finding(
            "FAIL", "epipolar", f"{name}, in {len(faults)} of {len(found)} frames: {faults[0]}"
        )
    errors = np.concatenate([each.errors_px for each in found])
    disparity = np.median(np.concatenate([each.disparities_px for each in found]))
    text = (
        f"{name}: {len(errors)} matches lie a median of {np.median(errors):.2f} px from their lines"
    )
    if disparity < _LEAST_DISPARITY_PX:
        text += ", but have no disparity: the scene is far away, or both views are one camera's"
        return Finding("note", "epipolar", text)
    distance_m = pair.baseline_m * pair.focal_px / disparity
    text += f", and about {distance_m:.2g} m away if the baseline is right, which no image can show"
    return Finding("ok", "epipolar", text)
