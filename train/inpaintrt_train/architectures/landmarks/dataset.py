"""Samples for the landmark predictor."""

import cv2
import numpy as np
from numpy.random import Generator

from inpaintrt.arrays import Tensors
from inpaintrt_train.data.augmentation import jitter_image_colors
from inpaintrt_train.data.face_cache import FaceCacheDataset, sample_view
from inpaintrt_train.data.face_masks import draw_occlusion, generate_face_hole, outline_large_occlusion

_LARGE_HOLE_FRACTION, _NO_HOLE_FRACTION = 0.42, 0.25


class LandmarkDataset(FaceCacheDataset):
    def generate_sample(self, rng: Generator) -> Tensors:
        size = self.config.size
        jitter = 0.13 if rng.random() < 0.35 else 0.05  # a detector's frame, or a refined one
        image, landmarks = sample_view(self.faces.sample(rng, 0.15)[0], rng, size, jitter)
        if rng.random() < 0.25:
            image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1.4))
        hole, choice = np.zeros((size, size), np.uint8), rng.random()
        if choice < _LARGE_HOLE_FRACTION:
            hole = draw_occlusion(hole, outline_large_occlusion(landmarks, rng))
        elif choice < 1 - _NO_HOLE_FRACTION:
            hole = generate_face_hole(rng, size, landmarks)
        return {"image": jitter_image_colors(image, rng, 1.3), "mask": hole[..., None], "landmarks": landmarks}
