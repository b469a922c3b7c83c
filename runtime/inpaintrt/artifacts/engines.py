"""An engine on disk: a plain TensorRT plan, and a JSON sidecar that records what it was built for."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from inpaintrt.artifacts.metadata import GraphInfo, InputShape
from inpaintrt.artifacts.migrations import Document, StoredFormat
from inpaintrt.errors import DamagedArtifactError, InputError
from inpaintrt.io.files import write_atomically

_REBUILD = "rebuild it on this device with inpaintrt build MODEL.onnx -o"
_PROFILE_KEYS = ("min", "opt", "max")


def _wrap_single_profile(document: Document) -> Document:
    """Version 1 had exactly one optimization profile."""
    return {key: value for key, value in document.items() if key != "profile"} | {"profiles": [document["profile"]]}


def _list_companions(document: Document) -> Document:
    """Version 2 could record one other engine, the network alone, which draws no texture."""
    return document | {"companions": {"smooth": document["network"]} if "network" in document else {}}


SIDECAR_FORMAT = StoredFormat("engine sidecar", (_wrap_single_profile, _list_companions))


class Profile(NamedTuple):
    """A TensorRT optimization profile."""

    min_shape: InputShape
    opt_shape: InputShape
    max_shape: InputShape

    def __str__(self) -> str:
        return f"{self.min_shape} to {self.max_shape}"


@dataclass(frozen=True)
class Engine:
    plan: bytes
    info: GraphInfo
    profiles: tuple[Profile, ...]
    tensorrt: str
    gpu: str  # a device's name; "any" for TensorRT-RTX, whose plans are portable
    targets: list[str]  # compute capabilities; empty means TensorRT-RTX's default, which is SM 80 and later
    onnx_sha256: str
    axes: dict[str, int] = field(default_factory=dict)  # the dynamic axes that the build pinned

    def check_compatible(self, source: object, tensorrt: str, gpu: str, capability: str) -> None:
        """Raise InputError, naming `source`, unless the plan is for this TensorRT version and this GPU."""
        if self.tensorrt != tensorrt:
            raise InputError(f"{source} was built with {self.tensorrt}, but this is {tensorrt}: {_REBUILD} {source}")
        is_target = capability in self.targets if self.targets else int(capability.removeprefix("sm")) >= 80
        if self.gpu not in ("any", gpu) or not is_target:
            targets = ", ".join(self.targets) or "sm80 and later"
            option = f" --target {capability}" if self.gpu == "any" else ""
            raise InputError(
                f"{source} was built for {self.gpu} ({targets}), but this GPU is {gpu} ({capability}): "
                f"{_REBUILD} {source}{option}"
            )


def get_sidecar_path(path: Path) -> Path:
    return path.with_name(path.name + ".json")


def serialize_sidecar(engine: Engine, companions: Document | None = None) -> bytes:
    document = {
        "format_version": SIDECAR_FORMAT.version,
        "tensorrt": engine.tensorrt,
        "gpu": engine.gpu,
        "targets": engine.targets,
        "profiles": [dict(zip(_PROFILE_KEYS, map(str, profile), strict=True)) for profile in engine.profiles],
        "axes": engine.axes,
        "onnx_sha256": engine.onnx_sha256,
        "plan_sha256": hashlib.sha256(engine.plan).hexdigest(),
        "graph": engine.info.to_metadata(),
        "companions": companions or {},
    }
    return json.dumps(document, indent=2).encode()


def save_engine(engine: Engine, path: Path, companions: Mapping[str, Engine] | None = None) -> None:
    """Write the plan to `path` and its sidecar beside it. `companions` are the other engines of a fill, by role."""
    records = {}
    for role, companion in (companions or {}).items():
        save_engine(companion, companion_path := path.with_suffix(f".{role}{path.suffix}"))
        records[role] = {"file": companion_path.name, "onnx_sha256": companion.onnx_sha256}
    write_atomically(path, engine.plan)
    write_atomically(get_sidecar_path(path), serialize_sidecar(engine, records))


def load_engine(path: Path) -> Engine:
    """Read the plan at `path` and its sidecar.

    Raises:
        DamagedArtifactError: The sidecar is missing or malformed, or describes another plan.
        InputError: A later release wrote the sidecar.
    """
    document, plan, sidecar = _read_sidecar(path), path.read_bytes(), get_sidecar_path(path)
    try:
        if document["plan_sha256"] != hashlib.sha256(plan).hexdigest():
            raise DamagedArtifactError(f"{path} is not the engine that {sidecar.name} describes: {_REBUILD} {path}")
        profiles = [Profile(*(InputShape.parse(entry[key]) for key in _PROFILE_KEYS)) for entry in document["profiles"]]
        if not profiles:
            raise ValueError("profiles is empty")
        return Engine(
            plan,
            GraphInfo.from_metadata(document["graph"], sidecar),
            tuple(profiles),
            **{key: document[key] for key in ("tensorrt", "gpu", "targets", "onnx_sha256")},
            axes=dict(document.get("axes", {})),
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise _make_sidecar_error(path, error) from error


def locate_companions(path: Path) -> dict[str, Path]:
    """Return the other engines that the sidecar of `path` records, by role.

    Raises:
        DamagedArtifactError: A recorded engine is missing, or belongs to another model.
    """
    companions, document = {}, _read_sidecar(path)
    try:
        for role, record in document["companions"].items():
            companions[role] = file = path.with_name(record["file"])
            if not file.is_file() or _read_sidecar(file)["onnx_sha256"] != record["onnx_sha256"]:
                raise DamagedArtifactError(
                    f"{file} is missing or is another model's: copy it beside {path.name}, or {_REBUILD} {path}"
                )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise _make_sidecar_error(path, error) from error
    return companions


def _read_sidecar(path: Path) -> Document:
    sidecar = get_sidecar_path(path)
    if not sidecar.is_file():
        raise DamagedArtifactError(f"{sidecar} is missing: copy it beside the engine, or {_REBUILD} {path}")
    try:
        return SIDECAR_FORMAT.upgrade_document(json.loads(sidecar.read_bytes()), sidecar)
    except (KeyError, TypeError, ValueError) as error:
        raise _make_sidecar_error(path, error) from error


def _make_sidecar_error(path: Path, cause: Exception) -> DamagedArtifactError:
    return DamagedArtifactError(f"{get_sidecar_path(path)} is damaged ({cause!r}): {_REBUILD} {path}")
