"""A PyTorch module together with the contract of the graph that it becomes."""

from dataclasses import dataclass
from typing import Any

from inpaintrt.artifacts.metadata import GraphInfo

InputSpec = tuple[str, list[int | str]]  # dtype and shape, in which a string is a dynamic axis
InputSpecs = dict[str, InputSpec]


@dataclass(frozen=True)
class ExportableModel:
    module: Any  # an nn.Module that takes `info.inputs` in order, and returns the tensors that its `outputs` names
    info: GraphInfo


def make_image_spec(size: int | None, channel_count: int) -> InputSpec:
    return "uint8", ["N", size or "H", size or "W", channel_count]
