"""The steps around a frame program that make it a stream graph, or give it NV12 frames."""

import numpy as np

from inpaintrt.arrays import Array, Window
from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt.artifacts.stages import Program

OBSERVED = 2.0  # the state's confidence in a pixel that a frame showed
MOTION_CONTEXT = 48  # pixels around a hole from which its motion is estimated
MOTION_GRID_SIZE = 64
MERGE_INPUTS = ("prediction", "fill_weight", "warped_state", "stale_mask", "fringe_mask", "phase")
NEXT_STATE = "merge/next_state"


def _add_input_step(program: Program, info: GraphInfo, window: Window) -> str:
    """Return the name of the RGB pixels in `window`."""
    y, x = (np.arange(span.start, span.stop, dtype=np.int32) for span in window)
    if info.pixel_format == "nv12":
        rows = np.stack([y, info.get_fixed_axes()["H"] + y // 2])
        columns = np.stack([x, x & ~1, x | 1])
        return program.add_step("from_nv12", image="image", rows=rows, columns=columns) + "/rgb"
    if not info.fixed_mask:
        return "image"
    lines = {"rows": y[None, None].astype(np.float32), "columns": x[None, None].astype(np.float32)}
    return program.add_step("sample", image="image", mask=info.get_fixed_mask()[None, ..., None], **lines) + "/tile"


def _add_output_step(program: Program, info: GraphInfo, window: Window, rgb: str, mask: str | Array) -> None:
    """Write the hole of `rgb`, which shows `window`, to the frame."""
    (width, height), (rows, columns) = info.frame_size or (0, 0), window
    if info.pixel_format == "nv12":
        chroma_rows = np.arange(rows.start // 2, rows.stop // 2) + height
        indices = {
            "rows": _invert_indices(np.r_[rows, chroma_rows], height * 3 // 2),
            "columns": _invert_indices(np.r_[columns], width),
        }
        program.add_step("to_nv12", image="image", rgb=rgb, mask=mask, **indices)
    elif info.fixed_mask:
        sources, targets = (np.flatnonzero(x).astype(np.int32) for x in (mask, info.get_fixed_mask()))
        program.add_step("scatter", image="image", tile=rgb, sources=sources, targets=targets)


def _invert_indices(indices: Array, length: int) -> Array:
    """For each of `length` values, its position in `indices`, or one past their end."""
    positions = np.full(length, len(indices), np.int32)
    positions[indices] = np.arange(len(indices))
    return positions


def wrap_frame_program(program: Program, info: GraphInfo, window: Window) -> Program:
    """Extend `program`, which fills the RGB pixels in `window` of a frame, to the contract `info`."""
    fill_steps, rgb = list(program.steps), f"{program.steps[-1].scope}/output"
    image = _add_input_step(program, info, window)
    for step in fill_steps:
        step.inputs.update({x: image for x, y in step.inputs.items() if isinstance(y, str) and y == "image"})
    program.steps = program.steps[len(fill_steps) :] + fill_steps
    mask = info.get_fixed_mask()[window][None, ..., None] if info.fixed_mask else "mask"
    if info.is_stream:
        program.add_step("motion", image=image, mask=mask, state="state")
        program.add_step("warp", image=image, mask=mask, state="state", motion="motion/motion")
        warped = {name: f"warp/{name}" for name in MERGE_INPUTS}
        rgb = program.add_step("merge", fill=rgb, mask=mask, **warped) + "/output"
    _add_output_step(program, info, window, rgb, mask)
    return program
