"""`bench` on a user's job, and its comparison with a baseline. No assertion depends on a measured time."""

import json
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

from inpaintrt import Inpainter
from inpaintrt.backends.onnxruntime import CpuSession
from inpaintrt.bench import suite
from inpaintrt.bench.job import BenchmarkJob
from inpaintrt.io.files import compute_sha256
from tests.helpers import assert_cli_error, assert_cli_success, run_cli
from tests.runtime.graphs import make_crop_graph, make_frame_graph

STORED = Path(__file__).with_name("stored") / "0.3.0"
QUICK = ("--backend", "cpu", "--runs", 1)


@pytest.fixture(autouse=True)
def prepare_working_directory(tmp_path, monkeypatch, photo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(suite, "measure_in_subprocess", suite.measure_model)  # test_commands.py starts real processes
    mask = np.zeros((54, 96), np.uint8)
    mask[18:36, 24:48] = 255
    cv2.imwrite("mask.png", mask)
    cv2.imwrite("photo.png", photo[:54, :96, ::-1])
    Path("frame.onnx").write_bytes(make_frame_graph(96, 54))


def run_bench(*arguments):
    return json.loads(assert_cli_success("bench", *arguments, "--json").out)


def list_workloads(report):
    return [(row["scope"], row["size"], row["texture"]) for row in report["results"]]


def write_report(name, edit=lambda report: None):
    """Write the 0.3.0 result in the current format, with a p50 of 10 ms in each row, after `edit`."""
    report = run_bench(STORED / "bench.json")
    for row in report["results"]:
        row["p50_ms"] = 10.0
    edit(report)
    Path(name).write_text(json.dumps(report))


def compare_with_baseline(edit, *options):
    write_report("old.json")
    write_report("new.json", edit)
    return run_cli("bench", "new.json", "--baseline", "old.json", *options)


def test_the_users_job_is_what_runs_and_is_recorded(monkeypatch, photo):
    calls, fill = [], Inpainter.__call__

    def record_call(inpaint, image, mask, reference, **options):
        calls.append((image, mask, options["texture"]))
        return fill(inpaint, image, mask, reference, **options)

    monkeypatch.setattr(Inpainter, "__call__", record_call)
    report = run_bench("scene-edge", *QUICK, "--image", "photo.png", "--mask", "mask.png")
    assert list_workloads(report) == [("call", "96x54", True), ("call", "96x54", False)]
    assert [calls[0][2], calls[-1][2]] == [True, False]
    assert np.array_equal(calls[0][0], photo[:54, :96]) and np.array_equal(calls[0][1], cv2.imread("mask.png", 0))
    mask_record = {"path": "mask.png", "sha256": compute_sha256(Path("mask.png")), "hole_fraction": 1 / 12}
    assert report["job"]["mask"] == mask_record and report["job"]["image"]["path"] == "photo.png"

    report = run_bench("scene-edge", *QUICK, "--frame", "192x108", "--mask", "mask.png", "--no-texture")
    assert list_workloads(report) == [("call", "192x108", False)]
    assert calls[-1][0].shape == (108, 192, 3) and (calls[-1][1] != 0).mean() == pytest.approx(1 / 12, rel=0.02)


def test_a_gpu_backend_is_also_timed_on_device_arrays(install_fake_gpu, monkeypatch):
    gpu, fill, results = install_fake_gpu(), Inpainter.__call__, []

    def record_result(*arguments, **options):
        results.append(fill(*arguments, **options))
        return results[-1]

    def run_and_check_device_result(call):
        call()
        if not isinstance(result := results.pop() if results else np.zeros(0), np.ndarray):
            assert np.array_equal(gpu.view(result.address, result.nbytes).reshape(result.shape), expected)
        return 1.0

    job = BenchmarkJob(frame_sizes=((96, 54),), image=Path("photo.png"), mask=Path("mask.png"))
    image, mask = job.load_inputs()
    expected = cv2.absdiff(image, cv2.merge([mask] * 3))
    monkeypatch.setattr(Inpainter, "__call__", record_result)
    monkeypatch.setattr(suite, "measure_milliseconds", run_and_check_device_result)  # a timed call must synchronize
    monkeypatch.setattr(suite, "measure_peak_megabytes", run_and_check_device_result)
    rows = suite.measure_model("frame.onnx", "tensorrt", job, 1)
    assert [row.scope for row in rows] == ["graph", "call", "device"]


def test_an_engine_for_crops_keeps_its_host_rows(install_fake_gpu, logged_warnings):
    install_fake_gpu()
    Path("crop.onnx").write_bytes(make_crop_graph())
    assert_cli_success("build", "crop.onnx", "-o", "crop.engine")
    job = BenchmarkJob(frame_sizes=((96, 54),), textures=(False,))
    assert [row.scope for row in suite.measure_model("crop.engine", "tensorrt", job, 1)] == ["call"]
    assert "no device row: crop.engine takes crops" in logged_warnings[-1]


def test_failing_backends_do_not_lose_the_other_rows(monkeypatch):
    def crash_on_opencv(model, backend, *arguments):
        if backend == "opencv":
            raise BrokenProcessPool("terminated abruptly")
        return suite.measure_model(model, backend, *arguments)

    monkeypatch.setattr("inpaintrt.backends.cuda.device.is_driver_present", lambda: False)
    monkeypatch.setattr(suite, "measure_in_subprocess", crash_on_opencv)
    result = run_cli("bench", "frame.onnx", "--backend", "tensorrt", "--backend", "opencv", *QUICK, "--json")
    report = json.loads(result.out)
    assert [row["backend"] for row in report["results"]] == ["cpu", "cpu"]
    assert [failure["backend"] for failure in report["failures"]] == ["tensorrt", "opencv"]
    assert result.code == 2 and "frame.onnx failed on backend tensorrt: no NVIDIA GPU" in result.err


def test_a_slowed_model_fails_the_gate(monkeypatch):
    """The clock advances by 1 ms for each node of a graph that runs."""
    model = onnx.load("frame.onnx")
    model.graph.node[-1].output[0] = "result"
    model.graph.node.append(onnx.helper.make_node("Identity", ["result"], ["output"]))
    onnx.save(model, "slow.onnx")
    seconds, initialize, run = [0.0], CpuSession.__init__, CpuSession._run

    def count_nodes(session, graph, options):
        initialize(session, graph, options)
        session.node_count = len(onnx.load(graph).graph.node)

    def advance_clock(session, inputs):
        seconds[0] += session.node_count / 1000
        return run(session, inputs)

    monkeypatch.setattr(CpuSession, "__init__", count_nodes)
    monkeypatch.setattr(CpuSession, "_run", advance_clock)
    monkeypatch.setattr("inpaintrt.bench.timing.time", type("Clock", (), {"perf_counter": lambda: seconds[0]}))
    Path("old.json").write_text(json.dumps(run_bench("frame.onnx", *QUICK)))

    assert run_bench("frame.onnx", *QUICK, "--baseline", "old.json")["comparison"]["passed"]
    result = run_cli("bench", "slow.onnx", *QUICK, "--baseline", "old.json")
    assert result.code == 1 and "20.0% slower, and the limit is 10%" in result.err and "FAILED" in result.out
    assert "slow.onnx is compared with the baseline's frame.onnx" in result.err
    assert_cli_success("bench", "slow.onnx", *QUICK, "--baseline", "old.json", "--max-regression", 21)


@pytest.mark.parametrize(("p50_ms", "exit_code"), [(5.0, 0), (12.5, 0), (12.51, 1)])
def test_one_row_past_the_limit_fails(p50_ms, exit_code):
    result = compare_with_baseline(lambda report: report["results"][1].update(p50_ms=p50_ms), "--max-regression", 25)
    assert result.code == exit_code


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda report: report["results"].pop(), "scene, cpu, call, 1 x 64 px: in the baseline, but not measured"),
        (lambda report: report["results"][1].update(backend="opencv"), "cpu, call, 1 x 64 px: in the baseline, but"),
        (lambda report: report["results"][1].update(texture=False), "no texture: not in the baseline"),
        (lambda report: report["results"][1].update(size=32), "1 x 32 px: not in the baseline"),
        (lambda report: report["job"].update(mask={"path": "a.png", "sha256": "0"}), "the mask is a.png"),
        (lambda report: report["machine"].update(gpu="Orin (sm87)"), "the machine differs: gpu is Orin"),
        (lambda report: report["machine"].update({"power mode": "15W"}), "power mode is 15W"),
    ],
)
def test_results_that_are_not_comparable_fail(edit, message):
    result = compare_with_baseline(edit)
    assert result.code == 1 and message in result.err


