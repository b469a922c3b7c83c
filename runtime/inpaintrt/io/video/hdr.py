"""Static HDR metadata: the mastering display and the content light level. PyAV has no setter for either."""

import io
import struct
from dataclasses import dataclass
from typing import Any

import av
from av.sidedata.sidedata import Type

_PARAMETER_NAMES = {
    "libx264": ("mastering-display", "cll"),
    "libx265": ("master-display", "max-cll"),
    "libsvtav1": ("mastering-display", "content-light"),
}
_DISPLAY_TEMPLATE = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({8},{9})"
_SEI_UNITS = [50000] * 8 + [10000] * 2  # per unit of chromaticity, and per cd/m²
_MATROSKA_CODEC_IDS = {
    "h264": "V_MPEG4/ISO/AVC",
    "hevc": "V_MPEGH/ISO/HEVC",
    "mpeg2video": "V_MPEG2",
    "mpeg4": "V_MPEG4/ISO/ASP",
    **{name: f"V_{name.upper()}" for name in ("av1", "ffv1", "mjpeg", "prores", "vp8", "vp9")},
}


@dataclass(frozen=True)
class HdrMetadata:
    display: list[float]  # (x, y) of red, green, blue and white, then the greatest and least luminance; or empty
    light_levels: list[int]  # MaxCLL and MaxFALL, or empty

    def __bool__(self) -> bool:
        return bool(self.display or self.light_levels)

    def format_parameters(self, encoder_name: str) -> list[str]:
        """Return the `name=value` parameters that put it into the bitstream, for the encoders that have them."""
        if encoder_name not in _PARAMETER_NAMES:
            return []
        (display_name, light_name), parameters = _PARAMETER_NAMES[encoder_name], []
        if self.display:
            fields = [
                f"{value:.5f}" if encoder_name == "libsvtav1" else round(value * unit)
                for value, unit in zip(self.display, _SEI_UNITS, strict=True)
            ]
            parameters.append(f"{display_name}={_DISPLAY_TEMPLATE.format(*fields)}")
        if self.light_levels:
            parameters.append("{}={},{}".format(light_name, *self.light_levels))
        return parameters

    def attach_to_stream(self, stream: Any) -> bool:
        """Make the muxer write it, and return whether that is possible. This resets the encoder's settings.

        A bitstream filter copies the codec parameters, with their side data, from a Matroska header that holds it.
        """
        if (codec_id := _MATROSKA_CODEC_IDS.get(stream.codec_context.codec.canonical_name)) is None:
            return False
        with av.open(io.BytesIO(self._encode_matroska_header(codec_id)), "r", "matroska") as template:
            av.BitStreamFilterContext("null", template.streams[0], stream)
        return True

    def _encode_matroska_header(self, codec_id: str) -> bytes:
        display = (_encode_element(0x55D1 + i, struct.pack(">d", x)) for i, x in enumerate(self.display))
        light_levels = (_encode_element(0x55BC + i, struct.pack(">I", x)) for i, x in enumerate(self.light_levels))
        color = _encode_element(0x55B0, *light_levels, _encode_element(0x55D0, *display))
        one = b"\x01"  # as TrackNumber, TrackType, PixelWidth and PixelHeight
        video = _encode_element(0xE0, _encode_element(0xB0, one), _encode_element(0xBA, one), color)
        track = _encode_element(0xD7, one), _encode_element(0x83, one), _encode_element(0x86, codec_id.encode()), video
        tracks, cluster = _encode_element(0x1654AE6B, _encode_element(0xAE, *track)), _encode_element(0x1F43B675)
        header = _encode_element(0x1A45DFA3, _encode_element(0x4282, b"matroska"))
        return header + _encode_element(0x18538067, tracks, cluster)


def read_hdr_metadata(frame: av.VideoFrame) -> HdrMetadata:
    """Parse the structures AVMasteringDisplayMetadata and AVContentLightMetadata of `frame`."""
    display, light_levels = [], []
    if (side_data := frame.side_data.get(Type.MASTERING_DISPLAY_METADATA)) is not None:
        display = [a / (b or 1) for a, b in struct.iter_unpack("2i", bytes(side_data)[:80])]
        display[8:] = display[9], display[8]
    if (side_data := frame.side_data.get(Type.CONTENT_LIGHT_LEVEL)) is not None:
        light_levels = list(struct.unpack_from("2I", bytes(side_data)))
    return HdrMetadata(display, light_levels)


def _encode_element(element_id: int, *parts: bytes) -> bytes:
    """Return an EBML element, with its size in four bytes."""
    payload = b"".join(parts)
    return element_id.to_bytes(4, "big").lstrip(b"\0") + (1 << 28 | len(payload)).to_bytes(4, "big") + payload
