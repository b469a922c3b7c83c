"""Array types, and conversions between pixel layouts."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]
Window = tuple[slice, slice]  # rows and columns


def get_window_size(window: Window) -> tuple[int, int]:
    """Return the width and height of `window`."""
    return window[1].stop - window[1].start, window[0].stop - window[0].start


def expand_window(window: Window, margin: int, shape: tuple[int, ...]) -> Window:
    """Return `window` with `margin` pixels added on each side, clipped to an image of `shape`."""
    rows, columns = (
        slice(max(s.start - margin, 0), min(s.stop + margin, n)) for s, n in zip(window, shape, strict=False)
    )
    return rows, columns


def offset_window(part: Window, whole: Window) -> Window:
    """Return `part` in coordinates relative to the top left corner of `whole`."""
    rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, whole, strict=True))
    return rows, columns


def scale_window(window: Window, factor: int) -> Window:
    rows, columns = (slice(span.start * factor, span.stop * factor) for span in window)
    return rows, columns


def find_bounds(mask: Array) -> Window:
    """Return the bounding box of the non-zero pixels of the uint8 `mask`."""
    left, top, width, height = cv2.boundingRect(mask)
    return slice(top, top + height), slice(left, left + width)


def correlate(first: Array, second: Array, noise_variance: float = 4.0) -> float:
    """Return the correlation of two zero-mean signals in grey levels. `noise_variance` makes flat ones correlate."""
    pairs = (first, second), (first, first), (second, second)
    covariance, *variances = ((a * b).mean() + noise_variance for a, b in pairs)
    return float(covariance / np.sqrt(variances[0] * variances[1]))


def count_channels(pixels: Array) -> int:
    return 1 if pixels.ndim == 2 else int(pixels.shape[2])


def get_color_planes(pixels: Array) -> Array:
    """A [H,W,1] or [H,W,3] view of the pixels without their alpha."""
    return np.atleast_3d(pixels)[..., : 3 if count_channels(pixels) >= 3 else 1]


def to_8bit(pixels: Array) -> Array:
    return pixels if pixels.dtype == np.uint8 else ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)


def to_rgb8(pixels: Array) -> Array:
    """Grey or colour pixels of either depth, with or without alpha, as RGB uint8."""
    narrow = np.ascontiguousarray(to_8bit(get_color_planes(pixels)))
    return narrow if narrow.shape[2] == 3 else cv2.cvtColor(narrow, cv2.COLOR_GRAY2RGB)


def convert_like(rgb: Array, pixels: Array) -> Array:
    """RGB uint8 in the depth and channel count of `get_color_planes(pixels)`."""
    if count_channels(pixels) < 3:
        rgb = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
    return rgb if pixels.dtype == np.uint8 else rgb.astype(np.uint16) * 257


def resize(pixels: Array, width: int, height: int, upscale_interpolation: int = cv2.INTER_LINEAR) -> Array:
    """Resize `pixels`, with area averaging when downscaling and `upscale_interpolation` otherwise."""
    if pixels.shape[:2] == (height, width):
        return pixels
    is_downscale = width * height < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if is_downscale else upscale_interpolation)


def crop_center_square(pixels: Array, size: int) -> Array:
    """Return the largest centred square of `pixels`, resized to `size` pixels a side."""
    side = min(pixels.shape[:2])
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    return resize(np.ascontiguousarray(pixels[top : top + side, left : left + side]), size, size)


def downscale_known(blanked: Array, hole_mask: Array, width: int, height: int) -> tuple[Array, Array]:
    """Return the means of the known pixels, and 1 where most pixels are hole.

    `blanked` is RGB uint8 and zero in the hole, and `hole_mask` is 0 or 255.
    """
    known = 255 - resize(hole_mask, width, height)
    image = cv2.divide(resize(blanked, width, height), cv2.merge([known] * 3), scale=255)
    return image, (known < min(128, known.max())).view(np.uint8)
