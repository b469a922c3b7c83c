"""`inpaintrt optimize` in each precision."""

import numpy as np
import onnx
import onnx.parser
import onnx_ir as ir
import pytest
import torch
from torch import nn

from inpaintrt import Inpainter, samples
from inpaintrt.artifacts.composition import compose_frame_graph
from inpaintrt.artifacts.metadata import InputShape
from inpaintrt_export import graph_optimizer
from inpaintrt_export.passes.graph.editing import Editor
from inpaintrt_export.passes.graph.simplify import simplify_graph
from inpaintrt_export.passes.precision.int8 import generate_int8_models
from inpaintrt_export.verification.runner import GraphRunner
from tests.export.fourier_network import export_fourier_network, make_hole_inputs
from tests.export.partial_unets import (
    SMALL,
    build_with_tensorrt,
    compute_error,
    convert_all_to_half,
    export_plainly,
    make_inputs,
    make_unet,
    run_graph,
)
from tests.helpers import assert_cli_error, assert_cli_success, assert_filled, make_box_mask, run_cli

SIZE = 32
PHOTO_DIRECTORY = samples.SCENES["cat"][0].parent


def list_convolution_types(path):
    model = ir.from_proto(onnx.shape_inference.infer_shapes(onnx.load(path)))
    return [node.inputs[1].dtype for node in model.graph if node.op_type == "Conv"]


def write_graph(directory, text):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}'), directory / "plain.onnx")
    return directory / "plain.onnx"


@pytest.mark.parametrize(
    ("form", "dynamo", "bias"),
    [("ratio", True, False), ("ratio", False, True), ("masked_fill", True, True), ("masked_fill", False, False)],
)
def test_partial_unets(tmp_path, form, dynamo, bias):
    network, inputs = make_unet(form, SIZE, bias=bias, **SMALL), make_inputs(SIZE, seed=1)
    plain = export_plainly(network, inputs, tmp_path / "plain.onnx", dynamo)
    if form == "ratio":
        assert np.isnan(run_graph(plain if dynamo else convert_all_to_half(plain), *inputs)).any()

    for precision, max_error in (("fp32", 1e-3), ("fp16", 2e-2)):
        path = tmp_path / f"{precision}.onnx"
        output = assert_cli_success("optimize", plain, "-o", path, "--precision", precision, "--mask-values", "1,0").out
        for line in ("4 partial convolutions", "4 mask convolutions", "2 batch norms", "2 upsamplings"):
            assert line in output
        assert ("4 deleted epsilons" in output) == (form == "ratio" and dynamo)
        assert compute_error(path, network, inputs) < max_error
        onnx.checker.check_model(path, full_check=True)
        graphs = [onnx.load(file).graph for file in (plain, path)]
        before, after = ([(x.name, x.type) for x in (*graph.input, *graph.output)] for graph in graphs)
        assert after == before
    assert set(list_convolution_types(path)) == {ir.DataType.FLOAT16}
    if dynamo:
        assert build_with_tensorrt(path)


