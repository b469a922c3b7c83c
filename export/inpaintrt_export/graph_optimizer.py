"""From any inpainting graph to a faster, verified one with the same inputs and outputs."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx_ir as ir

from inpaintrt.arrays import Tensors
from inpaintrt.artifacts.bundles import write_model_atomically
from inpaintrt.errors import InputError
from inpaintrt_export.importers.loading import detect_precision, load_foreign_model
from inpaintrt_export.importers.signature import SignatureOptions, describe_interface, resolve_signature
from inpaintrt_export.passes.graph.divisions import restore_epsilons
from inpaintrt_export.passes.graph.pipeline import run_graph_passes
from inpaintrt_export.passes.precision.half import MAX_HALF_ERROR, lower_to_half
from inpaintrt_export.passes.precision.int8 import MAX_INT8_ERROR, generate_int8_models
from inpaintrt_export.verification.runner import GraphRunner, measure_errors, serialize_model
from inpaintrt_export.verification.samples import (
    DEFAULT_SIZE,
    load_array_samples,
    load_photo_samples,
    make_test_samples,
)

# Fractions of the output's range. "fp16" is the graph as ONNX Runtime runs it on a CPU.
MAX_ERRORS = {"fp32": 1e-3, "true fp16": MAX_HALF_ERROR, "fp16": MAX_HALF_ERROR, "int8": MAX_INT8_ERROR}


@dataclass
class OptimizationReport:
    changes: dict[str, int] = field(default_factory=dict)  # the number of sites, by description
    fp32_nodes: dict[str, str] = field(default_factory=dict)  # the reason, by node name
    precision: str = "fp32"  # of the result
    sample_description: str = ""
    errors: dict[str, dict[str, float]] = field(default_factory=dict)  # by precision and sample

    def list_failures(self) -> list[str]:
        return [
            f"in {precision}, the output differs from the original by {error:.2%} of its range on '{name}'"
            for precision, errors in self.errors.items()
            for name, error in errors.items()
            if error > MAX_ERRORS[precision]
        ]

    def format_lines(self) -> list[str]:
        lines = [f"{count:5} {description}" for description, count in self.changes.items() if count]
        lines = lines or ["no pattern was recognised"]
        for reason, count in Counter(self.fp32_nodes.values()).items():
            names = [name for name, x in self.fp32_nodes.items() if x == reason]
            lines.append(f"{count:5} nodes kept in FP32 for {reason}: {', '.join(names[:4])}{', ...' * (count > 4)}")
        lines.append(f"samples: {self.sample_description}")
        for precision, errors in self.errors.items():
            label = f"{precision}: largest{' RMS' * (precision == 'int8')}"
            worst, limit = max(errors.values()), MAX_ERRORS[precision]
            lines.append(
                f"{label} error {worst:.4%} of the output's range on {len(errors)} samples (limit {limit:.1%})"
            )
        return lines


class VerificationError(Exception):
    def __init__(self, report: OptimizationReport) -> None:
        super().__init__(report.list_failures()[0])
        self.report = report


def _collect_samples(
    model: ir.Model, run: GraphRunner, options: SignatureOptions, directory: Path | None
) -> tuple[dict[str, Tensors], str]:
    """Return the samples by name, those of `directory` first, and a description of them."""
    if directory and (arrays := load_array_samples(model.graph, directory)):
        return arrays, f"the .npz files in {directory}"
    advice = "put sample inputs as .npz files in a `calibration` directory"
    try:
        signature = resolve_signature(model.graph, options)
    except InputError as error:
        raise InputError(f"{error}, or {advice}") from error
    if len(model.graph.inputs) > 1 + (signature.mask is not None):
        raise InputError(f"{describe_interface(model.graph)}, which is more than an image and a mask: {advice}")

    size = options.size or int(model.metadata_props.get("working_size", DEFAULT_SIZE))
    samples = make_test_samples(signature, size)
    batch, _, _, width = signature.get_shape(signature.image)
    for name, shape in (("wide", None if width else (1, 2)), ("batch of 2", None if batch else (2, 1))):
        with suppress(InputError):  # a graph may declare an axis dynamic, and still fail at other sizes
            if shape:
                run(inputs := next(iter(make_test_samples(signature, size, *shape).values())))
                samples[name] = inputs
    low, high = signature.input_range
    description = f"photos and hard cases with {signature.image.name} in {low:g} to {high:g} (see --input-range)"
    return (load_photo_samples(signature, size, directory) if directory else {}) | samples, description


def optimize_graph(
    path: Path, output_path: Path, precision: str, options: SignatureOptions, calibration: Path | None = None
) -> OptimizationReport:
    """Optimise the FP32 graph at `path`, verify it and write it to `output_path`.

    Raises:
        InputError: The graph, `output_path` or `calibration` is unsuitable.
        VerificationError: The result differs from the original, so nothing was written.
    """
    if precision == "int8" and not calibration:
        raise InputError("int8 needs `calibration`, a directory of typical photos")
    model, report = load_foreign_model(path, output_path), OptimizationReport()
    if model.metadata_props.get("stages", "[]") != "[]":
        raise InputError(f"{path} is already optimised: run inpaintrt export on its checkpoint for another precision")
    if (source_precision := detect_precision(model)) != "fp32":
        raise InputError(f"{path} computes in {source_precision}: optimize takes the FP32 graph")

    with write_model_atomically(output_path, ["graph"], ".onnx") as (temporary_path, _):
        reference = model.clone()
        report.changes["deleted epsilons restored, without which a wide hole gives NaN"] = restore_epsilons(reference)
        run_reference = GraphRunner(reference)
        samples, report.sample_description = _collect_samples(model, run_reference, options, calibration)
        expected = list(map(run_reference, samples.values()))
        del run_reference
        if not any(all(np.isfinite(array).all() for array in outputs.values()) for outputs in expected):
            raise InputError(f"{path} gives non-finite outputs on every sample, so nothing can be verified against it")

        def verify_model(label: str) -> bool:
            run = GraphRunner(model, optimize=label != "true fp16")
            errors = measure_errors(run, list(samples.values()), expected, rms=label == "int8")
            report.errors[label] = dict(zip(samples, errors, strict=True))
            return not report.list_failures()

        report.changes |= run_graph_passes(model)
        if verify_model("fp32") and precision != "fp32":
            if precision == "fp16":
                model, report.fp32_nodes = lower_to_half(model, list(samples.values()), expected)
                verify_model("true fp16")
            else:
                model, sensitive = next(generate_int8_models(model, list(samples.values())))
                report.fp32_nodes = dict.fromkeys(sensitive, "accuracy")
            verify_model(precision)
        if report.list_failures():
            raise VerificationError(report)
        report.precision = detect_precision(model)
        if "format_version" in model.metadata_props:
            model.metadata_props["precision"] = report.precision
        temporary_path.write_bytes(serialize_model(model))
    return report
