"""A window's adjustment beside the next frames, which go on with the window as it was."""

from concurrent.futures import Executor

from trt_frontend.geometry.algebra import moved, step_between
from trt_frontend.geometry.poses import Pose
from trt_frontend.odometry.window.drift import Drift
from trt_frontend.odometry.window.noise import Noise
from trt_frontend.odometry.window.window import Window

_MOST_FRAMES = 3
# The frames beside it may add this share to those that the keyframe before has served.
_SHARE = 0.2


class Adjustment:
    """It is taken up at a fixed frame, however long it takes, so that a run repeats.

    That is at the start of the next one, unless the keyframe before has a drift, `earlier`. Then it
    is after that frame's flow, or up to `frames` later if that keyframe has `served` many. Those
    are fitted to its landmarks, and the newest keyframe's are only followed.
    """

    def __init__(
        self,
        window: Window,
        noise: Noise,
        thread: Executor | None,
        earlier: Drift | None = None,
        served: int = 0,
    ) -> None:
        """With no `thread`, the window has been adjusted already."""
        self._unadjusted, self.earlier = window, earlier
        self.frames = min(int(served * _SHARE), _MOST_FRAMES) if earlier else 0
        self._window = window.copy() if thread else window
        self._work = thread and thread.submit(self._window.adjust, noise)

    def result(self) -> Window:
        if self._work:
            self._work.result()
        self._window.rejected = self._unadjusted.rejected
        return self._window

    def corrected(self, pose: Pose) -> Pose:
        """After `result`, move a later frame's pose with the keyframe's."""
        return moved(self._window.pose, step_between(self._unadjusted.pose, pose))
