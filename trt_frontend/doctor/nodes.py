"""The real nodes over DDS, on the rendered sequence."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from trt_frontend.doctor.backends import MAX_ERROR_M, ROOM, judge_poses
from trt_frontend.doctor.findings import Finding, judged
from trt_frontend.recordings.recording import even_stamp_ns
from trt_frontend.ros.environment import stay_on_this_machine
from trt_frontend.tracking.poses import invert

_FRAME_AT = {even_stamp_ns(index): index for index in range(len(ROOM))}


def check_nodes(subject: str, nodes: dict[str, dict[str, Any]], count: int) -> Iterator[Finding]:
    """`nodes` are their parameters, by name."""
    stay_on_this_machine()
    from trt_frontend.ros.trial import try_nodes

    closes = "loop_closure" in nodes
    trial = try_nodes(nodes, islice(ROOM, count), expect_closures=closes)
    arrived = ", ".join(f"{number} {topic}" for topic, number in trial.counts.items())
    text = f"{' + '.join(nodes)}: {count} stereo frames gave {arrived}"
    yield judged(set(trial.counts.values()) == {count}, subject, text)
    # `odom` has z up, and the truth starts from the first camera.
    start = invert(next(iter(trial.poses.values()), np.eye(4)))
    poses = {_FRAME_AT[at]: start @ pose for at, pose in trial.poses.items()}
    yield judge_poses(subject, poses, count)
    if closes:
        errors = []
        for query_ns, match_ns, pose in trial.closures:
            query, match = (ROOM.pose(_FRAME_AT[at]) for at in (query_ns, match_ns))
            errors.append(np.linalg.norm((match @ pose - query)[:3, 3]))
        error = float(np.median(errors)) if errors else np.inf
        text = f"{len(errors)} loop closures, a median of {error * 1000:.1f} mm from the truth"
        yield judged(error <= MAX_ERROR_M, subject, text if errors else "the loop was not closed")
