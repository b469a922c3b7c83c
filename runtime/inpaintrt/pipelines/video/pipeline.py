"""The video pipeline: propagation first, and the scene pipeline for what no frame has shown."""

from functools import partial
from typing import Any

import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.backends.device_array import DeviceArray
from inpaintrt.pipelines.alpha import fill_alpha
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.scene.frames import StreamState
from inpaintrt.pipelines.scene.tiles import ScenePipeline
from inpaintrt.pipelines.video.propagator import Propagator


class VideoPipeline:
    """Fills the frames of one sequence, in order. The caller closes `scene`."""

    def __init__(self, scene: ScenePipeline) -> None:
        self._scene, self._propagator = scene, Propagator(scene.sessions)
        self._state: StreamState = {}

    def fill_frame(self, canvas: Canvas, texture: bool) -> Array:
        """Fill `canvas` and return its pixels."""
        if self._scene.model.main.info.is_stream:
            whole = np.s_[0:None, 0:None]
            rgb = self._scene.frames.fill(canvas.get_rgb(whole), canvas.unfilled_mask, self._state, texture)
            canvas.paint(whole, rgb, canvas.unfilled_mask)
        else:
            self._propagator.fill_frame(canvas, partial(self._scene.fill, texture=texture))
        if canvas.hole[canvas.bounds].size:
            fill_alpha(canvas, self._scene.fill_plane)
        return canvas.pixels

    def fill_on_device(self, frame: Any, mask: Any, texture: bool) -> DeviceArray:
        """Enqueue the stream graph on CUDA arrays. Its state stays on the GPU."""
        return self._scene.frames.fill_on_device(frame, mask, texture, self._state)
