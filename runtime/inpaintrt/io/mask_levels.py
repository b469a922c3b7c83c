"""Separating the objects of a uint8 mask plane from its dark background. Results are [H,W] uint8, 0 or 1."""

import cv2
import numpy as np
from cv2 import MORPH_BLACKHAT, MORPH_CLOSE, MORPH_DILATE, MORPH_ERODE, MORPH_GRADIENT, MORPH_OPEN

from inpaintrt.arrays import Array, expand_window, find_bounds

NOISE, _INVISIBLE = 24, 8  # levels that lossy compression may add to a flat area, and that a viewer does not show
_RINGING_SIZE, _BLEED_SIZE = 17, 33  # pixels: artifacts stay within a JPEG block of an edge, which is 16 px for chroma
_MIN_RIPPLE_FRACTION, _MIN_RAMP_FRACTION = 0.02, 0.2  # of the pixels on the objects' outline


def binarize(plane: Array, threshold: int) -> Array:
    return cv2.threshold(plane, threshold, 1, cv2.THRESH_BINARY)[1]


def invert(mask: Array) -> Array:
    return cv2.threshold(mask, 0, 1, cv2.THRESH_BINARY_INV)[1]


def find_binary_foreground(plane: Array) -> Array | None:
    """The fast path of `find_foreground`, for a 0/1 or 0/255 plane. Return None for any other."""
    signed = (plane := np.ascontiguousarray(plane)).view(np.int8)  # 255 becomes -1: the extremes rule out other levels
    low, high = int(signed.min()), int(signed.max())
    return None if low < -1 or high > low + 1 or high > 1 else binarize(plane, 0) if low < 0 else plane


def find_foreground(plane: Array, chroma: Array | None = None) -> Array:
    """Return where `plane` is above its background, apart from compression noise. `chroma` is the range of R, G, B."""
    if (binary := find_binary_foreground(plane)) is not None:
        return binary
    low, high = int(plane.min()), int(plane.max())
    if low == high or (low > NOISE and high - low <= NOISE):
        return np.ones_like(plane)
    if high - low <= _INVISIBLE:  # label ids, since no edge is strong enough to cause noise
        return binarize(plane, low)
    # Ringing undershoots a background above 0, so take the lowest level that is common or fills a JPEG block.
    counts = _count_levels(plane)[: (low + high) // 2 + 1]
    background = int(np.argmax(counts >= 0.1 * counts.max()))
    background = background and min(background, int(_filter(plane, MORPH_DILATE, _RINGING_SIZE).min()))
    window = expand_window(find_bounds(foreground := binarize(plane, background)), _RINGING_SIZE, plane.shape)
    levels = np.maximum(plane[window], background) - np.uint8(background)
    foreground[window] &= _find_signal(levels, np.zeros_like(levels) if chroma is None else chroma[window])
    return foreground


def has_unclear_background(plane: Array, foreground: Array) -> bool:
    """Whether `plane` has several levels but no black, or is faint noise all over."""
    if plane.min() > NOISE:
        return bool(cv2.meanStdDev(plane, mask=_filter(foreground, MORPH_ERODE, 3))[1] > NOISE)
    return bool(1 < plane.max() <= NOISE and cv2.countNonZero(_filter(plane, MORPH_GRADIENT, 3)) > plane.size / 2)


def _find_signal(levels: Array, chroma: Array) -> Array:
    """Return where non-zero `levels` are not noise. Faint levels are a soft edge's fringe, labels, or ringing."""
    is_object = binarize(levels, min(NOISE, (contrast := int(levels.max())) // 2))
    if not (is_faint := (levels > 0) & (is_object == 0)).any():
        return is_object
    outline_count = cv2.countNonZero(_filter(is_object, MORPH_GRADIENT, 3))
    minima, maxima = (_filter(levels, operation, 3) for operation in (MORPH_ERODE, MORPH_DILATE))
    ramp, is_flat = levels[(minima < levels) & (levels < maxima)], minima == maxima
    is_near = _filter(is_object, MORPH_DILATE, _RINGING_SIZE) > 0
    is_thin_peak = (levels == maxima) & (levels > _filter(levels, MORPH_OPEN, 5))  # ringing, as are dips in a color
    is_thin_dip = (levels == minima) & (levels > 255 - NOISE) & (_filter(levels, MORPH_BLACKHAT, 5) > _INVISIBLE // 2)
    ripple_count = np.count_nonzero(is_faint & is_near & is_thin_peak | is_thin_dip & (chroma > 255 - 2 * NOISE))
    if len(ramp) > _MIN_RAMP_FRACTION * outline_count and np.any((ramp > contrast / 8) & (ramp < contrast * 7 / 8)):
        if ripple_count < _MIN_RIPPLE_FRACTION * max(outline_count, len(ramp)):  # anti-aliased or blurred
            return _filter(binarize(levels, _INVISIBLE), MORPH_DILATE, _BLEED_SIZE)
    else:  # labels, unless levels that are nowhere flat show noise: as ripples, or just below a single bright level
        is_thin = (_count_levels(levels) > 0) & ((flat_counts := _count_levels(levels, is_flat.view(np.uint8))) == 0)
        has_ripples = 3 * ripple_count >= min(int(np.count_nonzero(is_faint & (~is_near | is_flat))), outline_count)
        is_bimodal = contrast > 4 * NOISE and not flat_counts[_INVISIBLE : contrast - NOISE].any()
        if not ((has_ripples and is_thin[:NOISE].any()) or (is_bimodal and is_thin[:contrast][-NOISE:].any())):
            return np.ones_like(levels)
    is_bleed = (levels <= _filter(chroma, MORPH_DILATE, _BLEED_SIZE) // 4) & (cv2.subtract(levels, chroma) <= NOISE)
    return _threshold_lossy(levels, is_object & ~is_bleed)


def _threshold_lossy(levels: Array, is_object: Array) -> Array:
    """Keep what has half of the nearby contrast, is too wide to be ringing, or is well above the ringing."""
    is_bright = levels > _filter(levels, MORPH_DILATE, _RINGING_SIZE) // 2
    foreground = is_object & is_bright | _filter(is_object & ~is_bright, MORPH_OPEN, 3)
    ringing = int(levels.max(initial=0, where=_filter(foreground, MORPH_DILATE, 3) == 0))
    return is_object & (_filter(foreground, MORPH_CLOSE, 3) | binarize(levels, 2 * ringing))


def _count_levels(plane: Array, mask: Array | None = None) -> Array:
    return cv2.calcHist([plane], [0], mask, [256], [0, 256]).ravel()


def _filter(plane: Array, operation: int, size: int) -> Array:
    return cv2.morphologyEx(plane, operation, np.ones((size, size), np.uint8))
