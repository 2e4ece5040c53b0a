"""The last few keyframes and their landmarks, adjusted together with the IMU.

The oldest pose is held while the others move. When it leaves, what it knew stays as a prior: its
IMU term, and the landmarks that it saw and the newest keyframe does not. Its views of the other
landmarks are dropped, so that nothing counts twice and landmarks stay independent of each other.
"""

import copy
import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from trt_frontend.geometry.algebra import Array, apply
from trt_frontend.geometry.poses import Pose
from trt_frontend.odometry.adjusting.motions import Eliminated, complete, eliminate
from trt_frontend.odometry.adjusting.task import Task, carry_out
from trt_frontend.odometry.adjusting.uncertainty import add_term, marginalise
from trt_frontend.odometry.frame import RigFrame, delayed, layout_of
from trt_frontend.odometry.inertial.preintegration import Preintegrated
from trt_frontend.odometry.inertial.preintegration import linearise as imu_term
from trt_frontend.odometry.measuring import Measurements, Seen
from trt_frontend.odometry.window.bundle import CALIBRATION, Bundle
from trt_frontend.odometry.window.calibration import Calibration
from trt_frontend.odometry.window.landmarks import Landmarks
from trt_frontend.odometry.window.noise import Noise
from trt_frontend.odometry.window.sightings import Sightings, with_keyframe
from trt_frontend.odometry.window.views import SLOTS, Views
from trt_frontend.tracking.labels import Index, Labels, index_of
from trt_frontend.tracking.table import TrackTable

_FROM_AFAR_PX = np.array([2.0, 0, 0, 0, 0])  # the least robust scale of each step
MOST_STEPS = len(_FROM_AFAR_PX)
_STEPS_FROM_NEAR = 3  # where the new landmarks start with their depths
_GRAVITY = 9.81
_GRAVITY_SIGMA = 0.02  # it varies this much over the Earth


@dataclass(eq=False)
class WindowFrame:
    """`inertia` is what the IMU measured since the keyframe before.

    It has had `count` tracks of its own, whose labels are in `index`, and `measured` measurements.
    """

    slot: int
    stamp_ns: int
    delays_s: Array
    has_depth: bool
    inertia: Preintegrated | None = None
    count: int = 0
    measured: int = 0
    measurements: Measurements = field(init=False)
    tracks: list[TrackTable | None] = field(init=False)
    index: Index = field(init=False)


