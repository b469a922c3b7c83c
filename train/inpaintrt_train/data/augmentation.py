"""Augmentation of uint8 images: of one [H,W,C] array on the CPU, or of an [N,H,W,C] batch on the training device."""

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from inpaintrt.arrays import Array, resize


def crop_randomly(photo: Array, rng: Generator, size: int) -> Array:
    """Crop a square, at a scale between the photo's own resolution and the whole of its short side."""
    height, width = photo.shape[:2]
    short_side = min(height, width)
    side = round(np.exp(rng.uniform(np.log(min(size, short_side)), np.log(short_side))))
    top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
    crop = resize(photo[top : top + side, left : left + side], size, size)
    crop = cv2.transpose(crop) if rng.random() < 0.15 else crop
    return cv2.flip(crop, 1) if rng.random() < 0.5 else np.ascontiguousarray(crop)


def jitter_image_colors(image: Array, rng: Generator, strength: float = 1.0) -> Array:
    """Change the saturation, white balance, contrast and brightness at random."""
    saturation = 0.0 if rng.random() < 0.04 * strength else 1 + rng.uniform(-0.3, 0.25) * strength
    matrix = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])
    gain = np.exp(strength * (rng.uniform(-0.3, 0.15) + rng.normal(0, 0.04, (3, 1)) * (saturation > 0)))
    return cv2.transform(image, np.column_stack([matrix * gain, np.full(3, rng.normal(0, 10 * strength))]))


def _sample_uniform(images: Tensor, low: float = 0.0, high: float = 1.0, channels: int = 1) -> Tensor:
    return torch.empty(len(images), 1, 1, channels, device=images.device).uniform_(low, high)


def _to_uint8(images: Tensor) -> Tensor:
    return images.round().clamp(0, 255).byte()


def flip_randomly(images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Mirror half of the images with their masks."""
    flipped = _sample_uniform(images) < 0.5
    return torch.where(flipped, images.flip(2), images), torch.where(flipped, masks.flip(2), masks)


def convert_to_gray_randomly(images: Tensor, probability: float) -> Tensor:
    return torch.where(_sample_uniform(images) < probability, _to_uint8(images.float().mean(3, keepdim=True)), images)


def jitter_batch_colors(images: Tensor) -> Tensor:
    """Change the saturation, contrast, brightness and tint of 60% of the images, and add noise to 10%."""
    values = images.float() - 127.5
    gray = values.mean(3, keepdim=True)
    jittered = torch.lerp(gray, values, _sample_uniform(images, 0.6, 1.4)) * _sample_uniform(images, 0.7, 1.2)
    jittered += _sample_uniform(images, -20, 20) + _sample_uniform(images, -7, 7, channels=3)
    values = torch.where(_sample_uniform(images) < 0.6, jittered, values)
    noise_level = _sample_uniform(images, 0, 4) * (_sample_uniform(images) < 0.1)
    return _to_uint8(values + noise_level * torch.randn_like(gray) + 127.5)


def downscale(images: Tensor, factor: int) -> Tensor:
    """Average `factor` x `factor` cells. A mask of 0 and 1 keeps the majority of each cell."""
    return _to_uint8(F.avg_pool2d(images.permute(0, 3, 1, 2).float(), factor)).permute(0, 2, 3, 1)
