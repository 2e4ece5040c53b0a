"""The pyramid's geometry, which the CPU and GPU extractors share."""

from dataclasses import dataclass

import numpy as np

from trt_frontend.features.orb.parameters import OrbParameters

BORDER = 19
TILE = 32
PATCH_SIZE = 31


@dataclass(frozen=True)
class Level:
    """One level. Corners lie in its `inner` part, `BORDER` pixels from each edge."""

    width: int
    height: int
    scale: np.float32
    quota: int

    @property
    def inner(self) -> tuple[int, int]:
        return self.width - 2 * BORDER, self.height - 2 * BORDER

    @property
    def keypoint_size(self) -> int:
        return int(np.float32(PATCH_SIZE) * self.scale)

    @property
    def grid(self) -> tuple[int, int]:
        """Columns and rows of the selection grid: near-square cells, at most `quota` of them."""
        width, height = self.inner
        cells = max(self.quota, 1)
        rows = min(max(round((cells * height / width) ** 0.5), 1), cells, height)
        return min(cells // rows, width), rows


def plan_levels(width: int, height: int, parameters: OrbParameters) -> list[Level]:
    """List the levels that are large enough to hold a corner. Scales accumulate in float32."""
    shrink = 1 / parameters.scale_factor
    share = parameters.max_keypoints * (1 - shrink) / (1 - shrink**parameters.levels)
    remaining, scale = parameters.max_keypoints, np.float32(1)
    levels = []
    for index in range(parameters.levels):
        size = np.rint(np.array([width, height], np.float32) * (np.float32(1) / scale))
        if size.min() <= 2 * BORDER:
            break
        is_last = index == parameters.levels - 1
        quota = remaining if is_last else min(round(share * shrink**index), remaining)
        levels.append(Level(int(size[0]), int(size[1]), scale, quota))
        remaining -= quota
        scale *= np.float32(parameters.scale_factor)
    return levels
