"""Attention among all 3x3 patches, with a third of the multiplications."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_train.layers.patch_attention import SPANS, PatchAttention, compute_inverse_patch_norm


def _sum_adjacent_rows(pairs: Tensor, width: int) -> Tensor:
    """Each pair of pixels, plus the pair one row up and the pair one row down. The outer rows drop out."""
    above, centre, below = (F.pad(pairs, (-n * width, (n - 2) * width) * 2) for n in range(3))
    return above + centre + below


class RowAttention(nn.Module):
    """A product of two patches is the sum of three products of their rows, which neighbouring patches share.

    The products are not normalised, so they need FP32.
    """

    def __init__(self, attention: PatchAttention) -> None:
        super().__init__()
        self.beta = attention.beta

    def forward(self, x: Tensor, known: Tensor) -> Tensor:
        width, scale = x.shape[3], compute_inverse_patch_norm(x).flatten(2)
        padded = F.pad(x, (1, 1, 1, 1))
        rows = torch.cat([padded[..., span] for span in SPANS], 1).flatten(2)

        logits = _sum_adjacent_rows(rows.transpose(1, 2) @ rows, width) * scale * (scale.transpose(1, 2) * self.beta)
        weights = _sum_adjacent_rows(F.pad(logits.softmax(-1), (width,) * 4), width)

        attended = rows.narrow(2, width, weights.shape[1]) @ weights.transpose(1, 2)
        left, middle, right = F.pad(attended.unflatten(2, x.shape[2:]), (1, 1)).chunk(3, 1)
        return (left[..., 2:] + middle[..., 1:-1] + right[..., :-2]) / 9
