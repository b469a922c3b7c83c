"""Comparing an artifact with the checkpoint that it came from."""

from contextlib import closing
from pathlib import Path

import numpy as np

from inpaintrt.arrays import Array, Tensors, resize
from inpaintrt.artifacts.bundles import list_graph_files
from inpaintrt.artifacts.metadata import GraphSource
from inpaintrt.artifacts.subgraph import extract_network
from inpaintrt.backends.registry import Model, get_backend, open_model, open_session
from inpaintrt.backends.session import InferenceSession
from inpaintrt.checks import Comparison, Report
from inpaintrt.errors import InputError
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.torch_backend import TorchSession
from inpaintrt_export.verification.cases import generate_cases, load_photos
from inpaintrt_export.verification.divergence import describe_divergence
from inpaintrt_export.verification.finished import NetworkRunners, check_finished_graph


def verify_artifact(
    exportables: dict[str, ExportableModel], artifact: str | Path, backend: str, data_directory: Path | None = None
) -> Report:
    """Compare `artifact`, run on `backend`, with `exportables` on photos and on edge cases.

    The photos are those in `data_directory`, or the samples.

    Raises:
        InputError: `artifact` cannot be opened, or is of another kind or size than `exportables`.
    """
    report = Report()
    with closing(open_model(artifact, backend)) as model:
        if any(task not in exportables or not _has_inputs_of(x, exportables[task]) for task, x in model.graphs.items()):
            raise InputError(f"{artifact} is a {model.task} model of another kind or size than the checkpoint")
        photos = load_photos(data_directory, model.task != "scene")
        files = dict(zip(model.graphs, list_graph_files(model.path), strict=False))
        files = {task: file for task, file in files.items() if file.suffix == ".onnx"}
        if model.main.info.stages:
            _verify_finished_graph(report, exportables, model, files.get("scene"), photos)
        else:
            for task, session in model.graphs.items():
                _verify_network(report, exportables, session, model.backend, files.get(task), photos)
        for task, session in model.graphs.items():
            if not report.passed and session.info.checkpoint_sha256 != exportables[task].info.checkpoint_sha256:
                report.findings.append(f"{task} was exported from another checkpoint")
    return report


def _has_inputs_of(session: InferenceSession, exportable: ExportableModel) -> bool:
    info = exportable.info.with_frame_shape(session.max_shape) if session.info.frame_size else exportable.info
    return session.info.inputs == info.inputs


def _verify_finished_graph(
    report: Report, exportables: dict[str, ExportableModel], model: Model, file: Path | None, photos: dict[str, Array]
) -> None:
    graph = extract_network(file.read_bytes()) if file else None
    runners = NetworkRunners.create(exportables["scene"], graph)
    checks = list(check_finished_graph(runners, model, file, photos))  # first, since it also runs the network
    if graph:
        with closing(open_session(graph, model.backend)) as session:
            _verify_network(report, exportables, session, model.backend, graph, photos, runners)
    elif model.main.info.is_crop_graph:  # a frame engine has no separate network
        with closing(open_model(model.path, model.backend, network_only=True)) as networks:
            _verify_network(report, exportables, networks.main, model.backend, None, photos, runners)
    report.checks.extend(checks)
    if failed := next((check for check in checks if not check.passed), None):
        report.findings.append(f"the {failed.graph} differs on '{failed.case}' ({failed.runner})")


def _verify_network(
    report: Report,
    exportables: dict[str, ExportableModel],
    session: InferenceSession,
    backend: str,
    graph: GraphSource | None,
    photos: dict[str, Array],
    runners: NetworkRunners | None = None,
) -> None:
    """`graph` is the session's ONNX graph, if it has one."""
    task, failed = session.info.task, None
    runners = runners or NetworkRunners.create(exportables[task], graph)
    reference, probe = runners.reference, runners.probe
    hides_overflow = session.info.precision == "fp16" and "fp16" not in get_backend(backend).precisions
    for case, inputs in generate_cases(session, photos):
        inputs |= _make_face_inputs(inputs, exportables) if task == "generator" else {}
        expected, probed = reference(**inputs), probe(**inputs) if probe else {}
        runs = {backend: probed | session(**inputs)} | ({"true fp16": probed} if probe and hides_overflow else {})
        for runner, actual in runs.items():
            report.checks.append(
                check := Comparison(session.info, runner, case, inputs, actual, expected).check_network()
            )
            failed = failed or (None if check.passed else (case, inputs))
    if failed:
        report.findings.append(
            f"{task} fails on '{failed[0]}': {describe_divergence(exportables[task], graph, failed[1])}"
        )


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
