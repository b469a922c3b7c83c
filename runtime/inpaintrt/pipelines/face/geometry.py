"""Face crops. Landmarks are [68,2] (x, y) in iBUG order, in pixels whose centers are whole numbers."""

from dataclasses import dataclass

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window, to_rgb8

MARGIN = 1.4  # a crop's side over the longer side of the landmarks' bounding box
MAX_FRONTAL_ASYMMETRY = 0.07  # of `compute_asymmetry`; a three-quarter view has about 0.17
LEFT_EYE, RIGHT_EYE = slice(36, 42), slice(42, 48)
# Each landmark's partner on the other side of the face.
MIRRORED = [
    *range(16, -1, -1), *range(26, 16, -1), 27, 28, 29, 30, *range(35, 30, -1),
    45, 44, 43, 42, 47, 46, 39, 38, 37, 36, 41, 40,
    *range(54, 47, -1), *range(59, 54, -1), *range(64, 59, -1), 67, 66, 65,
]  # fmt: skip


@dataclass(frozen=True)
class Frame:
    """A square of a photo, rotated clockwise by `angle` radians."""

    center: Array
    side: float
    angle: float = 0.0

    def to_crop(self, size: int) -> Array:
        """The 2x3 matrix from the photo to a crop of this size."""
        linear = _build_rotation(-self.angle) * size / self.side
        return np.column_stack([linear, (size - 1) / 2 - linear @ self.center])

    def to_photo(self, size: int) -> Array:
        """The inverse of `to_crop`."""
        return cv2.invertAffineTransform(self.to_crop(size))

    def quantize(self) -> "Frame":
        """Return the nearest frame on a grid of about 1/64 of the side."""
        step = 2.0 ** round(np.log2(self.side) - 6)
        return Frame(np.rint(self.center / step) * step, round(self.side / step) * step, round(self.angle * 32) / 32)

    def window(self, shape: tuple[int, ...]) -> Window:
        """The rows and columns of a photo that the square touches; at least one of each."""
        radius = self.side / 2 * (abs(np.cos(self.angle)) + abs(np.sin(self.angle))) + 2
        limit = np.array([shape[1], shape[0]])
        first = np.clip(self.center - radius, 0, limit - 1).astype(int)
        last = np.clip(self.center + radius + 1, first + 1, limit).astype(int)
        return slice(int(first[1]), int(last[1])), slice(int(first[0]), int(last[0]))

    def draw_outside_mask(self, shape: tuple[int, ...], size: int) -> Array:
        """Return a crop of `size` that is 1 beyond the border of a photo of `shape`, and 0 elsewhere."""
        inside = np.zeros(shape[:2], np.uint8)
        return cv2.warpAffine(inside, self.to_crop(size), (size, size), flags=cv2.INTER_NEAREST, borderValue=(1,))


def _build_rotation(angle: float) -> Array:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def transform_points(points: Array, matrix: Array) -> Array:
    """Apply the 2x3 affine `matrix` to [N,2] `points`."""
    return (points @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)


def get_roll_angle(landmarks: Array) -> float:
    """Return the angle of the line through the eyes, in radians."""
    offset_x, offset_y = landmarks[RIGHT_EYE].mean(0) - landmarks[LEFT_EYE].mean(0)
    return float(np.arctan2(offset_y, offset_x))


def get_bounding_frame(landmarks: Array, angle: float = 0.0) -> Frame:
    """Return the frame at `angle` that holds `landmarks` with `MARGIN`."""
    rotated = landmarks @ _build_rotation(angle)
    low, high = rotated.min(0), rotated.max(0)
    return Frame(_build_rotation(angle) @ (low + high) / 2, MARGIN * float((high - low).max()), angle)


def get_upright_frame(landmarks: Array) -> Frame:
    """Return the frame in which the eyes are level."""
    return get_bounding_frame(landmarks, get_roll_angle(landmarks))


def mirror_landmarks(landmarks: Array, size: int) -> Array:
    """Return the landmarks of the horizontally flipped crop of `size`."""
    return landmarks[MIRRORED] * [-1, 1] + [size - 1, 0]


def compute_asymmetry(landmarks: Array) -> float:
    """Return the mean difference of the coordinates from their mirror images, as a fraction of the upright frame."""
    points = transform_points(landmarks, get_upright_frame(landmarks).to_crop(1))
    return float(np.abs(mirror_landmarks(points, 1) - points).mean())


def extract_crop(pixels: Array, hole: Array | None, frame: Frame, size: int) -> tuple[Array, Array]:
    """Return an RGB crop of `size` and its 0/1 hole. Every pixel that `hole` touches is hole, and is zeroed."""
    window = frame.window(pixels.shape)
    image, matrix = to_rgb8(pixels[window]), frame.to_crop(size)
    matrix[:, 2] += matrix[:, :2] @ [window[1].start, window[0].start]
    coverage: Array = np.zeros(image.shape[:2], np.float32) if hole is None else (hole[window] != 0).astype(np.float32)
    if hole is not None:
        image = cv2.copyTo(image, (coverage == 0).view(np.uint8))

    if frame.side > 1.2 * size:  # average first, since a warp does not anti-alias
        before = np.array(coverage.shape[::-1])
        after = np.maximum(np.rint(before * size / frame.side), 1).astype(int)
        image, coverage = (cv2.resize(x, tuple(after), interpolation=cv2.INTER_AREA) for x in (image, coverage))
        matrix[:, 2] += matrix[:, :2] @ (before / after - 1) / 2
        matrix[:, :2] *= before / after

    def warp(x: Array) -> Array:
        return cv2.warpAffine(x, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)

    known = (warp(coverage) <= 0).view(np.uint8)
    return cv2.copyTo(warp(image), known), 1 - known
