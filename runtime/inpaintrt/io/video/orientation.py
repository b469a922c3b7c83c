"""The rotation and mirroring with which a player shows a frame."""

import numpy as np
from av import VideoFrame
from av.sidedata.sidedata import Type

from inpaintrt.arrays import Array

DisplayMatrix = list[int] | None  # FFmpeg's 3x3 matrix, row by row


def read_display_matrix(frame: VideoFrame) -> DisplayMatrix:
    side_data = frame.side_data.get(Type.DISPLAYMATRIX)
    return None if side_data is None else np.frombuffer(bytes(side_data), np.int32).tolist()


def _decompose_matrix(matrix: DisplayMatrix) -> tuple[bool, int, int]:
    """Whether display transposes the frame, and then the directions of its rows and columns."""
    a, b, _, c, d = (matrix or [1, 0, 0, 0, 1])[:5]
    transposes = abs(b) > abs(a)
    vertical, horizontal = (b, c) if transposes else (d, a)
    return transposes, -1 if vertical < 0 else 1, -1 if horizontal < 0 else 1


def to_displayed(pixels: Array, matrix: DisplayMatrix) -> Array:
    transposes, row_step, column_step = _decompose_matrix(matrix)
    return (pixels.swapaxes(0, 1) if transposes else pixels)[::row_step, ::column_step]


def to_stored(pixels: Array, matrix: DisplayMatrix) -> Array:
    """The inverse of `to_displayed`."""
    transposes, row_step, column_step = _decompose_matrix(matrix)
    flipped = pixels[::row_step, ::column_step]
    return flipped.swapaxes(0, 1) if transposes else flipped
