"""`package` and `verify` for each kind of graph in each pixel format."""

import json
import re

import cv2
import numpy as np
import pytest

from inpaintrt.packaging.nv12 import encode_nv12, unpack_nv12
from tests.helpers import assert_cli_success, run_cli
from tests.packaging.graphs import KINDS, make_toy_graph


def package_toy_graph(directory, kind, pixel_format, package_format="gstreamer"):
    (model := directory / "toy.onnx").write_bytes(make_toy_graph(kind, pixel_format))
    return assert_cli_success("package", model, "-o", directory / "package", "--format", package_format)


@pytest.mark.parametrize("package_format", ["triton", "cpp", "gstreamer"])
@pytest.mark.parametrize(("kind", "pixel_format"), KINDS)
def test_a_package_verifies_and_its_readme_fits_the_graph(tmp_path, kind, pixel_format, package_format):
    description = package_toy_graph(tmp_path, kind, pixel_format, package_format).out
    assert "for 42x24 images" in description
    assert ("NV12" in description, "stream graph" in description) == (pixel_format == "nv12", kind == "stream")
    checks = json.loads(assert_cli_success("verify", tmp_path / "package", "--backend", "cpu", "--json").out)["checks"]
    assert [check["worst_error"] for check in checks] == [0] * (8 if kind == "stream" else 5)

    names = re.findall(r"reference/rocket/[\w.]+", (tmp_path / "package/README.md").read_text())
    assert all((tmp_path / "package" / name).is_file() for name in names)
    assert ("reference/rocket/mask.png" in names) == (kind != "fixed")


@pytest.mark.parametrize("pixel_format", ["rgb", "nv12"])
def test_a_wrong_next_state_fails_from_the_second_frame(tmp_path, pixel_format):
    package_toy_graph(tmp_path, "stream", pixel_format)
    (tmp_path / "package/model.onnx").write_bytes(make_toy_graph("stream", pixel_format, decay=0.25))
    result = run_cli("verify", tmp_path / "package", "--backend", "cpu", "--json")
    assert result.code == 1
    assert [check["passed"] for check in json.loads(result.out)["checks"][:2]] == [True, False]


def test_nv12_frames_have_the_standard_layout():
    image = np.random.default_rng(0).integers(0, 256, (3, 5, 3), np.uint8).repeat(2, 0).repeat(2, 1)
    frame = encode_nv12(image)
    assert cv2.absdiff(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), image).max() <= 2
    assert unpack_nv12(frame[None])[0, 5, 7].tolist() == [frame[5, 7], frame[8, 6], frame[8, 7]]
