"""Small graphs with the public models' signatures, which fill a hole with half the brightest colour they see."""

import numpy as np
import onnx
import onnx.parser
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from inpaintrt import Inpainter
from tests.helpers import assert_cli_error, assert_cli_success, assert_filled, limit_file_size, make_box_mask

GRAPHS = {
    "LaMa": """(float[batch,3,512,512] image, float[batch,1,512,512] mask) => (float[a,b,c,d] output)
        <float top = {127.5}, float grey = {7}> {
            peak = ReduceMax<axes=[2,3]>(image)  scaled = Mul(peak, top)  fill = Mul(scaled, mask)
            output = Add(fill, grey) }""",
    "MI-GAN": """(uint8[1,3,h,w] image, uint8[1,1,h,w] mask) => (uint8[1,3,h,w] result)
        <float top = {255}, float grey = {7}> {
            photo = Cast<to=1>(image)  keep = Cast<to=1>(mask)  hole = Sub(top, keep)  twice = Add(top, top)
            fraction = Div(hole, twice)
            peak = ReduceMax<axes=[2,3]>(photo)  fill = Mul(peak, fraction)  sum = Add(fill, grey)
            result = Cast<to=2>(sum) }""",
    "other": "(float[1,4,256,256] pixels) => (float[1,4,256,256] y) { y = Relu(pixels) }",
}


def write_public_model(name, directory):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {GRAPHS[name]}')
    onnx.save(model, directory / "public.onnx")
    return directory / "public.onnx"