class RangeNetwork(nn.Module):
    """No partial convolution, but a sum that overflows FP16, an epsilon that underflows, and a cancellation."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Conv2d(4, 8, 3, padding=1), nn.Conv2d(8, 3, 3, padding=1)

    def forward(self, image, mask):
        x = self.first(torch.cat([image, mask], 1))
        x = x * 100 / (x * 100).square().sum((2, 3), keepdim=True).sqrt() * SIZE
        direction = image / (image.square().sum(1, keepdim=True) + 1e-9).sqrt()
        return self.last(x) + direction + ((image + 4000).relu() - 4000)


def test_only_what_needs_fp32_keeps_it(tmp_path):
    torch.manual_seed(0)
    network, inputs = RangeNetwork().requires_grad_(False), make_inputs(SIZE)
    plain, path = export_plainly(network, inputs, tmp_path / "plain.onnx"), tmp_path / "fp16.onnx"
    assert not compute_error(convert_all_to_half(plain), network, inputs) < 2e-2

    output = assert_cli_success("optimize", plain, "-o", path, "--precision", "fp16", "--mask-values", "0,1").out
    for reason in ("overflow", "underflow", "accuracy"):
        assert f"kept in FP32 for {reason}" in output
    assert compute_error(path, network, inputs) < 2e-2
    assert list_convolution_types(path) == [ir.DataType.FLOAT16] * 2


def test_a_fourier_network_gets_an_fp16_engine(tmp_path, photo):
    plain, half, adopted = (tmp_path / f"{name}.onnx" for name in ("plain", "half", "adopted"))
    network, inputs = export_fourier_network(plain), make_hole_inputs()
    assert np.isnan(run_graph(convert_all_to_half(plain), *inputs)).any()

    output = assert_cli_success("optimize", plain, "-o", half, "--precision", "fp16", "--mask-values", "0,1").out
    assert "3 batch norms folded" in output and "kept in FP32 for overflow" in output
    assert compute_error(half, network, inputs) < 2e-2
    assert list_convolution_types(half).count(ir.DataType.FLOAT16) >= 12  # of 15

    assert "(fp16) from LaMa" in assert_cli_success("adopt", half, "-o", adopted).out
    built = assert_cli_success("build", adopted, "-o", tmp_path / "adopted.engine", "--target", "sm86")
    assert "fp16 engine" in built.out and not built.err
    with Inpainter(adopted, "cpu") as inpaint:
        assert_filled(inpaint(photo, mask := make_box_mask(photo)), photo, mask)


def test_int8_leaves_a_sensitive_layer_in_fp32(tmp_path):
    class Network(nn.Sequential):
        def forward(self, image, mask):
            return image + super().forward(torch.cat([image, mask], 1))

    torch.manual_seed(0)
    layers = [nn.Conv2d(*widths, 3, padding=1) for widths in ((4, 8), (8, 8), (8, 8), (8, 8), (8, 8), (8, 3))]
    network = Network(*layers[:2], nn.ReLU(), *layers[2:]).requires_grad_(False)
    layers[3].bias[0], layers[4].weight[:, 0] = 1000, 0  # an outlier channel between these two
    inputs, path = make_inputs(SIZE), tmp_path / "int8.onnx"
    plain = export_plainly(network, inputs, tmp_path / "plain.onnx")

    output = assert_cli_success("optimize", plain, "-o", path, "--precision", "int8", "--calibration", PHOTO_DIRECTORY)
    assert "(int8)" in output.out
    convolutions = [node for node in ir.load(path).graph if node.op_type == "Conv"]
    assert [node.inputs[1].producer() is not None for node in convolutions] == [False, True, True, False, False, False]
    assert compute_error(path, network, inputs) < 2e-2
    assert build_with_tensorrt(path)


def test_each_further_int8_model_keeps_more_layers_and_the_most_sensitive_first(tmp_path):
    body = "a = Conv(x, x) b = Conv(x, x) c = Conv(x, x) d = Conv(x, x) y = Sum(a, b, c, d)"
    model, rng = (
        ir.load(write_graph(tmp_path, f"(float[1,8,8,8] x) => (float[1,8,8,8] y) {{ {body} }}")),
        np.random.default_rng(0),
    )
    for node, gain in zip(list(model.graph), (1, 100, 0.1, 10), strict=False):
        node.name = node.outputs[0].name
        Editor(node).set_input(1, rng.normal(0, gain, (8, 8, 1, 1)).astype("f"))
    simplify_graph(model)
    models = generate_int8_models(model, [{"x": rng.normal(size=(1, 8, 8, 8)).astype("f")}])
    assert [sensitive for _, sensitive in models] == [[], ["b"], ["b", "d"], ["b", "d", "a"]]


def test_int8_kernels_do_not_saturate(tmp_path):
    """Without VNNI, x86 kernels sum two products in 16 bits. Large weights of one sign would saturate them."""
    model = ir.load(write_graph(tmp_path, "(float[1,8,8,8] x) => (float[1,8,6,6] y) { y = Conv(x, x) }"))
    rng = np.random.default_rng(0)
    weight = rng.uniform(0.8, 1, (8, 8, 3, 3)) * np.resize([1, -1], (8, 1, 1, 1))
    Editor(model.graph[0]).set_input(1, weight.astype("f"))
    simplify_graph(model)
    inputs = {"x": rng.uniform(0.5, 1, (1, 8, 8, 8)).astype("f")}

    quantized, sensitive = next(generate_int8_models(model, [inputs]))
    (levels,) = (x.const_value.numpy() for x in quantized.graph.initializers.values() if len(x.shape) == 4)
    assert not sensitive and np.abs(levels[:, ::2].astype(int) + levels[:, 1::2]).max() * 255 < 2**15
    np.testing.assert_allclose(
        GraphRunner(quantized, optimize=True)(inputs)["y"], GraphRunner(model)(inputs)["y"], 0.02
    )


@pytest.mark.slow
def test_int8_export(tmp_path, photo):
    path, options = tmp_path / "int8.onnx", ("--precision", "int8", "--calibration", PHOTO_DIRECTORY, "--no-texture")
    assert_cli_success("export", "scene-edge", "-o", path, *options)
    assert sum(node.op_type == "QuantizeLinear" for node in onnx.load(path).graph.node) > 40
    assert "int8 engine" in assert_cli_success("build", path, "-o", tmp_path / "int8.engine", "--target", "sm86").out

    frame_graph = compose_frame_graph(path.read_bytes(), InputShape(1, *photo.shape[:2]))
    (tmp_path / "frame.onnx").write_bytes(frame_graph)
    for model in (path, tmp_path / "frame.onnx"):
        with Inpainter(model, "cpu") as inpaint:
            assert inpaint.precision == "int8"
            assert_filled(inpaint(photo, mask := make_box_mask(photo), texture=False), photo, mask)


def test_other_inputs_come_from_arrays(tmp_path):
    plain = write_graph(tmp_path, "(float[1,8] a, float[1,8] b) => (float[1,8] c) { c = Mul(a, b) }")
    arguments = ("optimize", plain, "-o", tmp_path / "out.onnx", "--precision", "fp16")
    assert_cli_error(r"a float32 \[1,8\].*\.npz files", *arguments)
    np.savez(tmp_path / "0.npz", a=np.ones((1, 8), "f"))
    assert_cli_error("with the arrays a, b", *arguments, "--calibration", tmp_path)
    np.savez(tmp_path / "0.npz", a=np.arange(8, dtype="f")[None] * 1000, b=np.full((1, 8), 1000, "f"))
    output = assert_cli_success(*arguments, "--calibration", tmp_path).out
    assert all(text in output for text in ("no pattern was recognised", "1 nodes kept in FP32 for overflow", "(fp32)"))


PRODUCT = "(float[1,3,32,32] image, float[1,1,32,32] mask) => (float[1,3,32,32] y) { y = Mul(image, mask) }"


def test_a_wrong_result_is_not_written(tmp_path, monkeypatch):
    def break_graph(model):
        model.graph[0].op_type = "Add"
        return {}

    monkeypatch.setattr(graph_optimizer, "run_graph_passes", break_graph)
    (path := tmp_path / "out.onnx").write_text("earlier")
    result = run_cli("optimize", write_graph(tmp_path, PRODUCT), "-o", path)
    assert (result.code, path.read_text()) == (1, "earlier")
    assert "differs from the original" in result.err


def test_bad_input(tmp_path):
    plain, path = write_graph(tmp_path, PRODUCT), tmp_path / "out.onnx"
    int8 = ("--precision", "int8")
    assert_cli_error("is the input", "optimize", plain, "-o", plain)
    assert_cli_error("needs --calibration", "optimize", plain, "-o", path, *int8)
    assert_cli_error("no convolution", "optimize", plain, "-o", path, *int8, "--calibration", PHOTO_DIRECTORY)
    assert_cli_error("--input-range 1,1 is not", "optimize", plain, "-o", path, "--input-range", "1,1")
    assert_cli_error("--mask-input hole is not", "optimize", plain, "-o", path, "--mask-input", "hole")
    assert_cli_error("not an ONNX file: it is a JPEG image", "optimize", samples.SCENES["cat"][0], "-o", path)
    assert_cli_error("go together", "export", "scene-edge", "-o", path, *int8)
    assert not path.exists()
    assert_cli_success("optimize", plain, "-o", path, "--precision", "fp16")
    assert_cli_error("computes in fp16", "optimize", path, "-o", tmp_path / "again.onnx")
