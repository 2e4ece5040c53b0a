import numpy as np
import pytest
from support.routes import LAP, closure, gap_m, moved, name, odometry, seen, truth

from trt_frontend.errors import MapError, ParameterError
from trt_frontend.geometry.optical import LINK_FROM_OPTICAL
from trt_frontend.geometry.poses import invert
from trt_frontend.mapping import solver
from trt_frontend.mapping.edges import spread
from trt_frontend.mapping.pose_graph import PoseGraph
from trt_frontend.places.relative_pose import UNKNOWN, RelativePose

DRIFT = moved(0.005, turn=(0, 0.001, 0.003))


def drive(poses, closures=lambda _: (), graph=None, breaks=()):
    graph = graph or PoseGraph()
    for number, pose in enumerate(poses):
        link = "gap" if number in breaks else "step"
        graph.add_odometry("robot", name(number).stamp_ns, pose, link)
        for match, relative in closures(number):
            graph.add_closure(name(number), name(match), relative)
        graph.optimise()
    return graph


def laps(number):
    return [(number % LAP, closure(number, number % LAP))] if number >= LAP else []


def path(graph, count):
    return [graph.pose_at("robot", name(number).stamp_ns) for number in range(count)]


def error_m(poses):
    return np.sqrt(np.mean([gap_m(pose, truth(n)) ** 2 for n, pose in enumerate(poses)]))


def test_without_closures_it_is_the_odometry_even_with_rounded_rotations_and_a_gap():
    poses = [np.round(pose, 4) for pose in odometry(LAP, DRIFT)]
    np.testing.assert_allclose(path(drive(poses, breaks=[20]), LAP), poses, atol=2e-4)


def test_closures_take_the_drift_out_and_a_tenth_of_false_ones_changes_little():
    poses, random = odometry(3 * LAP, DRIFT), np.random.default_rng(0)

    def spoilt(number):
        if number >= LAP and number % 10 == 0:  # the very first among them
            return [(int(random.integers(number - 10)), seen(np.eye(4)))]
        return laps(number)

    clean, robust = drive(poses, laps), drive(poses, spoilt)
    assert error_m(path(clean, 3 * LAP)) < error_m(poses) / 5
    assert error_m(path(robust, 3 * LAP)) < 1.2 * error_m(path(clean, 3 * LAP))
    assert (clean.accepted, clean.offered) == (2 * LAP, 2 * LAP)
    located = clean.locate("robot")
    np.testing.assert_allclose(located.map_from_odom @ poses[-1], located.pose, atol=1e-9)
    error = gap_m(located.pose, truth(3 * LAP - 1))
    assert error < 3 * np.sqrt(located.covariance[:3, :3].trace()) < 2


def test_the_result_does_not_depend_on_how_many_closures_come_at_once():
    poses, ends = odometry(LAP + 16, moved(0.02)), []
    for pause in 0, 13:
        graph = drive(poses, graph=PoseGraph(drift_m=0.05))
        for number in range(LAP, LAP + 16):
            graph.add_closure(name(number), name(number - LAP), closure(number, number - LAP))
            if number < LAP + 16 - pause:
                graph.optimise()
        graph.optimise()
        ends.append(graph.locate("robot").pose)
    assert gap_m(*ends) < 0.002


def test_closures_that_show_no_drift_leave_better_odometry_alone():
    random = np.random.default_rng(0)

    def noisy(number):
        return [(at, seen(n.matrix @ moved(*random.normal(0, 0.005, 3)))) for at, n in laps(number)]

    graph = drive(odometry(2 * LAP, np.eye(4)), noisy)
    graph.optimise(afresh=True)
    assert graph.accepted == LAP
    assert error_m(path(graph, 2 * LAP)) < 1e-9


def test_a_look_alike_that_the_odometry_rules_out_is_refused_however_long_it_lasts():
    graph = drive(
        odometry(LAP, np.eye(4)), lambda n: [(n - 30, seen(np.eye(4)))] if n >= 30 else []
    )
    assert (graph.accepted, graph.offered) == (0, 30)


