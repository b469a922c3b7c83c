"""Filling the alpha channel, in which a removed object's shape would otherwise survive."""

from collections.abc import Callable

import cv2
import numpy as np

from inpaintrt.arrays import count_channels, expand_window
from inpaintrt.pipelines.canvas import Canvas

_CONTEXT = 8  # pixels around the hole's bounding box


def fill_alpha(canvas: Canvas, fill_plane: Callable[[Canvas], None]) -> None:
    """Fill the hole in the alpha channel of `canvas`, if it has one. `fill_plane` fills a grey canvas."""
    if count_channels(canvas.pixels) not in (2, 4):
        return
    alpha, window = canvas.pixels[..., -1], expand_window(canvas.bounds, _CONTEXT, canvas.hole.shape)
    known = (canvas.hole[window] == 0).view(np.uint8)
    low, high, *_ = cv2.minMaxLoc(np.ascontiguousarray(alpha[window]), known)
    if low == high:
        alpha[window] = low
    else:
        fill_plane(plane := Canvas(alpha, canvas.hole))
        alpha[window] = plane.pixels[window]
