"""The pose graph's measurements. A covariance is that of a twist in the second node's frame."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trt_frontend.geometry.poses import Pose, adjoint, extent, invert, log_rotation

Covariance = NDArray[np.float64]

ORIGIN = 0
"""The node that stands for the map's frame. An edge from it is a pose in the map."""

_CLOSURE_WAY = 0.5


@dataclass(eq=False)
class Revisit:
    """Closures that agree with each other. `support` also counts those that `latest` has lost."""

    latest: list["Edge"] = field(default_factory=list)
    support: int = 0
    is_accepted: bool = False


@dataclass(eq=False)
class Edge:
    """`pose` is that of the node `second` in `first`. Only a closure has a `revisit`.

    `way` is how far the odometry went along it; for a closure, since the robot started. A
    closure that `is_forceful` may move the graph any distance. Others fade when they do not fit.
    """

    first: int
    second: int
    pose: Pose
    covariance: Covariance
    way: float = 0.0
    stamp_ns: int = 0
    revisit: Revisit | None = None
    is_forceful: bool = False

    def other(self, node: int) -> int:
        return self.second if node == self.first else self.first

    def misfit(self, poses: NDArray[np.float64]) -> float:
        """Its squared error in sigmas, given every node's pose."""
        error = twist_of(invert(poses[self.first] @ self.pose) @ poses[self.second])
        return float(error @ np.linalg.solve(self.covariance, error))

    def pose_from(self, node: int) -> Pose:
        return self.pose if node == self.first else invert(self.pose)


class Level(NamedTuple):
    """`up` is the direction against gravity, in the node's frame."""

    node: int
    up: NDArray[np.float64]
    sigma_rad: float


class Route(NamedTuple):
    """A chain of edges, the pose that they add up to, and how far that leaned on odometry."""

    edges: list[Edge]
    pose: Pose
    way: float


def twist_of(pose: Pose) -> NDArray[np.float64]:
    return np.append(pose[:3, 3], log_rotation(pose))


def way_of(pose: Pose) -> float:
    """Odometry drifts about as much in a radian as in a metre."""
    return sum(extent(pose))


def spread(metres: float, radians: float) -> Covariance:
    return np.diag([metres**2] * 3 + [radians**2] * 3)


def carried(covariance: Covariance, step: Pose) -> Covariance:
    """The same error, in the frame that lies `step` further."""
    carry = adjoint(invert(step))
    return np.asarray(carry @ covariance @ carry.T)


def shortest_route(
    edges_at: Sequence[list[Edge]], start: int, end: int, without: Revisit | None = None
) -> Route | None:
    """Dijkstra's search, from `end`. The pose is that of `end` in `start`."""
    reached: dict[int, Edge | None] = {}
    queue: list[tuple[float, int, int, Edge | None]] = [(0.0, 0, end, None)]
    count = 0
    while start not in reached:
        if not queue:
            return None
        way, _, node, by = heapq.heappop(queue)
        if node in reached:
            continue
        reached[node] = by
        for edge in edges_at[node] if node != start else ():
            if (other := edge.other(node)) not in reached and not (
                without and edge.revisit is without
            ):
                count += 1
                step = _CLOSURE_WAY if edge.revisit else edge.way
                heapq.heappush(queue, (way + step, count, other, edge))
    edges, pose, node = [], np.eye(4), start
    while by := reached[node]:
        edges.append(by)
        pose, node = pose @ by.pose_from(node), by.other(node)
    return Route(edges, pose, way)
