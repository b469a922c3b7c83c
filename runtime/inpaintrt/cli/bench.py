"""The `bench` command."""

import json
import logging
import math
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from inpaintrt.cli.options import FLAG_BY_PARAMETER, JsonOption, parse_frame_shape
from inpaintrt.cli.tables import print_table
from inpaintrt.errors import InputError
from inpaintrt.io.files import check_writable, write_atomically
from inpaintrt.io.masks import HoleColor
from inpaintrt.parameters import translate_parameters

if TYPE_CHECKING:
    from inpaintrt.bench.comparison import Comparison
    from inpaintrt.bench.job import BenchmarkJob
    from inpaintrt.bench.results import BenchmarkReport

log = logging.getLogger("inpaintrt")
_DEFAULT_MAX_REGRESSION = 10.0
_FLAGS = FLAG_BY_PARAMETER | {"any_machine": "--any-machine"}


def bench(
    models: Annotated[list[str], Argument(help="scene, face or models' paths; or a .json result, to run nothing.")],
    backend: Annotated[list[str] | None, Option(help="May be repeated. Default: auto.")] = None,
    size: Annotated[list[int] | None, Option(min=16, max=8192, help="Pixels a side. May be repeated.")] = None,
    frame: Annotated[
        list[str] | None, Option(metavar="WxH", help="The size of your frames, such as 1920x1080. May be repeated.")
    ] = None,
    image: Annotated[Path | None, Option(help="Your photo. Default: a sample.")] = None,
    mask: Annotated[Path | None, Option(help="Your mask. Default: a sample.")] = None,
    hole: Annotated[HoleColor | None, Option(help="The mask's colour that marks the hole.")] = None,
    reference: Annotated[Path | None, Option(help="face: another photo of the person.")] = None,
    texture: Annotated[
        bool | None, Option(help="Time only this. Default: both with --frame, --image or --mask, or else texture.")
    ] = None,
    batch: Annotated[list[int] | None, Option(min=1, max=64, help="May be repeated.")] = None,
    runs: Annotated[int, Option(min=1, help="Timed runs for each row.")] = 100,
    baseline: Annotated[Path | None, Option(help="A result file to compare with. Exits with 1 on a failure.")] = None,
    max_regression: Annotated[
        float | None, Option(min=0, metavar="PERCENT", help="The largest increase in p50 that passes. Default: 10.")
    ] = None,
    any_machine: Annotated[bool, Option("--any-machine", help="Accept a baseline from other hardware.")] = False,
    out: Annotated[Path | None, Option("--out", "-o", help="Write bench.json and bench.png in this directory.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure latency, throughput and memory, and compare them with a baseline."""
    from inpaintrt.bench.comparison import compare_reports
    from inpaintrt.bench.job import BenchmarkJob
    from inpaintrt.bench.results import REPORT_NAME, load_report

    if not baseline and (max_regression is not None or any_machine):
        raise InputError("--max-regression and --any-machine need --baseline")
    limit = _DEFAULT_MAX_REGRESSION if max_regression is None else max_regression
    if not math.isfinite(limit):
        raise InputError(f"--max-regression must be a finite percentage, not {limit}")
    if hole and not mask:
        raise InputError("--hole needs --mask")
    baseline = baseline / REPORT_NAME if baseline and baseline.is_dir() else baseline
    baseline_report = load_report(baseline) if baseline else None
    if out:
        from inpaintrt.bench.chart import draw_chart

        _check_output(out / REPORT_NAME, baseline)

    frames = [parse_frame_shape(text) for text in frame or ()]
    job = BenchmarkJob(
        tuple((side, side) for side in sorted(set(size or ()))),
        tuple(dict.fromkeys((shape.width, shape.height) for shape in frames)),
        tuple(sorted(set(batch or [1]))),
        (texture,) if texture is not None else (True, False) if frame or image or mask else (True,),
        *(image, mask, reference, hole),
    )
    if any(model.lower().endswith(".json") for model in models):
        if len(models) > 1 or backend or job != BenchmarkJob():
            raise InputError("a result file is not run again: name it alone, without --backend or a job's options")
        report = load_report(Path(models[0]))
        if baseline and baseline.samefile(models[0]):
            raise InputError(f"{baseline} would be compared with itself: name another --baseline")
    else:
        report = _measure_job(models, backend or ["auto"], job, runs)

    comparison = compare_reports(report, baseline_report, limit, any_machine) if baseline_report else None
    document = _format_json(report, comparison)
    if as_json:
        print(document)
    else:
        _print_tables(report, comparison)
    if out:
        write_atomically(out / REPORT_NAME, document.encode())
        write_atomically(out / "bench.png", draw_chart(report.results))
    _report_outcome(report, comparison)


def _check_output(path: Path, baseline: Path | None) -> None:
    if baseline and path.resolve() == baseline.resolve():
        raise InputError(f"the results would overwrite the baseline {baseline}: name another --out")
    if file := next(filter(Path.is_file, path.parents), None):
        raise InputError(f"{file} is a file: name a directory for --out")
    check_writable(path)


def _measure_job(models: list[str], backends: list[str], job: "BenchmarkJob", run_count: int) -> "BenchmarkReport":
    from inpaintrt.bench.suite import run_suite

    if (job.image or job.mask) and not (job.crop_sizes or job.frame_sizes):
        height, width = job.load_inputs()[1].shape[:2]
        job = replace(job, frame_sizes=((width, height),))
    report = run_suite(models, backends, job, run_count)
    if not report.results:
        raise InputError(translate_parameters("; ".join(map(str, report.failures)), _FLAGS))
    return report


def _format_json(report: "BenchmarkReport", comparison: "Comparison | None") -> str:
    from inpaintrt.bench.results import REPORT_FORMAT

    document: dict[str, Any] = {"format_version": REPORT_FORMAT.version, **asdict(report)}
    if comparison:
        changes = [change._asdict() | {"result": report.results.index(change.result)} for change in comparison.changes]
        document["comparison"] = {"passed": not comparison.problems, **vars(comparison), "changes": changes}
    return json.dumps(document, indent=2)


def _print_tables(report: "BenchmarkReport", comparison: "Comparison | None") -> None:
    from inpaintrt.bench.results import COST_HEADINGS, HEADINGS, WORKLOAD_HEADINGS

    print_table(HEADINGS, map(astuple, report.results))
    if report.costs:
        print_table(COST_HEADINGS, ([*cost.values()] for cost in report.costs))
    inputs = {role: record["path"] for role, record in report.job.items() if record}
    print("; ".join(f"{name}: {value}" for name, value in (inputs | report.machine).items()))
    if comparison and comparison.changes:
        rows = (
            (*astuple(row)[: len(WORKLOAD_HEADINGS)], old, row.p50_ms, f"{percent:+.1f}%", "ok" if passed else "FAILED")
            for row, old, percent, passed in comparison.changes
        )
        print_table((*WORKLOAD_HEADINGS, "baseline p50 ms", "p50 ms", "change", "result"), rows)


def _report_outcome(report: "BenchmarkReport", comparison: "Comparison | None") -> None:
    """Log every note and failure. The exit status is 1 for a failed comparison, or else 2 if a model did not run."""
    messages = [str(failure) for failure in report.failures]
    if comparison:
        messages += [f"note: {note}" for note in comparison.notes]
        messages += [f"failed: {problem}" for problem in comparison.problems]
    for message in messages:
        log.warning("%s", translate_parameters(message, _FLAGS))
    if comparison and comparison.problems:
        raise Exit(1)
    if report.failures:
        raise InputError("the models and backends listed above did not run; the other rows are reported")
