"""Giving each frame its hole, from masks, a tracker and searches for overlays. All work in displayed pixels."""

import itertools
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window, expand_window, find_bounds, get_window_size
from inpaintrt.errors import InputError
from inpaintrt.io.masks import HoleColor, combine_holes, find_hole, resize_hole
from inpaintrt.io.regions import Region
from inpaintrt.io.video.items import FrameItem, pair_with_results
from inpaintrt.io.video.logos import attach_logo_hole
from inpaintrt.io.video.masks import MaskSequence
from inpaintrt.io.video.orientation import to_displayed, to_stored
from inpaintrt.io.video.pixels import WINDOW_ALIGNMENT
from inpaintrt.io.video.sources import VideoSource

if TYPE_CHECKING:
    from inpaintrt.text import TextFinder

log = logging.getLogger("inpaintrt")

Tracker = Callable[[Array], Array]  # from each frame to its mask
_MIN_CONTEXT, _CONTEXT_PER_THICKNESS = 256, 2  # pixels around a hole, which cover what a scene tile reads


@dataclass(frozen=True)
class HoleSources:
    """What to remove from a video. The holes add up, and `grow` dilates their union."""

    masks: MaskSequence | None = None
    hole: HoleColor | None = None  # the colour that marks the hole in `masks`
    track: Tracker | None = None
    text_finder: "TextFinder | None" = None
    finds_logo: bool = False
    region: Region | None = None  # of the searches for text and logos
    grow: int = 0

    @property
    def is_static(self) -> bool:
        """Whether all frames have the same hole."""
        return not (self.track or self.text_finder) and (not self.masks or self.masks.is_static)


def attach_mask_holes(
    items: Iterator[FrameItem], sequence: MaskSequence, hole: HoleColor | None, is_file: bool
) -> Iterator[FrameItem]:
    """Yield `items`, each with its mask's hole added to `holes`.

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
                hole_mask = find_hole(mask, _read_pixels_for_mask(item, mask), hole)
            except InputError as error:
                raise InputError(f"{sequence.path}, for frame {item.index}: {error}") from error
            has_hole = has_hole or cv2.hasNonZero(hole_mask)
            if sequence.is_static and not has_hole:
                break
        item.holes.append(hole_mask)
        yield item
    if mask_count and not sequence.is_static and (extra_count := sum(1 for _ in masks)):
        raise sequence.make_count_error(mask_count + extra_count, mask_count)
    if mask_count and not has_hole:
        raise InputError(f"{sequence.path} marks no hole in any frame: paint what to remove in white")


def attach_combined_holes(
    items: Iterator[FrameItem], sources: HoleSources, video: VideoSource, may_crop: bool
) -> Iterator[FrameItem]:
    """Yield `items`, which come from `video` through `attach_mask_holes`, each with its `hole_mask`.

    With `may_crop` and a static hole, each also gets the `window` around it.
    """
    if sources.finds_logo:
        items = attach_logo_hole(items, video, sources.region)
    if sources.track:
        items = _attach_tracked_holes(items, sources.track)
    if sources.text_finder:
        items = _attach_text_holes(items, sources.text_finder, sources.region)
    hole_mask = window = None
    for item in items:
        if hole_mask is None or not sources.is_static:
            stored = np.ascontiguousarray(to_stored(combine_holes(item.holes, sources.grow), item.matrix))
            hole_mask = resize_hole(stored, item.frame.height, item.frame.width)
        item.hole_mask, item.holes = hole_mask, []
        if may_crop and sources.is_static:
            item.window = window = window or _find_context(hole_mask)
        yield item


def _attach_tracked_holes(items: Iterator[FrameItem], track: Tracker) -> Iterator[FrameItem]:
    """Log each run of frames in which `track` finds nothing."""

    def attach_hole(item: FrameItem) -> bool:
        item.holes.append(mask := track(item.read_displayed()))
        return cv2.hasNonZero(mask)

    for has_hole, run in itertools.groupby(items, attach_hole):
        first_index = None
        for item in run:
            first_index = item.index if first_index is None else first_index
            yield item
        if not has_hole:
            frames = f"frame {item.index}" if first_index == item.index else f"frames {first_index} to {item.index}"
            log.warning("tracking found nothing in %s", frames)


def _attach_text_holes(items: Iterator[FrameItem], finder: "TextFinder", region: Region | None) -> Iterator[FrameItem]:
    frame_count = text_count = 0
    for item, mask in pair_with_results(
        items, lambda x: finder.find_in_frames(map(FrameItem.read_displayed, x), region)
    ):
        frame_count, text_count = frame_count + 1, text_count + cv2.hasNonZero(mask)
        item.holes.append(mask)
        yield item
    log.log(logging.INFO if text_count else logging.WARNING, "found text in %d of %d frames", text_count, frame_count)


def _find_context(hole_mask: Array) -> Window:
    bounds, step = find_bounds(hole_mask), WINDOW_ALIGNMENT
    margin = max(_MIN_CONTEXT, _CONTEXT_PER_THICKNESS * min(get_window_size(bounds)))
    context = expand_window(bounds, margin, hole_mask.shape)
    rows, columns = (slice(span.start - span.start % step, span.stop + -span.stop % step) for span in context)
    return rows, columns


def _read_pixels_for_mask(item: FrameItem, mask: Array) -> Array:
    """`mask` has the displayed orientation, and the aspect ratio of either the displayed or the stored pixels."""
    return min(
        (to_displayed(item.pixels, item.matrix, ratio) for ratio in {item.sample_aspect_ratio, Fraction(1)}),
        key=lambda x: abs(x.shape[1] / x.shape[0] - mask.shape[1] / mask.shape[0]),
    )
