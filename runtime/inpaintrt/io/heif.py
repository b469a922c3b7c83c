"""The container that HEIC and AVIF share."""

import struct
from collections.abc import Iterator

from inpaintrt.errors import InputError, format_install_hint
from inpaintrt.io.color import create_nclx_profile

_HEIC_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}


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
    meta = dict(_iterate_boxes(dict(_iterate_boxes(data)).get(b"meta", b"")[4:]))
    if b"pitm" not in meta:
        return None
    item_properties = dict(_iterate_boxes(meta[b"iprp"]))
    properties = list(_iterate_boxes(item_properties[b"ipco"]))
    for index in _read_associations(item_properties[b"ipma"])[int.from_bytes(meta[b"pitm"][4:], "big")]:
        box_type, payload = properties[index - 1]
        if box_type == b"colr" and payload.startswith(b"nclx"):
            return create_nclx_profile(*struct.unpack_from(">HH", payload, 4))
    return None


def write_code_points(data: bytes, primaries: int, transfer: int) -> bytes:
    """Set the code points of an AVIF that Pillow wrote. Its one `colr` box overrides the bitstream's values."""
    offset = data.index(b"colrnclx") + 8
    return data[:offset] + struct.pack(">HH", primaries, transfer) + data[offset + 4 :]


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
