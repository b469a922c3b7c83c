"""Painting a downscaled tile at the photo's resolution, through the upscale stage."""

from importlib.util import find_spec

import cv2
import numpy as np

from inpaintrt.arrays import Array, Tensors, Window, find_bounds, get_window_size, offset_window
from inpaintrt.backends.session import InferenceSession
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.scene.sessions import StageSessions
from inpaintrt.pipelines.scene.tiling import Tile

_STRIP_PIXELS = 1 << 19  # per call on a CPU, which bounds memory
_GPU_WINDOW_SIZE = 2048  # a GPU backend compiles for this one size; a larger window is upscaled on the CPU


def make_gpu_axes(height: int, width: int) -> dict[str, int]:
    """Return the upscale stage's axes on a GPU, for crops of this size."""
    window_axes = ("image_height", "image_width", "row_count", "column_count")
    return {"N": 1, "H": height, "W": width} | dict.fromkeys(window_axes, _GPU_WINDOW_SIZE)


def get_gpu_session(sessions: StageSessions, height: int, width: int) -> InferenceSession:
    return sessions.get_stage("upscale", None, **make_gpu_axes(height, width))


def paint_upscaled(canvas: Canvas, tile: Tile, filled: Tensors, sessions: StageSessions) -> None:
    """`filled` holds the outputs of `run_crop_stages` for this tile alone."""
    inputs = {
        "image": canvas.get_rgb(tile.window)[None],
        "mask": np.ascontiguousarray(canvas.pending[tile.window])[None, ..., None],
        "window": np.array([[0, 0, *tile.scales]], np.float32),
        "crop": filled["output"],
        "hidden": filled["hidden"],
        "field": filled["field"],
    }
    target, core = cv2.copyTo(canvas.pending[tile.core], tile.make_core_mask()), offset_window(tile.core, tile.window)
    on_gpu = sessions.model.main.compiles_per_shape
    if on_gpu and max(get_window_size(tile.window)) <= _GPU_WINDOW_SIZE:
        canvas.paint(tile.core, _upscale_on_gpu(inputs, sessions)[core], target)
        return

    cpu_backend = "cpu" if find_spec("onnxruntime") else "opencv"
    session = sessions.get_stage("upscale-cpu", cpu_backend if on_gpu else None)
    output = np.empty((*target.shape, 3), np.uint8)
    strip_width = max(_STRIP_PIXELS // len(target), 1)  # the stage repeats no work between vertical strips
    for left in range(0, target.shape[1], strip_width):
        rows, columns = find_bounds(target[:, left : left + strip_width])
        if rows.stop:
            strip = rows, slice(left + columns.start, left + columns.stop)
            output[strip] = session(**inputs, **_make_coordinates(strip, core))["output"][0]
    canvas.paint(tile.core, output, target)


def _make_coordinates(strip: Window, core: Window) -> Tensors:
    return {
        name: np.arange(span.start, span.stop, dtype=np.float32) + parent.start
        for name, span, parent in zip(("rows", "columns"), strip, core, strict=True)
    }


def _upscale_on_gpu(inputs: Tensors, sessions: StageSessions) -> Array:
    padding = [(0, 0), *((0, _GPU_WINDOW_SIZE - length) for length in inputs["image"].shape[1:3]), (0, 0)]
    padded = {"image": np.pad(inputs["image"], padding), "mask": np.pad(inputs["mask"], padding, constant_values=1)}
    coordinates = np.arange(_GPU_WINDOW_SIZE, dtype=np.float32)
    session = get_gpu_session(sessions, *inputs["crop"].shape[1:3])
    return session(**inputs | padded, rows=coordinates, columns=coordinates)["output"][0]
