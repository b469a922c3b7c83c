"""Finding the background that later frames show, by propagating backwards through a block of frames."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from inpaintrt.arrays import expand_window
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.scene.sessions import SceneSessions
from inpaintrt.pipelines.video.propagator import Propagator
from inpaintrt.pipelines.video.regions import WINDOW_MARGIN
from inpaintrt.pipelines.video.state import MIN_OBSERVED_CONFIDENCE


def paint_from_later_frames(canvases: Iterable[Canvas], sessions: SceneSessions, lookahead: int) -> Iterator[Canvas]:
    """Yield each canvas with what at least `lookahead` later frames show. At most twice that many are buffered."""
    block: list[Canvas] = []
    for canvas in canvases:
        block.append(canvas)
        if len(block) == 2 * lookahead:
            _propagate_backwards(block, sessions, lookahead)
            for _ in range(lookahead):
                yield block.pop(0)
    _propagate_backwards(block, sessions, len(block))
    yield from block


def _propagate_backwards(block: list[Canvas], sessions: SceneSessions, painted_count: int) -> None:
    """Paint the first `painted_count` canvases of `block`."""
    propagator = Propagator(sessions)
    for index, original in reversed(list(enumerate(block))):
        propagator.fill_frame(canvas := Canvas(original.pixels, original.hole), _paint_mean_color)
        for state in propagator.states if index < painted_count else ():
            observed_mask = cv2.erode((state.planes[3] > MIN_OBSERVED_CONFIDENCE).view(np.uint8), np.ones((3, 3)))
            original.paint(state.window, canvas.get_rgb(state.window), observed_mask)


def _paint_mean_color(canvas: Canvas) -> None:
    """Replaces the scene model, since only observed pixels are used."""
    window = expand_window(canvas.bounds, WINDOW_MARGIN, canvas.hole.shape)
    rgb, unfilled_mask = canvas.get_rgb(window), canvas.unfilled_mask[window]
    canvas.paint(window, np.full_like(rgb, cv2.mean(rgb, ~unfilled_mask)[:3]), unfilled_mask)
