"""Partial-convolution U-Nets (Liu et al. 2018) in the two forms that public code uses, and their plain exports."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import torch
from torch import nn
from torch.nn import functional as F

from inpaintrt.backends.tensorrt.library import create_root_object, get_logger, load_tensorrt
from inpaintrt_export.passes.graph.simplify import simplify_graph
from inpaintrt_export.passes.precision.half import convert_to_half
from inpaintrt_export.verification.runner import GraphRunner

PUBLISHED = {"widths": (64, 128, 256, 512, 512, 512, 512), "kernels": (7, 5, 5, 3, 3, 3, 3)}
SMALL = {"widths": (8, 16), "kernels": (7, 3)}


class RatioPartialConv(nn.Conv2d):
    """NVIDIA's form: the window size over the count plus an epsilon, and the count clamped to 0..1 as the new mask."""

    def __init__(self, inputs, outputs, kernel, stride, bias):
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, bias=bias)
        self.ones = torch.ones(outputs, inputs, kernel, kernel)

    def forward(self, x, mask):
        count = F.conv2d(mask, self.ones, None, self.stride, self.padding)
        ratio = self.ones[0].numel() / (count + 1e-8)
        new_mask = torch.clamp(count, 0, 1)
        ratio = ratio * new_mask
        response = super().forward(x * mask)
        if self.bias is None:
            return response * ratio, new_mask
        bias = self.bias.view(1, -1, 1, 1)
        return ((response - bias) * ratio + bias) * new_mask, new_mask


class MaskedFillPartialConv(nn.Module):
    """The other form: a frozen all-ones convolution, `== 0`, `masked_fill`, and a division by the count alone."""

    def __init__(self, inputs, outputs, kernel, stride, bias):
        super().__init__()
        self.feature_conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=bias)
        self.mask_conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False).requires_grad_(False)
        nn.init.ones_(self.mask_conv.weight)
        nn.init.kaiming_normal_(self.feature_conv.weight)

    def forward(self, x, mask):
        response, bias = self.feature_conv(x * mask), self.feature_conv.bias
        bias = torch.zeros_like(response) if bias is None else bias.view(1, -1, 1, 1).expand_as(response)
        count = self.mask_conv(mask)
        is_hole = count == 0
        output = (response - bias) / count.masked_fill(is_hole, 1.0) + bias
        return output.masked_fill(is_hole, 0.0), torch.ones_like(output).masked_fill(is_hole, 0.0)


FORMS = {"ratio": RatioPartialConv, "masked_fill": MaskedFillPartialConv}


class Block(nn.Module):
    def __init__(self, conv, norm, activation):
        super().__init__()
        self.conv, self.norm, self.activation = conv, norm, activation

    def forward(self, x, mask):
        x, mask = self.conv(x, mask)
        return self.activation(self.norm(x)), mask


class PartialUNet(nn.Module):
    """Takes `image` in 0..1 and `mask`, 1 where known, with one channel or three."""

    def __init__(self, form, widths, kernels, bias=False, mask_upsampling="nearest"):
        super().__init__()
        layer, sizes, self.mask_upsampling = FORMS[form], (3, *widths), mask_upsampling
        self.encoder, self.decoder = nn.ModuleList(), nn.ModuleList()
        for index, kernel in enumerate(kernels):
            shallow, deep = sizes[index : index + 2]
            norms = [nn.BatchNorm2d(width) if index else nn.Identity() for width in (deep, shallow)]
            self.encoder.append(Block(layer(shallow, deep, kernel, 2, bias), norms[0], nn.ReLU()))
            activation = nn.LeakyReLU(0.2) if index else nn.Identity()
            self.decoder.insert(0, Block(layer(deep + shallow, shallow, 3, 1, bias or not index), norms[1], activation))

    def forward(self, image, mask):
        x, mask, skips = image, mask.expand_as(image), []
        for block in self.encoder:
            skips.append((x, mask))
            x, mask = block(x, mask)
        for block, (skip, skip_mask) in zip(self.decoder, reversed(skips), strict=True):
            x = torch.cat([F.interpolate(x, scale_factor=2), skip], 1)
            mask = torch.cat([F.interpolate(mask, scale_factor=2, mode=self.mask_upsampling), skip_mask], 1)
            x, mask = block(x, mask)
        return x


def make_inputs(size, seed=0, mask_channels=1, batch=1):
    """A smooth image, and a mask with a hole of half its side that moves from channel to channel."""
    generator = torch.Generator().manual_seed(seed)
    image = F.interpolate(torch.rand(batch, 3, 8, 8, generator=generator), size, mode="bilinear")
    mask = (torch.rand(batch, mask_channels, size, size, generator=generator) > 0.1).float()
    for channel in range(mask_channels):
        mask[:, channel, size // 4 : 3 * size // 4, size // 8 + 2 * channel : 5 * size // 8] = 0
    return image, mask


@torch.no_grad()
def make_unet(form, size, seed=0, mask_channels=1, **settings):
    """Random weights, with batch norm statistics that are measured, so that activations have a trained scale."""
    torch.manual_seed(seed)
    network = PartialUNet(form, **settings)
    for norm in (layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)):
        norm.momentum = 1.0
        norm.weight.uniform_(0.5, 1.5)
        norm.bias.normal_(0, 0.3)
    for block in (network.encoder[0], network.decoder[-1]) if form == "masked_fill" else ():
        weight = block.conv.feature_conv.weight
        weight *= weight[0].numel()  # with no norm to do it, training makes up for the division by the count
    network.train()(*make_inputs(size, seed, mask_channels, batch=4))
    return network.eval().requires_grad_(False)


def export_plainly(network, inputs, path: Path, dynamo=False, dynamic=False, **options) -> Path:
    """`torch.onnx.export`, with either exporter."""
    axes = {0: "batch", 2: "height", 3: "width"}
    if dynamic:
        options |= {"dynamic_shapes": (axes, axes)} if dynamo else {"dynamic_axes": {"image": axes, "mask": axes}}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        names = {"input_names": ["image", "mask"], "output_names": ["output"]}
        torch.onnx.export(network, inputs, path, dynamo=dynamo, verbose=False, **names, **options)
    return path


def build_with_tensorrt(path: Path) -> bool:
    """Whether TensorRT-RTX builds a graph of fixed shapes. `inpaintrt build` takes only graphs with our metadata."""
    trt = load_tensorrt()
    builder = create_root_object(trt, "Builder")
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser, config = trt.OnnxParser(network, get_logger(trt)), builder.create_builder_config()
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM86, 0)
    return parser.parse(path.read_bytes()) and builder.build_serialized_network(network, config) is not None


def run_graph(model, image, mask):
    model = model if isinstance(model, ir.Model) else ir.from_proto(onnx.load(model))
    return GraphRunner(model)({"image": image.numpy(), "mask": mask.numpy()})["output"]


def compute_error(path, network, inputs):
    """The largest difference from PyTorch, as a fraction of the output's range."""
    expected = network(*inputs).numpy()
    return float(np.abs(run_graph(path, *inputs) - expected).max() / np.ptp(expected))


def convert_all_to_half(path):
    simplify_graph(model := ir.from_proto(onnx.load(path)))
    return convert_to_half(model, [node.name for node in model.graph])
