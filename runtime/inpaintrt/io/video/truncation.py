"""Detecting a truncated file from its container's structure, before any frame is decoded."""

from pathlib import Path

from av.container import InputContainer

_HEADER_SIZE = 4096
_MATROSKA_SEGMENT_ID = bytes.fromhex("18538067")
_ASF_FILE_PROPERTIES_ID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_TRANSPORT_SYNC_BYTE, _TRANSPORT_PACKET_SIZES = 0x47, (188, 204)


def is_truncated(path: Path, container: InputContainer) -> bool:
    """Whether the file is shorter than its header or index declares, or ends inside an MPEG-TS packet."""
    size, demuxer = path.stat().st_size, container.format.name.partition(",")[0]
    if demuxer == "mov":
        return any(entry.pos + entry.size > size for stream in container.streams for entry in stream.index_entries)
    with path.open("rb") as file:
        header = file.read(_HEADER_SIZE)
        file.seek(max(size - max(_TRANSPORT_PACKET_SIZES), 0))
        tail = file.read().rjust(max(_TRANSPORT_PACKET_SIZES))
    if demuxer == "mpegts":
        return all(tail[-packet_size] != _TRANSPORT_SYNC_BYTE for packet_size in _TRANSPORT_PACKET_SIZES)
    return _read_declared_size(header, demuxer) > size


def _read_declared_size(header: bytes, demuxer: str) -> int:
    """Return the file size in `header`, or 0 if there is none, as in a file that was written to a pipe."""
    if demuxer == "avi":
        riff_size = int.from_bytes(header[4:8], "little")
        return 0 if riff_size == 2**32 - 1 else riff_size  # without the 8 bytes that some writers count in it
    if demuxer == "asf":
        return int.from_bytes(header.partition(_ASF_FILE_PROPERTIES_ID)[2][24:32], "little")
    if demuxer == "matroska" and (segment := header.partition(_MATROSKA_SEGMENT_ID)[2]):
        length = 9 - segment[0].bit_length()  # of an EBML variable-size integer, in which all ones mean unknown
        unknown_size = 2 ** (7 * length) - 1
        segment_size = int.from_bytes(segment[:length], "big") & unknown_size
        return 0 if segment_size == unknown_size else len(header) - len(segment) + length + segment_size
    return 0
