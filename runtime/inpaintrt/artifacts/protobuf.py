"""Reading and writing protobuf messages without the protobuf package."""

import mmap
from collections.abc import Iterator

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # bytes, by wire type

Message = bytes | memoryview | mmap.mmap


def iterate_fields(message: Message) -> Iterator[tuple[int, slice]]:
    """Yield the field number and payload range of each length-delimited field. Scalar fields are skipped.

    Raises:
        ValueError: `message` is truncated or is not a protobuf message.
    """
    offset = 0
    while offset < len(message):
        tag, offset = _read_varint(message, offset)
        number, wire_type = divmod(tag, 8)
        if wire_type in _FIXED_SIZES:
            offset += _FIXED_SIZES[wire_type]
        elif wire_type in (_VARINT, _LENGTH_DELIMITED):
            length, start = _read_varint(message, offset)
            offset = start + length if wire_type == _LENGTH_DELIMITED else start
        else:
            raise ValueError(f"field {number} has unsupported wire type {wire_type}")
        if offset > len(message):
            raise ValueError(f"field {number} is truncated")
        if wire_type == _LENGTH_DELIMITED:
            yield number, slice(start, offset)


def encode_field(number: int, payload: bytes | memoryview) -> bytes:
    """Return a length-delimited field, whose `number` is under 16."""
    header, length = [number << 3 | _LENGTH_DELIMITED], len(payload)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + payload


def _read_varint(message: Message, offset: int) -> tuple[int, int]:
    """Return the value at `offset` and the offset after it."""
    if offset < len(message) and (first := message[offset]) < 0x80:  # most tags and lengths
        return first, offset + 1
    value = 0
    for index, byte in enumerate(message[offset : offset + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise ValueError(f"the varint at offset {offset} is truncated or too long")
