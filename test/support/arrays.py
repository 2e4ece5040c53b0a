"""The same pixels, laid out in memory as other code hands them over."""

import numpy as np


def views_of(image):
    padded = np.pad(image, [(1, 2), (3, 2), (0, 0)][: image.ndim])
    views = [
        image.copy(),
        image.copy(order="F"),
        padded[1:-2, 3:-2],
        image[::-1, ::-1].copy()[::-1, ::-1],
        image[..., ::-1].copy()[..., ::-1],
        image.repeat(2, 0).repeat(3, 1)[::2, ::3],
    ]
    for view in views:
        view.flags.writeable = False
    return views


def restrided(image, random):
    views = views_of(image)
    return views[random.integers(len(views))]
