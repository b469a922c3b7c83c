"""Binarisation of one uint8 mask plane whose background is its dark level. Results are [H,W] uint8, 0 or 1."""

import cv2
import numpy as np

from inpaintrt.arrays import Array, expand_window, find_bounds

NOISE = 24  # grey levels that lossy compression may add to a flat area
_RINGING_RADIUS = 16  # pixels that JPEG's artefacts spread from an edge
_MIN_LABEL_COHERENCE = 4.5  # equal neighbours out of 8: a 4x4 region has 5.25, a ramp's contour 2
_MIN_LINE_COHERENCE = 1.5
_MAX_RAMP_STEP = 2
_MIN_PLATEAU_PIXELS = 20


def binarise(plane: Array, threshold: int) -> Array:
    """Select the pixels above `threshold`."""
    return cv2.threshold(plane, threshold, 1, cv2.THRESH_BINARY)[1]


def invert(selection: Array) -> Array:
    """Select the pixels that are zero."""
    return cv2.threshold(selection, 0, 1, cv2.THRESH_BINARY_INV)[1]


def select_binary(plane: Array) -> Array | None:
    """Return the selection of a contiguous 0/1 or 0/255 plane, or None for any other. This is the fast path."""
    signed = plane.view(np.int8)  # 255 becomes -1, so the extremes rule out every other level
    low, high = int(signed.min()), int(signed.max())
    if low >= 0 and high <= 1:
        return plane
    return binarise(plane, 0) if low == -1 and high <= 0 else None


def select_bright(plane: Array) -> tuple[Array, bool]:
    """Return all that is brighter than the background, and whether that is the only plausible reading."""
    if (selection := select_binary(plane)) is not None:
        return selection, True
    histogram = _compute_histogram(plane)
    levels = np.flatnonzero(histogram)
    low, high = int(levels[0]), int(levels[-1])
    if low == high or (low > NOISE and high - low <= NOISE):
        return np.ones_like(plane), True

    selection = binarise(plane, low)
    window = expand_window(find_bounds(selection), 2, plane.shape)
    if _is_label_map(plane[window], histogram):
        return selection, low <= NOISE or len(levels) == 2
    if high <= NOISE:  # scattered labels, or the noise of an empty mask
        return selection, False
    selection[window] = _binarise_soft(plane[window], histogram)
    return selection, True


def _is_label_map(plane: Array, histogram: Array) -> bool:
    """Whether the levels are distinct regions, rather than noise or the ramp of a soft edge."""
    levels = np.flatnonzero(histogram)
    if len(levels) <= 2 or (len(levels) <= 5 and np.diff(levels).min() > NOISE):
        return True
    steps = _compute_steps(plane)
    if len(levels) > NOISE and cv2.countNonZero(binarise(steps, _MAX_RAMP_STEP)) < 0.02 * cv2.countNonZero(steps):
        return False  # a ramp so gradual that each level is a band

    # Only pixels on an edge have unequal neighbours.
    columns, rows = np.asarray(cv2.findNonZero(steps), np.int32).reshape(-1, 2).T
    edge_levels, unequal_counts = plane[rows, columns], np.zeros(len(rows), np.uint8)
    padded = np.pad(plane, 1, mode="edge")
    for row_offset, column_offset in np.ndindex(3, 3):
        unequal_counts += padded[rows + row_offset, columns + column_offset] != edge_levels
    coherence = 8 - np.bincount(edge_levels, unequal_counts, 256)[levels] / histogram[levels]
    has_only_lines = len(levels) <= 8 and coherence[0] > _MIN_LABEL_COHERENCE and coherence.min() > _MIN_LINE_COHERENCE
    return bool(has_only_lines or np.median(coherence) > _MIN_LABEL_COHERENCE)


def _binarise_soft(plane: Array, histogram: Array) -> Array:
    """Select every object of an anti-aliased, blurred or compressed plane, at half of the object's own contrast."""
    low, high = np.flatnonzero(histogram)[[0, -1]].tolist()
    dark_counts = histogram[: (low + high) // 2 + 1]
    background = int(np.argmax(dark_counts >= 0.1 * dark_counts.max()))  # ringing undershoots a grey background
    selection = binarise(plane, (background + high) // 2)

    if plateau := _find_darkest_plateau(plane, background, (background + high) // 2):
        without_ringing = cv2.morphologyEx(plane, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        selection |= binarise(without_ringing, (background + plateau) // 2)

    # A thin dim object has no plateau, but it is a component of its own, beyond the brighter objects' ringing.
    visible = binarise(plane, background + 2 * NOISE)
    nearby = cv2.dilate(selection, np.ones((2 * _RINGING_RADIUS + 1,) * 2, np.uint8))
    if cv2.hasNonZero(distant := cv2.subtract(visible, nearby)):
        count, labels = cv2.connectedComponents(visible)
        components = np.asarray(labels, np.int32)
        is_dim_object: Array = np.zeros(count, np.uint8)
        is_dim_object[components[distant != 0]] = 1
        is_dim_object[components[selection != 0]] = is_dim_object[0] = 0
        selection |= is_dim_object[components]
    return selection


def _find_darkest_plateau(plane: Array, background: int, limit: int) -> int | None:
    """Find the level of a dim object. Unlike a ramp or a blurred ridge, it is flat right up to a steep edge."""
    steps = _compute_steps(plane)
    is_near_edge = cv2.dilate(binarise(steps, NOISE), np.ones((5, 5), np.uint8))
    is_flat = cv2.erode(invert(binarise(steps, NOISE // 4)), np.ones((2, 2), np.uint8))
    histogram = _compute_histogram(plane, is_near_edge & is_flat)
    levels = np.flatnonzero(histogram[: limit + 1] >= _MIN_PLATEAU_PIXELS)
    return next((int(level) for level in levels if level > background + NOISE), None)


def _compute_histogram(plane: Array, where: Array | None = None) -> Array:
    return cv2.calcHist([plane], [0], where, [256], [0, 256]).ravel()


def _compute_steps(plane: Array) -> Array:
    """Return the range of levels in each 3x3 neighbourhood."""
    return cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
