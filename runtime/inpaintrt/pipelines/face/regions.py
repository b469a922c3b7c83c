"""Masks of a face and its parts, drawn from landmarks."""

import cv2
import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.pipelines.face.geometry import LEFT_EYE, RIGHT_EYE, get_upright_frame

_BROWS, _CHIN = slice(17, 27), 8


def draw_convex_hull(points: Array, shape: tuple[int, ...]) -> Array:
    """Return a 0/255 mask of the convex hull of `points`."""
    return cv2.fillConvexPoly(np.zeros(shape, np.uint8), cv2.convexHull(np.rint(points).astype(np.int32)), (255,))


def draw_face(landmarks: Array, shape: tuple[int, ...], scale: float = 1.0) -> Array:
    """Return a 0/255 mask of the face with its forehead, enlarged by `scale`."""
    forehead = landmarks[_BROWS] + 0.25 * (landmarks[_BROWS].mean(0) - landmarks[_CHIN])
    center = get_upright_frame(landmarks).center
    return draw_convex_hull(center + scale * (np.vstack([landmarks, forehead]) - center), shape)


def draw_irises(landmarks: Array, shape: tuple[int, ...], scale: tuple[float, float]) -> list[Array]:
    """Return a 0/255 mask for each eye: its outline, with the width and height multiplied by `scale`."""
    eyes = landmarks[LEFT_EYE], landmarks[RIGHT_EYE]
    return [draw_convex_hull(eye.mean(0) + (eye - eye.mean(0)) * scale, shape) for eye in eyes]


def find_visible_iris(iris_masks: list[Array], hole_mask: Array) -> int | None:
    """Return the index of the iris with the most known pixels, or None if both are mostly in the hole."""
    known_fractions = [cv2.mean((hole_mask == 0).view(np.uint8), iris_mask)[0] for iris_mask in iris_masks]
    return int(np.argmax(known_fractions)) if max(known_fractions) > 0.5 else None
