"""The self-contained graphs: each network with its padding, normalising and compositing around it."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt.io.files import compute_sha256
from inpaintrt_export.graphs.exportable import ExportableModel, make_image_spec
from inpaintrt_export.graphs.operators import restore_known_pixels, to_hole, to_planes
from inpaintrt_train.checkpoint import find_checkpoint, load_checkpoint
from inpaintrt_train.layers.topology import denormalize_landmarks, normalize_landmarks
from inpaintrt_train.network import Reference, from_uint8, known_from_mask
from inpaintrt_train.registry import get_network_architecture

_DETECTOR_SIZES, _TEXT_SIZES = (256, 1024), (256, 1536)  # working and largest


def _pad_to_stride(planes: Tensor, stride: int) -> Tensor:
    below, right = ((size + stride - 1) // stride * stride - size for size in planes.shape[2:])
    return F.pad(planes, (0, right, 0, below))


def _pad_inputs(image: Tensor, mask: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """The network's inputs, with hole added below and to the right up to a multiple of the stride."""
    return _pad_to_stride(to_planes(image) / 127.5 - 1, stride), _pad_to_stride(1 - to_hole(mask), stride)


def _composite_pixels(image: Tensor, mask: Tensor, fill: Tensor) -> Tensor:
    """`fill` is in -1 to 1, and may be padded."""
    return restore_known_pixels(image, mask, fill.float() * 127.5 + 127.5)[0]


class GraphModule(nn.Module):
    outputs: tuple[str, ...] = ("output",)

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network


class SceneGraph(GraphModule):
    def forward(self, image: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        fill = self.network(*_pad_inputs(image, mask, self.network.config.stride)).image
        return (_composite_pixels(image, mask, fill),)


class DetectorGraph(GraphModule):
    outputs = ("cells",)

    def forward(self, image: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        return (self.network.decode(self.network(*_pad_inputs(image, mask, self.network.config.stride))),)


class TextGraph(GraphModule):
    outputs = ("logits",)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        logits = self.network(_pad_to_stride(to_planes(image), self.network.config.stride) / 127.5 - 1)
        return (logits[:, 0, : image.shape[1], : image.shape[2], None],)


class LandmarksGraph(GraphModule):
    outputs = ("points",)

    def forward(self, image: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        return (
            denormalize_landmarks(self.network(from_uint8(image), known_from_mask(mask)), self.network.config.size),
        )


class IdentityGraph(GraphModule):
    outputs = ("code",)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return (self.network.encode(from_uint8(image), None).identity,)


class GeneratorGraph(GraphModule):
    def __init__(self, network: Any) -> None:
        super().__init__(network)
        self.outputs = ("output", "borrowed") if get_network_architecture(network).uses_reference_image else ("output",)

    def forward(
        self,
        image: Tensor,
        mask: Tensor,
        landmarks: Tensor,
        identity: Tensor,
        reference: Tensor | None = None,
        reference_landmarks: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        size, view = self.network.config.size, dict[str, Any](image=None, landmarks=None)
        if reference is not None and reference_landmarks is not None:
            view = {"image": from_uint8(reference), "landmarks": normalize_landmarks(reference_landmarks, size)}
        inputs = from_uint8(image), known_from_mask(mask), normalize_landmarks(landmarks, size)
        fill, *borrowed = self.network(*inputs, Reference(identity, **view))
        return _composite_pixels(image, mask, fill), *borrowed


def load_exportables(checkpoint: str | Path, kind: str | None = None) -> dict[str, ExportableModel]:
    """A checkpoint's graphs by task: two for the face network, otherwise one."""
    network, digest = (
        load_checkpoint(checkpoint, kind).requires_grad_(False),
        compute_sha256(find_checkpoint(checkpoint)),
    )
    spec, config, size = get_network_architecture(network), network.config, getattr(network.config, "size", None)
    masked = {"image": make_image_spec(size, 3), "mask": make_image_spec(size, 1)}

    def make_exportable(
        task: str, module: type[GraphModule], inputs: dict[str, Any], *sizes: Any
    ) -> dict[str, ExportableModel]:
        working, largest = sizes or (size, size)
        info = GraphInfo(task, inputs, working, largest, "fp32", digest, 1 if size else config.stride)
        return {task: ExportableModel(module(network).eval(), info)}

    if spec.kind == "scene":
        return make_exportable("scene", SceneGraph, masked, config.working_size, config.largest_size)
    if spec.kind == "detector":
        return make_exportable("detector", DetectorGraph, masked, *_DETECTOR_SIZES)
    if spec.kind == "text":
        return make_exportable("text", TextGraph, {"image": masked["image"]}, *_TEXT_SIZES)
    if spec.kind == "landmarks":
        return make_exportable("landmarks", LandmarksGraph, masked)
    points = "float32", ["N", 68, 2]
    inputs = masked | {"landmarks": points, "identity": ("float32", ["N", config.identity])}
    inputs |= {"reference": masked["image"], "reference_landmarks": points} if spec.uses_reference_image else {}
    return make_exportable("identity", IdentityGraph, {"image": masked["image"]}) | make_exportable(
        "generator", GeneratorGraph, inputs
    )


def load_model_exportables(
    checkpoint: str | Path, landmarks: str | Path = "landmarks", detector: str | Path = "detector"
) -> dict[str, ExportableModel]:
    """As `load_exportables`, with the two networks that complete a face model."""
    sources = load_exportables(checkpoint)
    if "generator" not in sources:
        return sources
    return load_exportables(detector, "detector") | load_exportables(landmarks, "landmarks") | sources
