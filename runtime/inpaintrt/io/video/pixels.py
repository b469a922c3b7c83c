"""Converting a frame's samples to RGB, and writing a fill back without touching the other samples."""

import re

import cv2
import numpy as np
from av import VideoFrame

from inpaintrt.arrays import Array, Window, find_bounds

FULL_RANGE, LIMITED_RANGE = 2, 1  # FFmpeg's AVColorRange
RGB_MATRIX, BT709_MATRIX, UNSPECIFIED_MATRIX = 0, 1, 2  # and its AVColorSpace
_BT601_WEIGHTS, _BT709_WEIGHTS, _BT2020_WEIGHTS = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)  # of red and blue
_WEIGHTS_BY_MATRIX = {1: _BT709_WEIGHTS, 5: _BT601_WEIGHTS, 6: _BT601_WEIGHTS, 9: _BT2020_WEIGHTS, 10: _BT2020_WEIGHTS}
_MAX_SD_HEIGHT = 576
ALL_ROWS, TOP_FIELD, BOTTOM_FIELD = np.s_[:], np.s_[0::2], np.s_[1::2]
WHOLE_FRAME = np.s_[0:None, 0:None]
WINDOW_ALIGNMENT = 8  # pixels: a chroma sample of a field covers at most this many rows
_PLANAR_PATTERN = re.compile(r"(yuv[aj]?4\d\dp|gbra?p|gray)(\d+le)?")


def get_bit_depth(frame: VideoFrame) -> int:
    return max(8, *(component.bits for component in frame.format.components))


def get_chroma_factors(frame: VideoFrame) -> tuple[int, int]:
    """Return the pixels per chroma sample, along x and y."""
    return 16 // frame.format.chroma_width(16), 16 // frame.format.chroma_height(16)


def has_alpha(frame: VideoFrame) -> bool:
    return any(component.is_alpha for component in frame.format.components)


def has_transparency(frame: VideoFrame) -> bool:
    """Whether a planar frame has a pixel that is not opaque. An 8-bit 255 may have been widened with zeros."""
    return has_alpha(frame) and _get_planes(frame)[-1].min() < 255 << get_bit_depth(frame) - 8


def is_full_range(frame: VideoFrame) -> bool:
    return frame.color_range == FULL_RANGE or frame.format.is_rgb or frame.format.name.startswith("yuvj")


def format_planar_name(family: str, depth: int) -> str:
    return family if depth == 8 else f"{family}{depth}le"


def to_planar(frame: VideoFrame) -> VideoFrame:
    """Return `frame` with one plane for each component. Packed and semi-planar formats keep every sample."""
    if _PLANAR_PATTERN.fullmatch(frame.format.name):
        return frame
    alpha, depth = "a" * has_alpha(frame), min(get_bit_depth(frame), 16)
    if frame.format.is_rgb or frame.format.has_palette or len(frame.format.components) < 3:
        return frame.reformat(format=format_planar_name(f"gbr{alpha}p", depth))
    sampling = {(2, 2): "420", (2, 1): "422"}.get(get_chroma_factors(frame), "444")
    return frame.reformat(format=format_planar_name(f"yuv{alpha}{sampling}p", depth))


