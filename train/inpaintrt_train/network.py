"""Base classes of networks and settings, and conversions between uint8 images and network tensors."""

from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn


class Settings(BaseModel):
    """Immutable, validated settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Network(nn.Module):
    """A network whose layers are determined by its config."""

    config: Any

    def __init__(self, config: Settings) -> None:
        super().__init__()
        self.config = config

    def get_supervised_image(self, output: Tensor, target: Tensor, known: Tensor) -> Tensor:
        """Return the image that the losses compare with `target`: by default, `output` in the hole only."""
        return composite(target, output, known)


class Reference(NamedTuple):
    """The encoded reference photo, which a network of the face kind takes as its last argument."""

    identity: Tensor
    image: Tensor
    landmarks: Tensor


def cast_to_weight_dtype(module: nn.Module, x: Tensor) -> Tensor:
    """End an FP32 section: cast `x` to the dtype of the first convolution or linear layer of `module`."""
    layer = next(layer for layer in module.modules() if isinstance(layer, nn.Conv2d | nn.Linear))
    return x.to(layer.weight.dtype)


def from_uint8(pixels: Tensor) -> Tensor:
    """Convert [N,H,W,3] uint8 to [N,3,H,W] in [-1, 1]."""
    return pixels.float().permute(0, 3, 1, 2) / 127.5 - 1


def known_from_mask(mask: Tensor) -> Tensor:
    """Convert [N,H,W,1] uint8, non-zero in the hole, to [N,1,H,W] floats that are 0 in the hole and 1 elsewhere."""
    return 1 - mask.float().squeeze(3).unsqueeze(1).clamp(max=1)


def to_levels(image: Tensor) -> Tensor:
    """Convert [-1, 1] to integer levels in [0, 255], still as floats."""
    return (image.float() * 127.5 + 127.5).clamp(0, 255).round()


def composite(image: Tensor, fill: Tensor, known: Tensor) -> Tensor:
    return image * known + fill * (1 - known)
