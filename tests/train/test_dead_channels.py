import torch
from torch import nn

from inpaintrt_train.dead_channels import reset_dead_channels
from inpaintrt_train.layers.blocks import Residual
from inpaintrt_train.layers.partial import PartialDown, compute_encoder_coverages


def measure_active_fraction(response):
    return (response > 0).float().mean((0, 2, 3))


@torch.no_grad()
def test_resetting_dead_channels_preserves_a_blocks_output():
    torch.manual_seed(0)
    block, x = Residual(8), torch.randn(2, 8, 16, 16) + 1
    nn.init.normal_(block.second.weight)
    block.first.bias[:3] = -100
    before, active_weights = block(x), block.first.weight[3:].clone()
    reset_dead_channels(block, lambda: block(x), 0)
    assert (measure_active_fraction(block.first(x))[:3] - 0.5).abs().max() < 0.1
    assert torch.equal(block.first.weight[3:], active_weights)
    torch.testing.assert_close(block(x), before)


@torch.no_grad()
def test_dead_channels_of_a_partial_convolution_are_reset():
    torch.manual_seed(0)
    layer, inputs = (
        PartialDown(8, 8, 3, False),
        (torch.randn(2, 8, 32, 32), *compute_encoder_coverages(torch.ones(2, 1, 32, 32), [3])),
    )
    layer.norm.bias[:3] = -100
    before = layer(*inputs)
    reset_dead_channels(layer, lambda: layer(*inputs), 0)
    assert (measure_active_fraction(layer(*inputs))[:3] - 0.5).abs().max() < 0.1
    assert torch.equal(layer(*inputs)[:, 3:], before[:, 3:])
