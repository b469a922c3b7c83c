"""Colour spaces: ICC profiles, ITU-T H.273 code points (`nclx`, `cICP`), and PNG's gamma and chromaticities."""

import io
from typing import Any

import numpy as np
from PIL import Image

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError
from inpaintrt.io.photo import Metadata

_D65 = (0.3127, 0.3290)
_SRGB_CHROMATICITY = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)  # x and y of white, red, green and blue
_P3_PRIMARIES = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_CHROMATICITY_BY_CODE = {
    **dict.fromkeys((1, 2), _SRGB_CHROMATICITY),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3_PRIMARIES),
    12: (*_D65, *_P3_PRIMARIES),
}
# Transfer functions as (exponent, offset, slope of the linear segment, its end).
_SRGB_CURVE = (2.4, 0.055, 12.92, 0.04045)
_CURVE_BY_CODE = {
    **dict.fromkeys((2, 13), _SRGB_CURVE),
    **dict.fromkeys((1, 6, 14, 15), (1 / 0.45, 0.099, 4.5, 0.081)),
    4: (2.2, 0.0, 1.0, 0.0),
    5: (2.8, 0.0, 1.0, 0.0),
    8: (1.0, 0.0, 1.0, 0.0),
}


def create_nclx_profile(primaries: int, transfer: int) -> dict[str, int]:
    """Describe full-range pixels by their H.273 code points, in the form that pillow-heif uses."""
    return {
        "color_primaries": primaries,
        "transfer_characteristics": transfer,
        "matrix_coefficients": 6,
        "full_range_flag": 1,
    }


def get_code_points(metadata: Metadata) -> tuple[int, int] | None:
    """Return the H.273 primaries and transfer function, unless they are absent, unspecified or sRGB."""
    nclx = metadata.get("nclx_profile")
    if not nclx or (nclx["color_primaries"] in (1, 2) and nclx["transfer_characteristics"] in (2, 13)):
        return None
    return nclx["color_primaries"], nclx["transfer_characteristics"]


def is_icc_representable(metadata: Metadata) -> bool:
    """Whether `get_icc_profile` can describe the colours. It cannot describe the HDR curves PQ and HLG."""
    codes = get_code_points(metadata)
    return "icc_profile" in metadata or not codes or (codes[0] in _CHROMATICITY_BY_CODE and codes[1] in _CURVE_BY_CODE)


def get_icc_profile(metadata: Metadata, is_gray: bool) -> bytes | None:
    """Return the photo's ICC profile, or one equivalent to its other colour tags, or None for sRGB.

    Raises:
        InputError: No ICC profile is equivalent to the tags.
    """
    if "icc_profile" in metadata:
        return bytes(metadata["icc_profile"])
    if not is_icc_representable(metadata):
        raise InputError("only PNG, AVIF and HEIC can describe this photo's HDR or uncommon colours: write a .png")
    if codes := get_code_points(metadata):
        return _build_icc_profile(_CHROMATICITY_BY_CODE[codes[0]], _CURVE_BY_CODE[codes[1]], is_gray)
    gamma, chromaticity = metadata.get("gamma") or 1 / 2.2, metadata.get("chromaticity", _SRGB_CHROMATICITY)
    if "srgb" in metadata or np.allclose([gamma, *chromaticity], [1 / 2.2, *_SRGB_CHROMATICITY], atol=0.002):
        return None
    return _build_icc_profile(chromaticity, (1 / gamma, 0, 1, 0) if "gamma" in metadata else _SRGB_CURVE, is_gray)


def convert_to_srgb(image: Image.Image, profile: bytes) -> Array:
    """Convert `image` from the colour space of the ICC `profile` to sRGB.

    Raises:
        OSError: `profile` is invalid, or does not fit the mode of `image`.
    """
    from PIL import ImageCms

    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        return np.asarray(ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB"))
    except ImageCms.PyCMSError as error:
        raise OSError(f"its colour profile is unusable: {error}") from error


def _build_icc_profile(chromaticity: tuple[float, ...], curve: tuple[float, ...], is_gray: bool) -> bytes:
    from imagecodecs import cms_profile

    exponent, offset, slope, linear_end = curve
    encoded = np.linspace(0, 1, 1024, dtype=np.float32)
    linear = np.where(encoded < linear_end, encoded / slope, ((encoded + offset) / (1 + offset)) ** exponent)
    options: dict[str, Any] = {"whitepoint": chromaticity[:2], "transferfunction": np.rint(linear * 65535).astype("u2")}
    return cms_profile("gray", **options) if is_gray else cms_profile("rgb", primaries=chromaticity[2:], **options)
