"""Benchmarking models on backends. Each pair gets a process of its own, so that its memory is its own."""

import itertools
import logging
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import asdict
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from inpaintrt.artifacts.bundles import list_graphs
from inpaintrt.artifacts.metadata import InputShape, read_graph_bytes, read_info
from inpaintrt.backends.shapes import get_shape_limits
from inpaintrt.bench.job import BenchmarkJob, format_size
from inpaintrt.bench.machine import describe_machine, get_gpu_megabytes_used
from inpaintrt.bench.results import BenchmarkFailure, BenchmarkReport, BenchmarkResult
from inpaintrt.bench.timing import measure_milliseconds, measure_peak_megabytes
from inpaintrt.bench.workloads import iterate_workloads
from inpaintrt.errors import InputError, format_install_hint
from inpaintrt.inpainter import Inpainter

log = logging.getLogger("inpaintrt")
_WARM_UP_COUNT = 3  # the second captures a CUDA graph


def run_suite(models: Sequence[str], backends: Sequence[str], job: BenchmarkJob, run_count: int) -> BenchmarkReport:
    """Time `job` for each model on each backend. A pair that fails is recorded, and the others still run.

    Raises:
        InputError: A file of `job` is unusable, or the only pair fails.
    """
    report = BenchmarkReport(describe_machine(), job.describe_inputs(), run_count, [], [])
    pairs = dict.fromkeys(itertools.product(models, backends))
    for model, backend in pairs:
        try:
            report.results.extend(measure_in_subprocess(model, backend, job, run_count))
        except Exception as error:  # a backend's library may raise any type, or crash the process
            if len(pairs) == 1:
                raise
            message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            report.failures.append(BenchmarkFailure(model, backend, message))
    for model, precision in dict.fromkeys((row.model, row.precision) for row in report.results):
        report.costs.extend(_describe_cost(model, precision))
    return report


def _describe_cost(model: str, precision: str) -> list[dict[str, Any]]:
    """Return the cost of the model's main graph at its default shape, or nothing if that is not an ONNX graph."""
    graph = list_graphs(model, precision)[-1]
    if isinstance(graph, Path) and graph.suffix != ".onnx":
        return []
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        log.warning("no cost row: %s", format_install_hint("cpu,package"))
        return []
    from inpaintrt.bench.cost import measure_cost

    info = read_info(graph)
    shape = InputShape(1, info.working_size, info.working_size).clamp(*get_shape_limits(info, {}))
    cost = measure_cost(read_graph_bytes(graph), info.make_zero_inputs(shape))
    return [{"model": model, "precision": precision, "input": str(shape), **asdict(cost)}]


def measure_in_subprocess(model: str, backend: str, job: BenchmarkJob, run_count: int) -> list[BenchmarkResult]:
    """Return the result of `measure_model` from a new process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(measure_model, model, backend, job, run_count).result()


def measure_model(model: str, backend: str, job: BenchmarkJob, run_count: int) -> list[BenchmarkResult]:
    """Time each workload of `job` `run_count` times.

    Raises:
        InputError: `model` cannot be opened on `backend`, or cannot run `job`.
    """
    rows, gpu_before = [], get_gpu_megabytes_used()
    with Inpainter(model, backend) as inpaint, closing(iterate_workloads(inpaint, job)) as workloads:
        for scope, size, batch, texture, call in workloads:
            try:
                warm_up_times = [measure_milliseconds(call) for _ in range(_WARM_UP_COUNT)]
            except InputError as error:
                if scope != "device":
                    raise
                log.warning("no device row: %s", error)  # an engine for crops takes host arrays only
                continue
            times = [measure_milliseconds(call) for _ in range(run_count)]
            p50, p95, p99 = np.percentile(times, (50, 95, 99)).tolist()
            gpu_after = get_gpu_megabytes_used()
            gpu_mb = None if gpu_after is None or gpu_before is None else gpu_after - gpu_before
            workload = model, inpaint.backend, inpaint.precision, scope, format_size(size), batch, texture
            speed = warm_up_times[0], p50, p95, p99, 1000 * batch * run_count / sum(times)
            rows.append(BenchmarkResult(*workload, *speed, measure_peak_megabytes(call), gpu_mb))
    return rows
