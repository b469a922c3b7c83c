"""The published designs, at full size: export, verify and build with NVIDIA's own compiler."""

import json

import pytest

from tests.export.synthetic_weights import write_synthetic_checkpoint
from tests.helpers import assert_cli_success


def export_and_build(checkpoint, kind, precision):
    """Return the path of the scene graph's plan, or of the face generator's."""
    model, engine = (
        checkpoint.with_name(precision + (suffix if kind == "scene" else suffix[1:])) for suffix in (".onnx", ".engine")
    )
    assert "matches PyTorch" in assert_cli_success("export", checkpoint, "-o", model, "--precision", precision).out
    pytest.importorskip("tensorrt_rtx")
    built = assert_cli_success("build", model, "-o", engine, "--target", "sm86")
    assert f"{precision} engine" in built.out and "warns" not in built.err
    return engine if kind == "scene" else engine / "generator.engine"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["scene", "face"])
def test_fp16_exports_verifies_and_builds(tmp_path, kind):
    plan = export_and_build(write_synthetic_checkpoint(kind, "paper", tmp_path / "paper.safetensors"), kind, "fp16")
    assert json.loads(plan.with_suffix(".engine.json").read_text())["targets"] == ["sm86"]


@pytest.mark.extended
@pytest.mark.parametrize("kind", ["scene", "face"])
def test_the_fp16_plan_is_smaller_than_the_fp32_plan(tmp_path, kind):
    checkpoint = write_synthetic_checkpoint(kind, "paper", tmp_path / "paper.safetensors")
    fp32_plan, fp16_plan = (export_and_build(checkpoint, kind, precision) for precision in ("fp32", "fp16"))
    assert fp16_plan.stat().st_size < 0.6 * fp32_plan.stat().st_size
