"""A reference for a face that has none: its mirror image where that covers the hole, and otherwise the mean face.

Both are built from known pixels only. Crops are upright, [S,S,3] RGB uint8, with masks of 0 and 1.
"""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from inpaintrt.arrays import Array, resize
from inpaintrt.pipelines.face.blending import blend_boundary
from inpaintrt.pipelines.face.geometry import LEFT_EYE, MAX_FRONTAL_ASYMMETRY, MIRRORED, RIGHT_EYE, compute_asymmetry
from inpaintrt.pipelines.face.regions import draw_face, draw_irises, find_visible_iris
from inpaintrt.pipelines.face.warping import warp_face

MEAN_FACE_PATH = Path(__file__).with_name("mean_face.npz")
_MIN_MIRRORED_FRACTION = 0.9  # of the hole on the face
_MIN_SKIN_FRACTION = 0.02  # of the crop
_IRIS_SCALE = (0.9, 1.3)  # of the width and height of an eye's landmarks
_PREFILL_SIZE = 64


@cache
def _load_mean_face() -> tuple[Array, Array]:
    with np.load(MEAN_FACE_PATH) as archive:
        return archive["image"], archive["landmarks"]


def synthesize_reference(crop: Array, hole_mask: Array, unknown_mask: Array, landmarks: Array) -> tuple[Array, Array]:
    """Return a reference image and its landmarks, for the face at `landmarks` in `crop`.

    `unknown_mask` is `hole_mask` and the part of the crop that lies outside the photo.
    """
    hole_on_face = (hole_mask & draw_face(landmarks, hole_mask.shape)) != 0
    if hole_on_face.any() and compute_asymmetry(landmarks) < MAX_FRONTAL_ASYMMETRY:
        mirrored_mask = warp_face(unknown_mask, landmarks[MIRRORED], landmarks, len(crop))
        if np.mean(mirrored_mask[hole_on_face] == 0) >= _MIN_MIRRORED_FRACTION:
            return _mirror_into_hole(crop, hole_mask, unknown_mask, landmarks), landmarks
    return _adapt_mean_face(crop, unknown_mask, landmarks)


def _mirror_into_hole(crop: Array, hole_mask: Array, unknown_mask: Array, landmarks: Array) -> Array:
    size = len(crop)
    coarse_hole = (resize(hole_mask.astype(np.float32), _PREFILL_SIZE, _PREFILL_SIZE) > 0).view(np.uint8)
    prefill = cv2.inpaint(resize(crop, _PREFILL_SIZE, _PREFILL_SIZE), coarse_hole, 3, cv2.INPAINT_TELEA)
    source = cv2.copyTo(resize(prefill, size, size), hole_mask, crop.copy())
    mirrored = warp_face(source, landmarks[MIRRORED], landmarks, size)
    mirrored = _copy_visible_iris(mirrored, source, unknown_mask, landmarks)
    return cv2.copyTo(blend_boundary(mirrored, source, hole_mask * 255, size / 16), hole_mask, source)


def _adapt_mean_face(crop: Array, unknown_mask: Array, landmarks: Array) -> tuple[Array, Array]:
    """Return the mean face with the color of the visible skin and a visible iris, and its landmarks."""
    mean_face, mean_landmarks = _load_mean_face()
    aligned, aligned_mask = (
        warp_face(x, landmarks, mean_landmarks, len(mean_face)) for x in (crop, unknown_mask * 255)
    )
    is_skin = (draw_face(mean_landmarks, aligned_mask.shape, 0.9) != 0) & (aligned_mask == 0)
    if is_skin.mean() > _MIN_SKIN_FRACTION:
        photo_color, mean_color = (np.median(image[is_skin], axis=0) for image in (aligned, mean_face))
        mean_face = cv2.transform(mean_face, np.diag(photo_color / mean_color))
    return _copy_visible_iris(mean_face, aligned, aligned_mask, mean_landmarks), mean_landmarks


def _copy_visible_iris(target: Array, source: Array, unknown_mask: Array, landmarks: Array) -> Array:
    """Copy the more visible iris of `source`, unless most of it is in the hole, onto both eyes of `target`.

    It is translated, since mirroring it would reverse the gaze of one eye.
    """
    iris_masks = draw_irises(landmarks, unknown_mask.shape, _IRIS_SCALE)
    if (index := find_visible_iris(iris_masks, unknown_mask)) is None:
        return target
    centers, size = (landmarks[LEFT_EYE].mean(0), landmarks[RIGHT_EYE].mean(0)), len(target)
    alpha = cv2.GaussianBlur(iris_masks[index] / np.float32(255), (0, 0), size / 256) * (unknown_mask == 0)
    for center in centers:
        matrix = np.column_stack([np.eye(2), np.rint(center - centers[index])])
        iris, opacity = (cv2.warpAffine(x, matrix, (size, size)) for x in (source, alpha))
        target = cv2.blendLinear(iris, target, opacity, 1 - opacity)
    return target
