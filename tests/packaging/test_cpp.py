"""The C++ sample, compiled against ONNX Runtime's C++ package."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from inpaintrt.backends.registry import open_session
from inpaintrt.io.decode import read_rgb
from tests.packaging.graphs import KINDS, fill_in_python, make_toy_graph, write_toy_files
from tests.packaging.programs import (
    assert_matches_python,
    assert_program_error,
    assert_program_success,
    assert_rejects_bad_files,
    assert_rejects_bad_videos,
    build_as_readme_says,
    list_case_files,
)
from tests.runtime.graphs import make_crop_graph


@pytest.fixture(scope="module")
def package(native_prefix, cpp_package, tmp_path_factory):
    directory = shutil.copytree(cpp_package, tmp_path_factory.mktemp("sample") / cpp_package.name)
    build_as_readme_says(directory, native_prefix)
    return directory


@pytest.fixture
def run_sample(package):
    """Runs the sample on the arguments that are not None."""

    def run(*arguments, text=True, **options):
        command = [package / "build/inpaint", *filter(None, arguments)]
        return subprocess.run(command, capture_output=True, text=text, **options)

    return run


def test_the_sample_builds_as_its_readme_says_and_is_within_one_level_of_python(package, run_sample, tmp_path):
    session = open_session(model := package / "model.onnx", "cpu")
    assert_matches_python(session, *list_case_files(package, "rocket"), package / "filled.png")
    for case in ("coffee", "small-hole"):
        files = *list_case_files(package, case), tmp_path / "filled.png"
        assert_program_success(run_sample(model, *files))
        assert_matches_python(session, *files)


def test_bad_files_and_arguments_are_errors(run_sample, tmp_path):
    model, mask, video, _ = write_toy_files(tmp_path, "frame", "rgb")
    assert_rejects_bad_files(lambda *files: run_sample(model, *files), tmp_path)
    (tmp_path / "crop.onnx").write_bytes(make_crop_graph())
    files = video, mask, tmp_path / "out.rgb"
    assert_program_error("not a frame graph", run_sample(tmp_path / "crop.onnx", *files))
    assert_program_error("missing.onnx", run_sample(tmp_path / "missing.onnx", *files))
    assert_program_error("provider needs a GPU build", run_sample("--provider", "cuda", model, *files))
    with video.open("rb") as standard_input:
        assert_program_error("is an input", run_sample(model, "-", mask, video, stdin=standard_input))
    for options in (["--provider", "gpu"], ["--provider"], ["--help"], [mask]):
        result = run_sample(model, *files, *options)
        assert result.returncode == 2 and result.stderr.startswith("usage: ")


@pytest.mark.parametrize(("kind", "pixel_format"), KINDS)
def test_raw_frames_match_python_in_files_and_pipes(run_sample, tmp_path, kind, pixel_format):
    model, mask, video, frames = write_toy_files(tmp_path, kind, pixel_format)
    expected, output = fill_in_python(model, frames).tobytes(), video.with_stem("filled")
    assert run_sample(model, "-", mask, "-", input=frames.tobytes(), text=False, check=True).stdout == expected
    assert_program_success(run_sample(model, video, mask, output))
    assert output.read_bytes() == expected
    assert_rejects_bad_videos(lambda *files: run_sample(model, *files), video, mask)


def test_a_fixed_mask_graph_fills_an_image_file(run_sample, tmp_path):
    model, _, _, frames = write_toy_files(tmp_path, "fixed", "rgb")
    Image.fromarray(frames[0]).save(tmp_path / "image.png")
    assert_program_success(run_sample(model, tmp_path / "image.png", tmp_path / "filled.png"))
    assert np.array_equal(read_rgb(tmp_path / "filled.png"), fill_in_python(model, frames)[0])


def test_gpu_providers_get_their_options_and_hold_the_state(native_prefix, run_sample, tmp_path):
    stub, source = tmp_path / "stub.so", Path(__file__).with_name("gpu_provider_stub.c")
    include_directory = next(native_prefix.glob("include/**/onnxruntime_c_api.h")).parent
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{include_directory}", source, "-o", stub], check=True)

    def read_options(provider, precision, decay=0.75):
        model, mask, video, frames = write_toy_files(tmp_path, "stream", "nv12", precision)
        model.write_bytes(make_toy_graph("stream", "nv12", precision, decay))
        output, environment = tmp_path / "filled.nv12", os.environ | {"LD_PRELOAD": str(stub)}
        result = run_sample("--provider", provider, model, video, mask, output, env=environment, check=True)
        assert output.read_bytes() == fill_in_python(model, frames).tobytes()
        return dict(line.split("=", 1) for line in result.stderr.splitlines())

    assert read_options("cpu", "fp32") == {"memory": "Cpu"}
    assert read_options("cuda", "fp32") == {"memory": "Cuda", "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
    assert read_options("cuda", "fp16")["use_tf32"] == "1"
    caches = [read_options("tensorrt", "fp16", decay)["trt_engine_cache_path"] for decay in (0.5, 0.5, 0.25)]
    assert caches[0] == caches[1] != caches[2]  # other weights never load a stale engine
