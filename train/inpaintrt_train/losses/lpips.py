"""LPIPS (Zhang et al. 2018) on VGG-16, with the authors' linear weights (version 0.1, BSD-2-Clause)."""

from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from inpaintrt_train.losses.vgg import load_vgg


@cache
@torch.inference_mode(False)
def load_lpips_weights(device: torch.device) -> list[Tensor]:
    weights = load_file(Path(__file__).with_name("lpips_vgg16.safetensors"))
    return [weights[f"stage{stage}"].to(device) for stage in range(5)]


def normalize_channels(features: Tensor) -> Tensor:
    features = features.float()
    return features * (features.square().sum(1, keepdim=True) + 1e-12).rsqrt()


def compute_lpips_from_stages(prediction: list[Tensor], target: list[Tensor]) -> Tensor:
    """From all five stages of VGG-16."""
    return compute_feature_lpips(
        [*map(normalize_channels, prediction)],
        [*map(normalize_channels, target)],
        load_lpips_weights(prediction[0].device),
    )


def compute_feature_lpips(prediction: list[Tensor], target: list[Tensor], weights: list[Tensor]) -> Tensor:
    """From features that have unit length over channels."""
    stages = zip(prediction, target, weights, strict=True)
    return torch.stack([((a - b).square() * weight).sum(1).mean((1, 2)) for a, b, weight in stages]).sum(0)


def compute_lpips(prediction: Tensor, target: Tensor) -> Tensor:
    """One distance per pair of images. A single `target` is broadcast over the predictions."""
    vgg = load_vgg("vgg16", prediction.device)
    return compute_lpips_from_stages(vgg(prediction, 5), vgg(target, 5))
