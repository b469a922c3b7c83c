"""Painting a downscaled tile at the photo's resolution, through the upscale stage."""

from importlib.util import find_spec
from typing import Any

import cv2
import numpy as np

from inpaintrt.arrays import offset_window
from inpaintrt.artifacts.stages import BLOCK_SIZE
from inpaintrt.backends.session import InferenceSession
from inpaintrt.backends.shapes import pad_array
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.scene.planner import Tile, measure_coverage
from inpaintrt.pipelines.scene.sessions import SceneSessions

_MAX_BLOCK_COUNT = 8192  # per call on a CPU, which bounds memory
_GPU_WINDOW_SIZE = 2048  # a GPU backend compiles for this one size; a larger window is upscaled on the CPU
GPU_UPSCALE_AXES = {
    **{"N": 1, "photo_count": 1, "channel_count": 1, "block_count": 4096},
    **dict.fromkeys(("image_height", "image_width", "map_length"), _GPU_WINDOW_SIZE),
    **dict.fromkeys(("block_rows", "block_columns"), _GPU_WINDOW_SIZE // BLOCK_SIZE),
}


def get_cpu_backend() -> str:
    return "cpu" if find_spec("onnxruntime") else "opencv"


def get_upscale_session(sessions: SceneSessions, window_size: int) -> InferenceSession:
    """Return the session for a window whose longer side is `window_size` pixels."""
    if not sessions.model.main.compiles_per_shape:
        return sessions.get_stage("upscale")
    if window_size <= _GPU_WINDOW_SIZE:
        return sessions.get_stage("upscale", None, **GPU_UPSCALE_AXES)
    return sessions.get_stage("upscale", get_cpu_backend())


def paint_upscaled(canvas: Canvas, tile: Tile, session: InferenceSession, filled: dict[str, Any], detail: bool) -> None:
    """`filled` holds the stage's `tile` and `tile_mask`."""
    green, coverage = (
        cv2.extractChannel(canvas.get_rgb(tile.window), 1),
        measure_coverage(canvas.unfilled_mask[tile.window]),
    )
    if session.axes:
        green = pad_array(green, 2 * [_GPU_WINDOW_SIZE])
        coverage = pad_array(coverage, 2 * [_GPU_WINDOW_SIZE // BLOCK_SIZE], 1)
    inputs = filled | {"photo": green[None, ..., None], "coverage": coverage[None].astype(np.float32)}
    inputs["maps"] = tile.make_maps(max(green.shape))

    blocks, count = tile.list_blocks(), session.axes.get("block_count", _MAX_BLOCK_COUNT)
    results = []
    for part in np.split(blocks, range(count, len(blocks), count)):
        outputs = session(**inputs, blocks=pad_array(part, (count,)) if session.axes else part)
        results.append(outputs["detailed" if detail else "smooth"][0, : len(part)])

    pixels = np.empty((len(tile.blocks), BLOCK_SIZE, tile.blocks.shape[1], BLOCK_SIZE, 3), np.uint8)
    pixels.swapaxes(1, 2)[tile.blocks != 0] = np.concatenate(results).reshape(-1, BLOCK_SIZE, BLOCK_SIZE, 3)
    core = pixels.reshape(len(pixels) * BLOCK_SIZE, -1, 3)[offset_window(tile.core, tile.core)]
    canvas.paint(tile.core, core, tile.make_core_mask())