def _get_planes(frame: VideoFrame, field: slice = ALL_ROWS, window: Window = WHOLE_FRAME) -> list[Array]:
    """The bounds of `window` are multiples of WINDOW_ALIGNMENT, and may exceed the frame."""
    dtype, planes = np.uint8 if get_bit_depth(frame) == 8 else np.uint16, []
    for index, plane in enumerate(frame.planes):
        factors = get_chroma_factors(frame)[::-1] if index in (1, 2) else (1, 1)
        rows, columns = (slice(x.start // n, x.stop and x.stop // n) for x, n in zip(window, factors, strict=True))
        planes.append(np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width][rows, columns][field])
    return planes


def _make_sample_matrix(frame: VideoFrame) -> Array:
    """Return the homogeneous matrix from the array of `read_pixels` to the samples of the frame's planes."""
    depth, count = get_bit_depth(frame), len(frame.planes)
    matrix = np.diag([2.0**depth - 1] * count + [0])
    if frame.format.is_rgb:
        matrix[:3] = matrix[[1, 2, 0]]
    elif count >= 3:
        default = _BT709_WEIGHTS if frame.height > _MAX_SD_HEIGHT else _BT601_WEIGHTS
        red, blue = _WEIGHTS_BY_MATRIX.get(frame.colorspace, default)
        luma, unit = np.array([red, 1 - red - blue, blue]), 2 ** (depth - 8)
        rows = [luma, (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)]
        ranges = [matrix[0, 0]] * 3 if is_full_range(frame) else [219 * unit, 224 * unit, 224 * unit]
        matrix[:3, :3] = np.array(rows) * np.array(ranges)[:, None]
        matrix[:3, -1] = 0 if is_full_range(frame) else 16 * unit, 128 * unit, 128 * unit
    matrix[:, :-1] /= 255 if depth == 8 else 65535
    matrix[-1, -1] = 1
    return matrix


def read_pixels(frame: VideoFrame, field: slice = ALL_ROWS, window: Window = WHOLE_FRAME) -> Array:
    """Return one `field` of a planar frame's `window` as gray, RGB or RGBA: uint8, or uint16 above 8 bits.

    libswscale's fast conversion is a grey level too dark, which would show in the fill, and its exact one is slow.
    """
    planes, (x, y) = _get_planes(frame, field, window), get_chroma_factors(frame)
    if x * y > 1:
        height, width = planes[0].shape
        if len(planes[1]) * y < height:  # the bottom field, if the chroma planes have an odd height
            planes[1:3] = (np.pad(plane, [(0, 1), (0, 0)], "edge") for plane in planes[1:3])
        planes[1:3] = (
            cv2.resize(plane, None, fx=x, fy=y, interpolation=cv2.INTER_NEAREST)[:height, :width]
            for plane in planes[1:3]
        )
    return cv2.transform(cv2.merge(planes), np.linalg.inv(_make_sample_matrix(frame))[:-1])


def write_hole(frame: VideoFrame, pixels: Array, hole: Array, exact: bool, field: slice, window: Window) -> None:
    """Copy the `hole` of `pixels` into one `field` of `window` in the planar `frame`.

    A chroma sample that the hole shares with a known pixel is replaced too, unless `exact`.
    """
    (rows, columns), (x, y) = find_bounds(hole), get_chroma_factors(frame)
    if not rows.stop:
        return
    frame.make_writable()  # the decoder predicts later frames from this buffer
    top, left = rows.start // y, columns.start // x
    bounds = np.s_[top * y : rows.stop + -rows.stop % y, left * x : columns.stop + -columns.stop % x]
    samples = np.atleast_3d(cv2.transform(pixels[bounds].astype(np.float32), _make_sample_matrix(frame)[:-1]))
    for index, plane in enumerate(_get_planes(frame, field, window)):
        values, mask, target = samples[..., index], hole[bounds] != 0, plane[bounds]
        if index in (1, 2) and x * y > 1:
            values, coverage = _average_blocks(values, x, y), _average_blocks(mask.astype(np.float32), x, y)
            mask = coverage > (0.99 if exact else 0)
            target = plane[top : top + mask.shape[0], left : left + mask.shape[1]]
            values, mask = values[: len(target)], mask[: len(target)]
        np.copyto(target, np.rint(values).clip(0, 2 ** get_bit_depth(frame) - 1), "unsafe", mask)


def _average_blocks(plane: Array, width: int, height: int) -> Array:
    padded = np.pad(plane, [(0, -plane.shape[0] % height), (0, -plane.shape[1] % width)], "edge")
    return cv2.resize(padded, None, fx=1 / width, fy=1 / height, interpolation=cv2.INTER_AREA)
