"""The terminal output of `inpaintrt eval`."""

from collections.abc import Sequence
from typing import Any

from inpaintrt.cli.tables import print_table
from inpaintrt_train.evaluation.accumulator import BASELINE_METHOD

_METRIC_FORMATS = {
    "psnr": ".2f",
    "ssim": ".3f",
    "l1": ".2%",
    "lpips": ".3f",
    "fid": ".1f",
    "kid": ".4f",
    "p50_ms": ".1f",
}
_HEADINGS = ("hole", "photos", "model", "backend", "method", "PSNR", "SSIM", "L1", "LPIPS", "FID", "KID", "p50 ms")


def print_reports(reports: Sequence[dict[str, Any]]) -> None:
    """Print the models in one table, grouped by hole, and then each one's other figures."""
    rows: list[tuple[Any, ...]] = []
    for index, report in enumerate(reports):
        has_groups = len(report["rows"]) > len(report["overall"])
        for row in (report["rows"] if has_groups else []) + report["overall"]:
            is_baseline = row["method"] == BASELINE_METHOD
            if is_baseline and index:
                continue
            source = (None, None) if is_baseline else (report["model"], report["backend"])
            metrics = (format(row[name], spec) if name in row else None for name, spec in _METRIC_FORMATS.items())
            rows.append((row["hole"], row["photos"], *source, row["method"], *metrics))
    print_table(_HEADINGS, sorted(rows, key=lambda row: row[0]))

    for report in reports:
        for name, value in report.items():
            if isinstance(value, int | float):
                print(
                    f"{report['model']}: {name.replace('_', ' ')}: {value:{'.1%' if isinstance(value, float) else ''}}"
                )
        print(f"{report['model']}: the contact sheet is {report['sheet']}")
    if weights := reports[0].get("inception_weights"):
        print(
            f"FID and KID use {weights}, not the standard FID weights, and FID depends on the number of photos: "
            "compare them only on the same photos"
        )
