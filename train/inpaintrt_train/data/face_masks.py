"""Holes over a face: [size,size] uint8, 1 in the hole."""

import cv2
import numpy as np
from numpy.random import Generator

from inpaintrt.arrays import Array
from inpaintrt.pipelines.face.geometry import LEFT_EYE, RIGHT_EYE
from inpaintrt_train.data.masks import generate_hole


def make_center_hole(size: int) -> Array:
    hole = np.zeros((size, size), np.uint8)
    hole[size // 4 : -(size // 4), size // 4 : -(size // 4)] = 1
    return hole


def _measure_extent(landmarks: Array) -> float:
    return float(np.ptp(landmarks, axis=0).max())


def _get_box_corners(middle: Array, half: Array, along: Array) -> Array:
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * half
    return middle + corners @ np.array([along, [-along[1], along[0]]])


def _get_eye_line(landmarks: Array) -> tuple[Array, Array]:
    left, right = landmarks[LEFT_EYE].mean(0), landmarks[RIGHT_EYE].mean(0)
    return (left + right) / 2, (right - left) / max(float(np.linalg.norm(right - left)), 1e-6)


def outline_center_box(landmarks: Array, rng: Generator) -> Array:
    extent, middle = _measure_extent(landmarks), (landmarks.min(0) + landmarks.max(0)) / 2
    return _get_box_corners(
        middle + rng.normal(0, 0.04, 2) * extent, rng.uniform(0.28, 0.45, 2) * extent, np.array([1.0, 0.0])
    )


def outline_eye_band(landmarks: Array, rng: Generator) -> Array:
    middle, along = _get_eye_line(landmarks)
    half = np.array([rng.uniform(0.36, 0.6), rng.uniform(0.08, 0.2)]) * _measure_extent(landmarks)
    return _get_box_corners(middle + rng.normal(0, 0.02, 2) * _measure_extent(landmarks), half, along)


def outline_surgical_mask(landmarks: Array, rng: Generator) -> Array:
    outline = landmarks[[*range(2, 15), rng.choice([28, 29])]]
    return outline.mean(0) + (outline - outline.mean(0)) * rng.uniform(1.0, 1.15)


def outline_large_occlusion(landmarks: Array, rng: Generator) -> Array:
    """A box or an ellipse over about half of the face. It is off-center, so its position does not locate the face."""
    extent, middle = _measure_extent(landmarks), (landmarks.min(0) + landmarks.max(0)) / 2
    offset = rng.normal(0, 0.22, 2) * extent
    half = rng.uniform(0.26, 0.5, 2) * extent + 0.3 * np.abs(offset)
    half[rng.integers(2)] *= 2 if rng.random() < 0.25 else 1  # a band across the whole face
    if rng.random() < 0.6:
        angle = rng.normal(0, 0.2)
        return _get_box_corners(middle + offset, half, np.array([np.cos(angle), np.sin(angle)]))
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    return middle + offset + 1.1 * half * np.column_stack([np.cos(angles), np.sin(angles)])


OCCLUSIONS = (outline_center_box, outline_eye_band, outline_surgical_mask)


def draw_occlusion(hole: Array, outline: Array) -> Array:
    return cv2.fillPoly(hole, [np.rint(outline).astype(np.int32)], (1,))


def generate_face_hole(rng: Generator, size: int, landmarks: Array) -> Array:
    choice = rng.random()
    if choice < 0.3:
        return make_center_hole(size)
    if choice < 0.45:
        return generate_hole(rng, size, 0.05, 0.4)
    return draw_occlusion(np.zeros((size, size), np.uint8), OCCLUSIONS[rng.integers(3)](landmarks, rng))
