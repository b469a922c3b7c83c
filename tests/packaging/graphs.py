"""Tiny graphs with the interfaces of frame, fixed-mask and stream graphs, and videos for them."""

from dataclasses import replace

import numpy as np
from PIL import Image

from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt.backends.onnxruntime import load_onnxruntime
from tests.runtime.graphs import serialize_graph

WIDTH, HEIGHT = 42, 24  # GStreamer pads rows of this width, in both pixel formats
MASK = np.pad(np.full((8, 10), 255, np.uint8), ((6, 10), (12, 20)))
KINDS = [(kind, pixel_format) for kind in ("frame", "fixed", "stream") for pixel_format in ("rgb", "nv12")]


def get_frame_shape(pixel_format):
    return [HEIGHT * 3 // 2, WIDTH] if pixel_format == "nv12" else [HEIGHT, WIDTH, 3]


def make_toy_graph(kind, pixel_format, precision="fp32", decay=0.75):
    """The hole is inverted or, in a stream graph, shows a moving average of the earlier frames."""
    shape, mask_shape = [1, *get_frame_shape(pixel_format)], [1, HEIGHT, WIDTH, 1]
    state_type, state_code = ("float16", 10) if precision == "fp16" else ("float32", 1)
    inputs = {"image": ("uint8", shape), "mask": ("uint8", mask_shape)}
    outputs, nodes = [f"uint8{shape} output"], ["levels = Cast <to = 1> (image)"]
    if kind == "fixed":
        del inputs["mask"]
        nodes.append(f"mask = Constant <value = uint8{mask_shape} {{{','.join(map(str, MASK.flat))}}}> ()")
    if pixel_format == "nv12":
        nodes += [
            "wide_hole = Cast <to = 9> (mask)",
            "luma_hole = Squeeze (wide_hole, last_axis)",
            f"rows = Constant <value_ints = {[*range(HEIGHT), *range(0, HEIGHT, 2)]}> ()",
            "hole = Gather <axis = 1> (luma_hole, rows)",
        ]
    else:
        nodes.append("hole = Cast <to = 9> (mask)")
    if kind == "stream":
        inputs["state"] = state_type, shape
        outputs.append(f"{state_type.removesuffix('32')}{shape} next_state")
        nodes += [
            "fill = Cast <to = 1> (state)",
            "change = Sub (fill, levels)",
            "decayed = Mul (change, decay)",
            "average = Add (levels, decayed)",
            f"next_state = Cast <to = {state_code}> (average)",
        ]
    else:
        nodes.append("fill = Sub (white, levels)")
    nodes += ["filled = Where (hole, fill, levels)", "output = Cast <to = 2> (filled)"]
    declared = ", ".join(f"{dtype.removesuffix('32')}{dims} {name}" for name, (dtype, dims) in inputs.items())
    constants = f"<float white = {{255}}, float decay = {{{decay}}}, int64[1] last_axis = {{3}}>"
    text = f"toy ({declared}) => ({', '.join(outputs)}) {constants} {{ {' '.join(nodes)} }}"
    info = GraphInfo("scene", inputs, 256, 512, precision, "", stages=("blend",), frame_size=(WIDTH, HEIGHT))
    info = replace(info, pixel_format=pixel_format)
    if kind == "fixed":
        info = replace(
            info, fixed_mask=GraphInfo("scene", {}, 256, 512, precision, "").with_fixed_mask(MASK).fixed_mask
        )
    return serialize_graph(text, info)


def write_toy_files(directory, kind, pixel_format, precision="fp32", frame_count=5):
    """Write a graph, its mask and raw frames. Returns their paths, with None for a fixed mask, and the frames."""
    model, mask, video = (directory / name for name in ("toy.onnx", "mask.png", f"video.{pixel_format}"))
    model.write_bytes(make_toy_graph(kind, pixel_format, precision))
    Image.fromarray(MASK).save(mask)
    frames = np.random.default_rng(0).integers(0, 256, (frame_count, *get_frame_shape(pixel_format)), np.uint8)
    frames.tofile(video)
    return model, None if kind == "fixed" else mask, video, frames


def fill_in_python(model, frames, mask=MASK):
    """Run one video through a graph in plain ONNX Runtime."""
    onnxruntime = load_onnxruntime("cpu")
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.enable_mem_reuse = 3, False  # planning the reuse is slow
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    inputs = {x.name: np.zeros(x.shape, np.float16 if "16" in x.type else np.float32) for x in session.get_inputs()}
    if "mask" in inputs:
        inputs["mask"] = mask[None, ..., None]
    names, filled = ["output", "next_state"] if "state" in inputs else ["output"], []
    for frame in frames:
        output, *state = session.run(names, inputs | {"image": frame[None]})
        filled.append(output[0])
        inputs.update(zip(["state"], state, strict=False))
    return np.stack(filled)
