import json

import cv2
import numpy as np
import onnx
import onnx.parser
import onnx_ir as ir
import onnxruntime
import onnxscript.optimizer
import pytest
from onnx.reference import ReferenceEvaluator

from inpaintrt import Inpainter, samples
from inpaintrt.arrays import crop_center_square
from inpaintrt.artifacts.bundles import SHIPPED_DIRECTORY, SHIPPED_GRAPHS, list_graphs
from inpaintrt.artifacts.metadata import GraphInfo, InputShape, read_info
from inpaintrt.backends import registry
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.files import compute_sha256
from inpaintrt_export import exporter
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.graphs.networks import load_exportables
from inpaintrt_export.onnx_writer import serialize_onnx
from inpaintrt_export.passes.graph.editing import Editor
from inpaintrt_export.verification.cases import generate_sized_cases, load_photos
from inpaintrt_export.verification.divergence import describe_divergence
from inpaintrt_export.verification.runner import GraphRunner, parse_model
from inpaintrt_train import checkpoint as checkpoints
from inpaintrt_train.checkpoint import find_checkpoint
from tests.export.synthetic_weights import write_synthetic_checkpoint
from tests.export.textbook import to_textbook_model
from tests.helpers import (
    assert_cli_error,
    assert_cli_success,
    assert_filled,
    compute_psnr,
    make_box_mask,
    read_shipped_graph,
    run_cli,
    write_shipped_graph,
)

WEIGHT = "network.texture.after.1.first.weight"


@pytest.mark.parametrize("model", SHIPPED_GRAPHS)
@pytest.mark.parametrize(("precision", "backend"), [("fp32", "cpu"), ("fp32", "opencv"), ("fp16", "cpu")])
def test_shipped_models_match_their_checkpoints(model, precision, backend, monkeypatch):
    monkeypatch.setattr(registry, "list_graphs", lambda name, _: list_graphs(name, precision))
    checks = json.loads(assert_cli_success("verify", model, model, "--backend", backend, "--json").out)["checks"]
    cases = {check["case"] for check in checks}
    assert {"all white", "checkerboard", "one known pixel", "non-square", "batch"} <= cases
    assert ("true fp16" in {check["runner"] for check in checks}) == (precision == "fp16")
    for graph in list_graphs(model, precision):
        info = read_info(graph)
        checkpoint = info.task if info.task in ("landmarks", "detector") else model
        assert info.checkpoint_sha256 == compute_sha256(find_checkpoint(checkpoint))
        # TensorRT lists no operator on uint8 but Cast.
        nodes, uint8_inputs = onnx.load_from_string(graph).graph.node, {"image", "mask", "reference"}
        assert {node.op_type for node in nodes if uint8_inputs.intersection(node.input)} == {"Cast"}


@pytest.mark.parametrize("size", [32, 64, 256])
def test_every_case_has_hole_pixels_and_known_pixels(size):
    shape = InputShape(1, size, size)
    for name, case in generate_sized_cases(load_photos(None, False), size, shape, shape, True):
        assert case["mask"].any() and not case["mask"].all(), name


def test_each_weight_ships_once_as_onnx_and_once_as_a_checkpoint():
    directories = SHIPPED_DIRECTORY, checkpoints.SHIPPED_DIRECTORY
    graph_sizes, checkpoint_sizes = ([file.stat().st_size for file in x.rglob("*")] for x in directories)
    assert max(graph_sizes + checkpoint_sizes) < 25e6 and sum(graph_sizes) < 1.2 * sum(checkpoint_sizes) < 52e6


