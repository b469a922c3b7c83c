"""From a scene model to a deployment package."""

import hashlib
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from inpaintrt.artifacts.metadata import InputShape, read_info
from inpaintrt.artifacts.subgraph import extract_network
from inpaintrt.backends.session import get_shape_limits
from inpaintrt.packaging.directory import check_replaceable, write_directory
from inpaintrt.packaging.manifest import MANIFEST_NAME, Manifest
from inpaintrt.packaging.models import PackagedModel, resolve_model
from inpaintrt.packaging.references import compute_references
from inpaintrt.packaging.rendering import render_templates
from inpaintrt.packaging.triton import make_repository


def write_package(
    model: str | Path,
    output_directory: Path,
    package_format: Literal["triton", "cpp"],
    frame_shape: InputShape | None = None,
    precision: str | None = None,
    source: Path | None = None,
) -> PackagedModel:
    """Write a package, and return the model in it.

    Args:
        model: A shipped scene model's name, an ONNX file or, for "triton", a TensorRT engine.
        output_directory: A new or empty directory, or an unedited package, which is replaced.
        package_format: "triton" for a model repository, or "cpp" for a CMake project.
        frame_shape: The shape of the frame graph to compose. By default "triton" serves `model` as it is, and "cpp"
            composes one for 1920x1080 unless `model` is a frame graph.
        precision: "fp32" (the default) or "fp16", for a shipped model.
        source: The ONNX file that an engine was built from, unless that is a shipped model.

    Raises:
        InputError: An argument is unsuitable, or `model` is damaged. Nothing is written.
    """
    check_replaceable(output_directory)
    packaged = resolve_model(model, frame_shape, precision, source, needs_frame=package_format == "cpp")
    if package_format == "triton":
        model_path, files = make_repository(packaged)
    else:
        model_path, files = "model.onnx", {"model.onnx": packaged.graph}
    files |= render_templates(package_format, description=packaged.describe())

    backend = "cpu" if find_spec("onnxruntime") else "opencv"  # never a GPU, which is what the references check
    cases, references = compute_references(packaged.graph, packaged.shape_range, backend, "reference")
    files |= references
    network_cases: list[str] = []
    if not packaged.engine:  # an engine has no separate network
        network = extract_network(packaged.graph)
        shape_range = get_shape_limits(read_info(network), {})
        network_cases, references = compute_references(network, shape_range, backend, "reference/network")
        files |= references

    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    manifest = Manifest(package_format, model_path, backend, cases, network_cases, digests)
    write_directory(output_directory, files | {MANIFEST_NAME: manifest.serialize()})
    return packaged
