"""Encoding of a `Photo` with its depth, alpha and metadata."""

import io
import struct
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from inpaintrt.arrays import Array, count_channels, to_8bit, to_rgb8
from inpaintrt.errors import InputError
from inpaintrt.io.color import convert_to_srgb, create_nclx_profile, get_code_points, get_icc_profile
from inpaintrt.io.descriptions import encode_iptc_segment
from inpaintrt.io.files import FORMAT_BY_SUFFIX, write_atomically
from inpaintrt.io.heif import enable_heif, encode_deep_avif, encode_deep_heic, write_code_points
from inpaintrt.io.metadata import build_exif
from inpaintrt.io.photo import Metadata, Photo
from inpaintrt.io.png import encode_png

_DEFAULT_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 97, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True, "quality": 20, "method": 2},
    "AVIF": {"quality": 95, "subsampling": "4:4:4", "speed": 8},
    "HEIF": {"quality": 90, "chroma": 444},
}
_DEEP_ENCODERS = {"AVIF": encode_deep_avif, "HEIF": encode_deep_heic}
_MAX_SIDE = {"JPEG": 65500, "WEBP": 16383}
_SRGB_TOLERANCE = 2  # grey levels by which two variants of the sRGB profile may differ


def get_output_format(path: Path) -> str:
    """Return Pillow's name for the format that the suffix of `path` selects.

    Raises:
        InputError: The suffix is unknown, or its encoder is not installed.
    """
    if path.suffix.lower() not in FORMAT_BY_SUFFIX:
        raise InputError(f"cannot tell which format {path} should have: end it in {', '.join(FORMAT_BY_SUFFIX)}")
    if (file_format := FORMAT_BY_SUFFIX[path.suffix.lower()]) == "HEIF":
        enable_heif()
    return file_format


def to_pil(pixels: Array, metadata: Metadata) -> Image.Image:
    """Wrap `pixels` in a PIL image whose `info` holds `metadata`."""
    image = Image.fromarray(pixels)
    image.info.update(metadata.items())
    return image


def write_photo(photo: Photo, path: Path) -> None:
    """Write `photo` atomically, in the format of the suffix of `path`. Raises `InputError` as `encode_photo` does."""
    write_atomically(path, encode_photo(photo, get_output_format(path)))


def encode_photo(photo: Photo, file_format: str) -> bytes:
    """Encode `photo`. PNG, TIFF and BMP are lossless, and so is WebP unless the photo came from a lossy WebP.

    Args:
        photo: PNG and TIFF keep its 16 bits, and AVIF and HEIC its `bit_depth`.
        file_format: One of the values of `FORMAT_BY_SUFFIX`.

    Raises:
        InputError: The format cannot hold the photo's size, transparency or colours.
    """
    pixels, metadata = photo.pixels, photo.metadata
    options = _DEFAULT_OPTIONS.get(file_format, {}) | (photo.encoder_options if file_format == photo.format else {})
    if max(pixels.shape[:2]) > _MAX_SIDE.get(file_format, np.inf):
        raise InputError(f"{file_format} holds at most {_MAX_SIDE[file_format]} px a side: write a .png")
    if file_format == "PNG":
        return encode_png(pixels, metadata)
    if file_format in ("JPEG", "BMP"):
        pixels = _drop_opaque_alpha(pixels, file_format)

    code_points = get_code_points(metadata) if file_format in ("AVIF", "HEIF") else None
    is_gray = count_channels(pixels) < 3 and file_format != "WEBP"
    profile = None if code_points else get_icc_profile(metadata, is_gray)
    if file_format == "TIFF":
        from inpaintrt.io.tiff import encode_tiff

        return encode_tiff(pixels, metadata | {"icc_profile": profile}, **options)

    options |= {key: metadata[key] for key in ("exif", "xmp", "dpi", "comment") if key in metadata}
    if file_format in ("WEBP", "AVIF", "HEIF") and metadata.keys() & {"dpi", "iptc"}:
        options["exif"] = build_exif(metadata).tobytes()
    if file_format == "HEIF":
        enable_heif()
        options |= create_nclx_profile(*code_points) if code_points else {}
    if profile:
        options["icc_profile"] = profile
        pixels = _apply_profile(to_8bit(pixels), profile) if file_format == "BMP" else pixels
    try:
        if file_format == "JPEG" and "iptc" in metadata:
            options["extra"] = encode_iptc_segment(metadata["iptc"])
        if pixels.dtype == np.uint16 and file_format in _DEEP_ENCODERS:
            data = _DEEP_ENCODERS[file_format](pixels, photo.bit_depth, options)
        else:
            Image.fromarray(to_8bit(pixels)).save(file := io.BytesIO(), file_format, **options)
            data = file.getvalue()
    except (ValueError, OSError, RuntimeError, struct.error, cv2.error) as error:
        raise InputError(f"{file_format} cannot hold this photo ({error}): write a .png") from error
    return write_code_points(data, *code_points) if code_points and file_format == "AVIF" else data


def _drop_opaque_alpha(pixels: Array, file_format: str) -> Array:
    if count_channels(pixels) not in (2, 4):
        return pixels
    if pixels[..., -1].min() < np.iinfo(pixels.dtype).max:
        raise InputError(f"{file_format} cannot hold this photo's transparency: write a .png")
    return pixels[..., :3] if count_channels(pixels) == 4 else pixels[..., 0]


def _apply_profile(pixels: Array, profile: bytes) -> Array:
    """Convert to sRGB for a format that holds no profile. Pixels that are sRGB already stay exact."""
    try:
        converted = convert_to_srgb(Image.fromarray(pixels), profile)
    except OSError:  # a viewer ignores such a profile too
        return pixels
    return pixels if cv2.absdiff(converted, to_rgb8(pixels)).max() <= _SRGB_TOLERANCE else converted
