"""The public pose graph."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trt_frontend.errors import ParameterError
from trt_frontend.geometry.poses import (
    Pose,
    extent,
    from_quaternion,
    invert,
    is_rigid,
    to_quaternion,
)
from trt_frontend.mapping.consensus import Consensus, judge
from trt_frontend.mapping.edges import (
    ORIGIN,
    Covariance,
    Edge,
    Level,
    Revisit,
    carried,
    spread,
    way_of,
)
from trt_frontend.mapping.graph import HELD, Graph, Guess
from trt_frontend.mapping.odometry_log import Anchor, OdometryLog, flattened, levelling
from trt_frontend.mapping.parameters import GraphParameters
from trt_frontend.mapping.solver import require_gtsam
from trt_frontend.odometry.keyframe import FrameName
from trt_frontend.places.relative_pose import RelativePose

Link = Literal["step", "gap", "jump"]
"""How a pose follows the last. After a "gap" the motion is unknown, and the odometry has guessed
it. After a "jump" the odometry has a new origin, and the robot is taken to have stood still."""

_IDENTITY = np.eye(4)
_UNSEEN = spread(1.0, 0.7)
# A closure's own covariance leaves out what stays the same from frame to frame: errors of the
# calibration, and of the keyframe's depths.
_CLOSURE_FLOOR = spread(0.005, 0.002)
_CLOSURES_PER_PAIR = 3
_GOOD_FIT = 6.0  # in squared sigmas
_FLAT = 1e-4
# Gravity's direction takes a while to tell from the accelerometer's bias, and its errors last.
_SETTLING_NS, _LEVEL_EVERY_NS, _PROVISIONAL_EVERY_NS = 20 * 10**9, 5 * 10**9, 10**9
_LEVEL_RAD, _LEVEL_MAP_RAD, _FREE_TILT_RAD = 0.01, 0.03, 0.1


class Located(NamedTuple):
    """The robot in the map at its latest odometry. `covariance` is of a twist in its own frame."""

    stamp_ns: int
    pose: Pose
    covariance: Covariance
    map_from_odom: Pose


@dataclass(eq=False)
class _Robot:
    """`start` is the odometry at the segment's first node, and `at_node` at its latest."""

    log: OdometryLog
    consensus: Consensus = field(default_factory=Consensus)
    node: int = ORIGIN
    start: Pose = field(default_factory=lambda: _IDENTITY)
    at_node: Pose = field(default_factory=lambda: _IDENTITY)
    way: float = 0.0
    covariance: Covariance = field(default_factory=lambda: HELD)
    hint: tuple[Pose, Covariance] | None = None
    accepted_ns: int = 0
    gravity_since_ns: int | None = None
    levelled_ns: int | None = None


