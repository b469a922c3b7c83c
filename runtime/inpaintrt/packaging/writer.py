"""From a scene model to a deployment package."""

import hashlib
from pathlib import Path
from typing import Literal

from inpaintrt.artifacts.bundles import SHIPPED_DIRECTORY, SHIPPED_GRAPHS, list_graphs
from inpaintrt.artifacts.metadata import InputShape, read_info
from inpaintrt.packaging.directory import check_replaceable, write_directory
from inpaintrt.packaging.manifest import MANIFEST_NAME, Manifest
from inpaintrt.packaging.models import PackagedModel, resolve_model
from inpaintrt.packaging.references import compute_references
from inpaintrt.packaging.rendering import render_templates
from inpaintrt.packaging.triton import make_repository
from inpaintrt.pipelines.scene.upscaling import get_cpu_backend


def write_package(
    model: str | Path,
    output_directory: Path,
    package_format: Literal["triton", "cpp", "gstreamer"],
    frame_shape: InputShape | None = None,
    precision: str | None = None,
    source: Path | None = None,
) -> PackagedModel:
    """Write a package, and return the model in it.

    Args:
        model: A shipped scene model's name, an ONNX file or, for "triton", a TensorRT engine.
        output_directory: A new or empty directory, or an unedited package, which is replaced.
        package_format: "triton" for a model repository, "cpp" for a C++ sample, or "gstreamer" for an element.
        frame_shape: The shape of the frame graph to compose. By default "triton" serves `model` as it is, and the
            other formats compose one for 1920x1080 unless `model` is a frame graph.
        precision: "fp32" (the default) or "fp16", for a shipped model.
        source: The ONNX file that an engine was built from, unless that is a shipped model.

    Raises:
        InputError: An argument is unsuitable, or `model` is damaged. Nothing is written.
    """
    check_replaceable(output_directory)
    packaged = resolve_model(model, frame_shape, precision, source, needs_frame=package_format != "triton")
    if package_format == "triton":
        model_path, files = make_repository(packaged)
    else:
        model_path, files = "model.onnx", {"model.onnx": packaged.graph}
    files |= render_templates(package_format, packaged)

    backend = get_cpu_backend()  # never a GPU, which is what the references check
    cases, references = compute_references(packaged.graph, packaged.shape_range, backend, not packaged.engine)
    files |= references
    network_cases = [case for case in cases if f"{case}/network.png" in files]
    shipped = (read_info(list_graphs(name)[0]) for name in SHIPPED_GRAPHS)
    if any(info.checkpoint_sha256 == packaged.info.checkpoint_sha256 for info in shipped):
        files["NOTICE.md"] = (SHIPPED_DIRECTORY / "NOTICE.md").read_bytes()

    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    manifest = Manifest(package_format, model_path, backend, cases, network_cases, digests)
    write_directory(output_directory, files | {MANIFEST_NAME: manifest.serialize()})
    return packaged
