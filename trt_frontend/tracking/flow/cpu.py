"""Optical flow on the CPU: the twin of flow.cu."""

import itertools
import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.cuda.frames import Frame
from trt_frontend.compiled import brief
from trt_frontend.geometry.algebra import middle
from trt_frontend.imaging.grey import to_grey
from trt_frontend.tracking.flow import method
from trt_frontend.tracking.flow.contrast import normalised
from trt_frontend.tracking.flow.method import LIKE_ANCHOR, SEARCH, Searches
from trt_frontend.tracking.flow.patches import follow, scan


@dataclass(frozen=True, eq=False)
class Pyramid:
    """The levels, and then the grey image as it was."""

    key: int
    levels: tuple[NDArray[np.uint8], ...]


class CpuFlow:
    def __init__(self) -> None:
        self._keys = itertools.count(1)
        self._pyramids = weakref.WeakValueDictionary[int, Pyramid]()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass

    def pyramid(self, image: Frame) -> Pyramid:
        levels: list[NDArray[Any]] = [to_grey(image.pixels)]
        while len(levels) < method.LEVELS:
            levels.append(cv2.pyrDown(levels[-1]))
        levels = [*map(normalised, levels), np.array(levels[0], order="C")]
        pyramid = Pyramid(next(self._keys), tuple(levels))
        self._pyramids[pyramid.key] = pyramid
        return pyramid

    def follow(self, searches: Searches, target: int) -> None:
        for key in set(searches["source"].tolist()):
            follow(self._pyramids[key].levels, self._pyramids[target].levels, key, searches)

    def track(self, batches: Sequence[tuple[Searches, int]]) -> None:
        for searches, target in batches:
            rough = searches["rough"].copy()
            searches["rough"] = np.nan
            self.follow(searches, target)
            searches["rough"] = rough
            rows, by_last = _second_tries(searches)
            self.follow(by_last, target)
            again = searches.take(rows)
            again["likely"], again["rough"] = by_last["found"], np.nan
            self.follow(again, target)
            _keep_better(searches, rows, by_last, again)

    def scan(self, scans: NDArray[Any], target: int) -> None:
        for key in set(scans["source"].tolist()):
            source, image = (self._pyramids[n].levels[method.SCAN_LEVEL] for n in (key, target))
            scan(source, image, key, scans)


@brief
def _second_tries(searches: Searches) -> tuple[NDArray[np.intp], Searches]:
    """Return the rows that are in doubt, and a search for the last patch of each."""
    shifts, count = np.empty((2, len(searches))), 0
    for row in range(0, len(searches), len(searches) // method.SHIFT_SAMPLES + 1):
        search = searches[row]
        for i in range(2):
            shifts[i, count] = search.found[i] - search.likely[i]
        count += search.correlation >= LIKE_ANCHOR
    shift = middle(shifts[0][:count]), middle(shifts[1][:count])
    rows, tries, count = np.empty(len(searches), np.intp), np.empty(len(searches), SEARCH), 0
    for row in range(len(searches)):
        tries[count], rows[count] = searches[row], row
        search, gap = tries[count], 0.0
        search.source = search.last
        for i in range(2):
            search.point[i] = search.last_point[i]
            search.warp[i, 0], search.warp[i, 1] = search.last_warp[i, 0], search.last_warp[i, 1]
            if math.isnan(search.rough[i]):
                search.rough[i] = search.likely[i] = search.likely[i] + shift[i]
                gap += (search.found[i] - search.likely[i]) ** 2
        count += search.correlation < LIKE_ANCHOR or gap > method.FAR_FROM_OTHERS_PX**2
    return rows[:count], tries[:count]


@brief
def _keep_better(
    searches: Searches, rows: NDArray[np.intp], by_last: Searches, again: Searches
) -> None:
    for n, row in enumerate(rows):
        dx, dy = again[n].found[0] - by_last[n].found[0], again[n].found[1] - by_last[n].found[1]
        returns = dx * dx + dy * dy < method.ANCHOR_RETURNS_PX**2
        is_like = returns and again[n].correlation >= LIKE_ANCHOR
        search, likeness = searches[row], again[n].correlation if is_like else -1
        if search.correlation < max(likeness, LIKE_ANCHOR):
            best, search.correlation = again[n] if is_like else by_last[n], likeness
            warp = best.found_warp if is_like else search.warp
            for i in range(2):
                search.found[i] = best.found[i]
                search.found_warp[i, 0], search.found_warp[i, 1] = warp[i, 0], warp[i, 1]
            for i in range(3):
                search.spread[i] = best.spread[i]
