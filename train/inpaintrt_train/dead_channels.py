"""Reinitializes dead ReLU channels, after Sokar et al. 2023.

In deep layers without normalization, channels become inactive in long runs and then receive no gradient.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from inpaintrt_train.layers.blocks import ChannelBias, Residual
from inpaintrt_train.layers.partial import MaskCoverage, PartialDown

_MIN_ACTIVE_FRACTION = 1e-3  # the fraction of pixels below which a channel is dead


def _reinitialize_channels(
    weight: Tensor, bias: Tensor, compute_response: Callable[[], Tensor], gain: float, generator: torch.Generator
) -> Tensor:
    """Reinitialize the dead channels' weights, center their response, and return their mask."""
    dead = (compute_response() > 0).float().mean((0, 2, 3)) < _MIN_ACTIVE_FRACTION
    new_weight = torch.randn(weight.shape, generator=generator).to(weight)
    weight[dead] = new_weight[dead] * gain * new_weight[0].numel() ** -0.5
    bias[dead] = 0
    bias.sub_(dead * compute_response().mean((0, 2, 3)))
    return dead


def _reset_residual(generator: torch.Generator, block: Residual, inputs: tuple[Tensor]) -> None:
    dead = _reinitialize_channels(
        block.first.weight, block.get_parameter("first.bias"), partial(block.first, *inputs), 1.0, generator
    )
    block.get_parameter("second.weight")[:, dead] = 0  # so that the block's output is unchanged


def _reset_partial_conv(generator: torch.Generator, layer: PartialDown, inputs: tuple[Tensor, MaskCoverage]) -> None:
    # Many layers read these channels, so their initial gain is small.
    _reinitialize_channels(
        layer.conv.weight, layer.get_parameter("norm.bias"), partial(layer.compute_response, *inputs), 0.3, generator
    )


@torch.no_grad()
def reset_dead_channels(network: nn.Module, run_network: Callable[[], object], seed: int) -> None:
    """Reset the channels that are dead during `run_network`. Each is then active on about half of the pixels."""
    generator = torch.Generator().manual_seed(seed)
    with ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, Residual):
                hooks.enter_context(layer.register_forward_pre_hook(partial(_reset_residual, generator)))
            elif isinstance(layer, PartialDown) and isinstance(layer.norm, ChannelBias):
                hooks.enter_context(layer.register_forward_pre_hook(partial(_reset_partial_conv, generator)))
        run_network()
