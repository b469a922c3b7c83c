"""The command-line flags that describe a foreign graph's signature."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

from typer import Option

from inpaintrt.errors import InputError
from inpaintrt.parameters import translate_parameters


def _declare_flag(kind: Any, description: str, *flags: str, default: Any = None, **settings: Any) -> dict[str, Any]:
    option = Option(*flags, help=description, rich_help_panel="Signature", **settings)
    return {"annotation": Annotated[kind | None, option], "default": default}


INPUT_FLAGS = {
    "image_input": _declare_flag(str, "The image input's name."),
    "mask_input": _declare_flag(str, "The mask input's name."),
    "layout": _declare_flag(Literal["nchw", "nhwc"], "By default it is read from the shapes."),
    "bgr": _declare_flag(bool, "The channels are blue, green, red.", "--bgr"),
    "mask_first": _declare_flag(bool, "In one input of 4 channels, the mask is the first.", "--mask-first"),
    "input_range": _declare_flag(str, "Default: 0,1, or 0,255 for uint8.", metavar="BLACK,WHITE"),
    "mean": _declare_flag(str, "Subtracted from the image in its range: one number or three.", default="0"),
    "std": _declare_flag(str, "The image is then divided by this: one number or three.", default="1"),
    "mask_values": _declare_flag(str, "Default: 0,1, or 0,255 for uint8.", metavar="KNOWN,HOLE"),
    "blank_value": _declare_flag(float, "The encoded image's value in the hole.", default=0),
    "size": _declare_flag(int, "The side to work at, if the graph's is dynamic.", min=32, max=4096),
}
ALL_FLAGS = INPUT_FLAGS | {
    "output_name": _declare_flag(str, "The name of the output that holds the image."),
    "output_range": _declare_flag(str, "Default: encoded as the image is.", metavar="BLACK,WHITE"),
    "multiple": _declare_flag(int, "Pad sides to a multiple of this. Default: found by trial.", min=1),
    "dilation": _declare_flag(int, "Pixels by which to grow the network's hole.", min=0, max=64),
}
_NUMBER_LISTS = ("input_range", "output_range", "mean", "std", "mask_values")
_FLAGS = {name: f"--{name.replace('_', '-')}" for name in (*ALL_FLAGS, "calibration")} | {"trial": "--no-trial"}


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


def add_signature_flags(flags: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command `flags`, which its last parameter collects, parsed. Its errors name flags, and not parameters."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run_command(**values: Any) -> None:
            values = {x: _parse_numbers(x, y) if x in _NUMBER_LISTS else y for x, y in values.items() if y is not None}
            try:
                command(**values)
            except InputError as error:
                raise InputError(translate_parameters(str(error), _FLAGS)) from error

        *parameters, _ = inspect.signature(command).parameters.values()
        parameters += [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, **x) for name, x in flags.items()]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return run_command

    return decorate
