"""Comparing an artifact with the checkpoint that it came from."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from inpaintrt.arrays import Array, Tensors, resize
from inpaintrt.artifacts.engines import locate_companions
from inpaintrt.artifacts.metadata import GraphSource, read_graph_bytes
from inpaintrt.artifacts.subgraph import extract_network
from inpaintrt.backends.registry import Model, get_backend, open_model, open_session
from inpaintrt.checks import Comparison, Report
from inpaintrt.errors import InputError
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.torch_backend import TorchSession
from inpaintrt_export.verification.cases import generate_cases, load_photos
from inpaintrt_export.verification.composed import Result, check_composed_graph
from inpaintrt_export.verification.divergence import describe_divergence
from inpaintrt_export.verification.runner import GraphRunner, parse_model


def verify_artifact(
    exportables: dict[str, ExportableModel], artifact: str | Path, backend: str, data_directory: Path | None = None
) -> Report:
    """Compare `artifact`, run on `backend`, with `exportables` on photos and on edge cases.

    The photos are those in `data_directory`, or the samples.

    Raises:
        InputError: `artifact` cannot be opened, or is of another kind or size than `exportables`.
    """
    report = Report()
    with closing(_open_comparable_model(artifact, backend)) as model:
        for task, session in model.graphs.items():
            network = exportables.get(task)
            if not network or not (session.info.frame_size or session.info.inputs == network.info.inputs):
                raise InputError(f"{artifact} is a {model.task} model of another kind or size than the checkpoint")
        photos = load_photos(data_directory, model.task != "scene")
        for task, session in model.graphs.items():
            source, network = model.sources[task], exportables[task]
            graph = source if isinstance(source, bytes) or source.suffix == ".onnx" else None
            if session.info.stages:
                results = list(check_composed_graph(network, model, graph, photos))
            else:
                results = list(_check_network(exportables, model, task, graph, photos))
            report.checks.extend(check for check, _ in results)
            failures = [(check, inputs) for check, inputs in results if not check.passed]
            for check, inputs in [failure for failure in failures if failure[1]][:1] or failures[:1]:
                cause = f": {describe_divergence(network, graph, *inputs)}" if inputs else ""
                report.findings.append(f"the {check.graph} differs on '{check.case}' ({check.runner}){cause}")
            if failures and session.info.checkpoint_sha256 != network.info.checkpoint_sha256:
                report.findings.append(f"{task} was exported from another checkpoint")
    return report


def _open_comparable_model(artifact: str | Path, backend: str) -> Model:
    """The stages of format version 1 have no modules in this release, so its network is compared alone."""
    model = open_model(artifact, backend)
    if model.main.info.stage_version > 1 or not model.main.info.stages:
        return model
    model.close()
    network: GraphSource | None
    if Path(artifact).suffix != ".engine":
        network = extract_network(read_graph_bytes(model.sources["scene"]))
    elif not (network := locate_companions(Path(artifact)).get("smooth")):
        raise InputError(f"{artifact} is a frame engine of release 0.4.0: verify the ONNX file that it was built from")
    return replace(model, graphs={"scene": open_session(network, model.backend)}, sources={"scene": network})


def _check_network(
    exportables: dict[str, ExportableModel],
    model: Model,
    task: str,
    graph: GraphSource | None,
    photos: dict[str, Array],
) -> Iterator[Result]:
    """`graph` is the session's ONNX graph, if it has one."""
    session, reference = model.graphs[task], TorchSession(exportables[task])
    probe = GraphRunner(parse_model(graph), count_non_finite=True) if graph else None
    hides_overflow = session.info.precision == "fp16" and "fp16" not in get_backend(model.backend).precisions
    for case, inputs in generate_cases(session, photos):
        inputs |= _make_face_inputs(inputs, exportables) if task == "generator" else {}
        expected, probed = reference(**inputs), probe({x: inputs[x] for x in session.info.inputs}) if probe else {}
        runs = {model.backend: probed | session(**inputs)} | ({"true fp16": probed} if probe and hides_overflow else {})
        for runner, actual in runs.items():
            yield Comparison(session.info, runner, case, inputs, actual, expected).check_network(), (inputs, inputs)


def _make_face_inputs(inputs: Tensors, exportables: dict[str, ExportableModel]) -> Tensors:
    """Predicted landmarks, and the mirror image as the reference."""
    predictor, encoder = TorchSession(exportables["landmarks"]), TorchSession(exportables["identity"])
    size = predictor.info.working_size

    def predict_landmarks(images: Array) -> Array:
        crops = np.stack([resize(image, size, size) for image in images])
        points = predictor(image=crops, mask=np.zeros_like(crops[..., :1]))["points"]
        return (points + 0.5) * (images.shape[1] / size) - 0.5

    reference = np.ascontiguousarray(inputs["image"][:, :, ::-1])
    return {
        "landmarks": predict_landmarks(inputs["image"]),
        "identity": encoder(image=reference)["code"],
        "reference": reference,
        "reference_landmarks": predict_landmarks(reference),
    }
