"""How a foreign graph encodes the image, the mask and its result."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import onnx_ir as ir

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError

Layout = Literal["nchw", "nhwc"]
Numbers = tuple[float, ...]
MIGAN_FEATHER_RADIUS = 3  # its pipeline erodes the hole by 1 px, and blends over 2 px more
_PUBLIC_SIZE = 512


@dataclass(frozen=True)
class SignatureOptions:
    """What the user states. None is read from the graph or, failing that, is the default for the tensor's type."""

    image_input: str | None = None
    mask_input: str | None = None
    output_name: str | None = None
    layout: Layout | None = None
    bgr: bool = False
    mask_first: bool = False  # in an input of four channels
    input_range: Numbers | None = None  # the values of black and white
    mean: Numbers = (0,)  # applied after `input_range`, in the graph's channel order
    std: Numbers = (1,)
    output_range: Numbers | None = None  # by default the output is encoded as the image is
    mask_values: Numbers | None = None  # of a known pixel and of a hole pixel
    blank_value: float = 0  # of the encoded image in the hole
    size: int | None = None
    multiple: int | None = None
    dilation: int | None = None


@dataclass(frozen=True)
class Signature:
    name: str
    options: SignatureOptions
    image: ir.Value
    mask: ir.Value | None  # None if it is a channel of `image`
    layout: Layout

    def get_shape(self, value: ir.Value) -> list[int | None]:
        """Return the sizes of `value` in NCHW order, with None for a dynamic one."""
        return _get_shape(value, self.layout)

    @property
    def mask_values(self) -> Numbers:
        return self.options.mask_values or (0, _get_default_maximum(self.mask or self.image))

    @property
    def input_range(self) -> Numbers:
        return self.options.input_range or (0, _get_default_maximum(self.image))

    def get_encoding(self, of_output: bool = False) -> tuple[Array, Array]:
        """Return the [1,3,1,1] scale and shift that take levels of 0 to 255 to the graph's values."""
        (low, high), mean, std = self.input_range, np.array(self.options.mean), np.array(self.options.std)
        if of_output and self.options.output_range:
            (low, high), mean, std = self.options.output_range, np.zeros(1), np.ones(1)
        ones = np.ones((1, 3, 1, 1))
        scale, shift = (ones * x.reshape(-1, 1, 1) for x in ((high - low) / 255 / std, (low - mean) / std))
        return scale.astype(np.float32), shift.astype(np.float32)


def _get_default_maximum(value: ir.Value) -> int:
    return 255 if value.dtype == ir.DataType.UINT8 else 1


def _get_shape(value: ir.Value, layout: Layout) -> list[int | None]:
    sizes = [size if isinstance(size, int) and size > 0 else None for size in value.shape or ()]
    if len(sizes) != 4:
        return [None] * 4
    return sizes if layout == "nchw" else [sizes[axis] for axis in (0, 3, 1, 2)]


def describe_interface(graph: ir.Graph) -> str:
    def describe_value(value: ir.Value) -> str:
        sizes = ",".join(str(size) if isinstance(size, int) else "?" for size in value.shape or ())
        return f"{value.name} {value.dtype.numpy().name if value.dtype else 'of no type'} [{sizes}]"

    inputs, outputs = (", ".join(map(describe_value, values)) for values in (graph.inputs, graph.outputs))
    return f"the graph takes ({inputs}) and returns ({outputs})"


def _select_input(graph: ir.Graph, name: str | None, role: str, candidates: list[ir.Value]) -> ir.Value | None:
    """The input `name`, or else the only candidate, or else the only one whose name holds `role`."""
    if name:
        candidates = [value for value in graph.inputs if value.name == name and len(value.shape or ()) == 4]
        if not candidates:
            raise InputError(f"`{role}_input={name}` is not an input of four axes: {describe_interface(graph)}")
    if len(candidates) > 1:
        candidates = [value for value in candidates if role in str(value.name).lower()]
    return candidates[0] if len(candidates) == 1 else None


def _apply_public_defaults(signature: Signature) -> Signature:
    """Recognise lama_fp32.onnx and migan_pipeline_v2.onnx by their inputs, unless another encoding is stated."""
    image, mask, options = signature.image, signature.mask, signature.options
    is_encoding_stated = options.input_range or (options.mean, options.std) != ((0,), (1,))
    if not mask or (image.name, mask.name, signature.layout) != ("image", "mask", "nchw") or is_encoding_stated:
        return signature
    traits = {image.dtype, mask.dtype}, signature.get_shape(mask)[1:]
    if traits == ({ir.DataType.FLOAT}, [1, _PUBLIC_SIZE, _PUBLIC_SIZE]):
        return replace(signature, name="LaMa", options=replace(options, output_range=options.output_range or (0, 255)))
    if traits == ({ir.DataType.UINT8}, [1, None, None]):
        dilation = MIGAN_FEATHER_RADIUS if options.dilation is None else options.dilation
        options = replace(options, mask_values=options.mask_values or (255, 0), dilation=dilation)
        return replace(signature, name="MI-GAN", options=options)
    return signature


def resolve_signature(graph: ir.Graph, options: SignatureOptions) -> Signature:
    """Find the image and the mask among the inputs of `graph`.

    Raises:
        InputError: They are absent or ambiguous, or `options` names an input that does not exist.
    """
    layouts: tuple[Layout, ...] = (options.layout,) if options.layout else ("nchw", "nhwc")
    for layout in layouts:
        widths = {value: _get_shape(value, layout)[1] for value in graph.inputs if len(value.shape or ()) == 4}
        named_masks = [x for x in widths if x.name == options.mask_input or "mask" in str(x.name).lower()]
        images = [x for x in widths if widths[x] in (3, 4) and x.name != options.mask_input]
        image = _select_input(
            graph, options.image_input, "image", [x for x in images if x not in named_masks] or images
        )
        masks = [value for value in widths if widths[value] in (1, 3) and value is not image]
        mask = _select_input(graph, options.mask_input, "mask", masks)
        if image and (widths[image], mask and widths[mask]) in ((3, 1), (3, 3), (4, None)):
            return _apply_public_defaults(Signature("a custom signature", options, image, mask, layout))
    raise InputError(
        f"{describe_interface(graph)}, but an image of 3 channels and a mask of 1 or 3, or one input of 4, is needed: "
        "name them with `image_input` and `mask_input`"
    )
