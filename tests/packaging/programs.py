"""What the C++ sample and the Triton client must both do. `run(image, mask, output)` runs one on files."""

import numpy as np
from PIL import Image

from inpaintrt import samples
from inpaintrt.arrays import resize
from inpaintrt.io.decode import read_rgb
from tests.helpers import assert_filled, make_box_mask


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
    """`run` takes 480x270 frames."""
    image = resize(read_rgb(samples.SCENES["cat"][0]), 480, 270)
    mask = make_box_mask(image)
    files = {"image": image, "mask": mask, "small": mask[:100, :200], "black": mask * 0, "white": mask | 255}
    for name, pixels in (files | {"transparent": np.dstack([image, mask])}).items():
        Image.fromarray(pixels).save(directory / f"{name}.png")
    (directory / "text.png").write_text("not an image")
    before = {path: path.read_bytes() for path in directory.glob("*.png")}

    for names, cause in {
        "missing.png mask.png out.png": f"cannot read {directory / 'missing.png'}",
        "image.png text.png out.png": f"cannot read {directory / 'text.png'}",
        "image.png small.png out.png": "is 200x100, but",
        "small.png small.png out.png": "takes 480x270",
        "image.png black.png out.png": "black.png has no hole",
        "image.png white.png out.png": "white.png is all hole",
        "image.png transparent.png out.png": "transparent.png has transparency",
        "image.png mask.png out.jpg": "out.jpg must end in .png",
        "image.png mask.png image.png": "image.png is an input",
        "image.png mask.png missing/out.png": "No such file or directory",
    }.items():
        assert_program_error(cause, run(*(directory / name for name in names.split())))
    assert {path: path.read_bytes() for path in directory.glob("*.png")} == before