@pytest.mark.parametrize("name", ["LaMa", "MI-GAN"])
@pytest.mark.parametrize("shape", [(90, 130), (900, 1400)])
def test_range_polarity_and_compositing(tmp_path, name, shape):
    assert name in assert_cli_success("adopt", write_public_model(name, tmp_path), "-o", tmp_path / "adopted.onnx").out
    onnx.checker.check_model(tmp_path / "adopted.onnx", full_check=True)
    image = np.full((*shape, 3), (200, 100, 50), np.uint8)
    image[(mask := make_box_mask(image)) > 0] = 240
    inpaint = Inpainter(tmp_path / "adopted.onnx", "cpu")
    assert_filled(inpaint(image, mask), image, mask)

    image, mask = image[:: shape[0] // 90, :: shape[0] // 90], mask[:: shape[0] // 90, :: shape[0] // 90]
    output = inpaint.model.main(image=image[None], mask=mask[None, ..., None])["output"][0]
    assert_filled(output, image, mask)
    assert output[40, 65].tolist() == pytest.approx([107, 57, 32], abs=1)


def test_other_commands_take_an_adopted_model(tmp_path):
    assert_cli_success("adopt", write_public_model("LaMa", tmp_path), "-o", tmp_path / "adopted.onnx")
    assert "graph" in assert_cli_success("bench", tmp_path / "adopted.onnx", "--runs", 1, "--backend", "cpu").out
    pytest.importorskip("tensorrt_rtx")
    assert (
        "fp32 engine" in assert_cli_success("build", tmp_path / "adopted.onnx", "-o", tmp_path / "adopted.engine").out
    )


def test_unknown_and_unwrapped_files(tmp_path):
    assert_cli_error(
        r"pixels float32 \[1,4,256,256\]",
        "adopt",
        write_public_model("other", tmp_path),
        "-o",
        tmp_path / "adopted.onnx",
    )
    assert_cli_error("inpaintrt adopt", "bench", write_public_model("LaMa", tmp_path))
    assert not (tmp_path / "adopted.onnx").exists()


class MeanFill(nn.Module):
    """Fills the hole with the mean of the known pixels, and reads and writes its own encoding."""

    def __init__(self, decode_inputs=lambda image, mask: (image, mask), encode_output=lambda x: x):
        super().__init__()
        self.decode_inputs, self.encode_output = decode_inputs, encode_output

    def forward(self, *inputs):
        image, hole = self.decode_inputs(*inputs)
        mean = (image * (1 - hole)).sum((2, 3), keepdim=True) / (1 - hole).sum((2, 3), keepdim=True)
        return self.encode_output(image * (1 - hole) + (mean + TINT) * hole)


class FeatheredFill(MeanFill):
    """As MI-GAN's pipeline does, erodes the hole by 1 px, blurs it with a 5x5 kernel and blends the input back in."""

    def forward(self, image, mask):
        image, known = image.float() / 255, mask.float() / 255
        weight = F.avg_pool2d(F.pad(F.max_pool2d(known, 3, 1, 1), (2,) * 4, "reflect"), 5, 1)
        return ((image * weight + super().forward(image, 1 - known) * (1 - weight)) * 255).round().byte()


TINT = torch.tensor([4.0, 0, 0])[:, None, None] / 255  # shows the order of the channels
MEAN, STD = (torch.tensor(x)[:, None, None] for x in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
IMAGE, MASK = torch.zeros(1, 3, 64, 64), torch.zeros(1, 1, 64, 64)


def export_network(directory, network, dynamic=False, **inputs):
    axes = {name: {2: "H", 3: "W"} for name in inputs} if dynamic else None
    path = directory / "public.onnx"
    torch.onnx.export(network, (*inputs.values(),), path, input_names=[*inputs], dynamic_axes=axes, dynamo=False)
    return path


def assert_fills_with_mean(path):
    image = np.full((45, 59, 3), (200, 100, 50), np.uint8)
    mask = make_box_mask(image)
    mask[5, 5:50] = 255  # a thin hole
    image[mask > 0] = 0
    with Inpainter(path, "cpu") as inpaint:
        output = inpaint.model.main(image=image[None], mask=mask[None, ..., None])["output"][0]
    assert_filled(output, image, mask)
    assert np.abs(output[mask > 0].astype(int) - (204, 100, 50)).max() <= 1


SIGNATURES = {
    "defaults": (MeanFill(), {"a": IMAGE, "b": MASK}, ""),
    "signed, inverted, three-channel mask": (
        MeanFill(lambda mask, image: (image / 2 + 0.5, 1 - mask), lambda x: x * 2 - 1),
        {"a": IMAGE, "b": IMAGE.clone()},
        "--image-input b --mask-input a --input-range -1,1 --mask-values 1,0",
    ),
    "normalised": (
        MeanFill(lambda image, mask: (image * STD + MEAN, mask), lambda x: (x - MEAN) / STD),
        {"image": IMAGE, "mask": MASK},
        "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225",
    ),
    "uint8 NHWC BGR": (
        MeanFill(
            lambda *inputs: [x.float().permute(0, 3, 1, 2).flip(1) / 255 for x in inputs],
            lambda x: x.flip(1).permute(0, 2, 3, 1),
        ),
        {"image": IMAGE.permute(0, 2, 3, 1).byte(), "mask": MASK.permute(0, 2, 3, 1).byte()},
        "--bgr --output-range 0,1",
    ),
    "one input": (
        MeanFill(lambda x: (x[:, 1:], 0.5 - x[:, :1])),
        {"x": torch.cat([MASK, IMAGE], 1)},
        "--mask-first --mask-values 0.5,-0.5",
    ),
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_any_signature(tmp_path, name):
    network, inputs, flags = SIGNATURES[name]
    path = tmp_path / "adopted.onnx"
    assert_cli_success("adopt", export_network(tmp_path, network, **inputs), "-o", path, *flags.split())
    assert_fills_with_mean(path)


def test_the_size_multiple_is_found(tmp_path):
    network = MeanFill(encode_output=lambda x: x + 0 * F.interpolate(F.avg_pool2d(x, 16), scale_factor=16))
    public, path = export_network(tmp_path, network, True, image=IMAGE, mask=MASK), tmp_path / "adopted.onnx"
    assert_cli_success("adopt", public, "-o", path, "--size", 64)
    assert_fills_with_mean(path)


def test_a_feathered_fill_has_no_dark_outline(tmp_path):
    public = export_network(tmp_path, FeatheredFill(), True, image=IMAGE.byte(), mask=MASK.byte())
    arguments = ("adopt", public, "-o", tmp_path / "adopted.onnx", "--size", 128)
    assert_cli_error("along the fill's boundary: it passes with --dilation 3", *arguments, "--dilation", 0)
    assert "MI-GAN" in assert_cli_success(*arguments).out
    assert_fills_with_mean(tmp_path / "adopted.onnx")


@pytest.mark.parametrize(
    ("network", "size", "advice"),
    [
        (MeanFill(), 512, "as LaMa.*filled with 1 and 0: it passes with --output-range 0,1"),
        (MeanFill(encode_output=lambda x: x * 2 - 1), 64, "it passes with --output-range -1,1"),
        (MeanFill(lambda image, mask: (image, 1 - mask)), 64, "it passes with --mask-values 1,0"),
        (MeanFill(encode_output=lambda x: (-x).sqrt()), 64, "not finite.*--no-trial"),
    ],
)
def test_a_trial_fill_that_cannot_be_right_is_refused(tmp_path, network, size, advice):
    public = export_network(tmp_path, network, image=torch.zeros(1, 3, size, size), mask=torch.zeros(1, 1, size, size))
    assert_cli_error(advice, "adopt", public, "-o", tmp_path / "adopted.onnx")
    assert not (tmp_path / "adopted.onnx").exists()
    assert_cli_success("adopt", public, "-o", tmp_path / "adopted.onnx", "--no-trial")


def test_precision_is_the_graphs_own(tmp_path):
    public = export_network(tmp_path, MeanFill(), image=IMAGE, mask=MASK)
    half, adopted, engine = tmp_path / "half.onnx", tmp_path / "adopted.onnx", tmp_path / "adopted.engine"
    assert_cli_success("optimize", public, "-o", half, "--precision", "fp16", "--mask-values", "0,1")
    assert "(fp16)" in assert_cli_success("adopt", half, "-o", adopted).out

    assert "(fp32)" in assert_cli_success("adopt", public, "-o", adopted).out
    assert_cli_success("optimize", adopted, "-o", half, "--precision", "fp16")
    assert_fills_with_mean(half)
    assert "fp16 engine" in assert_cli_success("build", half, "-o", engine, "--target", "sm86").out


@pytest.mark.parametrize("is_half_inside", [False, True])
@pytest.mark.parametrize("dynamic", [False, True])
def test_fp16_inputs_and_outputs_are_supported(tmp_path, is_half_inside, dynamic):
    network = MeanFill(
        lambda *inputs: [x.float() for x in inputs], lambda x: x.half().relu() if is_half_inside else x.half()
    )
    public = export_network(tmp_path, network, dynamic, image=IMAGE.half(), mask=MASK.half())
    arguments = "-o", tmp_path / "out.onnx", "--size", 64, "--mask-values", "0,1"
    assert ("(fp16)" if is_half_inside else "(fp32)") in assert_cli_success("adopt", public, *arguments).out
    assert_fills_with_mean(tmp_path / "out.onnx")
    if is_half_inside:
        assert_cli_error("computes in fp16", "optimize", public, *arguments)
    else:
        assert_cli_success("optimize", public, *arguments, "--precision", "fp16")


@pytest.mark.parametrize("opset", [11, 17])
def test_nodes_may_be_in_any_order_but_not_in_a_cycle(tmp_path, opset):
    public, optimized, adopted = (tmp_path / f"{name}.onnx" for name in ("public", "optimized", "adopted"))
    torch.onnx.export(MeanFill(), (IMAGE, MASK), public, opset_version=opset, dynamo=False)
    model = onnx.load(public)
    model.graph.node.reverse()
    onnx.save(model, public)
    assert_cli_success("optimize", public, "-o", optimized, "--mask-values", "0,1")
    for source in (public, optimized):
        assert_cli_success("adopt", source, "-o", adopted)
        assert_fills_with_mean(adopted)
    next(node for node in model.graph.node if node.op_type == "Mul").input[0] = model.graph.output[0].name
    onnx.save(model, public)
    assert_cli_error("form a cycle", "adopt", public, "-o", adopted)


def test_a_dynamic_graph_that_runs_at_one_size_is_adopted_at_that_size(tmp_path):
    network = MeanFill(encode_output=lambda x: x.reshape(1, 3, 64, 64))
    arguments = "adopt", export_network(tmp_path, network, True, image=IMAGE, mask=MASK), "-o", tmp_path / "out.onnx"
    assert_cli_error("--size if it runs at one size only", *arguments)
    assert_cli_error("--multiple 8 is wrong: omit it", *arguments, "--size", 64, "--multiple", 8)
    assert_cli_success(*arguments, "--size", 64)
    assert_fills_with_mean(tmp_path / "out.onnx")


@pytest.mark.parametrize("command", ["adopt", "optimize"])
def test_a_failed_write_is_a_one_line_error(tmp_path, command):
    public = export_network(tmp_path, MeanFill(), image=IMAGE, mask=MASK)
    with limit_file_size(200):
        assert_cli_error("cannot write .*: File too large", command, public, "-o", tmp_path / "out.onnx")
    assert list(tmp_path.iterdir()) == [public]
