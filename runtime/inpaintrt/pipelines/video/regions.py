"""Dividing a frame's hole into regions that are propagated independently."""

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window, expand_window, find_bounds

WINDOW_MARGIN = 12  # pixels of context around a region
_BLOCK_SIZE = 16
_MERGE_RADIUS = 2  # blocks; regions are far enough apart that no window reaches another's margin
_MIN_COMPILED_SIZE = 256


def find_regions(hole: Array, bounds: Window) -> list[Window]:
    """Return the bounding boxes of the parts of `hole` that lie apart. `bounds` encloses all of it."""
    part = hole[bounds]
    if not part.size:
        return []
    kernel = np.ones((_BLOCK_SIZE,) * 2, np.uint8)
    blocks = cv2.dilate(np.pad(part, (0, _BLOCK_SIZE)), kernel, anchor=(0, 0))[::_BLOCK_SIZE, ::_BLOCK_SIZE]
    blocks = cv2.dilate(blocks, np.ones((2 * _MERGE_RADIUS + 1,) * 2, np.uint8))
    while True:  # merges boxes until none touch
        _, _, statistics, _ = cv2.connectedComponentsWithStats(blocks)
        boxes = statistics[1:].tolist()
        if all(width * height == area for _, _, width, height, area in boxes):
            break
        for left, top, width, height, _ in boxes:
            blocks[top : top + height, left : left + width] = 1
    regions = []
    for left, top, width, height in (statistics[1:, :4] * _BLOCK_SIZE).tolist():
        box = expand_window(np.s_[top : top + height, left : left + width], 0, part.shape)
        regions.append(move_window(find_bounds(part[box]), bounds[1].start + left, bounds[0].start + top))
    return regions


def move_window(window: Window, x: int, y: int) -> Window:
    return slice(window[0].start + y, window[0].stop + y), slice(window[1].start + x, window[1].stop + x)


def make_window(region: Window, margin: int, shape: tuple[int, ...], compiles_per_shape: bool) -> Window:
    """Return `region` with `margin`, within `shape`. A backend that compiles per shape gets powers of two."""

    def grow_span(span: slice, limit: int) -> slice:
        length = min(max(1 << (span.stop - span.start - 1).bit_length(), _MIN_COMPILED_SIZE), limit)
        return slice(start := min(span.start, limit - length), start + length)

    rows, columns = expand_window(region, margin, shape)
    return (grow_span(rows, shape[0]), grow_span(columns, shape[1])) if compiles_per_shape else (rows, columns)
