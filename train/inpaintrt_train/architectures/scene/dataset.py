"""Crops of any photos, with generated holes or a directory of masks."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from inpaintrt.arrays import Array, Tensors
from inpaintrt.io.decode import read_photo
from inpaintrt.io.files import find_images
from inpaintrt.io.masks import decode_hole
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.augmentation import (
    convert_to_gray_randomly,
    crop_randomly,
    downscale,
    flip_randomly,
    jitter_batch_colors,
    jitter_image_colors,
)
from inpaintrt_train.data.dataset import Batch, DataSources, SeededDataset
from inpaintrt_train.data.image_cache import ImageCache, read_downscaled
from inpaintrt_train.data.masks import generate_corner_hole, generate_hole, generate_mixed_hole
from inpaintrt_train.data.patterns import draw_structure


def _read_hole(path: Path) -> Array:
    return decode_hole(read_photo(path).pixels)


class SceneDataset(SeededDataset):
    independent_keys: tuple[str, ...] = ("mask",)

    def __init__(self, directories: list[Path], masks: Path | None, config: TrainingConfig) -> None:
        super().__init__(config)
        self.photos = ImageCache(
            [path for directory in directories for path in find_images(directory)], read_downscaled
        )
        self.masks = ImageCache(find_images(masks), _read_hole) if masks else None

    def generate_sample(self, rng: Generator) -> Tensors:
        size = self.config.size
        image = crop_randomly(self.photos.sample(rng), rng, size)
        if rng.random() < self.config.procedural_fraction:
            image = draw_structure(image, crop_randomly(self.photos.sample(rng), rng, size), rng)
        elif rng.random() < 0.5:
            image = jitter_image_colors(image[..., rng.permutation(3)] if rng.random() < 0.3 else image, rng)
        hole = self.sample_stored_hole(self.masks, rng) if self.masks else generate_hole(rng, size)
        return {"image": image, "mask": hole[..., None]}

    def sample_stored_hole(self, masks: ImageCache, rng: Generator) -> Array:
        hole = cv2.resize(masks.sample(rng), (self.config.size,) * 2, interpolation=cv2.INTER_NEAREST_EXACT)
        return np.rot90(hole, int(rng.integers(4))).copy()


class AugmentedSceneDataset(SceneDataset):
    """For hundreds of epochs: more kinds of crops and holes, and colour augmentation on the device."""

    independent_keys = ()  # a hole may be positioned over a corner of its image

    def generate_sample(self, rng: Generator) -> Tensors:
        size, image = self.config.size, self._sample_crop(rng)
        is_procedural = rng.random() < self.config.procedural_fraction
        if is_procedural:
            image = draw_structure(image, self._sample_crop(rng), rng, min_thickness=0.003)
        elif rng.random() < 0.01:
            image = np.full_like(image, rng.integers(-40, 296, 3).clip(0, 255))
        elif rng.random() < 0.2:
            image = np.ascontiguousarray(image[..., rng.permutation(3)])

        if self.masks:
            hole = self.sample_stored_hole(self.masks, rng)
        elif rng.random() < (0.6 if is_procedural else 0.04):
            hole = generate_corner_hole(image, rng)
        else:
            hole = generate_mixed_hole(rng, size)
        return {"image": image, "mask": hole[..., None]}

    def _sample_crop(self, rng: Generator) -> Array:
        """35% at the photo's resolution, 40% reduced, and 25% rotated and enlarged."""
        photo, size, choice = self.photos.sample(rng), self.config.size, rng.random()
        if choice < 0.35:
            top, left = (rng.integers(max(side - size, 0) + 1) for side in photo.shape[:2])
            return crop_randomly(photo[top : top + size, left : left + size], rng, size)
        if choice < 0.75:
            return crop_randomly(photo, rng, size)
        angle = rng.uniform(0, 360) if rng.random() < 0.3 else rng.normal(0, 8)
        matrix: Array = cv2.getRotationMatrix2D((size * 0.625,) * 2, angle, 1.7 ** rng.random())
        matrix[:, 2] -= size * 0.125
        crop = crop_randomly(photo, rng, size * 5 // 4)
        return cv2.warpAffine(crop, matrix, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)

    def augment_batch(self, batch: Batch, step: int) -> Batch:
        image, mask = flip_randomly(batch["image"], batch["mask"])
        image = convert_to_gray_randomly(jitter_batch_colors(image), 0.03)
        if self.is_downscaled(step):
            image, mask = downscale(image, 4), downscale(mask, 4)
        return {"image": image, "mask": mask}

    def is_downscaled(self, step: int) -> bool:
        return self.config.downscale_interval > 0 and (step + 1) % self.config.downscale_interval == 0


def create_datasets(sources: DataSources, config: TrainingConfig) -> tuple[SeededDataset, SeededDataset]:
    dataset_type = AugmentedSceneDataset if config.strong_augmentation else SceneDataset
    dataset = dataset_type(sources.directories, sources.masks, config)
    return dataset, dataset
