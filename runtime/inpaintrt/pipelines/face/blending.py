"""Matching a generated face to the photo around the hole."""

import cv2
import numpy as np

from inpaintrt.arrays import Array, expand_window, find_bounds, resize

_MARGIN = 3  # pixels
_MIN_FRINGE_CHROMA = 6.0  # gray levels between the inner and the outer edge of the margin


def blend_boundary(fill: Array, photo: Array, hole: Array, radius: float) -> Array:
    """Propagate the difference between `photo` and `fill` about `radius` pixels into `hole`, which is 0 or 255."""
    height, width = hole.shape
    step = max(radius / 3, 1.0)
    size = max(round(width / step), 1), max(round(height / step), 1)
    known = cv2.bitwise_not(hole)

    def blur(x: Array) -> Array:
        return cv2.GaussianBlur(resize(x, *size).astype(np.float32), (0, 0), radius / step / 2)

    # At a straight boundary half of the neighbourhood is known, and the whole difference applies.
    weight = 255 / np.maximum(blur(known), 128)
    correction = (blur(cv2.copyTo(photo, known)) - blur(cv2.copyTo(fill, known))) * weight[..., None]
    return cv2.add(fill, resize(np.rint(correction).astype(np.int16), width, height), dtype=cv2.CV_8U)


def hide_fringe(photo: Array, hole: Array) -> Array:
    """Widen `hole`, which is 0 or 255, where a tight mask left a colored fringe of the removed object.

    Elsewhere the margin stays visible, since it is the network's best context.
    """
    window = expand_window(find_bounds(hole), 4 * _MARGIN, hole.shape)
    chroma = cv2.cvtColor(photo[window], cv2.COLOR_RGB2YCrCb)[..., 1:].astype(np.float32)

    def dilate_hole(radius: int) -> Array:
        return cv2.dilate(hole[window], cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2))

    def average_ring(ring: Array) -> Array:
        sums: Array = cv2.blur(
            np.dstack([chroma - 128, np.ones(ring.shape, np.float32)]) * ring[..., None], (4 * _MARGIN + 1,) * 2
        )
        return sums[..., :2] / np.maximum(sums[..., 2:], 1e-3)

    with_margin = dilate_hole(_MARGIN)
    step = average_ring(dilate_hole(1) - hole[window]) - average_ring(dilate_hole(_MARGIN + 1) - with_margin)
    hidden = hole.copy()
    hidden[window] |= with_margin * (np.linalg.norm(step, axis=2) > _MIN_FRINGE_CHROMA)
    return hidden
