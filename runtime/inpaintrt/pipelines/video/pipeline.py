"""The video pipeline: propagation first, and the scene pipeline for what no frame has shown."""

from typing import Any

import cv2
import numpy as np

from inpaintrt.arrays import Array, offset_window
from inpaintrt.backends.device_array import DeviceArray
from inpaintrt.pipelines.alpha import fill_alpha
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.scene.frames import StreamState
from inpaintrt.pipelines.scene.tiles import ScenePipeline
from inpaintrt.pipelines.video.lookahead import Patch
from inpaintrt.pipelines.video.propagator import Propagator
from inpaintrt.pipelines.video.state import OBSERVED, ORIGIN, intersect_windows


class VideoPipeline:
    """Fills the frames of one sequence, in order. The caller closes `scene`."""

    def __init__(self, scene: ScenePipeline) -> None:
        self._scene, self._propagator = scene, Propagator(scene.sessions)
        self._state: StreamState = {}

    def fill_frame(self, canvas: Canvas, texture: bool, patch: Patch | None = None) -> Array:
        """Fill `canvas` and return its pixels. `patch` serves the pixels that no earlier frame has shown."""
        if self._scene.model.main.info.is_stream:
            whole = np.s_[0:None, 0:None]
            rgb = self._scene.frames.fill(canvas.get_rgb(whole), canvas.pending, self._state, texture)
            canvas.paint(whole, rgb, canvas.pending)
        else:
            self._propagator.propagate_frame(canvas)
        if not canvas.hole[canvas.bounds].size:
            return canvas.pixels
        if patch:
            self._paint_patch(canvas, patch)
        if cv2.hasNonZero(pending := canvas.pending[canvas.bounds].copy()):
            self._scene.fill(canvas, texture)
            self._propagator.store_pixels(canvas, canvas.bounds, pending)
        fill_alpha(canvas, self._scene.fill_plane)
        return canvas.pixels

    def fill_on_device(self, frame: Any, mask: Any, texture: bool) -> DeviceArray:
        """Enqueue the stream graph on CUDA arrays. Its state stays on the GPU."""
        return self._scene.frames.fill_on_device(frame, mask, texture, self._state)

    def _paint_patch(self, canvas: Canvas, patch: Patch) -> None:
        mask = patch.mask.copy()
        for state in self._propagator.states:
            if shared := intersect_windows(state.window, patch.window):
                origin = state.planes[ORIGIN][offset_window(shared, state.window)]
                mask[offset_window(shared, patch.window)] &= origin != OBSERVED
        canvas.pixels[patch.window][mask] = patch.pixels[mask]
        canvas.pending[patch.window][mask] = 0
        self._propagator.store_pixels(canvas, patch.window, mask, OBSERVED)
