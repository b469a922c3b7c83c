"""The ways of filling one image on the GPU that the benchmark compares. Inputs and outputs stay on the device."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from benchmarks.gpu.harness import Variant
from inpaintrt import Inpainter, samples
from inpaintrt.arrays import Array, resize
from inpaintrt.artifacts.metadata import InputShape
from inpaintrt.backends.device_array import as_device_array, get_caller_stream
from inpaintrt.backends.onnxruntime_cuda import load_cuda_provider
from inpaintrt.backends.registry import open_model
from inpaintrt.io.decode import read_rgb

BACKENDS = ("tensorrt", "cuda", "torch")
BASELINE = "eager PyTorch, FP32"
FRAME, CROP = "1080p frame", "256 px graph"
WORKLOADS = {FRAME: InputShape(1, 1080, 1920), CROP: InputShape(1, 256, 256)}
MODEL = os.environ.get("INPAINTRT_BENCHMARK_MODEL", "scene")  # a shipped scene model


def list_variants(workload: str) -> dict[str, Variant]:
    factories = {
        BASELINE: partial(_prepare_eager, False),
        "eager PyTorch, deploy form in FP16": partial(_prepare_eager, True),
        "plain export, ONNX Runtime CUDA": _prepare_plain_export,
        **{f"{backend} backend": partial(_prepare_backend, backend) for backend in BACKENDS},
    }
    return {name: partial(_prepare_variant, factory, workload) for name, factory in factories.items()}


def _prepare_variant(factory: Callable[..., Any], workload: str) -> tuple[Callable[[], Any], Callable[[Any], Array]]:
    import torch

    _, height, width = WORKLOADS[workload]
    image = resize(read_rgb(samples.SCENES["coffee"][0]), width, height)
    mask = cv2.circle(np.zeros((height, width), np.uint8), (width // 2, height // 2), max(height // 7, 48), (255,), -1)
    enqueue = factory(workload, *(torch.tensor(x[None], device="cuda") for x in (image, mask[..., None])))

    def run_synchronized() -> Any:
        result = enqueue()
        torch.cuda.synchronize()
        return result

    return run_synchronized, lambda result: torch.from_dlpack(result).cpu().numpy()


def _make_module(workload: str, is_deploy_form: bool = False) -> Any:
    from inpaintrt_export.graphs.composed import compose_model, list_stages
    from inpaintrt_export.graphs.networks import load_exportables
    from inpaintrt_export.passes.deploy_form import optimize_for_inference

    network = load_exportables(MODEL, "scene")["scene"]
    network = optimize_for_inference(network, "fp16") if is_deploy_form else network
    info = replace(network.info, stages=list_stages(network, True))
    return compose_model(network, info.with_frame_shape(WORKLOADS[FRAME]) if workload == FRAME else info).module


def _prepare_eager(is_deploy_form: bool, workload: str, image: Any, mask: Any) -> Callable[[], Any]:
    import torch

    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    module = _make_module(workload, is_deploy_form).cuda()
    return lambda: module(image, mask)[0]


def _prepare_plain_export(workload: str, image: Any, mask: Any) -> Callable[[], Any]:
    """`torch.onnx.export` of the eager modules at a fixed shape, with default session options and bound buffers."""
    import torch

    ort, output = load_cuda_provider(), torch.empty_like(image)
    names = {"input_names": ["image", "mask"], "output_names": ["output"]}
    program = torch.onnx.export(_make_module(workload), (image.cpu(), mask.cpu()), verbose=False, **names)
    model = program.model_proto.SerializeToString()
    session = ort.InferenceSession(model, providers=["CUDAExecutionProvider"], enable_fallback=False)
    if "CUDAExecutionProvider" not in session.get_providers():
        raise RuntimeError("ONNX Runtime fell back to the CPU")
    binding = session.io_binding()
    for name, tensor in (("image", image), ("mask", mask), ("output", output)):
        bind = binding.bind_output if tensor is output else binding.bind_input
        bind(name, "cuda", 0, np.uint8, tuple(tensor.shape), tensor.data_ptr())
    return lambda inputs=(image, mask): session.run_with_iobinding(binding) or output  # keeps the inputs alive


def _prepare_backend(backend: str, workload: str, image: Any, mask: Any) -> Callable[[], Any]:
    if workload == FRAME:
        return partial(Inpainter(MODEL, backend), image[0], mask[0])
    session, stream = open_model(MODEL, backend).main, get_caller_stream(image)
    inputs = {"image": as_device_array(image, stream), "mask": as_device_array(mask, stream)}
    return lambda: session.run_on_device(inputs, stream)["output"]
