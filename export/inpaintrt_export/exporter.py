"""From checkpoints to a verified ONNX model."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import onnx

from inpaintrt.arrays import Array, get_window_size
from inpaintrt.artifacts.bundles import SHIPPED_GRAPHS, list_graphs, write_model_atomically
from inpaintrt.artifacts.composition import compose_crop_graph, compose_program
from inpaintrt.artifacts.metadata import GraphInfo, InputShape, read_graph_bytes, read_info
from inpaintrt.checks import Report
from inpaintrt.errors import InputError
from inpaintrt.pipelines.scene.sessions import select_smooth_graph
from inpaintrt_export.graphs.composed import UNCHECKED_FRAME_TENSORS, get_frame_program, list_stages
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.graphs.fixed_mask import find_frame_window
from inpaintrt_export.importers.signature import SignatureOptions, resolve_signature
from inpaintrt_export.onnx_writer import serialize_onnx, to_onnx
from inpaintrt_export.passes.deploy_form import optimize_for_inference
from inpaintrt_export.passes.graph.simplify import keep_output_shapes, simplify_graph
from inpaintrt_export.passes.graph.static import simplify_static_graph
from inpaintrt_export.passes.precision.int8 import generate_int8_models
from inpaintrt_export.verification.parity import verify_artifact
from inpaintrt_export.verification.runner import parse_model, serialize_model
from inpaintrt_export.verification.samples import load_photo_samples, make_test_samples

log = logging.getLogger("inpaintrt")
_HARD_CASE_SIZE = 112  # `verify` uses other sizes, and so other holes


class ParityError(Exception):
    def __init__(self, report: Report) -> None:
        super().__init__("; ".join(report.findings))
        self.report = report


@dataclass(frozen=True)
class FrameOptions:
    """Selects a frame graph. It places `tile_count` tiles, unless it is for a fixed `mask` of the frame's size.

    With `video` it is a stream graph. `pixel_format` is "rgb" or "nv12".
    """

    shape: InputShape
    tile_count: int | None = None
    mask: Array | None = None
    video: bool = False
    pixel_format: Literal["rgb", "nv12"] = "rgb"

    def make_info(self, crop: GraphInfo) -> GraphInfo:
        """Raises InputError if the crop graph `crop` cannot serve these options."""
        if self.mask is None:
            info = crop.with_frame_shape(self.shape, self.tile_count)
        elif self.tile_count is not None or not self.mask.any():
            raise InputError("a fixed `mask` must mark a hole, and its tiles are planned, so it takes no `tile_count`")
        else:
            info = crop.with_fixed_mask(self.mask)
        info = info.with_state(*get_window_size(find_frame_window(info, crop))) if self.video else info
        return info.with_nv12() if self.pixel_format == "nv12" else info


def _trace_graph(exportable: ExportableModel, precision: str, stages: tuple[str, ...]) -> bytes:
    """Return the graph with `stages`. A shipped checkpoint's is the shipped graph, which saves tracing it."""
    info = replace(exportable.info, precision=precision, stages=stages)
    for graph in (graph for name in SHIPPED_GRAPHS for graph in list_graphs(name, precision)):
        shipped = read_info(graph)
        if shipped.stages[:2] == stages[:2] and replace(shipped, stages=stages) == info:  # "detail" has no nodes
            onnx.helper.set_model_props(model := onnx.load_from_string(read_graph_bytes(graph)), info.to_metadata())
            return model.SerializeToString()
    network = serialize_onnx(optimize_for_inference(exportable, precision))
    return compose_crop_graph(network, stages) if stages else network


def compile_frame_graph(crop: bytes, options: FrameOptions) -> bytes:
    """Return the frame graph around the crop graph `crop`, without the nodes that its fixed shapes make constant."""
    crop_info = read_info(crop)
    info = options.make_info(crop_info)
    graphs = {"crop": crop, "smooth": select_smooth_graph(crop, crop_info) or crop}
    model = parse_model(compose_program(get_frame_program(info, crop_info), graphs, info))
    simplify_static_graph(model, UNCHECKED_FRAME_TENSORS)
    return serialize_model(model)


def _generate_int8_graphs(exportable: ExportableModel, calibration: Path) -> Iterator[bytes]:
    """Each graph keeps more of the sensitive convolutions in FP32 than the one before."""
    model = to_onnx(exportable)
    with keep_output_shapes(model):
        simplify_graph(model)
    signature = resolve_signature(model.graph, SignatureOptions(mask_values=(0, 1)))
    samples = load_photo_samples(signature, exportable.info.working_size, calibration)
    hard_cases = make_test_samples(signature, _HARD_CASE_SIZE)  # or high contrast would be clipped
    for quantized, sensitive in generate_int8_models(model, [*samples.values(), *hard_cases.values()]):
        log.info("calibrated on %d photos; %d sensitive convolutions stay in FP32", len(samples), len(sensitive))
        yield serialize_model(quantized)
        log.info("that graph fails verification")


def export_model(
    exportables: dict[str, ExportableModel],
    output_path: Path,
    precision: str,
    frame: FrameOptions | None = None,
    texture: bool = True,
    calibration: Path | None = None,
) -> Report:
    """Write `exportables` to `output_path`. A scene network becomes a crop graph or, with `frame`, a frame graph.

    The precision "int8" is calibrated on the photos in `calibration`.

    Raises:
        InputError: `output_path` or `calibration` is unsuitable, or a scene option is given for another network.
        ParityError: A graph differs from PyTorch, so nothing was written.
    """
    if "scene" not in exportables and (frame or not texture):
        raise InputError("`frame` and `texture=False` are for a scene checkpoint")
    if "scene" not in exportables and precision == "int8":
        raise InputError('`precision="int8"` is for a scene checkpoint: use fp16')
    if (precision == "int8") != (calibration is not None):
        raise InputError('`precision="int8"` and `calibration`, a directory of typical photos, go together')
    stages = list_stages(exportables["scene"], texture) if "scene" in exportables else ()
    if frame:
        frame.make_info(exportables["scene"].info)  # before the slow steps
    with write_model_atomically(output_path, list(exportables), ".onnx") as (temporary_path, files):
        candidates: Iterable[dict[str, bytes]]
        if calibration:
            networks = _generate_int8_graphs(optimize_for_inference(exportables["scene"], precision), calibration)
            candidates = ({"scene": compose_crop_graph(network, stages)} for network in networks)
        else:
            candidates = [{task: _trace_graph(x, precision, stages) for task, x in exportables.items()}]
        for graphs in candidates:
            for task, graph in graphs.items():
                files[task].write_bytes(compile_frame_graph(graph, frame) if frame else graph)
            if (report := verify_artifact(exportables, temporary_path, "cpu")).passed:
                return report
        raise ParityError(report)
