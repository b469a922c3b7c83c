"""The Triton repository against Triton's schema, against its graph, and on a server."""

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from inpaintrt.artifacts.engines import load_engine
from inpaintrt.backends.registry import open_session
from inpaintrt.io.decode import read_rgb
from tests.helpers import assert_cli_error, assert_cli_success, write_shipped_graph
from tests.packaging.programs import (
    assert_matches_python,
    assert_program_error,
    assert_program_success,
    list_case_files,
)
from tests.packaging.triton_server import run_client, start_triton
from tests.runtime.graphs import make_crop_graph, make_frame_graph

GRAPH = "models/inpaint/1/model.onnx"


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("triton")
    for kind, options in {"crop": (), "frame": ("--frame", "256x144")}.items():
        assert_cli_success("package", "scene-edge", "-o", directory / kind, "--format", "triton", *options)
    return directory


def parse_config(package):
    """Unknown fields, wrong types and wrong enum names raise."""
    config = text_format.Parse((package / "models/inpaint/config.pbtxt").read_text(), model_config_pb2.ModelConfig())
    assert (package / "models/inpaint/1" / config.default_model_filename).is_file()
    assert config.HasField("dynamic_batching") == (config.max_batch_size > 0)
    return config


@pytest.mark.parametrize(("kind", "max_batch_size"), [("crop", 4), ("frame", 0)])
def test_the_config_declares_the_graphs_own_tensors(packages, kind, max_batch_size):
    config, graph = parse_config(packages / kind), onnx.load(packages / kind / GRAPH).graph
    assert (config.backend, config.max_batch_size) == ("onnxruntime", max_batch_size)
    for declared, values in ((config.input, graph.input), (config.output, graph.output)):
        for tensor, value in zip(declared, values, strict=True):
            tensor_type = value.type.tensor_type
            assert tensor.name == value.name
            assert tensor.data_type == model_config_pb2.DataType.Value(
                f"TYPE_{onnx.TensorProto.DataType.Name(tensor_type.elem_type)}"
            )
            batch_axis = [-1] if max_batch_size else []
            assert [*batch_axis, *tensor.dims] == [axis.dim_value or -1 for axis in tensor_type.shape.dim]


def test_requests_that_share_a_dynamic_batch_do_not_change_each_others_pixels(packages):
    cases = [packages / "crop/reference" / name for name in ("coffee", "small-hole")]
    image, mask, expected = (
        np.stack([read_rgb(x / f"{name}.png") for x in cases]) for name in ("image", "mask", "output")
    )
    output = open_session(packages / "crop" / GRAPH, "cpu")(image=image, mask=mask[..., :1])["output"]
    assert np.abs(output.astype(int) - expected).max() <= 1


def test_triton_serves_both_repositories_to_the_client(native_prefix, packages, tmp_path):
    crop, frame = packages / "crop", packages / "frame"
    (tmp_path / "renamed").mkdir()
    (tmp_path / "renamed/frames").symlink_to(frame / "models/inpaint")
    with start_triton(native_prefix, [crop / "models", tmp_path / "renamed"], tmp_path / "backends") as url:
        for package, model in {crop: "inpaint", frame: "frames"}.items():
            files = *list_case_files(package, "rocket"), tmp_path / "filled.png"
            assert_program_success(run_client(package, url, *files, "--model", model))
            assert_matches_python(open_session(package / GRAPH, "cpu"), *files)
        assert_program_error("unknown model", run_client(crop, url, *files, "--model", "other"))
    assert_program_error(f"the request to {url} failed", run_client(crop, url, *files))


@pytest.mark.parametrize(
    ("graph", "options", "max_batch_size", "dims", "max_size"),
    [
        (make_crop_graph(), (), 0, [1, -1, -1, 3], "512x512"),  # the second profile's batches are of tiles only
        (make_crop_graph(), ("--max", "8x200x300"), 8, [-1, -1, 3], "300x200"),
        (make_frame_graph(64, 48), (), 0, [1, 48, 64, 3], "64x48"),
    ],
    ids=["default", "batches", "frame"],
)
def test_an_engines_config_follows_its_first_profile(
    install_fake_gpu, tmp_path, graph, options, max_batch_size, dims, max_size
):
    install_fake_gpu()
    source, engine, package = tmp_path / "model.onnx", tmp_path / "model.engine", tmp_path / "package"
    source.write_bytes(graph)
    assert_cli_success("build", source, "-o", engine, *options)
    assert_cli_success("package", engine, "-o", package, "--format", "triton", "--source", source)
    config = parse_config(package)
    assert (config.backend, config.max_batch_size, list(config.output[0].dims)) == ("tensorrt", max_batch_size, dims)
    assert config.parameters["max_size"].string_value == max_size and not config.HasField("optimization")
    assert load_engine(package / "models/inpaint/1/model.engine") == load_engine(engine)
    assert "tensorrt" in assert_cli_success("verify", package).out


def test_a_shipped_models_engine_needs_no_source(install_fake_gpu, tmp_path):
    install_fake_gpu()
    assert_cli_success("build", "scene-edge", "-o", tmp_path / "scene.engine")
    result = assert_cli_success("package", tmp_path / "scene.engine", "-o", tmp_path / "package", "--format", "triton")
    assert "FP16 crop graph for 32x32 to 512x512 images" in result.out


def test_an_engine_that_cannot_be_served_or_verified_is_refused(install_fake_gpu, tmp_path):
    source, engine = tmp_path / "model.onnx", tmp_path / "model.engine"
    source.write_bytes(make_crop_graph())
    command = "package", engine, "-o", tmp_path / "package", "--format", "triton"
    install_fake_gpu()
    assert_cli_success("build", source, "-o", engine)
    assert_cli_error("not built from a shipped model.*--source", *command)
    assert_cli_error("not built from .*fp32.onnx", *command, "--source", write_shipped_graph(tmp_path / "fp32.onnx"))
    assert_cli_error("--frame cannot change the engine", *command, "--frame", "64x64")
    assert_cli_error("name the ONNX file", *command, "--format", "cpp")
    assert_cli_success("build", source, "-o", engine, "--min", "2x32x32")
    assert_cli_error("at least 2 images", *command)
    install_fake_gpu("rtx1.7")
    assert_cli_success("build", source, "-o", engine)
    assert_cli_error("built with TensorRT-RTX", *command)
    assert not (tmp_path / "package").exists()
