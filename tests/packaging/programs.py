"""What the C++ sample and the Triton client must both do. `run(image, mask, output)` runs one on files."""

import os
import re
import subprocess

import numpy as np
from PIL import Image

from inpaintrt import samples
from inpaintrt.arrays import resize
from inpaintrt.io.decode import read_rgb
from tests.helpers import assert_filled, make_box_mask
from tests.packaging.graphs import HEIGHT, WIDTH


def list_case_files(package, case):
    return package / f"reference/{case}/image.png", package / f"reference/{case}/mask.png"


def assert_program_success(result):
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


def assert_matches_python(session, image_path, mask_path, output_path):
    image, mask, output = read_rgb(image_path), read_rgb(mask_path)[..., :1], read_rgb(output_path)
    expected = session(image=image[None], mask=mask[None])["output"][0]
    assert np.abs(output.astype(int) - expected).max() <= 1
    assert_filled(output, image, mask[..., 0])


def assert_program_error(cause, result):
    assert result.returncode == 2 and result.stderr.startswith("error: ") and cause in result.stderr, result.stderr


def assert_rejects_bad_files(run, directory):
    """`run` uses the toy frame graph."""
    image = resize(read_rgb(samples.SCENES["cat"][0]), WIDTH, HEIGHT)
    mask = make_box_mask(image)
    files = {"image": image, "hole": mask, "small": mask[:10, :20], "black": mask * 0, "white": mask | 255}
    for name, pixels in (files | {"transparent": np.dstack([image, mask])}).items():
        Image.fromarray(pixels).save(directory / f"{name}.png")
    (directory / "text.png").write_text("not an image")
    before = {path: path.read_bytes() for path in directory.glob("*.png")}

    for names, cause in {
        "missing.png hole.png out.png": f"cannot read {directory / 'missing.png'}",
        "image.png text.png out.png": f"cannot read {directory / 'text.png'}",
        "image.png small.png out.png": "is 20x10, but",
        "small.png small.png out.png": "takes 42x24",
        "image.png black.png out.png": "black.png has no hole",
        "image.png white.png out.png": "white.png is all hole",
        "image.png transparent.png out.png": "transparent.png has transparency",
        "image.png hole.png out.jpg": "out.jpg must end in .png",
        "image.png hole.png image.png": "image.png is an input",
        "image.png hole.png missing/out.png": "No such file or directory",
    }.items():
        assert_program_error(cause, run(*(directory / name for name in names.split())))
    assert {path: path.read_bytes() for path in directory.glob("*.png")} == before


def assert_rejects_bad_videos(run, video, mask):
    """`run` takes `video` and `mask`, which is None for a fixed-mask graph. An earlier output must survive."""
    (output := video.with_stem("earlier")).write_text("earlier")
    (short := video.with_stem("short")).write_bytes(video.read_bytes()[:100])
    (other := video.with_suffix(".rgb" if video.suffix == ".nv12" else ".nv12")).write_bytes(video.read_bytes())
    assert_program_error("100 bytes", run(short, mask, output))
    assert_program_error("missing", run(video.with_stem("missing"), mask, output))
    assert_program_error("is an input", run(video, mask, video))
    assert_program_error("end in", run(video, mask, output.with_suffix(".mp4")))
    assert_program_error(" takes ", run(other, mask, other.with_stem("earlier")))
    wrong_mask = None if mask else video.with_name("mask.png")
    assert_program_error("needs a mask" if mask else "has a fixed mask", run(video, wrong_mask, output))
    assert output.read_text() == "earlier"


def build_as_readme_says(package, native_prefix):
    """Run the README's first commands, which build the project and run it once."""
    commands = re.search(r"```sh\n(.*?)```", (package / "README.md").read_text(), re.DOTALL)[1]
    commands = commands.replace("cmake -S", "cmake -DCMAKE_BUILD_TYPE=None -S")  # optimising stb doubles the time
    environment = {
        "ONNXRUNTIME_PREFIX": str(native_prefix),
        "CXXFLAGS": "-Wall -Wextra -Werror",
        "GST_REGISTRY": str(package / "registry.bin"),
    }
    subprocess.run(["sh", "-ec", commands], cwd=package, env=os.environ | environment, check=True)
