"""Every command that reads a model or an image names a wrong file and its real type."""

import gzip
import pickle
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from inpaintrt import samples
from inpaintrt.artifacts.bundles import SHIPPED_DIRECTORY
from inpaintrt.io.file_types import FileType, describe_wrong_type
from inpaintrt_train.checkpoint import find_checkpoint
from tests.helpers import assert_cli_error, write_shipped_graph

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 208044816\n"


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("models/lama.onnx", b"weights")


def save_image(file_format):
    return lambda path: Image.new("RGB", (16, 16)).save(path, file_format)


WRITERS = [
    ("a PyTorch checkpoint", lambda path: torch.save({"weight": torch.ones(3)}, path)),
    ("a PyTorch checkpoint", lambda path: torch.save(torch.ones(3), path, _use_new_zipfile_serialization=False)),
    ("a Python pickle", lambda path: path.write_bytes(pickle.dumps(np.ones(3)))),
    ("a ZIP archive", write_zip),
    ("a gzip archive", lambda path: path.write_bytes(gzip.compress(b"weights"))),
    ("a safetensors checkpoint", lambda path: shutil.copy(find_checkpoint("detector"), path)),
    ("a TensorRT engine", lambda path: path.write_bytes(b"vtrt\0\0\0\0\2\0\0\0")),  # as TensorRT-RTX 1.7 begins one
    ("a Git LFS pointer", lambda path: path.write_text(LFS_POINTER)),
    ("an HTML page", lambda path: path.write_text("\n<!DOCTYPE html>\n<title>404</title>")),
    ("a JSON file", lambda path: path.write_text('{"error": "Entry not found"}')),
    ("a text file", lambda path: path.write_text("Entry not found")),
    *((f"a {name} image", save_image(name)) for name in ("JPEG", "PNG", "WebP", "BMP", "TIFF", "GIF")),
    ("an AVIF or HEIC image", save_image("AVIF")),
    ("a directory", Path.mkdir),
    ("empty", Path.touch),
]


@pytest.fixture(autouse=True)
def enter_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source, name in zip(samples.SCENES["cat"], ("photo.jpg", "mask.png"), strict=True):
        shutil.copy(source, name)


@pytest.mark.parametrize(("description", "write_file"), WRITERS, ids=[name for name, _ in WRITERS])
def test_the_type_is_read_from_the_content(description, write_file):
    write_file(Path("mine.onnx"))
    assert_cli_error(f"mine.onnx is not an ONNX file: it is {description}", "adopt", "mine.onnx", "-o", "out.onnx")


@pytest.mark.parametrize(
    "command",
    [
        "adopt mine.pth -o out.onnx",
        "optimize mine.pth -o out.onnx",
        "build mine.pth -o out.engine",
        "export mine.pth -o out.onnx",
        "verify mine.pth scene-edge",
        "verify scene-edge mine.pth",
        "train scene --init mine.pth --data . --out run",
        "eval mine.pth --data .",
        "bench mine.pth",
        "package mine.pth -o out --format cpp",
        "bench scene-edge --mask mine.pth",
        "bench scene-edge --image mine.pth",
        "bench scene-edge --baseline mine.pth",
        "fill photo.jpg mask.png -o out.png --model mine.pth",
        "fill photo.jpg mask.png -o out.png --model mine.pth --backend torch",
        "fill mine.pth mask.png -o out.png",
        "fill photo.jpg mine.pth -o out.png",
        "fill photo.jpg mask.png -o out.png --reference mine.pth",
        "video mine.pth mask.png -o out.mp4",
        "video photo.jpg mine.pth -o out.mp4",
        "video photo.jpg mask.png -o out.mp4 --model mine.pth",
    ],
)
def test_each_command_names_a_pytorch_checkpoint(command):
    torch.save({"weight": torch.ones(3)}, "mine.pth")
    assert_cli_error(r"mine\.pth.*: it is a PyTorch checkpoint", *command.split())
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize("name", ["model.onnx", "model.engine", "model.safetensors"])
def test_the_content_is_checked_before_the_suffix_selects_a_backend(name):
    Path(name).write_text(LFS_POINTER)
    arguments = "fill", "photo.jpg", "mask.png", "-o", "out.png", "--backend", "cpu"
    assert_cli_error(f"{name} is not .*: it is a Git LFS pointer", *arguments, "--model", name)


def test_a_model_of_another_format_is_named():
    graph = write_shipped_graph(Path("scene.onnx"))
    assert_cli_error("not a safetensors checkpoint: it is an ONNX file", "export", graph, "-o", "out.onnx")
    Path("run").mkdir()
    assert_cli_error("the directory run is not a training run", "export", "run", "-o", "out.onnx")
    shutil.copy(find_checkpoint("detector"), checkpoint := Path("run/generator.safetensors"))
    assert_cli_error(f"a training run, whose checkpoint is {re.escape(str(checkpoint))}", "build", "run", "-o", "out")


def test_no_shipped_graph_is_taken_for_another_type():
    graphs = [*SHIPPED_DIRECTORY.rglob("*.onnx"), *SHIPPED_DIRECTORY.glob("*.fp??")]
    assert {describe_wrong_type(path, FileType.IMAGE) for path in graphs} == {"an ONNX file"}
