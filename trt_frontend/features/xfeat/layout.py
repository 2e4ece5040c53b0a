"""How an image is fitted to XFeat's input, and its outputs told apart by their shapes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from trt_frontend.backend.models import InputSpec, Profile, Shape, Tensors, describe_shapes
from trt_frontend.errors import ModelError
from trt_frontend.features.xfeat.parameters import STRIDE, XFeatParameters
from trt_frontend.imaging.portable import Pixels

IMAGE = "image"
"""The input of the checkpoint's graph."""
CELL = 8
DIMENSIONS, LOGITS = 64, CELL * CELL + 1
HEAD_CHANNELS = DIMENSIONS, LOGITS, 1
_USUAL_SIZE = 736, 480
VARIANCE_FLOOR = 1e-5

Size = tuple[int, int]
"""Width and height."""


class Maps(NamedTuple):
    """The network's outputs, each as channels x rows x columns."""

    descriptors: NDArray[np.float32]
    logits: NDArray[np.float32]
    reliability: NDArray[np.float32]


@dataclass(frozen=True)
class InputLayout:
    """The network's image input. A side of `fixed` is 0 if it may vary."""

    name: str
    dtype: np.dtype[Any]
    batch: int
    channels: int
    channels_last: bool
    fixed: Size
    smallest: Size
    largest: Size
    min_side: int

    def shape(self, size: Size) -> Shape:
        width, height = size
        if self.channels_last:
            return self.batch, height, width, self.channels
        return self.batch, self.channels, height, width

    @property
    def sizes(self) -> tuple[Size, Size, Size]:
        """The smallest input, the usual one and the largest."""
        largest = self.largest[0] // STRIDE * STRIDE, self.largest[1] // STRIDE * STRIDE
        usual = min(_USUAL_SIZE[0], largest[0]), min(_USUAL_SIZE[1], largest[1])
        return self._holding(self.smallest), self._holding(usual), self._holding(largest)

    @property
    def profile(self) -> Profile:
        smallest, usual, largest = map(self.shape, self.sizes)
        return {self.name: (smallest, usual, largest)}

    def fit(self, width: int, height: int) -> tuple[Size, Size]:
        """Return the image's size inside the network's input, and that input's size.

        As the publisher does, each side is squeezed to a multiple of the stride. In an input of a
        fixed size the image sits at the top left, and its mirror image fills the rest.
        """
        limits = [fixed or most for fixed, most in zip(self.fixed, self.largest, strict=True)]
        wanted = max(1, self.min_side / max(width, height))
        scale = min(wanted, limits[0] / width, limits[1] / height)

        def fitted(side: int, fixed: int) -> int:
            side = max(round(side * scale), 1)
            if fixed:
                return fixed if fixed - side < STRIDE else side
            return max(side // STRIDE, 1) * STRIDE

        content = fitted(width, self.fixed[0]), fitted(height, self.fixed[1])
        return content, self._holding(content)

    def _holding(self, content: Size) -> Size:
        width, height = map(max, content, self.smallest)
        return self.fixed[0] or width, self.fixed[1] or height

    def tensors(self, grey: Pixels, standardise: bool = True) -> Tensors:
        """Give the image a mean of 0 and a variance of 1, or else leave it from 0 to 255."""
        content, size = self.fit(grey.shape[1], len(grey))
        values: Any = grey.astype(np.float32)
        if content != grey.shape[::-1]:
            method = interpolation((grey.shape[1], len(grey)), content)
            values = cv2.resize(values, content, interpolation=method)
            if grey.min() == grey.max():  # or the rounding would be amplified into a pattern
                values.fill(grey[0, 0])
        if standardise:
            mean, deviation = (each.item() for each in cv2.meanStdDev(values))
            values = (values - mean) / (deviation**2 + VARIANCE_FLOOR) ** 0.5
        if content != size:
            padding = (0, size[1] - content[1]), (0, size[0] - content[0])
            values = np.pad(values, padding, "symmetric")
        planes = values[None, :, :, None] if self.channels_last else values[None, None]
        full = np.broadcast_to(planes, self.shape(size))
        return {self.name: np.ascontiguousarray(full, self.dtype)}


def interpolation(image: Size, content: Size) -> int:
    """Linear, as the publisher's, for the squeeze to a multiple of the stride."""
    growth = np.subtract(content, image)
    if growth.min() <= -STRIDE:
        return cv2.INTER_AREA
    return cv2.INTER_CUBIC if growth.max() >= STRIDE else cv2.INTER_LINEAR


def recognise_input(
    model: str, inputs: list[InputSpec], parameters: XFeatParameters
) -> InputLayout:
    shape = inputs[0].shape if len(inputs) == 1 else ()
    is_image = len(shape) == 4 and (shape[1] in (1, 3, -1) or shape[3] in (1, 3))
    if not is_image:
        found = describe_shapes({spec.name: spec.shape for spec in inputs})
        raise ModelError(
            f"{model} takes {found or 'no input'}; XFeat takes one image, BxCxHxW or BxHxWxC with "
            "1 or 3 channels. Export the extractor alone, without a matcher."
        )
    spec = inputs[0]
    if spec.dtype not in (np.float32, np.float16, np.uint8):
        raise ModelError(f"the input of {model} is {spec.dtype}, not float32, float16 or uint8")
    channels_last = shape[1] not in (1, 3) and shape[3] in (1, 3)
    batch, channels, height, width = (shape[0], shape[3], *shape[1:3]) if channels_last else shape
    fixed = max(width, 0), max(height, 0)
    batch, channels = max(batch, 1), max(channels, 1)
    smallest, largest = (STRIDE, STRIDE), parameters.max_image_size
    if spec.limits:  # an engine's own
        across, down = (2, 1) if channels_last else (3, 2)
        least, _, most = spec.limits
        smallest = -(-least[across] // STRIDE) * STRIDE, -(-least[down] // STRIDE) * STRIDE
        largest = min(most[across], largest[0]), min(most[down], largest[1])
        batch, channels = least[0], least[3 if channels_last else 1]
    sizes = fixed, smallest, largest, parameters.min_image_side
    return InputLayout(spec.name, spec.dtype, batch, channels, channels_last, *sizes)


def find_heads(model: str, shapes: Mapping[str, Shape]) -> tuple[list[str], bool]:
    """Return the outputs' names in the order of `Maps`, and whether their channels come last.

    Names cannot be trusted: "heatmap" may mean either head.
    """
    maps = {name: shape for name, shape in shapes.items() if len(shape) == 4}
    for axis in 1, 3:
        by_channels = {shape[axis]: name for name, shape in maps.items()}
        sizes = {shape[1:axis] + shape[axis + 1 :] for shape in maps.values()}
        if len(maps) == 3 and by_channels.keys() == set(HEAD_CHANNELS) and len(sizes) == 1:
            return [by_channels[channels] for channels in HEAD_CHANNELS], axis == 3
    raise ModelError(
        f"{model} gives {describe_shapes(shapes)}, and XFeat's three heads are not in it: "
        f"{DIMENSIONS} descriptor channels, {LOGITS} logits and one reliability for each "
        f"{CELL}x{CELL} cell"
    )


def recognise_outputs(model: str, outputs: Tensors) -> Maps:
    """Return the first image's maps."""
    names, channels_last = find_heads(model, {key: np.shape(each) for key, each in outputs.items()})
    maps = (np.moveaxis(outputs[name][0], 2 if channels_last else 0, 0) for name in names)
    return Maps(*(each.astype(np.float32, copy=False) for each in maps))
