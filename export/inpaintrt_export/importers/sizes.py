"""Finding the sizes at which a foreign graph runs, since one that declares dynamic axes may hold constant shapes."""

import onnx_ir as ir

from inpaintrt.artifacts.metadata import InputShape
from inpaintrt.errors import InputError
from inpaintrt_export.importers.signature import Signature
from inpaintrt_export.importers.wrapper import select_output
from inpaintrt_export.verification.runner import GraphRunner
from inpaintrt_export.verification.samples import make_blank_inputs

_MAX_MULTIPLE = 256


def _make_probe_size(multiple: int) -> tuple[int, int]:
    """Return a height and a larger width that are odd multiples of `multiple`."""
    count = _MAX_MULTIPLE // multiple | 1
    return count * multiple, (count + 2) * multiple


def find_multiple(model: ir.Model, signature: Signature, size: int) -> int | None:
    """Return the stated or smallest multiple of the sides that the graph takes, or None if it runs only at `size`.

    Raises:
        InputError: The graph fails at the stated multiple, or at every size that was tried.
    """
    run, output_name = GraphRunner(model, optimize=True), str(select_output(model.graph, signature).name)

    def accepts_size(height: int, width: int) -> bool:
        try:
            shape = run(make_blank_inputs(signature, InputShape(1, height, width)))[output_name].shape
        except InputError:
            return False
        return (height, width) == (shape[2:] if signature.layout == "nchw" else shape[1:3])

    if stated_multiple := signature.options.multiple:
        height, width = _make_probe_size(stated_multiple)
        if accepts_size(height, width):
            return stated_multiple
        raise InputError(
            f"the graph fails at {width}x{height}, so `multiple={stated_multiple}` is wrong: "
            "omit it, and state `size` if the graph runs at one size only"
        )
    for multiple in (2**exponent for exponent in range(_MAX_MULTIPLE.bit_length())):
        if accepts_size(*_make_probe_size(multiple)):
            return multiple
    if accepts_size(size, size):
        return None
    raise InputError(
        f"the graph fails at {size}x{size} and at multiples of 1 to {_MAX_MULTIPLE} px: "
        "state `multiple`, or `size` if it runs at one size only"
    )


def set_input_size(model: ir.Model, signature: Signature, size: int) -> None:
    """Declare the height and width of every input of `model` as `size`."""
    for value in model.graph.inputs:
        batch, channel_count = signature.get_shape(value)[:2]
        axes = (channel_count, size, size) if signature.layout == "nchw" else (size, size, channel_count)
        value.shape = ir.Shape([batch, *axes])
