"""Separating the objects of a uint8 mask plane from its dark background. Results are [H,W] uint8, 0 or 1."""

import cv2
import numpy as np
from cv2 import MORPH_CLOSE, MORPH_DILATE, MORPH_ERODE, MORPH_GRADIENT, MORPH_OPEN

from inpaintrt.arrays import Array, expand_window, find_bounds

NOISE = 24  # levels that lossy compression may add to a flat area
_INVISIBLE = 8  # levels above the background that a viewer does not show
_RINGING_SIZE = 17  # pixels: ringing stays within a JPEG block of an edge
_MIN_RIPPLE_FRACTION, _MIN_RAMP_FRACTION = 0.02, 0.2  # of the pixels on the objects' outline


def binarize(plane: Array, threshold: int) -> Array:
    return cv2.threshold(plane, threshold, 1, cv2.THRESH_BINARY)[1]


def invert(mask: Array) -> Array:
    return cv2.threshold(mask, 0, 1, cv2.THRESH_BINARY_INV)[1]


def find_binary_foreground(plane: Array) -> Array | None:
    """The fast path of `find_foreground`, for a 0/1 or 0/255 plane. Return None for any other."""
    plane = np.ascontiguousarray(plane)
    signed = plane.view(np.int8)  # 255 becomes -1, so the extremes rule out every other level
    low, high = int(signed.min()), int(signed.max())
    return None if low < -1 or high > low + 1 or high > 1 else binarize(plane, 0) if low < 0 else plane


def find_foreground(plane: Array) -> Array:
    """Return every pixel of `plane` that is above its background, apart from compression noise."""
    if (binary := find_binary_foreground(plane)) is not None:
        return binary
    low, high = int(plane.min()), int(plane.max())
    if low == high or (low > NOISE and high - low <= NOISE):
        return np.ones_like(plane)
    if high - low <= _INVISIBLE:  # label ids, since no edge is strong enough to cause noise
        return binarize(plane, low)
    background = _find_background(plane, (low + high) // 2)
    foreground = binarize(plane, background)
    window = expand_window(find_bounds(foreground), _RINGING_SIZE, plane.shape)
    foreground[window] &= _find_signal(np.maximum(plane[window], background) - np.uint8(background))
    return foreground


def has_unclear_background(plane: Array, foreground: Array) -> bool:
    """Whether `plane` has several levels but no black, or is faint noise all over."""
    if plane.min() > NOISE:
        return bool(cv2.meanStdDev(plane, mask=_filter(foreground, MORPH_ERODE, 3))[1] > NOISE)
    return bool(1 < plane.max() <= NOISE and cv2.countNonZero(_filter(plane, MORPH_GRADIENT, 3)) > plane.size / 2)


def _find_background(plane: Array, max_level: int) -> int:
    """Return the lowest level that is common or fills a JPEG block. Ringing undershoots a background above 0."""
    counts = cv2.calcHist([plane], [0], None, [256], [0, 256]).ravel()[: max_level + 1]
    level = int(np.argmax(counts >= 0.1 * counts.max()))
    return level and min(level, int(_filter(plane, MORPH_DILATE, _RINGING_SIZE).min()))


def _find_signal(levels: Array) -> Array:
    """Return where non-zero `levels` are not noise. Faint levels are a soft edge's fringe, labels, or ringing."""
    contrast = int(levels.max())
    is_object = binarize(levels, min(NOISE, contrast // 2))
    if not (is_faint := (levels > 0) & (is_object == 0)).any():
        return is_object
    outline_count = cv2.countNonZero(_filter(is_object, MORPH_GRADIENT, 3))
    minima, maxima = (_filter(levels, operation, 3) for operation in (MORPH_ERODE, MORPH_DILATE))
    ramp = levels[(minima < levels) & (levels < maxima)]
    is_near = _filter(is_object, MORPH_DILATE, _RINGING_SIZE) > 0
    is_thin_peak = (levels == maxima) & (levels > _filter(levels, MORPH_OPEN, 5))
    ripple_count = int(np.count_nonzero(is_faint & is_near & is_thin_peak))
    label_count = int(np.count_nonzero(is_faint & (~is_near | (minima == maxima))))

    if len(ramp) > _MIN_RAMP_FRACTION * outline_count and np.any((ramp > _INVISIBLE) & (ramp < contrast - _INVISIBLE)):
        if ripple_count < _MIN_RIPPLE_FRACTION * max(outline_count, len(ramp)):  # anti-aliased or blurred
            return _filter(binarize(levels, _INVISIBLE), MORPH_DILATE, 2 * _RINGING_SIZE - 1)
    elif 3 * ripple_count < min(label_count, outline_count):
        return np.ones_like(levels)  # labels: unlike ringing, they are flat or far from any object
    return _threshold_lossy(levels, is_object)


def _threshold_lossy(levels: Array, is_object: Array) -> Array:
    """Keep what has half of the nearby contrast, is too wide to be ringing, or is well above the ringing."""
    is_bright = levels > _filter(levels, MORPH_DILATE, _RINGING_SIZE) // 2
    foreground = is_object & is_bright | _filter(is_object & ~is_bright, MORPH_OPEN, 3)
    ringing = int(levels.max(initial=0, where=_filter(foreground, MORPH_DILATE, 3) == 0))
    return is_object & (_filter(foreground, MORPH_CLOSE, 3) | binarize(levels, 2 * ringing))


def _filter(plane: Array, operation: int, size: int) -> Array:
    return cv2.morphologyEx(plane, operation, np.ones((size, size), np.uint8))
