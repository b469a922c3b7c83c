"""Giving each frame its hole, from masks or from a tracker. Both work in displayed pixels."""

import itertools
import logging
from collections.abc import Callable, Iterator
from fractions import Fraction

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window, expand_window, find_bounds, get_window_size
from inpaintrt.errors import InputError
from inpaintrt.io.masks import HoleColor, find_hole, resize_hole
from inpaintrt.io.video.items import FrameItem
from inpaintrt.io.video.masks import MaskSequence
from inpaintrt.io.video.orientation import to_displayed, to_stored
from inpaintrt.io.video.pixels import WINDOW_ALIGNMENT

log = logging.getLogger("inpaintrt")

Tracker = Callable[[Array], Array]  # from each frame to its mask
_MIN_CONTEXT, _CONTEXT_PER_THICKNESS = 256, 2  # pixels around a hole, which cover what a scene tile reads


def attach_tracked_holes(items: Iterator[FrameItem], track: Tracker, grow: int) -> Iterator[FrameItem]:
    """Yield `items` with their holes, and log each run of frames that have none."""

    def attach_hole(item: FrameItem) -> FrameItem:
        mask = track(to_displayed(item.pixels, item.matrix, item.sample_aspect_ratio))
        item.hole_mask = _find_stored_hole(mask, item, "white", grow)
        return item

    for has_hole, run in itertools.groupby(map(attach_hole, items), lambda item: cv2.hasNonZero(item.hole_mask)):
        first_index = None
        for item in run:
            first_index = item.index if first_index is None else first_index
            yield item
        if not has_hole:
            frames = f"frame {item.index}" if first_index == item.index else f"frames {first_index} to {item.index}"
            log.warning("tracking found nothing in %s, where the video is unchanged", frames)


def attach_mask_holes(
    items: Iterator[FrameItem], sequence: MaskSequence, hole: HoleColor | None, grow: int, is_file: bool
) -> Iterator[FrameItem]:
    """Yield `items` with their holes.

    Raises:
        InputError: A mask is unusable, the numbers of masks and frames differ, or no mask has a hole.
    """
    masks, mask_count, has_hole = sequence.read_masks(), 0, False
    for item in items:
        if not (mask_count and sequence.is_static):
            if (mask := next(masks, None)) is None:
                total = mask_count + 1 + sum(1 for _ in items) if is_file else "more"
                raise sequence.make_count_error(mask_count, total)
            mask_count += 1
            try:
                hole_mask = _find_stored_hole(mask, item, hole, grow)
            except InputError as error:
                raise InputError(f"{sequence.path}, for frame {item.index}: {error}") from error
            has_hole = has_hole or cv2.hasNonZero(hole_mask)
            if sequence.is_static and not has_hole:
                break
        item.hole_mask = hole_mask
        yield item
    if mask_count and not sequence.is_static and (extra_count := sum(1 for _ in masks)):
        raise sequence.make_count_error(mask_count + extra_count, mask_count)
    if mask_count and not has_hole:
        raise InputError(f"{sequence.path} marks no hole in any frame: paint what to remove in white")


def attach_fixed_window(items: Iterator[FrameItem]) -> Iterator[FrameItem]:
    """Yield `items`, which all have one hole, with the window around it."""
    window = None
    for item in items:
        item.window = window = window or _find_context(item.hole_mask)
        yield item


def _find_context(hole_mask: Array) -> Window:
    bounds, step = find_bounds(hole_mask), WINDOW_ALIGNMENT
    margin = max(_MIN_CONTEXT, _CONTEXT_PER_THICKNESS * min(get_window_size(bounds)))
    context = expand_window(bounds, margin, hole_mask.shape)
    rows, columns = (slice(span.start - span.start % step, span.stop + -span.stop % step) for span in context)
    return rows, columns


def _find_stored_hole(mask: Array, item: FrameItem, hole: HoleColor | None, grow: int) -> Array:
    """`mask` has the displayed orientation, and the aspect ratio of either the displayed or the stored pixels."""
    pixels = item.pixels
    photo = min(
        (to_displayed(pixels, item.matrix, ratio) for ratio in {item.sample_aspect_ratio, Fraction(1)}),
        key=lambda x: abs(x.shape[1] / x.shape[0] - mask.shape[1] / mask.shape[0]),
    )
    hole_mask = np.ascontiguousarray(to_stored(find_hole(mask, photo, hole, grow), item.matrix))
    return resize_hole(hole_mask, *pixels.shape[:2])
