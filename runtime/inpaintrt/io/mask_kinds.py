"""Classification of a mask, and the decision table that gives the hole for each kind."""

from enum import Enum
from typing import Literal

import cv2
import numpy as np

from inpaintrt.arrays import Array, count_channels, get_color_planes, to_rgb8
from inpaintrt.errors import InputError
from inpaintrt.io.mask_levels import NOISE, invert, select_bright

HoleColor = Literal["white", "black"]
_SAMPLE_SIDE = 128  # colour statistics come from a grid of at most this many pixels a side


class Kind(Enum):
    """What a mask shows. The value completes "the mask is ..."."""

    DRAWING = "a drawing on a plain background"
    UNCLEAR_LEVELS = "a set of levels with no clear background"
    PHOTO = "a photo, with or without paint on it"
    STROKES = "strokes on a transparent layer"
    BLACK_STROKES = "black strokes on a transparent layer"
    SHEET = "a plain sheet with a transparent part"
    BLACK_SHEET = "a black sheet with a transparent part"
    DRAWING_WITH_ALPHA = "a drawing with a transparent part"
    ERASED_PHOTO = "a photo with a part erased"
    CUT_OUT = "a cut-out of a photo"


class Region(Enum):
    BRIGHT = "bright"
    DARK = "dark"
    OPAQUE = "opaque"
    TRANSPARENT = "transparent"


# The hole for each kind of mask and each value of `hole`. None is a refusal, which lists the row's other entries.
_HOLE_VALUES = (None, "white", "black")
_DECISION_TABLE: dict[Kind, tuple[Region | None, Region | None, Region | None]] = {
    Kind.DRAWING:            (Region.BRIGHT,      Region.BRIGHT,      Region.DARK),
    Kind.UNCLEAR_LEVELS:     (None,               Region.BRIGHT,      Region.DARK),
    Kind.PHOTO:              (None,               None,               None),
    Kind.STROKES:            (Region.OPAQUE,      Region.OPAQUE,      Region.TRANSPARENT),
    Kind.BLACK_STROKES:      (Region.OPAQUE,      None,               Region.OPAQUE),
    Kind.SHEET:              (None,               Region.OPAQUE,      Region.TRANSPARENT),
    Kind.BLACK_SHEET:        (None,               Region.TRANSPARENT, Region.OPAQUE),
    Kind.DRAWING_WITH_ALPHA: (None,               Region.BRIGHT,      Region.DARK),
    Kind.ERASED_PHOTO:       (Region.TRANSPARENT, None,               Region.TRANSPARENT),
    Kind.CUT_OUT:            (None,               Region.OPAQUE,      Region.TRANSPARENT),
}  # fmt: skip


def select_hole(mask: Array, photo: Array | None, hole: HoleColor | None) -> Array:
    """Classify the uint8 `mask` and return its hole as 0 or 1.

    Raises:
        InputError: The decision table has no entry for this kind of mask and `hole`.
    """
    alpha = np.ascontiguousarray(mask[..., -1]) if count_channels(mask) in (2, 4) else None
    if alpha is not None and not cv2.hasNonZero(alpha):
        return np.zeros_like(alpha)  # an empty layer
    if alpha is None or (alpha.min() > 0 and np.ptp(alpha) <= NOISE):
        selection, is_clear = _select_by_colour(mask, hole)
        _look_up_region(
            Kind.PHOTO if _is_photo(mask, photo) else Kind.DRAWING if is_clear else Kind.UNCLEAR_LEVELS, hole
        )
        return selection

    opaque = select_bright(alpha)[0]
    region = _look_up_region(_classify_layer(mask, alpha, opaque, photo), hole)
    if region in (Region.BRIGHT, Region.DARK):
        background = np.uint8(255 if region is Region.DARK else 0)
        return _select_by_colour(np.where(opaque[..., None], get_color_planes(mask), background), hole)[0]
    return opaque if region is Region.OPAQUE else invert(opaque)


def _look_up_region(kind: Kind, hole: HoleColor | None) -> Region:
    regions = dict(zip(_HOLE_VALUES, _DECISION_TABLE[kind], strict=True))
    if region := regions[hole]:
        return region
    advice = [
        f'use `hole="{value}"` to fill its {region.value} part' for value, region in regions.items() if value and region
    ]
    advice.append("draw the hole in white on an opaque black image")
    raise InputError(f"the mask is {kind.value}, so the hole is ambiguous: {', or '.join(advice)}")


