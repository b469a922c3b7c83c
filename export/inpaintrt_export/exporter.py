"""From checkpoints to a verified ONNX model."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from inpaintrt.artifacts.bundles import write_model_atomically
from inpaintrt.artifacts.composition import compose_crop_graph, compose_frame_graph
from inpaintrt.artifacts.metadata import InputShape
from inpaintrt.checks import Report
from inpaintrt.errors import InputError
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.importers.signature import SignatureOptions, resolve_signature
from inpaintrt_export.onnx_writer import serialize_onnx, to_onnx
from inpaintrt_export.passes.graph.simplify import keep_output_shapes, simplify_graph
from inpaintrt_export.passes.optimize import optimize_for_inference
from inpaintrt_export.passes.precision.int8 import lower_to_int8
from inpaintrt_export.verification.parity import verify_artifact
from inpaintrt_export.verification.runner import serialize_model
from inpaintrt_export.verification.samples import load_photo_samples, make_test_samples

log = logging.getLogger("inpaintrt")
_MAX_INT8_ATTEMPTS = 4


class ParityError(Exception):
    def __init__(self, report: Report) -> None:
        super().__init__("; ".join(report.findings))
        self.report = report


def _add_stages(network: bytes, frame_shape: InputShape | None, texture: bool) -> bytes:
    return compose_frame_graph(network, frame_shape, texture) if frame_shape else compose_crop_graph(network, texture)


def _generate_int8_graphs(exportable: ExportableModel, calibration: Path) -> Iterator[bytes]:
    """Each graph keeps one more of the last convolutions in FP32, since their rounding reaches the pixels directly."""
    model = to_onnx(exportable)
    with keep_output_shapes(model):
        simplify_graph(model)
    signature = resolve_signature(model.graph, SignatureOptions(mask_values=(0, 1)))
    samples = load_photo_samples(signature, exportable.info.working_size, calibration)
    hard_cases = make_test_samples(signature, exportable.info.working_size)  # or high contrast would be clipped
    for last_fp32_count in range(_MAX_INT8_ATTEMPTS):
        quantized, sensitive = lower_to_int8(model, [*samples.values(), *hard_cases.values()], last_fp32_count)
        log.info("calibrated on %d photos; %d sensitive convolutions stay in FP32", len(samples), len(sensitive))
        yield serialize_model(quantized)
        log.info("that graph fails verification")


def export_model(
    exportables: dict[str, ExportableModel],
    output_path: Path,
    precision: str,
    frame_shape: InputShape | None = None,
    texture: bool = True,
    calibration: Path | None = None,
) -> Report:
    """Write `exportables` to `output_path`. A scene network becomes a crop graph or, with `frame_shape`, a frame graph.

    The precision "int8" is calibrated on the photos in `calibration`.

    Raises:
        InputError: `output_path` or `calibration` is unsuitable, or a scene option is given for another network.
        ParityError: A graph differs from PyTorch, so nothing was written.
    """
    if "scene" not in exportables and (frame_shape or not texture):
        raise InputError("--frame and --no-texture are for a scene checkpoint")
    if "scene" not in exportables and precision == "int8":
        raise InputError("--precision int8 is for a scene checkpoint: use fp16")
    if (precision == "int8") != (calibration is not None):
        raise InputError("--precision int8 and --calibration, a directory of typical photos, go together")
    with write_model_atomically(output_path, list(exportables), ".onnx") as (temporary_path, files):
        forms = {task: optimize_for_inference(exportable, precision) for task, exportable in exportables.items()}
        candidates: Iterable[dict[str, bytes]] = (
            ({"scene": graph} for graph in _generate_int8_graphs(forms["scene"], calibration))
            if calibration
            else [{task: serialize_onnx(form) for task, form in forms.items()}]
        )
        for graphs in candidates:
            for task, graph in graphs.items():
                files[task].write_bytes(_add_stages(graph, frame_shape, texture) if task == "scene" else graph)
            if (report := verify_artifact(exportables, temporary_path, "cpu")).passed:
                return report
        raise ParityError(report)
