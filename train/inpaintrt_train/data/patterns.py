"""Drawn images of horizons, poles, frames and bricks, which teach straight structure."""

import cv2
import numpy as np
from numpy.random import Generator

from inpaintrt.arrays import Array

_PROBABILITIES = (0.15, 0.1, 0.1, 0.1, 0.1, 0.45)


def _draw_stencil(rng: Generator, size: int, min_thickness: float) -> Array:
    """A stencil of one kind of straight structure, upright, on a canvas of this size."""
    stencil = np.zeros((size, size), np.uint8)
    kind, thickness = (
        rng.choice(len(_PROBABILITIES), p=_PROBABILITIES),
        int(size * min_thickness * (0.048 / min_thickness) ** rng.random()) + 1,
    )
    start, period = int(size * rng.uniform(0.3, 0.7)), int(size * rng.uniform(0.04, 0.2)) + 2 * thickness
    on_line = (np.arange(size) + start) % period < thickness
    if kind == 0:  # horizon
        stencil[start:] = 255
    elif kind == 1:  # pole
        stencil[:, start : start + thickness] = 255
    elif kind == 2:  # frame
        corner = start - period
        cv2.rectangle(stencil, (corner, corner), (start + period, start + period // 2), (255,), thickness)
    elif kind == 3:  # fence or grid
        stencil[:, on_line] = 255
        stencil[on_line & (rng.random() < 0.5)] = 255
    elif kind == 4:  # bricks
        row_index = (np.arange(size)[:, None] + start) // period
        stencil[(np.arange(size) + row_index * period) % (2 * period) < thickness] = 255
        stencil[on_line] = 255
    else:  # scaffold: uneven gaps, so that each bar must be followed, and many crossings, so that holes hide some
        for side in (stencil, stencil.T):
            for offset in np.cumsum(rng.integers(size // 8, size // 3, 8)) - size // 4:
                side[max(offset, 0) : max(offset + round(thickness * rng.uniform(0.7, 1.3)), 0)] = 255
    return stencil


def draw_structure(first: Array, second: Array, rng: Generator, min_thickness: float = 0.008) -> Array:
    """Straight shapes, painted with flattened versions of two square photos so that they keep some texture."""
    size = len(first)

    def reduce_contrast(photo: Array) -> Array:
        contrast = rng.uniform(0, 0.5)
        tint = np.clip(rng.uniform(10, 245) + rng.normal(0, 25, 3), 0, 255) - contrast * np.array(cv2.mean(photo)[:3])
        return cv2.transform(photo, np.column_stack([np.eye(3) * contrast, tint]))

    image = reduce_contrast(first)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        angle = rng.uniform(0, 180) if rng.random() < 0.5 else rng.normal(0, 3) + 90 * rng.integers(2)
        rotation = cv2.getRotationMatrix2D((size, size), angle, 1.0)
        rotation[:, 2] = rotation[:, 2] - size / 2
        stencil = cv2.GaussianBlur(
            cv2.warpAffine(_draw_stencil(rng, 2 * size, min_thickness), rotation, (size, size)),
            (3, 3),
            rng.uniform(0.3, 0.9),
        )
        alpha = stencil.astype(np.float32) / 255
        image = cv2.blendLinear(reduce_contrast(second), image, alpha, 1 - alpha)
    return image
