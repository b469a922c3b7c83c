"""The scene models in INT8 against FP32: calibrated on scenes/train, scored on scenes/val."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import time_interleaved
from inpaintrt import Inpainter, samples
from inpaintrt.arrays import crop_center_square
from inpaintrt.io.decode import read_rgb
from inpaintrt_export.exporter import export_model
from inpaintrt_export.graphs.networks import load_model_exportables
from inpaintrt_train.data.masks import generate_hole
from inpaintrt_train.evaluation.scenes import SIZE, score_scenes
from inpaintrt_train.evaluation.sheets import save_sheet


def time_graphs(models: dict[str, Inpainter]) -> dict[str, Any]:
    image = crop_center_square(read_rgb(samples.SCENES["coffee"][0]), SIZE)[None]
    mask = generate_hole(np.random.default_rng(0), SIZE, 0.2, 0.4)[None, ..., None]
    calls = {name: lambda x=x: x.model.main(image=image, mask=mask) for name, x in models.items()}
    times = time_interleaved(calls, 50)
    return {"crop graph ms": times, "times faster": times["fp32"] / times["int8"]}


def score_model(inpaint: Inpainter, data_directory: Path, sheet_path: Path) -> dict[str, Any]:
    report, sheet = score_scenes(inpaint, data_directory / "scenes/val", data_directory / "scenes/val_masks")
    save_sheet(sheet, sheet_path)
    rows = {method: [row for row in report["rows"] if row["method"] == method] for method in ("network", "default")}
    return {
        f"{method} {score}": np.average([row[score] for row in bins], weights=[row["photos"] for row in bins])
        for method, bins in rows.items()
        for score in ("psnr", "lpips")
    }


def compare_precisions(name: str, data_directory: Path, output_directory: Path) -> dict[str, Any]:
    path = output_directory / f"{name}-int8.onnx"
    export_model(load_model_exportables(name), path, "int8", calibration=data_directory / "scenes/train")
    models = {"fp32": Inpainter(name, "cpu"), "int8": Inpainter(path, "cpu")}
    scores = {
        precision: score_model(inpaint, data_directory, output_directory / f"{name}-{precision}.png")
        for precision, inpaint in models.items()
    }
    return scores | time_graphs(models)


def run_benchmark(data_directory: Path, output_directory: Path) -> dict[str, Any]:
    return {name: compare_precisions(name, data_directory, output_directory) for name in ("scene", "scene-edge")}
