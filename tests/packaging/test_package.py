"""Which graph `package` writes, and what it refuses to overwrite."""

import sys
from pathlib import Path

import pytest

from inpaintrt import InputError
from inpaintrt.artifacts.metadata import InputShape
from inpaintrt.packaging.directory import write_directory
from inpaintrt.packaging.models import resolve_model
from tests.helpers import assert_cli_error, assert_cli_success
from tests.runtime.graphs import make_crop_graph

STORED = Path(__file__).parents[1] / "runtime/stored/0.3.0"


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def resolve(model, frame_shape=None, precision=None, needs_frame=True):
    return resolve_model(model, frame_shape, precision, None, needs_frame)


def test_a_frame_graph_is_composed_from_any_scene_model(cpp_package):
    assert resolve("scene-edge").describe() == "FP32 frame graph for 1920x1080 images"
    assert resolve("scene-edge", precision="fp16").describe() == "FP16 frame graph for 1920x1080 images"
    frame_graph = cpp_package / "model.onnx"
    assert resolve(frame_graph).graph == frame_graph.read_bytes()
    with pytest.raises(InputError, match="cannot change the frame graph"):
        resolve(frame_graph, InputShape(1, 48, 64))

    assert resolve(STORED / "adopted.onnx", needs_frame=False).graph == (STORED / "adopted.onnx").read_bytes()
    assert resolve(STORED / "adopted.onnx").info.tile_count == 1
    assert resolve("scene-edge").info.has_detail and "COCO" in (cpp_package / "NOTICE.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["face"], "face is not a scene model"),
        (["run/model.safetensors"], "is a checkpoint.*inpaintrt export"),
        (["missing.onnx"], "no model at missing.onnx"),
        ([__file__], "test_package.py"),
        (["scene-edge", "--frame", "1080p"], "not WIDTHxHEIGHT"),
        (["scene-edge", "--source", "other.onnx"], "--source is for an engine"),
        ([STORED / "adopted.onnx", "--precision", "fp16"], "is fp32, not fp16: --precision"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, arguments, cause):
    assert_cli_error(cause, "package", *arguments, "-o", tmp_path / "new/package", "--format", "cpp")
    assert not any(tmp_path.iterdir())


def test_without_onnx_the_error_names_an_extra_that_has_no_torch(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "inpaintrt.artifacts.composition", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert_cli_error(r"needs onnx.*\[package\]", "package", "scene-edge", "-o", tmp_path / "package", "--format", "cpp")


def test_an_unedited_package_is_replaced_whole(package_copy, tmp_path):
    (tmp_path / "crop.onnx").write_bytes(make_crop_graph())
    package_copy.chmod(0o700)
    assert_cli_success("package", tmp_path / "crop.onnx", "-o", package_copy, "--format", "triton")
    assert (package_copy / "client.py").exists() and not (package_copy / "main.cpp").exists()
    assert package_copy.stat().st_mode & 0o777 == 0o700
    assert {path.name for path in tmp_path.iterdir()} == {"package", "crop.onnx"}


@pytest.mark.parametrize("name", ["main.cpp", "notes.txt", "reference/rocket/.mine.png", "inpaintrt-package.json"])
def test_added_and_edited_files_are_never_replaced(package_copy, name):
    (package_copy / name).write_text("the user's own")
    before = read_tree(package_copy)
    assert_cli_error(Path(name).name, "package", "scene-edge", "-o", package_copy, "--format", "cpp")
    assert read_tree(package_copy) == before


def test_other_outputs_are_refused(tmp_path, monkeypatch):
    (tmp_path / "README.md").write_text("the user's own")
    (tmp_path / "empty").mkdir()
    command = "package", "scene-edge", "--format", "cpp", "-o"
    assert_cli_error("is not a package", *command, tmp_path)
    assert_cli_error("is a file", *command, tmp_path / "README.md")
    monkeypatch.chdir(tmp_path / "empty")
    assert_cli_error("holds the working directory", *command, ".")


@pytest.mark.parametrize("method", ["write_bytes", "rename"])
def test_an_interrupted_write_leaves_the_earlier_package(package_copy, tmp_path, monkeypatch, method):
    before, original = read_tree(tmp_path), getattr(Path, method)

    def interrupt(path, argument):
        if "new" in path.parts[-2:]:
            raise KeyboardInterrupt
        return original(path, argument)

    monkeypatch.setattr(Path, method, interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_directory(package_copy, {"README.md": b"new"})
    assert read_tree(tmp_path) == before
