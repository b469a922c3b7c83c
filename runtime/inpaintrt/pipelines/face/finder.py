"""Finding faces of any size, masked or not, and their landmarks."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from inpaintrt.arrays import (
    Array,
    Window,
    downscale_known,
    expand_window,
    find_bounds,
    get_window_size,
    resize,
    to_rgb8,
)
from inpaintrt.backends.session import InferenceSession
from inpaintrt.errors import InputError
from inpaintrt.pipelines.face.geometry import Frame, extract_crop, get_upright_frame, mirror_landmarks, transform_points

_DETECTOR_STRIDE = 8  # pixels
_MAX_FACE_RADIUS = 56  # half of the largest frame that the detector finds
_MIN_SEARCH_SIDE = 28  # of the coarsest image that is searched
_MIN_SCORE = 0.3
_MAX_CANDIDATES = 12
# Pixels of a search at full size, which only tiny faces need, and of a downscaled one.
_EXPENSIVE_PIXEL_COUNTS = (160 * 160, 512 * 512)
_REFINEMENT_PASSES = 3


class Detection(NamedTuple):
    score: float
    frame: Frame


class FaceFinder:
    """Runs the detector and the landmark predictor among a face model's `graphs`."""

    def __init__(self, graphs: dict[str, InferenceSession]) -> None:
        self._detector, self._predictor = graphs["detector"], graphs["landmarks"]

    def find_largest(self, pixels: Array, name: str) -> Array:
        """Return the landmarks of the most prominent face, or raise `InputError` about the image `name`."""
        for landmarks in self.find_faces(pixels, None):
            return landmarks
        raise InputError(f"no face was found in {name}: use a photo with a clear, upright face of 64 px or more")

    def find_masked(self, pixels: Array, hole: Array) -> Array:
        """Return the landmarks of the face that `hole` covers most, or else of a head that it touches.

        Raises:
            InputError: The hole touches no head.
        """
        heads = []
        for landmarks in self.find_faces(pixels, hole):
            if _compute_coverage(_get_features_frame(get_upright_frame(landmarks)), hole):
                return landmarks
            heads.append(landmarks)  # a finer scale may still find a small face under the hole
        if heads:
            return heads[0]
        raise InputError("no face was found under the mask: mask part of a face, or use the scene model")

    def find_faces(self, pixels: Array, hole: Array | None) -> Iterator[Array]:
        """Yield the landmarks of every face or, with a `hole`, of each head that it touches. `pixels` are 0 in it."""

        def compute_priority(face: Detection) -> float:
            if hole is None:
                return face.score**4 * face.frame.side
            coverage = _compute_coverage(_get_features_frame(face.frame), hole)
            return face.score**4 * (coverage or 1e-6 * _compute_coverage(_get_head_frame(face.frame), hole))

        found: list[Frame] = []
        for candidates in self._search_scales(pixels, hole):
            for face in sorted(
                filter(compute_priority, _suppress_duplicates(candidates)), key=compute_priority, reverse=True
            )[:_MAX_CANDIDATES]:
                if all(_are_separate(face.frame, other) for other in found):
                    landmarks, mirror_error = self._predict_landmarks(pixels, hole, face.frame)
                    if mirror_error < 0.008 + 0.04 * face.score**3:  # fitted on training faces and scenes
                        found.append(face.frame)
                        yield landmarks

    def _predict_landmarks(self, pixels: Array, hole: Array | None, frame: Frame) -> tuple[Array, float]:
        """Each pass sees the crop that the last one's points give, and its mirror image.

        Returns their mean and their difference as a fraction of the crop, which is small only on a real face.
        """
        size = self._predictor.info.working_size
        for _ in range(_REFINEMENT_PASSES):
            frame = frame.quantize()  # or each pass would amplify the rounding errors of FP16 tenfold
            image, mask = (np.stack([x, x[:, ::-1]]) for x in extract_crop(pixels, hole, frame, size))
            unmirrored, mirrored = self._run_predictor(image, mask[..., None])
            mirrored = mirror_landmarks(mirrored, size)
            points = transform_points((unmirrored + mirrored) / 2, frame.to_photo(size))
            frame = get_upright_frame(points)
            if frame.side < 4:
                return points, 1.0
        return points, float(np.linalg.norm(unmirrored - mirrored, axis=1).mean() / size)

    def _run_predictor(self, image: Array, mask: Array) -> Array:
        step = self._predictor.max_shape.batch
        parts = [(image[start : start + step], mask[start : start + step]) for start in range(0, len(image), step)]
        return np.concatenate([self._predictor.run_padded(*part)["points"][: len(part[0])] for part in parts])

    def _search_scales(self, pixels: Array, hole: Array | None) -> Iterator[list[Detection]]:
        """Candidates from all the cheap scales together, then from each expensive, finer one."""
        bounds = np.s_[0 : pixels.shape[0], 0 : pixels.shape[1]] if hole is None else find_bounds(hole)
        candidates: list[Detection] = []
        coarsest = max(int(np.log2(min(pixels.shape[:2]) / _MIN_SEARCH_SIDE)), 0)
        for scale in (2**level for level in range(coarsest, -1, -1)):
            window = expand_window(bounds, 2 * _MAX_FACE_RADIUS * scale, pixels.shape)
            if np.prod(get_window_size(window)) > _EXPENSIVE_PIXEL_COUNTS[scale > 1] * scale**2:
                yield candidates
                candidates = []
            candidates += self._detect_at_scale(pixels, hole, window, scale)
        yield candidates

    def _detect_at_scale(self, pixels: Array, hole: Array | None, window: Window, scale: int) -> Iterator[Detection]:
        size = [max(round(length / scale), 1) for length in get_window_size(window)]
        if hole is None:
            image, mask = to_rgb8(resize(pixels[window], *size)), np.zeros(size[::-1], np.uint8)
        else:
            image, mask = downscale_known(to_rgb8(pixels[window]), hole[window], *size)
        ratio, corner = np.divide(get_window_size(window), size), np.array([window[1].start, window[0].start])

        side = min(max(self._detector.preferred_shapes, default=self._detector.max_shape)[1:])
        starts = (
            range(
                0,
                max(n - 2 * _MAX_FACE_RADIUS, 1) if n > side else 1,
                max(side - 2 * _MAX_FACE_RADIUS, _DETECTOR_STRIDE),
            )
            for n in mask.shape
        )
        for top, left in itertools.product(*starts):
            tile = np.s_[None, top : top + side, left : left + side]
            cells = self._detector.run_padded(image[tile], mask[tile][..., None])["cells"][0]
            stride = self._detector.info.stride  # a GPU backend pads further, to one of its preferred shapes
            row_count, column_count = (
                -(-length // stride) * stride // _DETECTOR_STRIDE for length in mask[tile].shape[1:]
            )
            cells = cells[:, :row_count, :column_count]
            peaks = (cells[0] >= _MIN_SCORE) & (cells[0] == cv2.dilate(cells[0], np.ones((3, 3), np.uint8)))
            for row, column in np.argwhere(peaks):
                score, offset_x, offset_y, length, angle = cells[:, row, column].tolist()
                center = (
                    np.array([left + offset_x, top + offset_y]) + np.array([column + 0.5, row + 0.5]) * _DETECTOR_STRIDE
                )
                yield Detection(score, Frame(center * ratio - 0.5 + corner, length * scale, angle))


def _are_separate(first: Frame, second: Frame) -> bool:
    return bool(np.linalg.norm(first.center - second.center) > 0.35 * max(first.side, second.side))


def _suppress_duplicates(faces: list[Detection]) -> list[Detection]:
    """Keep the highest-scoring detection of each face."""
    retained: list[Detection] = []
    for face in sorted(faces, key=lambda face: -face.score):
        if all(_are_separate(face.frame, other.frame) for other in retained):
            retained.append(face)
    return retained


def _get_features_frame(frame: Frame) -> Frame:
    """The square from the eyebrows to the chin."""
    return Frame(frame.center, 0.7 * frame.side)


def _get_head_frame(frame: Frame) -> Frame:
    """The square that also holds the forehead, the hairline and the ears."""
    up = np.array([np.sin(frame.angle), -np.cos(frame.angle)])
    return Frame(frame.center + 0.15 * frame.side * up, 1.1 * frame.side)


def _compute_coverage(frame: Frame, hole: Array) -> float:
    return cv2.mean(hole[frame.window(hole.shape)])[0] / 255
