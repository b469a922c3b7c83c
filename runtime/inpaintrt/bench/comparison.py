"""Comparing a benchmark's latencies with a baseline's."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inpaintrt.bench.results import BenchmarkReport, BenchmarkResult

_HARDWARE_KEYS = ("cpu", "gpu", "power mode", "system")


class LatencyChange(NamedTuple):
    result: BenchmarkResult
    baseline_p50_ms: float
    percent: float  # positive is slower
    passed: bool


@dataclass
class Comparison:
    changes: list[LatencyChange] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each fails the comparison
    notes: list[str] = field(default_factory=list)


def compare_reports(
    report: BenchmarkReport, baseline: BenchmarkReport, max_regression: float, any_machine: bool = False
) -> Comparison:
    """Compare the median latency of every row of `baseline` with that of the same workload in `report`.

    Args:
        report: The new results.
        baseline: Rows pair by model name. If each report has exactly one name that the other lacks, those pair too.
        max_regression: The largest increase that passes, in percent.
        any_machine: Whether a difference in hardware is a note instead of a problem.
    """
    comparison = Comparison()
    _compare_conditions(comparison, report, baseline, any_machine)
    renamed = _find_renamed_model(report, baseline)
    comparison.notes += [f"{new} is compared with the baseline's {old}" for old, new in renamed.items()]

    rows = {(row.model, row.describe_workload()): row for row in report.results}
    expected = {(renamed.get(row.model, row.model), row.describe_workload()): row for row in baseline.results}
    for key, old in expected.items():
        label = ", ".join(key)
        if (new := rows.get(key)) is None:
            comparison.problems.append(f"{label}: in the baseline, but not measured")
            continue
        percent = 100 * (new.p50_ms - old.p50_ms) / old.p50_ms
        comparison.changes.append(change := LatencyChange(new, old.p50_ms, percent, percent <= max_regression))
        if not change.passed:
            comparison.problems.append(f"{label}: {percent:.1f}% slower, and the limit is {max_regression:g}%")
        if new.precision != old.precision:
            comparison.notes.append(f"{label}: {new.precision}, but the baseline is {old.precision}")
    comparison.notes += [f"{', '.join(key)}: not in the baseline" for key in rows if key not in expected]
    comparison.notes += [f"in the baseline, {failure}" for failure in baseline.failures]
    return comparison


def _compare_conditions(
    comparison: Comparison, report: BenchmarkReport, baseline: BenchmarkReport, any_machine: bool
) -> None:
    for role in report.job | baseline.job:
        new, old = report.job.get(role), baseline.job.get(role)
        if (new and new | {"path": None}) != (old and old | {"path": None}):
            comparison.problems.append(
                f"the job differs: the {role} is {_describe_input(new)}, but the baseline's is {_describe_input(old)}"
            )
    for key in report.machine | baseline.machine:
        new, old = (machine.get(key, "absent") for machine in (report.machine, baseline.machine))
        if new == old:
            continue
        message = f"{key} is {new}, but the baseline's is {old}"
        if key in _HARDWARE_KEYS and not any_machine:
            comparison.problems.append(f"the machine differs: {message} (`any_machine` accepts this)")
        else:
            comparison.notes.append(message)


def _describe_input(record: dict[str, Any] | None) -> str:
    if record is None:
        return "the shipped sample"
    hole = f", {record['hole_fraction']:.1%} hole" if "hole_fraction" in record else ""
    return f"{record['path']} (sha256 {record['sha256'][:8]}{hole})"


def _find_renamed_model(report: BenchmarkReport, baseline: BenchmarkReport) -> dict[str, str]:
    new, old = ({row.model for row in x.results} | {row.model for row in x.failures} for x in (report, baseline))
    return dict(zip(old - new, new - old, strict=True)) if len(old - new) == len(new - old) == 1 else {}