def _select_by_colour(mask: Array, hole: HoleColor | None) -> tuple[Array, bool]:
    """Select what differs from a black background or, for `hole="black"`, from a white one."""
    planes = cv2.split(np.ascontiguousarray(mask))[: get_color_planes(mask).shape[2]]
    plane = planes[0]
    for other in planes[1:]:
        plane = cv2.max(plane, other)
    if hole != "black":
        return select_bright(plane)
    if plane.max() <= 127:  # label ids: black is the id 0
        selection, is_clear = select_bright(plane)
        return invert(selection), is_clear
    for other in planes:
        plane = cv2.min(plane, other)
    if plane.max() <= 127:  # colours on black, with no white
        return invert(_select_by_colour(mask, "white")[0]), True
    return select_bright(cv2.bitwise_not(plane))


def _sample_grid(pixels: Array, shape: tuple[int, ...]) -> Array:
    """Sample the same relative positions in any image, for a mask of this `shape`."""
    size = min(shape[1], _SAMPLE_SIDE), min(shape[0], _SAMPLE_SIDE)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST_EXACT)


def _match_photo(colours: Array, photo: Array | None, shape: tuple[int, ...]) -> Array:
    """Return where the sampled RGB `colours` of a mask of this `shape` equal the photo's."""
    if photo is None:
        return np.zeros(colours.shape[:2], bool)
    return np.asarray(cv2.absdiff(colours, to_rgb8(_sample_grid(photo, shape))).max(2) <= NOISE // 2)


def _is_continuous_tone(colours: Array) -> bool:
    """Whether the [N,3] `colours` are more than a few paints and their blends."""
    counts = np.unique(colours.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32), return_counts=True)[1]
    return bool(np.sort(counts)[-12:].sum() < 0.6 * len(colours))


def _is_photo(mask: Array, photo: Array | None) -> bool:
    """Whether an opaque mask is a photo: the one being filled, or any with texture in most of its mid-tones."""
    colours = to_rgb8(_sample_grid(mask, mask.shape))
    red, green, blue = cv2.split(colours)
    brightness = cv2.max(cv2.max(red, green), blue)
    is_dark, is_light = brightness <= NOISE, cv2.min(cv2.min(red, green), blue) >= 255 - NOISE
    is_mid_tone = ~(is_dark | is_light)
    if not is_mid_tone.any():
        return False
    matches = _match_photo(colours, photo, mask.shape)
    if (matches & is_mid_tone).mean() > 0.2 and np.ptp(brightness[matches]) > NOISE:
        return True
    is_same_document = (matches & is_light).mean() > 0.5 and (matches & is_dark).any()
    if is_same_document and np.ptp(colours[~matches], axis=1).max(initial=0) > 2 * NOISE:
        return True  # with coloured paint on it
    has_texture = cv2.absdiff(brightness, cv2.medianBlur(brightness, 3)) > 1
    is_textured = is_mid_tone.mean() > 0.5 and (has_texture & (brightness < 255 - NOISE)).mean() > 0.1
    return bool(is_textured and _is_continuous_tone(colours[is_mid_tone] >> 3))


def _classify_layer(mask: Array, alpha: Array, opaque: Array, photo: Array | None) -> Kind:
    """Classify a mask with transparency, by its opaque pixels' content and by what lies on the image border."""
    border = np.concatenate([opaque[0], opaque[-1], opaque[:, 0], opaque[:, -1]])
    has_opaque_background = border.mean() > 0.5 and cv2.countNonZero(opaque) > 0.1 * opaque.size
    grid, is_solid = to_rgb8(_sample_grid(mask, mask.shape)), _sample_grid(alpha, mask.shape) == alpha.max()
    colours = grid[is_solid] if is_solid.any() else to_rgb8(mask)[opaque != 0]  # thinner than the grid

    is_uniform = np.ptp(colours, axis=0).max() <= NOISE
    is_copy = is_solid.any() and _match_photo(grid, photo, mask.shape)[is_solid].mean() > 0.8
    is_black = colours.max() <= 2 * NOISE
    if has_opaque_background:
        if is_copy or _is_continuous_tone(colours):
            return Kind.ERASED_PHOTO
        return Kind.BLACK_SHEET if is_black else Kind.SHEET if is_uniform else Kind.DRAWING_WITH_ALPHA
    if not is_uniform and (is_copy or _is_continuous_tone(colours)):
        return Kind.CUT_OUT
    return Kind.BLACK_STROKES if is_black else Kind.STROKES
