"""What the extractors return."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

INT8_DESCRIPTOR_SCALE = 127.0


@dataclass(frozen=True, eq=False)
class Features:
    """The key points of one image. The caller owns the arrays.

    `keypoints` are (x, y) in the input image's pixels, with (0, 0) the centre of the first pixel.
    Descriptors may be compared only with others of the same `descriptor_kind`. `angles` (degrees),
    `sizes` (pixels) and `octaves` are None for extractors that have none.
    """

    keypoints: NDArray[np.float32]
    scores: NDArray[np.float32]
    descriptors: NDArray[Any]
    descriptor_kind: str
    angles: NDArray[np.float32] | None = None
    sizes: NDArray[np.float32] | None = None
    octaves: NDArray[np.int32] | None = None

    def __len__(self) -> int:
        return len(self.keypoints)

    def float_descriptors(self) -> NDArray[np.float32]:
        """Return float32 descriptors, undoing int8's scale. Binary ones become their bits."""
        if self.descriptors.dtype == np.uint8:
            return np.unpackbits(self.descriptors, axis=1, bitorder="little").astype(np.float32)
        values = self.descriptors.astype(np.float32)
        if self.descriptors.dtype == np.int8:
            values /= INT8_DESCRIPTOR_SCALE
        return values
