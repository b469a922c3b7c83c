"""The C++ sample and the Triton client read images and masks as the library does."""

import runpy
import subprocess
from importlib.resources import files

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from inpaintrt.io.decode import read_rgb
from inpaintrt.io.masks import decode_hole

TEMPLATES = files("inpaintrt.packaging") / "templates"
CPP_MAIN = """#include "image_io.h"
int main(int, char** argv) { write_png(argv[3], (argv[1] == std::string("mask") ? read_mask : read_rgb)(argv[2])); }"""


@pytest.fixture(scope="module", params=["cpp", "triton"])
def read_file(request, native_prefix, tmp_path_factory):
    """A function from "image" or "mask", and a path, to the pixels that the program reads."""
    if request.param == "triton":
        client = runpy.run_path(TEMPLATES / "triton/client.py")
        return lambda role, path: client["read_mask"](path) if role == "mask" else client["read_image"](path, "RGB")
    directory = tmp_path_factory.mktemp("image_io")
    (directory / "main.cpp").write_text(CPP_MAIN)
    includes = [f"-I{path}" for path in (TEMPLATES / "cpp", native_prefix / "include/stb", "/usr/include/stb")]
    subprocess.run(
        ["c++", "-std=c++17", *includes, "main.cpp", TEMPLATES / "cpp/image_io.cpp"], cwd=directory, check=True
    )

    def run_program(role, path):
        subprocess.run([directory / "a.out", role, path, directory / "out.png"], check=True)
        return read_rgb(directory / "out.png")

    return run_program


@pytest.mark.parametrize(("name", "byte_order"), [("a.jpg", "<"), ("a.jpg", ">"), ("a.png", ">")])
def test_exif_orientation_is_applied(read_file, photo, tmp_path, name, byte_order):
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = byte_order
        exif.update({ExifTags.Base.Make: "Camera", ExifTags.Base.Orientation: orientation})
        Image.fromarray(photo).save(path := tmp_path / name, exif=exif, subsampling=0)
        assert cv2.absdiff(read_file("image", path), read_rgb(path)).max() <= 3  # JPEG decoders round differently


@pytest.mark.parametrize("name", ["anti-aliased.png", "labels.png", "blue.png", "background 1.png", "background 1.jpg"])
def test_mask_gives_the_hole_of_the_library(read_file, tmp_path, name):
    disc = cv2.circle(np.zeros((60, 80), np.uint8), (30, 25), 15, 1, -1)
    pixels = {
        "anti-aliased": cv2.GaussianBlur(disc * 255, (0, 0), 1),
        "labels": np.maximum(disc * 255, np.roll(disc, 25, 1)),
        "blue": disc[..., None] * np.uint8([0, 0, 90]),
        "background 1": disc * 254 + 1,
    }
    Image.fromarray(pixels[(path := tmp_path / name).stem]).save(path)
    assert np.array_equal(read_file("mask", path)[..., 0] != 0, decode_hole(read_rgb(path)))
