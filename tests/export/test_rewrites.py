from functools import partial

import onnx
import onnx_ir as ir
import pytest
import torch
from torch import nn

from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.passes.attention import RowAttention
from inpaintrt_export.passes.convolutions import CellConv
from inpaintrt_export.passes.deploy_form import optimize_for_inference
from inpaintrt_export.passes.graph.simplify import remove_dead_code, simplify_graph
from inpaintrt_export.passes.graph.upsampling import merge_upsampling, split_transposed_convolutions
from inpaintrt_export.passes.graph.winograd import use_winograd_convolutions
from inpaintrt_train.layers.blocks import make_conv
from inpaintrt_train.layers.partial import UpsampleJoinConv
from inpaintrt_train.layers.patch_attention import PatchAttention
from tests.export.partial_unets import export_plainly, run_graph
from tests.export.textbook import UnfoldAttention

SHAPES = [(1, 2, 2), (2, 8, 14), (3, 10, 4)]
REWRITES = {
    "cells": (lambda: make_conv(5, 3, 7), CellConv),
    "patch attention": (lambda: UnfoldAttention(nn.Parameter(torch.tensor(10.0))), lambda _: PatchAttention(None)),
    "row attention": (lambda: PatchAttention(None), RowAttention),
}


@torch.no_grad()
@pytest.mark.parametrize("name", REWRITES)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_rewrite_computes_the_same(name, shape):
    torch.manual_seed(0)
    (make, rewrite), (batch, height, width) = REWRITES[name], shape
    layer, inputs = make(), [torch.randn(batch, 5, height, width)]
    inputs += [] if isinstance(layer, nn.Conv2d) else [torch.randn(batch, 2, 2 * height, 2 * width)]
    torch.testing.assert_close(rewrite(layer)(*inputs), layer(*inputs), atol=3e-5, rtol=1e-5)


@torch.no_grad()
@pytest.mark.parametrize(
    ("stride", "make_layers", "rewritten_type"),
    [
        (2, lambda: [make_conv(5, 3)], CellConv),
        (1, lambda: [make_conv(5, 3)], CellConv),
        (2, lambda: [nn.AvgPool2d(2), make_conv(5, 3)], CellConv),
        (2, lambda: [make_conv(5, 3, dilation=2)], nn.Conv2d),
        (2, lambda: [nn.Conv2d(5, 3, 3)], nn.Conv2d),
        (2, lambda: [nn.Conv2d(5, 3, 3, padding=1, padding_mode="reflect")], nn.Conv2d),
    ],
    ids=["even", "odd", "odd after pooling", "dilated", "unpadded", "reflected"],
)
def test_a_layer_is_rewritten_only_where_the_rewrite_is_exact(stride, make_layers, rewritten_type):
    module, x = nn.Sequential(*make_layers()), torch.randn(1, 5, 7 * stride, 9 * stride)
    info = GraphInfo("identity", {"x": ("float32", ["N", 5, "H", "W"])}, 64, 64, "fp32", "", stride)
    optimized = optimize_for_inference(ExportableModel(module, info), "fp32").module
    torch.testing.assert_close(optimized(x), module(x))
    assert type(optimized[-1]) is rewritten_type


class IgnoreSkip(nn.Sequential):
    def forward(self, x, skip):
        return super().forward(x) + 0 * skip.mean()


def split_join(model):
    return merge_upsampling(model) and split_transposed_convolutions(model)


use_winograd = partial(use_winograd_convolutions, min_saving=0)
# The layer, its pass, and whether the pass applies.
GRAPH_REWRITES = {
    "subpixel": (lambda: nn.ConvTranspose2d(5, 4, 4, 2, 1), split_transposed_convolutions, True),
    "2x2 transposed": (lambda: nn.ConvTranspose2d(5, 4, 2, 2), split_transposed_convolutions, False),
    "unpadded transposed": (lambda: nn.ConvTranspose2d(5, 4, 4, 2), split_transposed_convolutions, False),
    "output padding": (lambda: nn.ConvTranspose2d(5, 4, 4, 2, 1, 1), split_transposed_convolutions, False),
    "winograd": (lambda: make_conv(5, 4), use_winograd, True),
    "dilated winograd": (lambda: make_conv(5, 4, dilation=2), use_winograd, True),
    "subpixel winograd": (lambda: nn.ConvTranspose2d(5, 4, 4, 2, 1), use_winograd, True),
    "indivisible dilation": (lambda: make_conv(5, 4, dilation=3), use_winograd, False),
    "strided": (lambda: make_conv(5, 4, stride=2), use_winograd, False),
    "narrow": (lambda: make_conv(5, 4), use_winograd_convolutions, False),
    "split join": (lambda: UpsampleJoinConv(5, 2, 4), split_join, True),
}


@torch.no_grad()
@pytest.mark.parametrize("name", GRAPH_REWRITES)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_graph_rewrite_computes_the_same(tmp_path, name, shape):
    torch.manual_seed(0)
    (make, run_pass, applies), (batch, height, width) = GRAPH_REWRITES[name], shape
    layer, inputs = make(), (torch.randn(batch, 5, height, width), torch.randn(batch, 2, 2 * height, 2 * width))
    layer = layer if isinstance(layer, UpsampleJoinConv) else IgnoreSkip(layer)
    simplify_graph(model := ir.from_proto(onnx.load(export_plainly(layer, inputs, tmp_path / "plain.onnx"))))
    assert run_pass(model) == applies
    remove_dead_code(model)
    torch.testing.assert_close(torch.tensor(run_graph(model, *inputs)), layer(*inputs), atol=3e-5, rtol=1e-5)
