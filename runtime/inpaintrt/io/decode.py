"""Decoding of image files and PIL images to a `Photo`."""

import io
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from inpaintrt.arrays import Array, to_rgb8
from inpaintrt.errors import InputError
from inpaintrt.io.color import convert_to_srgb
from inpaintrt.io.file_types import FileType, check_file_type
from inpaintrt.io.heif import (
    decode_deep_avif,
    decode_deep_heic,
    enable_heif,
    has_full_chroma,
    is_heic,
    read_nclx_profile,
)
from inpaintrt.io.metadata import create_photo, read_exif
from inpaintrt.io.photo import MAX_PIXELS, Photo, TooLargeError, check_image_count, check_pixel_count
from inpaintrt.io.png import decode_png_pixels, read_cicp_chunk

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "AVIF")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# What the decoders raise on a damaged file.
_DECODER_ERRORS = (
    OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError, LookupError, ArithmeticError, struct.error
)  # fmt: skip
_DEEP_DECODERS = {"AVIF": decode_deep_avif, "HEIF": decode_deep_heic}
_LOSSY_WEBP_OPTIONS = {"lossless": False, "quality": 90, "method": 4}

# Pillow's own guard is process-wide and refuses at 179 megapixels; raise it to our limit, no further.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def read_file(path: Path) -> bytes:
    """Return the bytes of `path`, or raise `InputError` with the cause."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_photo(path: Path) -> Photo:
    """Read and decode `path`. Raises `InputError` as `read_file` and `decode_photo` do."""
    return decode_photo(read_file(path), str(path))


def read_rgb(path: Path) -> Array:
    """Read `path` as [H,W,3] uint8. Raises `InputError` as `read_photo` does."""
    return to_rgb8(read_photo(path).pixels)


def decode_photo(data: bytes, name: str, max_pixels: int = MAX_PIXELS) -> Photo:
    """Decode a file's bytes, whose content decides the format.

    Args:
        data: The whole file.
        name: What error messages call the file.
        max_pixels: The limit, which is checked from the header before any decoding.

    Raises:
        TooLargeError: The image has more than `max_pixels`.
        InputError: The file is empty, damaged, unsupported or holds several images.
    """
    try:
        if data.startswith(_TIFF_SIGNATURES):
            from inpaintrt.io.tiff import decode_tiff

            return decode_tiff(data, name, max_pixels)
        return _decode_with_pillow(data, name, max_pixels)
    except Image.DecompressionBombError as error:
        raise TooLargeError(name, max_pixels) from error
    except UnidentifiedImageError as error:
        check_file_type(data, FileType.IMAGE, name)
        raise InputError(f"{name} is not {FileType.IMAGE.value}, or is damaged") from error
    except _DECODER_ERRORS as error:
        raise InputError(f"{name} is truncated or damaged ({' '.join(str(error).split())})") from error


def from_pil(image: Image.Image, name: str = "the image") -> Photo:
    """Convert `image` to what a viewer shows, without changing it.

    Raises:
        InputError: Its pixels are floating-point, or do not fit 16 bits.
    """
    image.load()
    info = dict(image.info)
    if image.mode == "F":
        raise InputError(f"{name} has floating-point pixels: save it with 8 or 16 bits per channel")
    profile = info.pop("icc_profile", None) if image.mode in ("CMYK", "LAB") else None  # it does not describe RGB
    if image.mode.startswith("I"):
        pixels = _convert_integer_image(image, name)
    elif image.mode == "CMYK" and profile:
        pixels = convert_to_srgb(image, profile)
    else:
        mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + ("A" if image.has_transparency_data else "")
        pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    photo = create_photo(pixels, info, read_exif(image))
    if image.mode.startswith("I") and "transparency" in info:  # PIL has no mode for 16-bit grey with alpha
        photo.metadata["transparency"] = info["transparency"]
    return photo


def _decode_with_pillow(data: bytes, name: str, max_pixels: int) -> Photo:
    if is_heic(data):
        try:
            enable_heif()
        except InputError as error:
            raise InputError(f"cannot read {name}: {error}") from error
    with Image.open(io.BytesIO(data), formats=("HEIF",) if is_heic(data) else _PILLOW_FORMATS) as image:
        check_pixel_count(image.width * image.height, name, max_pixels)
        check_image_count(_count_images(image), name)
        file_format = "JPEG" if image.format == "MPO" else str(image.format)
        if file_format == "AVIF" and "icc_profile" not in image.info:
            image.info["nclx_profile"] = read_nclx_profile(data)
        if file_format in _DEEP_DECODERS and (deep := _DEEP_DECODERS[file_format](data)):
            photo = create_photo(deep[0], image.info, read_exif(image))
            options = {"quality": 100} if file_format == "AVIF" and has_full_chroma(data) else {}
            return replace(photo, format=file_format, encoder_options=options, bit_depth=deep[1])
        image.load()
        if file_format == "PNG":
            image.info["nclx_profile"] = read_cicp_chunk(data)
        pixels = decode_png_pixels(image, data) if file_format == "PNG" else None
        photo = from_pil(image, name) if pixels is None else create_photo(pixels, image.info, read_exif(image))
    is_lossy_webp = file_format == "WEBP" and _is_lossy_webp(data)
    return replace(photo, format=file_format, encoder_options=_LOSSY_WEBP_OPTIONS if is_lossy_webp else {})


def _count_images(image: Any) -> int:
    if image.format == "MPO":  # a phone's gain map, depth map or preview is not an image of its own
        return sum(entry["Attribute"]["MPType"].startswith("Multi-Frame") for entry in image.mpinfo[0xB002])
    return getattr(image, "n_frames", 1)


def _convert_integer_image(image: Image.Image, name: str) -> Array:
    values = np.asarray(image)
    if values.min() < 0 or values.max() > 65535:
        raise InputError(f"{name} has values outside 0 to 65535: save it with 8 or 16 bits per channel")
    return values.astype(np.uint16)


def _is_lossy_webp(data: bytes) -> bool:
    offset = 12  # of the first RIFF chunk
    while offset < len(data) and data[offset : offset + 4] != b"VP8 ":
        size = int.from_bytes(data[offset + 4 : offset + 8], "little")
        offset += 8 + size + size % 2
    return offset < len(data)
