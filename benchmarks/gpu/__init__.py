"""Time every GPU backend beside eager PyTorch and a plain export, then run the GPU tests."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.gpu.harness import time_side_by_side
from inpaintrt.backends.cuda.device import NO_GPU_MESSAGE, is_driver_present
from inpaintrt.bench.machine import describe_machine
from inpaintrt.cli.tables import print_table

_TEST_TIMEOUT_SECONDS = 1800
_COLUMNS = ("p50 ms", "p95 ms", "speed-up", "set-up s", "PSNR to baseline", "error")


def run_gpu_tests(backends: tuple[str, ...], output_directory: Path) -> dict[str, dict[str, Any]]:
    """Run each backend's tests in a process of its own, so that a crash loses only those."""
    import pytest

    selections = {name: " and not ".join((name, *backends[:index])) for index, name in enumerate(backends)}
    selections["other"] = f"not ({' or '.join(backends)})"
    processes = {}
    for name, selection in selections.items():
        command = [sys.executable, "-m", "pytest", "-v", "--tb=short", "tests/export/test_gpu.py", "-k", selection]
        with (output_directory / f"gpu-tests-{name}.log").open("w") as log:
            processes[name] = subprocess.Popen(command, stdout=log, stderr=log, cwd=Path(__file__).parents[2])
    results = {}
    for name, process in processes.items():
        try:
            process.wait(_TEST_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
        lines = (output_directory / f"gpu-tests-{name}.log").read_text(errors="replace").splitlines()
        passed = process.wait() in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        results[name] = {"passed": passed, "summary": "".join(lines[-1:]).strip("= ")}
    return results


def run_benchmark(data_directory: Path | None, output_directory: Path) -> dict[str, Any]:
    if not is_driver_present():
        raise SystemExit(f"error: {NO_GPU_MESSAGE}")
    # These import PyTorch, which the harness's own tests should not load in every process.
    from benchmarks.gpu.variants import BACKENDS, BASELINE, list_variants
    from benchmarks.gpu.workloads import WORKLOADS

    results: dict[str, Any] = {}

    def save_results() -> None:
        (output_directory / "gpu.json").write_text(
            json.dumps({"machine": describe_machine(), "results": results}, indent=2)
        )

    for title, workload in WORKLOADS.items():
        results[title] = rows = time_side_by_side(list_variants(workload), BASELINE)
        print_table((title, *_COLUMNS), ((name, *map(row.get, _COLUMNS)) for name, row in rows.items()))
        save_results()
    results["tests"] = run_gpu_tests(BACKENDS, output_directory)
    save_results()
    if failed := {name: result["summary"] for name, result in results["tests"].items() if not result["passed"]}:
        raise SystemExit(f"error: GPU tests failed ({failed}): see {output_directory}/gpu-tests-*.log")
    return results
