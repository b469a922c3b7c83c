"""From a foreign inpainting graph to a scene model that passes a trial fill."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx_ir as ir

from inpaintrt.artifacts.bundles import write_model_atomically
from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt.errors import InputError
from inpaintrt.io.files import compute_sha256
from inpaintrt_export.importers.loading import detect_precision, load_foreign_model
from inpaintrt_export.importers.signature import (
    MIGAN_FEATHER_RADIUS,
    Signature,
    SignatureOptions,
    describe_interface,
    resolve_signature,
)
from inpaintrt_export.importers.sizes import find_multiple, set_input_size
from inpaintrt_export.importers.trial import run_trial_fill
from inpaintrt_export.importers.wrapper import INPUT_SPECS, wrap_network
from inpaintrt_export.verification.runner import serialize_model

_DEFAULT_SIZE = 512
_COMMON_RANGES = ((0, 1), (-1, 1), (0, 255))


def _check_inputs(graph: ir.Graph, signature: Signature) -> None:
    batch, _, height, width = signature.get_shape(signature.image)
    if any(value is not signature.image and value is not signature.mask for value in graph.inputs):
        raise InputError(f"{describe_interface(graph)}, but adopt supplies only an image and a mask")
    if batch not in (None, 1) or (height is None) != (width is None):
        raise InputError(f"{describe_interface(graph)}: export it for a batch of 1, with both sides fixed or both free")
    if height and signature.options.size not in (None, height):
        raise InputError(f"`size` is for a graph of dynamic size, and {describe_interface(graph)}")


def _wrap_copy(model: ir.Model, options: SignatureOptions, multiple: int) -> ir.Model:
    model = model.clone()
    wrap_network(model, resolve_signature(model.graph, options), multiple)
    return model


def _suggest_options(model: ir.Model, signature: Signature, size: int, multiple: int) -> str:
    """Name the change of output range, mask polarity or dilation with which the trial fill is best."""
    ranges: list[dict[str, Any]] = [{}, *({"output_range": x} for x in _COMMON_RANGES)]
    changes = [*ranges[1:], *(x | {"mask_values": signature.mask_values[::-1]} for x in ranges)]
    changes.append({"dilation": (signature.options.dilation or 0) + MIGAN_FEATHER_RADIUS})
    results = [run_trial_fill(_wrap_copy(model, replace(signature.options, **x), multiple), size) for x in changes]
    passed = [(round(x.error), index) for index, x in enumerate(results) if not x.fault]
    if not passed:
        return "check `input_range`, `mean`, `std`, `output_range` and `mask_values`, or skip the trial with `trial`"
    return "it passes with " + " ".join(
        f"`{name}={','.join(f'{x:g}' for x in value) if isinstance(value, tuple) else value}`"
        for name, value in changes[min(passed)[1]].items()
    )


def adopt_model(path: Path, output_path: Path, options: SignatureOptions, trial: bool = True) -> tuple[str, GraphInfo]:
    """Write the wrapped model, and return the name of its signature and its metadata.

    Raises:
        InputError: The graph's signature is unsuitable, or its trial fill cannot be right. Nothing is written.
    """
    model = load_foreign_model(path, output_path)
    if "task" in model.metadata_props and "format_version" in model.metadata_props:
        raise InputError(f"{path} was written by inpaintrt, so the other commands take it as it is")
    signature = resolve_signature(model.graph, options)
    _check_inputs(model.graph, signature)
    fixed_side = max(side or 0 for side in signature.get_shape(signature.image)[2:])
    size = fixed_side or options.size or _DEFAULT_SIZE

    with write_model_atomically(output_path, ["scene"], ".onnx") as (temporary_path, _):
        multiple = 1 if fixed_side else options.multiple
        if not fixed_side and (trial or multiple is None):
            multiple = find_multiple(model, signature, size)
        if multiple is None:
            set_input_size(model, signature, size)
            signature, multiple = resolve_signature(model.graph, options), 1
        wrapped = _wrap_copy(model, signature.options, multiple)
        if trial and (fault := run_trial_fill(wrapped, size).fault):
            advice = _suggest_options(model, signature, size, multiple)
            raise InputError(f"{path} fails a trial fill as {signature.name}, since {fault}: {advice}")
        precision, digest = detect_precision(model), compute_sha256(path)
        info = GraphInfo("scene", INPUT_SPECS, size, size, precision, digest, min_context=size, max_batch=1)
        wrapped.metadata_props.update(info.to_metadata())
        temporary_path.write_bytes(serialize_model(wrapped))
    return signature.name, info
