"""What Pillow lacks for HEIC and AVIF: 10-bit and 12-bit pixels, and color code points."""

import io
import struct
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from inpaintrt.arrays import Array, count_channels
from inpaintrt.errors import InputError, format_install_hint
from inpaintrt.io.color import create_nclx_profile

_HEIC_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}
_HIGH_DEPTH_FLAG, _TWELVE_BIT_FLAG, _SUBSAMPLED_ROWS_FLAG = 0x40, 0x20, 0x04  # in the third byte of an av1C box
_OPENCV_METADATA_TYPES = {
    "exif": cv2.IMAGE_METADATA_EXIF,
    "xmp": cv2.IMAGE_METADATA_XMP,
    "icc_profile": cv2.IMAGE_METADATA_ICCP,
}


def enable_heif() -> None:
    """Register HEIC with Pillow. It is an extra because the wheels of pillow-heif are under the GPL.

    Raises:
        InputError: pillow-heif is not installed.
    """
    try:
        from pillow_heif import register_heif_opener
    except ImportError as error:
        raise InputError(f"HEIC files need pillow-heif: {format_install_hint('heic')}") from error
    register_heif_opener(thumbnails=False)


def is_heic(data: bytes) -> bool:
    """Whether the file's brands are those of HEIC, and not of AVIF."""
    if data[4:8] != b"ftyp":
        return False
    brands = {data[offset : offset + 4] for offset in range(8, min(int.from_bytes(data[:4], "big"), 256), 4)}
    return bool(brands & _HEIC_BRANDS) and not brands & {b"avif", b"avis"}


def read_nclx_profile(data: bytes) -> dict[str, int] | None:
    """Return the primary image's colour code points, which Pillow does not expose for AVIF."""
    payloads = (x for box_type, x, is_primary in _list_properties(data) if is_primary and box_type == b"colr")
    nclx = next((payload for payload in payloads if payload.startswith(b"nclx")), None)
    return create_nclx_profile(*struct.unpack_from(">HH", nclx, 4)) if nclx else None


def decode_deep_avif(data: bytes) -> tuple[Array, int] | None:
    """Return the uint16 pixels, before any rotation, and the bit depth. Return None for an 8-bit file."""
    if not any(flags & _HIGH_DEPTH_FLAG for flags in _list_av1_flags(data)):
        return None
    from imagecodecs import avif_decode

    bit_depth = 12 if any(flags & _TWELVE_BIT_FLAG for flags in _list_av1_flags(data)) else 10
    pixels = avif_decode(data)  # 8 bits if only a gain map has more
    return (_rescale(pixels, bit_depth, 16), bit_depth) if pixels.dtype == np.uint16 else None


def decode_deep_heic(data: bytes) -> tuple[Array, int] | None:
    """Return the upright uint16 pixels and the bit depth. Return None for an 8-bit file."""
    from pillow_heif import open_heif

    file = open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    bit_depth = file.info["bit_depth"]
    return (_rescale(np.asarray(file), bit_depth, 16), min(bit_depth, 12)) if bit_depth > 8 else None


def has_full_chroma(avif: bytes) -> bool:
    """Whether the file has more color resolution than 4:2:0."""
    return not all(flags & _SUBSAMPLED_ROWS_FLAG for flags in _list_av1_flags(avif))


def encode_deep_avif(pixels: Array, bit_depth: int, options: dict[str, Any]) -> bytes:
    """Encode uint16 `pixels` with Pillow's `options`. OpenCV writes 4:2:0, or lossless 4:4:4 at quality 100."""
    order = {1: [0], 2: [0, 0, 0, 1], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[count_channels(pixels)]
    samples = np.ascontiguousarray(_rescale(np.atleast_3d(pixels)[..., order], 16, bit_depth))
    metadata = {
        metadata_type: np.frombuffer(options[key].removeprefix(b"Exif\0\0"), np.uint8)
        for key, metadata_type in _OPENCV_METADATA_TYPES.items()
        if key in options
    }
    parameters = [cv2.IMWRITE_AVIF_DEPTH, bit_depth, cv2.IMWRITE_AVIF_QUALITY, options["quality"]]
    is_encoded, data = cv2.imencodeWithMetadata(".avif", samples, [*metadata], [*metadata.values()], parameters)
    if not is_encoded:
        raise ValueError("OpenCV's encoder failed")
    return data.tobytes()


def encode_deep_heic(pixels: Array, bit_depth: int, options: dict[str, Any]) -> bytes:
    """Encode uint16 `pixels` with Pillow's `options`."""
    from pillow_heif import encode

    mode = ("I", "LA", "RGB", "RGBA")[count_channels(pixels) - 1]
    encode(f"{mode};16", pixels.shape[1::-1], pixels.tobytes(), file := io.BytesIO(), bit_depth=bit_depth, **options)
    return file.getvalue()


def write_code_points(data: bytes, primaries: int, transfer: int) -> bytes:
    """Set the code points of an AVIF that libavif wrote. Its `nclx` box overrides the bitstream's values."""
    offset = data.index(b"colrnclx") + 8
    return data[:offset] + struct.pack(">HH", primaries, transfer) + data[offset + 4 :]


def _rescale(pixels: Array, source_depth: int, target_depth: int) -> Array:
    return np.rint(pixels * np.float32((2**target_depth - 1) / (2**source_depth - 1))).astype(np.uint16)


def _list_av1_flags(avif: bytes) -> list[int]:
    """Return the format flags of every item, since a grid has them on its tiles."""
    return [payload[2] for box_type, payload, _ in _list_properties(avif) if box_type == b"av1C"]


def _list_properties(data: bytes) -> list[tuple[bytes, bytes, bool]]:
    """Return each item property's box type and payload, and whether the primary image has it."""
    meta = dict(_iterate_boxes(dict(_iterate_boxes(data)).get(b"meta", b"")[4:]))
    if b"pitm" not in meta:
        return []
    boxes = dict(_iterate_boxes(meta[b"iprp"]))
    primary_indices = _read_associations(boxes[b"ipma"])[int.from_bytes(meta[b"pitm"][4:], "big")]
    return [(*box, index in primary_indices) for index, box in enumerate(_iterate_boxes(boxes[b"ipco"]), 1)]


def _iterate_boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each box's type and payload."""
    offset = 0
    while offset + 8 <= len(data):
        size, box_type = struct.unpack_from(">I4s", data, offset)
        if size < 8:  # the media data, which runs to the end or has a 64-bit size
            return
        yield box_type, data[offset + 8 : offset + size]
        offset += size


def _read_associations(ipma: bytes) -> dict[int, list[int]]:
    """Return the 1-based property indices of each item."""
    id_format, index_format, index_mask = ("I" if ipma[0] else "H"), *(("H", 0x7FFF) if ipma[3] & 1 else ("B", 0x7F))
    associations, offset = {}, 8
    for _ in range(int.from_bytes(ipma[4:8], "big")):
        item_id, count = struct.unpack_from(f">{id_format}B", ipma, offset)
        entry = struct.Struct(f">{id_format}B{count}{index_format}")
        associations[item_id] = [index & index_mask for index in entry.unpack_from(ipma, offset)[2:]]
        offset += entry.size
    return associations
