"""The rotation, mirroring and pixel aspect ratio with which a player shows a frame."""

from fractions import Fraction

import cv2
import numpy as np
from av import VideoFrame
from av.sidedata.sidedata import Type

from inpaintrt.arrays import Array
from inpaintrt.io.video.filters import apply_filters

DisplayMatrix = list[int] | None  # FFmpeg's 3x3 matrix, row by row


def read_display_matrix(frame: VideoFrame) -> DisplayMatrix:
    side_data = frame.side_data.get(Type.DISPLAYMATRIX)
    return None if side_data is None else np.frombuffer(bytes(side_data), np.int32).tolist()


def decompose_matrix(matrix: DisplayMatrix) -> tuple[bool, int, int]:
    """Whether display transposes the frame, and then the directions of its rows and columns."""
    a, b, _, c, d = (matrix or [1, 0, 0, 0, 1])[:5]
    transposes = abs(b) > abs(a)
    vertical, horizontal = (b, c) if transposes else (d, a)
    return transposes, -1 if vertical < 0 else 1, -1 if horizontal < 0 else 1


def to_displayed(pixels: Array, matrix: DisplayMatrix, sample_aspect_ratio: Fraction = Fraction(1)) -> Array:
    """Scale the stored width by `sample_aspect_ratio`, and then apply `matrix`."""
    if sample_aspect_ratio != 1:
        pixels = cv2.resize(pixels, (max(round(pixels.shape[1] * sample_aspect_ratio), 1), len(pixels)))
    transposes, row_step, column_step = decompose_matrix(matrix)
    return (pixels.swapaxes(0, 1) if transposes else pixels)[::row_step, ::column_step]


def to_stored(pixels: Array, matrix: DisplayMatrix) -> Array:
    """The inverse of `to_displayed`, for square pixels."""
    transposes, row_step, column_step = decompose_matrix(matrix)
    flipped = pixels[::row_step, ::column_step]
    return flipped.swapaxes(0, 1) if transposes else flipped


def rotate_frame(frame: VideoFrame, matrix: DisplayMatrix) -> VideoFrame:
    """Apply `matrix` to the samples, for a container that cannot store it."""
    transposes, row_step, column_step = decompose_matrix(matrix)
    filters: list[tuple[str, str | None]] = [("transpose", "cclock_flip")] * transposes
    filters += [("vflip", None)] * (row_step < 0) + [("hflip", None)] * (column_step < 0)
    return apply_filters(frame, *filters, ("sidedata", "delete:DISPLAYMATRIX")) or frame
