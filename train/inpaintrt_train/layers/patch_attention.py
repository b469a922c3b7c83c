"""Feature attention over 3x3 patches (scene paper, eq. 5-7)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SPANS = (slice(0, -2), slice(1, -1), slice(2, None))
_HOLE_KEY_PENALTY = 30.0  # logit taken from a key that lies in the hole


def unfold_patches(x: Tensor) -> Tensor:
    """[N,C,H,W] to [N,9C,H,W]: each pixel's 3x3 neighbourhood."""
    padded = F.pad(x, (1, 1, 1, 1))
    return torch.cat([padded[:, :, rows, columns] for rows in SPANS for columns in SPANS], 1)


def fold_patches(stack: Tensor) -> Tensor:
    """[N,9C,H,W] to [N,C,H,W]: lay the patches back down and average them."""
    parts = iter(F.pad(stack, (1, 1, 1, 1)).chunk(9, 1))
    shifted = [next(parts)[:, :, rows, columns] for rows in SPANS[::-1] for columns in SPANS[::-1]]
    return sum(shifted[1:], shifted[0]) / 9


def compute_inverse_patch_norm(x: Tensor) -> Tensor:
    """[N,1,H,W], in FP32."""
    energy = x.float().square().sum(1, keepdim=True)
    return (F.avg_pool2d(energy, 3, 1, 1) * 9 + 1e-4).rsqrt()


class PatchAttention(nn.Module):
    """With `key_grid`, keys are that many rows and columns of known patches, so cost is linear in the area."""

    def __init__(self, key_grid: int | None) -> None:
        super().__init__()
        self.key_grid = key_grid
        self.beta = nn.Parameter(torch.tensor(10.0))

    def forward(self, x: Tensor, known: Tensor) -> Tensor:
        values = unfold_patches(x)
        keys = values * compute_inverse_patch_norm(x).to(x.dtype)
        queries = keys.flatten(2) * self.beta.to(x.dtype)
        if self.key_grid:
            keys, values = self._resize_to_key_grid(keys), self._resize_to_key_grid(values)

        logits = queries.transpose(1, 2) @ keys.flatten(2)  # [N, queries, keys]
        if self.key_grid:
            logits = logits + ((self._resize_to_key_grid(known) - 1) * _HOLE_KEY_PENALTY).flatten(2).to(logits.dtype)
        attended = values.flatten(2) @ logits.softmax(-1).transpose(1, 2)
        return fold_patches(attended.unflatten(2, x.shape[2:]))

    def _resize_to_key_grid(self, x: Tensor) -> Tensor:
        return F.interpolate(x, self.key_grid, mode="bilinear")
