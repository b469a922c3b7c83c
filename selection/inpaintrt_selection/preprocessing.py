"""SAM's input normalisation. transformers' own processor would need torchvision."""

import torch
from torch import Tensor

from inpaintrt.arrays import Array

_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def normalize_image(image: Array, device: torch.device) -> Tensor:
    """Convert [H,W,3] uint8 RGB to the [1,3,H,W] input of the image encoder."""
    return ((torch.tensor(image) / 255 - _MEAN) / _STD).permute(2, 0, 1)[None].to(device)