def test_a_look_alike_that_was_believed_gives_way_to_a_longer_revisit():
    def closures(number):
        if LAP <= number < LAP + 4:
            return [(number - LAP + 5, seen(np.eye(4)))]
        return laps(number) if number >= LAP + 4 else []

    poses = odometry(2 * LAP, np.eye(4))
    fooled = drive(poses[: LAP + 4], closures, PoseGraph(drift_m=0.1))
    assert fooled.accepted == 4
    assert error_m(path(drive(poses, closures), 2 * LAP)) < 0.01


def test_a_robot_that_was_carried_while_mapping_is_put_right_by_its_next_revisit():
    poses = odometry(LAP + 10, np.eye(4))
    poses[40:] = [moved(5, 2, turn=(0, 0, 3)) @ pose for pose in poses[40:]]
    assert error_m(path(drive(poses, laps, breaks=[40]), LAP + 10)) < 0.001


def test_after_a_jump_of_the_odometry_the_map_pose_goes_on():
    graph = drive(odometry(10, np.eye(4)))
    graph.add_odometry("robot", name(10).stamp_ns, np.eye(4), "jump")
    assert gap_m(graph.locate("robot").pose, truth(9)) < 1e-6
    assert graph.locate("robot").covariance[0, 0] >= 1


def test_closures_are_between_cameras_and_may_fall_between_two_poses():
    mount, graph = moved(0.4, 0.1, 0.5) @ LINK_FROM_OPTICAL, PoseGraph()
    for number in range(0, 2 * LAP + 1, 2):
        graph.add_odometry("robot", name(number).stamp_ns, truth(number))
    for query in range(LAP + 5, LAP + 15, 2):
        relative = invert(truth(query - LAP - 2) @ mount) @ truth(query) @ mount
        graph.add_closure(name(query), name(query - LAP - 2), seen(relative), (mount, mount))
    graph.add_closure(name(LAP), name(0), UNKNOWN)
    graph.optimise()
    assert (graph.accepted, graph.offered) == (5, 5)
    assert error_m(path(graph, 2 * LAP)) < 0.02


def test_gravity_levels_the_map_at_once_and_keeps_it_level():
    tilted, graph, tilts = moved(turn=(0.3, 0, 0)), PoseGraph(drift_deg=0.5), []
    poses = [invert(tilted) @ pose for pose in odometry(4 * LAP, moved(turn=(0, 0, 0)))]
    poses = [moved(turn=(0, 0.001 * number, 0)) @ pose for number, pose in enumerate(poses)]
    for number, pose in enumerate(poses):
        graph.add_odometry("robot", name(number).stamp_ns, pose)
        graph.add_gravity("robot", name(number).stamp_ns, -9.81 * pose[:3, 2])
        graph.optimise()
        tilts.append(np.arccos(min(graph.locate("robot").pose[2, 2], 1)))
    assert tilts[0] < 1e-6
    assert max(tilts) < 0.035  # the odometry's reaches 0.38


def test_a_planar_graph_stays_on_the_floor():
    def bumpy(number):
        return [(match, seen(each.matrix @ moved(z=0.02))) for match, each in laps(number)]

    poses = np.array(path(drive(odometry(2 * LAP, DRIFT), bumpy, PoseGraph(planar=True)), 2 * LAP))
    assert np.abs(poses[:, 2] - [0, 0, 1, 0]).max() < 0.005
    assert error_m(poses) < 0.3 * error_m(odometry(2 * LAP, DRIFT))


