"""A small network of LaMa's design (Suvorov et al. 2022), with the operators and the signature of `lama_fp32.onnx`."""

import math

import torch
from torch import nn
from torch.nn import functional as F

from tests.export.partial_unets import export_plainly, make_inputs

SIZE = 512


def compute_dft(real, imaginary, sign):
    """The orthonormal DFT of the last axis. Its matrices are computed in the graph, from the tensor's shape."""
    length = real.shape[-1]
    steps = torch.arange(length, dtype=torch.float32)
    angles = sign * 2 * math.pi * steps[:, None] * steps / length
    cosines, sines = angles.cos(), angles.sin()
    parts = (
        torch.einsum("...n,nk->...k", real, cosines) - imaginary @ sines,
        real @ sines + torch.einsum("...n,nk->...k", imaginary, cosines),
    )
    return [part / length**0.5 for part in parts]


def append_norm(layer):
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU())


def make_reflected_conv(inputs, outputs, kernel=3, stride=1):
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False, padding_mode="reflect")


class SpectralTransform(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.reduce = append_norm(nn.Conv2d(width, width // 2, 1, bias=False))
        self.mix = append_norm(nn.Conv2d(width, width, 1, bias=False))
        self.expand = nn.Conv2d(width // 2, width, 1, bias=False)

    def forward(self, x):
        x = self.reduce(x)
        batch, _, height, width = x.shape
        rows = [part[..., : width // 2 + 1].transpose(2, 3) for part in compute_dft(x, torch.zeros_like(x), -1)]
        spectrum = torch.stack(compute_dft(*rows, -1), 2).reshape(batch, -1, width // 2 + 1, height)
        columns = self.mix(spectrum).reshape(batch, -1, 2, width // 2 + 1, height).unbind(2)
        real, imaginary = (part.transpose(2, 3) for part in compute_dft(*columns, 1))
        real, imaginary = (torch.cat([y, sign * y[..., 1:-1].flip(3)], 3) for y, sign in ((real, 1), (imaginary, -1)))
        return self.expand(x + compute_dft(real, imaginary, 1)[0])


class FourierConv(nn.Module):
    """A quarter of the channels are local. The others see the whole map, through its spectrum."""

    def __init__(self, width):
        super().__init__()
        self.widths = [width // 4, width - width // 4]
        self.to_local, self.to_global = make_reflected_conv(width, width // 4), make_reflected_conv(*self.widths)
        self.spectral, self.norm = SpectralTransform(self.widths[1]), nn.BatchNorm2d(width)

    def forward(self, x):
        local, wide = x.split(self.widths, 1)
        return self.norm(torch.cat([self.to_local(x), self.to_global(local) + self.spectral(wide)], 1)).relu()


class FourierNetwork(nn.Module):
    """Takes `image` in 0..1 and `mask`, 1 in the hole, and returns levels of 0 to 255."""

    def __init__(self, width, block_count):
        super().__init__()
        widths = [width << level for level in range(4)]
        self.encoder = nn.Sequential(
            append_norm(make_reflected_conv(4, width, 7)),
            *(append_norm(make_reflected_conv(x, 2 * x, 3, 2)) for x in widths[:-1]),
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(FourierConv(widths[-1]), FourierConv(widths[-1])) for _ in range(block_count)
        )
        self.decoder = nn.Sequential(
            *(append_norm(nn.ConvTranspose2d(2 * x, x, 3, 2, 1, 1)) for x in widths[-2::-1]),
            nn.ReflectionPad2d(3),
            nn.Conv2d(width, 3, 7),
        )

    def forward(self, image, mask):
        known = image * (1 - mask)
        x = self.encoder(torch.cat([known, mask], 1))
        for block in self.blocks:
            x = x + block(x)
        colour = known.mean((2, 3), keepdim=True) / (1 - mask).mean((2, 3), keepdim=True).clamp(min=1e-3)
        fill = (self.decoder(x) + 4 * colour - 2).sigmoid()  # the mean colour stands in for training
        return ((mask * fill + known) * 255).clamp(0, 255)


def make_hole_inputs(batch=1):
    image, known = make_inputs(SIZE, batch=batch)
    return image, (F.avg_pool2d(known, 5, 1, 2, count_include_pad=False) == 0).float()


@torch.no_grad()
def export_fourier_network(path, width=2, block_count=1):
    """Return the network that `path` now holds. As is reported of LaMa, a spectrum's constant term overflows FP16."""
    torch.manual_seed(0)
    network = FourierNetwork(width, block_count)
    for norm in (layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)):
        norm.momentum = 1.0
        norm.weight.uniform_(0.5, 1.5)
        norm.bias.normal_(0, 0.3)
    for parameter in network.blocks[-1][0].spectral.reduce[1].parameters():
        parameter *= 2000
    network.train()(*make_hole_inputs(2))
    network.eval().requires_grad_(False)
    batch_axes = {name: {0: "batch"} for name in ("image", "mask", "output")}
    export_plainly(network, make_hole_inputs(), path, opset_version=17, dynamic_axes=batch_axes)
    return network
