"""The method that both devices follow.

Each pyramid level is brought to one local mean and contrast, so that exposure may differ between
frames and cameras. A patch is warped as it is expected to look, and first sought near its `likely`
place, on the finest levels only, where neither an occlusion nor a neighbour's motion can pull it
away. Unless that gives a sure match, it is also sought from its `rough` place through the whole
pyramid. The better match is then aligned back to the patch with an affine warp. That checks it,
and removes the shift that a change of scale or slant gives to an off-centre corner. This last step
uses the plain grey images, since evening out the contrast shifts a corner as it changes in scale.

A track is first sought by its anchor, at `likely`. If that is not alike, its patch in the last
image is sought, and from there the anchor again. With no `rough` place, that second try starts
where the median shift of the others puts it, and is also made for a match that is far from there.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.frames import Frame

MAX_CAMERAS = 8
LEVELS = 4
FINE_LEVELS = 2
WINDOW = 13
MEAN_WINDOW = 15
CONTRAST = 32
"""The mean deviation that a level is given, in grey levels."""
LEAST_CONTRAST = 3
"""Flatter places are mostly noise, and are amplified no further."""
MAX_STEPS = 12
SETTLED_PX = 0.03
MIN_EIGENVALUE = 0.1
"""The least mean squared gradient along a patch's weakest direction."""
WARP_STIFFNESS = 0.08
"""The cost of changing an entry of the expected warp by 1, as a share of the patch's energy."""
SURE_CORRELATION = 0.85
MIN_CORRELATION = 0.6
MAX_RETURN_PX = 1.5
LIKE_ANCHOR = 0.75
ANCHOR_RETURNS_PX = 2
FAR_FROM_OTHERS_PX = 3
SHIFT_SAMPLES = 1024
"""The most tracks that the median shift is taken from."""
BORDER_PX = 5
SCAN_LEVEL = 1
SCAN_WINDOW = 9
SCAN_KNOTS = 17
SCAN_STEPS = 2048
"""The most places that are tried along one curve. They are a pixel of that level apart."""
PEAK_STEPS = 2
"""A place further than this from the best one is a rival."""

Points = NDArray[np.float32]


SEARCH = np.dtype(
    [
        # The keys of pyramids: the patch's, the track's last one, and room for the target's.
        ("source", "i8"),
        ("last", "i8"),
        ("target", "i8"),
        ("point", "f4", (2,)),
        ("warp", "f4", (2, 2)),  # takes an offset in the target to one in the source
        ("last_warp", "f4", (2, 2)),
        ("last_point", "f4", (2,)),
        ("likely", "f4", (2,)),  # a guess that is NaN is not tried
        ("rough", "f4", (2,)),
        # The results.
        ("found", "f4", (2,)),  # NaN if it is lost
        ("found_warp", "f4", (2, 2)),
        ("correlation", "f4"),  # -1 if it is lost, or only its last patch was found
        # The covariance (xx, xy, yy), if what the fit left over were independent noise.
        ("spread", "f4", (3,)),
    ],
    align=True,
)
SCAN = np.dtype(
    [
        ("source", "i8"),
        ("target", "i8"),
        ("warp", "f4", (2, 2)),
        ("point", "f4", (2,)),
        ("curve", "f4", (SCAN_KNOTS, 2)),  # any of these may be NaN
        # The best place along it, its correlation, and that of the best rival, or -1.
        ("found", "f4", (2,)),
        ("correlation", "f4"),
        ("rival", "f4"),
    ],
    align=True,
)
Searches = NDArray[Any]


class Pyramid(Protocol):
    @property
    def key(self) -> int:
        """Names it, for as long as somebody holds it. It is never 0."""


class Flow(Protocol):
    """Use it inside `with`, which ends once no image is being read.

    Each call fills in the results of its records.
    """

    def __enter__(self) -> object: ...

    def __exit__(self, *exception: object) -> None: ...

    def pyramid(self, image: Frame) -> Pyramid:
        """Start to prepare an image to be searched, or to have patches taken from it."""

    def follow(self, searches: Searches, target: int) -> None:
        """Find the sources' patches near their guessed places."""

    def track(self, batches: Sequence[tuple[Searches, int]]) -> None:
        """Find each camera's tracks in its target, by their anchors or their last patches."""

    def scan(self, scans: NDArray[Any], target: int) -> None:
        """Try every place along each curve."""
