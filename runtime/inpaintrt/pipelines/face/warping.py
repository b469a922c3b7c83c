"""Warping one face onto the landmarks of another."""

import cv2
import numpy as np

from inpaintrt.arrays import Array, resize

_GRID_SIDE = 32


def warp_face(image: Array, source: Array, target: Array, size: int) -> Array:
    """Return a crop of `size` in which the `source` landmarks of `image` lie at the `target` landmarks.

    The warp is the generator's: an affine fit, plus its residuals spread by inverse distance.
    """
    points = np.column_stack([target, np.ones(len(target))])
    affine = np.linalg.lstsq(points, source, rcond=None)[0]
    cell_centers = (np.arange(_GRID_SIDE) + 0.5) * size / _GRID_SIDE - 0.5
    grid = np.dstack(np.meshgrid(cell_centers, cell_centers))
    weights = (np.square(grid[..., None, :] - target).sum(3) + 1e-3 * size**2) ** -2
    residuals = weights @ (source - points @ affine) / weights.sum(2, keepdims=True)
    pixels = np.dstack([*np.meshgrid(np.arange(size), np.arange(size)), np.ones((size, size))])
    coordinates = (pixels @ affine + resize(residuals, size, size)).astype(np.float32)
    return cv2.remap(image, coordinates, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
