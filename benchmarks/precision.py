"""The worst of `verify`'s cases for each model and precision, and the engines' sizes."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from inpaintrt.artifacts.bundles import list_graph_files
from inpaintrt.artifacts.metadata import read_info
from inpaintrt.backends.tensorrt.builder import build_engine
from inpaintrt.backends.tensorrt.profiles import make_profiles
from inpaintrt_export.exporter import export_model
from inpaintrt_export.graphs.networks import load_model_exportables
from tests.export.synthetic_weights import prepare_checkpoints


def run_benchmark(data_directory: Path | None, output_directory: Path) -> dict[str, Any]:
    results = {}
    with TemporaryDirectory() as directory:
        for name, checkpoint in prepare_checkpoints(Path(directory)).items():
            for precision in ("fp32", "fp16"):
                exportables = load_model_exportables(checkpoint)
                model = Path(directory, f"{name} {precision}{'.onnx' if 'scene' in exportables else ''}")
                report = export_model(exportables, model, precision)
                networks = [check for check in report.checks if check.graph in exportables]
                checks = [check for check in networks if check.hole_psnr and check.case != "one hole pixel"]
                file = list_graph_files(model)[-1]
                engine, warnings = build_engine(file, make_profiles(read_info(file)), None, ["sm86"])
                results[f"{name} {precision}"] = {
                    "passed": report.passed,
                    "min hole PSNR": min(check.hole_psnr for check in checks),
                    "min fraction within one level": min(check.within_one_level for check in checks),
                    "non-finite": sum(check.non_finite or 0 for check in report.checks),
                    "engine MB": len(engine.plan) / 1e6,
                    "warnings": warnings,
                }
    return results