@pytest.mark.parametrize("model", ["scene", "face", "text"])
def test_shipped_models_build_without_warnings(model, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    name, target = ("face", "sm86") if model == "face" else ("x.engine", "sm75")  # sm75 has no FP32 GEMM
    built = assert_cli_success("build", model, "-o", tmp_path / name, "--target", target)
    assert f"{'generator' if model == 'face' else model}: fp16 engine" in built.out and not built.err
    assert_cli_error("over this model's limit", "build", model, "-o", tmp_path / "x.engine", "--max", "1x4096x4096")


def fill_with_file_and_library(path):
    """Return what ONNX Runtime and `Inpainter` make of the hole in an image that is one tile."""
    image = crop_center_square(read_rgb(samples.SCENES["cat"][0]), 128)
    mask = make_box_mask(image, 0.2, 0.2, 0.8, 0.8)
    (result,) = onnxruntime.InferenceSession(path).run(None, {"image": image[None], "mask": mask[None, ..., None]})
    with Inpainter(path, "cpu") as inpaint:
        return [x[mask > 0] for x in (result[0], inpaint(image, mask), inpaint(image, mask, texture=False))]


def test_the_library_gives_the_files_own_result_with_and_without_texture(tmp_path, scene):
    own, library, smooth = fill_with_file_and_library(write_shipped_graph(tmp_path / "edge.onnx"))
    assert np.array_equal(own, library) and not np.array_equal(own, smooth)

    assert_cli_success("export", "scene", "-o", path := tmp_path / "smooth.onnx", "--no-texture")
    assert np.array_equal(*fill_with_file_and_library(path)[:2])
    image = cv2.resize(read_rgb(samples.SCENES["cat"][0]), (900, 600))
    with Inpainter(path, "cpu") as inpaint:
        assert np.array_equal(inpaint(image, mask := make_box_mask(image)), scene(image, mask, texture=False))


def test_the_library_gives_the_own_result_of_a_rewritten_and_edited_file(tmp_path):
    onnxscript.optimizer.optimize(model := parse_model(read_shipped_graph("scene")), num_iterations=1)
    cast = model.graph.outputs[0].producer()
    cast.replace_input_with(0, Editor(cast).add_node("Min", cast.inputs[0], np.array(120, np.float32)))
    for index, value in enumerate(x for node in model.graph for x in node.outputs if not x.is_graph_output()):
        value.name = f"renamed{index}"
    ir.save(model, path := tmp_path / "rewritten.onnx")
    own, library, _ = fill_with_file_and_library(path)
    assert np.array_equal(own, library) and library.max() == 120
    image = cv2.resize(read_rgb(samples.SCENES["cat"][0]), (900, 600))
    with Inpainter(path, "cpu") as inpaint:
        assert_filled(inpaint(image, mask := make_box_mask(image)), image, mask)


def scale_initializer(path, name):
    model = parse_model(read_shipped_graph("scene-edge"))
    weight = model.graph.initializers[name]
    weight.const_value = ir.tensor(weight.const_value.numpy() * 1.5)
    ir.save(model, path)
    return path


def test_a_tampered_stage_fails_and_is_named(tmp_path):
    scale_initializer(tmp_path / "bad.onnx", "texture/matcher.lattice")
    result = run_cli("verify", "scene-edge", tmp_path / "bad.onnx", "--backend", "cpu")
    assert result.code == 1
    assert "texture stage differs" in result.err and "layer" not in result.err


def test_export_names_a_wrong_layer_and_writes_nothing(tmp_path, monkeypatch):
    graph = scale_initializer(tmp_path / "bad.onnx", WEIGHT).read_bytes()
    (tmp_path / "bad.onnx").unlink()
    monkeypatch.setattr(exporter, "_trace_graph", lambda *arguments: graph)
    result = run_cli("export", "scene-edge", "-o", tmp_path / "scene.onnx")
    assert result.code == 1 and not list(tmp_path.iterdir())
    assert "first layer that diverges is network.texture.after.1.first," in result.err


@pytest.fixture(scope="module")
def small_paper_checkpoint(tmp_path_factory):
    narrow = {
        "texture_widths": (8, 8),
        "structure_widths": (8, 8),
        "kernels": (7, 5),
        "features": 8,
        "attention": False,
        "working_size": 64,
    }
    path = tmp_path_factory.mktemp("paper") / "small.safetensors"
    return write_synthetic_checkpoint("scene", "paper", path, **narrow)


@pytest.mark.slow
def test_a_fresh_export_is_one_file_of_standard_operators_whose_layers_are_named(
    tmp_path, small_paper_checkpoint, monkeypatch
):
    networks, compose = [], exporter.compose_crop_graph
    monkeypatch.setattr(exporter, "compose_crop_graph", lambda x, stages: networks.append(x) or compose(x, stages))
    assert_cli_success("export", small_paper_checkpoint, "-o", tmp_path / "scene.onnx", "--precision", "fp16")
    assert [path.name for path in tmp_path.iterdir()] == ["scene.onnx"]
    model = onnx.load(tmp_path / "scene.onnx")
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {""}
    sizes = model.graph.output[0].type.tensor_type.shape.dim
    assert [size.dim_param or size.dim_value for size in sizes] == ["N", "H", "W", 3]
    assert b"site-packages" not in (tmp_path / "scene.onnx").read_bytes()

    source, (graph,) = load_exportables(small_paper_checkpoint)["scene"], networks
    assert not {"BatchNormalization", "ConvTranspose"} & {x.op_type for x in onnx.load_from_string(graph).graph.node}
    image = crop_center_square(read_rgb(samples.SCENES["cat"][0]), 64)
    inputs = {"image": image[None], "mask": make_box_mask(image)[None, ..., None]}
    assert "every layer agrees" in describe_divergence(source, graph, inputs, inputs)
    for layer, expected in [
        ("head.up.2", "head.up.2"),
        ("texture.decoder.1.join.conv", "texture.decoder.1.norm"),
        ("texture.encoder.0.conv", "texture.encoder.0.norm"),
    ]:
        source.module.network.get_submodule(layer).weight.mul_(1.5)
        assert f"diverges is network.{expected}," in describe_divergence(source, graph, inputs, inputs)


@pytest.mark.slow
def test_the_textbook_partial_convolution_fails_in_fp16(tmp_path, small_paper_checkpoint):
    checkpoint = small_paper_checkpoint
    source = to_textbook_model(load_exportables(checkpoint)["scene"])
    for name in ("texture", "structure", "fusion", "head"):
        getattr(source.module.network, name).half()
    half = ExportableModel(source.module, GraphInfo(**vars(source.info) | {"precision": "fp16"}))
    (tmp_path / "textbook.onnx").write_bytes(serialize_onnx(half))

    result = run_cli("verify", checkpoint, tmp_path / "textbook.onnx", "--backend", "cpu", "--json")
    assert result.code == 1
    assert "network.texture.down" in result.err and "non-finite" in result.err


def test_the_probe_rounds_as_the_onnx_reference_does(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        norm (uint8[N,H,W,3] image) => (float[N,H,W,3] output) {
            half = Cast<to=10>(image)  twice = Add(half, half)  square = Mul(twice, twice)
            root = Sqrt(square)  ratio = Div(twice, root)  output = Cast<to=1>(ratio)
        }""")
    onnx.helper.set_model_props(
        model, GraphInfo("scene", {"image": ("uint8", ["N", "H", "W", 3])}, 8, 8, "fp16", "").to_metadata()
    )
    onnx.save(model, tmp_path / "norm.onnx")
    inputs = {"image": np.array([[[[3, 77, 150]]]], np.uint8)}
    with np.errstate(over="ignore"):
        expected = ReferenceEvaluator(model).run(None, inputs)[0]
    assert (
        expected[0, 0, 0, 2]
        == 0
        != onnxruntime.InferenceSession(tmp_path / "norm.onnx").run(None, inputs)[0][0, 0, 0, 2]
    )
    assert np.array_equal(GraphRunner(ir.from_proto(model))(inputs)["output"], expected)


def test_the_torch_backend_fills_as_onnx_runtime_does(scene, photo):
    actual, expected = (x(photo, make_box_mask(photo), texture=False) for x in (Inpainter("scene", "torch"), scene))
    assert compute_psnr(actual, expected) > 50


def test_invalid_arguments_are_rejected(tmp_path):
    (tmp_path / "text.safetensors").write_text("not a checkpoint")
    assert_cli_error("not a safetensors", "export", tmp_path / "text.safetensors", "-o", tmp_path / "x.onnx")
    assert_cli_error("another kind", "verify", "scene", "face")
    assert_cli_error("ends in .onnx", "export", "scene", "-o", tmp_path / "scene.pt")
