"""LPIPS and adversarial losses from one VGG-16 pass, after Projected GAN (Sauer et al. 2021)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from inpaintrt_train.layers.blocks import make_conv
from inpaintrt_train.losses.lpips import compute_feature_lpips, load_lpips_weights, normalize_channels
from inpaintrt_train.losses.vgg import Vgg, load_vgg

# Input channels, then each hidden layer's (width multiplier, kernel, stride): for pixels and VGG's last three stages.
_HEADS = (
    (3, ((1, 4, 2), (2, 4, 2), (4, 4, 2), (4, 3, 1))),
    (256, ((2, 1, 1), (3, 4, 2))),
    (512, ((2, 1, 1), (4, 4, 2))),
    (512, ((3, 1, 1), (4, 3, 1))),
)
_INPUT_GAINS = (2, 4, 4, 4)


class LayerState(NamedTuple):
    weight: Tensor
    bias: Tensor
    stride: int
    padding: int


class ProjectedGanState(NamedTuple):
    """The tensors of one step. They are gathered outside the compiled graph, which then mutates no buffer."""

    vgg: Vgg
    lpips_weights: list[Tensor]
    heads: list[list[LayerState]]


class ProjectedDiscriminator(nn.Module):
    """Spectral-norm patch discriminators: one on pixels, and one on each of VGG-16's last three stages."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList()
        for channels, hidden_layers in _HEADS:
            layers = []
            for multiplier, kernel, stride in hidden_layers:
                layers.append(make_conv(channels, multiplier * width, kernel, stride))
                channels = multiplier * width
            layers.append(make_conv(channels, 1))
            for layer in layers:
                nn.init.orthogonal_(layer.weight)
            self.heads.append(nn.ModuleList(map(spectral_norm, layers)))

    def prepare_step(self, device: torch.device) -> ProjectedGanState:
        """Run one power iteration, and return the normalised weights."""
        with torch.autocast(device.type, enabled=False):
            heads = [[LayerState(x.weight, x.bias, x.stride[0], x.padding[0]) for x in head] for head in self.heads]  # type: ignore[attr-defined]
        return ProjectedGanState(load_vgg("vgg16", device), load_lpips_weights(device), heads)


def _compute_logits(head: list[LayerState], x: Tensor, frozen: bool = False) -> Tensor:
    for index, (weight, bias, stride, padding) in enumerate(head):
        parameters = (weight.detach(), bias.detach()) if frozen else (weight, bias)
        x = F.conv2d(F.leaky_relu(x, 0.2) if index else x, *parameters, stride, padding)
    return x.float()


def compute_projected_gan_losses(
    state: ProjectedGanState, prediction: Tensor, target: Tensor, known: Tensor
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the generator's and the discriminators' losses. GAN losses cover only the patches in the hole."""
    prediction, target = (x.contiguous(memory_format=torch.channels_last) for x in (prediction, target))
    predicted_features, target_features = (
        [normalize_channels(x) for x in state.vgg(image, 5)] for image in (prediction, target)
    )
    fakes, reals = [prediction, *predicted_features[2:]], [target, *target_features[2:]]

    generator_losses, discriminator_losses = [], []
    for head, gain, fake, target in zip(state.heads, _INPUT_GAINS, fakes, reals, strict=True):
        logits = _compute_logits(head, gain * fake, frozen=True)
        coverage = (4 * F.avg_pool2d(1 - known, known.shape[2] // logits.shape[2])).clamp(max=1)
        generator_losses.append((F.softplus(-logits) * coverage).mean())
        fake_logits, real_logits = _compute_logits(head, gain * fake.detach()), _compute_logits(head, gain * target)
        errors = F.softplus(fake_logits) + F.softplus(-real_logits)
        discriminator_losses.append((errors * coverage).sum() / coverage.sum().clamp(min=1))

    return {
        "lpips": compute_feature_lpips(predicted_features, target_features, state.lpips_weights).mean(),
        "adversarial": generator_losses[0],
        "feature_adversarial": torch.stack(generator_losses[1:]).mean(),
    }, {
        "discriminator": discriminator_losses[0],
        "feature_discriminator": torch.stack(discriminator_losses[1:]).sum(),
    }
