"""The PyTorch backend: a checkpoint's deploy form. On CUDA it is FP16, with a replayed graph for each shape."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from inpaintrt.arrays import Tensors
from inpaintrt.artifacts.metadata import GraphSource, InputShape, describe_graph, read_info
from inpaintrt.backends.cuda.device import CAPTURE_LOCK
from inpaintrt.backends.device_array import DEFAULT_STREAM, DEVICE_INDEX, DeviceArray, as_device_array
from inpaintrt.backends.registry import BackendSpec, Model, register_backend
from inpaintrt.backends.session import MAX_CACHED_SHAPES, InferenceSession, SessionOptions
from inpaintrt.errors import InputError
from inpaintrt_export.graphs.composed import compose_model, list_stages
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.graphs.networks import load_model_exportables
from inpaintrt_export.graphs.stages import STAGES, load_stage
from inpaintrt_export.passes.deploy_form import optimize_for_inference
from inpaintrt_train.checkpoint import find_checkpoint

_GPU = torch.device("cuda", DEVICE_INDEX)


class TorchSession(InferenceSession):
    """Runs the module of `exportable` eagerly on `device`."""

    def __init__(
        self, exportable: ExportableModel, device: str | torch.device = "cpu", axes: Mapping[str, int] | None = None
    ) -> None:
        super().__init__(exportable.info, axes)
        self.module, self._device = exportable.module.to(device, memory_format=torch.channels_last), device

    @torch.no_grad()
    def _run(self, inputs: Tensors) -> Tensors:
        outputs = self._forward([torch.tensor(array) for array in inputs.values()])
        return {name: x.contiguous().cpu().numpy() for name, x in zip(self.module.outputs, outputs, strict=True)}

    def _forward(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        return self.module(*(x.to(self._device) for x in inputs))

    def _release(self) -> None:
        del self.module


class _CapturedGraph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: tuple[Tensor, ...]


class CudaGraphSession(TorchSession):
    """Replays a CUDA graph for each input shape, on the current stream."""

    compiles_per_shape = True

    def __init__(self, exportable: ExportableModel, axes: Mapping[str, int] | None = None) -> None:
        super().__init__(exportable, _GPU, axes)
        self._graphs: OrderedDict[tuple[torch.Size, ...], _CapturedGraph] = OrderedDict()
        self._finished = torch.cuda.Event()  # orders callers on different streams, which share the static tensors

    def _forward(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        stream, key = torch.cuda.current_stream(_GPU), tuple(x.shape for x in inputs)
        stream.wait_event(self._finished)
        if key not in self._graphs:
            if len(self._graphs) == MAX_CACHED_SHAPES:
                self._finished.synchronize()
                self._graphs.popitem(last=False)
            with torch.cuda.device(_GPU), CAPTURE_LOCK:
                self._graphs[key] = self._capture_graph([x.to(_GPU, copy=True) for x in inputs])
        self._graphs.move_to_end(key)
        captured = self._graphs[key]
        for static, tensor in zip(captured.inputs, inputs, strict=True):
            static.copy_(tensor)
        captured.graph.replay()
        outputs = [x.clone(memory_format=torch.contiguous_format) for x in captured.outputs]
        self._finished.record(stream)
        return outputs

    def _run_on_device(self, inputs: dict[str, DeviceArray], stream: int) -> dict[str, DeviceArray]:
        caller = _wrap_stream(stream)
        with torch.cuda.stream(caller), torch.no_grad():
            outputs = self._forward([_import_array(array, caller) for array in inputs.values()])
            written = caller.record_event()
            return {
                name: replace(as_device_array(x, stream), share_with_stream=partial(_share_tensor, x, written))
                for name, x in zip(self.module.outputs, outputs, strict=True)
            }

    def _capture_graph(self, inputs: list[Tensor]) -> _CapturedGraph:
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        # TF32 would round the FP32 sections as FP16 does.
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False), torch.cuda.stream(side):
            for _ in range(2):  # first runs choose kernels, which cannot be captured
                self.module(*inputs)
            # `torch.cuda.graph` would synchronize the device, which is illegal while any thread captures.
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                outputs = self.module(*inputs)
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(side)
        return _CapturedGraph(graph, inputs, outputs)

    def _release(self) -> None:
        self._finished.synchronize()
        self._graphs.clear()
        super()._release()
        with CAPTURE_LOCK:
            torch.cuda.empty_cache()


def _wrap_stream(handle: int) -> torch.cuda.Stream:
    return torch.cuda.ExternalStream(handle, _GPU) if handle > DEFAULT_STREAM else torch.cuda.default_stream(_GPU)


def _import_array(array: DeviceArray, caller: torch.cuda.Stream) -> Tensor:
    if array.stream != (caller.cuda_stream or DEFAULT_STREAM):
        if array.share_with_stream:
            array.share_with_stream(caller.cuda_stream or DEFAULT_STREAM)
        else:
            caller.wait_stream(_wrap_stream(array.stream))
    return torch.from_dlpack(array.__dlpack__(stream=array.stream))


def _share_tensor(tensor: Tensor, written: torch.cuda.Event, stream: int) -> None:
    consumer = _wrap_stream(stream)
    consumer.wait_event(written)
    tensor.record_stream(consumer)


def _open_module(exportable: ExportableModel, axes: Mapping[str, int] | None = None) -> TorchSession:
    return CudaGraphSession(exportable, axes) if torch.cuda.is_available() else TorchSession(exportable, axes=axes)


def _open_checkpoint(model: str | Path) -> Model:
    precision = "fp16" if torch.cuda.is_available() else "fp32"
    exportables: dict[str, ExportableModel] = {
        task: optimize_for_inference(x, precision) for task, x in load_model_exportables(model).items()
    }
    if network := exportables.get("scene"):
        exportables["scene"] = compose_model(network, replace(network.info, stages=list_stages(network, True)))
    sessions: dict[str, InferenceSession] = {task: _open_module(x) for task, x in exportables.items()}
    return Model(sessions, "torch", str(model), dict.fromkeys(sessions, find_checkpoint(model)))


def _open_stage(graph: GraphSource, options: SessionOptions) -> InferenceSession:
    """PyTorch cannot run ONNX, so this runs the module from which the stage `graph` was exported."""
    if (name := read_info(graph).task) not in STAGES:
        raise InputError(f"the torch backend runs checkpoints, not {describe_graph(graph)}: choose another backend")
    return _open_module(load_stage(name), options.axes)


def _open_variant(crop: TorchSession, shape: InputShape | None, texture: bool) -> InferenceSession:
    network = ExportableModel(crop.module.graphs["network"], crop.info)
    info = replace(crop.info, stages=list_stages(network, texture))
    return _open_module(compose_model(network, info.with_frame_shape(shape) if shape else info))


register_backend(
    BackendSpec(
        "torch",
        _open_stage,
        formats=(".safetensors",),
        precisions=("fp16", "fp32") if torch.cuda.is_available() else ("fp32",),
        open_checkpoint=_open_checkpoint,
        open_variant=_open_variant,
    )
)
