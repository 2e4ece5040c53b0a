"""The launches of the layers that stem.py has taken out of the graph."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trt_frontend.backend.cuda.driver import Stream, gpu
from trt_frontend.backend.cuda.kernels import Kernels
from trt_frontend.backend.cuda.memory import DeviceBuffer
from trt_frontend.features.superpoint.layout import Size

if TYPE_CHECKING:
    from trt_frontend.features.superpoint.stem import Stem

SOURCE = Path(__file__).with_name("stem.cu")
LATER_SOURCE = Path(__file__).with_name("convolve.cu")

_TEAM_THREADS, _TEAM_CHANNELS, _TEAMS_PER_SM = 128, 64, 2
_TILE = 8, 16
_SHARED_BYTES = {1: 46336, 2: 125440}
"""Of `Shared` in convolve.cu, by the number of teams."""


class CudaStem:
    """Create and use it with the context current."""

    def __init__(self, stem: "Stem", stream: Stream) -> None:
        self._first = Kernels(SOURCE, stream), DeviceBuffer.holding(stem.weights, stream)
        kernels = Kernels(LATER_SOURCE, stream) if stem.later else None
        self._later = [
            (kernels, layer, DeviceBuffer.holding(layer.weights, stream))
            for layer in stem.later
            if kernels
        ]

    def scratch(self, size: Size) -> list[DeviceBuffer]:
        """Allocate two maps, which the layers write in turn."""
        pixels, channels, largest = size[0] // 2 * (size[1] // 2), _TEAM_CHANNELS, 0
        for _, layer, _ in self._later:
            largest = max(largest, 2 * pixels * channels)
            pixels, channels = pixels // 4 if layer.pools else pixels, layer.outputs
        return [DeviceBuffer(largest), DeviceBuffer(largest)]

    def enqueue(
        self, image: DeviceBuffer, size: Size, scratch: list[DeviceBuffer], pooled: DeviceBuffer
    ) -> None:
        """Go from float16 grey levels over `STEM_WHITE` to the engine's packed input."""
        maps = [*(scratch[index % 2] for index in range(len(self._later))), pooled]
        (kernels, weights), all_teams = self._first, _TEAMS_PER_SM * gpu().sm_count
        arguments = image, np.array(size, np.int32), weights, maps[0]
        kernels.launch("stem", (all_teams,), (_TEAM_THREADS,), *arguments)
        sides = np.array(size, np.int32) // 2
        for index, (kernels, layer, weights) in enumerate(self._later):
            teams, rows = layer.inputs // _TEAM_CHANNELS, layer.outputs // _TEAM_CHANNELS
            tiles = int(np.prod(-(-sides // _TILE)))
            kernels.launch(
                f"convolve_{layer.inputs}{'_and_pool' * layer.pools}",
                (min(all_teams // (teams * rows), tiles), rows),
                (teams * _TEAM_THREADS,),
                *(maps[index], sides, weights, maps[index + 1]),
                shared_bytes=_SHARED_BYTES[teams],
            )
            sides = sides // 2 if layer.pools else sides
