"""`verify PACKAGE`."""

import json
import subprocess
import sys

import onnx
import pytest
from onnx import numpy_helper

from inpaintrt.artifacts.composition import compose_frame_graph
from inpaintrt.artifacts.metadata import InputShape, read_info
from inpaintrt.backends import registry
from inpaintrt.backends.session import InferenceSession
from inpaintrt.packaging.manifest import MANIFEST_NAME
from inpaintrt.pipelines.scene.sessions import select_smooth_graph
from inpaintrt_export.verification.runner import GraphRunner, parse_model
from tests.helpers import assert_cli_error, assert_cli_success, read_shipped_graph, run_cli

WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "onnx_ir", "onnxscript", "safetensors"]))
from inpaintrt.cli import main
main()
"""


class RoundingSession(InferenceSession):
    def __init__(self, graph, options):
        super().__init__(read_info(graph))
        self.runner = GraphRunner(parse_model(graph))

    def _run(self, inputs):
        return self.runner(inputs)

    def _release(self):
        del self.runner


def verify_with_model(package, graph):
    """Return the graphs of the failed checks."""
    (package / "model.onnx").write_bytes(graph)
    result = run_cli("verify", package, "--backend", "cpu", "--json")
    assert result.code == 1 and "model.onnx is not the file that was packaged" in result.err
    return {check["graph"] for check in json.loads(result.out)["checks"] if not check["passed"]}


def test_a_package_is_verified_without_torch(cpp_package):
    command = [sys.executable, "-c", WITHOUT_TORCH, "verify", cpp_package, "--backend", "cpu", "--json"]
    checks = json.loads(subprocess.check_output(command))["checks"]
    assert [check["graph"] for check in checks] == 5 * ["finished scene"] + 5 * ["scene"]
    assert all(check["passed"] for check in checks)


def test_fp16_passes_when_every_operator_is_really_rounded(tmp_path, monkeypatch):
    spec = registry.BackendSpec("rounded", RoundingSession)
    monkeypatch.setitem(registry._backends, spec.name, spec)
    assert_cli_success("package", "scene-edge", "-o", tmp_path, "--format", "triton", "--precision", "fp16")
    checks = json.loads(assert_cli_success("verify", tmp_path, "--backend", spec.name, "--json").out)["checks"]
    assert max(check["worst_error"] for check in checks) > 1  # so a bound of one level would have failed


def test_weights_that_are_one_percent_off_fail(package_copy):
    model = onnx.load(package_copy / "model.onnx")
    weights = {node.input[1] for node in model.graph.node if node.op_type == "Conv" and "network/" in node.name}
    weights |= {node.input[0] for node in model.graph.node if node.output[0] in weights}  # stored as FP16
    for tensor in model.graph.initializer:
        if tensor.name in weights and min(tensor.dims[:2]) > 1:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * 1.01, tensor.name))
    assert "scene" in verify_with_model(package_copy, model.SerializeToString())


def test_the_right_network_without_its_texture_stage_fails(package_copy):
    crop = read_shipped_graph("scene-edge")
    graph = compose_frame_graph(select_smooth_graph(crop, read_info(crop)), InputShape(1, 270, 480), texture=False)
    assert verify_with_model(package_copy, graph) == {"finished scene"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "package manifest format version 2.*upgrade inpaintrt"),
        ({"cases": []}, "is damaged"),
        ({"sha256": None}, "is damaged"),
        ({"model": "../model.onnx"}, "outside the package"),
        ({"model": "other.onnx", "a_later_field": 1}, "other.onnx is missing"),
    ],
)
def test_a_bad_manifest_is_an_error(package_copy, change, cause):
    path = package_copy / MANIFEST_NAME
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert_cli_error(cause, "verify", package_copy)


def test_bad_arguments_and_edited_references_are_errors(package_copy, tmp_path):
    assert_cli_error("scene-edge is not a package.*a checkpoint and a model", "verify", "scene-edge")
    assert_cli_error(f"has no {MANIFEST_NAME}", "verify", tmp_path)
    assert_cli_error("--data.* need a checkpoint", "verify", package_copy, "--data", tmp_path)
    (package_copy / "reference/rocket/image.png").replace(package_copy / "reference/rocket/output.png")
    assert_cli_error("image.png is missing or was edited", "verify", package_copy, "--backend", "cpu")
