"""ORB's parameters. The defaults are ORB-SLAM's."""

from dataclasses import dataclass

from trt_frontend.features.extractor import ExtractorParameters
from trt_frontend.parameters import setting

MAX_LEVELS = 16


@dataclass(frozen=True, kw_only=True)
class OrbParameters(ExtractorParameters):
    levels: int = setting(8, "Pyramid levels.", (1, MAX_LEVELS))
    scale_factor: float = setting(1.2, "Size ratio between pyramid levels.", (1.05, 2))
    fast_threshold: int = setting(20, "FAST threshold, in grey levels.", (1, 254), live=True)
    min_fast_threshold: int = setting(
        7, "FAST threshold for 32 px tiles with no corner at `fast_threshold`.", (1, 254), live=True
    )

    @property
    def lowest_threshold(self) -> int:
        return min(self.fast_threshold, self.min_fast_threshold)
