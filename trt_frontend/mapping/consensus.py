"""Which closures to believe: those that agree with each other, and that the graph allows."""

import numpy as np

from trt_frontend.geometry.poses import Pose, extent, invert
from trt_frontend.mapping.edges import (
    Edge,
    Revisit,
    Route,
    carried,
    shortest_route,
    spread,
    twist_of,
)
from trt_frontend.mapping.graph import Graph

_OPEN_REVISITS, _WAITING, _COMPARED = 8, 60, 3
_CHI_SQUARED = 22.5  # six degrees of freedom, 99.9 %
# How far two closures of one revisit may differ, outright and for each metre between them.
_APART_M, _APART_RAD, _DRIFT, _DRIFT_RAD, _MOST_WAY = 0.01, 0.005, 0.04, 0.015, 3.0
# The same for a closure and the rest of the graph. These are limits, for odometry at its worst.
_SLACK_M, _SLACK_RAD, _WORST_DRIFT, _WORST_DRIFT_RAD, _SIGMAS = 0.15, 0.08, 0.2, 0.03, 4.0


class Consensus:
    """Sorts one robot's closures into revisits."""

    def __init__(self) -> None:
        self._open: list[Revisit] = []

    def add(self, graph: Graph, edge: Edge) -> Revisit | None:
        """None for a repetition, as when two topics bring one closure."""
        latest = (other for each in self._open for other in each.latest[-_COMPARED:])
        if any((n.stamp_ns, n.first) == (edge.stamp_ns, edge.first) for n in latest):
            return None
        fitting = [each for each in self._open if _fits(graph, each, edge)]
        revisit = max(fitting, key=lambda each: (each.is_accepted, each.support), default=Revisit())
        others = [each for each in self._open if each is not revisit]
        self._open = [*others[1 - _OPEN_REVISITS :], revisit]
        revisit.latest = [*revisit.latest[1 - _WAITING :], edge]
        revisit.support += 1
        edge.revisit = revisit
        return revisit


def judge(graph: Graph, edge: Edge) -> tuple[bool, Revisit | None]:
    """Whether a closure within one component can be right, and which weaker revisit cannot then."""
    route = shortest_route(graph.edges_at, edge.first, edge.second)
    if not route or _allows(route, edge):
        return True, None
    rivals = (each.revisit for each in route.edges if each.revisit)
    weakest = min(rivals, key=lambda each: each.support, default=None)
    if not (weakest and edge.revisit and edge.revisit.support > weakest.support):
        return False, None
    route = shortest_route(graph.edges_at, edge.first, edge.second, without=weakest)
    return (True, weakest) if not route or _allows(route, edge) else (False, None)


def _allows(route: Route, edge: Edge) -> bool:
    metres, radians = extent(invert(route.pose) @ edge.pose)
    sigma_m, sigma_rad = np.sqrt(edge.covariance.diagonal().reshape(2, 3).sum(axis=1))
    is_near = metres <= _SLACK_M + _SIGMAS * sigma_m + _WORST_DRIFT * route.way
    allowed_rad = _SLACK_RAD + _SIGMAS * sigma_rad + _WORST_DRIFT_RAD * route.way
    return bool(is_near and radians <= allowed_rad)


def _fits(graph: Graph, revisit: Revisit, edge: Edge) -> bool:
    votes = [_agree(graph, each, edge) for each in revisit.latest[-_COMPARED:]]
    return 2 * sum(votes) > len(votes)


def _agree(graph: Graph, earlier: Edge, later: Edge) -> bool:
    """Whether the loop that two closures make with the paths between their ends closes."""
    of, poses = graph.component_of, graph.poses
    if of[earlier.first] is not of[later.first] or of[earlier.second] is not of[later.second]:
        return False
    step: Pose = invert(poses[earlier.second]) @ poses[later.second]
    expected = poses[earlier.first] @ earlier.pose @ step
    error = twist_of(invert(expected) @ poses[later.first] @ later.pose)
    way = min(abs(later.way - earlier.way), _MOST_WAY)
    covariance = carried(earlier.covariance, step) + later.covariance
    covariance += spread(_APART_M + _DRIFT * way, _APART_RAD + _DRIFT_RAD * way)
    return bool(error @ np.linalg.solve(covariance, error) <= _CHI_SQUARED)
