"""A real tracker node in the test's process, whose estimates are a simulation's exact truth."""

import threading
import time
from types import SimpleNamespace

import numpy as np
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Imu, PointCloud2
from support.clouds import features_to_msg
from support.processes import wait_until

from trt_frontend.geometry.poses import invert
from trt_frontend.odometry.estimator import Estimate
from trt_frontend.odometry.inertial.state import InertialState
from trt_frontend.odometry.tracker import TrackedFrame
from trt_frontend.results import Features, Tracks
from trt_frontend.ros.messages.sensors import camera_to_msg, make_header

_FEATURES = Features(
    np.ones((1, 2), np.float32), np.ones(1, np.float32), np.ones((1, 32), np.uint8), "orb"
)
# Long along the camera's x, so that a covariance in the wrong axes shows.
SPREAD = np.diag([9e-4, 1e-4, 1e-6, 1e-6, 4e-6, 9e-6])


class Truth:
    """In the place of `Tracker.process` and `reset`. Clear `may_finish` to hold a frame up."""

    def __init__(self, simulation):
        self.simulation, self.calls, self.problems, self.resets = simulation, [], (), 0
        self.may_finish, self.is_lost, self._origin = threading.Event(), False, None
        self.may_finish.set()

    def reset(self):
        self._origin, self.resets = None, self.resets + 1

    def process(self, stamp_ns, views, *, rig, on_pose, **given):
        given["thread"] = threading.current_thread().name
        self.calls.append(SimpleNamespace(stamp_ns=stamp_ns, views=views, rig=rig, **given))
        assert self.may_finish.wait(60)
        tracks = [Tracks.new(_FEATURES, np.array([n]), np.ones(1, np.int32)) for n in range(8)]
        if self.is_lost:
            return TrackedFrame(tracks[0], None, "lost")
        if self._origin is None:
            self._origin = invert(self.simulation.pose(stamp_ns))
        pose = self._origin @ self.simulation.pose(stamp_ns)
        twist = self.simulation.twist(stamp_ns)
        estimate = Estimate(stamp_ns, pose, SPREAD * len(self.calls), twist, SPREAD.copy(), 99)
        on_pose(estimate)
        each = tuple(tracks[n] if view else None for n, view in enumerate(views))
        inertial = self._inertial(estimate, rig) if rig.imu else None
        return TrackedFrame(tracks[0], estimate, "tracking", each, inertial, self.problems)

    def _inertial(self, estimate, rig):
        imu, pose, twist = rig.imu, estimate.pose, estimate.velocity
        place = invert(rig.body_from_cameras[0]) @ imu.body_from_imu
        return InertialState(
            estimate.stamp_ns + round(imu.time_shift_s * 1e9),
            pose @ place,
            pose[:3, :3] @ (twist[:3] + np.cross(twist[3:], place[:3, 3])),
            *np.split(self.simulation.biases(estimate.stamp_ns), 2),
            self._origin[:3, :3] @ (0, 0, -9.81),
            imu.time_shift_s,
            np.eye(18) * 1e-6,
            imu,
        )


class Drivers:
    """Publishes a simulation's shots, as features and with no images."""

    def __init__(self, harness, simulation, prefixes, truth):
        self._truth, self.shots = truth, list(simulation)
        kinds = {f"{p}camera_info": CameraInfo for p in prefixes}
        kinds |= {f"{p}features": PointCloud2 for p in prefixes}
        kinds |= {"imu": Imu} if simulation.imu_name else {}
        kinds |= {"wheel_odom": Odometry} if simulation.wheels_name else {}
        self._prefixes = prefixes
        self.out = {name: harness.advertise(name, kind, 2000, 0) for name, kind in kinds.items()}
        wait_until(lambda: all(each.get_subscription_count() for each in self.out.values()))
        for prefix, view in zip(prefixes, self.shots[0].views, strict=True):
            if view:
                info = camera_to_msg(view.camera, make_header(0, view.frame_id))
                self.out[f"{prefix}camera_info"].publish(info)
        time.sleep(0.5)  # for the node to notice the publishers

    def views(self, shot):
        for prefix, view in zip(self._prefixes, shot.views, strict=True):
            if view:
                header = make_header(view.stamp_ns, view.frame_id)
                self.out[f"{prefix}features"].publish(features_to_msg(_FEATURES, header))

    def samples(self, shot):
        for sample in shot.imu:
            message = Imu(header=make_header(sample.stamp_ns, "imu_link"))
            turn, push = message.angular_velocity, message.linear_acceleration
            (turn.x, turn.y, turn.z), (push.x, push.y, push.z) = sample[1:]
            self.out["imu"].publish(message)
        for sample in shot.wheels:
            message = Odometry(header=make_header(sample.stamp_ns, ""), child_frame_id="base_link")
            twist = message.twist.twist
            twist.linear.x, twist.linear.y, twist.angular.z = sample[1:]
            self.out["wheel_odom"].publish(message)

    def step(self, *numbers):
        """Send these shots, the samples after the views, and wait until each has been taken."""
        for number in numbers:
            count = len(self._truth.calls)
            self.views(self.shots[number])
            self.samples(self.shots[number])
            wait_until(lambda count=count: len(self._truth.calls) > count, 60)
