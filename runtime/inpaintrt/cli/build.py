"""The `build` command."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from inpaintrt.artifacts.bundles import list_graph_files, locate_model, write_model_atomically
from inpaintrt.artifacts.engines import Engine, Profile, save_engine
from inpaintrt.artifacts.metadata import GraphSource, InputShape, read_info
from inpaintrt.backends.tensorrt.builder import WORKSPACE_MB, build_engine
from inpaintrt.backends.tensorrt.library import is_rtx, load_tensorrt
from inpaintrt.backends.tensorrt.profiles import make_profiles
from inpaintrt.errors import BackendUnavailableError, InputError

log = logging.getLogger("inpaintrt")


def build(
    model: Annotated[str, Argument(help="scene, face, an ONNX file or a bundle.")],
    out: Annotated[Path, Option("--out", "-o", help="An .engine file, or a directory for a bundle.")],
    target: Annotated[
        list[str] | None, Option(help="TensorRT-RTX: build only for, say, sm86. May be repeated.")
    ] = None,
    min_shape: Annotated[str | None, Option("--min", help="The smallest input, as NxHxW.")] = None,
    opt_shape: Annotated[str | None, Option("--opt", help="The input to tune for.")] = None,
    max_shape: Annotated[str | None, Option("--max", help="The largest input.")] = None,
    workspace: Annotated[int, Option(min=1, help="MB that TensorRT may use for scratch.")] = WORKSPACE_MB,
) -> None:
    """Build a TensorRT engine. Its precision is the ONNX graph's: FP16 for the shipped models."""
    from inpaintrt.backends.cuda.adapters import open_device

    files = list_graph_files(locate_model(model, "fp16"))
    infos = [read_info(file) for file in files]
    min_size, opt_size, max_size = (InputShape.parse(x) if x else None for x in (min_shape, opt_shape, max_shape))
    profiles_by_task = {info.task: make_profiles(info, min_size, opt_size, max_size) for info in infos}
    targets = [name.lower().replace("_", "") for name in target or ()]

    with write_model_atomically(out, [info.task for info in infos], ".engine") as (_, outputs), ExitStack() as stack:
        device = None
        if not is_rtx(load_tensorrt()):
            try:
                device = open_device()
            except BackendUnavailableError as error:
                raise InputError(f"TensorRT builds only on the GPU itself, and {error}; .[rtx] needs none") from error
            stack.callback(device.close)
        elif not targets:
            log.info("the plan runs on sm80 and later; an RTX 20 series GPU or a T4 needs --target sm75")

        def build_graph(graph: GraphSource, profiles: tuple[Profile, ...], label: str) -> Engine:
            engine, warnings = build_engine(graph, profiles, device, targets, workspace)
            for warning in warnings:
                log.warning("TensorRT warns: %s", warning)
            size, shapes = f"{len(engine.plan) / 1e6:.1f} MB", " and ".join(map(str, profiles))
            print(f"{label}: {engine.info.precision} engine, {size}, {shapes}, {engine.tensorrt}")
            return engine

        for file, info in zip(files, infos, strict=True):
            profiles = profiles_by_task[info.task]
            # Only `Inpainter` batches tiles, and it runs the network's plan.
            engine, network = build_graph(file, profiles[:1] if info.is_crop_graph else profiles, info.task), None
            if info.is_crop_graph:
                from inpaintrt.artifacts.subgraph import extract_network

                network = build_graph(extract_network(file.read_bytes()), profiles, f"{info.task} (network only)")
            save_engine(engine, outputs[info.task], network)
