"""The pose graph and loop closure in one process, over real DDS."""

import time

import numpy as np
import pytest
from bond.msg import Status
from geometry_msgs.msg import PoseWithCovarianceStamped, Vector3Stamped
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger
from support import routes
from support.clouds import tracks_to_msg
from support.places import Street, name_of, standing_at
from support.processes import wait_until
from support.routes import gap_m, moved
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from trt_frontend.errors import ParameterError
from trt_frontend.geometry.optical import LINK_FROM_OPTICAL
from trt_frontend.geometry.poses import from_quaternion, invert
from trt_frontend.places.closer import Closure
from trt_frontend.places.map_file import read_map
from trt_frontend.ros.messages.loops import closure_to_msg
from trt_frontend.ros.messages.poses import odometry_to_msg, pose_from_msg
from trt_frontend.ros.messages.sensors import make_header, stamp_ns_of
from trt_frontend.ros.nodes.pose_graph.parameters import GraphNodeParameters, members_of
from trt_frontend.ros.transport.transforms import publish_static

MOUNT = moved(0.3, 0.1, 0.5) @ LINK_FROM_OPTICAL
STREET = Street(length_m=20)
NODES = "loop_closure", "pose_graph"


def base_at(x):
    return MOUNT @ standing_at(x) @ invert(MOUNT)


def odometry_of(stamp_ns, pose, variance=1e-4, frames=("odom", "base_link")):
    return odometry_to_msg(make_header(stamp_ns, frames[0]), frames[1], pose, np.eye(6) * variance)


def pose_in(message):
    return pose_from_msg(message.pose.pose)


class Driver:
    """Stands in for the tracker, down a street."""

    def __init__(self, harness):
        self.harness, self.number = harness, 0
        self.poses = harness.listen("map_pose", PoseWithCovarianceStamped)
        self._mount = publish_static(harness.node, [("base_link", "camera", MOUNT)])
        self._odom = harness.advertise("odom", Odometry)
        self._tracks = harness.advertise("tracks", PointCloud2)

    def drive(self, places, odometry, first_variance=1e-4):
        """Return the pose that the next frame gets, at the last place."""
        for row, (x, believed) in enumerate(zip(places, odometry, strict=True)):
            stamp_ns = self.send(believed, 1e-4 if row else first_variance)
            message = tracks_to_msg(STREET.tracks(x), make_header(stamp_ns, "camera"))
            self._tracks.publish(message)
        done = self.frames = getattr(self, "frames", 0) + len(places)
        self.harness.status("loop_closure", lambda status: int(status["frames_out"]) >= done)
        last, pose = np.zeros((4, 4)), self.pose_after(self.send(believed))
        while pose is not None and not np.allclose(pose, last, atol=1e-4):  # closures still come
            last, pose = pose, self.pose_after(self.send(believed))
        return pose

    def send(self, x, variance=1e-4):
        self.number += 1
        self._odom.publish(odometry_of(name_of(self.number).stamp_ns, base_at(x), variance))
        return name_of(self.number).stamp_ns

    def pose_after(self, stamp_ns):
        self.harness.status("pose_graph", lambda status: int(status["frames_out"]) >= self.number)
        is_placed = self.poses and stamp_ns_of(self.poses[-1].header) == stamp_ns
        return pose_in(self.poses[-1]) if is_placed else None


@pytest.mark.slow
def test_a_map_is_made_saved_and_localised_in(harness, tmp_path):
    file = tmp_path / "site.map"
    options = {"map_file": file, "topics": ["tracks"], "lossless": True, "check_odometry": False}
    mapping = harness.start(*NODES, drift_m=0.05, **options)
    transforms, paths = harness.listen("/tf", TFMessage), harness.listen("map_path", Path)
    graphs, clouds = harness.listen("map_graph", MarkerArray), harness.listen("map_landmarks")
    robot, places = Driver(harness), [*range(16), *range(14, -1, -1)]
    # It believes that it has come back 0.6 m short.
    odometry = [x + 0.04 * max(row - 15, 0) for row, x in enumerate(places)]
    pose = robot.drive(places, odometry)
    assert gap_m(pose, base_at(0)) < 0.05

    link = [each for message in transforms for each in message.transforms][-1]
    turn, shift = link.transform.rotation, link.transform.translation
    correction = from_quaternion((turn.x, turn.y, turn.z, turn.w), (shift.x, shift.y, shift.z))
    assert (link.header.frame_id, link.child_frame_id) == ("map", "odom")
    assert stamp_ns_of(link.header) == name_of(robot.number).stamp_ns + 200_000_000
    np.testing.assert_allclose(correction @ base_at(odometry[-1]), pose, atol=1e-6)
    wait_until(lambda: paths and gap_m(pose_from_msg(paths[-1].poses[-1].pose), pose) < 0.01)
    wait_until(lambda: graphs and all(each.points for each in graphs[-1].markers))
    wait_until(lambda: clouds and clouds[-1].width > 500 and clouds[-1].header.frame_id == "map")
    assert mapping.interrupt() in (0, 130)
    (trail,) = read_map(file).trails
    assert len(trail.poses) == len(trail.places)
    np.testing.assert_allclose(trail.poses[name_of(1).stamp_ns], MOUNT, atol=0.01)

    before, stored_x = file.read_bytes(), -trail.poses[name_of(3).stamp_ns][1, 3] + 0.1
    harness.start(*NODES, localize=True, **options)
    robot = Driver(harness)
    assert robot.pose_after(robot.send(0)) is None
    status = harness.status("pose_graph", lambda status: "not localised" in status["message"])
    assert status["localised"] == "false"
    found = robot.drive([1, 1.2, 1.5, 1.8, 2], [0, 0.2, 0.5, 0.8, 1])
    assert gap_m(found, base_at(stored_x)) < 0.05

    assert robot.pose_after(robot.send(1.01, 9999)) is None  # carried off
    given = PoseWithCovarianceStamped(pose=odometry_of(0, base_at(4), 0.25).pose)
    given.header.frame_id = "map"
    harness.advertise("initialpose", PoseWithCovarianceStamped).publish(given)
    time.sleep(0.3)
    assert gap_m(robot.pose_after(robot.send(1.01)), base_at(4)) < 1e-6
    assert not harness.call(Trigger, "save_map", Trigger.Request()).success
    assert file.read_bytes() == before


