"""Static HDR metadata. PyAV cannot attach it to an encoder, so it is passed in the encoder library's own options."""

import struct
from fractions import Fraction

from av import VideoFrame
from av.sidedata.sidedata import Type

HDR_ENCODERS = ("libx264", "libx265", "libsvtav1")
_PARAMETER_NAMES = {
    "libx264": ("mastering-display", "cll"),
    "libx265": ("master-display", "max-cll"),
    "libsvtav1": ("mastering-display", "content-light"),
}
_DISPLAY_TEMPLATE = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})"
_SEI_UNITS = [50000] * 8 + [10000] * 2  # per unit of chromaticity, and per cd/m²


def has_hdr_metadata(frame: VideoFrame) -> bool:
    return any(frame.side_data.get(x) is not None for x in (Type.MASTERING_DISPLAY_METADATA, Type.CONTENT_LIGHT_LEVEL))


def format_hdr_parameters(frame: VideoFrame, encoder: str) -> list[str]:
    """Return the `name=value` parameters that make one of `HDR_ENCODERS` write the metadata of `frame`."""
    (display_name, light_name), parameters = _PARAMETER_NAMES[encoder], []
    if (display := frame.side_data.get(Type.MASTERING_DISPLAY_METADATA)) is not None:
        # AVMasteringDisplayMetadata: rationals for R, G, B and white as (x, y), then the least and greatest luminance.
        numbers = struct.unpack_from("20i", bytes(display))
        values = [Fraction(a, b or 1) for a, b in zip(numbers[::2], numbers[1::2], strict=True)]
        fields = [
            f"{float(value):.5f}" if encoder == "libsvtav1" else round(value * unit)
            for value, unit in zip(values, _SEI_UNITS, strict=True)
        ]
        parameters.append(f"{display_name}={_DISPLAY_TEMPLATE.format(*fields)}")
    if (light := frame.side_data.get(Type.CONTENT_LIGHT_LEVEL)) is not None:
        parameters.append("{}={},{}".format(light_name, *struct.unpack_from("2I", bytes(light))))
    return parameters
