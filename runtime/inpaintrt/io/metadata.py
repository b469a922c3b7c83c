"""EXIF, orientation and resolution."""

import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import cv2
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from inpaintrt.arrays import Array
from inpaintrt.io.descriptions import decode_raw_profile, read_descriptions
from inpaintrt.io.photo import Metadata, Photo

# Tags that describe the image. The rest of the first directory describes how the source file stored it.
_DESCRIPTIVE_TAGS = frozenset(
    {Tag.ImageDescription, Tag.Make, Tag.Model, Tag.Software, Tag.DateTime, Tag.Artist, Tag.Copyright}
    | {Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit, Tag.Rating, Tag.RatingPercent}
    | {Tag.XPTitle, Tag.XPComment, Tag.XPAuthor, Tag.XPKeywords, Tag.XPSubject}
)
PNG_TEXT_KEYS = ("Title", "Author", "Description", "Copyright", "Creation Time", "Disclaimer", "Source", "Comment")
_KEPT_INFO_KEYS = ("icc_profile", "nclx_profile", "gamma", "chromaticity", "srgb", "dpi", "comment", *PNG_TEXT_KEYS)
_EXIF_ERRORS = (OSError, SyntaxError, ValueError, TypeError, AttributeError, ArithmeticError, struct.error)
_PNG_EXIF_KEY = "Raw profile type exif"
_FLIP_CODE_BY_ORIENTATION = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # orientations 5 to 8 transpose first


class _RawText(str):
    """EXIF text that is written back byte for byte. Pillow reads it as Latin-1, but would write it as ASCII."""

    def encode(self, encoding: str = "", errors: str = "") -> bytes:
        return str.encode(self, "latin-1" if max(self, default="") <= "\xff" else "utf-8")


def read_exif(image: Image.Image) -> Image.Exif:
    """Return the EXIF of a loaded image. Unparsable EXIF counts as none, as it does for a viewer."""
    if _PNG_EXIF_KEY in image.info:  # Pillow fails on trailing bytes
        info, image = {"exif": decode_raw_profile(image.info[_PNG_EXIF_KEY])} | image.info, Image.new("1", (1, 1))
        image.info = info
    try:
        return image.getexif()
    except _EXIF_ERRORS:
        return Image.Exif()


def create_photo(pixels: Array, info: Mapping[Any, Any], exif: Image.Exif) -> Photo:
    """Rotate `pixels` upright, and keep the entries of `info` and `exif` that still apply after a fill."""
    metadata = {key: info[key] for key in _KEPT_INFO_KEYS if info.get(key) not in (None, b"")}
    metadata |= read_descriptions(info, exif)
    if "dpi" in metadata and not all(1 < float(value) < 65536 for value in metadata["dpi"]):
        del metadata["dpi"]  # Pillow reports a missing resolution as 0 or 1
    if len(descriptive_tags := _copy_descriptive_tags(exif)):
        metadata["exif"] = descriptive_tags.tobytes()

    orientation = exif.get(Tag.Orientation)
    if orientation in (5, 6, 7, 8):
        pixels = cv2.transpose(pixels)
    if orientation in _FLIP_CODE_BY_ORIENTATION:
        pixels = cv2.flip(pixels, _FLIP_CODE_BY_ORIENTATION[orientation])
    return Photo(pixels, metadata)


def build_exif(metadata: Metadata) -> Image.Exif:
    """Return the EXIF of `metadata` with its DPI and IPTC, for formats that have no other field for them."""
    source = Image.Exif()
    source.load(metadata.get("exif", b""))
    exif = _copy_descriptive_tags(source)
    if "dpi" in metadata:
        exif.update({Tag.XResolution: metadata["dpi"][0], Tag.YResolution: metadata["dpi"][1], Tag.ResolutionUnit: 2})
    if "iptc" in metadata:
        exif[Tag.IPTCNAA] = metadata["iptc"]
    return exif


def _copy_descriptive_tags(source: Image.Exif) -> Image.Exif:
    """Copy all but the orientation, and the thumbnail and maker note, which show what was removed."""
    exif = Image.Exif()
    exif.update(_keep_writable_tags({tag: source[tag] for tag in _DESCRIPTIVE_TAGS if tag in source}))
    for directory in (IFD.Exif, IFD.GPSInfo):
        with suppress(*_EXIF_ERRORS):
            tags = {tag: x for tag, x in source.get_ifd(directory).items() if tag not in (IFD.MakerNote, IFD.Interop)}
            if tags := _keep_writable_tags(tags, directory):
                exif[directory] = tags
    return exif


def _keep_writable_tags(tags: dict[int, Any], directory: int | None = None) -> dict[int, Any]:
    """Drop each tag whose value does not fit its type, so that one bad tag does not cost the others."""
    writable: dict[int, Any] = {}
    for tag, value in tags.items():
        entry, trial = {tag: _RawText(value) if isinstance(value, str) else value}, Image.Exif()
        with suppress(*_EXIF_ERRORS):
            trial.update({directory: entry} if directory else entry)
            trial.tobytes()
            writable |= entry
    return writable
