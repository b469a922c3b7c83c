"""Finding the background that later frames show, by propagating backwards through a block of frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.scene.sessions import SceneSessions
from inpaintrt.pipelines.video.propagator import Propagator


@dataclass(frozen=True)
class Patch:
    """A part of a frame's hole, filled from later frames."""

    window: Window
    pixels: Array
    mask: Array  # bool: which of `pixels` are filled


def attach_patches(
    canvases: Iterable[Canvas], sessions: SceneSessions, lookahead: int
) -> Iterator[tuple[Canvas, Patch]]:
    """Yield each canvas with what at least `lookahead` later frames show. At most twice that many are buffered."""
    block: list[Canvas] = []
    for canvas in canvases:
        block.append(canvas)
        if len(block) == 2 * lookahead:
            for patch in _propagate_backwards(block, sessions)[:lookahead]:
                yield block.pop(0), patch
    yield from zip(block, _propagate_backwards(block, sessions), strict=True)


def _propagate_backwards(block: list[Canvas], sessions: SceneSessions) -> list[Patch]:
    propagator, patches = Propagator(sessions), []
    for original in reversed(block):
        propagator.propagate_frame(canvas := Canvas(original.pixels, original.hole))
        window = canvas.bounds
        unseen: Array = canvas.pending[window]
        if unseen.size:  # this pass synthesises nothing, so the neighbours of these pixels are interpolated with black
            unseen = cv2.dilate(unseen, np.ones((3, 3), np.uint8))
        patches.append(Patch(window, canvas.pixels[window].copy(), original.pending[window] > unseen))
    return patches[::-1]
