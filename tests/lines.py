"""Straight structures that cross a 40 px hole, and how far a fill deviates from them."""

import cv2
import numpy as np

from inpaintrt import samples
from inpaintrt.arrays import crop_center_square
from inpaintrt.io.decode import read_rgb

KINDS = ("horizon", "pole", "frame")


def make_crossing_case(kind, seed):
    """A dark shape on a light background or the reverse, both with a photo's texture. Even seeds are about upright."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    stencil, width = np.zeros((1024, 1024), np.uint8), int(rng.uniform(3, 10) * 4)
    bar = slice(512 - width // 2, 512 + width // 2)
    if kind == "horizon":
        stencil[512:] = 255
    else:
        stencil[:, bar] = 255
    if kind == "frame":
        stencil[bar] = 255
    rotation = cv2.getRotationMatrix2D((512, 512), rng.uniform(0, 180) if seed % 2 else rng.normal(0, 2), 1)
    rotation[:, 2] += rng.uniform(-24, 24, 2)
    rotated = cv2.warpAffine(stencil, rotation, (1024, 1024), borderMode=cv2.BORDER_REPLICATE)
    coverage = crop_center_square(rotated, 256)[..., None] / 255

    photos = rng.permutation([path for path, _ in samples.SCENES.values()])[:2]
    background, shape = (
        0.2 * crop_center_square(read_rgb(path), 256) + level + rng.uniform(-20, 20, 3)
        for path, level in zip(photos, rng.permutation([40, 165]), strict=True)
    )
    mask = np.zeros((256, 256), np.uint8)
    mask[108:148, 108:148] = 255
    return (background * (1 - coverage) + shape * coverage).astype(np.uint8), mask


def measure_max_deviation(fill, target):
    """How far the farthest pixel on the wrong side of mid-grey is from its own side. A gap or a bend counts."""
    fill_is_bright, target_is_bright = (cv2.cvtColor(x, cv2.COLOR_RGB2GRAY) > 128 for x in (fill, target))
    return max(
        float(cv2.distanceTransform((~b).view(np.uint8), cv2.DIST_L2, 5)[a].max())
        for a, b in (
            (fill_is_bright, target_is_bright),
            (target_is_bright, fill_is_bright),
            (~fill_is_bright, ~target_is_bright),
            (~target_is_bright, ~fill_is_bright),
        )
    )
