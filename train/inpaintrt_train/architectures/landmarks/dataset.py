"""Samples for the landmark predictor."""

import cv2
import numpy as np
from numpy.random import Generator

from inpaintrt.arrays import Tensors
from inpaintrt_train.data.augmentation import jitter_image_colors
from inpaintrt_train.data.face_cache import FaceCacheDataset, sample_view
from inpaintrt_train.data.face_masks import generate_face_hole


class LandmarkDataset(FaceCacheDataset):
    def generate_sample(self, rng: Generator) -> Tensors:
        size = self.config.size
        jitter = 0.13 if rng.random() < 0.35 else 0.05  # a detector's frame, or a refined one
        image, landmarks = sample_view(self.faces.sample(rng, 0.15)[0], rng, size, jitter)
        if rng.random() < 0.25:
            image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.4, 1.4))
        hole = generate_face_hole(rng, size, landmarks) if rng.random() < 0.65 else np.zeros((size, size), np.uint8)
        return {"image": jitter_image_colors(image, rng, 1.3), "mask": hole[..., None], "landmarks": landmarks}
