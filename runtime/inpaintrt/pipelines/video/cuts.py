"""Scene cut detection on thumbnails of whole frames."""

import itertools

import cv2
import numpy as np

from inpaintrt.arrays import Array, correlate, to_rgb8

_THUMBNAIL_SIZE, _OVERSAMPLING = (32, 18), 4
_MIN_CORRELATION, _MIN_SHIFTED_CORRELATION = 0.75, 0.85
_MAX_SHIFT = 4  # cells, in a fast pan
_BAR_LEVEL = 4  # a cell that is darker than this in both frames may be a letterbox bar


def make_thumbnail(pixels: Array, hole: Array) -> Array:
    """Return float32 RGB, which is NaN in the cells that are mostly hole. `pixels` is zero in the hole."""
    size = _THUMBNAIL_SIZE[0] * _OVERSAMPLING, _THUMBNAIL_SIZE[1] * _OVERSAMPLING
    colours, marks = (cv2.resize(array, size, interpolation=cv2.INTER_NEAREST) for array in (pixels, hole))
    samples = np.dstack([to_rgb8(colours), marks == 0]).astype(np.float32)
    means: Array = cv2.resize(samples, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    return means[..., :3] / np.where(means[..., 3:] > 0.5, means[..., 3:], np.nan)


def is_scene_cut(previous: Array, current: Array) -> bool:
    """Whether two thumbnails are too weakly correlated to show one scene. A change of exposure is not a cut."""
    if _correlate_cells(previous, current) >= _MIN_CORRELATION:
        return False
    padded = np.pad(previous, [(_MAX_SHIFT,) * 2, (_MAX_SHIFT,) * 2, (0, 0)], constant_values=np.nan)
    height, width = current.shape[:2]
    return all(
        _correlate_cells(padded[y : y + height, x : x + width], current) < _MIN_SHIFTED_CORRELATION
        for y, x in itertools.product(range(2 * _MAX_SHIFT + 1), repeat=2)
    )


def _correlate_cells(previous: Array, current: Array) -> float:
    shared = np.maximum(previous, current).max(2) >= _BAR_LEVEL  # false for NaN too
    if not shared.any():
        return 1.0
    return correlate(*(cells - cells.mean(0) for cells in (previous[shared], current[shared])))
