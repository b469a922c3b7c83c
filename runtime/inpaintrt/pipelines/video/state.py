"""The video stages' state, kept for a window around each region instead of for the whole frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window, expand_window, get_window_size, offset_window, to_rgb8
from inpaintrt.artifacts.metadata import STATE_PLANE_COUNT
from inpaintrt.artifacts.streams import OBSERVED

MIN_OBSERVED_CONFIDENCE = 1.6  # between a fill's and an observed pixel's


@dataclass(frozen=True)
class WindowState:
    window: Window
    planes: Array  # float32 [STATE_PLANE_COUNT,H,W]
    phase: Array  # the (x, y) offset of the planes from the frame


def intersect_windows(first: Window, second: Window) -> Window | None:
    rows, columns = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def assemble_state(
    window: Window, pixels: Array, hole_mask: Array, states: Sequence[WindowState] = (), phase: Sequence[float] = (0, 0)
) -> Array:
    """Return the state in `window`: that of `states` where they cover it, and elsewhere the known `pixels`."""
    width, height = get_window_size(window)
    planes = np.zeros((STATE_PLANE_COUNT, height, width), np.float32)
    if visible := intersect_windows(window, expand_window(window, 0, hole_mask.shape)):
        spans = zip(window[::-1], visible[::-1], phase, strict=True)
        center = [(span.start + span.stop - 1) / 2 - part.start - offset for span, part, offset in spans]
        colors = cv2.getRectSubPix(to_rgb8(pixels[visible]), (width, height), center, patchType=cv2.CV_32F)
        planes[:3] = colors.transpose(2, 0, 1)
        planes[3][offset_window(visible, window)] = (hole_mask[visible] == 0) * np.float32(OBSERVED)
        for state in states:
            if shared := intersect_windows(visible, state.window):
                source = state.planes[(..., *offset_window(shared, state.window))]
                planes[(..., *offset_window(shared, window))] = source
    return planes
