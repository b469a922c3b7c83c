"""The scene pipeline: cropping tiles, running them through the model in batches, and painting the results."""

import numpy as np

from inpaintrt.arrays import offset_window
from inpaintrt.artifacts.metadata import InputShape
from inpaintrt.backends.registry import Model
from inpaintrt.backends.session import InferenceSession
from inpaintrt.backends.shapes import pad_inputs
from inpaintrt.errors import InputError
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.scene.frames import FramePipeline
from inpaintrt.pipelines.scene.planner import Tile, plan_batches
from inpaintrt.pipelines.scene.sessions import SceneSessions
from inpaintrt.pipelines.scene.upscaling import get_upscale_session, paint_upscaled


class ScenePipeline:
    """Fills holes in host arrays of any size. `close` closes `model` too."""

    def __init__(self, model: Model) -> None:
        self.model, self._info = model, model.main.info
        self.sessions = SceneSessions(model)
        self.frames = FramePipeline(self.sessions)

    def fill(self, canvas: Canvas, texture: bool) -> None:
        """Fill all unfilled pixels of `canvas`.

        Raises:
            InputError: `texture` is False, and the model's file cannot be run without its texture.
        """
        if not texture and not self._can_omit_texture():
            raise InputError(f"`texture=False` cannot change {self.model.name}: export it with --no-texture")
        if self._info.frame_size:
            whole = np.s_[0:None, 0:None]
            canvas.paint(whole, self.frames.fill(canvas.get_rgb(whole), canvas.unfilled_mask), canvas.unfilled_mask)
            return
        main = self.model.main
        limits = main.min_shape, main.max_shape
        for tiles, shape in plan_batches(
            canvas.unfilled_mask, canvas.bounds, self._info, limits, main.preferred_shapes
        ):
            session = self.sessions.get_crop(texture and not tiles[0].is_speck)
            self._fill_batch(canvas, session, tiles, shape, texture and self._info.has_detail)

    def fill_plane(self, canvas: Canvas) -> None:
        """Fill a plane that is not a photo, such as alpha: without texture, unless the file has it built in."""
        self.fill(canvas, not self._can_omit_texture())

    def warm_up(self) -> None:
        """Open every graph, and run it on each shape that the backend compiles for."""
        self.model.main.warm_up()
        if not self._info.frame_size:
            if (smooth := self.sessions.get_crop(False)) is not self.model.main:
                smooth.warm_up()
            self.sessions.get_stage("margin").warm_up()
            if (upscale := get_upscale_session(self.sessions, 0)).compiles_per_shape:
                upscale.warm_up()

    def close(self) -> None:
        self.sessions.close()
        self.frames.close()
        self.model.close()

    def _can_omit_texture(self) -> bool:
        if self._info.frame_size:
            return not self._info.has_detail
        return "texture" not in self._info.stages or self.sessions.get_crop(False) is not self.model.main

    def _fill_batch(
        self, canvas: Canvas, session: InferenceSession, tiles: list[Tile], shape: InputShape, detail: bool
    ) -> None:
        crops = (tile.crop(canvas.get_rgb(tile.window), canvas.unfilled_mask[tile.window]) for tile in tiles)
        images, masks = (np.stack(part) for part in zip(*crops, strict=True))
        inputs = pad_inputs(images, masks[..., None], shape)
        if tiles[0].is_downscaled or "margin" not in self._info.stages:
            # A graph leaves the fringe outside its mask as it is, and interpolation would spread that into the hole.
            inputs["mask"] = self.sessions.get_stage("margin")(**inputs)["dilated_mask"]
        if tiles[0].is_downscaled:
            upscale = get_upscale_session(self.sessions, max(canvas.unfilled_mask[tiles[0].window].shape))
            output = session.run_before(upscale, inputs)["output"]
            paint_upscaled(canvas, tiles[0], upscale, {"tile": output, "tile_mask": inputs["mask"]}, detail)
            return
        for tile, output in zip(tiles, session(**inputs)["output"], strict=False):
            canvas.paint(tile.core, output[offset_window(tile.core, tile.window)], tile.make_core_mask())
