"""A photo while it is being filled."""

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window, convert_like, find_bounds, get_color_planes, to_rgb8


class Canvas:
    """A copy of the photo whose hole is blanked at once, so that nothing can depend on what it held."""

    def __init__(self, photo: Array, hole: Array) -> None:
        self.pixels, self.hole = np.array(photo, order="C"), hole
        self.bounds = find_bounds(hole)
        self.unfilled_mask = np.zeros(hole.shape, np.uint8)  # 255 where no fill has been painted yet
        self.unfilled_mask[self.bounds] = cv2.threshold(hole[self.bounds], 0, 255, cv2.THRESH_BINARY)[1]
        part = self.pixels[self.bounds]
        cv2.subtract(part, np.full(4, 65535.0), part, self.unfilled_mask[self.bounds])

    def get_rgb(self, window: Window) -> Array:
        """RGB uint8, which may share memory with the canvas."""
        return to_rgb8(self.pixels[window])

    def paint(self, window: Window, rgb: Array, mask: Array) -> None:
        """Fill the unfilled pixels that `mask` marks."""
        mask = cv2.copyTo(self.unfilled_mask[window], mask)
        target, source = get_color_planes(self.pixels[window]), convert_like(rgb, self.pixels)
        if self.pixels.shape[2:] == (3,):
            cv2.copyTo(source, mask, target)
        else:
            np.copyto(target, source, where=mask[..., None] != 0)
        cv2.subtract(self.unfilled_mask[window], mask, self.unfilled_mask[window])
