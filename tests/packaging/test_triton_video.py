"""Triton repositories and the client, for each kind of graph in each pixel format."""

import runpy
from functools import partial
from importlib.resources import files

import numpy as np
import pytest
from google.protobuf import text_format
from PIL import Image
from tritonclient.grpc import InferenceServerClient, model_config_pb2

from inpaintrt.io.decode import read_rgb
from inpaintrt.packaging.models import PackagedModel
from inpaintrt.packaging.triton import make_repository
from tests.packaging.graphs import KINDS, MASK, fill_in_python, make_toy_graph, write_toy_files
from tests.packaging.programs import assert_program_success, assert_rejects_bad_files, assert_rejects_bad_videos
from tests.packaging.triton_server import run_client, start_triton

CLIENT_DIRECTORY = files("inpaintrt.packaging") / "templates/triton"


@pytest.fixture(scope="module")
def url(native_prefix, tmp_path_factory):
    """A server with a model for each of KINDS. state_backend.c substitutes for the stream graphs."""
    directory = tmp_path_factory.mktemp("triton")
    for kind, pixel_format in KINDS:
        for name, data in make_repository(PackagedModel(make_toy_graph(kind, pixel_format)))[1].items():
            path = directory / name.replace("inpaint", f"{kind}-{pixel_format}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data.replace(b'"onnxruntime"', b'"state"') if kind == "stream" else data)
    with start_triton(native_prefix, [directory / "models"], directory / "backends") as address:
        yield address


def add_frame_index(frames):
    """What state_backend.c makes of one video."""
    return np.stack([frame + np.uint8(index) for index, frame in enumerate(frames)])


@pytest.mark.parametrize(("kind", "pixel_format"), KINDS)
def test_the_client_fills_raw_frames(url, tmp_path, kind, pixel_format):
    model, mask, video, frames = write_toy_files(tmp_path, kind, pixel_format)
    run = partial(run_client, CLIENT_DIRECTORY, url, "--model", f"{kind}-{pixel_format}")
    assert_program_success(run(video, mask, output := video.with_stem("filled")))
    expected = add_frame_index(frames) if kind == "stream" else fill_in_python(model, frames)
    assert output.read_bytes() == expected.tobytes()
    assert_rejects_bad_videos(run, video, mask)


def test_a_fixed_mask_graph_fills_an_image_file(url, tmp_path):
    model, _, _, frames = write_toy_files(tmp_path, "fixed", "rgb")
    Image.fromarray(frames[0]).save(image := tmp_path / "image.png")
    assert_program_success(run_client(CLIENT_DIRECTORY, url, image, "--model", "fixed-rgb", tmp_path / "filled.png"))
    assert np.array_equal(read_rgb(tmp_path / "filled.png"), fill_in_python(model, frames)[0])


def test_bad_files_are_errors(url, tmp_path):
    assert_rejects_bad_files(partial(run_client, CLIENT_DIRECTORY, url, "--model", "frame-rgb"), tmp_path)


def test_interleaved_videos_each_keep_their_own_state(url, tmp_path):
    frames = write_toy_files(tmp_path, "stream", "nv12")[3]
    with InferenceServerClient(url) as client:
        model = runpy.run_path(CLIENT_DIRECTORY / "client.py")["RemoteModel"](client, "stream-nv12", timeout=10)
        for _ in range(3):  # more videos in all than may be in progress, so each must have ended
            videos = [model.fill_frames(frames, MASK[..., None]) for _ in range(4)]
            outputs = np.array(list(zip(*videos, strict=True)))
            assert (outputs == add_frame_index(frames)[:, None]).all()


@pytest.mark.parametrize(("precision", "state_type"), [("fp32", "TYPE_FP32"), ("fp16", "TYPE_FP16")])
def test_tf32_is_off_only_for_fp32_and_the_cudnn_search_is_heuristic(precision, state_type):
    text = make_repository(PackagedModel(make_toy_graph("stream", "rgb", precision)))[1]["models/inpaint/config.pbtxt"]
    config = text_format.Parse(text, model_config_pb2.ModelConfig())
    accelerators = config.optimization.execution_accelerators.gpu_execution_accelerator
    assert [dict(x.parameters) for x in accelerators] == [{"use_tf32": "0"}] * (precision == "fp32")
    assert config.parameters["cudnn_conv_algo_search"].string_value == "1"
    assert config.sequence_batching.state[0].data_type == model_config_pb2.DataType.Value(state_type)
