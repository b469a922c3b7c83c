"""Classification of a mask, and the decision table that gives the hole for each kind."""

from functools import reduce
from typing import Literal

import cv2
import numpy as np

from inpaintrt.arrays import Array, count_channels, get_color_planes, to_rgb8
from inpaintrt.errors import InputError
from inpaintrt.io.mask_levels import NOISE, find_foreground, has_unclear_background, invert

HoleColor = Literal["white", "black"]
_SAMPLE_SIDE = 128  # color statistics come from a grid of at most this many pixels a side

# For each kind of mask: its description, then the part that is the hole for `hole` None, "white" and "black".
_DECISION_TABLE = {
    "unclear":       ("a set of levels with no clear background", None,          "bright",      "dark"),
    "photo":         ("a photo, with or without paint on it",     None,          None,          None),
    "strokes":       ("strokes on a transparent layer",           "opaque",      "opaque",      "transparent"),
    "black_strokes": ("black strokes on a transparent layer",     "opaque",      None,          "opaque"),
    "sheet":         ("a plain sheet with a transparent part",    None,          "opaque",      "transparent"),
    "black_sheet":   ("a black sheet with a transparent part",    None,          "transparent", "opaque"),
    "drawing":       ("a drawing with a transparent part",        None,          "bright",      "dark"),
    "erased_photo":  ("a photo with a part erased",               "transparent", None,          "transparent"),
    "cut_out":       ("a cut-out of a photo",                     None,          "opaque",      "transparent"),
}  # fmt: skip


def interpret_mask(mask: Array, photo: Array | None, hole: HoleColor | None) -> Array:
    """Return the hole of the uint8 `mask` as 0 or 1. Raises `InputError` if the decision table has no entry for it."""
    colors = get_color_planes(mask)
    alpha = np.ascontiguousarray(mask[..., -1]) if count_channels(mask) in (2, 4) else None
    if alpha is None or (alpha.min() > 0 and np.ptp(alpha) <= NOISE):
        if _is_photo(mask, photo):
            _look_up_part("photo", hole)
        return _find_colored_part(colors, hole)
    if not cv2.hasNonZero(opaque := find_foreground(alpha)):
        return opaque
    part = _look_up_part(_classify_layer(mask, alpha, opaque, photo), hole)
    if part in ("bright", "dark"):
        return _find_colored_part(np.where(opaque[..., None], colors, np.uint8(255 if part == "dark" else 0)), hole)
    return opaque if part == "opaque" else find_foreground(alpha.max() - alpha)


def _look_up_part(kind: str, hole: HoleColor | None) -> str:
    description, *row = _DECISION_TABLE[kind]
    parts = dict(zip((None, "white", "black"), row, strict=True))
    if part := parts[hole]:
        return part
    advice = [f'use `hole="{value}"` to fill its {part} part' for value, part in parts.items() if value and part]
    advice.append("draw the hole in white on an opaque black image")
    raise InputError(f"the mask is {description}, so the hole is ambiguous: {', or '.join(advice)}")


def _find_colored_part(colors: Array, hole: HoleColor | None) -> Array:
    """Return what differs from a black background or, for `hole="black"`, from a white one if there is white."""
    darkest, brightest = reduce(cv2.min, planes := cv2.split(np.ascontiguousarray(colors))), reduce(cv2.max, planes)
    plane = cv2.bitwise_not(darkest) if (is_white := hole == "black" and darkest.max() > 127) else brightest
    if len(planes) == 3 and np.array_equal(plane[:17, :17], np.pad(np.ones((16, 16)), (0, 1))):
        plane[:16, :16] = 0  # lossy WebP's first macroblock has no neighbor to predict from, and may be off by 1
    if has_unclear_background(plane, foreground := find_foreground(plane, cv2.subtract(brightest, darkest))):
        _look_up_part("unclear", hole)
    return invert(foreground) if hole == "black" and not is_white else foreground


def _sample_grid(pixels: Array, shape: tuple[int, ...]) -> Array:
    """Sample the same relative positions in any image, for a mask of this `shape`."""
    return cv2.resize(pixels, np.minimum(shape[1::-1], _SAMPLE_SIDE).tolist(), interpolation=cv2.INTER_NEAREST_EXACT)


def _sample_colors(mask: Array, photo: Array | None) -> tuple[Array, Array]:
    """Return a grid of the mask's RGB colors, and where they equal the photo's."""
    colors = to_rgb8(_sample_grid(mask, mask.shape))
    if photo is None:
        return colors, np.zeros(colors.shape[:2], bool)
    return colors, cv2.absdiff(colors, to_rgb8(_sample_grid(photo, mask.shape))).max(2) <= NOISE // 2


def _is_continuous_tone(colors: Array) -> bool:
    """Whether the [N,3] `colors` are more than a few paints and their blends."""
    counts = np.unique(colors.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32), return_counts=True)[1]
    return bool(np.sort(counts)[-12:].sum() < 0.6 * len(colors))


def _is_photo(mask: Array, photo: Array | None) -> bool:
    """Whether an opaque mask is a photo: the one being filled, or any with texture in most of its mid-tones."""
    colors, matches = _sample_colors(mask, photo)
    brightness = reduce(cv2.max, cv2.split(colors))
    is_dark, is_light = brightness <= NOISE, reduce(cv2.min, cv2.split(colors)) >= 255 - NOISE
    is_mid_tone = ~(is_dark | is_light)
    if (matches & is_mid_tone).mean() > 0.2 and np.ptp(brightness[matches]) > NOISE:
        return True
    is_same_document = (matches & is_light).mean() > 0.5 and (matches & is_dark).any()
    if is_same_document and np.ptp(colors[~matches], axis=1).max(initial=0) > 2 * NOISE:
        return True  # with colored paint on it
    has_texture = cv2.absdiff(brightness, cv2.medianBlur(brightness, 3)) > 1
    is_textured = is_mid_tone.mean() > 0.5 and (has_texture & (brightness < 255 - NOISE)).mean() > 0.1
    return bool(is_textured and _is_continuous_tone(colors[is_mid_tone] >> 3))


def _classify_layer(mask: Array, alpha: Array, opaque: Array, photo: Array | None) -> str:
    """Classify a mask with transparency, by its opaque pixels' content and by what lies on the image border."""
    (grid, matches), is_solid = _sample_colors(mask, photo), _sample_grid(alpha, mask.shape) == alpha.max()
    colors = grid[is_solid] if is_solid.any() else to_rgb8(mask)[opaque != 0]  # thinner than the grid
    is_photo = (is_solid.any() and matches[is_solid].mean() > 0.8) or _is_continuous_tone(colors)
    is_uniform, is_black = np.ptp(colors, axis=0).max() <= NOISE, colors.max() <= 2 * NOISE
    border = np.concatenate([opaque[0], opaque[-1], opaque[:, 0], opaque[:, -1]])
    if border.mean() > 0.5 and cv2.countNonZero(opaque) > 0.1 * opaque.size:
        return "erased_photo" if is_photo else "black_sheet" if is_black else "sheet" if is_uniform else "drawing"
    return "cut_out" if is_photo and not is_uniform else "black_strokes" if is_black else "strokes"
