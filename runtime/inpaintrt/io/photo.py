"""A decoded photo, and the limit on its size."""

from dataclasses import dataclass, field
from typing import Any

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError

MAX_PIXELS = 250_000_000
Metadata = dict[str, Any]  # under the keys of Pillow's `Image.info`


@dataclass(frozen=True)
class Photo:
    """Upright pixels at their own depth, and what is needed to write them again."""

    pixels: Array  # uint8 or uint16; [H,W] grey, or [H,W,C] grey + alpha, RGB or RGBA
    metadata: Metadata = field(default_factory=dict)
    format: str = "PNG"
    encoder_options: dict[str, Any] = field(default_factory=dict)  # keep the compression, when writing `format`
    bit_depth: int = 10  # at which AVIF and HEIC store uint16 pixels: 10 or 12


class TooLargeError(InputError):
    """An image has more pixels than the limit."""

    def __init__(self, name: str, limit: int) -> None:
        super().__init__(f"{name} is over the limit of {limit / 1e6:g} megapixels: crop or shrink it")


def check_pixel_count(count: int, name: str, limit: int = MAX_PIXELS) -> None:
    """Raise `TooLargeError` for the image `name` if `count` exceeds `limit`."""
    if count > limit:
        raise TooLargeError(name, limit)


def check_image_count(count: int, name: str) -> None:
    """Raise `InputError` if the file `name` holds several images, since writing it again would drop all but one."""
    if count > 1:
        raise InputError(f"{name} is animated or holds several images ({count}): save the one to fill by itself")