def test_a_second_robot_joins_the_leaders_frame_at_its_first_confirmed_closure():
    graph, first, second = PoseGraph(leader="a"), odometry(20, np.eye(4)), odometry(20, DRIFT, 50)
    for number in range(20):
        graph.add_odometry("b", name(number).stamp_ns, second[number])
        graph.add_odometry("a", name(number).stamp_ns, first[number])
        if number >= 12:
            relative = closure(50 + number, number - 11)
            for _ in range(2):  # from two topics, which is no confirmation
                graph.add_closure(name(number, "b"), name(number - 11, "a"), relative)
        graph.optimise()
        assert bool(graph.locate("b")) == (number >= 14)
    assert gap_m(graph.locate("b").pose, truth(69)) < 0.05
    assert gap_m(graph.locate("a").pose, truth(19)) < 0.05


class Localising:
    def __init__(self):
        self.graph, self.number = PoseGraph(localize=True), 0

    def go(self, count, at=None, link="step"):
        """Return each frame's pose. `at` turns the odometry into the fixes."""
        found = []
        for _ in range(count):
            pose, frame = truth(self.number), name(self.number)
            self.graph.add_odometry("robot", frame.stamp_ns, pose, link)
            if at is not None:
                self.graph.add_fix(frame, seen(at @ pose))
            self.graph.optimise()
            located = self.graph.locate("robot")
            found.append(located and round(located.map_from_odom[0, 3], 2))
            self.number, link = self.number + 1, "step"
        return found


def test_it_localises_from_nothing_and_again_after_being_carried_off():
    robot = Localising()
    assert robot.go(2) + robot.go(4, moved(7)) + robot.go(2) == [None] * 4 + [7] * 4
    assert robot.go(2, link="gap") + robot.go(3, moved(-4)) == [None] * 4 + [-4]
    assert robot.go(4, moved(20)) + robot.go(3, moved(-4)) == [-4] * 7  # a brief look-alike
    assert robot.go(10, moved(9)) == [-4] * 5 + [None] * 3 + [9] * 2  # the odometry never noticed


def test_a_given_pose_holds_until_fixes_know_better():
    robot = Localising()
    robot.graph.set_pose("robot", moved(6.8), spread(0.5, 0.3))
    assert robot.go(2) + robot.go(3, moved(7)) == [6.8] * 4 + [7]
    robot.graph.set_pose("robot", moved(30) @ truth(5), spread(0.5, 0.3))
    assert robot.go(6, moved(7)) == [30] * 5 + [7]


def test_a_new_graph_takes_a_localised_robot_over_without_a_jump():
    robot = Localising()
    robot.go(5, moved(7))
    earlier, robot.graph = robot.graph, PoseGraph(localize=True)
    robot.graph.take_over("robot", earlier)
    assert robot.go(2) + robot.go(3, moved(7.1)) == [7] * 4 + [7.1]


def test_nonsense_is_refused_and_changes_nothing():
    graph = drive(odometry(5, DRIFT))
    before = graph.locate("robot").pose
    for call in (
        lambda: graph.add_odometry("robot", name(5).stamp_ns, np.eye(4) * np.nan),
        lambda: graph.add_odometry("robot", name(5).stamp_ns, np.eye(3)),
        lambda: graph.add_closure(name(4), name(0), seen(2 * np.eye(4))),
        lambda: graph.add_fix(name(4), RelativePose(np.eye(4), -np.eye(6))),
        lambda: graph.add_gravity("robot", name(4).stamp_ns, (0, 0, 0)),
        lambda: graph.set_pose("robot", np.eye(4), np.eye(6) * np.nan),
    ):
        with pytest.raises(ParameterError):
            call()
    np.testing.assert_array_equal(graph.locate("robot").pose, before)


def test_the_gtsam_that_would_crash_is_named_instead(monkeypatch):
    monkeypatch.setattr(solver.metadata, "version", lambda _: "4.2")
    monkeypatch.setattr(np, "__version__", "2.2.6")
    with pytest.raises(MapError, match=r"GTSAM 4\.2 crashes with NumPy 2\.2\.6.*gtsam>=4\.3a1"):
        solver.require_gtsam.__wrapped__()