class PoseGraph:
    """Joins the odometry and the closures of any number of robots. Use it from one thread.

    The map's frame is the odometry frame of `leader`, or else of the first robot that has a pose.
    That frame's z must point up, for gravity and `planar`. With `has_map` it is a stored map's
    instead, and a robot has no pose until `add_fix` or `set_pose` places it.

    Closures must be of a robot's latest `history` poses, or of its keyframes. Further keyword
    arguments are the fields of `GraphParameters`.
    """

    def __init__(
        self,
        *,
        has_map: bool = False,
        leader: str | None = None,
        history: int | None = None,
        **options: object,
    ) -> None:
        self.parameters = GraphParameters.create(options)
        require_gtsam()
        self.has_map = has_map or self.parameters.localize
        self.graph = Graph()
        self.keyframes: dict[tuple[str, str], dict[int, Anchor]] = {}
        self.offered = 0
        """Closures that were metric, and between known poses."""
        self._leader, self._history = leader, history
        self._robots: dict[str, _Robot] = {}
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._accepted: list[Revisit] = []
        self._is_level: bool | None = None

    @property
    def accepted(self) -> int:
        """How many of the closures offered are believed."""
        return sum(each.support for each in self._accepted if each.is_accepted)

    def add_odometry(self, robot: str, stamp_ns: int, pose: Pose, link: Link = "step") -> Anchor:
        """Take the pose of the robot's body in its odometry frame. `pose_of` takes the result."""
        pose = _checked(pose, "odometry")
        state = self._robot(robot)
        last = state.log.entries[-1] if state.log.entries else None
        if last and stamp_ns == last.stamp_ns:
            return last.anchor
        if last and stamp_ns < last.stamp_ns:
            self._end_run(robot, state)
        is_break = not last or link != "step" or stamp_ns < last.stamp_ns or bool(state.hint)
        if is_break:
            self._start_segment(robot, stamp_ns, pose, link)
        flat = flattened(pose, state.start) if self.parameters.planar else pose
        offset = invert(state.at_node) @ flat
        if way_of(offset) >= self.parameters.node_spacing_m:
            self._add_node(state, offset)
            state.at_node, offset = flat, _IDENTITY
        anchor = Anchor(state.node, offset, state.way + way_of(offset))
        state.log.add(stamp_ns, pose, anchor, is_break=is_break)
        return anchor

    def add_keyframe(self, name: FrameName, body_from_camera: Pose = _IDENTITY) -> bool:
        """Keep track of this frame's camera. False if there is no odometry for it."""
        if anchor := self._anchor(name, body_from_camera):
            self.keyframes.setdefault(name[:2], {})[name.stamp_ns] = anchor
        return bool(anchor)

    def add_closure(
        self,
        query: FrameName,
        match: FrameName,
        pose: RelativePose,
        mounts: tuple[Pose, Pose] = (_IDENTITY, _IDENTITY),
    ) -> None:
        """`mounts` are the two cameras' poses on their bodies. Only metric closures count."""
        if anchor := self._anchor(match, mounts[1]):
            self._offer(query, mounts[0], anchor, pose)

    def add_fix(
        self, query: FrameName, pose: RelativePose, body_from_camera: Pose = _IDENTITY
    ) -> None:
        """Take a camera's pose in the map, from a closure with a stored keyframe."""
        self._offer(query, body_from_camera, Anchor(ORIGIN, _IDENTITY), pose)

    def add_gravity(self, robot: str, stamp_ns: int, gravity: ArrayLike) -> None:
        """`gravity` points down, in the odometry's frame."""
        state, down = self._robot(robot), np.asarray(gravity, np.float64)
        if down.shape != (3,) or not 0 < (length := math.hypot(*down)) < math.inf:
            raise ParameterError("gravity must be three finite numbers, not all zero")
        if self.parameters.planar or not (entry := state.log.at(stamp_ns)):
            return
        state.gravity_since_ns = state.gravity_since_ns or stamp_ns
        is_settled = stamp_ns - state.gravity_since_ns >= _SETTLING_NS
        period_ns = _LEVEL_EVERY_NS if is_settled else _PROVISIONAL_EVERY_NS
        if state.levelled_ns is None or stamp_ns - state.levelled_ns >= period_ns:
            state.levelled_ns = stamp_ns
            up = (entry.anchor.offset @ invert(entry.pose))[:3, :3] @ (-down / length)
            self._level(robot, Level(entry.anchor.node, up, _LEVEL_RAD), is_settled)

    def set_pose(self, robot: str, pose: Pose, covariance: Covariance) -> None:
        """Say where in the stored map the body is at its next odometry, until fixes know better."""
        covariance = _checked_covariance(covariance)
        self._robot(robot).hint = _checked(pose, "the pose"), covariance + HELD

    def take_over(self, robot: str, earlier: "PoseGraph") -> None:
        """Go on from where another graph of the same stored map has this robot."""
        if located := earlier.locate(robot):
            self.set_pose(robot, located.pose, located.covariance)
            odometry = invert(located.map_from_odom) @ located.pose
            self.add_odometry(robot, located.stamp_ns, odometry)
            self._robot(robot).hint = earlier._robot(robot).hint

    def optimise(self, *, afresh: bool = False) -> None:
        """Let the closures so far take effect. `afresh` takes longer, and converges fully."""
        if self.graph.root in self.graph.solve(afresh=afresh):
            for state in self._robots.values():
                if (covariance := self.graph.covariance(state.node)) is not None:
                    state.covariance = covariance

    def locate(self, robot: str) -> Located | None:
        """None while the robot is not localised."""
        state = self._robots.get(robot)
        if not (state and state.log.entries):
            return None
        stamp_ns, odometry, anchor, _ = state.log.entries[-1]
        if anchor.node != state.node or (pose := self.pose_of(anchor)) is None:
            return None
        covariance = carried(state.covariance, anchor.offset) + self._drift(way_of(anchor.offset))
        return Located(stamp_ns, pose, covariance, pose @ invert(odometry))

    def pose_at(self, robot: str, stamp_ns: int) -> Pose | None:
        """The body in the map at an earlier time, by all that is known now."""
        entry = self._robot(robot).log.at(stamp_ns)
        return self.pose_of(entry.anchor) if entry else None

    def pose_of(self, anchor: Anchor) -> Pose | None:
        placement = self.graph.placement(self.graph.component_of[anchor.node])
        if placement is None:
            return None
        return np.asarray(placement @ self.graph.poses[anchor.node] @ anchor.offset)

    def poses_of(self, anchors: dict[int, Anchor]) -> dict[int, Pose]:
        """Those of one camera's `keyframes` that are in the map, by stamp."""
        poses = {stamp_ns: self.pose_of(anchor) for stamp_ns, anchor in anchors.items()}
        return {stamp_ns: pose for stamp_ns, pose in poses.items() if pose is not None}

    def lines(self, mount: Pose = _IDENTITY) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the ends of the odometry's edges and of the closures, each N x 2 x 3.

        They are at the place of `mount` on the body.
        """
        steps: list[NDArray[np.float64]] = [np.empty((0, 2, 3))]
        closures = steps.copy()
        for component in self.graph.components:
            if (placement := self.graph.placement(component)) is None:
                continue
            edges = [n for n in component.factors if isinstance(n, Edge) and n.first != ORIGIN]
            nodes = np.array([(each.first, each.second) for each in edges], np.intp).reshape(-1, 2)
            ends = self.graph.poses[nodes] @ mount[:, 3] @ placement[:3].T
            is_closure = np.array([bool(each.revisit) for each in edges], np.bool_)
            steps.append(ends[~is_closure])
            closures.append(ends[is_closure])
        return np.concatenate(steps), np.concatenate(closures)

    def _robot(self, name: str) -> _Robot:
        if name not in self._robots:
            self._robots[name] = _Robot(OdometryLog(self._history))
        return self._robots[name]

    def _anchor(self, name: FrameName, body_from_camera: Pose) -> Anchor | None:
        if known := self.keyframes.get(name[:2], {}).get(name.stamp_ns):
            return known
        state = self._robots.get(name.robot)
        if not (state and (entry := state.log.at(name.stamp_ns))):
            return None
        return entry.anchor._replace(offset=entry.anchor.offset @ body_from_camera)

    def _end_run(self, robot: str, state: _Robot) -> None:
        """Stamps will repeat, so they can no longer name this run's frames."""
        self.keyframes = {key: each for key, each in self.keyframes.items() if key[0] != robot}
        state.consensus, state.accepted_ns = Consensus(), 0
        state.gravity_since_ns = state.levelled_ns = None

    def _start_segment(self, robot: str, stamp_ns: int, pose: Pose, link: Link) -> None:
        state, graph, guess = self._robots[robot], self.graph, None
        last = state.log.entries[-1] if state.log.entries else None
        is_first = not (last or self.has_map or graph.root.nodes) and self._leader in (None, robot)
        if state.hint:
            guess, state.covariance = Guess(ORIGIN, state.hint[0]), state.hint[1]
        elif last and stamp_ns > last.stamp_ns and link == "jump":
            guess = Guess(last.anchor.node, last.anchor.offset)
        elif last and stamp_ns > last.stamp_ns:
            guess = Guess(last.anchor.node, last.anchor.offset @ invert(last.pose) @ pose)
        if guess and not state.hint:
            state.covariance = carried(state.covariance, guess.pose) + _UNSEEN
            guess = None if self.parameters.localize else guess  # it may have been carried off
        state.node = graph.start_component(pose, guess)
        state.start, state.at_node, state.hint = pose, pose, None
        if is_first:
            self._leader = robot
            graph.add_edge(Edge(ORIGIN, state.node, pose, HELD))

    def _add_node(self, state: _Robot, step: Pose) -> None:
        graph, way = self.graph, way_of(step)
        node = graph.add_node(graph.component_of[state.node], graph.poses[state.node] @ step)
        covariance = self._drift(way)
        if self.parameters.planar:
            up = state.start[2, :3]
            along, across = np.outer(up, up), np.eye(3) - np.outer(up, up)
            free = np.block([[across, np.zeros((3, 3))], [np.zeros((3, 3)), along]])
            covariance = free @ covariance @ free + spread(_FLAT, _FLAT)
            graph.add_level(Level(node, up, _FLAT), is_news=False)
        graph.add_edge(Edge(state.node, node, step, covariance, way))
        state.covariance = carried(state.covariance, step) + covariance
        state.node, state.way = node, state.way + way

    def _drift(self, way: float) -> Covariance:
        return way * spread(self.parameters.drift_m, math.radians(self.parameters.drift_deg))

    def _offer(self, query: FrameName, mount: Pose, match: Anchor, pose: RelativePose) -> None:
        matrix = _checked(pose.matrix, "a closure")
        given = _checked_covariance(pose.covariance)
        if pose.kind != "metric" or not (seen := self._anchor(query, mount)):
            return
        if seen.node == match.node:
            return
        axes, back = np.kron(np.eye(2), matrix[:3, :3]), invert(seen.offset)
        covariance = carried(axes.T @ given @ axes + _CLOSURE_FLOOR, back)
        measured = match.offset @ matrix @ back
        edge = Edge(match.node, seen.node, measured, covariance, seen.way, query.stamp_ns)
        state = self._robot(query.robot)
        if not (revisit := state.consensus.add(self.graph, edge)):
            return
        self.offered += 1
        if revisit.is_accepted:
            self._use(edge)
        elif revisit.support >= self.parameters.agreeing_closures:
            self._decide(state, revisit, edge)
        state.accepted_ns = query.stamp_ns if revisit.is_accepted else state.accepted_ns

    def _decide(self, state: _Robot, revisit: Revisit, edge: Edge) -> None:
        graph, of = self.graph, self.graph.component_of
        is_insistent = revisit.support >= 2 * self.parameters.agreeing_closures
        if of[edge.first] is not of[edge.second]:
            is_allowed, rival = is_insistent or not self._contradicts_hint(state, edge), None
        else:
            is_allowed, rival = judge(graph, edge)
        if self.parameters.localize and (rival or not is_allowed):
            is_alone = state.accepted_ns < revisit.latest[0].stamp_ns
            if is_insistent and is_alone and of[state.node] is graph.root:  # carried off, unnoticed
                state.node = graph.start_component(state.at_node, None)
            return
        if not is_allowed:
            return
        revisit.is_accepted = True
        self._accepted.append(revisit)
        for each in revisit.latest:
            each.is_forceful = True
        if rival:
            rival.is_accepted, rival.support, rival.latest = False, 0, []
            graph.replace(rival, edge)
            self._pairs.clear()
        for each in revisit.latest[: -1 if rival else None]:
            self._use(each)

    def _contradicts_hint(self, state: _Robot, edge: Edge) -> bool:
        guess = self.graph.component_of[edge.second].guess
        believed = self.pose_of(Anchor(edge.second, _IDENTITY))
        if not guess or (guess.node, edge.first) != (ORIGIN, ORIGIN) or believed is None:
            return False
        sigma_m = math.sqrt(state.covariance[:3, :3].trace())
        return extent(invert(believed) @ edge.pose)[0] > 1 + 3 * sigma_m

    def _use(self, edge: Edge) -> None:
        self._pairs[edge.first, edge.second] += 1
        if self._pairs[edge.first, edge.second] > _CLOSURES_PER_PAIR:
            return
        # Its weight rests on its misfit, and is final. That must not be the misfit of a graph which
        # has yet to take the closures before it, or the result would depend on their timing.
        if not edge.is_forceful and edge.misfit(self.graph.poses) > _GOOD_FIT:
            self.optimise()
        self.graph.add_edge(edge)

    def _level(self, robot: str, level: Level, is_settled: bool) -> None:
        """Until gravity has settled, it turns the map as a whole, and bends nothing."""
        graph = self.graph
        up = graph.poses[level.node, :3, :3] @ level.up
        if self._is_level is None and graph.component_of[level.node] is graph.root:
            start, *fixes = graph.edges_at[ORIGIN]
            if self.has_map or start.revisit or fixes:
                self._is_level = bool(up[2] > math.cos(_LEVEL_MAP_RAD)) if is_settled else None
            elif robot == self._leader or is_settled:
                graph.turn_root(levelling(up))
                if is_settled:
                    tilting = np.eye(3) - np.outer(start.pose[2, :3], start.pose[2, :3])
                    start.covariance = HELD.copy()
                    start.covariance[3:, 3:] += _FREE_TILT_RAD**2 * tilting
                    self._is_level = True
        if self._is_level and is_settled:
            graph.add_level(level)


def _checked_covariance(covariance: Covariance) -> Covariance:
    if covariance.shape == (6, 6) and (np.abs(covariance) < 1e12).all():
        symmetric = np.asarray((covariance + covariance.T) / 2)
        if np.linalg.eigvalsh(symmetric)[0] >= -1e-9:
            return symmetric
    raise ParameterError("a covariance must be 6x6 and finite, with no negative variance")


def _checked(pose: Pose, what: str) -> Pose:
    pose = np.asarray(pose, np.float64)
    if pose.shape != (4, 4) or not is_rigid(pose):
        raise ParameterError(f"{what} must be a finite 4x4 rotation and translation")
    # A rotation that is not quite one would change the length of every later step.
    return from_quaternion(to_quaternion(pose), pose[:3, 3])
