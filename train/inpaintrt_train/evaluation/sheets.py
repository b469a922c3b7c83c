"""Contact sheets."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from torch import Tensor

from inpaintrt.arrays import Array, resize
from inpaintrt.io.decode import Photo
from inpaintrt.io.encode import write_photo
from inpaintrt_train.network import to_levels

_GAP = 4
_TITLE_HEIGHT = 24


def to_uint8_images(images: Tensor) -> list[Array]:
    return list(to_levels(images).permute(0, 2, 3, 1).byte().cpu().numpy())


def make_contact_sheet(rows: Sequence[Sequence[Array]], titles: Sequence[str] = ()) -> Array:
    """Rows of RGB images, each at the size of the first."""
    height, width = rows[0][0].shape[:2]
    top = _TITLE_HEIGHT if titles else 0
    sheet = np.full((top + len(rows) * (height + _GAP), len(rows[0]) * (width + _GAP), 3), 255, np.uint8)
    for column, title in enumerate(titles):
        cv2.putText(sheet, title, (column * (width + _GAP) + 4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0))
    for row, images in enumerate(rows):
        for column, image in enumerate(images):
            y, x = top + row * (height + _GAP), column * (width + _GAP)
            sheet[y : y + height, x : x + width] = resize(image, width, height)
    return sheet


def save_sheet(sheet: Array, path: Path) -> None:
    write_photo(Photo(sheet), path)
