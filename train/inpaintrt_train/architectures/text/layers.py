"""Text as premultiplied RGBA layers: overlays to be found, and lettering that belongs to the scene."""

import cv2
import numpy as np
from numpy.random import Generator

from inpaintrt.arrays import Array
from inpaintrt_train.architectures.text.fonts import FONT_SIZE

_PADDING = 26  # pixels at FONT_SIZE, for an outline, a shadow or a box
_COLORS = np.array(
    [(255, 255, 255), (255, 255, 0), (255, 140, 20), (255, 50, 20), (0, 255, 255), (0, 255, 0), (0, 0, 0)]
)
_COLOR_SHARES = (0.62, 0.16, 0.09, 0.03, 0.03, 0.03, 0.04)


def _stack_layers(layers: list[tuple[Array, Array]]) -> Array:
    """Composite pairs of alpha and color, from the back to the front."""
    alphas, colors = zip(*layers, strict=True)
    weights, transmission = list[Array](), np.ones_like(alphas[0])
    for alpha in reversed(alphas):
        weights.insert(0, alpha * transmission)
        transmission = transmission - weights[0]
    return np.dstack(weights).astype(np.float32) @ np.float32([[*color, 1] for color in colors])


def _dilate_coverage(coverage: Array, radius: float) -> Array:
    distance = cv2.distanceTransform((coverage < 0.5).view(np.uint8), cv2.DIST_L2, 5)
    return np.maximum(coverage, np.clip(radius + 1 - distance, 0, 1))


def _scale_coverage(glyphs: Array, scale: float, rng: Generator) -> Array:
    """Return `glyphs` as padded floats at `scale`, sometimes condensed or bolder."""
    padded = np.pad(cv2.dilate(glyphs, None) if rng.random() < 0.1 else glyphs, _PADDING)  # type: ignore[call-overload]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(padded, None, None, scale * rng.uniform(0.85, 1.1), scale, interpolation).astype(np.float32) / 255


def _draw_boxes(coverage: Array, em: float, rng: Generator) -> Array:
    """Return one box around all lines, or one around each."""
    ink = (coverage > 0.2).view(np.uint8)
    kernel = np.ones((round(em * rng.choice([0.15, 2])) | 1, round(2 * em) | 1), np.uint8)
    count, labels = cv2.connectedComponents(cv2.dilate(ink, kernel))
    boxes, x, y = np.zeros_like(coverage), *(round(em * rng.uniform(0.08, 0.5)) for _ in range(2))
    for left, top, width, height in (cv2.boundingRect(ink & (labels == label)) for label in range(1, count)):
        boxes[max(top - y, 0) : top + height + y, max(left - x, 0) : left + width + x] = 1
    return boxes


def make_overlay(glyphs: Array, scale: float, rng: Generator) -> Array:
    """Return level text with any of an outline, a shadow and a box, and sometimes translucent."""
    coverage, em = _scale_coverage(glyphs, scale, rng), FONT_SIZE * scale
    coverage = np.float32(coverage > 0.4) if rng.random() < 0.07 else coverage  # a camera's bitmap font
    coverage = np.rot90(coverage, rng.choice([1, 3])) if rng.random() < 0.025 else coverage  # a portrait photo's stamp
    coverage = np.ascontiguousarray(coverage)
    color = _COLORS[rng.choice(len(_COLORS), p=_COLOR_SHARES)] if rng.random() < 0.92 else rng.uniform(60, 255, 3)
    color = np.clip(color * rng.choice([1, rng.uniform(0.82, 1)]) + rng.normal(0, 4, 3), 0, 255)
    backing = rng.uniform(0, rng.choice([1, 20, 70]), 3) if color.max() > 128 else np.full(3, 255)
    layers, outline = [(coverage, color)], coverage
    style = rng.choice(["outline", "shadow", "both", "box", "plain"], p=(0.34, 0.11, 0.12, 0.22, 0.21))
    if style in ("outline", "both"):
        outline = _dilate_coverage(coverage, em * rng.uniform(0.025, 0.14))
        layers.insert(0, (outline, backing))
    if style in ("shadow", "both"):
        shadow = np.roll(outline, max(round(em * rng.uniform(0.03, 0.12)), 1), (0, 1))
        shadow = cv2.GaussianBlur(shadow, (0, 0), em * rng.uniform(0.02, 0.06)) if rng.random() < 0.3 else shadow
        layers.insert(0, (shadow * rng.choice([1, rng.uniform(0.45, 1)]), backing))
    if style == "box":
        layers.insert(
            0, (_draw_boxes(coverage, em, rng) * rng.choice([1, rng.uniform(0.4, 0.9)], p=(0.3, 0.7)), backing)
        )
    return _stack_layers(layers) * np.float32(rng.uniform(0.4, 1) if rng.random() < 0.15 else 1)


def make_lettering(glyphs: Array, scale: float, rng: Generator) -> Array:
    """Return text as a camera sees a sign or a shirt: in pigment colors, in perspective, and not quite sharp."""
    coverage = _scale_coverage(glyphs, scale, rng)
    light, dark = rng.uniform(170, 240) - rng.uniform(0, rng.choice([15, 150]), 3), rng.uniform(15, 60, 3)
    dark[rng.integers(3)] += rng.choice([0, rng.uniform(0, 170)])
    ink, paper = (light, dark) if rng.random() < 0.5 else (dark, light)
    layers = [(coverage, ink)]
    if rng.random() < 0.1:
        layers.insert(0, (_dilate_coverage(coverage, FONT_SIZE * scale * 0.08), rng.uniform(20, 230, 3)))
    if rng.random() < 0.75:
        board = np.zeros_like(coverage)
        inset = round(scale * rng.uniform(0, 14))
        board[inset : len(board) - inset, inset : board.shape[1] - inset] = 1
        layers = [(np.ones_like(board), rng.choice([ink, paper, rng.uniform(20, 230, 3)])), (board, paper), *layers]
    height, width = coverage.shape
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    slope = rng.choice([-1, 1]) * np.exp(rng.uniform(np.log(0.012), np.log(0.5)))
    moved = corners @ [[1, slope], [rng.choice([0, -slope]), 1]] + rng.normal(0, min(abs(slope), 0.1) * height, (4, 2))
    moved -= moved.min(0) - 2
    matrix = cv2.getPerspectiveTransform(corners, moved.astype(np.float32))
    warped = cv2.warpPerspective(_stack_layers(layers), matrix, (moved.max(0) + 3).astype(int).tolist())
    return cv2.GaussianBlur(warped, (0, 0), rng.uniform(0.2, 0.9))
