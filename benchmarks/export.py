"""The deploy form against the textbook network: same weights, same run, batch 1, at the working size."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
import torch

from benchmarks.common import time_interleaved
from inpaintrt import Inpainter, samples
from inpaintrt.arrays import Tensors, crop_center_square
from inpaintrt.backends.onnxruntime import CpuSession
from inpaintrt.io.decode import read_rgb
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.graphs.networks import load_exportables
from inpaintrt_export.onnx_writer import serialize_onnx
from inpaintrt_export.passes.deploy_form import optimize_for_inference
from inpaintrt_export.torch_backend import TorchSession
from inpaintrt_train.data.masks import generate_hole
from tests.export.synthetic_weights import prepare_checkpoints
from tests.export.textbook import to_textbook_model

Calls = dict[str, Callable[[], Any]]


def _make_inputs(exportables: dict[str, ExportableModel]) -> Tensors:
    """For the face generator, with the reference already encoded, for the baselines too."""
    info = [*exportables.values()][-1].info
    photo = crop_center_square(read_rgb(samples.FACE_REFERENCE), size := info.working_size)
    inputs = {"image": photo[None], "mask": generate_hole(np.random.default_rng(0), size, 0.2, 0.4)[None, ..., None]}
    if info.task == "generator":
        points = Inpainter("face", "cpu").find_landmarks(photo, photo * 0)[None]
        inputs |= {"landmarks": points, "identity": TorchSession(exportables["identity"])(image=photo[None])["code"]}
        inputs |= {"reference": photo[None], "reference_landmarks": points}
    return {name: inputs[name] for name in info.inputs}


def _make_torch_call(module: Any, inputs: Tensors, device: str = "cpu") -> Callable[[], Any]:
    return torch.no_grad()(lambda: module(*(torch.tensor(x, device=device) for x in inputs.values()))[0].cpu().numpy())


def _make_cpu_calls(exportable: ExportableModel, inputs: Tensors, directory: Path) -> Calls:
    plain, example = to_textbook_model(exportable).module, tuple(map(torch.tensor, inputs.values()))
    torch.onnx.export(
        plain, example, directory / "plain.onnx", input_names=list(inputs), opset_version=18, verbose=False
    )
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it slows whichever runs next
    session = onnxruntime.InferenceSession(directory / "plain.onnx", options, ["CPUExecutionProvider"])
    (directory / "optimized.onnx").write_bytes(serialize_onnx(optimize_for_inference(exportable, "fp32")))
    optimized = CpuSession(directory / "optimized.onnx")
    return {
        "eager": _make_torch_call(plain, inputs),
        "torch.compile": _make_torch_call(
            torch.compile(deepcopy(plain), dynamic=False, options={"freezing": True}), inputs
        ),
        "plain ONNX": lambda: session.run(None, inputs)[0],
        "inpaintrt": lambda: optimized(**inputs)["output"],
    }


def run_benchmark(data_directory: Path | None, output_directory: Path) -> dict[str, Any]:
    results = {}
    with TemporaryDirectory() as directory:
        for name, checkpoint in prepare_checkpoints(Path(directory)).items():
            exportables = load_exportables(checkpoint)
            exportable, inputs = [*exportables.values()][-1], _make_inputs(exportables)
            calls = _make_cpu_calls(exportable, inputs, Path(directory))
            expected = calls["eager"]().astype(int)
            agreement = min(float((np.abs(call() - expected) <= 1).mean()) for call in calls.values())
            assert agreement >= 0.999, f"the forms of {name} disagree, so their times do not compare"
            times = time_interleaved(calls, 9 if "paper" in name else 40)
            ratio = min(ms for form, ms in times.items() if form != "inpaintrt") / times["inpaintrt"]
            results[name] = {"ms": times, "times faster": ratio}
    return results
