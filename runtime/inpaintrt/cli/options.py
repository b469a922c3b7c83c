"""Options that several commands share."""

from typing import Annotated

from typer import Option

from inpaintrt.artifacts.metadata import MAX_FRAME_SIDE, InputShape
from inpaintrt.errors import InputError

# The flag for each parameter that a library error may name.
FLAG_BY_PARAMETER = {
    **{name: f"--{name}" for name in ("backend", "grow", "hole", "model", "reference", "region")},
    **{name: f"--{name}".replace("_", "-") for name in ("codec", "crf", "frame_rate", "lossless", "save_mask")},
    **{name: f"--{name}" for name in ("calibration", "frame", "mask", "precision", "source")},
    **{"points": "--point", "boxes": "--box", "exclude": "--exclude", "tile_count": "--tiles"},
    **{f"{name}_shape": f"--{name}" for name in ("min", "opt", "max")},
}

BackendOption = Annotated[
    str, Option(help="auto (the first of tensorrt, cuda, cpu and opencv that works), one of those, torch or a plug-in.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON instead of the table.")]


def parse_frame_shape(text: str) -> InputShape:
    width, _, height = text.lower().partition("x")
    if not all(side.isdecimal() and 0 < int(side) <= MAX_FRAME_SIDE for side in (width, height)):
        raise InputError(f"--frame {text} is not WIDTHxHEIGHT with sides of 1 to {MAX_FRAME_SIDE}, such as 1920x1080")
    return InputShape(1, int(height), int(width))
