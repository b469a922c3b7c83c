"""The weightless graphs around a scene network, and the order in which they run.

The order is written once, over a `StageRunner`. A runner may call inference sessions on arrays, call PyTorch modules on
tensors, or append nodes to an ONNX graph.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from inpaintrt.arrays import Tensors

# Takes a stage's name, or "network", and its inputs as keyword arguments. Returns its outputs by name.
StageRunner = Callable[..., dict[str, Any]]

STAGE_DIRECTORY = Path(__file__).parents[1] / "models/stages"
MAX_FRAME_SIDE = 8192
WHOLE_PHOTO_GEOMETRY = np.array([[0, 1]], np.float32)  # the margin stage's input for a photo at its own scale


def locate_stage(name: str) -> Path:
    return STAGE_DIRECTORY / f"{name}.onnx"


def _get_crop_stage(precision: str) -> str:
    """An INT8 graph computes in FP32 outside its convolutions."""
    return "crop-fp16" if precision == "fp16" else "crop-fp32"


def list_stages(texture: bool, frame_precision: str | None = None) -> tuple[str, ...]:
    """Return the stages of a crop graph or, given its precision, of a frame graph."""
    shared = ("margin", "texture" if texture else "blend")
    return (_get_crop_stage(frame_precision), *shared, "upscale") if frame_precision else shared


def run_crop_stages(
    run: StageRunner, image: Any, mask: Any, geometry: Any, texture: bool, replace_margin: bool = False
) -> dict[str, Any]:
    """Fill a crop at the network's scale, and return `output`, `field` and `hidden`.

    With `replace_margin`, the margin is filled too, so that upscaling cannot spread the fringe into the hole.
    """
    hidden = run("margin", image=image, mask=mask, geometry=geometry)["hidden"]
    fill = run("network", image=image, mask=hidden)["output"]
    replaced = hidden if replace_margin else mask
    return run("texture" if texture else "blend", image=image, mask=replaced, hidden=hidden, fill=fill) | {
        "hidden": hidden
    }


def make_frame_constants(width: int, height: int, crop_size: int) -> Tensors:
    lengths = {"steps": crop_size, "rows": height, "columns": width}
    return {name: np.arange(length, dtype=np.float32) for name, length in lengths.items()}


def run_frame_stages(
    run: StageRunner, image: Any, mask: Any, constants: dict[str, Any], texture: bool, precision: str
) -> Any:
    """Fill a whole frame. `constants` holds those of `make_frame_constants`."""
    located = run(_get_crop_stage(precision), image=image, mask=mask, steps=constants["steps"])
    filled = run_crop_stages(run, located["crop"], located["crop_mask"], located["geometry"], texture, True)
    return run(
        "upscale",
        image=image,
        mask=mask,
        rows=constants["rows"],
        columns=constants["columns"],
        window=located["window"],
        crop=filled["output"],
        hidden=filled["hidden"],
        field=filled["field"],
    )["output"]
