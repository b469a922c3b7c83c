"""The papers' four scores, over the whole image."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from skimage.metrics import structural_similarity

from inpaintrt.arrays import Array
from inpaintrt_train.losses.lpips import compute_lpips
from inpaintrt_train.network import from_uint8

Scores = dict[str, float]


def get_scoring_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fill_telea(image: Array, hole: Array) -> Array:
    return cv2.inpaint(cv2.copyTo(image, (hole == 0).view(np.uint8)), hole, 3, cv2.INPAINT_TELEA)


@torch.inference_mode()
def score_fills(target: Array, fills: Sequence[Array]) -> list[Scores]:
    """PSNR in dB, capped at 100; L1 as a fraction of the range."""
    device = get_scoring_device()
    predictions, targets = (from_uint8(torch.tensor(np.stack(x), device=device)) for x in (fills, [target]))
    return [
        {
            "psnr": min(cv2.PSNR(target, fill), 100.0),
            "ssim": float(structural_similarity(target, fill, channel_axis=2)),
            "l1": float(cv2.absdiff(target, fill).mean() / 255),
            "lpips": distance,
        }
        for fill, distance in zip(fills, compute_lpips(predictions, targets).tolist(), strict=True)
    ]


def average_scores(scores: Sequence[Scores]) -> Scores:
    return {name: float(np.mean([one[name] for one in scores])) for name in scores[0]}
