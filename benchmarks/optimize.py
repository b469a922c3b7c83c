"""`inpaintrt optimize` against the plain export, on partial-convolution U-Nets of the published size."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.common import time_interleaved
from inpaintrt_export.graph_optimizer import optimize_graph
from inpaintrt_export.importers.signature import SignatureOptions
from tests.export import partial_unets as unets

SIZE = 256


def write_graphs(form: str, directory: Path) -> dict[str, Any]:
    """Write the plain export and the optimised graphs, and return their errors against PyTorch."""
    network, inputs = unets.make_unet(form, SIZE, **unets.PUBLISHED), unets.make_inputs(SIZE, seed=1)
    plain = unets.export_plainly(network, inputs, directory / "plain.onnx", dynamo=True)
    results: dict[str, Any] = {
        "plain fp32 error": unets.compute_error(plain, network, inputs),
        "plain true fp16 error": unets.compute_error(unets.convert_all_to_half(plain), network, inputs),
    }
    for precision in ("fp32", "fp16"):
        path = directory / f"{precision}.onnx"
        report = optimize_graph(plain, path, precision, SignatureOptions(mask_values=(1, 0)))
        results[precision] = {
            "error": unets.compute_error(path, network, inputs),
            "worst error on the hard cases": max(max(errors.values()) for errors in report.errors.values()),
            "nodes kept in FP32": len(report.fp32_nodes),
            "builds in TensorRT-RTX": unets.build_with_tensorrt(path),
        }
    return results


def time_graphs(directory: Path) -> dict[str, Any]:
    inputs = dict(zip(("image", "mask"), map(np.asarray, unets.make_inputs(SIZE)), strict=True))
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it slows whichever runs next
    sessions = {name: onnxruntime.InferenceSession(directory / f"{name}.onnx", options) for name in ("plain", "fp32")}
    times = time_interleaved({name: lambda x=x: x.run(None, inputs) for name, x in sessions.items()}, 15)
    return {"ms": times, "times faster": times["plain"] / times["fp32"]}


def run_benchmark(data_directory: Path | None, output_directory: Path) -> dict[str, Any]:
    results = {}
    for form in unets.FORMS:
        with TemporaryDirectory() as directory:
            results[form] = write_graphs(form, Path(directory)) | time_graphs(Path(directory))
    return results
