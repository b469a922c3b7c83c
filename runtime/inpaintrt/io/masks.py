"""Normalisation of any mask to a hole: a [H,W] uint8 array that is 1 where the photo is filled and 0 elsewhere."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path

import cv2
import numpy as np

from inpaintrt.arrays import Array, count_channels, expand_window, find_bounds, resize
from inpaintrt.errors import InputError
from inpaintrt.io.encode import write_photo
from inpaintrt.io.mask_kinds import HoleColor, interpret_mask
from inpaintrt.io.mask_levels import binarize, find_binary_foreground, invert
from inpaintrt.io.photo import Photo

__all__ = [
    "MOSTLY_HOLE_NOTE",
    "HoleColor",
    "check_mask_suffix",
    "combine_holes",
    "decode_hole",
    "dilate_hole",
    "find_hole",
    "is_mostly_hole",
    "resize_hole",
    "write_mask",
]

MOSTLY_HOLE_NOTE = "%s is over 90%% hole, so pass it back with --hole white"
_MAX_HOLE_FRACTION = 0.9
_LOSSLESS_SUFFIXES = (".png", ".tif", ".tiff", ".bmp")
_FLOAT_OVERSHOOT = 0.3  # how far resampling may carry a float mask beyond 0 to 1


def find_hole(mask: Array, photo: Array, hole: HoleColor | None = None, grow: int = 0) -> Array:
    """Return the hole that `mask` marks on `photo`, at the photo's size. It may share memory with `mask`.

    Args:
        mask: [H,W] or [H,W,1 to 4] of any boolean, integer or float type, with the photo's aspect ratio.
        photo: The pixels to fill.
        hole: The mask's colour that marks the hole. By default it is inferred.
        grow: The radius in pixels by which to dilate the hole.

    Raises:
        InputError: An argument is invalid, or the mask is ambiguous, probably inverted or all hole.
    """
    if hole not in (None, "white", "black"):
        raise InputError(f"`hole` must be 'white' or 'black', not {hole!r}")
    if grow < 0:
        raise InputError(f"`grow` must be 0 or more pixels, not {grow}")
    if mask.ndim not in (2, 3) or count_channels(mask) > 4 or mask.size == 0 or mask.dtype.kind not in "buif":
        raise InputError(f"the mask must be numbers of shape [H,W] or [H,W,1 to 4], not {mask.dtype} {mask.shape}")
    _check_aspect_ratio(mask, photo)

    hole_mask = resize_hole(decode_hole(mask, photo, hole), *photo.shape[:2])
    if is_mostly_hole(hole_mask):
        if hole_mask.all():
            advice = "mark only what to remove" + ("" if hole else ', or use `hole="black"` for colours on white')
            raise InputError(f"the mask is all hole, which leaves nothing to fill from: {advice}")
        if hole is None:
            advice = _advise_inversion(mask, photo)
            raise InputError(f"the mask is {hole_mask.mean():.0%} hole, so it is probably inverted: {advice}")
    if grow and cv2.hasNonZero(hole_mask):
        hole_mask = dilate_hole(hole_mask, grow)
        if cv2.countNonZero(hole_mask) == hole_mask.size:
            raise InputError(f"`grow={grow}` makes the mask all hole, which leaves nothing to fill from: use less")
    return hole_mask


def combine_holes(holes: Sequence[Array], grow: int = 0) -> Array:
    """Return the union of `holes` at the size of the first, dilated by `grow`. Raises InputError as `find_hole` does.

    Each of `holes` is [H,W] uint8 and non-zero inside: from `find_hole`, a selection, or a search for overlays.
    """
    union = reduce(cv2.max, (resize_hole(binarize(hole_mask, 0), *holes[0].shape) for hole_mask in holes))
    return find_hole(union, union, "white", grow)


def check_mask_suffix(path: Path) -> None:
    """Raise `InputError` unless `write_mask` stores a hole at `path` exactly."""
    if path.suffix.lower() not in _LOSSLESS_SUFFIXES:
        raise InputError(f"`save_mask` must be lossless, so end {path} in {', '.join(_LOSSLESS_SUFFIXES)}")


def write_mask(hole_mask: Array, path: Path) -> None:
    """Write `hole_mask` atomically, white on black."""
    write_photo(Photo(np.ascontiguousarray(hole_mask) * np.uint8(255)), path)


def decode_hole(mask: Array, photo: Array | None = None, hole: HoleColor | None = None) -> Array:
    """Return the hole at the mask's own size. The arguments are those of `find_hole`.

    Raises:
        InputError: The mask is ambiguous, or has negative or non-finite values.
    """
    levels = _convert_to_uint8(mask)
    if count_channels(levels) == 1 and (binary := find_binary_foreground(levels.reshape(mask.shape[:2]))) is not None:
        return invert(binary) if hole == "black" else binary
    return interpret_mask(levels, photo, hole)


def is_mostly_hole(hole_mask: Array) -> bool:
    top = hole_mask[: len(hole_mask) // 8 + 1]  # usually has enough known pixels to skip counting the rest
    limit = _MAX_HOLE_FRACTION * hole_mask.size
    return top.size - cv2.countNonZero(top) < hole_mask.size - limit and cv2.countNonZero(hole_mask) > limit


def _advise_inversion(mask: Array, photo: Array) -> str:
    """Name the values of `hole` that this mask accepts, each with the fraction that it would fill."""
    options = []
    for hole in ("black", "white"):
        with suppress(InputError):
            options.append(f'`hole="{hole}"` to fill {decode_hole(mask, photo, hole).mean():.0%} of the photo')
    return f"use {', or '.join(options)}"


def _convert_to_uint8(mask: Array) -> Array:
    """Convert to uint8 levels, keeping every label id above zero."""
    if mask.dtype == np.uint8:
        return mask
    if mask.dtype == bool:  # True is 1 in NumPy and 255 in Pillow
        return mask.view(np.uint8) if count_channels(mask) == 1 else mask * np.uint8(255)
    low, high = float(mask.min()), float(mask.max())
    is_unit_range = mask.dtype.kind == "f" and high <= 1 + _FLOAT_OVERSHOOT
    if not np.isfinite([low, high]).all() or low < -_FLOAT_OVERSHOOT * (mask.dtype.kind == "f") * max(high, 1):
        raise InputError("the mask has negative or non-finite values: use 0 to keep and 1 or 255 for the hole")
    if is_unit_range or (mask.dtype.kind == "f" and high <= 255 * (1 + _FLOAT_OVERSHOOT)):
        return np.rint(mask * np.float32(255 if is_unit_range else 1)).clip(0, 255).astype(np.uint8)
    if high <= 255:
        return mask.astype(np.uint8)
    return np.ceil(mask * np.float32(255 / high)).clip(0, 255).astype(np.uint8)


def _check_aspect_ratio(mask: Array, photo: Array) -> None:
    (mask_height, mask_width), (height, width) = mask.shape[:2], photo.shape[:2]
    # Scaling rounds a side of the smaller image by up to one pixel.
    if abs(mask_width * height - mask_height * width) >= max(mask_width, mask_height, width, height):
        raise InputError(
            f"the mask is {mask_width}x{mask_height} but the photo is {width}x{height}: "
            "use a mask with the photo's aspect ratio"
        )


def resize_hole(hole_mask: Array, height: int, width: int) -> Array:
    if hole_mask.shape == (height, width):
        return hole_mask
    coverage = resize(hole_mask * np.uint8(255), width, height)
    # When downscaling, keep lines that have become thinner than a pixel.
    return binarize(coverage, 127 if coverage.size > hole_mask.size else 0)


def dilate_hole(hole_mask: Array, radius: int) -> Array:
    window = expand_window(find_bounds(hole_mask), radius, hole_mask.shape)
    dilated = np.zeros_like(hole_mask)
    dilated[window] = cv2.distanceTransform(invert(hole_mask[window]), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= radius
    return dilated
