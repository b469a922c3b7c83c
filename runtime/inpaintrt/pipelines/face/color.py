"""Matching the colors of a reference and of a generated face to the photo. Crops are [S,S,3] RGB uint8."""

import cv2
import numpy as np

from inpaintrt.arrays import Array, resize
from inpaintrt.pipelines.face.geometry import MAX_FRONTAL_ASYMMETRY, compute_asymmetry
from inpaintrt.pipelines.face.regions import draw_irises, find_visible_iris

_GRID_SIDE = 16
# Gray levels of chroma that a tone curve may leave unexplained. Of 749 training faces, every color one leaves over 10.
_MAX_MONOCHROME_RESIDUAL = 8.0
_MIN_MONOCHROME_FRACTION = 0.98


def match_background(reference: Array, reference_face: Array, image: Array, background: Array) -> Array:
    """Give the reference's background the chroma of the photo's.

    The generator adds the reference's contrast across the jaw to each channel, so a purple background in the reference
    would turn the jaw yellow-green.

    Args:
        reference: The reference's crop.
        reference_face: [S,S], non-zero on the reference's face.
        image: The photo's crop.
        background: [S,S], non-zero where `image` is known and off the face.
    """
    size = len(reference)
    is_background = (background != 0).astype(np.float32)
    weighted = np.dstack([image * is_background[..., None], is_background])
    sums = cv2.GaussianBlur(resize(weighted, _GRID_SIDE, _GRID_SIDE), (0, 0), 1.5)
    sums = sums + 1e-3 * np.mean(sums, (0, 1)) + 1e-7  # far from any background, its mean; with none, neutral
    colors = resize(np.rint(sums[..., :3] / sums[..., 3:]).astype(np.uint8), size, size)
    target = cv2.cvtColor(colors, cv2.COLOR_RGB2YCrCb)
    target[..., 0] = cv2.cvtColor(reference, cv2.COLOR_RGB2GRAY)
    opacity = cv2.GaussianBlur((reference_face == 0).astype(np.float32), (0, 0), size / 100)
    return cv2.blendLinear(cv2.cvtColor(target, cv2.COLOR_YCrCb2RGB), reference, opacity, 1 - opacity)


def match_iris_color(face: Array, hole_mask: Array, landmarks: Array) -> Array:
    """Shift the color of an iris that was generated in `hole_mask` to that of the visible one, if there is one."""
    iris_masks = draw_irises(landmarks, hole_mask.shape, (0.5, 0.9))
    index = find_visible_iris(iris_masks, hole_mask)
    if index is None:
        return face
    visible, generated = iris_masks[index] * (1 - hole_mask), iris_masks[1 - index] * hole_mask
    if not generated.any():
        return face
    shift = np.median(face[visible != 0], axis=0) - np.median(face[iris_masks[1 - index] != 0], axis=0)
    if compute_asymmetry(landmarks) >= MAX_FRONTAL_ASYMMETRY:
        shift -= shift.mean()  # chroma only: the far eye of a turned head is mostly lashes, which are darker
    alpha = cv2.GaussianBlur(generated / np.float32(255), (0, 0), len(face) / 256)
    return cv2.add(face, alpha[..., None] * shift, dtype=cv2.CV_8U)


def fit_tone_curve(pixels: Array) -> Array | None:
    """Return the [256,3] color of each luma if the [N,3] `pixels` are black and white or toned, else None."""
    if not len(pixels):
        return None
    luma = cv2.cvtColor(pixels[None], cv2.COLOR_RGB2GRAY)[0]
    chroma, levels = pixels - luma[:, None].astype(np.float32), np.arange(256)
    basis = np.vander(levels.clip(luma.min(), luma.max()) / 255, 4)
    is_inlier = np.ones(len(pixels), bool)
    for _ in range(2):  # the second fit leaves out colored specks
        chroma_by_luma = basis @ np.linalg.lstsq(basis[luma[is_inlier]], chroma[is_inlier], rcond=1e-4)[0]
        is_inlier = np.abs(chroma - chroma_by_luma[luma]).max(1) <= _MAX_MONOCHROME_RESIDUAL
        if is_inlier.mean() < _MIN_MONOCHROME_FRACTION:
            return None
    # Highlights keep the hue of the photo's brightest tone, up to the luma at which a channel saturates.
    curve = np.rint(levels[:, None] + chroma_by_luma * np.maximum(levels / max(luma.max(), 1), 1)[:, None])
    max_level = np.flatnonzero((curve.max(1) <= 255) | (levels <= luma.max()))[-1]
    return curve[np.minimum(levels, max_level)].clip(0, 255).astype(np.uint8)


def apply_tone_curve(image: Array, curve: Array) -> Array:
    """Replace each pixel with the color that `curve` gives its luma."""
    return np.take(curve, np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8), axis=0)
