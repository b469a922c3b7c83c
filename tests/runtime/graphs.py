"""Small ONNX graphs with known results, for the backend tests."""

import onnx

from inpaintrt.artifacts.metadata import GraphInfo


def serialize_graph(text, info):
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>' + text)
    onnx.helper.set_model_props(model, info.to_metadata())
    return model.SerializeToString()


def make_stage_graph():
    """`total = levels + offsets` and `doubled = 2 * offsets`, with an axis K and no input called `image`."""
    inputs = {"levels": ("uint8", ["N", "H", "W", "K"]), "offsets": ("float32", ["N", "H", "W", "K"])}
    text = """stage (uint8[N,H,W,K] levels, float[N,H,W,K] offsets) => (float[N,H,W,K] total, float[N,H,W,K] doubled) {
        wide = Cast <to = 1> (levels)
        total = Add (wide, offsets)
        doubled = Add (offsets, offsets)
    }"""
    return serialize_graph(text, GraphInfo("blend", inputs, 8, 64, "fp32", ""))


def make_crop_graph():
    """`output = |image - mask|`, with dynamic N, H and W."""
    return _make_difference_graph(["N", "H", "W"])


def make_frame_graph(width, height):
    """`output = |image - mask|`, with every axis fixed."""
    return _make_difference_graph([1, height, width], stages=("blend",), frame_size=(width, height))


def _make_difference_graph(shape, **fields):
    inputs, size = {"image": ("uint8", [*shape, 3]), "mask": ("uint8", [*shape, 1])}, ",".join(map(str, shape))
    text = f"""difference (uint8[{size},3] image, uint8[{size},1] mask) => (uint8[{size},3] output) {{
        levels = Cast <to = 1> (image)
        hole = Cast <to = 1> (mask)
        signed = Sub (levels, hole)
        distance = Abs (signed)
        output = Cast <to = 2> (distance)
    }}"""
    return serialize_graph(text, GraphInfo("scene", inputs, 256, 512, "fp32", "", **fields))
