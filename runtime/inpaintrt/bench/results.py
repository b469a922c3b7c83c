"""A benchmark's results, and the file that stores them."""

import json
import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from inpaintrt.artifacts.migrations import Document, StoredFormat
from inpaintrt.errors import InputError
from inpaintrt.io.decode import read_file
from inpaintrt.io.file_types import FileType, check_file_type

REPORT_NAME = "bench.json"
WORKLOAD_HEADINGS = ("model", "backend", "precision", "scope", "px", "batch", "texture")
HEADINGS = (*WORKLOAD_HEADINGS, "warm-up ms", "p50 ms", "p95 ms", "p99 ms", "images/s", "peak MB", "GPU MB")
COST_HEADINGS = ("model", "precision", "input", "nodes", "G multiply-adds", "network MB written", "other MB written")


def _add_job(document: Document) -> Document:
    """Version 1 always ran the shipped samples, and its calls had texture."""
    results = [row | {"texture": True if row["scope"] == "call" else None} for row in document["results"]]
    return document | {"results": results, "job": dict.fromkeys(("image", "mask", "reference")), "failures": []}


REPORT_FORMAT = StoredFormat("benchmark result", (_add_job,))


@dataclass(frozen=True)
class BenchmarkResult:
    model: str
    backend: str
    precision: str
    scope: str  # "graph", "call" on host arrays, or "device" for a call on device arrays
    size: int | str  # pixels a side, or "WxH"
    batch: int
    texture: bool | None  # None for a network alone
    warm_up_ms: float
    p50_ms: float
    p95_ms: float
    p99_ms: float
    images_per_second: float
    peak_mb: float
    gpu_mb: float | None

    def describe_workload(self) -> str:
        texture = ", no texture" if self.texture is False else ""
        return f"{self.backend}, {self.scope}, {self.batch} x {self.size} px{texture}"


@dataclass(frozen=True)
class BenchmarkFailure:
    """A model that did not run on a backend."""

    model: str
    backend: str
    error: str

    def __str__(self) -> str:
        return f"{self.model} failed on backend {self.backend}: {self.error}"


@dataclass(frozen=True)
class BenchmarkReport:
    machine: dict[str, str]
    job: dict[str, Any]  # by role, each input file's path and sha256, or None for the shipped sample
    runs: int
    results: list[BenchmarkResult]
    failures: list[BenchmarkFailure]
    costs: list[dict[str, Any]] = field(default_factory=list)  # of each model's graph, under COST_HEADINGS


def load_report(path: Path) -> BenchmarkReport:
    """Read a result file of this or an earlier release.

    Raises:
        InputError: The file is missing or malformed, has no results, or is a later release's.
    """
    data = read_file(path)
    try:
        document = REPORT_FORMAT.upgrade_document({"format_version": 1} | json.loads(data), path)
        results = [
            BenchmarkResult(**{x.name: row[x.name] for x in fields(BenchmarkResult)}) for row in document["results"]
        ]
        if not results or not all(0 < row.p50_ms < math.inf for row in results):
            raise ValueError("results must be non-empty, with a positive and finite p50_ms")
        failures = [BenchmarkFailure(x["model"], x["backend"], x["error"]) for x in document["failures"]]
        return BenchmarkReport(
            dict(document["machine"]),
            dict(document["job"]),
            document["runs"],
            results,
            failures,
            list(document.get("costs", [])),
        )
    except (KeyError, TypeError, ValueError) as error:
        check_file_type(data, FileType.JSON, str(path))
        raise InputError(f"{path} is not a result file of inpaintrt bench ({type(error).__name__}: {error})") from error
