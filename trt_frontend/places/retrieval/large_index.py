"""The index of a large map: a few keyframes are sifted out in steps, each slower and surer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trt_frontend.places.matching.codes import codes_of
from trt_frontend.places.retrieval.cells import nearest_cells
from trt_frontend.places.retrieval.signatures import Signatures
from trt_frontend.places.retrieval.sketches import Sketch, leads, sketch_of
from trt_frontend.places.retrieval.threads import in_parts

Array = NDArray[Any]

# A query's codes go into several cells, since the same corner's may have fallen into another.
_QUERY_CELLS = 3
# For each candidate that is wanted, so many keyframes' signatures and sketches are compared.
_SIGNATURES, _SKETCHES = 100, 26
_FEWEST_WANTED = 5
_MOST_THREADS = 3  # more would only wait for the GIL


class LargeIndex:
    """Learns its cells from a `sample` of codes. Slots are as for `Signatures`."""

    def __init__(self, sample: NDArray[np.int64]) -> None:
        self._signatures = Signatures(sample)
        self._sketches: dict[int, Sketch] = {}

    def put(self, keyframes: Mapping[int, tuple[Array, Array]], room: int) -> None:
        """Take these slots' descriptors and pixels. There are `room` slots in all."""
        slots = list(keyframes)

        def put_all(part: slice) -> None:
            for slot in slots[part]:
                codes, pixels = codes_of(keyframes[slot][0]), keyframes[slot][1]
                cells = nearest_cells(codes, self._signatures.centres)
                self._signatures.put(slot, codes, cells)
                self._sketches[slot] = sketch_of(codes, cells, pixels)

        self._signatures.reserve(room)
        in_parts(len(slots), put_all, least=1, most=_MOST_THREADS)

    def remove(self, slots: list[int]) -> None:
        self._signatures.remove(slots)
        for slot in slots:
            del self._sketches[slot]

    def search(self, codes: Array, pixels: Array, wanted: int) -> tuple[Array, Array]:
        """Return slots, likeliest first, and how far each stands out, or 0."""
        cells = nearest_cells(codes, self._signatures.centres, _QUERY_CELLS)
        wanted = max(wanted, _FEWEST_WANTED)
        slots = self._signatures.likeliest(codes, cells, _SIGNATURES * wanted)
        best, votes = slots[: _SKETCHES * wanted], np.zeros(len(slots))
        if len(best) and len(codes):
            sketches = [self._sketches[slot] for slot in best.tolist()]
            found = leads(sketch_of(codes, cells, pixels), cells, sketches)
            order = np.argsort(-found, kind="stable")
            best[:], votes[: len(best)] = best[order], found[order].clip(0)
        return slots, votes
