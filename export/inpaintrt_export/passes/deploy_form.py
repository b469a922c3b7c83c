"""Turning a trained graph into its deploy form: the same function, with less work.

These are the rewrites of PyTorch modules. The others are ONNX passes, which run after tracing.
"""

from copy import deepcopy
from dataclasses import dataclass, replace

import torch
from torch import nn

from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.passes.attention import RowAttention
from inpaintrt_export.passes.convolutions import CellConv, is_cell_suitable
from inpaintrt_train.layers.patch_attention import PatchAttention
from inpaintrt_train.registry import get_network_architecture


@dataclass(frozen=True)
class DeployForm(ExportableModel):
    """A network on which `to_onnx` runs the export passes."""

    is_for_cpu: bool  # whether to trade multiplications for additions and memory


def _rewrite_layers(module: nn.Module, is_for_cpu: bool) -> None:
    for name, layer in module.named_children():
        if isinstance(layer, nn.Conv2d) and is_cell_suitable(layer):
            setattr(module, name, CellConv(layer))
        elif is_for_cpu and isinstance(layer, PatchAttention) and layer.key_grid is None:
            setattr(module, name, RowAttention(layer))
        else:
            _rewrite_layers(layer, is_for_cpu)


@torch.no_grad()
def optimize_for_inference(exportable: ExportableModel, precision: str) -> DeployForm:
    """In FP16 the layers with weights are half; masks, edges, statistics and sampling stay FP32."""
    module, info = deepcopy(exportable.module), exportable.info
    is_for_cpu = (
        precision == "fp32" and info.task != "identity" and get_network_architecture(module.network).rewrite_for_cpu
    )
    _rewrite_layers(module, is_for_cpu)
    module.eval().requires_grad_(False)
    if precision == "fp16":
        for layer in (x for x in module.modules() if not isinstance(x, nn.BatchNorm2d)):
            for parameter in layer.parameters(recurse=False):
                parameter.data = parameter.data.half()
    return DeployForm(module, replace(info, precision=precision), is_for_cpu)
