"""What Pillow lacks for PNG: 16-bit channels, colour chunks and fast compression."""

import io
import struct

import cv2
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from inpaintrt.arrays import Array, count_channels
from inpaintrt.io.color import create_nclx_profile, get_code_points, get_icc_profile, is_icc_representable
from inpaintrt.io.metadata import PNG_TEXT_KEYS
from inpaintrt.io.photo import Metadata

_SIGNATURE_SIZE, _HEADER_SIZE = 8, 33  # the header ends with IHDR
_BIT_DEPTH_OFFSET = 24


def decode_png_pixels(image: Image.Image, data: bytes) -> Array | None:
    """Decode the layouts that Pillow narrows or whose transparent level it misses. Return None for the others."""
    if data[_BIT_DEPTH_OFFSET] != 16 and not (image.mode in ("1", "L") and "transparency" in image.info):
        return None
    from imagecodecs import png_decode

    return png_decode(data)


def read_cicp_chunk(data: bytes) -> dict[str, int] | None:
    """Return the code points of the file's cICP chunk, if it has one."""
    offset, chunk_type = _SIGNATURE_SIZE, b""
    while chunk_type != b"IDAT":
        size, chunk_type = struct.unpack_from(">I4s", data, offset)
        if chunk_type == b"cICP":
            return create_nclx_profile(data[offset + 8], data[offset + 9])
        offset += size + 12
    return None


def encode_png(pixels: Array, metadata: Metadata) -> bytes:
    """Encode pixels of any layout and depth, with their metadata."""
    if count_channels(pixels) == 2:  # OpenCV, which compresses several times faster than Pillow, lacks this layout
        from imagecodecs import png_encode

        data = bytes(png_encode(np.ascontiguousarray(pixels), level=1))
    else:
        conversion = {3: cv2.COLOR_RGB2BGR, 4: cv2.COLOR_RGBA2BGRA}.get(count_channels(pixels))
        data = cv2.imencode(".png", pixels if conversion is None else cv2.cvtColor(pixels, conversion))[1].tobytes()
    if not metadata:
        return data
    return data[:_HEADER_SIZE] + _encode_metadata_chunks(metadata, count_channels(pixels) < 3) + data[_HEADER_SIZE:]


def _encode_metadata_chunks(metadata: Metadata, is_gray: bool) -> bytes:
    """Have Pillow write the chunks into a 1x1 image, and cut them out."""
    chunks, options = PngInfo(), {key: metadata[key] for key in ("icc_profile", "exif", "dpi") if key in metadata}
    if code_points := get_code_points(metadata):
        chunks.add(b"cICP", bytes([*code_points, 0, 1]))
        if is_icc_representable(metadata):  # for viewers that predate cICP
            options["icc_profile"] = get_icc_profile(metadata, is_gray)
    if "srgb" in metadata:
        chunks.add(b"sRGB", bytes([metadata["srgb"]]))
    for key, chunk_type in (("gamma", b"gAMA"), ("chromaticity", b"cHRM")):
        if key in metadata:
            chunks.add(chunk_type, np.rint(np.atleast_1d(metadata[key]) * 100_000).astype(">u4").tobytes())
    for key in filter(metadata.get, PNG_TEXT_KEYS):
        chunks.add_text(key, metadata[key])
    if "xmp" in metadata:
        chunks.add_itxt("XML:com.adobe.xmp", metadata["xmp"])
    if iptc := metadata.get("iptc"):
        chunks.add_text("Raw profile type iptc", f"\niptc\n{len(iptc):8}\n{iptc.hex()}\n")
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "PNG", pnginfo=chunks, **options)
    data = file.getvalue()
    return data[_HEADER_SIZE : data.rindex(b"IDAT") - 4]
