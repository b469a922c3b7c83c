"""Running the text network, and dividing its output into blocks of text."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window, scale_window
from inpaintrt.artifacts.metadata import InputShape
from inpaintrt.backends.session import InferenceSession
from inpaintrt.backends.shapes import pad_array, select_padded_shape

_TILE_OVERLAP = 96  # pixels of context on each side of a tile
_GROUPING_KERNEL = np.ones((7, 25), np.uint8)  # joins letters, accents and words
_MIN_AREA = 80  # pixels of a block
_MIN_CONFIDENCE, _CERTAIN_CONFIDENCE = 2.0, 3.0  # the upper quartile of a block's positive logits
# A pixel over _MASK_LOGIT counts only near one over _SEED_LOGIT, which keeps dots and drops a doubtful box.
_SEED_LOGIT, _MASK_LOGIT, _MASK_KERNEL = 1.0, -2.0, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))


@dataclass(frozen=True, eq=False)
class TextBlock:
    """Letters that lie close together. `window` is in the network's pixels, and `logits` has its size."""

    window: Window
    logits: Array
    is_certain: bool  # or else it needs evidence from other frames

    def paint(self, mask: Array, factor: int) -> None:
        """Mark the block with a margin in `mask`, which is `factor` times as large as the network's image."""
        logits = cv2.resize(self.logits, None, None, factor, factor, cv2.INTER_LINEAR)
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * factor + 1,) * 2)
        part = mask[scale_window(self.window, factor)]
        part[cv2.dilate((logits > _MASK_LOGIT).view(np.uint8), kernel)[: len(part), : part.shape[1]] > 0] = 255


def _split_axis(length: int, limit: int) -> list[tuple[slice, slice]]:
    """Return each tile's span, and the part of that for which it has context."""
    overlap = min(_TILE_OVERLAP, limit * 3 // 8)
    starts = range(0, length - 2 * overlap, limit - 2 * overlap) if length > limit else [0]
    return [(slice(start, start + limit), slice(overlap if start else 0, None)) for start in starts]


def compute_logits(session: InferenceSession, rgb: Array) -> Array:
    """Return float32 [H,W] for an image of any size, in tiles if `session` does not take it whole."""
    limit = session.preferred_shapes[-1] if session.preferred_shapes else session.max_shape
    logits = np.empty(rgb.shape[:2], np.float32)
    for (rows, kept_rows), (columns, kept_columns) in itertools.product(*map(_split_axis, rgb.shape, limit[1:])):
        height, width = (tile := rgb[rows, columns]).shape[:2]
        shape = select_padded_shape(InputShape(1, height, width), session.min_shape, session.preferred_shapes)
        output = session(image=pad_array(tile[None], shape))["logits"][0, :height, :width, 0]
        logits[rows, columns][kept_rows, kept_columns] = output[kept_rows, kept_columns]
    return logits


def find_blocks(logits: Array) -> list[TextBlock]:
    """Return the likely blocks, each with its less certain strokes."""
    near = cv2.dilate((logits > _SEED_LOGIT).view(np.uint8), _MASK_KERNEL)
    groups = cv2.dilate(near, _GROUPING_KERNEL)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(groups)
    blocks = []
    for label, (left, top, width, height, _) in enumerate(statistics[1:].tolist(), 1):
        window = np.s_[top : top + height, left : left + width]
        own_logits = np.where((labels[window] == label) & near[window], logits[window], np.float32(-20))
        positive = own_logits[own_logits > 0]
        if len(positive) >= _MIN_AREA and (confidence := np.quantile(positive, 0.75)) > _MIN_CONFIDENCE:
            blocks.append(TextBlock(window, own_logits, confidence > _CERTAIN_CONFIDENCE))
    return blocks
