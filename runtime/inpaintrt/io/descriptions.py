"""XMP and IPTC, which hold a photo's copyright, caption, keywords and rating."""

import re
import struct
from collections.abc import Mapping
from typing import Any

from PIL.ExifTags import Base as Tag

_IPTC_RESOURCE = 0x0404  # among Photoshop's resources
_IPTC_PREVIEW_DATASETS = {(2, 200), (2, 201), (2, 202)}
# XMP properties that embed a picture of the unfilled photo, refer to one appended to the file, or rotate it again.
_STALE_PROPERTY = (
    rb"(?:xmp|xap):Thumbnails|(?:GImage|GDepth|Device|Container|GContainer|hdrgm):\w+|xmpNote:HasExtendedXMP"
    rb"|G?Camera:(?:MotionPhoto|MicroVideo)\w*|tiff:Orientation"
)
_STALE_ELEMENT = re.compile(rb"<(" + _STALE_PROPERTY + rb")\b(?:[^<>]*/>|.*?(?:</\1\s*>|\Z))", re.DOTALL)
_STALE_ATTRIBUTE = re.compile(rb"\s(?:" + _STALE_PROPERTY + rb""")\s*=\s*(?:"[^"<]*"|'[^'<]*')""")


def read_descriptions(info: Mapping[Any, Any], exif: Mapping[int, Any]) -> dict[str, bytes]:
    """Return the "xmp" and "iptc" that Pillow's `info` or `exif` holds, without their thumbnails."""
    descriptions = {}
    if xmp := info.get("xmp") or decode_raw_profile(info.get("Raw profile type xmp", "")):
        xmp = xmp.encode() if isinstance(xmp, str) else xmp
        descriptions["xmp"] = _STALE_ATTRIBUTE.sub(b"", _STALE_ELEMENT.sub(b"", xmp)).rstrip(b"\0")
    resources = info.get("photoshop")  # any text, in a PNG
    sources = (
        info.get("iptc"),
        isinstance(resources, dict) and resources.get(_IPTC_RESOURCE),
        exif.get(Tag.IPTCNAA),
        decode_raw_profile(info.get("Raw profile type iptc", "")),
    )
    if iptc := next((source for source in sources if source and isinstance(source, bytes)), None):
        descriptions["iptc"] = _remove_iptc_preview(iptc)
    return {key: data for key, data in descriptions.items() if data}


def decode_raw_profile(text: str) -> bytes:
    """Decode ImageMagick's PNG text: three header lines, then hexadecimal that may have trailing bytes."""
    digits = "".join("".join(text.split("\n", 3)[3:]).split())
    return bytes.fromhex(re.findall(r"^(?:[0-9a-fA-F]{2})*", digits)[0])


def encode_iptc_segment(iptc: bytes) -> bytes:
    """Return the APP13 segment that holds `iptc` in a JPEG."""
    resource = struct.pack(">4sHHI", b"8BIM", _IPTC_RESOURCE, 0, len(iptc)) + iptc + bytes(len(iptc) % 2)
    payload = b"Photoshop 3.0\0" + resource
    return struct.pack(">HH", 0xFFED, len(payload) + 2) + payload


def _remove_iptc_preview(iptc: bytes) -> bytes:
    datasets = []
    offset = 12 if iptc.startswith(b"8BIM") else 0  # ExifTool's PNG text has a resource header
    while iptc[offset : offset + 1] == b"\x1c" and offset + 5 <= len(iptc):
        record, dataset, size = struct.unpack_from(">BBH", iptc, offset + 1)
        if size & 0x8000:  # the low bits count the bytes of an extended size
            size = (size & 0x7FFF) + int.from_bytes(iptc[offset + 5 : offset + 5 + (size & 0x7FFF)], "big")
        if (record, dataset) not in _IPTC_PREVIEW_DATASETS:
            datasets.append(iptc[offset : offset + 5 + size])
        offset += 5 + size
    return b"".join(datasets)
