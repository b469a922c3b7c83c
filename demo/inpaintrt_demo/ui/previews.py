"""Reduced PNG copies for display. The browser can decode them whatever the original's format and size."""

from dataclasses import replace

import cv2
import numpy as np

from inpaintrt.arrays import Array, resize
from inpaintrt.io.decode import Photo
from inpaintrt.io.encode import encode_photo

MAX_PREVIEW_SIDE = 1280


def encode_photo_preview(photo: Photo) -> bytes:
    """Return a preview of `photo` with its alpha and colour profile."""
    return encode_photo(replace(photo, pixels=resize(photo.pixels, *_get_preview_size(photo.pixels))), "PNG")


def encode_hole_preview(hole: Array) -> bytes:
    """Return a preview that is opaque wherever it covers a non-zero pixel of `hole`, so thin lines stay visible."""
    coverage = resize((hole != 0) * np.uint16(65535), *_get_preview_size(hole))
    alpha = (coverage != 0) * np.uint8(255)
    return encode_photo(Photo(cv2.merge([alpha] * 4)), "PNG")


def _get_preview_size(pixels: Array) -> tuple[int, int]:
    height, width = pixels.shape[:2]
    scale = min(1.0, MAX_PREVIEW_SIDE / max(height, width))
    return max(round(width * scale), 1), max(round(height * scale), 1)
