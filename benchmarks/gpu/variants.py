"""The ways of running a workload on the GPU that the benchmark compares."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.gpu.harness import Variant
from benchmarks.gpu.workloads import Workload
from inpaintrt import Inpainter
from inpaintrt.arrays import Array
from inpaintrt.artifacts.bundles import list_graphs
from inpaintrt.artifacts.metadata import GraphInfo, read_graph_bytes, read_info
from inpaintrt.backends.device_array import as_device_array, get_caller_stream
from inpaintrt.backends.onnxruntime_cuda import load_cuda_provider
from inpaintrt.backends.registry import open_model, open_session
from inpaintrt.backends.session import InferenceSession
from inpaintrt_export.exporter import compile_frame_graph
from inpaintrt_export.graphs.composed import compose_model
from inpaintrt_export.graphs.networks import load_exportables
from inpaintrt_export.passes.deploy_form import optimize_for_inference

ONNX_BACKENDS = ("tensorrt", "cuda")
BACKENDS = (*ONNX_BACKENDS, "torch")
BASELINE = "eager PyTorch, FP32"
MODEL = os.environ.get("INPAINTRT_BENCHMARK_MODEL", "scene")  # a shipped scene model
# Takes a workload and its inputs on the GPU, and returns a function that starts the fill and returns its output.
_Factory = Callable[[Workload, dict[str, Tensor]], Callable[[], Any]]


def list_variants(workload: Workload) -> dict[str, Variant]:
    factories: dict[str, _Factory] = {
        BASELINE: partial(_prepare_eager, False),
        "eager PyTorch, deploy form in FP16": partial(_prepare_eager, True),
        "plain export, ONNX Runtime CUDA": _prepare_plain_export,
    }
    if workload.on_host:
        factories = {name: partial(_add_host_copies, factory) for name, factory in factories.items()}
    elif workload.frame:
        factories |= {f"exported file, {name} backend": partial(_prepare_exported_file, name) for name in ONNX_BACKENDS}
    # On the GPU, the library composes only the frame graph for any mask by itself.
    if workload.on_host or not workload.frame or (workload.frame.mask is None and not workload.frame.video):
        factories |= {f"{name} backend": partial(_prepare_backend, name) for name in BACKENDS}
    return {name: partial(_prepare_variant, factory, workload) for name, factory in factories.items()}


def _prepare_variant(factory: _Factory, workload: Workload) -> tuple[Callable[[], Any], Callable[[Any], Array]]:
    inputs = workload.make_inputs(_make_info(workload))
    start_fill = factory(workload, {name: torch.tensor(array, device="cuda") for name, array in inputs.items()})

    def run_synchronized() -> Any:
        result = start_fill()
        torch.cuda.synchronize()
        return result

    return run_synchronized, lambda result: torch.from_dlpack(result).cpu().numpy()


def _read_crop_graph() -> bytes:
    return read_graph_bytes(list_graphs(MODEL, "fp16")[0])


def _make_info(workload: Workload) -> GraphInfo:
    crop = read_info(_read_crop_graph())
    return workload.frame.make_info(crop) if workload.frame else crop


def _make_module(workload: Workload, is_deploy_form: bool = False) -> Any:
    network = load_exportables(MODEL, "scene")["scene"]
    network = optimize_for_inference(network, "fp16") if is_deploy_form else network
    return compose_model(network, replace(_make_info(workload), precision=network.info.precision)).module


def _add_host_copies(factory: _Factory, workload: Workload, inputs: dict[str, Tensor]) -> Callable[[], Any]:
    start_fill, host_image = factory(workload, inputs), inputs["image"].cpu()

    def fill_from_host() -> Tensor:
        inputs["image"].copy_(host_image)
        return start_fill().cpu()

    return fill_from_host


def _prepare_eager(is_deploy_form: bool, workload: Workload, inputs: dict[str, Tensor]) -> Callable[[], Any]:
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    module = _make_module(workload, is_deploy_form).cuda()
    return lambda: module(*inputs.values())[0]


def _prepare_plain_export(workload: Workload, inputs: dict[str, Tensor]) -> Callable[[], Any]:
    """`torch.onnx.export` of the eager modules at a fixed shape, with default session options and bound buffers."""
    ort, module = load_cuda_provider(), _make_module(workload)
    sources = {"output": "image", "next_state": "state"}
    outputs = {name: torch.empty_like(inputs[sources[name]]) for name in module.outputs}
    examples = tuple(tensor.cpu() for tensor in inputs.values())
    program = torch.onnx.export(module, examples, verbose=False, input_names=[*inputs], output_names=[*outputs])
    model = program.model_proto.SerializeToString()
    session = ort.InferenceSession(model, providers=["CUDAExecutionProvider"], enable_fallback=False)
    if "CUDAExecutionProvider" not in session.get_providers():
        raise RuntimeError("ONNX Runtime fell back to the CPU")
    binding, tensors = session.io_binding(), inputs | outputs
    for name, tensor in tensors.items():
        bind = binding.bind_output if name in outputs else binding.bind_input
        bind(name, "cuda", 0, np.float32 if tensor.is_floating_point() else np.uint8, tensor.shape, tensor.data_ptr())
    return lambda: session.run_with_iobinding(binding) or tensors["output"]  # keeps every bound tensor alive


def _prepare_session(session: InferenceSession, inputs: dict[str, Tensor]) -> Callable[[], Any]:
    stream = get_caller_stream(inputs["image"])
    arrays = {name: as_device_array(tensor, stream) for name, tensor in inputs.items()}
    return lambda: session.run_on_device(arrays, stream)["output"]


def _prepare_exported_file(backend: str, workload: Workload, inputs: dict[str, Tensor]) -> Callable[[], Any]:
    """The file that `export --frame --precision fp16` writes."""
    assert workload.frame
    graph = compile_frame_graph(_read_crop_graph(), workload.frame)
    if workload.frame.pixel_format == "nv12":  # `Inpainter` takes only RGB
        return _prepare_session(open_session(graph, backend), inputs)
    with TemporaryDirectory() as directory:
        (path := Path(directory, "frame.onnx")).write_bytes(graph)
        return partial(Inpainter(path, backend), inputs["image"], inputs.get("mask"))


def _prepare_backend(backend: str, workload: Workload, inputs: dict[str, Tensor]) -> Callable[[], Any]:
    if workload.on_host:
        return partial(Inpainter(MODEL, backend), inputs["image"][0].cpu().numpy(), workload.hole_mask)
    if workload.frame:
        return partial(Inpainter(MODEL, backend), inputs["image"], inputs["mask"])
    return _prepare_session(open_model(MODEL, backend).main, inputs)