@pytest.mark.slow
def test_a_managed_ground_station_keeps_its_bond_and_merges_two_robots(harness):
    beats = harness.listen("bond", Status)
    harness.run("node", "pose_graph", robots=["a", "b"])
    assert harness.transition("configure", "pose_graph")
    assert not beats
    assert harness.transition("activate", "pose_graph")
    wait_until(lambda: len(beats) > 1)
    assert {(n.id, n.instance_id, n.active) for n in beats} == {
        ("pose_graph", beats[0].instance_id, True)
    }

    poses = {name: harness.listen(f"{name}/map_pose", PoseWithCovarianceStamped) for name in "ab"}
    odom = {name: harness.advertise(f"{name}/odom", Odometry) for name in "ab"}
    closures = harness.advertise("loop_closures", Odometry)
    gravity = harness.advertise("a/gravity", Vector3Stamped)
    tilt = moved(turn=(0.2, 0, 0))

    def step(number, variance=1e-4):
        stamp_ns = routes.name(number).stamp_ns
        for name, start in ("a", tilt), ("b", invert(routes.truth(3))):
            pose = start @ routes.truth(number + 3 * (name == "b"))
            odom[name].publish(odometry_of(stamp_ns, pose, variance, (f"{name}/odom", "camera")))

    down = Vector3Stamped(header=make_header(routes.name(0).stamp_ns, "a/odom"))
    down.vector.x, down.vector.y, down.vector.z = (-9.81 * tilt[:3, 2]).tolist()
    gravity.publish(down)
    closures.publish(odometry_of(10**9, np.eye(4)))  # no closure at all
    for number in range(4, 7):  # before the odometry that they need
        names = routes.name(number, "a"), routes.name(number - 4, "b")
        closures.publish(
            closure_to_msg(Closure(*names, 50, 0.5, routes.closure(number, number - 1)))
        )
    for number in range(7):
        step(number, 1e-4 if number else 9999)
    status = harness.status("pose_graph", lambda status: status["closures_used"] == "3")
    assert "ROBOT:CAMERA@STAMP" in status["message"]
    step(7)
    last_ns = routes.name(7).stamp_ns
    wait_until(lambda: all(n and stamp_ns_of(n[-1].header) == last_ns for n in poses.values()))
    assert len(poses["b"]) < len(poses["a"]) == 8
    np.testing.assert_allclose(pose_in(poses["a"][-1]), routes.truth(7), atol=1e-3)
    np.testing.assert_allclose(pose_in(poses["b"][-1]), routes.truth(10), atol=1e-3)

    assert harness.transition("deactivate", "pose_graph")
    wait_until(lambda: not beats[-1].active)
    assert harness.transition("cleanup", "pose_graph")
    assert harness.set_parameter("localize", True, "pose_graph").successful
    assert not harness.transition("configure", "pose_graph")
    assert "holds no poses" in harness.commands[-1].log


def test_robots_that_share_one_list_each_serve_themselves():
    options = GraphNodeParameters(robots=("/uav1", "/uav2"))
    assert members_of(options, "/uav2") == [("uav1", "/uav1/", False), ("uav2", "", True)]
    assert [each.serves for each in members_of(options, "/")] == [True, True]
    assert members_of(GraphNodeParameters(), "/") == [("robot", "", True)]
    for robots in ("/uav1", "uav1"), ("two words",):
        with pytest.raises(ParameterError, match="different namespaces"):
            members_of(GraphNodeParameters(robots=robots), "/")
