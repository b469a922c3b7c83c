"""Comparing a package's model with its reference outputs, without PyTorch."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from inpaintrt.artifacts.subgraph import extract_network
from inpaintrt.backends.registry import open_model, open_session
from inpaintrt.backends.session import InferenceSession
from inpaintrt.checks import Comparison, Report
from inpaintrt.errors import DamagedArtifactError
from inpaintrt.packaging.manifest import read_manifest
from inpaintrt.packaging.nv12 import unpack_nv12
from inpaintrt.packaging.references import read_reference, run_frames, select_network_outputs


def verify_package(directory: Path, backend: str = "auto") -> Report:
    """Run the package's model on `backend`, and compare it with the reference outputs.

    The finished image has a perceptual bound, since rounding may select other texture offsets. The network alone has
    the tight bound of its precision, which is what tells one model from a similar one.

    Raises:
        InputError: `directory` is not a package, or `backend` cannot run its model.
        DamagedArtifactError: The manifest, the model or a reference file is missing or corrupt.
    """
    manifest, report = read_manifest(directory), Report()
    path = directory / manifest.model
    if not path.is_file():
        raise DamagedArtifactError(f"{path} is missing: copy or package it again")

    def run_cases(session: InferenceSession, cases: list[str], expected_name: str = "output") -> Iterator[Comparison]:
        frames = [{x: read_reference(directory, manifest, case, x) for x in ("image", "mask")} for case in cases]
        for case, inputs, actual in zip(cases, frames, run_frames(session, frames), strict=True):
            expected = read_reference(directory, manifest, case, expected_name).reshape(actual["output"].shape)
            mask = actual.pop("hole", inputs["mask"])
            if expected.ndim == 3:
                actual["output"], expected = unpack_nv12(actual["output"]), unpack_nv12(expected)
            yield Comparison(session.info, model.backend, Path(case).name, {"mask": mask}, actual, {"output": expected})

    with closing(open_model(path, backend)) as model:
        report.checks.extend(x.check_finished_image() for x in run_cases(model.main, manifest.cases))
    if manifest.network_cases:
        is_first_format = model.main.info.stage_version == 1  # its network has cases of its own
        if not (graph := (extract_network if is_first_format else select_network_outputs)(path.read_bytes())):
            raise DamagedArtifactError(f"{path} is not the file that was packaged, and does not name its network")
        with closing(open_session(graph, model.backend)) as network:
            comparisons = run_cases(network, manifest.network_cases, "output" if is_first_format else "network")
            report.checks.extend(x.check_network() for x in comparisons)

    if failed := next((check for check in report.checks if not check.passed), None):
        report.findings.append(f"the {failed.graph} graph differs from the reference on '{failed.case}'")
        if not manifest.is_unchanged(directory, manifest.model):
            report.findings.append(f"{path} is not the file that was packaged")
    return report
