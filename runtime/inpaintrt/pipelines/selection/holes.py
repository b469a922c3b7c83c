"""From the objects' masks to a hole that removes them without an outline."""

from collections.abc import Iterable

import cv2
import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.io.masks import dilate_hole, resize_hole
from inpaintrt.pipelines.selection.network import get_working_size
from inpaintrt.pipelines.selection.objects import Segment, upsample_logits

# The margin covers the mask's coarse outline, and the fur and contact shadow that a larger object has more of.
_MARGIN_FRACTION = 0.06  # of the square root of the object's area
_MARGIN_RANGE = 0.01, 0.022  # as fractions of the longer side
_MIN_MARGIN = 4  # in pixels of the working size; also the margin inside an excluded part
# A tracked outline is coarser and misses motion blur, and video would propagate what remains as background.
_TRACKING_MARGIN_FRACTION = 0.006  # of the longer side, added to the margin
_SPECK_FRACTION = 0.02  # of the object's area


def create_hole(segments: Iterable[Segment], shape: tuple[int, ...], is_tracked: bool = False) -> Array:
    """Return the union of `segments` with a margin, as [H,W] uint8 of `shape` that is 1 inside."""
    size = get_working_size(shape)
    hole = np.zeros(size[::-1], np.uint8)
    tracking_margin = max(round(_TRACKING_MARGIN_FRACTION * max(size)), _MIN_MARGIN) if is_tracked else 0
    for segment in segments:
        mask = upsample_logits(segment.logits, shape)
        if not (area := cv2.countNonZero(mask)):
            continue
        margin = np.clip(_MARGIN_FRACTION * area**0.5, *np.multiply(_MARGIN_RANGE, max(size)))
        dilated = dilate_hole(mask, max(round(margin), _MIN_MARGIN) + tracking_margin)
        dilated = _remove_specks(dilated, mask, _SPECK_FRACTION * area)
        dilated = 1 - _remove_specks(1 - dilated, 1 - dilated, _SPECK_FRACTION * area)
        if segment.excluded is not None:
            dilated &= dilate_hole(upsample_logits(-segment.excluded, shape), _MIN_MARGIN)
        hole |= dilated
    return resize_hole(hole, *shape[:2])


def _remove_specks(regions: Array, mask: Array, max_area: float) -> Array:
    """Remove the connected components of `regions` that hold at most `max_area` pixels of `mask`."""
    labels: Array = cv2.connectedComponents(regions)[1]
    return (np.bincount(labels[mask != 0], minlength=labels.max() + 1) > max_area).view(np.uint8)[labels]
