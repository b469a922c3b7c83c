"""The state that the propagate stage carries from one frame to the next.

It is float32 [7,H,W] for a window of the frame:

| planes | content |
|---|---|
| 0-2 | RGB samples, in grey levels |
| 3-4 | the (x, y) offset at which to interpolate the samples to get the pixel |
| 5 | the sample's origin: 0 for none, SYNTHESISED or OBSERVED |
| 6 | the motion uncertainty accumulated since then, in pixels |
"""

from dataclasses import dataclass

import numpy as np

from inpaintrt.arrays import Array, Window, expand_window, get_color_planes, get_window_size, offset_window

PLANE_COUNT, MOTION_GRID_SIZE = 7, 16
COLOURS, ORIGIN = slice(0, 3), 5
SYNTHESISED, OBSERVED = 1, 2


@dataclass(frozen=True)
class WindowState:
    window: Window
    planes: Array
    phase: Array  # the (x, y) offset of the newest samples


def intersect_windows(first: Window, second: Window) -> Window | None:
    rows, columns = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def crop_padded(array: Array, window: Window, fill_value: int | None = None) -> Array:
    """Crop a `window` that overlaps `array`. Beyond the border is `fill_value`, or by default the border's value."""
    visible = expand_window(window, 0, array.shape)
    if visible == window:
        return array[window]
    padding = [(a.start - b.start, b.stop - a.stop) for a, b in zip(visible, window, strict=True)]
    padding += [(0, 0)] * (array.ndim - 2)
    if fill_value is None:
        return np.pad(array[visible], padding, "edge")
    return np.pad(array[visible], padding, constant_values=fill_value)


def to_planes(pixels: Array) -> Array:
    """Grey or colour pixels of either depth as float32 [3,H,W] in 8-bit grey levels."""
    planes = np.empty((3, *pixels.shape[:2]), np.float32)
    planes[:] = get_color_planes(pixels).transpose(2, 0, 1)
    return planes if pixels.dtype == np.uint8 else planes / 257


def write_planes(pixels: Array, planes: Array) -> None:
    """The inverse of `to_planes`, into the colour channels of `pixels`."""
    levels = np.rint(planes if pixels.dtype == np.uint8 else planes * 257)
    for target, source in zip(get_color_planes(pixels).transpose(2, 0, 1), levels, strict=False):
        target[:] = source


def assemble_state(window: Window, frame: Array, states: list[WindowState]) -> Array:
    """Return the state in `window`: that of `states` where they cover it, and elsewhere the pixels of `frame`."""
    width, height = get_window_size(window)
    planes = np.zeros((PLANE_COUNT, height, width), np.float32)
    if visible := intersect_windows(window, (slice(0, frame.shape[0]), slice(0, frame.shape[1]))):
        planes[COLOURS] = to_planes(crop_padded(frame, window))
        planes[ORIGIN][offset_window(visible, window)] = OBSERVED
        for state in states:
            if shared := intersect_windows(visible, state.window):
                planes[(..., *offset_window(shared, window))] = state.planes[
                    (..., *offset_window(shared, state.window))
                ]
    planes[ORIGIN, [0, -1]] = planes[ORIGIN, :, [0, -1]] = 0  # flow that leaves the window is clamped to its border
    return planes
