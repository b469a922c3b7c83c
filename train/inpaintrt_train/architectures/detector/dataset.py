"""Samples for the detector: faces pasted into scenes, among distractor patches and holes."""

from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from inpaintrt.arrays import Array, Tensors
from inpaintrt.errors import InputError
from inpaintrt.io.files import find_images
from inpaintrt.pipelines.face.geometry import MIRRORED, Frame, get_upright_frame, transform_points
from inpaintrt_train.architectures.detector.config import ANCHOR_SIDE, CELL
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.augmentation import crop_randomly, jitter_image_colors
from inpaintrt_train.data.dataset import DataSources, SeededDataset
from inpaintrt_train.data.face_cache import Face, FaceCache, load_face_caches
from inpaintrt_train.data.face_masks import OCCLUSIONS, draw_occlusion
from inpaintrt_train.data.image_cache import ImageCache, read_downscaled
from inpaintrt_train.data.masks import generate_hole

_MAX_POSITIVE_LOG_RATIO = 0.6  # log of the widest ratio to ANCHOR_SIDE that must be found
_MAX_TOLERATED_LOG_RATIO = 0.9  # and of the widest that may be


def paste_face(canvas: Array, face: Face, placement: Frame, rng: Generator, pixels: Array | None = None) -> Array:
    """Paste a face, or other `pixels` in its shape, with a soft edge. Returns its landmarks on the canvas."""
    photo, landmarks = face
    frame = get_upright_frame(landmarks)
    height, width = photo.shape[:2]
    alpha: Array = np.zeros((height, width), np.float32)
    if rng.random() < 0.3:
        alpha[:] = 1
    else:
        radii = frame.side * rng.uniform(0.45, 0.8) * np.array([1, 1.2])
        cv2.ellipse(alpha, (tuple(frame.center - [0, 0.08 * frame.side]), tuple(2 * radii), 0), (1,), -1)
    photo = photo if pixels is None else cv2.resize(pixels, (width, height))
    if frame.side > 1.4 * placement.side:
        photo = cv2.GaussianBlur(photo, (0, 0), 0.35 * frame.side / placement.side)

    rows, columns = Frame(placement.center, placement.side * 1.6, placement.angle).window(canvas.shape)
    to_crop = np.vstack([frame.to_crop(2), [0, 0, 1]])
    if rng.random() < 0.5:
        to_crop[0], landmarks = [0, 0, 1] - to_crop[0], landmarks[MIRRORED]
    matrix = placement.to_photo(2) @ to_crop
    local, size = matrix - [[0, 0, columns.start], [0, 0, rows.start]], canvas[rows, columns].shape[1::-1]
    softness = 1 + 2 * int(placement.side * rng.uniform(0, 0.08))
    alpha = cv2.blur(cv2.warpAffine(alpha, local, size), (softness, softness))
    patch = jitter_image_colors(cv2.warpAffine(photo, local, size, borderMode=cv2.BORDER_REPLICATE), rng)
    canvas[rows, columns] = cv2.blendLinear(patch, canvas[rows, columns], alpha, 1 - alpha)
    return transform_points(landmarks, matrix)


class DetectorDataset(SeededDataset):
    def __init__(self, faces: FaceCache, backgrounds: ImageCache, config: TrainingConfig) -> None:
        super().__init__(config)
        self.faces, self.backgrounds = faces, backgrounds

    def generate_sample(self, rng: Generator) -> Tensors:
        size = self.config.size
        image = jitter_image_colors(crop_randomly(self.backgrounds.sample(rng), rng, size), rng)
        hole = generate_hole(rng, size, 0.02, 0.2) if rng.random() < 0.2 else np.zeros((size, size), np.uint8)
        placements: list[Frame] = []
        faces = []
        for _ in range(rng.integers(1, 6)):
            # Occasionally a face far too large, whose parts must not be taken for faces.
            ratio = (
                rng.uniform(0.9, 1.8)
                if not placements and rng.random() < 0.12
                else rng.uniform(-_MAX_POSITIVE_LOG_RATIO, _MAX_POSITIVE_LOG_RATIO)
            )
            placement = Frame(rng.uniform(0.08, 0.92, 2) * size, ANCHOR_SIDE * np.exp(ratio), rng.normal(0, 0.3))
            if any(
                np.linalg.norm(placement.center - other.center) < 0.5 * (placement.side + other.side)
                for other in placements
            ):
                continue
            distractor = crop_randomly(self.backgrounds.sample(rng), rng, 96) if rng.random() < 0.2 else None
            landmarks = paste_face(image, self.faces.sample(rng, 0.15)[0], placement, rng, distractor)
            if rng.random() < 0.5:
                draw_occlusion(hole, OCCLUSIONS[rng.choice(3, p=(0.5, 0.25, 0.25))](landmarks, rng))
            placements.append(placement)
            faces += [placement] if distractor is None else []
        return {"image": image, "mask": hole[..., None], **_encode_targets(faces, size)}


def _encode_targets(faces: list[Frame], size: int) -> Tensors:
    """Per cell: the network's five values, and whether its logit enters the loss."""
    centers = np.arange(size // CELL) * CELL + (CELL - 1) / 2
    cells, valid = (
        np.zeros((5, len(centers), len(centers)), np.float32),
        np.ones((len(centers),) * 2, np.float32),
    )
    for face in faces:
        ratio = np.log(face.side / ANCHOR_SIDE)
        if abs(ratio) > _MAX_TOLERATED_LOG_RATIO:
            continue
        across, down = np.meshgrid(face.center[0] - centers, face.center[1] - centers)
        distance = np.hypot(across, down)
        valid[distance < max(0.28 * face.side, 12)] = 0
        near = distance < max(0.12 * face.side, 6)
        valid[near] = 1
        for plane, value in zip(cells, (1, across[near] / CELL, down[near] / CELL, ratio, face.angle), strict=True):
            plane[near] = value
    return {"cells": cells, "valid": valid}


def create_datasets(sources: DataSources, config: TrainingConfig) -> tuple[SeededDataset, SeededDataset]:
    """Return the training and held-out samples. Raises InputError if `sources.backgrounds` is not set."""
    if sources.backgrounds is None:
        raise InputError("the detector also learns from photos without faces: pass --backgrounds DIR")
    backgrounds = ImageCache(find_images(sources.backgrounds), partial(read_downscaled, short_side=320))
    training, held_out = load_face_caches(sources, 96)
    return DetectorDataset(training, backgrounds, config), DetectorDataset(held_out, backgrounds, config)
