"""The `build` command."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from inpaintrt.artifacts.bundles import list_graphs, write_model_atomically
from inpaintrt.artifacts.engines import Engine, Profile, save_engine
from inpaintrt.artifacts.metadata import GraphSource, InputShape, read_info
from inpaintrt.artifacts.stages import locate_stage
from inpaintrt.backends.tensorrt.builder import WORKSPACE_MB, build_engine
from inpaintrt.backends.tensorrt.library import is_rtx, load_tensorrt
from inpaintrt.backends.tensorrt.profiles import make_profiles
from inpaintrt.errors import BackendUnavailableError, InputError
from inpaintrt.pipelines.scene.sessions import select_smooth_graph
from inpaintrt.pipelines.scene.upscaling import GPU_UPSCALE_AXES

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
    """Build the TensorRT engines that a fill needs. Their precision is the graph's: FP16 for the shipped models."""
    from inpaintrt.backends.cuda.adapters import open_device

    files = list_graphs(model, "fp16")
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

        def build_graph(graph: GraphSource, profiles: tuple[Profile, ...], label: str, **axes: int) -> Engine:
            engine, warnings = build_engine(graph, profiles, device, targets, workspace, axes)
            for warning in warnings:
                log.warning("TensorRT warns: %s", warning)
            size, shapes = f"{len(engine.plan) / 1e6:.1f} MB", " and ".join(map(str, profiles))
            print(f"{label}: {engine.info.precision} engine, {size}, {shapes}, {engine.tensorrt}")
            return engine

        for file, info in zip(files, infos, strict=True):
            profiles = profiles_by_task[info.task]
            engine, companions = build_graph(file, profiles, info.task), {}
            if smooth := select_smooth_graph(file, info):
                companions["smooth"] = build_graph(smooth, profiles, "scene without texture")
            if info.task == "scene" and not info.frame_size:
                companions["margin"] = build_graph(locate_stage("margin"), profiles, "margin")
                stage = locate_stage("upscale")
                stage_profiles = make_profiles(read_info(stage), *profiles[0], GPU_UPSCALE_AXES)
                companions["upscale"] = build_graph(stage, stage_profiles, "upscale", **GPU_UPSCALE_AXES)
            save_engine(engine, outputs[info.task], companions)
