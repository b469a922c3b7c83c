"""Generated holes: [size,size] uint8, 1 in the hole."""

import cv2
import numpy as np
from numpy.random import Generator

from inpaintrt.arrays import Array, resize


def _sample_random_walk(rng: Generator, size: int, steps: int, stride: float, angle_deviation: float) -> Array:
    angles = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, angle_deviation, steps))
    moves = np.stack([np.cos(angles), np.sin(angles)], 1) * rng.uniform(0.4, 1, (steps, 1)) * stride
    return (rng.uniform(0, size, 2) + np.cumsum(moves, 0) - moves[0]).astype(np.int32)


def draw_stroke(hole: Array, rng: Generator, unit: float) -> None:
    path = _sample_random_walk(rng, len(hole), int(rng.integers(2, 7)), 0.3 * unit, 1.0)
    cv2.polylines(hole, [path], False, (1,), max(2, int(rng.uniform(0.025, 0.16) * unit)))


def draw_scratch(hole: Array, rng: Generator, unit: float) -> None:
    path = _sample_random_walk(rng, len(hole), int(rng.integers(4, 14)), 0.15 * unit, 0.25)
    cv2.polylines(hole, [path], False, (1,), int(rng.integers(1, 5)))


def draw_box(hole: Array, rng: Generator, unit: float) -> None:
    center, half = rng.uniform(0, len(hole), 2), rng.uniform(0.04, 0.22, 2) * unit
    (left, top), (right, bottom) = np.maximum(center - half, 0).astype(int), (center + half).astype(int)
    hole[top:bottom, left:right] = 1


def draw_blob(hole: Array, rng: Generator, unit: float) -> None:
    """An object's outline: an ellipse with a few bumps."""
    angles, harmonics = np.linspace(0, 2 * np.pi, 48, endpoint=False), np.arange(2, 7)[:, None]
    bumps = rng.normal(0, 0.3, (5, 1)) / harmonics * np.cos(harmonics * angles + rng.uniform(0, 7, (5, 1)))
    outline = np.stack([np.cos(angles), np.sin(angles)], 1) * np.exp(bumps.sum(0))[:, None]
    outline = outline * rng.uniform(0.05, 0.22, 2) * unit + rng.uniform(0, len(hole), 2)
    cv2.fillPoly(hole, [outline.astype(np.int32)], (1,))


SHAPES = (draw_stroke, draw_box, draw_blob, draw_scratch)
_PROBABILITIES = (0.45, 0.2, 0.25, 0.1)


def generate_hole(rng: Generator, size: int, min_fraction: float = 0.05, max_fraction: float = 0.6) -> Array:
    """Strokes, boxes, blobs and scratches whose area lies between `min_fraction` and `max_fraction`."""
    target = rng.uniform(min_fraction, min_fraction + 0.85 * (max_fraction - min_fraction))
    unit = size * rng.uniform(0.8, 1.1 if size >= 256 else 1.8)  # a small sample is a crop of a larger image
    preferred_shape = rng.choice(len(SHAPES), p=_PROBABILITIES)
    hole = np.zeros((size, size), np.uint8)
    while cv2.countNonZero(hole) <= target * hole.size:
        candidate = hole.copy()
        SHAPES[preferred_shape if rng.random() < 0.6 else rng.choice(len(SHAPES), p=_PROBABILITIES)](
            candidate, rng, unit
        )
        if cv2.countNonZero(candidate) <= max_fraction * hole.size:
            hole = candidate
        else:
            unit *= 0.8
    return hole


def draw_object(hole: Array, rng: Generator) -> None:
    """A body with limbs near the center, up to 70% of the side across: the crop around a removed object."""
    size = len(hole)
    center = rng.normal(0.5, 0.1, 2) * size
    radii = rng.uniform(0.1, 0.38) * size * np.exp(rng.normal(0, 0.3) * np.array([1, -1])).clip(max=1.3)
    for _ in range(rng.integers(1, 5)):
        position, axes = center + rng.normal(0, 0.3, 2) * radii, rng.uniform(0.45, 1, 2) * radii
        if rng.random() < 0.3:
            cv2.rectangle(
                hole, (position - axes).astype(int).tolist(), (position + axes).astype(int).tolist(), (1,), -1
            )
        else:
            cv2.ellipse(hole, (position.tolist(), (2 * axes).tolist(), rng.normal(0, 25)), (1,), -1)
    for end in center + rng.normal(0, 1, (rng.integers(4), 2)) * radii:
        cv2.line(
            hole, center.astype(int).tolist(), end.astype(int).tolist(), (1,), int(rng.uniform(0.02, 0.1) * size) + 1
        )


def draw_defects(hole: Array, rng: Generator) -> None:
    """Scratches, specks and lines of text."""
    size = len(hole)
    for _ in range(rng.integers(12)):
        draw_scratch(hole, rng, size)
    for position in rng.integers(size, size=(rng.integers(1, 60), 2)):
        cv2.circle(hole, position.tolist(), int(rng.integers(1, 6)), (1,), -1)
    glyphs = np.zeros_like(hole)
    for origin in rng.integers(-size // 8, size, (rng.integers(4), 2)):
        text = bytes(rng.integers(48, 123, 12).tolist()).decode()
        cv2.putText(glyphs, text, origin.tolist(), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.5, 2), (255,), 2)
    hole[glyphs > 0] = 1


def generate_corner_hole(image: Array, rng: Generator) -> Array:
    """Boxes and discs over the strongest corners of `image`, which is where lines cross."""
    size = len(image)
    gray = cv2.cvtColor(resize(image, size // 2, size // 2), cv2.COLOR_RGB2GRAY)
    corners = cv2.goodFeaturesToTrack(gray, int(rng.integers(1, 7)), 0.3, size / 7, blockSize=5)
    centers = rng.uniform(0, size, (1, 2)) if corners is None else 2 * corners.reshape(-1, 2)
    hole = np.zeros((size, size), np.uint8)
    for center in centers:
        extent = rng.uniform(0.12, 0.3) * size * rng.uniform(0.85, 1.15, 2)
        position = center + rng.normal(0, 0.12, 2) * extent
        if rng.random() < 0.7:
            (left, top), (right, bottom) = (np.maximum(position + side * extent, 0).astype(int) for side in (-0.5, 0.5))
            hole[top:bottom, left:right] = 1
        else:
            cv2.ellipse(hole, (position.tolist(), extent.tolist(), 0), (1,), -1)
    return hole


def generate_mixed_hole(rng: Generator, size: int) -> Array:
    """The masks that users draw, with the margin and the padding that the exported graph adds."""
    hole: Array = np.zeros((size, size), np.uint8)
    choice = rng.random()
    if choice < 0.45:
        hole = generate_hole(rng, size, 0.06, 0.7)
    elif choice < 0.88:
        draw_object(hole, rng)
    else:
        draw_defects(hole, rng)
    if choice >= 0.45 and rng.random() < 0.4:
        hole |= generate_hole(rng, size, 0.05, 0.3)
    if rng.random() < 0.5:
        hole = cv2.dilate(hole, np.ones((3, 3), np.uint8), iterations=int(rng.integers(1, 4)))
    if rng.random() < 0.1:
        hole[size - rng.integers(16) :] = 1
        hole[:, size - rng.integers(16) :] = 1
    return hole
