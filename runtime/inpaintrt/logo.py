"""Public API for finding logos in a video."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from inpaintrt.arrays import Array, resize, to_rgb8
from inpaintrt.errors import InputError
from inpaintrt.io.masks import resize_hole
from inpaintrt.io.regions import get_region_window
from inpaintrt.pipelines.inputs import to_photo_pixels
from inpaintrt.pipelines.logo.search import find_logo_hole
from inpaintrt.pipelines.logo.statistics import measure_frames

_MAX_PIXELS = 1920 * 1088  # larger frames are searched at a lower resolution


def find_logo(frames: Iterable[Any], region: Sequence[float] | None = None) -> Array:
    """Return one mask for all frames: [H,W] uint8, 255 on the overlays that stay in place, and on their fringe.

    Args:
        frames: Host images of one size, in any layout that `Inpainter` takes. About 48 from across the video suffice.
            They are read once, and none is kept.
        region: (x0, y0, x1, y1), the pixels to search. Before a still camera, draw it closely around the logo.

    Raises:
        InputError: An argument is invalid, there is no logo, or without `region` it cannot be told from the scene.
    """
    images = (to_photo_pixels(frame, "each frame") for frame in frames)
    if (first := next(images, None)) is None:
        raise InputError("there is no frame in which to search for a logo")
    height, width = first.shape[:2]
    rows, columns = get_region_window(region, first.shape)
    factor = math.ceil(math.sqrt(width * height / _MAX_PIXELS))

    def reduce_frame(pixels: Array) -> Array:
        if pixels.shape[:2] != (height, width):
            size = "{1}x{0}".format(*pixels.shape)
            raise InputError(f"the frames change from {width}x{height} to {size}: search each part for its logo")
        return resize(to_rgb8(pixels), -(-width // factor), -(-height // factor))

    statistics = measure_frames(map(reduce_frame, itertools.chain([first], images)))
    top, left = rows.start // factor, columns.start // factor
    window = np.s_[top : -(-rows.stop // factor), left : -(-columns.stop // factor)]
    hole_mask = resize_hole(find_logo_hole(statistics, None if region is None else window), height, width)
    mask = np.zeros_like(hole_mask)
    mask[rows, columns] = hole_mask[rows, columns] * np.uint8(255)
    return mask
