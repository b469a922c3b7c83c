"""Losses on pixel values. Images are [N,3,H,W] in [-1, 1]."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F


def compute_log_error(prediction: Tensor, target: Tensor) -> Tensor:
    """Mean log squared error per image: PSNR, up to sign and scale, with a lower bound for flat images."""
    return ((prediction - target).square().mean((1, 2, 3)) + 1e-3).div(1e-3).log().mean()


def compute_pixel_losses(prediction: Tensor, target: Tensor) -> dict[str, Tensor]:
    return {"reconstruction": F.l1_loss(prediction, target), "log_error": compute_log_error(prediction, target)}


def compute_grid_error(prediction: Tensor, target: Tensor, periods: Sequence[int] = (4, 8)) -> Tensor:
    """The high-frequency error that repeats with one of `periods`, in pixels: the checkerboard artifact."""
    error = prediction - target
    high_frequencies = error - F.avg_pool2d(error, 5, 1, 2)
    phases = (F.pixel_unshuffle(high_frequencies, period) for period in periods)
    return torch.stack([F.avg_pool2d(phase, 4).abs().mean() for phase in phases]).sum()