def test_other_versions_and_accepted_hardware_are_notes():
    result = compare_with_baseline(lambda report: report["machine"].update(numpy="9.0"))
    assert result.code == 0 and "note: numpy is 9.0" in result.err
    result = compare_with_baseline(lambda report: report["machine"].update(cpu="Other"), "--any-machine")
    assert result.code == 0 and "note: cpu is Other" in result.err


def test_a_result_of_release_0_3_0_is_a_baseline():
    options = "--baseline", STORED, "--any-machine", "--max-regression", 1e9
    comparison = run_bench("scene-edge", *QUICK, "--size", 64, *options)["comparison"]
    stored = json.loads((STORED / "bench.json").read_text())["results"]
    assert [change["baseline_p50_ms"] for change in comparison["changes"]] == [row["p50_ms"] for row in stored]


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("mask.png: the mask is 96x54 but the photo is 64x64", "frame.onnx --mask mask.png --frame 64x64"),
        ("blank.png marks no hole", "frame.onnx --mask blank.png"),
        ("frame graph for 96x54 px, not for this --frame", "frame.onnx --frame 64x64"),
        ("not WIDTHxHEIGHT", "frame.onnx --frame 1080p"),
        ("need --baseline", "frame.onnx --max-regression 5"),
        ("finite", "frame.onnx --baseline bench.json --max-regression inf"),
        ("would overwrite the baseline", "frame.onnx --baseline bench.json -o ."),
        ("mask.png is a file", "frame.onnx -o mask.png"),
        ("compared with itself", "bench.json --baseline bench.json"),
        ("not run again", "bench.json --frame 64x64"),
        ("empty.json is not a result file", "frame.onnx --baseline empty.json"),
        ("nan.json is not a result file", "frame.onnx --baseline nan.json"),
        ("upgrade inpaintrt", "frame.onnx --baseline later.json"),
        ("cannot read missing.json", "frame.onnx --baseline missing.json"),
    ],
)
def test_bad_input(cause, arguments):
    cv2.imwrite("blank.png", np.zeros((54, 96), np.uint8))
    write_report("bench.json")
    write_report("empty.json", lambda report: report["results"].clear())
    write_report("nan.json", lambda report: report["results"][0].update(p50_ms=float("nan")))
    write_report("later.json", lambda report: report.update(format_version=99))
    assert_cli_error(cause, "bench", *arguments.split())
