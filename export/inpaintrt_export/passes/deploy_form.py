"""Turning a trained graph into its deploy form: the same function, with less work.

These are the rewrites of PyTorch modules. The others are ONNX passes, which run after tracing.
"""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from inpaintrt.artifacts.metadata import GraphInfo, InputShape
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.passes.attention import RowAttention
from inpaintrt_export.passes.convolutions import CellConv, is_cell_suitable
from inpaintrt_train.layers.patch_attention import PatchAttention
from inpaintrt_train.registry import get_network_architecture

_PROBE_SIDE = 64


@dataclass(frozen=True)
class DeployForm(ExportableModel):
    """A network on which `to_onnx` runs the export passes."""

    is_for_cpu: bool  # whether to trade multiplications for additions and memory


def _find_cell_layers(module: nn.Module, info: GraphInfo) -> set[nn.Module]:
    """Return the convolutions that `CellConv` can replace: those whose input has even sides at every image size."""
    candidates: set[nn.Module] = {layer for layer in module.modules() if is_cell_suitable(layer)}

    def drop_if_odd(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if any(side % 2 for side in inputs[0].shape[2:]):
            candidates.discard(layer)

    if candidates:
        side = info.stride * (_PROBE_SIDE // info.stride | 1)  # an odd multiple gives the most odd feature maps
        shapes = info.get_input_shapes(InputShape(1, side, side))
        with ExitStack() as hooks:
            for layer in candidates:
                hooks.enter_context(layer.register_forward_pre_hook(drop_if_odd))
            module(*(torch.zeros(shapes[name], dtype=getattr(torch, x[0])) for name, x in info.inputs.items()))
    return candidates


def _rewrite_layers(module: nn.Module, cell_layers: set[nn.Module], is_for_cpu: bool) -> None:
    for name, layer in module.named_children():
        if isinstance(layer, nn.Conv2d) and layer in cell_layers:
            setattr(module, name, CellConv(layer))
        elif is_for_cpu and isinstance(layer, PatchAttention) and layer.key_grid is None:
            setattr(module, name, RowAttention(layer))
        else:
            _rewrite_layers(layer, cell_layers, is_for_cpu)


@torch.no_grad()
def optimize_for_inference(exportable: ExportableModel, precision: str) -> DeployForm:
    """In FP16 the layers with weights are half; masks, edges, statistics and sampling stay FP32."""
    module, info = deepcopy(exportable.module), exportable.info
    is_for_cpu = (
        precision == "fp32" and info.task != "identity" and get_network_architecture(module.network).rewrite_for_cpu
    )
    _rewrite_layers(module, _find_cell_layers(module, info), is_for_cpu)
    module.eval().requires_grad_(False)
    if precision == "fp16":
        for layer in (x for x in module.modules() if not isinstance(x, nn.BatchNorm2d)):
            for parameter in layer.parameters(recurse=False):
                parameter.data = parameter.data.half()
    return DeployForm(module, replace(info, precision=precision), is_for_cpu)
