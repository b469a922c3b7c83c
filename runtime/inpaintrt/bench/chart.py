"""A benchmark's latencies as a bar chart."""

import io
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from inpaintrt.bench.results import BenchmarkResult

_COLOR_BY_SCOPE = {"graph": "#3b6ea5", "call": "#e08e45", "device": "#5a9e6f"}


def draw_chart(rows: Sequence[BenchmarkResult]) -> bytes:
    """Return a PNG with a bar for each of `rows`."""
    figure = Figure((8, 1.2 + 0.4 * len(rows)), dpi=120, layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        range(len(rows)),
        [row.p50_ms for row in rows],
        xerr=[[0] * len(rows), [row.p95_ms - row.p50_ms for row in rows]],
        color=[_COLOR_BY_SCOPE[row.scope] for row in rows],
    )
    axes.bar_label(bars, [f"{row.p50_ms:.1f}" for row in rows], padding=4)
    labels = [f"{Path(r.model).name}, {r.describe_workload()}" for r in rows]
    axes.set_yticks(range(len(rows)), labels, parse_math=False)
    axes.set(xlabel="milliseconds: median, with a line to the 95th percentile")
    axes.margins(x=0.12)
    axes.invert_yaxis()
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()
