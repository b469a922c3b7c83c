import json
import sys

import cv2
import pytest
from PIL import Image

from inpaintrt import samples
from inpaintrt.bench.machine import describe_machine
from tests.helpers import assert_cli_error, assert_cli_success, read_shipped_graph, write_shipped_graph
from tests.runtime.graphs import make_frame_graph


@pytest.fixture
def fill(tmp_path):
    return "fill", *samples.SCENES["rocket"], "-o", tmp_path / "out.png"


@pytest.mark.skipif(describe_machine()["gpu"] != "none found", reason="needs a machine without a GPU")
def test_a_named_backend_never_falls_back_and_auto_says_what_it_took(fill):
    assert_cli_error("no NVIDIA GPU", *fill, "--backend", "tensorrt")
    assert_cli_error("no NVIDIA GPU", *fill, "--backend", "cuda")
    assert "backend cpu, fp32" in assert_cli_success(*fill).err
    report = assert_cli_success("doctor").out
    assert "auto uses cpu" in report and "nvidia-smi" in report


def test_a_bare_install_fills_through_opencv(fill, monkeypatch):
    for module in ("onnxruntime", "cuda.bindings.driver"):
        monkeypatch.setitem(sys.modules, module, None)
    assert "backend opencv" in assert_cli_success(*fill).err


def test_a_missing_extra_names_its_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    monkeypatch.delitem(sys.modules, "inpaintrt_demo.ui.app", raising=False)
    assert_cli_error(r"pip install \".\[demo\]\"", "demo")


def test_bad_models(fill, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(read_shipped_graph("scene-edge")[:100_000])
    assert_cli_error("no model at", *fill, "--model", "missing.onnx")
    assert_cli_error("truncated", *fill, "--model", tmp_path / "cut.onnx")
    assert_cli_error(
        "only the detector graph", *fill, "--model", write_shipped_graph(tmp_path / "detector.onnx", "face")
    )


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("No such option", ["fill", "--colour"]),
        ("Missing argument", ["fill"]),
        ("--grow", ["fill", "a", "b", "-o", "c", "--grow", "-1"]),
    ],
)
def test_a_usage_error_is_one_line(cause, arguments):
    assert_cli_error(cause, *arguments)


def test_bench(tmp_path):
    arguments = ("--backend", "cpu", "--size", 128, "--size", 256, "--batch", 2, "--runs", 3, "-o", tmp_path)
    report = json.loads(assert_cli_success("bench", "scene-edge", "face-edge", *arguments, "--json").out)
    assert [(row["model"], row["scope"], row["size"]) for row in report["results"]] == [
        *(("scene-edge", scope, size) for scope in ("graph", "call") for size in (128, 256)),
        ("face-edge", "graph", 128),
        *(("face-edge", "call", size) for size in (128, 256)),
    ]
    assert all(0 < row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"] and row["peak_mb"] > 20 for row in report["results"])
    assert "onnxruntime" in " ".join(report["machine"])
    assert json.loads((tmp_path / "bench.json").read_text()) == report
    assert Image.open(tmp_path / "bench.png").width > 500


def test_bench_runs_a_frame_graph_at_its_own_size(tmp_path):
    (tmp_path / "frame.onnx").write_bytes(make_frame_graph(96, 54))
    report = json.loads(assert_cli_success("bench", tmp_path / "frame.onnx", "--runs", 1, "--json").out)
    assert [(row["scope"], row["size"]) for row in report["results"]] == [("graph", "96x54"), ("call", "96x54")]


def test_a_jetsons_power_mode_is_recorded(tmp_path, monkeypatch):
    (tmp_path / "nvpmodel").write_text("#!/bin/sh\necho 'NV Power Mode: 15W'\necho 0\n")
    (tmp_path / "nvpmodel").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert describe_machine()["power mode"] == "15W"


def test_doctor_reports_a_librarys_own_error(monkeypatch):
    def raise_library_error(model, backend):
        raise cv2.error("unsupported\nlayer")

    monkeypatch.setattr("inpaintrt.cli.doctor.open_model", raise_library_error)
    assert "error: unsupported layer" in assert_cli_success("doctor").out
