"""The `export`, `verify`, `optimize` and `adopt` commands."""

import json
import sys
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from typer import Argument, Exit, Option, Typer

from inpaintrt.cli.options import BackendOption, JsonOption, parse_frame_shape
from inpaintrt.cli.tables import print_table
from inpaintrt.errors import InputError
from inpaintrt.io.decode import read_photo
from inpaintrt.io.masks import find_hole
from inpaintrt_export.signature_flags import ALL_FLAGS, INPUT_FLAGS, add_signature_flags

if TYPE_CHECKING:
    from inpaintrt.checks import Report

app = Typer()
Checkpoint = Annotated[str, Argument(help="scene, face, a run's directory or a .safetensors file.")]
Landmarks = Annotated[str, Option(help="face: the landmark predictor's checkpoint.")]
Detector = Annotated[str, Option(help="face: the detector's checkpoint.")]
OnnxOutput = Annotated[Path, Option("--out", "-o", help="The .onnx file to write.")]
Precision = Annotated[
    Literal["fp32", "fp16", "int8"], Option(help="fp32 for CPUs, fp16 for GPUs, or int8 with --calibration.")
]
_HEADINGS = ("graph", "precision", "runner", "case", "hole PSNR", "% within 1", "worst error", "non-finite", "result")


def _print_report(report: "Report", as_json: bool = False) -> None:
    if as_json:
        checks = [vars(check) for check in report.checks]
        print(json.dumps({"passed": report.passed, "findings": report.findings, "checks": checks}, indent=2))
    else:
        rows = (
            (
                *astuple(c)[:5],
                c.within_one_level and 100 * c.within_one_level,
                f"{c.worst_error:.3g}",
                c.non_finite,
                "ok" if c.passed else "FAILED",
            )
            for c in report.checks
        )
        print_table(_HEADINGS, rows)
    for finding in report.findings:
        print(finding, file=sys.stderr)
    if not report.passed:
        raise Exit(1)


@app.command()
def export(
    checkpoint: Checkpoint,
    out: Annotated[Path, Option("--out", "-o", help="An .onnx file, or a directory for the face model.")],
    precision: Precision = "fp32",
    calibration: Annotated[Path | None, Option(help="int8: a directory of typical photos.")] = None,
    frame: Annotated[
        str | None, Option(metavar="WxH", help="scene: a fixed-shape graph for whole frames, such as 1920x1080.")
    ] = None,
    tiles: Annotated[
        int | None, Option(help="With --frame: how many tiles run. More are sharper and slower. Default: 4.")
    ] = None,
    mask: Annotated[Path | None, Option(help="With --frame: a mask to compile in, such as a logo's.")] = None,
    video: Annotated[
        bool, Option("--video", help="With --frame: a stream graph, which fills from earlier frames through a state.")
    ] = False,
    pixel_format: Annotated[Literal["rgb", "nv12"], Option(help="With --frame: the frames' layout.")] = "rgb",
    texture: Annotated[bool, Option(help="scene: add texture where the network draws too little.")] = True,
    landmarks: Landmarks = "landmarks",
    detector: Detector = "detector",
) -> None:
    """Write a checkpoint as a self-contained ONNX model, after verifying it."""
    frame_shape = parse_frame_shape(frame) if frame else None
    if not frame_shape and (mask or tiles is not None or video or pixel_format != "rgb"):
        raise InputError("--video, --pixel-format, --mask and --tiles need --frame")
    hole_mask = None
    if frame_shape and mask:
        hole_mask = find_hole(read_photo(mask).pixels, np.zeros((*frame_shape[1:], 3), np.uint8))
    from inpaintrt_export.exporter import FrameOptions, ParityError, export_model
    from inpaintrt_export.graphs.networks import load_model_exportables

    options = FrameOptions(frame_shape, tiles, hole_mask, video, pixel_format) if frame_shape else None
    try:
        report = export_model(
            load_model_exportables(checkpoint, landmarks, detector), out, precision, options, texture, calibration
        )
    except ParityError as error:
        print(f"{out} was not written", file=sys.stderr)
        report = error.report
    else:
        print(f"wrote {out} ({precision}); it matches PyTorch in all {len(report.checks)} checks")
        return
    _print_report(report)


@app.command()
def verify(
    checkpoint: Annotated[str, Argument(help="scene, face, a run's directory, a .safetensors file, or a package.")],
    artifact: Annotated[
        str | None, Argument(help="scene, face, an ONNX file, an engine or a bundle. Omit it for a package.")
    ] = None,
    data: Annotated[Path | None, Option(help="A directory of photos to verify on, instead of the samples.")] = None,
    backend: BackendOption = "auto",
    landmarks: Landmarks = "landmarks",
    detector: Detector = "detector",
    as_json: JsonOption = False,
) -> None:
    """Compare a model with its PyTorch checkpoint, or a package with its references. Exits with 1 if they differ."""
    if artifact is None:
        from inpaintrt.packaging.verification import verify_package

        if not Path(checkpoint).is_dir():
            raise InputError(f"{checkpoint} is not a package's directory: name one, or a checkpoint and a model")
        if data or (landmarks, detector) != ("landmarks", "detector"):
            raise InputError("--data, --landmarks and --detector need a checkpoint: a package has its own references")
        return _print_report(verify_package(Path(checkpoint), backend), as_json)
    from inpaintrt_export.graphs.networks import load_model_exportables
    from inpaintrt_export.verification import parity

    _print_report(
        parity.verify_artifact(load_model_exportables(checkpoint, landmarks, detector), artifact, backend, data),
        as_json,
    )


@app.command()
@add_signature_flags(INPUT_FLAGS)
def optimize(
    model: Annotated[Path, Argument(help="Any inpainting model as an FP32 ONNX file.")],
    out: OnnxOutput,
    precision: Precision = "fp32",
    calibration: Annotated[
        Path | None, Option(help="A directory of typical photos, or of .npz files of inputs. int8 needs it.")
    ] = None,
    **signature: Any,
) -> None:
    """Make an ONNX graph faster and safe in FP16, with the same inputs and outputs. Exits with 1 if it differs."""
    from inpaintrt_export.graph_optimizer import VerificationError, optimize_graph
    from inpaintrt_export.importers.signature import SignatureOptions

    try:
        report = optimize_graph(model, out, precision, SignatureOptions(**signature), calibration)
    except VerificationError as error:
        print(*error.report.format_lines(), sep="\n")
        print(f"{out} was not written: {error}", file=sys.stderr)
        raise Exit(1) from error
    print(*report.format_lines(), f"wrote {out} ({report.precision})", sep="\n")


@app.command()
@add_signature_flags(ALL_FLAGS)
def adopt(
    model: Annotated[Path, Argument(help="An inpainting model, such as lama_fp32.onnx or migan_pipeline_v2.onnx.")],
    out: OnnxOutput,
    trial: Annotated[bool, Option(help="Refuse a model whose trial fill cannot be right.")] = True,
    **signature: Any,
) -> None:
    """Wrap someone else's ONNX model so that every other command takes it."""
    from inpaintrt_export.importers.adopt import adopt_model
    from inpaintrt_export.importers.signature import SignatureOptions

    name, info = adopt_model(model, out, SignatureOptions(**signature), trial)
    print(f"wrote {out} ({info.precision}) from {name}")