class Window:
    """A keyframe keeps its slot in `poses`, `mounts` and `motions` for as long as it is here.

    The unknowns are the poses, the calibration, `shared` and the `motions`, as `inertial/` defines
    those two. They are in use while `camera_from_imu` is set. After `adjust`, `covariance` is that
    of the newest keyframe's motion and `shared`, and `scale_sigma` the relative error of distances.
    """

    _prior: Array
    _pull: Array

    def __init__(self, frame: RigFrame, before: "Window | None" = None) -> None:
        """The calibration's corrections start from those of the window `before`."""
        self.rig, self.keyframes = frame.rig, list[WindowFrame]()
        self.poses = np.tile(np.eye(4), (SLOTS, 1, 1))
        self.mounts = np.tile(frame.mounts, (SLOTS, 1, 1, 1))
        self._visual = 6 * SLOTS + CALIBRATION * len(frame.rig)
        self._columns = _columns_after(self._visual)
        self._calibration = Calibration(frame.rig, frame.delays_s)
        self.calibration_errors: Array = np.diag(self._calibration.sigmas)
        self.corrections = np.zeros((len(frame.rig), CALIBRATION))
        if before and before.rig.cameras == frame.rig.cameras:
            self.corrections[:] = before.corrections
        self._first_corrections = self.corrections.copy()
        self.landmarks = Landmarks.none(self.corrections)
        self.median_inverse_range = 0.0
        self.views, self._room = Views.with_room(0), np.empty(0)
        self._values = np.zeros(4 + 9 * SLOTS)
        self.covariance: Array = np.zeros((13, 13))
        self.scale_sigma = 0.0
        self.sightings: Sightings = {}
        self.rejected: list[Labels] = []
        """The landmarks whose tracks strayed, and which are not worth looking for again."""
        self.camera_from_imu: Pose | None = None
        self._drop_prior()

    @property
    def shared(self) -> Array:
        return self._values[:4]

    @property
    def motions(self) -> Array:
        return self._values[4:].reshape(SLOTS, 9)

    @property
    def newest(self) -> WindowFrame:
        return self.keyframes[-1]

    @property
    def inertial_keyframes(self) -> list[WindowFrame]:
        """Those that have a motion."""
        if self.camera_from_imu is None:
            return []
        return [each for each in self.keyframes if each.stamp_ns >= self._first_inertial_ns]

    @property
    def pose(self) -> Pose:
        return np.array(self.poses[self.newest.slot])

    def add(
        self,
        frame: RigFrame,
        pose: Pose,
        measurements: Measurements,
        tracks: list[TrackTable | None],
    ) -> WindowFrame:
        """Labels that are new here become landmarks. Call `adjust` before the next one."""
        if measurements.labels.min(initial=0) < 0:
            measurements = measurements.take(measurements.labels >= 0)
        keyframe, labels = self.add_pose(frame, pose), Seen(tracks, []).labels()
        keyframe.measurements, keyframe.tracks, keyframe.index = (
            measurements,
            tracks,
            index_of(labels),
        )
        keyframe.count, keyframe.measured = len(labels), len(measurements.labels)
        if len(self.rejected) > 1:
            strays = np.concatenate(self.rejected)
            self.rejected = [strays[self.landmarks.rows_of(strays) >= 0]]
        self.views = self.views.with_keyframe(keyframe.slot, measurements)
        self.landmarks = self.landmarks.with_new(measurements, pose @ frame.mounts)
        return keyframe

    def add_pose(self, frame: RigFrame, pose: Pose) -> WindowFrame:
        slot = min(set(range(SLOTS)) - {each.slot for each in self.keyframes})
        self.poses[slot], self.mounts[slot] = pose, frame.mounts
        self.keyframes.append(WindowFrame(slot, frame.stamp_ns, frame.delays_s, frame.has_depth))
        return self.newest

    def copy(self) -> "Window":
        """Return one to adjust, while frames are still found in this one."""
        other = copy.copy(self)
        other.keyframes, other.poses = list(self.keyframes), self.poses.copy()
        other.corrections, other._values = self.corrections.copy(), self._values.copy()
        return other

    def adjust(self, noise: Noise, rounds: int = 1) -> None:
        """Adjust, drop outliers, and make room for the next keyframe. Few lines hold the GIL."""
        old = self.landmarks
        parameters = old.parameters.copy()
        for left in reversed(range(rounds)):
            seen = old.rows_of(self.views.labels), *self.views[1:], self.corrections
            bundle = Bundle(self.poses, self.mounts, old.frames, parameters, *seen)
            task, eliminated = self.task(noise, is_near=rounds == 1, is_last=not left)
            outcome = carry_out(bundle, self.views.labels, task, self._room)
            self._room = outcome.room
            self.take(outcome.step, eliminated)
        kept, own = outcome.kept, (outcome.information, outcome.sensitivities, self.corrections)
        points = old.labels[kept], old.frames.take(kept, 0), parameters.take(kept, 0)
        self.landmarks = Landmarks(*points, *own).tamed()
        self.median_inverse_range = self.landmarks.median_inverse_range
        self.conclude(outcome.covariance, outcome.calibration, outcome.leaving)
        if task.oldest >= 0:
            self.views.drop(task.oldest)
        newest, slots = self.newest, sum(1 << each.slot for each in self.keyframes)
        self.sightings = with_keyframe(
            self.sightings, newest.tracks, newest.slot, self.landmarks.index, slots
        )

    def task(
        self, noise: Noise, is_near: bool = True, is_last: bool = True
    ) -> tuple[Task, Eliminated | None]:
        """The first of an adjustment's three parts, for whichever device carries it out."""
        oldest, newest = self.keyframes[0], self.newest
        moved = (self.corrections - self._first_corrections).ravel()
        corrected = self._calibration.corrected(
            moved if is_last and self._shows_calibration else None
        )
        scales = _FROM_AFAR_PX
        if is_near and newest.has_depth:  # a correction is a step too
            scales = np.zeros(_STEPS_FROM_NEAR - bool(len(corrected.free)))
        wanted, eliminated = self._columns[oldest.slot, :3], None
        others = self._other_terms(len(self.keyframes))
        if self.camera_from_imu is not None:
            wanted = np.concatenate([wanted, self._columns[newest.slot, 6:]])
            older = self._columns[[each.slot for each in self.inertial_keyframes[:-1]], 6:15]
            eliminated = eliminate(*others, older.ravel())
        task = Task(
            others,
            self._unknowns(oldest),
            np.maximum(scales, noise.scale_px),
            noise.sigma_px,
            noise.limit_px if is_last else math.inf,
            corrected,
            self._unknowns(newest),
            wanted,
            oldest.slot if is_last and len(self.keyframes) == SLOTS else -1,
            newest.slot,
        )
        return task, eliminated

    def take(self, step: Array, eliminated: Eliminated | None) -> None:
        """The poses and the corrections have taken theirs already."""
        if eliminated:
            complete(step, eliminated)
            self._values += step[self._visual :]
        self._pull = self._pull + apply(self._prior, step)

    def conclude(self, covariance: Array, calibration: Array, leaving: tuple[Array, Array]) -> None:
        """Take these fields of an `Outcome`, and make room for the next keyframe."""
        self._note_uncertainty(covariance, calibration)
        if len(self.keyframes) == SLOTS:
            self._drop_oldest(*leaving)

    def set_velocity(self, twist: Array) -> None:
        """Place the newest keyframe's late views, once it is known how the body was moving."""
        mounts = layout_of(self.rig).mounts
        self.mounts[self.newest.slot] = delayed(mounts, self.newest.delays_s, twist)

    def transform(self, new_from_old: Pose, scale: float = 1.0) -> None:
        """Scale the world about its origin, and then move it. Scaling ends the prior."""
        self.poses[:, :3, 3] *= scale
        self.poses[:] = new_from_old @ self.poses
        frames = new_from_old[:3, :3] @ (self.landmarks.frames * (1, 1, 1, scale))
        frames[..., 3] += new_from_old[:3, 3]
        factors, old = np.array([1, 1, scale]), self.landmarks
        information = old.information * np.outer(factors, factors)
        own = old.parameters / factors, information, old.sensitivities, old.corrections
        self.landmarks = Landmarks(old.labels, frames, *own)
        self.median_inverse_range = self.landmarks.median_inverse_range
        # Steps of poses are in their own frames, so only velocities and gravity turn. One large
        # product would wake OpenBLAS's threads, which then spin for a tenth of a second.
        turn, self._prior, self._pull = new_from_old[:3, :3], self._prior.copy(), self._pull.copy()
        for at in 0, *range(4, len(self._values), 9):
            self._values[at : at + 3] = turn @ self._values[at : at + 3]
            rows = slice(self._visual + at, self._visual + at + 3)
            if rows.start < len(self._pull):  # which it is with an IMU
                for each in self._prior, self._prior.T, self._pull:
                    each[rows] = turn @ each[rows]
        if scale != 1:
            self._drop_prior()

    def use_imu(self, camera_from_imu: Pose, keyframe: WindowFrame, information: Array) -> None:
        """`information` is that of the present values of this keyframe's motion and of `shared`."""
        self.camera_from_imu = camera_from_imu
        more = 0, self._visual + len(self._values) - len(self._pull)
        self._prior, self._pull = np.pad(self._prior, more), np.pad(self._pull, more)
        columns = self._columns[keyframe.slot, 6:]
        self._prior[np.ix_(columns, columns)] += information
        self._first_inertial_ns = keyframe.stamp_ns

    def drop_imu(self) -> None:
        """Forget all that the IMU said. The prior goes too, since it holds some of that."""
        if self.camera_from_imu is not None:
            self.camera_from_imu = None
            self._drop_prior()
        for keyframe in self.keyframes:
            keyframe.inertia = None

    @property
    def _shows_calibration(self) -> bool:
        """Until the velocity is known, a late view looks like an error of the calibration."""
        return len(self.keyframes) > 1 or not self.newest.delays_s.any()

    def _drop_prior(self) -> None:
        size = self._visual + (0 if self.camera_from_imu is None else len(self._values))
        self._prior, self._pull = np.zeros((size, size)), np.zeros(size)

    def _unknowns(self, held: WindowFrame) -> NDArray[np.intp]:
        """All but the calibration, one pose, and the older keyframes' motions."""
        poses = self._columns[[each.slot for each in self.keyframes if each is not held], :6]
        if self.camera_from_imu is None:
            return poses.ravel()
        return np.concatenate([poses.ravel(), self._columns[self.newest.slot, 6:]])

    def _other_terms(self, keyframes: int) -> tuple[Array, Array]:
        """The Hessian and gradient of the prior, and of the IMU between so many of the oldest."""
        hessian, gradient = self._prior.copy(), self._pull.copy()
        if self.camera_from_imu is None:
            return hessian, gradient
        for first, second in zip(self.keyframes, self.keyframes[1:keyframes], strict=False):
            if second.inertia:
                i, j = first.slot, second.slot
                states = self.poses[i], self.motions[i], self.poses[j], self.motions[j]
                term = imu_term(second.inertia, self.camera_from_imu, *states, self.shared)
                columns = np.concatenate([self._columns[i, :15], self._columns[j]])
                add_term(hessian, gradient, columns, *term)
        if keyframes == len(self.keyframes):
            length = np.array([math.hypot(*self.shared[:3])])
            error, slope = length - _GRAVITY, self.shared[None, :3] / length
            term = error / _GRAVITY_SIGMA, slope / _GRAVITY_SIGMA
            add_term(hessian, gradient, self._columns[0, 15:18], *term)
        return hessian, gradient

    def _note_uncertainty(self, covariance: Array, calibration: Array) -> None:
        oldest = self.poses[self.keyframes[0].slot]
        if self.camera_from_imu is not None:
            self.covariance = covariance[3:, 3:]
        way = (self.pose[:3, 3] - oldest[:3, 3]) @ oldest[:3, :3]
        # Over a short way, the noise of the poses themselves would pass for an error of scale.
        squared = way @ way + (0.1 / max(self.median_inverse_range, 1e-3)) ** 2
        self.scale_sigma = float(abs(way @ covariance[:3, :3] @ way) ** 0.5 / squared)
        if self._shows_calibration:
            self.calibration_errors = self._calibration.errors(calibration)

    def _drop_oldest(self, hessian: Array, gradient: Array) -> None:
        """Make a prior of it, and of these terms of the landmarks that leave with it."""
        self._prior, self._pull = self._other_terms(2)
        self._prior[: self._visual, : self._visual] += hessian
        self._pull[: self._visual] += gradient
        oldest = self.keyframes.pop(0)
        gone = self._columns[oldest.slot, :15]
        marginalise(self._prior, self._pull, gone[gone < len(self._pull)])


def _columns_after(visual: int) -> NDArray[np.intp]:
    """For each slot, the unknowns of its pose (6), of its motion (9), and the shared ones (4)."""
    poses, motions = (np.arange(size * SLOTS).reshape(SLOTS, size) for size in (6, 9))
    return np.hstack([poses, visual + 4 + motions, np.tile(visual + np.arange(4), (SLOTS, 1))])
