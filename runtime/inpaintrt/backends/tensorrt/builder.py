"""Building strongly typed engines, whose precision is the ONNX graph's."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

from inpaintrt.artifacts.engines import Engine, Profile, load_engine, save_engine
from inpaintrt.artifacts.metadata import GraphSource, describe_graph, read_graph_bytes, read_info
from inpaintrt.backends.cuda.device import Device
from inpaintrt.backends.tensorrt.cache import get_cache_path, read_cache_file, tolerate_unwritable_cache
from inpaintrt.backends.tensorrt.library import (
    capture_log_messages,
    create_root_object,
    get_logger,
    get_version,
    is_rtx,
    list_rtx_targets,
    load_tensorrt,
)
from inpaintrt.backends.tensorrt.profiles import make_profiles
from inpaintrt.errors import BackendUnavailableError, InputError
from inpaintrt.io.files import write_atomically

log = logging.getLogger("inpaintrt")
WORKSPACE_MB = 1024


def build_engine(
    graph: GraphSource,
    profiles: Sequence[Profile],
    device: Device | None,
    targets: Sequence[str] = (),
    workspace_mb: int = WORKSPACE_MB,
    axes: Mapping[str, int] | None = None,
) -> tuple[Engine, list[str]]:
    """Build `graph`, and return the engine and TensorRT's warnings.

    Args:
        graph: An ONNX file that inpaintrt exported, or its bytes.
        profiles: From `make_profiles`.
        device: The GPU to build for. Only TensorRT-RTX builds without one.
        targets: Compute capabilities for TensorRT-RTX, such as "sm86". The default is that of `device`.
        workspace_mb: The limit on each layer's temporary memory.
        axes: Sizes of the pinned axes, which include every dynamic axis but N, H and W.

    Raises:
        BackendUnavailableError: TensorRT is unusable, or rejects the graph.
        InputError: A profile or a target is invalid.
    """
    trt, info, source = load_tensorrt(), read_info(graph), describe_graph(graph)
    if not is_rtx(trt) and (device is None or set(targets) - {device.capability}):
        raise BackendUnavailableError("TensorRT builds only for the GPU that it runs on: build there, or use .[rtx]")
    model = read_graph_bytes(graph)
    targets = list(targets) or ([device.capability] if device else [])

    with device.activate() if device else nullcontext(), capture_log_messages() as warnings:
        builder = create_root_object(trt, "Builder")
        warnings.clear()  # about the machine, not the graph
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, get_logger(trt))
        if not parser.parse(model):
            reason = " ".join(str(parser.get_error(0)).split()) if parser.num_errors else "it gave no reason"
            raise BackendUnavailableError(f'TensorRT rejects {source} ({reason}): use `backend="cuda"`')

        config = builder.create_builder_config()
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_mb << 20)
        config.clear_flag(trt.BuilderFlag.TF32)  # TF32 would round the graph's FP32 sections as FP16 does
        for profile in profiles if info.dynamic_axes else ():
            trt_profile = builder.create_optimization_profile()
            shapes = [info.get_input_shapes(shape, axes) for shape in profile]
            for name in info.inputs:
                trt_profile.set_shape(name, *(shape[name] for shape in shapes))
            if config.add_optimization_profile(trt_profile) < 0:
                raise InputError(f"TensorRT rejects the profile {profile}: {'; '.join(warnings)}")

        if device and not is_rtx(trt):
            plan = _build_with_timing_cache(trt, builder, network, config, device)
        else:
            config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # or the engine may not be capturable
            _set_targets(trt, config, targets)
            plan = builder.build_serialized_network(network, config)
        if plan is None:
            advice = " (TensorRT-RTX has no FP32 GEMM for sm75: use .[tensorrt])" * ("FP32 GEMM" in str(warnings))
            raise BackendUnavailableError(f"TensorRT could not build {source}{advice}: {'; '.join(warnings[:3])}")

    gpu = device.name if device and not is_rtx(trt) else "any"
    digest = hashlib.sha256(model).hexdigest()
    engine = Engine(bytes(plan), info, tuple(profiles), get_version(trt), gpu, targets, digest, dict(axes or {}))
    return engine, warnings


def _set_targets(trt: Any, config: Any, targets: Sequence[str]) -> None:
    known = list_rtx_targets(trt)
    if unknown := set(targets) - known.keys():
        raise InputError(
            f"TensorRT-RTX has no target {', '.join(sorted(unknown))}: choose from {', '.join(known)}, "
            "or build on that GPU with .[tensorrt] or .[jetson]"
        )
    if targets:
        config.num_compute_capabilities = len(targets)
    for index, target in enumerate(targets):
        if not config.set_compute_capability(known[target], index):
            raise BackendUnavailableError(f"TensorRT-RTX does not support {target}: use .[tensorrt] or .[gpu]")


def _build_with_timing_cache(trt: Any, builder: Any, network: Any, config: Any, device: Device) -> Any:
    """Build with the kernel timings that earlier builds on this GPU measured."""
    path = get_cache_path(".timings", get_version(trt), device.name)
    for stored in (read_cache_file(path), b""):
        timings = config.create_timing_cache(stored)
        if timings is not None and config.set_timing_cache(timings, False):
            break
    plan = builder.build_serialized_network(network, config)
    if plan is not None and timings is not None:
        with tolerate_unwritable_cache():
            write_atomically(path, bytes(timings.serialize()))
    return plan


def load_or_build_engine(graph: GraphSource, device: Device, axes: Mapping[str, int]) -> Engine:
    """Return the cached engine for this graph, GPU, TensorRT version and `axes`. Builds it on first use."""
    info = read_info(graph)
    profiles = make_profiles(info, axes=axes)
    digest = hashlib.sha256(read_graph_bytes(graph)).hexdigest()
    path = get_cache_path(".engine", digest, device.name, get_version(load_tensorrt()), profiles, sorted(axes.items()))
    with suppress(InputError, OSError):
        return load_engine(path)
    log.warning(
        "building a TensorRT engine of the %s graph for %s, once; this can take minutes", info.task, device.name
    )
    engine, warnings = build_engine(graph, profiles, device, axes=axes)
    for warning in warnings:
        log.warning("TensorRT: %s", warning)
    with tolerate_unwritable_cache():
        save_engine(engine, path)
    return engine
