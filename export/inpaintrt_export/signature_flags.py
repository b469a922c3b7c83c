"""The command-line flags that describe a foreign graph's signature."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from typer import Option

from inpaintrt.errors import InputError
from inpaintrt.parameters import translate_parameters

_NUMBER_LISTS = ("input_range", "output_range", "mean", "std", "mask_values")
_OTHER_PARAMETERS = ("image_input", "mask_input", "output_name", "size", "multiple", "dilation", "calibration")
_FLAGS = {name: f"--{name.replace('_', '-')}" for name in _NUMBER_LISTS + _OTHER_PARAMETERS} | {"trial": "--no-trial"}


def _make_option(description: str, *flags: str, **settings: Any) -> Any:
    return Option(*flags, help=description, rich_help_panel="Signature", **settings)


ImageInput = Annotated[str | None, _make_option("The image input's name.")]
MaskInput = Annotated[str | None, _make_option("The mask input's name.")]
OutputName = Annotated[str | None, _make_option("The name of the output that holds the image.")]
Layout = Annotated[Literal["nchw", "nhwc"] | None, _make_option("By default it is read from the shapes.")]
Bgr = Annotated[bool, _make_option("The channels are blue, green, red.", "--bgr")]
MaskFirst = Annotated[bool, _make_option("In one input of 4 channels, the mask is the first.", "--mask-first")]
InputRange = Annotated[str | None, _make_option("Default: 0,1, or 0,255 for uint8.", metavar="BLACK,WHITE")]
OutputRange = Annotated[str | None, _make_option("Default: encoded as the image is.", metavar="BLACK,WHITE")]
Mean = Annotated[str, _make_option("Subtracted from the image in its range: one number or three.")]
Std = Annotated[str, _make_option("The image is then divided by this: one number or three.")]
MaskValues = Annotated[str | None, _make_option("Default: 0,1, or 0,255 for uint8.", metavar="KNOWN,HOLE")]
BlankValue = Annotated[float, _make_option("The encoded image's value in the hole.")]
Size = Annotated[int | None, _make_option("The side to work at, if the graph's is dynamic.", min=32, max=4096)]
Multiple = Annotated[int | None, _make_option("Pad sides to a multiple of this. Default: found by trial.", min=1)]
Dilation = Annotated[int | None, _make_option("Pixels by which to grow the network's hole.", min=0, max=64)]


def _parse_numbers(name: str, text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = ()
    if name in ("mean", "std"):
        is_valid = len(numbers) in (1, 3) and (name == "mean" or min(numbers) > 0)
        expected = "one number or three, such as 0.5 or 0.229,0.224,0.225" + ", all positive" * (name == "std")
    else:
        is_valid, expected = len(numbers) == len(set(numbers)) == 2, "two different numbers, such as 0,1"
    if not is_valid or not all(map(math.isfinite, numbers)):
        raise InputError(f"{_FLAGS[name]} {text} is not {expected}")
    return numbers


def parse_flags(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` with the comma-separated ones parsed. Raises InputError if one is malformed."""
    return {
        name: _parse_numbers(name, x) if name in _NUMBER_LISTS and x is not None else x for name, x in values.items()
    }


@contextmanager
def translate_signature_errors() -> Iterator[None]:
    """Name flags, and not parameters, in the errors of the block."""
    try:
        yield
    except InputError as error:
        raise InputError(translate_parameters(str(error), _FLAGS)) from error
