"""Poses from descriptors alone: when tracks are lost, and when they may have slipped a pattern."""

from collections.abc import Sequence

import numpy as np

from trt_frontend.features.matching import Matcher, Regions
from trt_frontend.geometry.algebra import Array, step_between
from trt_frontend.geometry.poses import Pose
from trt_frontend.odometry.frame import RigFrame
from trt_frontend.odometry.locating.fit import locate, search_pose
from trt_frontend.odometry.measuring import Seen, measure
from trt_frontend.odometry.window.landmarks import Landmarks
from trt_frontend.odometry.window.noise import Noise
from trt_frontend.results import Matches
from trt_frontend.tracking.following import match_tracks
from trt_frontend.tracking.labels import rows_among
from trt_frontend.tracking.parameters import TrackerParameters
from trt_frontend.tracking.picture import Picture
from trt_frontend.tracking.table import TrackTable

_ELSEWHERE_PX, _FAR_PX = 8.0, 2.0**15
# A rival counts if this share of a camera's tracks agree with it. Copies split them among them.
_RIVAL_SHARE = 0.06


def relocate(
    matcher: Matcher,
    frame: RigFrame,
    sources: Sequence[TrackTable],
    landmarks: Landmarks,
    options: TrackerParameters,
) -> Pose | None:
    """Return a rough pose, from the first track in `sources` of each landmark with depth."""
    kinds = [picture.kind.comparable for _, picture, _ in frame.calibrated()]
    if not (sources := [each for each in sources if each.kind.comparable in kinds[:1]]):
        return None
    known = TrackTable.join(sources)
    rows = rows_among(landmarks.labels[landmarks.has_depth], known.labels)
    known = known.take(np.sort(rows[rows >= 0]))
    seen = Seen([None] * len(frame.rig), [None] * len(frame.rig))
    for index, picture, _ in frame.calibrated():
        seen.own[index] = _on_keypoints(
            picture, known, match_tracks(matcher, known, picture.view.features)
        )
    found = _pose_of(frame, seen, landmarks, options)
    return found[0] if found else None


def ambiguity(
    matcher: Matcher,
    frame: RigFrame,
    seen: Seen,
    pose: Pose,
    reach_px: float,
    landmarks: Landmarks,
    options: TrackerParameters,
) -> Array | None:
    """Return the step to a second pose from which the same landmarks are seen, if any."""
    reach_px = min(reach_px, _FAR_PX)
    rivals, count = Seen([None] * len(frame.rig), [None] * len(frame.rig)), 0
    for index, picture, _ in frame.calibrated():
        if not (tracks := seen.own[index]):
            continue
        # Look only to the right of each track, or only below it, which leaves out its own corner.
        features, found = picture.view.features, []
        for side in (1, 0), (0, 1):
            centres = tracks.pixels + np.multiply(side, (reach_px + _ELSEWHERE_PX) / 2)
            halves = np.where(side, (reach_px - _ELSEWHERE_PX) / 2, reach_px)
            regions = Regions.windows(centres, features.keypoints, *halves)
            found.append(match_tracks(matcher, tracks, features, regions, ratio=1.0))
        rivals.own[index] = _on_keypoints(picture, tracks, min(found, key=_badness))
        count = max(count, len(tracks))
    rival = _pose_of(frame, rivals, landmarks, options)
    return step_between(pose, rival[0]) if rival and rival[1] >= _RIVAL_SHARE * count else None


def _badness(matches: Matches) -> float:
    return float(np.median(matches.distances)) if len(matches) else np.inf


def _on_keypoints(picture: Picture, tracks: TrackTable, matches: Matches) -> TrackTable:
    labels = tracks.labels[matches.first]
    return TrackTable.new(picture, matches.second, labels, np.zeros((len(labels), 2), np.float32))


def _pose_of(
    frame: RigFrame, seen: Seen, landmarks: Landmarks, options: TrackerParameters
) -> tuple[Pose, int] | None:
    measurements = measure(frame, seen, options, are_keypoints=True)
    if len(measurements.labels) < options.min_inliers:
        return None
    noise = Noise(float(options.max_error_px), options.max_error_px / 3)
    if (start := search_pose(landmarks, frame, measurements, noise.limit_px)) is None:
        return None
    fit = locate(landmarks, frame, measurements, start, None, noise, search=False)
    return (fit.pose, fit.inliers) if fit.inliers >= options.min_inliers else None
