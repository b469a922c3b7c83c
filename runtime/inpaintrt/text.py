"""Public API for finding overlaid text."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from inpaintrt.arrays import Array, scale_window, to_rgb8
from inpaintrt.backends.registry import open_model
from inpaintrt.errors import InputError
from inpaintrt.io.masks import resize_hole
from inpaintrt.io.regions import get_region_window
from inpaintrt.pipelines.inputs import to_photo_pixels
from inpaintrt.pipelines.text import tracking
from inpaintrt.pipelines.text.segmentation import TextBlock, compute_logits, find_blocks

_MAX_SHORT_SIDE = 600  # pixels; a larger image is reduced by a whole factor, and one of up to half that is doubled


class _Search:
    """The part and the scale at which images of one `shape` are searched."""

    def __init__(self, shape: tuple[int, ...], region: Sequence[int] | None) -> None:
        self.shape, short_side = shape[:2], min(shape[:2])
        self.factor, self.zoom = -(-short_side // _MAX_SHORT_SIDE), 2 if 2 * short_side <= _MAX_SHORT_SIDE else 1
        self.window = get_region_window(region, shape)

    def resize_image(self, pixels: Array) -> Array:
        if pixels.shape[:2] != self.shape:
            raise InputError(f"a frame is {list(pixels.shape[:2])}, but the first was {list(self.shape)}")
        part = to_rgb8(pixels[self.window])
        if any(padding := [-side % self.factor for side in part.shape[:2]]):
            part = cv2.copyMakeBorder(part, 0, padding[0], 0, padding[1], cv2.BORDER_REPLICATE)
        scale, interpolation = self.zoom / self.factor, cv2.INTER_LINEAR if self.zoom > 1 else cv2.INTER_AREA
        return cv2.resize(part, None, None, scale, scale, interpolation)

    def draw_mask(self, blocks: list[TextBlock]) -> Array:
        mask = np.zeros(np.multiply(self.shape, self.zoom), np.uint8)
        for block in blocks:
            block.paint(mask[scale_window(self.window, self.zoom)], self.factor)
        return resize_hole(mask & 1, *self.shape) * np.uint8(255) if self.zoom > 1 else mask


class TextFinder:
    """Finds subtitles, captions and date stamps, with their outlines, shadows and boxes. It may serve many threads.

    Args:
        model: "text", or the .onnx, .engine or .safetensors file of a text network.
        backend: A backend's name, or "auto" for the first that works.

    Raises:
        BackendUnavailableError: `backend` cannot run on this machine.
        InputError: There is no such model or backend, or it is not a text model.
    """

    LOOKAHEAD = tracking.LOOKAHEAD

    def __init__(self, model: str | Path = "text", backend: str = "auto") -> None:
        self.model = open_model(model, backend)
        if self.model.task != "text":
            self.model.close()
            raise InputError(f"{model} is a {self.model.task} model, not a text model")

    def __call__(self, image: Any, region: Sequence[int] | None = None) -> Array:
        """Return a uint8 [H,W] mask that is 255 on the overlaid text of `image`, within `region` (x0, y0, x1, y1).

        Raises:
            InputError: `image` is not one photo on the host, or `region` lies outside it.
        """
        pixels = to_photo_pixels(image, "the image")
        search = _Search(pixels.shape, region)
        return search.draw_mask([block for block in self._find_blocks(search.resize_image(pixels)) if block.is_certain])

    def find_in_frames(self, frames: Iterable[Any], region: Sequence[int] | None = None) -> Iterator[Array]:
        """Yield a read-only mask for each frame, with the text that holds still. It reads LOOKAHEAD frames ahead.

        Args:
            frames: Images of one size, in order.
            region: Only (x0, y0, x1, y1) is searched.

        Raises:
            InputError: As for one image, or the frames differ in size.
        """
        search: _Search | None = None

        def resize_frame(frame: Any) -> Array:
            nonlocal search
            pixels = to_photo_pixels(frame, "a frame")
            search = search or _Search(pixels.shape, region)
            return search.resize_image(pixels)

        drawn_blocks = None
        for blocks in tracking.track_blocks(map(resize_frame, frames), self._find_blocks):
            if search and blocks != drawn_blocks:
                mask, drawn_blocks = search.draw_mask(blocks), blocks
                mask.flags.writeable = False
            yield mask

    def close(self) -> None:
        """Release the model's memory. Leaving a `with` block does this too."""
        self.model.close()

    def __enter__(self) -> "TextFinder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _find_blocks(self, rgb: Array) -> list[TextBlock]:
        return find_blocks(compute_logits(self.model.main, rgb))
