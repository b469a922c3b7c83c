"""ImageNet VGG features, for the perceptual and style losses and for LPIPS."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_train.pretrained import load_frozen_network

Backbone = Literal["vgg16", "vgg19"]


class Vgg(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone) -> None:
        """Build the convolutions of timm's model, without storage for their weights."""
        import timm  # takes seconds, and loading a checkpoint does not need it

        super().__init__()
        with torch.device("meta"):
            self.features = cast(nn.Sequential, timm.create_model(backbone).features)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)

    def forward(self, image: Tensor, stages: int) -> list[Tensor]:
        """The last activations of the first `stages` stages, before their pooling."""
        x, outputs = (image * 0.5 + 0.5 - self.mean) / self.std, []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                outputs.append(x)
                if len(outputs) == stages:
                    break
            x = layer(x)
        return outputs


def pool_stages(stages: Sequence[Tensor]) -> list[Tensor]:
    """pool1 to pool3."""
    return [F.max_pool2d(x, 2) for x in stages[:3]]


@cache
@torch.inference_mode(False)  # scoring may load it first, and training use it later
def load_vgg(backbone: Backbone, device: torch.device) -> Vgg:
    """Return the frozen `backbone` on `device`. Raises InputError if its weights cannot be downloaded."""
    return load_frozen_network(f"timm/{backbone}.tv_in1k", partial(Vgg, backbone), device)


def compute_feature_distance(prediction: Sequence[Tensor], target: Sequence[Tensor]) -> Tensor:
    """The sum over layers of the mean absolute difference."""
    return torch.stack([(a - b.detach()).abs().mean().float() for a, b in zip(prediction, target, strict=True)]).sum()


def compute_gram_matrix(features: Tensor) -> Tensor:
    flat = features.flatten(2) * features[0].numel() ** -0.5  # scaled first, so that FP16 cannot overflow
    return (flat @ flat.transpose(1, 2)).float()
